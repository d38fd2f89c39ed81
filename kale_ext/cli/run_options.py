"""The flags for the run options, made from the fields of `RunOptions`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from typing import Any, cast, get_args, get_origin

from kale_ext.cli.assignments import assignments
from kale_ext.engines.registry import describe_option
from kale_ext.runs.options import Operation, OptionField, RunOptions, option_fields


def add_option_flags(parser: ArgumentParser, operation: Operation) -> None:
    """Add a flag for each option that the operation takes."""
    for field in option_fields(operation):
        parser.add_argument(*field.flags, dest=field.name, help=_help(field), **_value_settings(field))


def run_options(arguments: Namespace, operation: Operation) -> RunOptions:
    """The options that the flags of `add_option_flags` were given."""
    options = {}
    for field in option_fields(operation):
        value = getattr(arguments, field.name)
        if Mapping in _types_of(field):
            value = assignments(value, field.flags[-1], field.option.example)
        options[field.name] = value
    return cast(RunOptions, options)


def _types_of(field: OptionField) -> set[object]:
    """The classes that the option's value may be of, without their type arguments."""
    members = get_args(field.type) if type(None) in get_args(field.type) else (field.type,)
    return {get_origin(member) or member for member in members}


def _value_settings(field: OptionField) -> dict[str, Any]:
    """The keywords of `add_argument` that say how the option's flag takes its value."""
    option = field.option
    types = _types_of(field)
    if bool in types:
        return {"action": "store_false" if option.default else "store_true"}
    if types & {Mapping, Sequence}:
        return {"action": "append", "default": [], "metavar": option.metavar}
    return {"type": int if int in types else str, "default": option.default, "metavar": option.metavar}


def _help(field: OptionField) -> str:
    """The option's description in argparse's style: lower case, and with no full stop."""
    text = (field.option.flag_help or describe_option(field)).removesuffix(".")
    return text[0].lower() + text[1:]
