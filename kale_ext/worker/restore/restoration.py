"""Follows a restore's cells as the kernel runs them, and leaves the kernel without hooks after the last.

The front end sends the cells as it sends any others. So their outputs, widgets, tracebacks and execution
counts, and an interrupt, need nothing from us.
"""

import ast
import json
import os
import sys
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, Literal

from IPython.core.getipython import get_ipython

from kale_ext.libraries.magics import has_run_code
from kale_ext.model.errors import UsageError
from kale_ext.model.manifest import UNSAVED
from kale_ext.model.restore import (
    KERNEL_IS_NOT_NEW,
    RUN_IS_UNDER_WAY,
    RestoreCell,
    RestoreOutcome,
    RestoreTask,
)
from kale_ext.store.nested_runs import LOCKS_VARIABLE
from kale_ext.store.project import ProjectStore
from kale_ext.store.run_lock import RunLock
from kale_ext.util.json_codec import decode, encode
from kale_ext.worker.restore.reuse import Reuse
from kale_ext.worker.restore.shell_hooks import hook, listen
from kale_ext.worker.restore.statements import CellPieces

_MAX_ERROR_CHARACTERS = 200

_latest: "list[_Restoration | RestoreOutcome]" = []
"""The restore that is under way, or how the last one ended."""


def begin(task: str) -> None:
    """Get this kernel ready for the cells of a `RestoreTask`, given as JSON. Raises UsageError."""
    if _latest:
        end()
    ipython = get_ipython()
    if has_run_code(ipython):
        raise UsageError(KERNEL_IS_NOT_NEW)
    _latest[:] = [_Restoration(decode(RestoreTask, json.loads(task)), ipython)]


def end() -> "_Json":
    """Stop the restore if it is still under way, and return its `RestoreOutcome`."""
    if isinstance(restoration := _latest[0], _Restoration):
        restoration.finish("interrupted", "the kernel was not sent that cell")
    return _Json(encode(_latest[0]))


def unsaved_names() -> set[str]:
    """The variables that the restore under way may leave out, as it loads steps that have not saved them."""
    restoration = _latest[0]
    assert isinstance(restoration, _Restoration)
    loaded = (each for each in restoration.task.manifests if each.part in restoration.task.cached_parts)
    return {name for each in loaded for name, target in each.names.items() if target == UNSAVED}


class _Json(dict[str, Any]):
    """A dict that reaches a front end as JSON."""

    def _repr_json_(self) -> dict[str, Any]:
        return dict(self)


