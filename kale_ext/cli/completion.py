"""Answers a shell that asks how the word at the cursor may go on.

argcomplete talks to the shell, and knows commands and flags from the parser. This module adds what only the
notebook knows: its steps, parameters, variables and runs. None of the notebook's code runs for that.
"""

import os
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from argcomplete.finders import CompletionFinder

from kale_ext.cli.command_table import COMMANDS
from kale_ext.model.errors import KaleError
from kale_ext.store.identity.evidence import NOTEBOOK_SUFFIXES

if TYPE_CHECKING:
    from kale_ext.model.plan import Plan


def complete(parser_for: Callable[[str | None], ArgumentParser]) -> None:
    """Write the completions of the line in the environment for the shell, and end the process."""
    chosen = next((word for word in os.environ["COMP_LINE"].split()[1:] if word in COMMANDS), None)
    completer: Any = _candidates  # argcomplete takes any function, but declares a class.
    CompletionFinder()(parser_for(chosen), always_complete_options=False, default_completer=completer)


def _candidates(prefix: str, action: Action, parsed_args: Namespace, **_: Any) -> list[str]:
    """The values that an argument may have, by what its help calls it."""
    if action.dest == "engine":
        from kale_ext.engines.registry import engines

        return [engine.name for engine in engines()]
    if action.dest == "notebook":
        return [path for path in _paths(prefix) if path.endswith((os.sep, *NOTEBOOK_SUFFIXES))]
    try:
        from_notebook = _from_notebook(action, getattr(parsed_args, "notebook", None))
    except (KaleError, OSError):
        return []
    return _paths(prefix) if from_notebook is None else sorted(from_notebook)


def _from_notebook(action: Action, notebook: Path | None) -> Iterable[str] | None:
    """The notebook's names that the argument takes. None if it takes no such name."""
    if notebook is None:
        return None
    notebook = Path(notebook).expanduser().absolute()
    if action.dest in ("parameter", "each"):
        return (f"{parameter.name}=" for parameter in _plan_of(notebook).parameters)
    if action.metavar == "STEP":
        return (step.name for step in _plan_of(notebook).steps)
    if action.dest == "keep" or (action.metavar == "NAME" and not action.option_strings):
        return {name for part in _plan_of(notebook).parts for name in (*part.rebinds, *part.saves)}
    if action.dest in ("run", "compare"):
        from kale_ext.runs.history import list_runs

        return (run.id for run in list_runs(notebook))
    return None


def _plan_of(notebook: Path) -> "Plan":
    from kale_ext.runs.planned_notebook import PlannedNotebook

    return PlannedNotebook.open(notebook).plan


def _paths(prefix: str) -> list[str]:
    from argcomplete.completers import FilesCompleter

    return list(FilesCompleter()(prefix))
