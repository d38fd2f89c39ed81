"""The flags of the `runs` command that change the history: naming, pinning, deleting and adopting runs."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from kale_ext.cli.commands.common import Outcome
from kale_ext.cli.terminal import Console, counted
from kale_ext.model.errors import UsageError

if TYPE_CHECKING:
    from argparse import _MutuallyExclusiveGroup

_MAX_NOTEBOOKS_NAMED = 3


def add_change_flags(parser: ArgumentParser, actions: _MutuallyExclusiveGroup) -> None:
    """Add the flags to `actions`, of which a command line may have one."""
    add = actions.add_argument
    add("--name", nargs=2, metavar=("ID", "NAME"), help="name a run; the name can then replace its id")
    add("--pin", metavar="ID", help="keep a run listed, and have gc spare its logs and values")
    add("--unpin", metavar="ID", help="undo --pin")
    add("--delete", metavar="ID", help="delete a run's record and logs")
    add("--adopt", type=Path, metavar="OLD", help="take over the runs left behind under an earlier path")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask before --delete")


def change_history(notebook: Path, arguments: Namespace, console: Console) -> Outcome | None:
    """Make the change that the flags ask for. None if they ask for none."""
    from kale_ext.runs import history_edits

    if arguments.name is not None:
        return _label(notebook, arguments.name[0], console, name=arguments.name[1])
    if arguments.pin is not None:
        return _label(notebook, arguments.pin, console, pinned=True)
    if arguments.unpin is not None:
        return _label(notebook, arguments.unpin, console, pinned=False)
    if arguments.delete is not None:
        return _delete(notebook, arguments.delete, console, arguments.yes)
    if arguments.adopt is not None:
        adopted = history_edits.adopt_runs(notebook, Path(os.path.abspath(arguments.adopt)))
        console.out.line(f"{notebook.name} has taken over {counted(len(adopted), 'record')}.")
        return 0, {"adopted": adopted}
    return None


def show_runs_left_behind(notebook: Path, console: Console) -> None:
    from kale_ext.runs.history_edits import runs_left_behind

    for name, count in list(runs_left_behind(notebook).items())[:_MAX_NOTEBOOKS_NAMED]:
        left = f"An earlier {name} has left {counted(count, 'run')} in this folder."
        console.errors.notes([f"{left} If that was this notebook, pass --adopt with its old path."])


def _label(
    notebook: Path, wanted: str, console: Console, name: str | None = None, pinned: bool | None = None
) -> Outcome:
    from kale_ext.runs import history, history_edits

    run = history_edits.label_run(notebook, history.find_run(notebook, wanted).id, name, pinned)
    called = f"is named '{run.name}'" if run.name else "has no name"
    console.out.line(f"Run {run.id} {called}, and is {'pinned' if run.pinned else 'not pinned'}.")
    return 0, run


def _delete(notebook: Path, wanted: str, console: Console, is_confirmed: bool) -> Outcome:
    from kale_ext.runs import history, history_edits

    run = history.find_run(notebook, wanted)
    history_edits.check_deletable(notebook, run.id)
    if not is_confirmed:
        if not sys.stdin.isatty():
            raise UsageError(f"Deleting run {run.id} cannot be undone. To delete it, add --yes.")
        console.errors.line(f"Delete run {run.id} and its logs? This cannot be undone. [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            return 0, {"deleted": []}
    history_edits.delete_run(notebook, run.id)
    console.out.line(f"Deleted run {run.id}.")
    return 0, {"deleted": [run.id]}