class _Restoration:
    """One restore. It ends by itself: after the last cell, at a failure, or when another cell comes."""

    def __init__(self, task: RestoreTask, ipython: Any) -> None:
        self.task = task
        self._ipython = ipython
        self._pending = deque(task.cells)
        self._last = task.cells[-1]
        self._pieces = CellPieces(task, ipython)
        self._began = perf_counter()
        self._running: str | None = None
        """The source of the restore's cell that is running."""
        self._is_parsed = False
        self._contexts: deque[Callable[[], AbstractContextManager[None]]] = deque()
        """For each of that cell's statements that is yet to run, the context in which it runs."""
        notebook = Path(task.notebook)
        with ExitStack() as undo:
            _hold_run_lock(notebook, undo)
            os.chdir(notebook.parent)
            if ipython.execution_count != 1:  # `In`, `Out` and `_2` are to be as under Run All.
                ipython.history_manager.reset(new_session=True)
                ipython.execution_count = 1
            listen(ipython, "pre_run_cell", self._before_cell, undo)
            listen(ipython, "post_run_cell", self._after_cell, undo)
            hook(ipython, "transform_ast", self._transform, undo)
            hook(ipython, "run_code", self._run_statement, undo)
            self._reuse = Reuse(task, ipython, undo)
            self._undo = undo.pop_all()

    def finish(self, status: Literal["restored", "failed", "interrupted"], reason: str = "") -> None:
        """Take all hooks away, and leave the outcome for `end`."""
        reuse, cell = self._reuse, self._pending[0] if self._pending else None
        if cell:
            message = f"The restore stopped at {cell.title}: {reason}. The cells above it have run."
        else:
            seconds = perf_counter() - self._began
            message = f"Restored the kernel down to {self._last.title} in {seconds:.1f} s. {reuse.summary()}"
        _latest[:] = [RestoreOutcome(status, message, cell.id if cell else "", reuse.steps, reuse.statements)]
        self._running = None
        self._pending.clear()
        self._contexts.clear()
        self._undo.close()

    def _before_cell(self, info: Any) -> None:
        if self._running is not None or not info.store_history:
            return  # A magic runs a cell of its own, or a variable inspector asks something.
        if info.raw_cell.replace("\r\n", "\n") == self._pending[0].source:
            self._running, self._is_parsed = info.raw_cell, False
        else:
            self.finish("interrupted", "the kernel was sent other code first")

    def _after_cell(self, result: Any) -> None:
        if self._running is None or (result is not None and result.info.raw_cell != self._running):
            return
        self._running = None
        self._contexts.clear()
        error = result.error_before_exec or result.error_in_exec if result else KeyboardInterrupt()
        if isinstance(error, KeyboardInterrupt):
            self.finish("interrupted", "it was interrupted")
        elif error is not None and not self._pending[0].may_raise:
            self.finish("failed", f"it raised {_described(error)}")
        else:
            self._pending.popleft()
            if not self._pending:
                self.finish("restored")

    def _transform(self, transform: Callable[[Any], Any], tree: Any) -> Any:
        caller = sys._getframe(1).f_code.co_name
        if self._running is None or not isinstance(tree, ast.Module):
            return transform(tree)
        if self._is_parsed:
            # Other magics, such as `%timeit`, put the code into a function or measure it.
            runs_once = caller in ("run_cell_async", "time")
            return self._reuse.rewrite_magic(transform(tree)) if runs_once else transform(tree)
        self._is_parsed = True
        return self._rebuilt(self._pending[0], tree, transform)

    def _rebuilt(self, cell: RestoreCell, tree: ast.Module, transform: Callable[[Any], Any]) -> ast.Module:
        """The cell as it is to run. Each statement's context is noted for `_run_statement`."""
        body: list[ast.stmt] = []
        for piece in self._pieces.of(cell, tree):
            piece = piece._replace(statements=transform(ast.Module(piece.statements, [])).body)
            statements, context = self._reuse.prepare(piece, cell)
            body += statements
            self._contexts += (partial(context, statement.lineno) for statement in statements)
        return ast.Module(body, [])

    async def _run_statement(self, run: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        # A cell that a magic runs is part of this statement.
        contexts, self._contexts = self._contexts, deque()
        try:
            with contexts.popleft()() if contexts else nullcontext():
                return await run(*arguments, **options)
        finally:
            self._contexts = contexts


def _hold_run_lock(notebook: Path, undo: ExitStack) -> None:
    """Keep runs of the notebook waiting, as the cells write the files that their steps write."""

    def refuse(_: str) -> None:
        raise UsageError(RUN_IS_UNDER_WAY)

    ProjectStore(notebook).create()
    lock = RunLock(notebook)
    undo.enter_context(lock.hold(refuse, lambda: False))
    # A cell that runs its own notebook is then refused, and does not wait for ever.
    before, os.environ[LOCKS_VARIABLE] = os.environ.get(LOCKS_VARIABLE), lock.for_steps()
    undo.callback(os.environ.update, {} if before is None else {LOCKS_VARIABLE: before})
    undo.callback(os.environ.pop, LOCKS_VARIABLE, None)


def _described(error: BaseException) -> str:
    try:
        text = str(error).partition("\n")[0][:_MAX_ERROR_CHARACTERS].rstrip(".")
    except Exception:  # The notebook's own `__str__`
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
