"""Flags that take NAME=VALUE, such as `-p`, and `-f` for a file of parameters."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from kale_ext.model.errors import UsageError


def assignments(texts: list[str], flag: str, example: str) -> dict[str, str]:
    """The values that a repeated flag was given, by name. `flag` and `example` are for the error."""
    assigned = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise UsageError(f"{flag} takes NAME=VALUE, as in {flag} {example}; '{text}' is not that.")
        assigned[name.strip()] = value
    return assigned


def add_parameter_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-p", "--parameter", action="append", default=[], metavar="NAME=VALUE", help="set a parameter"
    )
    parser.add_argument(
        "-f",
        "--from-file",
        dest="parameter_file",
        action="append",
        default=[],
        metavar="FILE",
        help="set parameters from a YAML or JSON file; -p wins",
    )


def parameters_of(arguments: Namespace) -> dict[str, Any]:
    """The values that `-f` and `-p` gave to the notebook's parameters, for `check_overrides`. `-p` wins."""
    values: dict[str, Any] = {}
    for path in arguments.parameter_file:
        from kale_ext.analysis.parameter_file import parse_parameters  # Importing PyYAML takes time.

        try:
            values |= parse_parameters(Path(path).expanduser().read_bytes(), path)
        except OSError as error:
            raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    return values | assignments(arguments.parameter, "-p", "alpha=0.1")
