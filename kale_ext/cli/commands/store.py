"""The commands that read or tend `.kale/`. They work also when the notebook is broken."""

import os
from argparse import Namespace
from importlib import import_module
from pathlib import Path

from kale_ext.cli.commands.runs import show_comparison, show_freed, show_runs
from kale_ext.cli.terminal import Terminal, counted
from kale_ext.model.errors import UsageError
from kale_ext.runs import history

COMMANDS = {
    "runs": ("store", "list_runs"),
    "gc": ("store", "free_space"),
    "trust": ("store", "trust"),
    "sweeps": ("sweeps", "show_sweeps"),
    "report": ("reports", "report"),
    "lineage": ("reports", "lineage"),
    "diagnose": ("diagnosis", "diagnose"),
    "collect": ("diagnosis", "collect"),
}
"""Each with its module and function, as a command imports only what it needs."""
_TAKE_A_FOLDER = ("gc", "diagnose", "collect")


def perform(arguments: Namespace, out: Terminal) -> object:
    if not os.path.exists(arguments.notebook):
        raise UsageError(f"{arguments.notebook} does not exist.")
    if arguments.notebook.is_dir() and arguments.command not in _TAKE_A_FOLDER:
        raise UsageError(f"{arguments.notebook} is a folder. Name the notebook.")
    module, function = COMMANDS[arguments.command]
    command = getattr(import_module(f"kale_ext.cli.commands.{module}"), function)
    return command(arguments.notebook.absolute(), arguments, out)


def list_runs(notebook: Path, arguments: Namespace, out: Terminal) -> object:
    if arguments.compare is not None:
        show_comparison(out, comparison := history.compare_runs(notebook, arguments.compare))
        return comparison
    if arguments.limit < 1:
        raise UsageError("--limit must be at least 1.")
    show_runs(out, runs := history.list_runs(notebook, trials=arguments.trials)[: arguments.limit])
    return {"runs": runs}


def trust(path: Path, arguments: Namespace, out: Terminal) -> object:
    adopted = history.trust(path)
    runs, entries = counted(adopted.runs, "run"), counted(adopted.entries, "cached result")
    out.line(f"Signed {runs} and {entries} as yours.")
    return adopted


def free_space(path: Path, arguments: Namespace, out: Terminal) -> object:
    size = history.DEFAULT_MAX_SIZE if arguments.max_size is None else arguments.max_size
    freed = history.free_space(path if path.is_dir() else path.parent, size, arguments.dry_run)
    show_freed(out, freed, arguments.dry_run)
    return freed
