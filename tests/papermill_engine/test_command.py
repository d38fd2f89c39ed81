"""The engine through the installed `papermill` command."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from support.notebooks import cell_texts, write_notebook

pytestmark = pytest.mark.slow

PAPERMILL = [str(Path(sys.executable).with_name("papermill")), "--engine", "kale"]


def papermill(folder, *arguments, stdin=""):
    command = [*PAPERMILL, *arguments]
    return subprocess.run(command, cwd=folder, input=stdin, capture_output=True, text=True, timeout=120)


def test_a_piped_notebook_reuses_its_steps_and_a_failure_exits_with_1(tmp_path):
    text = "--- parameters\nn = 1\n--- step:load\nrows = 6\nprint('loaded')\n--- step:use\nprint(rows // n)"
    notebook = write_notebook(tmp_path, text).read_text()
    first = papermill(tmp_path, "-", "-", "-p", "n", "2", stdin=notebook)
    assert first.returncode == 0, first.stderr
    assert cell_texts(json.loads(first.stdout))["c2"] == "3\n"

    second = papermill(tmp_path, "-", "out.ipynb", "-p", "n", "0", "--log-output", stdin=notebook)
    assert second.returncode == 1
    for expected in ("Executing Cell 3", "loaded", "reused 1 of 2 steps", "ZeroDivisionError"):
        assert expected in second.stderr


def test_outputs_are_saved_while_a_cell_runs_and_ctrl_c_stops_it(tmp_path):
    write_notebook(tmp_path, "---\nimport os, time\n---\nprint('pid', os.getpid())\ntime.sleep(600)")
    command = [*PAPERMILL, "notebook.ipynb", "out.ipynb", "--autosave-cell-every", "1"]
    output, printed = tmp_path / "out.ipynb", ""
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 120
            while not printed and process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.1)
                if output.exists() and (saved := output.read_text()).endswith("}"):
                    printed = cell_texts(json.loads(saved))["c1"]
            process.send_signal(signal.SIGINT)
            assert process.wait(60) != 0
        finally:
            process.kill()
    assert not psutil.pid_exists(int(printed.split()[1]))


def test_the_entry_point_can_be_loaded_before_papermill_and_loads_little():
    code = (
        "from kale_ext.papermill_engine import KaleEngine; import sys, papermill.engines as engines\n"
        "assert engines.papermill_engines.get_engine('kale') is KaleEngine\n"
        "print(*sorted(name for name in sys.modules if name.startswith('kale_ext')))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert loaded.split() == ["kale_ext", "kale_ext.papermill_engine"]
