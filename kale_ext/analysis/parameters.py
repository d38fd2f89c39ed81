"""Parameters: finding them in a cell, and checking the values that a run gives them."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from kale_ext.masking.names import masked_parameter
from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Parameter, Plan

_TYPES: dict[str, type] = {
    kind.__name__: kind for kind in (bool, int, float, str, list, tuple, dict, type(None))
}
_EXAMPLES = {
    "bool": "true or false",
    "int": "a whole number, such as 3",
    "float": "a number, such as 0.5 or 1e-3",
    "str": "text",
    "list": "a list, such as [8, 4]",
    "tuple": "a tuple, such as (8, 4)",
    "dict": 'a dict, such as {"a": 1}',
    "NoneType": "a Python literal",
}
_TRUTH = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}
_NOT_A_LITERAL = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError)


# Text such as `1or` is tried as a literal before it is taken as text.
warnings.filterwarnings("ignore", category=SyntaxWarning, module="<unknown>")


def declared_by(statement: ast.stmt, cell: str) -> list[Parameter]:
    """The parameters that a statement declares: none, unless it gives plain names literal values."""
    annotation = ""
    match statement:
        case ast.AnnAssign(ast.Name(name), hint, ast.expr() as value):
            pairs = [(name, value)]
            annotation = ast.unparse(hint)
        case ast.Assign([ast.Name(name)], value):
            pairs = [(name, value)]
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            pairs = [
                (getattr(target, "id", ""), value) for target, value in zip(targets, values, strict=True)
            ]
        case _:
            return []
    try:
        defaults = [(name, ast.literal_eval(value)) for name, value in pairs]
        literal(defaults)  # A complex number, or `...`, cannot be handed to a step.
    except _NOT_A_LITERAL:
        return []
    if not all(name and type(default).__name__ in _TYPES for name, default in defaults):
        return []
    optional = bool(re.search(r"\b(None|Optional)\b", annotation))
    return [
        Parameter(
            name, _type_of(default, annotation), default, cell, statement.lineno, optional or default is None
        )
        for name, default in defaults
    ]


def _type_of(default: object, annotation: str) -> str:
    """A parameter's type: that of its default, unless the annotation types a None or makes an int a float."""
    outermost = re.sub(r"\[.*\]", "", re.sub(r"^(?:\w+\.)?(?:Optional|Union)\[(.*)\]$", r"\1", annotation))
    named = [word for word in re.findall(r"\w+", outermost.lower()) if word in _TYPES]
    if default is None and len(named) == 1:
        return str(named[0])
    return "float" if type(default) is int and "float" in named else type(default).__name__


def check_overrides(plan: Plan, given: Mapping[str, Any]) -> dict[str, Any]:
    """Convert each value to its parameter's type, or raise UsageError. Text is read as on a command line."""
    known = {parameter.name: parameter for parameter in plan.parameters}
    checked = {}
    for name, value in given.items():
        if name in plan.computed:
            sources = ", ".join(plan.computed[name])
            hint = f"Set {sources} instead." if sources else "Give it a plain value in the notebook first."
            raise UsageError(f"'{name}' is computed in the notebook, so it cannot be set. {hint}")
        if name not in known:
            listed = (
                f"It has: {', '.join(known)}." if known else "Tag a cell 'pipeline-parameters' to add some."
            )
            raise UsageError(f"The notebook has no parameter '{name}'. {did_you_mean(name, known)}{listed}")
        checked[name] = checked_value(known[name], value)
    return checked


def override_literals(parameters: Iterable[Parameter], given: Mapping[str, Any]) -> dict[str, str]:
    """Each given parameter's value as a literal, for values that may be half typed.

    An unknown name is left out. A value of the wrong type gives a text that equals no literal.
    """
    literals = {}
    for parameter in (each for each in parameters if each.name in given):
        try:
            literals[parameter.name] = literal(_convert(parameter, given[parameter.name]))
        except (*_NOT_A_LITERAL, OverflowError):
            literals[parameter.name] = "(invalid)"
    return literals


def checked_value(parameter: Parameter, value: Any) -> Any:
    """Convert a value to the parameter's type, or raise UsageError."""
    try:
        return _convert(parameter, value)
    except (*_NOT_A_LITERAL, OverflowError):
        name, wanted = parameter.name, _EXAMPLES[parameter.type]
        shown = masked_parameter(name, value)
        raise UsageError(f"The parameter '{name}' takes {wanted}, and {shown!r:.200} is not that.") from None


def _convert(parameter: Parameter, value: Any) -> Any:
    if parameter.optional and (value is None or (isinstance(value, str) and value in ("None", "null"))):
        return None
    if isinstance(value, str) and parameter.type != "str":
        value = _read(value, parameter.type)
    elif hasattr(value, "tolist"):  # numpy's scalars and arrays
        value = value.tolist()
    wanted = _TYPES[parameter.type]
    widens = wanted is float and type(value) is int
    is_whole = wanted is int and type(value) is float and value.is_integer()
    if widens or is_whole or {wanted, type(value)} == {list, tuple}:
        value = wanted(value)
    if type(value) is not wanted and parameter.type != "NoneType":
        raise TypeError(parameter.type)
    literal(value)
    return value


def _read(text: str, kind: str) -> Any:
    """Parse text as a value of the type `kind`. What does not parse is left for `_convert` to judge."""
    if kind == "bool":
        return _TRUTH.get(text.strip().lower())
    readers = {"int": (int, float), "float": (float,)}.get(kind, (json.loads, ast.literal_eval))
    for reader in readers:
        try:
            return reader(text.strip())
        except _NOT_A_LITERAL:
            continue
    return text


def literal(value: Any) -> str:
    """Python source for a value. It may use the name `nan`, which has no literal."""
    match value:
        case float() if math.isinf(value):
            return "1e999" if value > 0 else "-1e999"
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case tuple():
            return f"({''.join(f'{literal(item)},' for item in value)})"
        case dict():
            return f"{{{', '.join(f'{literal(key)}: {literal(item)}' for key, item in value.items())}}}"
        case set() if value:
            return f"{{{', '.join(sorted(map(literal, value)))}}}"
    if type(value) not in (bool, int, float, str, bytes, set, type(None)):
        raise TypeError(type(value).__name__)
    return repr(value)
