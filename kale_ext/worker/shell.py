"""An IPython shell that behaves as a kernel's does, with its outputs written to files."""

import __future__

import ast
import asyncio
import contextvars
import os
import sys
import traceback
from contextlib import nullcontext
from types import CodeType, SimpleNamespace
from typing import Any, cast

from IPython.core.async_helpers import get_asyncio_loop
from IPython.core.compilerop import CachingCompiler
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

from kale_ext.libraries.magics import SETTING_MAGICS, with_lines_kept
from kale_ext.model.plan import CodeSpan
from kale_ext.worker.errors.failures import cell_filename, format_error
from kale_ext.worker.outputs import Outputs
from kale_ext.worker.serialization.functions import remember_source
from kale_ext.worker.statement_timer import Timer

RECENT_NAMES = ("_", "__", "___")
_KERNEL_ENVIRONMENT = {
    "TERM": "xterm-color",
    "CLICOLOR": "1",
    "FORCE_COLOR": "1",
    "CLICOLOR_FORCE": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
}


class _Compiler(CachingCompiler):
    """Gives code the name and line numbers of its cell."""

    span: CodeSpan | None = None
    _offset = 0

    def cache(self, transformed_code: str, number: int = 0, raw_code: str | None = None) -> str:
        span = self.span
        self.span = None
        if span is None:  # A magic runs a cell of its own.
            return super().cache(transformed_code, number, raw_code)
        blank = next((n for n, line in enumerate(span.source.splitlines()) if line.strip()), 0)
        self._offset = span.line - 1 + blank  # IPython drops leading blank lines.
        remember_source(cell_filename(span.cell), span.line, span.source)
        return cell_filename(span.cell)

    def ast_parse(self, source: str, filename: str = "<unknown>", symbol: str = "exec") -> Any:
        offset = self._offset
        self._offset = 0
        return ast.increment_lineno(super().ast_parse(source, filename, symbol), offset)


class _ResultHook(DisplayHook):
    """Writes the value of a cell's last expression to the outputs file."""

    shell: Any

    def quiet(self) -> bool:
        return bool(self.semicolon_at_end_of_expression(self.shell.python))

    def write_output_prompt(self) -> None:
        """Do nothing: there is no prompt in a notebook's output."""

    def finish_displayhook(self) -> None:
        self._is_active = False

    def log_output(self, format_dict: Any) -> None:
        """Do nothing: the history database is off."""

    def update_user_ns(self, result: object) -> None:
        self.shell.remember_result(self.shell.count, result)

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        output = {"data": format_dict, "metadata": md_dict or {}, "execution_count": self.shell.count}
        self.shell.outputs.mark(output={"output_type": "execute_result", **output})


class _OutputPublisher(DisplayPublisher):
    """Writes what `display` and `clear_output` are given to the outputs file."""

    shell: Any

    def publish(
        self, data: Any, metadata: Any = None, *_: Any, transient: Any = None, update: bool = False, **__: Any
    ) -> None:
        content = {"data": data, "metadata": metadata or {}}
        named = {"display_id": transient["display_id"]} if transient and "display_id" in transient else {}
        if update:
            self.shell.outputs.mark(update=content, **named)
        else:
            self.shell.outputs.mark(output={"output_type": "display_data", **content}, **named)

    def clear_output(self, wait: bool = False) -> None:
        self.shell.outputs.mark(clear="wait" if wait else "now")


def _run_awaiting(cell: Any) -> object:
    """Run a cell that has a top-level `await`.

    What the cell sets in its context, such as numpy's error handling, lasts beyond it.
    """
    context = contextvars.copy_context()
    loop = get_asyncio_loop()
    result = loop.run_until_complete(loop.create_task(cell, context=context))
    for variable, value in context.items():
        variable.set(value)
    return result


