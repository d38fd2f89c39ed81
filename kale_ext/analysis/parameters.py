"""Parameters: finding them in a cell, and checking the values that a run gives them."""

import ast
import math
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from kale_ext.analysis.parameter_conversion import NOT_A_VALUE, like, parsed
from kale_ext.analysis.parameter_types import LITERAL_TYPES, TYPES, UNKNOWN
from kale_ext.masking.names import HIDDEN, is_secret, masked_parameter
from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import UsageError
from kale_ext.model.plain_values import plain
from kale_ext.model.plan import Parameter, Plan

_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)

# Text such as `1or` is tried as a literal before it is taken as text.
warnings.filterwarnings("ignore", category=SyntaxWarning, module="<unknown>")


class Quoted(str):
    """Text that a file of parameters has in quotes. It never stands for a number or for None."""


class Unquoted(str):
    """A word or number as a file of parameters spells it. The parameter's default decides what it means."""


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
    except NOT_A_VALUE:
        return []
    if not all(name and type(default).__name__ in LITERAL_TYPES for name, default in defaults):
        return []
    optional = allows_none(annotation)
    return [
        Parameter(
            name, _type_of(default, annotation), default, cell, statement.lineno, optional or default is None
        )
        for name, default in defaults
    ]


def assigned_by(statement: ast.stmt) -> list[tuple[str, ast.expr]]:
    """Each plain name that an assignment statement binds, with the node of its value."""
    match statement:
        case ast.AnnAssign(ast.Name(name), _, ast.expr() as value) | ast.Assign([ast.Name(name)], value):
            return [(name, value)]
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            return [(t.id, v) for t, v in zip(targets, values, strict=True) if isinstance(t, ast.Name)]
    return []


def allows_none(annotation: str) -> bool:
    """Whether an annotation makes a parameter optional."""
    return bool(re.search(r"\b(None|Optional)\b", annotation))


def _type_of(default: object, annotation: str) -> str:
    """A parameter's type: that of its default, unless the annotation types a None or makes an int a float."""
    outermost = re.sub(r"\[.*\]", "", re.sub(r"^(?:\w+\.)?(?:Optional|Union)\[(.*)\]$", r"\1", annotation))
    named = [word for word in re.findall(r"\w+", outermost.lower()) if word in LITERAL_TYPES]
    if default is None and len(named) == 1:
        return str(named[0])
    return "float" if type(default) is int and "float" in named else type(default).__name__


def check_overrides(plan: Plan, given: Mapping[str, Any]) -> dict[str, Any]:
    """Convert each value to its parameter's type, or raise UsageError. Text is read as on a command line.

    The results are values of literals: a date or a path is its text, as `parameter_types` explains.
    """
    known = {parameter.name: parameter for parameter in plan.parameters}
    checked = {}
    for name, value in given.items():
        if name in plan.computed:
            sources = ", ".join(plan.computed[name])
            hint = f"Set {sources} instead." if sources else f"Give it a line of its own: {name} = VALUE."
            raise UsageError(f"'{name}' is not assigned as a parameter is, so it cannot be set. {hint}")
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
        except NOT_A_VALUE:
            literals[parameter.name] = "(invalid)"
    return literals


def checked_value(parameter: Parameter, value: Any) -> Any:
    """Convert a value to the parameter's type, or raise UsageError."""
    try:
        return _convert(parameter, value)
    except NOT_A_VALUE:
        name = parameter.name
        wanted = TYPES[parameter.type].wanted if parameter.type in TYPES else "text or a Python literal"
        shown = shown_value(parameter, value)
        raise UsageError(f"The parameter '{name}' takes {wanted}, and {shown!r:.200} is not that.") from None


def shown_value(parameter: Parameter, value: Any) -> Any:
    """A parameter's value as it may be stored and shown."""
    return HIDDEN if parameter.secret_variable and value else masked_parameter(parameter.name, value)


def unmarked_secrets(plan: Plan) -> set[str]:
    """The secret parameters whose names do not say so, as in `key = os.getenv("API_TOKEN")`."""
    return {each.name for each in plan.parameters if each.secret_variable and not is_secret(each.name)}


def shown_values(parameters: Iterable[Parameter], values: Mapping[str, Any]) -> dict[str, Any]:
    """These values as they may be stored and shown, in the notebook's order."""
    return {each.name: shown_value(each, values[each.name]) for each in parameters if each.name in values}


def known_values(parameters: Iterable[Parameter], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The value of each parameter, but for the computed defaults, which only a run can tell."""
    return {
        each.name: overrides.get(each.name, each.default)
        for each in parameters
        if each.name in overrides or not each.computed
    }


def _convert(parameter: Parameter, value: Any) -> Any:
    kind = parameter.type
    is_quoted = isinstance(value, Quoted)
    value = str(value) if isinstance(value, Quoted | Unquoted) else _items_read(value, [parameter.default])
    is_none = value is None or (isinstance(value, str) and value in ("None", "null") and not is_quoted)
    if parameter.optional and is_none:
        return None
    if hasattr(value, "tolist") and kind in LITERAL_TYPES:  # numpy's scalars and arrays
        value = value.tolist()
    if kind == "NoneType":
        value = parsed(value) if isinstance(value, str) and not is_quoted else value
    elif kind == UNKNOWN:
        value = plain(value)
    elif kind not in LITERAL_TYPES:
        value = plain(like(TYPES[kind].example, plain(value)))
    else:
        # Only a computed default can turn the text of a date in a list back into a date.
        value = like(TYPES[kind].example, plain(value) if parameter.computed else value)
    literal(value)
    return value


def _items_read(value: Any, examples: list[Any]) -> Any:
    """`value` with a meaning for each `Unquoted` in it. `examples` are what the default has in its place."""
    if type(value) is list:
        items = [item for each in examples if isinstance(each, list | tuple) for item in each]
        return [_items_read(item, items) for item in value]
    if type(value) is dict:
        tables = [each for each in examples if isinstance(each, dict)]
        keys = [key for table in tables for key in table]
        read = {_items_read(key, keys): item for key, item in value.items()}
        return {
            key: _items_read(item, [table[key] for table in tables if key in table])
            for key, item in read.items()
        }
    if not isinstance(value, Unquoted):
        return str(value) if isinstance(value, Quoted) else value
    kinds = set(map(type, examples))
    if kinds in ({str}, {bool}):
        return like(examples[0], str(value))
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if not _NUMBER.fullmatch(value):
        return str(value)
    return int(value) if value.lstrip("+-").isdigit() else float(value)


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
