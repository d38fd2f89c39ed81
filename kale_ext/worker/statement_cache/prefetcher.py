"""A prefetcher: a copy of the worker that runs one later turn of a loop, and has no outside effect.

The monitor refuses each of its outside effects. It shares no open file and no memory with the worker, and
what it prints goes to logs of its own. All that stays of it are its entries in the statement cache.
"""

import __future__

import ast
import asyncio
import ctypes
import fcntl
import gc
import mmap
import os
import resource
import shutil
import signal
import stat
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from time import sleep
from types import CodeType, ModuleType
from typing import NoReturn

from kale_ext.store.attempt import Attempt
from kale_ext.worker.statement_cache.execution import Workplace
from kale_ext.worker.statement_cache.names import root_name
from kale_ext.worker.statement_cache.units import Unit
from kale_ext.worker.tracing.descriptors import own_children
from kale_ext.worker.tracing.status import Activity

DONE = b"+"
"""What a prefetcher that has run its turn says. Any other ends without a word."""
MAX_CORES_USED = 1.3
"""A loop that uses more cores than this by itself gets no prefetchers."""

_WATCH_SECONDS = 0.12
_MAX_SHARED_BYTES = 64 << 20
_MAP_FIXED = 0x10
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
    shared = _shared_memory(place)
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
                    sink = _cut_off(place, keep={writing, go_reading, *channel[1:3]})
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
        body = _ready_for_prefetcher(work.prepare(), place)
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
    before = cpu_ticks(worker)
    sleep(_WATCH_SECONDS)
    return cpu_ticks(worker) - before <= MAX_CORES_USED * _WATCH_SECONDS * os.sysconf("SC_CLK_TCK") + 1


def _ready_for_prefetcher(statements: list[ast.stmt], place: Workplace) -> list[ast.stmt]:
    """The statements, so that the prefetcher gets to the slow ones although its effects fail.

    An error ends only its own statement, and calls that only tell an unknown library something, such as
    `mlflow.log_metric(...)`, are left out. Whatever that makes wrong shows in the keys.
    """

    def is_left_out(expression: ast.expr) -> bool:
        module = place.variables.get(root_name(expression))
        return type(module) is ModuleType and place.surroundings.is_unknown(module.__name__.partition(".")[0])

    tolerant: list[ast.stmt] = []
    inner: list[ast.stmt]
    for node in statements:
        if isinstance(node, ast.With):
            items = [item for item in node.items if not is_left_out(item.context_expr)]
            body = _ready_for_prefetcher(node.body, place)
            inner = [ast.copy_location(ast.With(items, body), node)] if items else body
        elif isinstance(node, ast.If):
            blocks = (_ready_for_prefetcher(block, place) for block in (node.body, node.orelse))
            inner = [ast.copy_location(ast.If(node.test, *blocks), node)]
        elif isinstance(node, ast.Expr) and isinstance(call := _without_hooks(node.value), ast.Call):
            arguments = ast.Tuple([*call.args, *(each.value for each in call.keywords)], ast.Load())
            inner = [ast.copy_location(ast.Expr(arguments), node) if is_left_out(call) else node]
        else:
            inner = [node]
        ignoring = ast.ExceptHandler(ast.Name("Exception", ast.Load()), None, [ast.Pass()])
        tolerant.append(ast.copy_location(ast.Try(inner, [ignoring], [], []), node))
    return tolerant


def _without_hooks(expression: ast.expr) -> ast.expr:
    """The expression inside a unit's calls to the hooks."""
    if isinstance(expression, ast.IfExp) and isinstance(expression.body, ast.Call) and expression.body.args:
        return expression.body.args[-1]
    return expression


def _shared_memory(place: Workplace) -> list[tuple[int, int, str]]:
    """The start, size and path of each writable mapping that a fork shares, but for the tracer's own."""
    with open("/proc/self/maps", errors="replace") as lines:
        found = [line.split(maxsplit=5) for line in lines if " rw-s " in line]
    spans = [([int(end, 16) for end in fields[0].split("-")], fields[-1]) for fields in found]
    kept = place.process.imports.status.shared_address()
    return [(start, end - start, path) for (start, end), path in spans if start != kept]


def _cut_off(place: Workplace, keep: set[int]) -> int:
    """Give this process its own copy of what a fork shares. Returns what stands in for the rest."""
    gc.freeze()  # The worker's garbage has clean-ups that are the worker's to run.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    map_memory = ctypes.CDLL(None).mmap
    map_memory.restype = ctypes.c_void_p
    map_memory.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
    for start, size, _ in _shared_memory(place):
        content = ctypes.string_at(start, size)
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
        if map_memory(start, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0) != start:
            raise OSError("shared memory cannot be copied")
        ctypes.memmove(start, content, size)
    sink = os.memfd_create("sink")
    os.pwrite(sink, b"\0", 0)  # So that to read it moves its position too
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - keep - {sink}:
        if not os.path.lexists(f"/proc/self/fd/{descriptor}"):  # That of the listing
            continue
        mode, access = os.fstat(descriptor).st_mode, fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
        is_file = stat.S_ISREG(mode) and access != os.O_WRONLY  # A database must not seem empty.
        if is_file or ((stat.S_ISDIR(mode) or stat.S_ISCHR(mode)) and access == os.O_RDONLY):
            again = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
            with suppress(OSError):
                os.lseek(again, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
            os.dup2(again, descriptor)
            os.close(again)
        else:
            os.dup2(sink, descriptor)
    return sink
