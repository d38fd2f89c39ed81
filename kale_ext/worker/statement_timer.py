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

from kale_ext.store.attempt import APPEND_FLAGS, Attempt

if sys.platform != "win32":
    from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage

Timer = Callable[[int], AbstractContextManager[None]]
"""Given a top-level statement's line, gives the context in which that statement is timed."""

_SAMPLE_SECONDS = 0.25
_MAX_FILES = 100
_MIN_HOLD_SECONDS = 0.02


class StatementTimer:
    """Writes the time, memory and files of each statement to the attempt's profile, as lines of JSON.

    `take_files` gives each path that was used since it was last called, and whether it was written.
    """

    def __init__(self, take_files: Callable[[], dict[str, bool]]) -> None:
        self._take_files = take_files
        self._file = self._statm = self._pid = -1
        self._sampler: Callable[[dict[str, object]], AbstractContextManager[None]] | None = None

    def begin(self, attempt: Attempt, may_be_held: bool = False) -> None:
        """Start a part's profile, in the phase "startup"."""
        self._holdable = attempt if may_be_held else None
        self._phases: Counter[str] = Counter()
        self._phase = "startup"
        self._since = perf_counter()
        self._file = os.open(attempt.profile_file, APPEND_FLAGS, 0o666)
        self._sampler = None
        if self._pid != getpid():
            self._pid = getpid()
            with suppress(OSError):
                self._statm = os.open("/proc/self/statm", os.O_RDONLY)
            _thread.start_new_thread(self._sample_memory, ())  # No thread that the notebook would see

    def enable_sampling(self) -> None:
        """Also sample inside this part's statements. Raises ImportError if pyinstrument is not installed."""
        from kale_ext.worker.sampling_profiler import sampled

        import_module("pyinstrument")
        self._sampler = sampled

    def start_phase(self, phase: str) -> None:
        """End the current phase, and count the time from now on as this one's."""
        now = perf_counter()
        self._phases[self._phase] += now - self._since  # type: ignore[assignment]
        self._phase = phase
        self._since = now

    def end(self, values: dict[str, object], excerpts: object = None) -> float:
        """Finish the profile, and return the seconds that the part worked and was not held.

        `values` has the type and shape of each variable that the part used, and `excerpts` their first rows.
        """
        self.start_phase("")
        self._write(phases=self._phases, values=values, excerpts=excerpts)
        file = self._file
        self._file = -1
        with suppress(OSError):
            os.close(file)
        return self._phases.total() - self._phases["held"]

    def timer(self, owner: str | int, cell: str) -> Timer:
        """A timer for the statements of one code span.

        `owner` is a replayable statement's id, or the span's number among the part's spans that have code.
        """
        indices = count()
        return lambda line: self._statement([owner, next(indices)], cell, line)

    @contextmanager
    def _statement(self, at: list[str | int], cell: str, line: int) -> Iterator[None]:
        found: dict[str, object] = {}
        cpu, peak = _usage()
        before = self._resident()
        self._write(at=at, cell=cell, line=line, time=time(), memory=before)
        self._take_files()
        with self._sampler(found) if self._sampler else nullcontext():
            began = perf_counter()
            yield  # The shell catches what the statement raises.
            seconds = perf_counter() - began
        if self._holdable and seconds > _MIN_HOLD_SECONDS:
            held = min(self._holdable.seconds_held_since(time() - seconds), seconds)
            seconds -= held
            self._since += held
            self._phases["held"] += held  # type: ignore[assignment]
        cpu_after, peak_after = _usage()
        after = self._resident()
        # The system keeps one high-water mark, so a peak below an earlier one is not seen.
        memory = max(before, after, peak_after if peak_after > peak else 0)
        found |= {"memory": memory, "added": after - before, "files": _limit_files(self._take_files())}
        self._write(seconds=seconds, cpu=cpu_after - cpu, **found)

    def _sample_memory(self) -> None:
        last = 0
        while True:
            sleep(_SAMPLE_SECONDS)
            now = self._resident()
            if abs(now - last) > last / 20:
                last = now
                self._write(sample=[time(), now])

    def _resident(self) -> int:
        """The process's resident memory, in bytes."""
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


def _limit_files(files: dict[str, bool]) -> dict[str, bool]:
    """The first files read and the first written, so that reading many does not hide the one written."""
    read = [(path, is_written) for path, is_written in files.items() if not is_written]
    written = [(path, is_written) for path, is_written in files.items() if is_written]
    return dict(read[:_MAX_FILES] + written[:_MAX_FILES])


def _usage() -> tuple[float, int]:
    """CPU seconds, with those of the children that have ended, and the highest resident size so far."""
    if sys.platform == "win32":
        return process_time(), 0
    children = getrusage(RUSAGE_CHILDREN)
    peak = getrusage(RUSAGE_SELF).ru_maxrss
    cpu = process_time() + children.ru_utime + children.ru_stime
    return cpu, peak if sys.platform == "darwin" else peak * 1024
