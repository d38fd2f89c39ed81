"""Times a part, statement by statement, into a file that is of use even after a crash."""

import _thread
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib import import_module
from itertools import count

# By name, as a notebook may put a mock or a frozen clock in their place.
from json import dumps
from os import getpid, write
from time import perf_counter, process_time, sleep, time

from kale_ext.store.attempt import APPEND, Attempt

if sys.platform != "win32":
    from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage

Timer = Callable[[int], AbstractContextManager[None]]
"""Goes round each top-level statement of a piece, and is given its line."""

_SAMPLE_SECONDS = 0.25
_MAX_FILES = 100


class StatementTimer:
    def __init__(self, files: dict[str, bool]) -> None:
        """`files` fills with each path that is used, and whether it was written."""
        self._files = files
        self._file = self._statm = self._pid = -1
        self._sampler: Callable[[dict[str, object]], AbstractContextManager[None]] | None = None

    def begin(self, attempt: Attempt) -> None:
        self._phases: Counter[str] = Counter()
        self._phase, self._since = "startup", perf_counter()
        self._file, self._sampler = os.open(attempt.profile_file, APPEND, 0o666), None
        if self._pid != getpid():
            self._pid = getpid()
            with suppress(OSError):
                self._statm = os.open("/proc/self/statm", os.O_RDONLY)
            _thread.start_new_thread(self._sample_memory, ())  # No thread that the notebook would see

    def look_inside(self) -> None:
        """Raises ImportError if the sampling profiler is not installed."""
        from kale_ext.worker.sampling_profiler import sampled

        import_module("pyinstrument")
        self._sampler = sampled

    def turn_to(self, phase: str) -> None:
        now = perf_counter()
        self._phases[self._phase] += now - self._since  # type: ignore[assignment]
        self._phase, self._since = phase, now

    def end(self, values: dict[str, object]) -> None:
        self.turn_to("")
        self._write(phases=self._phases, values=values)
        file, self._file = self._file, -1
        with suppress(OSError):
            os.close(file)

    def timer(self, owner: str | int, cell: str) -> Timer:
        """For a recipe, by its id, or for one of the part's pieces that have code, by its number."""
        indices = count()
        return lambda line: self._statement([owner, next(indices)], cell, line)

    @contextmanager
    def _statement(self, at: list[str | int], cell: str, line: int) -> Iterator[None]:
        found: dict[str, object] = {}
        (cpu, peak), before = _usage(), self._resident()
        self._write(at=at, cell=cell, line=line, time=time(), memory=before)
        self._files.clear()
        with self._sampler(found) if self._sampler else nullcontext():
            began = perf_counter()
            yield  # The shell catches what the statement raises.
            seconds = perf_counter() - began
        (cpu_after, peak_after), after = _usage(), self._resident()
        # The system keeps one high-water mark, so a peak below an earlier one is not seen.
        memory = max(before, after, peak_after if peak_after > peak else 0)
        found |= {"memory": memory, "added": after - before, "files": _first_of(self._files)}
        self._write(seconds=seconds, cpu=cpu_after - cpu, **found)

    def _sample_memory(self) -> None:
        last = 0
        while True:
            sleep(_SAMPLE_SECONDS)
            if abs((now := self._resident()) - last) > last / 20:
                self._write(sample=[time(), last := now])

    def _resident(self) -> int:
        if self._statm < 0:
            return _usage()[1]
        try:
            return int(os.pread(self._statm, 64, 0).split()[1]) * os.sysconf("SC_PAGESIZE")
        except (OSError, LookupError, ValueError):  # The notebook has closed it.
            return 0

    def _write(self, **content: object) -> None:
        # A full disk is for the notebook's own writing to run into, and a forked child has no say.
        with suppress(OSError):
            if self._file >= 0 and self._pid == getpid():
                write(self._file, f"{dumps(content)}\n".encode())


def _first_of(files: dict[str, bool]) -> dict[str, bool]:
    """Of each kind, so that reading many files does not hide the one that was written."""
    used = list(files.items())  # A thread of the notebook's may be adding to it.
    read, written = [each for each in used if not each[1]], [each for each in used if each[1]]
    return dict(read[:_MAX_FILES] + written[:_MAX_FILES])


def _usage() -> tuple[float, int]:
    """CPU seconds, with those of the children that have ended, and the highest resident size so far."""
    if sys.platform == "win32":
        return process_time(), 0
    children, peak = getrusage(RUSAGE_CHILDREN), getrusage(RUSAGE_SELF).ru_maxrss
    cpu = process_time() + children.ru_utime + children.ru_stime
    return cpu, peak if sys.platform == "darwin" else peak * 1024
