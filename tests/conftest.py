import os
import shutil
import sys
import tempfile

import pytest

from support import programs
from support.sampling import is_sampled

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


def pytest_collection_modifyitems(config, items):
    """Slow tests run under Linux's defaults, and a sample of them under what other systems fall back on."""
    fallbacks = {"watch_mode": "audit", "start_method": "spawn"}.items()

    def is_repeat(item):
        parameters = item.callspec.params.items() if hasattr(item, "callspec") else ()
        is_fallback = any(each in fallbacks for each in parameters if isinstance(each[1], str))
        return is_fallback and item.get_closest_marker("slow") and sys.platform == "linux"

    # By name, so that the sample is the same whichever tests are asked for.
    left_out = [item for item in items if is_repeat(item) and not is_sampled(item.nodeid, 3)]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def pytest_configure(config):
    """No test, nor a process that it starts, touches the user's own signing key, or sends telemetry."""
    # Not by KALE_EXT_KEY_FILE, as some tests hide all the variables that start with KALE_EXT_.
    os.environ.pop("KALE_EXT_KEY_FILE", None)
    os.environ.update(DO_NOT_TRACK="1", MLFLOW_DISABLE_TELEMETRY="true", PLOOMBER_STATS_ENABLED="false")
    os.environ["XDG_STATE_HOME"] = folder = tempfile.mkdtemp(prefix="kale-ext-state-")
    os.environ["IPYTHONDIR"] = os.path.join(folder, "ipython")  # Nor does it run the user's startup files.
    os.environ["DASK_CONFIG"] = os.path.join(folder, "dask")  # Importing dask-jobqueue writes a file there.
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
