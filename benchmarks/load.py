"""Jupyter's own API and the server's memory, while many clients analyse and a pipeline runs."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import median, quantiles
from threading import Event

import psutil

from benchmarks import workloads
from benchmarks.measuring import require
from benchmarks.rows import Row, Setup, duration, megabytes
from benchmarks.server import Server, running_server
from kale_ext.server import analysis_process_main

_CLIENTS, _STEPS = 20, 200
_SECONDS_A_ROUND = 20
_PAUSE = 0.05


@dataclass
class _Watch:
    latencies: list[float] = field(default_factory=list)
    memory: list[int] = field(default_factory=list)


def load(setup: Setup) -> list[Row]:
    workloads.write(setup.folder, "running", workloads.chain(_STEPS))
    (setup.folder / "files").mkdir()
    (setup.folder / "files" / "notes.txt").write_text("A small file.\n")
    with running_server(setup.folder) as server, ThreadPoolExecutor(_CLIENTS + 1) as pool:
        idle, over = _watch(server, 3), Event()
        clients = [pool.submit(_analyse, server, number, over) for number in range(_CLIENTS)]
        runs = pool.submit(_run, server, over)
        try:
            busy = _watch(server, _SECONDS_A_ROUND * setup.rounds)
        finally:
            over.set()
        analyses = sum(client.result() for client in clients)
        require(runs.result() and analyses > 2 * _CLIENTS, f"Only {analyses} analyses were answered.")
    slow, usual = (quantiles(watch.latencies, n=20)[-1] for watch in (busy, idle))
    quarter = len(busy.memory) // 4
    earlier, last = max(busy.memory[2 * quarter : 3 * quarter]), max(busy.memory[3 * quarter :])
    work = f"Jupyter's API under {_CLIENTS} clients and a run, 95th percentile"
    ours = f"median {duration(median(busy.latencies))}; {analyses} analyses"
    return [
        Row(work, ours, f"idle {duration(usual)}", slow * 1000, "under", 100, "ms"),
        Row(
            "the server's memory meanwhile, last quarter",
            megabytes(last),
            f"third quarter {megabytes(earlier)}",
            last / earlier,
            "under",
            1.05,
        ),
    ]


def _watch(server: Server, seconds: float) -> _Watch:
    watch, end = _Watch(), time.monotonic() + seconds
    while time.monotonic() < end:
        for path in ("/api/status", "/api/contents/files", "/api/contents/files/notes.txt", "/api/sessions"):
            watch.latencies.append(server.get(path))
            time.sleep(_PAUSE)
        watch.memory.append(_memory_of(psutil.Process(server.pid)))
    return watch


def _memory_of(server: psutil.Process) -> int:
    """With its process for analysis, and without those of the steps."""
    analysers = []
    for child in server.children():
        with suppress(psutil.Error):
            if analysis_process_main.__name__ in " ".join(child.cmdline()):
                analysers.append(child)
    require(analysers, "The server has no process for analysis.")
    return sum(process.memory_info().rss for process in (server, *analysers))


def _analyse(server: Server, client: int, over: Event) -> int:
    """Each has a notebook of its own, and edits it before every call, with no pause."""
    text, count = (
        json.dumps(workloads.notebook("chain200", workloads.renamed(workloads.chain(_STEPS), client))),
        0,
    )
    while not over.is_set():
        notebook = json.loads(text)
        cell = notebook["cells"][3 + 37 * count % _STEPS]
        cell["source"] = f"edit = {count}\n{''.join(cell['source'])}"
        params = {"path": f"client{client}.ipynb", "notebook": notebook}
        steps = server.call("detect_dependencies", params, False)[1]["steps"]
        require(len(steps) >= _STEPS, f"An analysis found {len(steps)} steps.")
        count += 1
    return count


def _run(server: Server, over: Event) -> int:
    """One run after another. Returns the number of steps that succeeded."""
    done = 0
    while not over.is_set():
        state = server.call("start_run", {"path": "running.ipynb", "cache": False}, False)[1]
        run = {"path": "running.ipynb", "run_id": state["run"]["id"]}
        while state["run"]["status"] == "running":
            if over.wait(0.25):
                server.call("cancel_run", run, False)
            state = server.call("watch_run", run | {"revision": state["revision"], "timeout": 1}, False)[1]
        require(state["run"]["status"] != "failed", f"The run failed: {state['run']['error']}")
        done += sum(step["status"] == "succeeded" for step in state["run"]["steps"])
    return done
