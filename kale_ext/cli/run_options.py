"""The flags for the run options, made from the fields of `RunOptions`."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Mapping, Sequence
from typing import Any, cast

from kale_ext.cli.assignments import assignments
from kale_ext.engines.registry import complete_options, describe_option
from kale_ext.runs.options import Operation, OptionField, RunOptions, option_fields


def add_option_flags(parser: ArgumentParser, operation: Operation) -> None:
    """Add a flag for each option that the operation takes. A flag that is not given has the value None."""
    for field in option_fields(operation):
        parser.add_argument(*field.flags, dest=field.name, help=_help(field), **_value_settings(field))


def run_options(arguments: Namespace, operation: Operation) -> RunOptions:
    """Every run option: as the flags of `add_option_flags` say, else as the project does, else by default."""
    given = {}
    for field in option_fields(operation):
        if (value := getattr(arguments, field.name)) is not None:
            is_mapping = Mapping in field.classes
            given[field.name] = (
                assignments(value, field.flags[-1], field.option.example) if is_mapping else value
            )
    return complete_options(cast(RunOptions, given), arguments.notebook, operation)


def _value_settings(field: OptionField) -> dict[str, Any]:
    """The keywords of `add_argument` that say how the option's flag takes its value."""
    if bool in field.classes:
        return {"action": BooleanOptionalAction}  # With its opposite, to undo a project's default
    if field.classes & {Mapping, Sequence}:
        return {"action": "append", "metavar": field.option.metavar}
    return {"type": int if int in field.classes else str, "metavar": field.option.metavar}


def _help(field: OptionField) -> str:
    """The option's description in argparse's style: lower case, and with no full stop."""
    text = describe_option(field).removesuffix(".")
    return text[0].lower() + text[1:]
