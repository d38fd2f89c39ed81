"""Kills steps, runners and Jupyter servers at random moments, and checks what is left. Linux only.

python tests/end_to_end/faults/chaos.py --rounds 100
"""

import argparse
import ctypes
import io
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[2]))

from kale_ext import Pipeline
from kale_ext.cli.main import main as command
from support.live_server import live_server, wait_for
from support.notebooks import write_notebook
from support.sweeping import search, space

NOTEBOOK = """
--- imports
import subprocess, time
from pathlib import Path
--- parameters
n = 1
--- step:make
rows = [n * i for i in range(20_000)]
table = {"rows": rows}
with open("rows.txt", "w") as file:
    for half in (rows[:10_000], rows[10_000:]):
        print(*half, file=file, flush=True)
        time.sleep(0.05)
--- step:helpers
for detached in (False, True):
    subprocess.Popen(["sleep", "600"], start_new_session=detached)
time.sleep(0.1)
extra = n + 1
--- step:change
rows.append(extra)
time.sleep(0.1)
--- step:add
total = sum(table["rows"]) + sum(map(int, Path("rows.txt").read_text().split()))
--- pipeline-metrics
total
"""
VICTIMS = ("step", "runner", "server", "runner and forkserver", "forkserver", "sweep", "runner and step")
_PR_SET_CHILD_SUBREAPER = 36


def below(process):
    """Its living descendants."""
    found = []
    with suppress(psutil.Error):
        for child in process.children(recursive=True):
            with suppress(psutil.Error):
                found += [child] if child.status() != psutil.STATUS_ZOMBIE else []
    return found


def workers(runner, *, steps):
    """Those of the forkserver's program. A step leads a session of its own, below the forkserver's."""
    found = []
    for process in below(runner):
        with suppress(psutil.Error, OSError):
            if "forkserver" in process.cmdline():
                is_step = os.getsid(process.pid) == process.pid and process.ppid() != runner.pid
                found += [process] if is_step == steps else []
    return found


class Chaos:
    def __init__(self, folder, seed):
        self.folder, self.random, self.serving, self.server = folder, random.Random(seed), ExitStack(), None
        (folder / "root").mkdir()
        grid = search(space("n", "discrete", 2, 3, 4), metric="total")
        self.path = write_notebook(folder / "root", NOTEBOOK, katib_metadata=grid)
        self.written, self.seconds = self.path.read_bytes(), 0.0
        self.next_run(1)

    def serve(self):
        self.server = self.server or self.serving.enter_context(live_server(self.folder))
        return self.server

    def stop_serving(self):
        with redirect_stdout(io.StringIO()):
            self.serving.close()
        self.server = None

    def strike(self, victim, n):
        """Returns whether there was still something to kill."""
        runs, earlier = self.path.parent / ".kale" / "runs", len(Pipeline.open(self.path).runs())
        if victim == "server":
            started = self.serve().process
            self.server.call("inspect_notebook", path=self.path.name)
            self.server.call("start_run", path=self.path.name, parameters={"n": n})
        else:
            words = ["sweep", "--no-cache"] if victim == "sweep" else ["run", "-p", f"n={n}"]
            line = [sys.executable, "-m", "kale_ext", *words, self.path]
            started = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        runner = psutil.Process(started.pid)
        wait_for(lambda: len(list(runs.glob("*/run.json"))) > earlier or started.poll() is not None)
        # Most of a light run is the forkserver's start, so most kills wait for the first step.
        if "step" in victim or self.random.random() < 0.8:
            wait_for(lambda: workers(runner, steps=True) or started.poll() is not None)
        time.sleep(self.random.random() * self.seconds)
        targets = [] if victim in ("step", "forkserver") else [runner]
        if "forkserver" in victim:
            targets += workers(runner, steps=False)[-1:]
        if "step" in victim:
            targets += workers(runner, steps=True)[:1]
        hit = bool(targets) and started.poll() is None
        for target in targets:
            with suppress(psutil.NoSuchProcess):
                target.kill()
        said = started.communicate(timeout=90)[1] or b""
        assert b"Traceback" not in said, said.decode()
        if victim == "server":
            self.stop_serving()
        return hit

    def check_processes(self):
        def left():
            server = [psutil.Process(self.server.process.pid)] if self.server else []
            spared = {*server, *(child for process in server for child in below(process))}
            return [process for process in below(psutil.Process()) if process not in spared]

        with suppress(AssertionError):
            wait_for(lambda: not left(), 10)
        names = []
        for process in left():
            with suppress(psutil.Error):
                names.append(" ".join(process.cmdline()))
                process.kill()
        assert not names, f"processes are left: {names}"

    def check_records(self):
        for kind in ("runs", "sweeps"):
            with redirect_stdout(printed := io.StringIO()), redirect_stderr(io.StringIO()):
                assert command([kind, str(self.path), "--json"]) == 0
            told = printed.getvalue() + json.dumps(self.serve().call(f"list_{kind}", path=self.path.name))
            assert '"running"' not in told.lower(), f"one of the {kind} is told as running"

    def next_run(self, n):
        record = Pipeline.open(self.path).run({"n": n})
        assert record.metrics == {"total": 2 * n * sum(range(20_000)) + n + 1}, record
        assert record.status == "succeeded", record
        spans = [moment for step in record.steps for span in step.spans for moment in span]
        self.seconds = self.seconds or min(max(spans) - min(spans), 0.6)
        for pattern in ("runs/*/run.json", "sweeps/*/sweep.json"):
            for file in (self.path.parent / ".kale").glob(pattern):
                assert '"running"' not in file.read_text().lower(), f"{file} says running"
        assert self.path.read_bytes() == self.written, "the notebook has changed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--victim", action="append", choices=VICTIMS, help="default: each in turn")
    arguments = parser.parse_args()
    # Orphans stay below this process, so all that it finds and kills is its own.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    victims, hits, faults = arguments.victim or VICTIMS, Counter(), 0
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KALE_EXT_KEY_FILE"] = os.path.join(folder, "key")
        chaos = Chaos(Path(folder), arguments.seed)
        try:
            for number in range(arguments.rounds):
                victim, n = victims[number % len(victims)], number + 10
                try:
                    while not chaos.strike(victim, n):
                        n += 1000  # The run had ended. Another value keeps the next out of the cache.
                    hits[victim] += 1
                    chaos.check_processes()
                    chaos.check_records()
                    chaos.next_run(n)
                    print(f"{number + 1}: {victim}: ok", flush=True)
                except AssertionError as fault:
                    faults += 1
                    print(f"{number + 1}: {victim}: {fault}", flush=True)
        finally:
            chaos.stop_serving()
    print(f"{arguments.rounds} rounds, {faults} faults. Kills: {dict(hits)}")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
