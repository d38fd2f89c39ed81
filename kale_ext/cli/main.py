"""The entry point: parses the arguments, calls the command's handler, and turns errors into exit statuses.

The status is 0 for success; 1 for a failed run, request or notebook; and 2 for wrong usage.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any, NoReturn

from kale_ext.cli.command_table import COMMANDS, GROUPS, KALE_FORM
from kale_ext.cli.terminal import Console, Terminal, description_of
from kale_ext.model.errors import ClusterError, KaleError, UsageError


class _Parser(argparse.ArgumentParser):
    """Raises UsageError where argparse would exit, so that `--json` also covers a mistyped flag."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


class _VersionAction(argparse.Action):
    """Prints the version. Unlike argparse's own action, it looks the version up only when asked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"kale-ext {version('kale-ext')}")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, by default this process's, and return the exit status."""
    words = sys.argv[1:] if argv is None else list(argv)
    if argv is None:
        # nbformat loads it through jsonschema, which does without. It takes a second or two to build a
        # grammar for a format that no notebook's schema uses.
        sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    if argv is None and "_ARGCOMPLETE" in os.environ:  # The shell asks what may follow.
        from kale_ext.cli.completion import complete

        complete(command_parser)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed by the caller, as with `2>&-`
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: SIM115
    errors = Terminal(sys.stderr)
    wants_json = "--json" in words
    try:
        arguments = parse_arguments(words)
        wants_json = arguments.json  # The flag may be abbreviated.
        status, document = _call_handler(arguments, errors)
    except KaleError as error:
        errors.error(str(error))
        status = 1 if isinstance(error, ClusterError) else 2
        document = {"error": str(error)}
    except MemoryError:
        message = "Out of memory. Allow this process more, or make the notebook smaller."
        print(f"kale-ext: {message}", file=sys.stderr)
        status, document = 2, {"error": message}
    except KeyboardInterrupt:
        errors.error("interrupted")
        status, document = 1, {"error": "Interrupted."}
    except BrokenPipeError:
        return 1
    except OSError as error:  # Such as a disk that is full
        errors.error(str(error))
        status, document = 1, {"error": str(error)}
    if wants_json and not _print_json(document, errors):
        return status or 1
    return status


def parse_arguments(words: list[str]) -> argparse.Namespace:
    if _is_kale_form(words):
        parser = _Parser(prog="kale-ext", description="Compile, upload and run, with Kale's flags.")
        _define(KALE_FORM, parser)
        return parser.parse_args(words)
    chosen = next((word for word in words if not word.startswith("-")), None)
    return command_parser(chosen).parse_args(words)


def _is_kale_form(words: list[str]) -> bool:
    """Whether this is Kale's command line, which starts with a flag and has no command word."""
    first = next((word for word in words if word != "-v"), "")
    return first.startswith("--") and not any(own.startswith(first) for own in ("--help", "--version"))


def command_parser(chosen: str | None) -> argparse.ArgumentParser:
    """A parser that lists all commands, but knows the flags only of the chosen one."""
    parser = _Parser(
        prog="kale-ext",
        usage="kale-ext COMMAND ...",
        description=_overview(),
        epilog="`kale-ext COMMAND --help` lists a command's flags.\n"
        "Kale's own command line works too: see `kale-ext --nb NB --help`.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="show the version")
    subparsers = parser.add_subparsers(
        prog=parser.prog, required=True, metavar="COMMAND", help=argparse.SUPPRESS
    )
    for name, (definition, summary) in COMMANDS.items():
        subparser = subparsers.add_parser(name, description=description_of(summary))
        if name == chosen:
            _define(definition, subparser)
    return parser


def _overview() -> str:
    """The top of the main help. It lists the commands in groups, which argparse cannot do."""
    width = max(map(len, COMMANDS))
    lines = ["Turn a Jupyter notebook into a pipeline."]
    for title, group in GROUPS.items():
        lines += ["", f"{title}:", *(f"  {name:<{width}}  {summary}" for name, (_, summary) in group.items())]
    return "\n".join(lines)


def _define(definition: str, parser: argparse.ArgumentParser) -> None:
    """Import a command's module, and have it add the command's flags and handler to the parser."""
    resolve_name(f"kale_ext.cli.commands.{definition}")(parser)


def _call_handler(arguments: argparse.Namespace, errors: Terminal) -> tuple[int, object]:
    from kale_ext.cli.verbose import showing_logs

    console = Console(out=errors if arguments.json else Terminal(sys.stdout), errors=errors)
    with showing_logs(errors, verbose=arguments.verbose, requests=arguments.debug):
        outcome: tuple[int, object] = arguments.handler(arguments, console)
    return outcome


def _print_json(document: object, errors: Terminal) -> bool:
    """Print the document on standard output. False if it could not be written."""
    import json

    from kale_ext.util.json_codec import encode

    try:
        print(json.dumps(encode(document), indent=2), flush=True)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # As after `| head`
            errors.error(f"Cannot write the JSON: {error.strerror}.")
        with suppress(OSError):  # Or Python would try again as it exits
            sys.stdout.close()
        return False
    return True
