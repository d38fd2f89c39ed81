"""What only system calls show, and the monitor as a process."""

import os
import signal
import sys
import time
from contextlib import suppress

import psutil
import pytest

from kale_ext.util.process_tree import MONITOR_NAME
from support.programs import require_package

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs seccomp")]


def test_files_of_a_program_are_recorded(worker):
    (worker.folder / "in").write_text("x")
    traces = worker.run("!cp in out")
    assert ("content 1" in traces.input_files["in"], list(traces.output_files)) == (True, ["out"])
    assert ("cp" in traces.programs, traces.unwatched) == (True, "")


def test_write_of_a_helper_process_is_held(worker):
    code = "import multiprocessing, os\nwith multiprocessing.get_context('spawn').Pool(1) as pool:\n"
    worker.send(f"{code}    pool.map(os.mkdir, ['new'])", hold=True)
    assert not (worker.folder / "new").exists()
    traces = worker.release()
    assert (list(traces.output_files), traces.uncacheable_reason) == (["new"], "")


@pytest.mark.parametrize("is_first", [False, True], ids=["late in sys.path", "first in sys.path"])
@pytest.mark.parametrize(
    ("work", "is_listed"),
    [
        ("importlib.metadata.entry_points()", False),
        ("list(pathlib.Path.cwd().glob('*'))", True),
        ("os.listdir()", True),
        ("[*pathlib.Path.cwd().glob('*'), importlib.metadata.entry_points()]", True),
        ("[importlib.metadata.entry_points(), *pathlib.Path.cwd().glob('*')]", True),
    ],
)
def test_helpers_search_for_modules_is_no_listing(worker, work, is_listed, is_first):
    require_package("joblib")
    if is_first:
        worker.run("import os, sys\nsys.path.insert(0, os.getcwd())")
    code = f"import importlib.metadata, joblib, os, pathlib\nwork = lambda: len({work})\n"
    traces = worker.run(code + "joblib.Parallel(2)([joblib.delayed(work)()])")
    assert ("listing" in traces.input_files.get(".", "")) == is_listed


def test_helpers_listing_is_never_recorded_as_it_was_later(worker):
    require_package("joblib")
    worker.run("import os, sys\nsys.path.insert(0, os.getcwd())")
    code = "import joblib, os, pathlib\n"
    code += "work = lambda: (list(pathlib.Path.cwd().glob('*')), os.mkdir('new'))\n"
    traces = worker.run(code + "joblib.Parallel(2)([joblib.delayed(work)()])")
    assert traces.uncacheable_reason == "lists a folder that changes meanwhile"


def test_io_uring_cannot_be_watched(worker):
    worker.send("import ctypes\nctypes.CDLL(None).syscall(425, 0, None)", hold=True)
    assert worker.release().unwatched == "io_uring"


@pytest.mark.parametrize(("code", "status"), [("os._exit(7)", 7), ("os.abort()", -signal.SIGABRT)])
def test_monitor_ends_as_its_worker_does(worker, start_method, code, status):
    worker.send(f"import os\n{code}")
    assert worker.process.status == status


def test_worker_ends_with_its_monitor(worker, start_method):
    worker.run("import os\nprint(os.getpid())")
    pid = int(worker.printed)
    assert psutil.Process(pid).parent().name() == MONITOR_NAME
    process = psutil.Process(pid)
    os.kill(worker.process.pid, signal.SIGKILL)
    with suppress(psutil.NoSuchProcess):
        while process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.01)
    assert worker.process.ended.wait(30) and worker.process.status == -signal.SIGKILL


def test_run_inside_a_step_falls_back_to_audit_hooks(worker):
    worker.run("""
        import subprocess, sys
        probe = (
            "from kale_ext.worker.tracing.monitor import fork_monitored;"
            "print(fork_monitored(1, None, None, True))"
        )
        subprocess.run([sys.executable, "-c", probe], check=True);
    """)
    assert worker.printed == "None"
