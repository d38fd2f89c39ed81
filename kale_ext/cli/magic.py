"""The magic `%kale`, which restores the kernel in a front end that has no sidebar."""

import ast
import inspect
import json
import os
import shlex
import subprocess
import sys
from argparse import Namespace
from typing import Any

from IPython.core.error import StdinNotImplementedError
from IPython.core.error import UsageError as MagicError
from IPython.core.getipython import get_ipython
from IPython.core.magic_arguments import MagicArgumentParser

from kale_ext.cli.assignments import add_parameter_flag
from kale_ext.libraries.magics import has_run_code
from kale_ext.model.errors import KaleError
from kale_ext.model.restore import KERNEL_IS_NOT_NEW, Restore, RestoreOutcome
from kale_ext.store.nested_runs import LOCKS_VARIABLE
from kale_ext.util.json_codec import decode

_NOTEBOOK_NAMES = ("__vsc_ipynb_file__", "__session__")
"""The variables in which VS Code and Jupyter give a kernel its notebook's path."""
_SET_BY_IPYKERNEL = {
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
}
"""A step's cache entry has the environment as it was before its kernel started."""


def kale(line: str) -> None:
    """Bring this new kernel to the state after a cell of the saved notebook, reusing what a run would reuse.

        %kale restore [NOTEBOOK] [--to CELL] [-p NAME=VALUE]... [--yes] [--dry-run] [--no-cache]

    --to       a cell's number, counted from 1, its id, or a step's name; by default the last cell
    --yes      do not ask before outside effects happen again
    --dry-run  only say which would
    """
    if os.environ.get(LOCKS_VARIABLE):
        print("%kale does nothing inside a run or a restore.")
        return
    try:
        _restore(_parser().parse_args(shlex.split(line, posix=os.name != "nt")), get_ipython())
    except (KaleError, ValueError) as error:
        raise MagicError(str(error)) from None


def _parser() -> Any:
    parser = MagicArgumentParser(prog="%kale")
    parser.add_argument("command", choices=["restore"])
    parser.add_argument("notebook", nargs="?")
    parser.add_argument("--to")
    add_parameter_flag(parser)
    parser.add_argument("-y", "--yes", action="store_true")
    parser.add_argument("-n", "--dry-run", action="store_true")
    parser.add_argument("--no-cache", action="store_true")
    return parser


def _restore(arguments: Namespace, ipython: Any) -> None:
    if has_run_code(ipython) and not arguments.dry_run:
        raise MagicError(KERNEL_IS_NOT_NEW)
    restore = _planned(arguments, ipython)
    print(*_forecast(restore), sep="\n", flush=True)
    if arguments.dry_run:
        return
    for cell in restore.cells:
        if _awaits(ipython.transform_cell(cell.source)):
            raise MagicError(
                f"There is an `await` in {cell.title}, which cannot run inside a magic. "
                "Restore down to the cell above it, or use JupyterLab's command."
            )
    if restore.effects and not arguments.yes and not _is_confirmed():
        print("Nothing was run.")
        return
    exec(restore.begin, {})
    try:
        for number, cell in enumerate(restore.cells, 1):
            print(f"[{number}/{len(restore.cells)}] {cell.title}", flush=True)
            result = ipython.run_cell(cell.source, store_history=True)
            if not result.success and (
                not cell.may_raise or isinstance(result.error_in_exec, KeyboardInterrupt)
            ):
                break
    finally:
        outcome = decode(RestoreOutcome, eval(restore.end, {}))
    if outcome.status != "restored":
        raise MagicError(outcome.message)
    print(outcome.message)


def _planned(arguments: Namespace, ipython: Any) -> Restore:
    """Plan in another process, so that the kernel imports nothing ahead of the notebook's own cells."""
    given = (ipython.user_ns.get(name) for name in _NOTEBOOK_NAMES)
    notebook = arguments.notebook or next((path for path in given if path and os.path.isfile(path)), None)
    if not notebook:
        raise MagicError("This front end does not tell the notebook's path. Give it: %kale restore NOTEBOOK")
    request = {
        "notebook": os.path.expanduser(notebook),
        "to": arguments.to,
        "flags": {"parameter": arguments.parameter, "parameter_file": arguments.parameter_file},
        "cache": not arguments.no_cache,
    }
    command = [sys.executable, "-P", "-m", "kale_ext.cli.restore_plan"]
    environment = dict(os.environ.items() - _SET_BY_IPYKERNEL.items())
    done = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True, env=environment)
    if done.returncode:
        raise MagicError(done.stderr.strip())
    return decode(Restore, json.loads(done.stdout))


def _forecast(restore: Restore) -> list[str]:
    lines = [f"Restoring runs the saved notebook down to {restore.title}."]
    if not restore.has_results:
        lines.append("There is no earlier result to reuse, so every cell runs in full.")
    lines.append(
        "These outside effects happen again:" if restore.effects else "No outside effect is expected."
    )
    for each in restore.effects:
        lines.append(f"  {each.title}{' (only its first cells run)' if each.is_cut else ''}")
        lines += (f"    {effect}" for effect in (*each.seen, each.unknown) if effect)
    return lines


def _awaits(python: str) -> bool:
    try:
        code = compile(python, "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):  # The cell fails where the user can see it.
        return False
    return bool(code.co_flags & inspect.CO_COROUTINE)


def _is_confirmed() -> bool:
    try:
        return input("Go on? [y/N] ").strip().lower() in ("y", "yes")
    except (StdinNotImplementedError, EOFError):
        raise MagicError("This front end cannot ask whether to go on. If you agree, add --yes.") from None
