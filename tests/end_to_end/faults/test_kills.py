import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from support.live_server import wait_for
from support.notebooks import write_notebook

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux finds every process"),
]

HOLD = "open('began', 'w').close()\ntime.sleep(600)"


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_few_rounds_of_random_kills():
    victims = [f"--victim={victim}" for victim in ("step", "runner and forkserver", "sweep", "server")]
    script = Path(__file__).with_name("chaos.py")
    done = subprocess.run([sys.executable, script, "--rounds=4", *victims], capture_output=True, text=True)
    assert "4 rounds, 0 faults" in done.stdout, done.stdout + done.stderr


def check_that_nothing_outlives(command, path, sleepers):
    """The command is killed once the notebook has made the file `began`."""
    with subprocess.Popen([sys.executable, "-m", "kale_ext", command, path]) as runner:
        try:
            wait_for(path.with_name("began").exists)
            started = psutil.Process(runner.pid).children(recursive=True)
            names = [process.name() for process in started]
        finally:
            runner.kill()
    try:
        assert names.count("sleep") == sleepers
        wait_for(lambda: all(map(is_gone, started)), 30)
    finally:
        for process in (process for process in started if not is_gone(process)):
            process.kill()


def test_without_forking_a_killed_runner_leaves_nothing_of_an_idle_or_a_busy_step(tmp_path, monkeypatch):
    monkeypatch.setenv("KALE_EXT_START", "spawn")
    start = "import subprocess, time\n{0} = subprocess.Popen(['sleep', '600'], start_new_session=True)"
    text = (
        f"--- step:idle\n{start.format('first')}\n--- step:busy prev:idle\n{start.format('second')}\n{HOLD}"
    )
    check_that_nothing_outlives("run", write_notebook(tmp_path, text), sleepers=2)


def test_a_killed_verify_leaves_nothing_of_its_kernel(tmp_path):
    text = f"--- step:busy\nimport subprocess, time\nchild = subprocess.Popen(['sleep', '600'])\n{HOLD}"
    check_that_nothing_outlives("verify", write_notebook(tmp_path, text), sleepers=1)
