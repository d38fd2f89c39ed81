"""Gives the methods that take `**options` a signature and a docstring with each run option."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from kale_ext.engines.registry import complete_options, describe_option
from kale_ext.model.errors import UsageError
from kale_ext.runs.options import Operation, RunOptions, option_fields

_Params = ParamSpec("_Params")
_Result = TypeVar("_Result")


def takes_run_options(
    operation: Operation, without: tuple[str, ...] = (), defaults_of: Operation | None = None
) -> Callable[[Callable[_Params, _Result]], Callable[_Params, _Result]]:
    """A decorator that shows an operation's options in `help()`, and hands the method every option.

    A name that is no option raises TypeError. An option that the operation does not take raises UsageError,
    unless it has its default value, so that one dict of options can serve several methods.
    An option that is not given has the project's default for `defaults_of`, which is `operation` by default.
    """
    taken = [field for field in option_fields(operation, objects=True) if field.name not in without]
    refused = [field for field in option_fields() if field not in taken]
    keywords = [
        inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.option.default)
        for field in taken
    ]
    described = "\n".join(f"    {field.name}: {describe_option(field)}" for field in taken)

    def decorate(method: Callable[_Params, _Result]) -> Callable[_Params, _Result]:
        declared = inspect.signature(method)
        named = {name: each for name, each in declared.parameters.items() if each.kind != each.VAR_KEYWORD}

        @wraps(method)
        def checked(*args: Any, **kwargs: Any) -> _Result:
            own: dict[str, Any] = {name: kwargs.pop(name) for name in named if name in kwargs}
            options = complete_options(cast(RunOptions, kwargs), args[0].path, defaults_of or operation)
            for field in refused:
                if options.get(field.name) != field.option.default:
                    raise UsageError(f"Pipeline.{method.__name__} takes no '{field.name}'.")
            return method(*args, **own, **cast(dict[str, Any], options))

        checked.__signature__ = declared.replace(parameters=[*named.values(), *keywords])  # type: ignore[attr-defined]
        checked.__doc__ = f"{inspect.getdoc(method)}\n\nOptions:\n{described}"
        return checked

    return decorate
