"""Gives the methods that take `**options` a signature and a docstring with each run option."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from kale_ext.runs.options import Operation, option_fields

_Params = ParamSpec("_Params")
_Result = TypeVar("_Result")


def takes_run_options(
    operation: Operation, without: tuple[str, ...] = ()
) -> Callable[[Callable[_Params, _Result]], Callable[_Params, _Result]]:
    """A decorator that shows an operation's options in `help()`, and raises TypeError for any other."""
    fields = [field for field in option_fields(operation) if field.name not in without]
    keywords = [
        inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.option.default)
        for field in fields
    ]
    described = "\n".join(f"    {field.name}: {field.option.help}" for field in fields)

    def decorate(method: Callable[_Params, _Result]) -> Callable[_Params, _Result]:
        declared = inspect.signature(method)
        named = [each for each in declared.parameters.values() if each.kind != each.VAR_KEYWORD]
        signature = declared.replace(parameters=[*named, *keywords])

        @wraps(method)
        def checked(*args: _Params.args, **kwargs: _Params.kwargs) -> _Result:
            signature.bind(*args, **kwargs)
            return method(*args, **kwargs)

        checked.__signature__ = signature  # type: ignore[attr-defined]
        checked.__doc__ = f"{inspect.getdoc(method)}\n\nOptions:\n{described}"
        return checked

    return decorate
