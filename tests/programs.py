"""Programs that some tests need and that pip cannot install."""

import os
import shutil

import pytest


def require_program(*names):
    """The path of the first of these on PATH. Without any, the test is skipped, or fails in CI."""
    for name in names:
        if found := shutil.which(name):
            return found
    reason = f"{names[0]} is not installed"
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
