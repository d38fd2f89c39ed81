"""Restores the state above a step, runs the step with the debugger, and reports how it ended."""

import _thread
import ast
import asyncio
import builtins
import getpass
import json
import linecache
import os
import pdb
import re
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from inspect import isawaitable
from pathlib import Path
from typing import Any, NoReturn, cast

from kale_ext.libraries.magics import with_lines_kept
from kale_ext.masking.holes import Source
from kale_ext.masking.secrets import Secrets
from kale_ext.masking.sources import is_secret_value
from kale_ext.model.debugging import OUTCOME_FILE, TASK_FILE, DebugOutcome, DebugStatus, DebugTask
from kale_ext.model.errors import KaleError
from kale_ext.model.plan import CodeSpan
from kale_ext.model.restore import RestoreCell
from kale_ext.model.run import Failure
from kale_ext.util.atomic_write import write_record
from kale_ext.util.json_codec import decode
from kale_ext.util.process_tree import kill_process_tree
from kale_ext.worker.cell_filenames import cell_filename, with_cells_named
from kale_ext.worker.debugging.console import Console
from kale_ext.worker.debugging.debugger import Debugger
from kale_ext.worker.errors.failures import failure_of, format_error
from kale_ext.worker.kernel.app import finish_start, kernel_writing_to
from kale_ext.worker.outputs import Outputs
from kale_ext.worker.restore import restoration
from kale_ext.worker.restore.shell_hooks import hook
from kale_ext.worker.restore.statements import blank_lines
from kale_ext.worker.serialization.functions import remember_source

_TIMED_CODE = "<timed exec>"
_NAME_ERROR = re.compile(r"NameError: name '(\w+)' is not defined.*")
_NOT_RESTORED = "A cached step above has not saved that variable. With --no-cache, the steps above run again."


def debug(folder: Path, stdin: int, stdout: int) -> NoReturn:
    """Carry out the `DebugTask` in a folder, with these descriptors, and leave a `DebugOutcome` there."""
    task = decode(DebugTask, json.loads((folder / TASK_FILE).read_bytes()))
    (folder / TASK_FILE).unlink()  # A parameter may be a secret.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    pid = os.getpid()
    _thread.start_new_thread(_end_with_parent, (os.getppid(), time.sleep))
    try:
        outcome = _Session(task, stdin, stdout).run()
    except KeyboardInterrupt:
        outcome = DebugOutcome(task.step, "interrupted")
    except KaleError as error:  # Such as a run that has begun meanwhile
        outcome = DebugOutcome(task.step, "failed", Failure("engine", str(error), code="cannot-start"))
    if os.getpid() == pid:  # Else the notebook forked, and the child ran off the end of the cell.
        write_record(folder / OUTCOME_FILE, outcome)
    sys.exit(0)


def _end_with_parent(parent: int, sleep: Callable[[float], None]) -> None:
    """End if the command is killed. This process would keep the terminal and the notebook's run lock."""
    while os.getppid() == parent:
        sleep(0.5)
    kill_process_tree(os.getpid())


