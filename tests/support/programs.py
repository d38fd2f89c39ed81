"""What some tests need beyond the locked packages."""

import importlib.util
import os
import shutil

import pytest


def require_program(*names):
    """The path of the first of these on PATH. Without any, the test is skipped, or fails in CI."""
    for name in names:
        if found := shutil.which(name):
            return found
    _absent(names[0])


def require_package(name):
    """For packages too large for the lock file, which `.ci/run` installs."""
    if not importlib.util.find_spec(name):
        _absent(name)


def _absent(name):
    reason = f"{name} is not installed"
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
