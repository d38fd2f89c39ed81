import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from live_server import wait_for
from notebooks import write_notebook

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux finds every process")


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_few_rounds_of_random_kills():
    victims = [f"--victim={victim}" for victim in ("step", "runner and launcher", "sweep", "server")]
    script = Path(__file__).with_name("chaos.py")
    done = subprocess.run([sys.executable, script, "--rounds=4", *victims], capture_output=True, text=True)
    assert "4 rounds, 0 faults" in done.stdout, done.stdout + done.stderr


def test_without_forking_a_killed_runner_leaves_nothing_of_an_idle_or_a_busy_step(tmp_path, monkeypatch):
    monkeypatch.setenv("KALE_EXT_START", "spawn")
    start = "import subprocess, time\n{0} = subprocess.Popen(['sleep', '600'], start_new_session=True)"
    path = write_notebook(
        tmp_path,
        f"--- step:idle\n{start.format('first')}\n"
        f"--- step:busy prev:idle\n{start.format('second')}\nopen('began', 'w').close()\ntime.sleep(600)",
    )
    with subprocess.Popen([sys.executable, "-m", "kale_ext", "run", path]) as runner:
        try:
            wait_for((tmp_path / "began").exists)
            started = psutil.Process(runner.pid).children(recursive=True)
        finally:
            runner.kill()
    try:
        assert len(started) == 4
        wait_for(lambda: all(map(is_gone, started)), 30)
    finally:
        for process in (process for process in started if not is_gone(process)):
            process.kill()
