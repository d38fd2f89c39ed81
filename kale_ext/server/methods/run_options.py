"""The RPC parameters for the run options, made from the fields of `RunOptions`."""

import operator
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar, cast, get_args

from pydantic import BaseModel, Field, create_model

from kale_ext.runs.options import Operation, OptionField, RunOptions, option_fields, without_destinations
from kale_ext.server.path_guard import ServerRoot

_Model = TypeVar("_Model", bound=type[BaseModel])


def with_run_options(operation: Operation) -> Callable[[_Model], _Model]:
    """A class decorator that adds an operation's run options to a model of parameters."""

    def decorate(model: _Model) -> _Model:
        fields: dict[str, Any] = {field.name: _pydantic_field(field) for field in option_fields(operation)}
        extended = create_model(
            model.__name__, __base__=model, __module__=model.__module__, __doc__=model.__doc__, **fields
        )
        return cast(_Model, extended)

    return decorate


def run_options(params: BaseModel, root: ServerRoot) -> RunOptions:
    """The run options among a call's parameters, with each path found and checked within the server root.

    A project's pyproject.toml supplies the rest, but for destinations. The sidebar makes a dry run of each
    notebook that is opened, which must not connect to a cluster that a downloaded folder names.
    """
    options = dict(without_destinations())
    for field in option_fields():
        if field.name in params.model_fields_set:
            value = getattr(params, field.name)
            options[field.name] = _located(field, value, root) if value and _is_path(field) else value
    return cast(RunOptions, options)


def _is_path(field: OptionField) -> bool:
    return Path in get_args(field.type)


def _pydantic_field(field: OptionField) -> tuple[Any, Any]:
    """An option's type and `Field`, as `create_model` takes them. JSON has a path only as text."""
    if not _is_path(field):
        return field.type, Field(field.option.default, description=field.option.help)
    json_type = reduce(operator.or_, (member for member in get_args(field.type) if member is not Path))
    description = f"{field.option.help} A path is relative to the server root."
    min_length = None if field.option.takes_url else 1  # An empty store means none.
    return json_type, Field(field.option.default, description=description, min_length=min_length)


def _located(field: OptionField, given: str, root: ServerRoot) -> Path | str:
    """A path option's value as a path within the root. A URL of anything but a file stays as it is."""
    location = given
    if field.option.takes_url:
        location = given.removeprefix("file://")
        if not location or "://" in location:
            return location
    return root.locate(location, f"The {field.name} {given!r}", may_be_stored=field.option.takes_url)
