"""A prefetcher: a copy of the worker that runs one later turn of a loop, and has no outside effect.

The monitor refuses each of its outside effects. It shares no open file and no memory with the worker, and
what it prints goes to logs of its own. All that stays of it are its entries in the statement cache.
"""

import __future__

import ast
import asyncio
import mmap
import os
import shutil
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from time import sleep
from types import CodeType
from typing import NoReturn

from kale_ext.store.attempt import Attempt
from kale_ext.util.process_tree import descendants_of
from kale_ext.worker.statement_cache.execution import Workplace
from kale_ext.worker.statement_cache.tolerant_turn import tolerant
from kale_ext.worker.statement_cache.units import Unit
from kale_ext.worker.statement_cache.unsharing import shared_memory, unshare
from kale_ext.worker.tracing.descriptors import own_children
from kale_ext.worker.tracing.status import Activity

DONE = b"+"
"""What a prefetcher that has run its turn says. Any other ends without a word."""
MAX_CORES_USED = 1.3
"""A loop that uses more cores than this by itself gets no prefetchers."""

_WATCH_SECONDS = 0.12
_SPINNING_SECONDS = 0.15
"""For about this long the threads of OpenBLAS stay busy after a product, however small."""
_MAX_SHARED_BYTES = 64 << 20
_ITEMS_NAME = "<items>"


@dataclass(frozen=True, slots=True)
class Work:
    """The turn that a prefetcher is to run."""

    loop: Unit
    items: Iterator[object]
    skipped: int
    """How many of the `items` come before the turn's."""
    code: CodeType
    attempt: Attempt
    must_watch: bool
    """Whether the prefetcher must first see that the worker's turn is slow, and leaves a core free."""
    prepare: Callable[[], list[ast.stmt]]


def can_fork(place: Workplace) -> bool:
    """Whether a prefetcher could be cut off from the worker, and has room."""
    if own_children():
        return False
    shared = shared_memory(place)
    has_device = any(
        path.startswith("/dev/") and not path.startswith(("/dev/shm/", "/dev/zero")) for *_, path in shared
    )
    with open("/proc/meminfo") as lines, open("/proc/self/statm") as sizes:
        available = next(int(line.split()[1]) * 1024 for line in lines if line.startswith("MemAvailable"))
        resident = int(sizes.read().split()[1]) * mmap.PAGESIZE
    return (
        not has_device
        and sum(size for _, size, _ in shared) <= _MAX_SHARED_BYTES
        and available > 2 * resident
    )


def start(work: Work, place: Workplace) -> tuple[int, int]:
    """Start a prefetcher, and return its process id and the pipe on which it says `DONE`.

    It is forked twice, so that it is the monitor's child, and the notebook never meets it among its own.
    """
    place.outputs.flush()
    generators = place.process.generators  # Python seeds `random` anew in a forked process.
    states = [(name, state, generators.is_seeded(name)) for name, state in generators.states().items()]
    worker, (reading, writing), (go_reading, go_writing) = os.getpid(), os.pipe(), os.pipe()
    event_loop = asyncio.get_running_loop()  # And forgets this.
    channel = (*os.pipe(), *os.pipe())
    # Python and some libraries warn of any fork. `catch_warnings` would have other warnings shown again.
    filters, warnings.filters = warnings.filters, [("ignore", None, Warning, None, 0)]
    try:
        between = os.fork()
        is_prefetcher = not between and _fork_again()
    finally:
        warnings.filters = filters
    if not between:
        try:
            if is_prefetcher:
                with place.process.tracer.own_work():
                    os.setpgid(0, 0)
                    sink = unshare(place, keep={writing, go_reading, *channel[1:3]})
                    os.write(writing, f"{os.getpid():<10}".encode())  # Only now does the worker go on.
                    if os.read(go_reading, 1):
                        place.process.tracer.become_prefetcher(*channel[1:3], sink)
                        asyncio._set_running_loop(event_loop)
                        for state in states:
                            generators.put(*state)
                        _run(work, place, worker, writing)
        finally:
            os._exit(0)
    os.close(writing)
    with suppress(ChildProcessError):
        os.waitpid(between, 0)
    pid = int(os.read(reading, 10) or 0)
    monitor = place.process.tracer.monitor
    if pid and monitor and monitor.adopt_prefetcher(pid, channel[0], channel[3], str(work.attempt.folder)):
        os.write(go_writing, b"+")
    for descriptor in (go_reading, go_writing, *channel):
        os.close(descriptor)
    return pid, reading


def _fork_again() -> bool:
    """Whether this is the new process."""
    with suppress(OSError):
        return not os.fork()
    return False


def end(pid: int, attempt: Attempt, place: Workplace) -> None:
    """Kill a prefetcher if it is still there, and remove what it has left."""
    if monitor := place.process.tracer.monitor:
        monitor.end_prefetcher(pid)
    attempt.remove_temporary_files()
    shutil.rmtree(attempt.folder, ignore_errors=True)


def cpu_ticks(pid: int) -> int:
    """The processor time that a process has used; 0 if it has gone."""
    with suppress(OSError), open(f"/proc/{pid}/stat") as file:
        return sum(map(int, file.read().rpartition(")")[2].split()[11:13]))
    return 0


def _run(work: Work, place: Workplace, worker: int, news: int) -> NoReturn:
    try:
        place.outputs.direct_to(work.attempt)
        with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")
        body = tolerant(work.prepare(), place)
        assert isinstance(work.loop.node, ast.For)
        turn = ast.For(work.loop.node.target, ast.Name(_ITEMS_NAME, ast.Load()), body, [])
        tree = ast.fix_missing_locations(ast.Module([ast.copy_location(turn, work.loop.node)], []))
        flags = work.code.co_flags & __future__.annotations.compiler_flag
        code = compile(tree, work.code.co_filename, "exec", flags, dont_inherit=True)
        if not work.must_watch or _leaves_a_core(worker):
            place.process.imports.status.switch(Activity.RUNNING)
            place.variables[_ITEMS_NAME] = [next(islice(work.items, work.skipped, None))]
            exec(code, place.variables)
            os.write(news, DONE)
    finally:
        os.killpg(0, signal.SIGTERM)  # Any processes that it has started, and itself
        os._exit(0)


def _leaves_a_core(worker: int) -> bool:
    if _uses_one_core(worker, _WATCH_SECONDS):
        return True
    sleep(_SPINNING_SECONDS)
    return _uses_one_core(worker, 2 * _WATCH_SECONDS)


def _uses_one_core(worker: int, seconds: float) -> bool:
    before = cpu_ticks(worker)
    sleep(seconds)
    if descendants_of(worker):  # A pool, as of `n_jobs`
        return False
    return cpu_ticks(worker) - before <= MAX_CORES_USED * seconds * os.sysconf("SC_CLK_TCK") + 1