class ZMQInteractiveShell(InteractiveShell):
    """The shell in which parts run.

    Libraries look for this class name, and for `kernel`, to learn that they are in a notebook.
    """

    outputs: Outputs
    compile: _Compiler
    kernel = SimpleNamespace()
    count = 0
    """The current cell's execution count."""
    _timer: Timer | None = None
    python = ""
    """The current cell as plain Python, with its magics transformed."""
    shown_errors: list[BaseException]
    """The errors that were shown. Some do not fail their cell: one in a `__repr__`, or under `%%capture`."""
    settings: tuple[tuple[str, str], ...] = ()
    """The setting magics that have run, but for those of replayable statements."""

    @classmethod
    def start(cls, outputs: Outputs) -> "ZMQInteractiveShell":
        """Make the process's one shell, with the environment and import path that a kernel has."""
        os.environ.update(_KERNEL_ENVIRONMENT)
        os.environ["MPLBACKEND"] = os.environ.get("MPLBACKEND") or "module://matplotlib_inline.backend_inline"
        config: Any = cls.config.make_dynamic_default()
        config.HistoryManager.enabled = False
        classes = {
            "compiler_class": _Compiler,
            "displayhook_class": _ResultHook,
            "display_pub_class": _OutputPublisher,
        }
        shell = cls.instance(config=config, **classes)
        shell.outputs = outputs
        shell.shown_errors = []
        # Libraries imported ahead of their cell look for `get_ipython` too; pandas sizes its tables by it.
        shell.builtin_trap.__enter__()
        shell.loop_runner = _run_awaiting
        shell.user_ns_hidden.update(shell.user_ns)
        # A kernel finds the notebook's own modules after the standard library, and before packages.
        packages = (
            n for n, entry in enumerate(sys.path) if entry.endswith(("site-packages", "dist-packages"))
        )
        sys.path.insert(next(packages, 0), "")
        shell.set_hook("show_in_pager", lambda *_, **__: None, 99)  # A pager is no part of a cell's output.
        return shell

    async def run_span(
        self, span: CodeSpan, futures: tuple[str, ...], timer: Timer | None = None
    ) -> BaseException | None:
        """Run a part's code span as a kernel runs a cell."""
        return self.replay_span(span, futures, timer)

    def replay_span(
        self, span: CodeSpan, futures: tuple[str, ...], timer: Timer | None = None
    ) -> BaseException | None:
        """Run a code span with these `__future__` features, and return its exception if it raised one."""
        for feature in futures:
            self.compile.flags |= getattr(__future__, feature).compiler_flag
        self.count = self.execution_count = span.count
        self.compile.span = span
        self._timer = timer
        before = self.ast_node_interactivity
        if not span.ends_cell:
            self.ast_node_interactivity = "none"
        try:
            result = self._run_in_loop(span.source)
        finally:
            self.compile.span = self._timer = None
            if not span.ends_cell:
                self.ast_node_interactivity = before
        return result.error_before_exec or result.error_in_exec

    def _run_in_loop(self, source: str) -> ExecutionResult:
        """Run a cell with an event loop set as running, as in a kernel. `create_task` relies on that."""
        before = asyncio._get_running_loop()
        awaits = ("await" in source or "async" in source) and self.should_run_async(
            source, transformed_cell=self.input_transformer_manager.transform_cell(source)
        )
        if not awaits:
            asyncio._set_running_loop(get_asyncio_loop())
        try:
            return cast(ExecutionResult, self.run_cell(source))
        finally:
            asyncio._set_running_loop(before)

    async def run_code(self, code_obj: CodeType, *arguments: Any, **options: Any) -> Any:
        timer = self._timer
        self._timer = None  # A cell that a magic runs is part of this statement.
        line = min((line for _, _, line in code_obj.co_lines() if line), default=1)
        try:
            with timer(line) if timer else nullcontext():
                return await super().run_code(code_obj, *arguments, **options)  # type: ignore[no-untyped-call]
        finally:
            self._timer = timer

    def remember_result(self, count: int, result: object) -> None:
        """Bind a cell's result to `_`, `_N` and `Out[N]`."""
        namespace = self.user_ns
        hidden = self.user_ns_hidden
        older = [hidden.get(name, "") for name in RECENT_NAMES]
        recent = dict(zip(RECENT_NAMES, [result, *older], strict=False))
        # Once the user has assigned to `_`, IPython leaves all three alone.
        if all(namespace.get(name, hidden.get(name)) is hidden.get(name) for name in RECENT_NAMES):
            namespace.update(recent)
        hidden.update(recent)
        namespace[f"_{count}"] = namespace["Out"][count] = result

    def transform_cell(self, raw_cell: str) -> str:
        self.python = with_lines_kept(raw_cell, super().transform_cell(raw_cell))  # type: ignore[no-untyped-call]
        return self.python

    def run_line_magic(self, magic_name: str, line: str, _stack_depth: int = 1) -> Any:
        if magic_name in SETTING_MAGICS:
            self.settings += ((magic_name, self.var_expand(line, _stack_depth)),)
        return super().run_line_magic(magic_name, line, _stack_depth + 1)

    def showtraceback(self, exc_tuple: Any = None, *_: Any, **__: Any) -> None:
        if error := (exc_tuple or sys.exc_info())[1]:
            self.shown_errors.append(error)
            name = type(error).__name__
            text = "".join(traceback.format_exception_only(error)).partition(": ")[2]
            lines = format_error(error).splitlines()
            self.outputs.mark(
                output={"output_type": "error", "ename": name, "evalue": text.strip(), "traceback": lines}
            )

    def showsyntaxerror(self, *_: Any, **__: Any) -> None:
        self.showtraceback()

    def ask_exit(self) -> None:
        raise SystemExit

    def enable_gui(self, gui: str | None = None) -> None:
        """Do nothing: a step has no window, so no event loop is needed."""

    def init_virtualenv(self) -> None:
        """Do nothing: a kernel does not borrow the packages of whichever environment is active."""

    def _tee(self, channel: str) -> Any:
        return nullcontext()  # IPython would keep all that is printed in memory.
