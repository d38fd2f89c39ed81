"""Watches one part after another for uses of the clock and of entropy, and puts them in its traces."""

import sys
import time
import timeit
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Any

from kale_ext.libraries.nondeterminism import PRIVATE_ENTROPY
from kale_ext.model.manifest import Manifest
from kale_ext.model.plan import CodeSpan
from kale_ext.model.task import Task
from kale_ext.model.traces import Finding
from kale_ext.store.blobs import Blobs
from kale_ext.worker.nondeterminism import code_search, helpers
from kale_ext.worker.nondeterminism.kept_logs import logs_are_kept
from kale_ext.worker.nondeterminism.temporary_names import KEEPS_A_NAME, TemporaryNames
from kale_ext.worker.nondeterminism.watch import Watch
from kale_ext.worker.process_state.state import ProcessState
from kale_ext.worker.statement_timer import Timer


class PartWatch:
    """Make one per process, before any library is imported: a library may keep a function for later."""

    def __init__(self, process_state: ProcessState) -> None:
        self._tracer = tracer = process_state.tracer
        self._imports = process_state.imports
        self._parts = 0
        self._uses_addresses = False
        self._fresh_names: dict[str, Finding] = {}
        self._watch = Watch(
            self._imports,
            process_state.generators,
            tracer.mark_unrepeatable,
            lambda: (self._parts, tracer.window_serial),
        )
        self.temporary_names = TemporaryNames(self._imports)
        self._watch.install()
        tracer.databases.report = self._watch.note_native_use
        helpers.watch_forks(self._watch)

    @contextmanager
    def running(self, task: Task) -> Iterator[None]:
        """The context of a part's code."""
        watch, part, variables = self._watch, task.part, vars(sys.modules["__main__"])
        watch.settle()  # For the modules that were imported for the part
        self._parts += 1
        self.temporary_names.names.clear()
        self._task = task
        watch.printed, watch.timed_modules = frozenset(part.clocks.printed), part.clocks.timed_modules
        helpers.pass_on_to_spawned_helpers(part.clocks)
        if part.measured:
            self._tracer.mark_uncacheable("is timed by a stopwatch whose reading is kept")
        if not watch.wrappers.sees_clocks:
            self._tracer.mark_uncacheable("may read a clock that time-machine controls")
        restarted = _restart_stopwatches(task, variables)
        self._find_fresh_names()
        source = "\n".join(span.source for span in part.code_spans)
        words = code_search.words_in_source(source)
        found = self._findings_from(words, variables)
        watch.begin_code()
        self._imports.status.has_taken_entropy = False
        try:
            yield
        finally:
            watch.settle()
            self._find_fresh_names()
            found += self._findings_from(words, variables)
            self._uses_addresses = code_search.ADDRESSES in found
            for finding in found + self._native_findings(self._tracer.native_packages):
                watch.tell(finding)
            if self.temporary_names.are_left_in(dict(variables), source):
                self._tracer.mark_uncacheable(KEEPS_A_NAME)
            if part.clocks.logged and self._logs_are_kept():
                self._tracer.mark_uncacheable("is timed by a stopwatch whose reading goes to a log file")
            watch.is_in_code = False
            for name, (old, new) in restarted.items():
                if variables.get(name) is new:
                    variables[name] = old

    def check_result(self, manifest: Manifest, blobs: Blobs) -> None:
        """Note in a finished part's manifest whether it has used addresses, or kept a temporary name."""
        manifest.uses_addresses = self._uses_addresses
        traces = manifest.traces
        digests = (digest for segment in manifest.segments.values() for digest in segment.blobs)
        if traces and not traces.uncacheable_reason and self.temporary_names.are_in(digests, blobs, traces):
            traces.uncacheable_reason = KEEPS_A_NAME

    def timer(self, span: CodeSpan, inner: Timer) -> Timer:
        """A timer that also notes which statement runs, for what is found only afterwards."""

        @contextmanager
        def timer(line: int) -> Iterator[None]:
            self._imports.status.statement = f"<cell {span.cell}>, line {line}"
            with inner(line):
                try:
                    yield
                finally:
                    self.settle()

        return timer

    def settle(self) -> None:
        """Report what can only be found afterwards. Call it before a record is opened, and before it ends."""
        self._watch.settle()

    def is_measured(self, cell: str, line: int) -> bool:
        """Whether a stopwatch that is kept may be timing the statement which is about to run at this line."""
        watch, part = self._watch, self._task.part

        def is_in(stretches: tuple[tuple[str, int, int], ...]) -> bool:
            return any(cell == each and first <= line <= last for each, first, last in stretches)

        if watch.has_started_stopwatch or is_in(part.measured):
            return True
        return (watch.has_started_logged_stopwatch or is_in(part.clocks.logged)) and self._logs_are_kept()

    def _logs_are_kept(self) -> bool:
        return logs_are_kept(vars(sys.modules["__main__"]), self._imports.is_own)

    def report_unseen(self, source: str, packages: Container[str]) -> None:
        """Report what some code that has run may have read unseen. `packages` are those that it may call."""
        self._find_fresh_names()
        found = self._findings_from(code_search.words_in_source(source), vars(sys.modules["__main__"]))
        for finding in found + self._native_findings(packages):
            self._tracer.mark_unrepeatable(finding)
        if not self._watch.wrappers.sees_clocks:
            self._tracer.mark_uncacheable("may read a clock that time-machine controls")

    def _native_findings(self, called: Container[str]) -> list[Finding]:
        """The system does not tell who took entropy, so any unknown native code that was called may have."""
        suspects = self._tracer.native_packages if self._imports.status.has_taken_entropy else []
        return [
            Finding(f"may let the native code of {package} take random bytes")
            for package in suspects
            if package in called and package not in PRIVATE_ENTROPY
        ]

    def _find_fresh_names(self) -> None:
        replayed = ((each.span.source, each.binds) for each in self._task.replayables)
        self._fresh_names = self._watch.own_modules.fresh_names(replayed)

    def _findings_from(self, words: set[str], variables: dict[str, Any]) -> list[Finding]:
        words = code_search.reachable_words(words, variables, self._imports.is_own)
        if "id" in variables:
            words.discard(code_search.TAKES_ADDRESSES)
        return list(code_search.findings_in(words, self._fresh_names))


def _restart_stopwatches(task: Task, variables: dict[str, Any]) -> dict[str, tuple[object, object]]:
    """Give each stopwatch that a cached part started a reading from this run. Returns the old and the new.

    The readings are only printed, but an old one would show the time since an earlier run.
    """
    restarted: dict[str, tuple[object, object]] = {}
    for name, seconds in task.cached_stopwatches.items():
        old, clock = variables.get(name), task.part.clocks.stopwatches[name]
        with suppress(AttributeError):
            if isinstance(old, datetime):
                now = type(old).utcnow() if clock == "utcnow" else type(old).now(old.tzinfo)
                restarted[name] = old, now - timedelta(seconds=seconds)
            elif type(old) in (int, float):
                reading = timeit.default_timer() if clock == "default_timer" else getattr(time, clock)()
                age = 0 if clock.startswith(("process", "thread")) else seconds
                restarted[name] = old, reading - (int(age * 1e9) if clock.endswith("_ns") else age)
    variables.update({name: new for name, (_, new) in restarted.items()})
    return restarted
