"""Sorts what one part changes in libraries, statement by statement, into set-up and the rest."""

import ast
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import chain
from typing import Any, Protocol

from kale_ext.model.plan import Part
from kale_ext.util.syntax_depth import is_too_deep
from kale_ext.worker.library_state import set_up
from kale_ext.worker.library_state.change_log import ChangeLog
from kale_ext.worker.library_state.libraries import Changes, Libraries
from kale_ext.worker.library_state.set_up import SetUp
from kale_ext.worker.library_state.usage import Usage
from kale_ext.worker.tracing.databases import Databases

_MAX_SET_UP_SECONDS = 2.0
"""A statement that takes longer, its imports not counted, is not worth repeating in every process."""
_MAX_ASSIGNMENT_SECONDS = 0.5
"""The same for an assignment in a step, which is there for its value and most likely only fills a cache."""
_MAX_ASSIGNMENTS = 8
"""How many of a step's assignments are looked at one by one."""
_IMPORTS = (ast.Import, ast.ImportFrom)


class EffectTracer(Protocol):
    """What the watchers of libraries need of the tracer."""

    databases: Databases

    def effect_count(self) -> int: ...
    def replaying(self, position: int) -> AbstractContextManager[None]: ...


class StatementWatcher:
    """One per part. Run each top-level statement inside `watch`, and then call `stop`."""

    def __init__(
        self,
        part: Part,
        usage: Usage,
        libraries: Libraries,
        log: ChangeLog,
        tracer: EffectTracer,
        variables: dict[str, Any],
        takes_unknown_state: bool,
    ) -> None:
        """With `takes_unknown_state`, a part above has left state in an unknown library of this process."""
        self._part = part
        self._usage = usage
        self._libraries = libraries
        self._log = log
        self._tracer = tracer
        self._variables = variables
        self._takes_unknown_state = takes_unknown_state
        self._assignments = 0
        self.set_ups: list[SetUp] = []
        self.kept: Changes = {}
        """The changes that are no set-up, and so stay in this process."""
        self.opaque: set[str] = set()
        """The packages that the part has called, and whose state cannot be seen."""

    @contextmanager
    def watch(self, statement: ast.stmt) -> Iterator[None]:
        """Watch one statement while it runs."""
        self._log.begin_statement(_imported_package(statement), isinstance(statement, _IMPORTS))
        if isinstance(statement, _IMPORTS):
            yield from self._watch_import()
            return
        called = self._usage.called_by(statement, self._variables)
        self._note_opaque(called)
        max_seconds = self._seconds_allowed(statement, called)
        inputs = (
            set_up.inputs_of(statement, self._variables, self._libraries.library_objects)
            if max_seconds
            else None
        )
        if inputs is None:
            try:
                yield
            finally:
                self._log.note_code()
        else:
            yield from self._watch_set_up(statement, inputs, max_seconds)
        self._usage.add_new_own_code()
        self._note_opaque(self._usage.called_by(statement, self._variables))

    def stop(self) -> None:
        """Keep what has changed since the last set-up."""
        self._keep(self._log.stop())

    def _watch_import(self) -> Iterator[None]:
        effects = self._tracer.effect_count()
        try:
            yield
        except BaseException:
            self._log.note_code()
            raise
        if own_package := self._usage.add_new_own_code():
            self._log.note_code()
            if effects != self._tracer.effect_count():
                # Any other process would import the module too, and so repeat its effects.
                self.kept.setdefault(own_package, [])

    def _note_opaque(self, called: set[str]) -> None:
        self.opaque |= self._libraries.opaque_among(self._usage.unknown(called))
        self._log.skips_unknown |= bool(self.opaque)

    def _seconds_allowed(self, statement: ast.stmt, called: set[str]) -> float:
        """How long a statement may take and be set-up. It is 0 for one that is not worth looking at."""
        calls_unknown = bool(self._usage.unknown(called))
        if calls_unknown and self._keeps_unknown_state():
            return 0
        if not calls_unknown and self._usage.setting_up.isdisjoint(called):
            return 0
        if getattr(statement, "decorator_list", None):
            return _MAX_SET_UP_SECONDS
        if not any(isinstance(node, ast.Call | ast.Assign) for node in ast.walk(statement)):
            return 0
        if self._part.kind == "setup":
            return _MAX_SET_UP_SECONDS
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            is_output = getattr(statement.value.func, "id", "") in ("print", "display")
            return 0 if is_output else _MAX_SET_UP_SECONDS
        if isinstance(statement, ast.Assign | ast.AnnAssign) and self._assignments < _MAX_ASSIGNMENTS:
            self._assignments += 1
            return _MAX_ASSIGNMENT_SECONDS
        return 0

    def _keeps_unknown_state(self) -> bool:
        return bool(self._takes_unknown_state or self.opaque or self._usage.unknown(self.kept))

    def _watch_set_up(
        self, statement: ast.stmt, inputs: dict[str, object], max_seconds: float
    ) -> Iterator[None]:
        """Keep the statement as set-up if it changes a library, and another process could do the same."""
        libraries, variables = self._libraries, self._variables
        self._keep(self._log.take_earlier())
        callbacks, effects = libraries.callback_globals(), self._tracer.effect_count()
        began = self._log.clock()
        try:
            yield
        finally:
            self._log.note_code()
        is_quick = self._log.clock() - began < max_seconds
        changes = self._log.take()
        if not changes:
            return
        called = self._usage.unknown(self._usage.called_by(statement, variables))
        unknown = called | self._usage.unknown(changes)
        changes_known = bool(changes.keys() - unknown)
        patchers = (called or unknown) if changes_known else set()
        self._usage.patchers |= patchers
        callbacks = libraries.callback_globals() - callbacks
        digests = set_up.digests_of(chain.from_iterable(changes.values()))
        builds_on_kept = not self.kept.keys().isdisjoint(changes) or (unknown and self._keeps_unknown_state())
        if (
            digests is None
            or not is_quick
            or builds_on_kept
            or is_too_deep(statement)
            or effects != self._tracer.effect_count()
            or not set_up.needs_only_modules(callbacks, variables)
            or libraries.owner_of([variables.get(name) for name in inputs])
        ):
            self._keep(changes)
            return
        self.set_ups.append(
            SetUp(
                source=ast.unparse(statement),
                inputs=inputs,
                callback_globals=sorted(callbacks & inputs.keys()),
                sets_up=sorted(self._usage.setting_up),
                patchers=sorted(patchers),
                changes=digests,
                changes_known=changes_known,
            )
        )
        libraries.let_go(changes)

    def _keep(self, changes: Changes) -> None:
        for package, found in changes.items():
            self.kept.setdefault(package, []).extend(found)
        self._log.skips_unknown |= bool(self._usage.unknown(self.kept))


def _imported_package(statement: ast.stmt) -> str:
    """The top-level package that a statement imports, if it is an import of just one."""
    if isinstance(statement, ast.ImportFrom):
        return (statement.module or "").partition(".")[0]
    if isinstance(statement, ast.Import) and len(statement.names) == 1:
        return statement.names[0].name.partition(".")[0]
    return ""
