"""What a rewritten cell calls. `units.py` shows the calls."""

import ast
import builtins
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from kale_ext.model.manifest import Manifest
from kale_ext.model.plan import CodeSpan
from kale_ext.model.task import Task
from kale_ext.store.statement_entries import StatementEntries
from kale_ext.worker.library_state.watcher import LibraryWatcher
from kale_ext.worker.nondeterminism.part_watch import PartWatch
from kale_ext.worker.outputs import Outputs
from kale_ext.worker.process_state.state import ProcessState
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.shell import Shell
from kale_ext.worker.statement_cache.cache import StatementCache
from kale_ext.worker.statement_cache.execution import Workplace
from kale_ext.worker.statement_cache.lookup_budget import Budget
from kale_ext.worker.statement_cache.moves import StatementMoves
from kale_ext.worker.statement_cache.results import Results
from kale_ext.worker.statement_cache.surroundings import WatchedSurroundings
from kale_ext.worker.statement_cache.turn_cache import TurnCache
from kale_ext.worker.statement_cache.units import HOOKS_NAME, Rewriter, Unit, is_called_from_function
from kale_ext.worker.statement_cache.unwatched import getpid, perf_counter
from kale_ext.worker.statement_timer import Timer

if sys.platform == "linux":
    from kale_ext.worker.statement_cache.shared_turns import SharedTurns, prefetch_turns
    from kale_ext.worker.statement_cache.turns_ahead import TurnsAhead

_QUICK_TURN_SECONDS = 0.02
_MAX_QUICK_TURNS = 100
"""After so many quick turns in a row, a loop goes on as it was written."""


class StatementHooks:
    """One per process. Make it before the first part's libraries are watched, as it wraps some functions."""

    iter = iter
    """Called in the cell's own frame, where its errors belong."""

    def __init__(
        self,
        shell: Shell,
        outputs: Outputs,
        process: ProcessState,
        libraries: LibraryWatcher,
        library: LibraryObjects,
        nondeterminism: PartWatch,
    ) -> None:
        self._shell = shell
        self._libraries = libraries
        self._library = library
        self._secrets = process.secrets
        surroundings = WatchedSurroundings(process, libraries, shell.user_ns)
        self._new_place = partial(
            Workplace,
            Path.cwd(),
            shell.user_ns,
            library,
            process,
            surroundings,
            nondeterminism=nondeterminism,
            outputs=outputs,
        )
        self._budget = Budget()
        self._units: list[Unit] = []
        self._quick_turns: Iterator[object] | None = None
        self._line = 0
        setattr(builtins, HOOKS_NAME, self)

    @contextmanager
    def caching(self, task: Task, manifest: Manifest) -> Iterator[None]:
        """The context of a part's code."""
        options = task.statement_cache
        assert options
        results = Results(self._library, list(map(Path, task.blobs)), self._secrets, self._libraries.owner_of)
        entries = StatementEntries(Path(options.folder))
        moves = StatementMoves(options)
        self._place = self._new_place(
            task.part, entries, results, options.run, options.key, task.digest_key, moves, task=task
        )
        self._cache = (TurnCache if options.topic else StatementCache)(self._place, options, self._budget)
        self._prefetch = options.prefetch
        self._executions: Counter[str] = Counter()
        """How often each loop has begun, on a cluster."""
        self._spare_cores = options.spare_cores if self._place.process.tracer.monitor and not task.hold else 0
        self._pid = getpid()
        try:
            if self._prefetch and not self._place.process.tracer.monitor:
                os._exit(0)
            yield
        finally:
            if self._prefetch:  # It never met the loop, and nobody wants its result.
                os._exit(0)
            self._shell.rewrite = None
            self._units.clear()
            self._cache.report(manifest)

    def timer(self, span: CodeSpan, timer: Timer) -> Timer:
        """Have the span rewritten when it is compiled. The timer that is returned tidies up after errors."""
        self._shell.rewrite = partial(self._rewrite, span.cell)

        @contextmanager
        def statement(line: int) -> Iterator[None]:
            self._line = line
            with timer(line):
                try:
                    yield
                finally:
                    self._cache.unwind()

        return statement

    def _rewrite(self, cell: str, tree: ast.Module, is_magic: bool) -> ast.Module:
        if is_magic and (not self._cache.is_at_top_level() or is_called_from_function(self._shell.user_ns)):
            return tree
        try:
            return Rewriter(self._units, cell, self._line if is_magic else None).cell(tree)
        except RecursionError:
            return tree

    def enter(self, number: int) -> bool:
        return getpid() != self._pid or self._cache.enter(self._units[number])

    def leave(self, number: int, value: object) -> object:
        if getpid() == self._pid:
            self._cache.leave(self._units[number], value)
        return value

    def reused_value(self) -> object:
        return self._cache.take_value()

    def turns(self, number: int, items: Iterator[Any]) -> Iterator[object]:
        """The loop's items, for as long as its turns are slow. No Python code of ours asks for an item."""
        self._quick_turns = None
        item_of: Any = {}.get
        return map(item_of, self._between_turns(self._units[number], items, sys._getframe(1)), items)

    def quick_turns(self, number: int) -> Iterator[object]:
        """The items that `turns` has left."""
        rest, self._quick_turns = self._quick_turns, None
        return iter(()) if rest is None else rest

    def _between_turns(self, loop: Unit, items: Iterator[Any], frame: FrameType) -> Iterator[None]:
        """Yields before each turn. It is closed when the loop ends, in whichever way."""
        ahead: TurnsAhead | SharedTurns | None = None
        if isinstance(self._cache, TurnCache) and getpid() == self._pid:
            ahead = self._share_turns(self._cache, loop, items, frame.f_code)
        elif self._spare_cores and getpid() == self._pid:
            ahead = TurnsAhead(
                loop,
                items,
                frame.f_code,
                self._place,
                self._cache,
                self._spare_cores,
                self._prepare_prefetcher,
            )
        del frame
        quick_turns = 0
        try:
            while quick_turns < _MAX_QUICK_TURNS:
                began = perf_counter()
                if ahead and getpid() == self._pid:
                    self._cache.unwind(loop)
                    ahead.before_turn()
                yield
                quick_turns = quick_turns + 1 if perf_counter() - began < _QUICK_TURN_SECONDS else 0
            self._quick_turns = items
        finally:
            if ahead and getpid() == self._pid:
                ahead.stop()

    def _share_turns(
        self, cache: TurnCache, loop: Unit, items: Iterator[Any], code: CodeType
    ) -> "SharedTurns | None":
        """Begin a loop on a cluster. A process that was started to prefetch this loop ends here."""
        place = cache.place
        if cache.is_prefetcher or not place.process.tracer.monitor:
            return None
        self._executions[loop.code] += 1
        name = f"{loop.code}-{self._executions[loop.code]}"
        if self._prefetch and self._prefetch.loop == name:
            try:
                with place.process.tracer.own_work():
                    prefetch_turns(self._prefetch, loop, items, code, cache, self._prepare_prefetcher)
            finally:
                os._exit(0)
        if self._prefetch or cache.has_prefetchers or place.nondeterminism.is_measured(loop.cell, loop.line):
            return None
        return SharedTurns(name, items, cache)

    def _prepare_prefetcher(self, loop: Unit) -> list[ast.stmt]:
        """Make this forked process a prefetcher's, and return the loop's body as that is to run it."""
        self._pid, self._spare_cores = getpid(), 0
        return Rewriter(self._units, loop.cell, None).body_of(loop)