class _Session:
    """Sends the cells to the process's kernel, as a front end does in a restore."""

    def __init__(self, task: DebugTask, stdin: int, stdout: int) -> None:
        self._task = task
        self._titles = {cell.id: cell.title for cell in task.cells}
        self._secrets = _secrets_of(task)
        self._console = console = Console(stdin, stdout, self._secrets, task.is_relayed)
        self._kernel = kernel = kernel_writing_to(cast(Outputs, console))
        self._debugger = debugger = Debugger(console, self._reworded)
        self._cell = task.cells[0]
        self._unsaved: set[str] = set()
        self._is_compiled = True
        """Whether the running cell has been compiled. A cell that a magic runs is not that cell."""
        self._shown_error: BaseException | None = None
        kernel.raw_input = builtins.input = console.read_line
        kernel.getpass = getpass.getpass
        pdb.set_trace = debugger.on_breakpoint
        if os.environ.get("PYTHONBREAKPOINT", "") in ("", "0"):
            sys.breakpointhook = debugger.on_breakpoint
        ipython, kept = kernel.shell, ExitStack()
        hook(ipython, "transform_cell", lambda transform, cell: with_lines_kept(cell, transform(cell)), kept)
        hook(ipython.compile, "cache", self._name_code, kept)
        hook(ipython, "run_ast_nodes", self._run_statements, kept)
        hook(ipython, "run_code", self._run_statement, kept)
        ipython.showtraceback = ipython.showsyntaxerror = self._note_error
        ipython.ask_exit = sys.exit

    def run(self) -> DebugOutcome:
        loop, task, debugger = finish_start(), self._task, self._debugger
        exec(task.begin, {})
        self._unsaved = restoration.unsaved_names()
        try:
            error = loop.run_until_complete(self._run_cells())
        finally:
            sys.settrace(None)
            restoration.end()
            self._console.mute(False)
        if error is None or debugger.has_quit:
            return DebugOutcome(task.step, "quit" if debugger.has_quit else "succeeded", stops=debugger.stops)
        is_interrupt = isinstance(error, KeyboardInterrupt | asyncio.CancelledError)
        status: DebugStatus = "interrupted" if is_interrupt else "failed"
        failure = failure_of(error, self._span()).masked(self._secrets.masked_text)
        # Ctrl-C shows where a step hangs. Elsewhere it only means "stop".
        if not is_interrupt or (self._console.is_terminal and debugger.is_enabled):
            self._console.catch_up()
            self._show(error)
            debugger.post_mortem(error)
        return DebugOutcome(task.step, status, failure, task.steps.get(self._cell.id), debugger.stops)

    async def _run_cells(self) -> BaseException | None:
        """Run the cells, and return the exception that stops them, if any."""
        task, console, current = self._task, self._console, None
        for self._cell in task.cells:
            step = task.steps.get(self._cell.id)
            if step and step != current:
                current = step
                console.tell(f"  {'running' if step == task.step else 'restoring':<11}{step}")
            self._debugger.is_enabled = step == task.step
            console.mute(step != task.step)
            error = await self._run_cell(self._cell)
            if self._debugger.has_quit:
                return None
            if error is not None and (not self._cell.may_raise or isinstance(error, KeyboardInterrupt)):
                return error
            if error is not None:
                self._show(error)
            await asyncio.sleep(0)
        return None

    async def _run_cell(self, cell: RestoreCell) -> BaseException | None:
        kernel, ipython = self._kernel, self._kernel.shell
        request = {"code": cell.source, "silent": False, "store_history": True, "allow_stdin": True}
        kernel.set_parent([], kernel.session.msg("execute_request", request))
        ipython.last_execution_result, self._shown_error, self._is_compiled = None, None, False
        reply = kernel.do_execute(user_expressions={}, **request)
        reply = await reply if isawaitable(reply) else reply
        if reply["status"] == "ok":
            return None
        result = ipython.last_execution_result
        errors = (*((result.error_before_exec, result.error_in_exec) if result else ()), self._shown_error)
        return next((each for each in errors if each is not None), RuntimeError(reply.get("evalue")))

    def _span(self) -> CodeSpan:
        return CodeSpan(self._cell.id, self._cell.source)

    def _name_code(self, cache: Callable[..., str], *arguments: Any, **options: Any) -> str:
        """Give the cell the file name that it has in a run, as the functions from the cache have theirs."""
        if self._is_compiled:
            return cache(*arguments, **options)
        remember_source(filename := cell_filename(self._span()), 1, self._cell.source)
        magic, _, body = self._cell.source.lstrip().partition("\n")
        if magic.split()[:1] == ["%%time"]:  # IPython does not keep that source.
            linecache.cache.pop(_TIMED_CODE, None)
            remember_source(_TIMED_CODE, 1, body.lstrip("\n"))
        return filename

    async def _run_statements(
        self, run: Callable[..., Any], statements: list[ast.stmt], *arguments: Any, **options: Any
    ) -> Any:
        if not self._is_compiled:  # IPython has dropped the cell's leading blank lines.
            self._is_compiled = True
            ast.increment_lineno(ast.Module(statements, []), blank_lines(self._cell.source))
        return await run(statements, *arguments, **options)

    async def _run_statement(self, run: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Run a top-level statement, unless the user has quit and a bare `except` has kept the step going."""
        return True if self._debugger.has_quit else await run(*arguments, **options)

    def _note_error(self, exc_tuple: Any = None, *_: Any, **__: Any) -> None:
        with suppress(ValueError):  # There is no error.
            self._shown_error = self._kernel.shell._get_exc_info(exc_tuple)[1]

    def _show(self, error: BaseException) -> None:
        print(self._reworded(format_error(error)), end="", file=self._console.out)

    def _reworded(self, text: str) -> str:
        """A text that names cells by their numbers, and explains the NameError for an unsaved variable."""

        def title(found: re.Match[str]) -> str:
            return f"<{self._titles[found[1]]}>" if found[1] in self._titles else found[0]

        def explained(found: re.Match[str]) -> str:
            return f"{found[0]}\n{_NOT_RESTORED}" if found[1] in self._unsaved else found[0]

        return _NAME_ERROR.sub(explained, re.sub(r"<cell ([^>]*)>", title, with_cells_named(text)))


def _secrets_of(task: DebugTask) -> Secrets:
    """The secrets that a run would know. Those that the notebook puts in the environment are added later."""
    folder = Path(os.environ.pop("KALE_EXT_NOTEBOOK_FOLDER", os.getcwd()))
    secrets = Secrets(folder, os.environ, key="unused")  # With no key, digests are slow to make.
    secrets.add_surroundings(task.secret_variables)
    secrets.add_parameters(task.parameters)

    def note_setting(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.putenv":
            name, value = map(os.fsdecode, arguments)
            if is_secret_value(name, value, is_used=False):
                secrets.add(value, Source("environment", name))

    sys.addaudithook(note_setting)
    return secrets
