"""Flags that take NAME=VALUE, such as `-p`."""

from argparse import ArgumentParser, Namespace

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


def parameters_of(arguments: Namespace) -> dict[str, str]:
    """The values that `-p` gave to the notebook's parameters, still as text."""
    return assignments(arguments.parameter, "-p", "alpha=0.1")
