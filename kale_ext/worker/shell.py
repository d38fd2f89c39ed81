"""Runs code spans in ipykernel's own kernel and shell."""

import __future__

import ast
import asyncio
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from inspect import isawaitable
from types import CodeType
from typing import Any

from IPython.core.compilerop import CachingCompiler

from kale_ext.libraries.magics import SETTING_MAGICS, with_lines_kept
from kale_ext.model.plan import CodeSpan
from kale_ext.worker.cell_filenames import cell_filename
from kale_ext.worker.errors.failures import format_error
from kale_ext.worker.kernel import history
from kale_ext.worker.kernel.app import kernel_writing_to
from kale_ext.worker.outputs import Outputs
from kale_ext.worker.serialization.functions import remember_source
from kale_ext.worker.shell_state import ShellState
from kale_ext.worker.statement_timer import Timer

_MAX_LOOP_TURNS = 100
"""How often the event loop may turn between two cells. A task that never waits would go on for ever."""


class Shell(ShellState):
    """Wraps the process's IPython shell, which is `ipython`.

    A span may be only some lines of its cell, and its statements are timed. The hooks for that are set on the
    shell object and not in a subclass, as libraries look at its class and the user's kernel may have its own.
    """

    def __init__(self, kernel: Any) -> None:
        super().__init__(ipython := kernel.shell)
        self._kernel = kernel
        self.compile = ipython.compile
        self.shown_errors: list[BaseException] = []
        """The errors that were shown. Some do not fail their cell, such as one under `%%capture`."""
        self.rewrite: Callable[[ast.Module, bool], ast.Module] | None = None
        """While set, it is given each cell before it is compiled, and whether the cell is a magic's."""
        self._is_in_span = False
        self._span: CodeSpan | None = None
        """The span that is about to run. None once it does, as a cell that a magic runs is not the span."""
        self._timer: Timer | None = None
        self._offset = 0
        _hook(self.compile, "cache", self._name_code)
        _hook(self.compile, "ast_parse", self._parse)
        _hook(ipython, "transform_cell", lambda transform, cell: with_lines_kept(cell, transform(cell)))
        _hook(ipython, "transform_ast", self._transform)
        _hook(ipython, "run_ast_nodes", self._run_statements)
        _hook(ipython, "run_code", self._run_statement)
        _hook(ipython, "run_line_magic", self._run_line_magic)
        # ipykernel's names have the process id in them, and so would differ from run to run.
        self.compile.get_code_name = partial(CachingCompiler.get_code_name, self.compile)
        ipython.showtraceback = self._show_error
        ipython.showsyntaxerror = lambda *_, **__: self._show_error()
        ipython.ask_exit = sys.exit
        # IPython would keep all that is printed, and a slowly made traceback, for `%notebook`.
        ipython._tee = lambda channel: nullcontext()
        ipython._format_exception_for_storage = _error_content
        # Libraries imported ahead of their cell look for `get_ipython` too; pandas sizes its tables by it.
        ipython.builtin_trap.__enter__()

    @classmethod
    def start(cls, outputs: Outputs) -> "Shell":
        """Wrap the process's one kernel, and send its outputs to `outputs`."""
        return cls(kernel_writing_to(outputs))

    async def run_span(
        self, span: CodeSpan, futures: tuple[str, ...], timer: Timer | None = None
    ) -> BaseException | None:
        """Run a part's code span as a kernel runs a cell, and return its exception if it failed."""
        kernel, ipython = self._kernel, self.ipython
        history.go_to_cell(ipython, span.count)
        code = span.executed or span.source
        request = {"code": code, "silent": False, "store_history": True, "allow_stdin": False}
        kernel.set_parent([], kernel.session.msg("execute_request", request))
        ipython.last_execution_result = None
        shown = len(self.shown_errors)
        with self._running(span, futures, timer):
            try:
                reply = kernel.do_execute(user_expressions={}, **request)
                if isawaitable(reply):
                    reply = await reply
            except RecursionError as refusal:  # The cell is too deep for Python, and IPython lets that out.
                self._show_error()
                return refusal
        history.reveal_result(ipython, span.count)
        error = None
        if reply["status"] != "ok":  # Also if the code ran, and its result could not be shown.
            errors = (_error_of(ipython.last_execution_result), *reversed(self.shown_errors[shown:]))
            error = next((each for each in errors if each is not None), RuntimeError(reply.get("evalue")))
        kernel.session.output_widgets.end_cell(kernel)
        if span.ends_cell:
            await _run_ready_callbacks()
        return error

    def replay_span(
        self, span: CodeSpan, futures: tuple[str, ...], timer: Timer | None = None
    ) -> BaseException | None:
        """Run a span that has no `await`, outside the history, and return its exception if it raised one."""
        with self._running(span, futures, timer):
            return _error_of(self.ipython.run_cell(span.source))

    def remember_result(self, count: int, result: object) -> None:
        """Bind a cell's result to `_`, `_N` and `Out[N]`."""
        history.remember_result(self.ipython, count, result)

    @contextmanager
    def _running(self, span: CodeSpan, futures: tuple[str, ...], timer: Timer | None) -> Iterator[None]:
        """Tell the hooks of the span, and turn on these `__future__` features."""
        for feature in futures:
            self.compile.flags |= getattr(__future__, feature).compiler_flag
        self._span, self._timer, self._is_in_span = span, timer, True
        try:
            yield
        finally:
            self._span, self._timer, self._is_in_span = None, None, False

    def _name_code(self, cache: Callable[..., str], *arguments: Any, **options: Any) -> str:
        span = self._span
        if span is None:
            return cache(*arguments, **options)
        blank = next((n for n, line in enumerate(span.source.splitlines()) if line.strip()), 0)
        self._offset = span.line - 1 + blank  # IPython drops leading blank lines.
        filename = cell_filename(span)
        remember_source(filename, span.line, span.source)
        return filename

    def _parse(self, parse: Callable[..., ast.AST], *arguments: Any, **options: Any) -> ast.AST:
        offset, self._offset = self._offset, 0
        return ast.increment_lineno(parse(*arguments, **options), offset)

    def _transform(self, transform: Callable[..., Any], tree: Any) -> Any:
        tree = transform(tree)
        # Other magics, such as `%timeit`, put the code into a function or measure it.
        runs_once = sys._getframe(1).f_code.co_name in ("run_cell_async", "time")
        if self.rewrite and runs_once and isinstance(tree, ast.Module):
            return self.rewrite(tree, self._span is None)
        return tree

    async def _run_statements(self, run: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        span, self._span = self._span, None
        if span and not span.ends_cell and options.get("interactivity") != "all":
            options["interactivity"] = "none"
        return await run(*arguments, **options)

    async def _run_statement(
        self, run: Callable[..., Any], code: CodeType, *arguments: Any, **options: Any
    ) -> Any:
        timer, self._timer = self._timer, None  # A cell that a magic runs is part of this statement.
        line = min((line for _, _, line in code.co_lines() if line), default=1)
        try:
            with timer(line) if timer else nullcontext():
                return await run(code, *arguments, **options)
        finally:
            self._timer = timer

    def _run_line_magic(
        self, run: Callable[..., Any], magic_name: str, line: str, _stack_depth: int = 1
    ) -> Any:
        if magic_name in SETTING_MAGICS and self._is_in_span:
            self.settings += ((magic_name, self.ipython.var_expand(line, _stack_depth)),)
        return run(magic_name, line, _stack_depth + 1)

    def _show_error(self, exc_tuple: Any = None, *_: Any, **__: Any) -> None:
        """Put out an error with a plain traceback, which names the notebook's cells."""
        with suppress(ValueError):  # There is no error to show.
            kind, error, _traceback = self.ipython._get_exc_info(exc_tuple)
            self.shown_errors.append(error)
            self.ipython._showtraceback(kind, error, format_error(error).splitlines())


def _hook(target: object, name: str, hook: Callable[..., Any]) -> None:
    """Have `hook` called in place of an object's method, with that method as its first argument."""
    setattr(target, name, partial(hook, getattr(target, name)))


def _error_of(result: Any) -> BaseException | None:
    if result is None:
        return None
    error: BaseException | None = result.error_before_exec
    return result.error_in_exec if error is None else error


def _error_content(error: BaseException, *_: Any, **__: Any) -> dict[str, Any]:
    lines = format_error(error).splitlines()
    return {"ename": type(error).__name__, "evalue": lines[-1].partition(": ")[2], "traceback": lines}


async def _run_ready_callbacks() -> None:
    """Let the event loop run what is ready, as a kernel's does while it waits for the next cell."""
    loop = asyncio.get_running_loop()
    quiet_turns = 0
    for _ in range(_MAX_LOOP_TURNS):
        with suppress(asyncio.CancelledError):  # The notebook has cancelled every task.
            await asyncio.sleep(0)
        quiet_turns = 0 if getattr(loop, "_ready", True) else quiet_turns + 1
        if quiet_turns == 2:  # The second turn has looked at the timers and sockets.
            return
