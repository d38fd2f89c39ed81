"""The `trust` and `gc` commands, which tend the project store, `.kale/`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from kale_ext.cli.commands.common import (
    Outcome,
    add_notebook_argument,
    existing_path,
    set_handler,
)
from kale_ext.cli.terminal import Console, Terminal, counted

if TYPE_CHECKING:
    from kale_ext.model.history import GcResult


def define_trust(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, _trust)


def _trust(arguments: Namespace, console: Console) -> Outcome:
    from kale_ext.runs import history

    signed = history.trust(existing_path(arguments))
    runs = counted(signed.runs, "run")
    entries = counted(signed.entries, "cached result")
    console.out.line(f"Signed {runs} and {entries} as yours.")
    return 0, signed


def define_gc(parser: ArgumentParser) -> None:
    parser.add_argument(
        "notebook", type=Path, nargs="?", default=".", metavar="NB", help="a notebook, or its folder"
    )
    set_handler(parser, _gc)
    parser.add_argument(
        "--max-size", metavar="SIZE", help="the size to shrink to, such as 500MB (default: 5GB)"
    )
    parser.add_argument("-n", "--dry-run", action="store_true", help="say what would go; remove nothing")
    parser.add_argument("--drop-kept", action="store_true", help="also remove what --keep has saved")


def _gc(arguments: Namespace, console: Console) -> Outcome:
    from kale_ext.runs import history

    path = existing_path(arguments, may_be_folder=True)
    size = history.DEFAULT_MAX_SIZE if arguments.max_size is None else arguments.max_size
    freed = history.free_space(
        path if path.is_dir() else path.parent, size, arguments.dry_run, drop_kept=arguments.drop_kept
    )
    _show_freed(console.out, freed, arguments.dry_run)
    return 0, freed


def _show_freed(out: Terminal, freed: GcResult, dry_run: bool) -> None:
    from kale_ext.resources.quantities import format_amount

    out.notes(freed.notices)
    runs = counted(len(freed.runs), "run")
    what = f"{counted(freed.entries, 'cached result')}, and the logs and values of {runs}"
    out.line(
        f"{'Would free' if dry_run else 'Freed'} {format_amount('disk', freed.freed)}",
        f": {what}." if freed.entries or freed.runs else ".",
        f" That leaves {format_amount('disk', freed.size)},",
        f" with --max-size {format_amount('disk', freed.max_size)}.",
    )
    if freed.size > freed.max_size:
        live = (
            f", and all of {counted(len(freed.in_progress), 'run')} in progress" if freed.in_progress else ""
        )
        out.line(f"The records of runs always stay{live}.")
