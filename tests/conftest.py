import os
import shutil
import tempfile

import pytest

from support import programs

pytest.register_assert_rewrite("support.plain_execution")
pytest_plugins = [
    "support.board",
    "support.engine_fixtures",
    "support.kernels",
    "support.project_fixtures",
    "support.workers",
]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    programs.running_test = item


def pytest_configure(config):
    """No test, nor a process that it starts, touches the user's own signing key, or sends telemetry."""
    # Not by KALE_EXT_KEY_FILE, as some tests hide all the variables that start with KALE_EXT_.
    os.environ.pop("KALE_EXT_KEY_FILE", None)
    os.environ.update(DO_NOT_TRACK="1", MLFLOW_DISABLE_TELEMETRY="true", PLOOMBER_STATS_ENABLED="false")
    os.environ["XDG_STATE_HOME"] = folder = tempfile.mkdtemp(prefix="kale-ext-state-")
    os.environ["IPYTHONDIR"] = os.path.join(folder, "ipython")  # Nor does it run the user's startup files.
    os.environ["DASK_CONFIG"] = os.path.join(folder, "dask")  # Importing dask-jobqueue writes a file there.
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
