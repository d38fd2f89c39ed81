"""The `get` command."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from kale_ext.cli.commands.common import (
    Outcome,
    add_force_flag,
    add_notebook_argument,
    add_run_id_flag,
    existing_path,
    set_handler,
)
from kale_ext.cli.tables import local_time
from kale_ext.cli.terminal import Console
from kale_ext.model.errors import UsageError
from kale_ext.model.export import FORMATS


def define_get(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, _get)
    parser.add_argument("name", metavar="NAME", help="the variable or parameter")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="a .csv, .parquet, .json or .pkl file (default: print the value)",
    )
    parser.add_argument(
        "--format",
        choices=[name for name, format in FORMATS.items() if format.suffixes],
        help="the format, if no extension tells it",
    )
    parser.add_argument("--step", metavar="STEP", help="as it stood after this step (default: at the end)")
    add_run_id_flag(parser)
    add_force_flag(parser)


def _get(arguments: Namespace, console: Console) -> Outcome:
    from kale_ext.runs.unfinished import UnfinishedRunError

    try:
        return 0, (_print if arguments.output in (None, "-") else _write)(arguments, console)
    except UnfinishedRunError as error:
        console.errors.error(str(error))
        return 1, {"error": str(error)}


def _write(arguments: Namespace, console: Console) -> object:
    from kale_ext.runs.export import write_variable

    export = write_variable(
        existing_path(arguments),
        arguments.name,
        Path(arguments.output),
        arguments.run,
        arguments.step,
        arguments.format,
        arguments.force,
    )
    console.errors.notes(export.notices)
    console.out.line(
        f"Wrote {arguments.output}: '{export.name}' of run {export.run} ({local_time(export.started)})"
    )
    return export


def _print(arguments: Namespace, console: Console) -> object:
    from kale_ext.runs.export import read_variable

    format = arguments.format or ("json" if arguments.json else "csv" if arguments.output else "text")
    if arguments.json and format != "json":
        raise UsageError(f"--json and --format {format} cannot share the output. Name a file with -o.")
    if format in ("parquet", "pickle") and sys.stdout.isatty():
        raise UsageError(f"A terminal cannot show {FORMATS[format].title}. Name a file with -o.")
    export, data = read_variable(
        existing_path(arguments), arguments.name, format, arguments.run, arguments.step
    )
    console.errors.notes(export.notices)
    if arguments.json:
        return {**asdict(export), "value": json.loads(data)}
    if sys.stdout.isatty():  # The terminal's writer keeps a value's control characters from acting.
        for line in data.decode().splitlines():
            console.out.line(line)
    else:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    return export
