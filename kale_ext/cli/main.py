"""Arguments in, exit status out: 0 success, 1 a failed run, request or notebook, 2 wrong usage."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from kale_ext.cli.commands.cluster_common import add_cluster_commands, add_kale_flags, add_package_flags
from kale_ext.cli.commands.katib_flags import add_katib_commands
from kale_ext.cli.run_options import add_option_flags
from kale_ext.cli.terminal import Terminal
from kale_ext.model.errors import ClusterError, KaleError, UsageError
from kale_ext.runs.options import Operation
from kale_ext.util.json_codec import encode


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"kale-ext {version('kale-ext')}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="kale-ext",
        description="Turn a Jupyter notebook into a pipeline.",
        epilog="Kale's own command line works too: see kale-ext --nb NB --help.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, or_folder: bool = False) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if or_folder:
            added.add_argument(
                "notebook", type=Path, nargs="?", default=".", metavar="NB", help="or its folder"
            )
        else:
            added.add_argument("notebook", type=Path, metavar="NB", help="the notebook")
        added.add_argument(
            "--json", action="store_true", help="print one JSON document; all else goes to stderr"
        )
        return added

    command("check", "show the steps, what flows between them, and any problems")
    run = command("run", "run the pipeline")
    run.add_argument("-n", "--dry-run", action="store_true", help="say what would run and why; run nothing")
    _add_run_flags(run, "run")
    sweep = command("sweep", "search for the best parameters, as the notebook's katib_metadata says")
    _add_run_flags(sweep, "sweep")
    sweep.add_argument("--seed", type=int, metavar="N", help="makes the search repeatable")
    again = sweep.add_mutually_exclusive_group()
    again.add_argument("--resume", metavar="ID", help="go on with this sweep (default: an interrupted one)")
    again.add_argument("--new", action="store_false", dest="resume", default=None, help="resume none")
    sweeps = command("sweeps", "list the notebook's sweeps, or show the trials of one")
    sweeps.add_argument("sweep", nargs="?", metavar="ID", help="part of an id will do, and so will 'last'")
    sweeps.add_argument("--trial", metavar="NAME", help="show this trial's metrics over time")
    for tabulating in (sweep, sweeps):
        tabulating.add_argument("--csv", type=Path, metavar="FILE", help="write the table here too")
    add_package_flags(command("compile", "write a package for Kubeflow Pipelines"))
    add_cluster_commands(command)
    add_katib_commands(commands.add_parser("katib", help="run a sweep in Katib, and read its trials"))
    split = command("split", "propose steps for the cells that are in none")
    split.add_argument(
        "-o", "--output", type=Path, metavar="OUT.ipynb", help="write the tagged notebook here"
    )
    verify = command("verify", "compare the pipeline with Run All in a real kernel")
    runs = command("runs", "list the notebook's runs, or compare some")
    runs.add_argument(
        "--compare",
        nargs="*",
        metavar="ID",
        help="side by side (default: the last two); part of an id will do",
    )
    runs.add_argument("--trials", action="store_true", help="also list the trials of sweeps")
    runs.add_argument("--limit", type=int, default=20, metavar="N", help="the most to list (default: 20)")
    report = command("report", "show where a run spent its time, and write that as an HTML page")
    report.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="the page (default: in the run's folder)"
    )
    lineage = command("lineage", "show what a variable or metric came from, and what depends on it")
    lineage.add_argument("name", metavar="NAME", help="the variable or metric")
    lineage.add_argument("--step", metavar="STEP", help="as it stood after this step (default: at the end)")
    diagnose = command("diagnose", "say why a run failed; NB may be a folder of evidence or of pods' files")
    diagnose.add_argument(
        "--rules", type=Path, action="append", default=[], metavar="FILE", help="more rules"
    )
    diagnose.add_argument("--slow", action="store_true", help="also say what made the run slow")
    collect = command("collect", "gather a run's evidence to send; NB may be a folder of pods' files")
    collect.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="a new folder")
    for reading in (report, lineage, diagnose, collect):
        reading.add_argument("--run", metavar="ID", help="part of an id will do (default: the latest run)")
    command("trust", "count the notebook's stored runs and cached results as your own")
    collector = command("gc", "free space in .kale, the least recently used first", or_folder=True)
    collector.add_argument("--max-size", metavar="SIZE", help="what may stay, as in 500MB (default: 5GB)")
    collector.add_argument("-n", "--dry-run", action="store_true", help="say what would go; remove nothing")
    add_option_flags(verify, "verify")
    return parser


def _add_run_flags(parser: argparse.ArgumentParser, operation: Operation) -> None:
    parser.add_argument(
        "-p", "--parameter", action="append", default=[], metavar="NAME=VALUE", help="set a parameter"
    )
    add_option_flags(parser, operation)


def _parse(words: list[str]) -> argparse.Namespace:
    has_command = not words or not words[0].startswith("--")
    if has_command or any(own.startswith(words[0]) for own in ("--help", "--version")):
        return _parser().parse_args(words)
    add_kale_flags(
        kale := _Parser(prog="kale-ext", description="Compile, upload and run, with Kale's flags.")
    )
    return kale.parse_args(words)


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else list(argv)
    if argv is None:
        # nbformat loads it through jsonschema, which does without. It takes a second or two to build a
        # grammar for a format that no notebook's schema uses.
        sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed by the caller, as with `2>&-`
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
    wants_json = "--json" in words
    try:
        arguments = _parse(words)
        wants_json = arguments.json  # The flag may be abbreviated.
        # Only now, so that `--help` and a mistyped flag answer at once.
        from kale_ext.cli.dispatch import perform

        status, document = perform(arguments)
    except KaleError as error:
        Terminal(sys.stderr).line(f"kale-ext: {error}")
        status, document = 1 if isinstance(error, ClusterError) else 2, {"error": str(error)}
    except MemoryError:
        message = "Out of memory. Allow this process more, or make the notebook smaller."
        print(f"kale-ext: {message}", file=sys.stderr)
        status, document = 2, {"error": message}
    except KeyboardInterrupt:
        Terminal(sys.stderr).line("kale-ext: interrupted")
        status, document = 1, {"error": "Interrupted."}
    except BrokenPipeError:
        return 1
    except OSError as error:  # Such as a disk that is full
        Terminal(sys.stderr).line(f"kale-ext: {error}")
        status, document = 1, {"error": str(error)}
    if wants_json and not _print_json(document):
        return status or 1
    return status


def _print_json(document: object) -> bool:
    try:
        print(json.dumps(encode(document), indent=2), flush=True)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # As after `| head`
            Terminal(sys.stderr).line(f"kale-ext: Cannot write the JSON: {error.strerror}.")
        with suppress(OSError):  # Or Python would try again as it exits
            sys.stdout.close()
        return False
    return True
