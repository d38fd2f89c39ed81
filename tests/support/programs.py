"""What some tests need beyond the locked packages."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

running_test = None
"""The test that is being set up or run. conftest.py keeps this up to date."""


def require_program(*names):
    """The path of the first of these on PATH. Without any, the test is skipped, or fails in CI."""
    if running_test is not None and not running_test.get_closest_marker("slow"):
        pytest.fail(f"The quick tests need no other program, and this one needs {names[0]}. Mark it slow.")
    for name in names:
        if found := shutil.which(name):
            return found
    _absent(names[0])


def require_package(name):
    """For packages too large for the lock file, which `.ci/run` installs."""
    if not importlib.util.find_spec(name):
        _absent(name)


def require_folder(variable):
    """The folder that this environment variable names, into which `.ci/run` installs something."""
    if not os.path.isdir(folder := os.environ.get(variable, "")):
        _absent(f"What {variable} should name")
    return Path(folder)


def _absent(name):
    reason = f"{name} is not installed"
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
