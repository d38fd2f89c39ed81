"""Converts a value that a run gives to a parameter into the type of the parameter's default.

If only the kernel can know that type, the source of this module runs there. So it imports nothing but the
standard library. The value is only ever parsed, and a type that is not listed here is refused.
"""

from __future__ import annotations

import ast
import json
import re
from datetime import date, datetime, time, timedelta
from enum import Enum
from pathlib import PurePath
from typing import Any

NOT_A_VALUE = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, ArithmeticError, KeyError)
_TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_UNITS = {"w": "weeks", "d": "days", "h": "hours", "m": "minutes", "s": "seconds"}
_READ_THEIR_OWN_TEXT = re.compile(
    r"builtins\.complex|decimal\.Decimal|fractions\.Fraction|uuid\.UUID|ipaddress\.\w+|zoneinfo\.ZoneInfo"
    r"|numpy\.datetime64|pandas\.(Timestamp|Timedelta|Period)|torch\.device"
)


class UnknownTypeError(TypeError):
    """There is no rule for making a value of the default's type."""


def override(name: str, value: Any, default: Any) -> Any:
    """`value` in the type of `default`. Raises ValueError with a message that names the parameter."""
    kind = type(default).__name__
    try:
        return like(default, value)
    except UnknownTypeError as error:
        problem = f"cannot be set, as a value of type {error} cannot be made from text"
        if default is None:
            problem = f"has no type, as its default is None. Annotate it, as in `{name}: str | None = ...`"
    except NOT_A_VALUE:
        if isinstance(default, Enum):
            kind += f" ({', '.join(type(default).__members__)})"
        problem = f"takes a value of type {kind}, and {value!r:.200} is not that"
    raise ValueError(f"The parameter '{name}' {problem}.")


def like(default: Any, value: Any) -> Any:
    """`value`, which is text or a literal's value, in the type of `default`."""
    kind = type(default)
    path = f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
    if kind in (bool, int, float, str):
        return _scalar(kind, value)
    if kind in (list, tuple, set, frozenset, dict):
        return _container(default, parsed(value) if isinstance(value, str) else value)
    if default is None and not isinstance(value, str):
        return value
    if path == "numpy.ndarray":
        items = like(default.tolist(), value)
        return __import__("numpy").array(items, dtype=float if default.dtype.kind == "f" else None)
    if path.startswith("numpy.") and not hasattr(kind, "__len__") and _is_numpy_number(default):
        return kind(like(default.item(), value))
    if type(value) not in (str, int, float):
        raise TypeError
    made = _from_text(default, path, str(value))
    if getattr(default, "tzinfo", None) and made.tzinfo is None:
        localize = getattr(default.tzinfo, "localize", None)  # pytz's zones need it.
        return localize(made) if localize else made.replace(tzinfo=default.tzinfo)
    return made


def parsed(text: str) -> Any:
    """The value of JSON or of a Python literal. Any other text is returned as it is."""
    for reader in (json.loads, ast.literal_eval):
        try:
            return reader(text.strip())
        except NOT_A_VALUE:
            continue
    return text


def _is_numpy_number(default: Any) -> bool:
    return getattr(getattr(default, "dtype", None), "kind", "") in ("b", "i", "u", "f")


def _scalar(kind: type, value: Any) -> Any:
    if isinstance(value, str) and kind is bool:
        return _TRUTH[value.strip().lower()]
    if isinstance(value, str) and kind is not str:
        try:
            return kind(value)
        except ValueError:
            value = float(value)
    is_whole = kind is int and type(value) is float and value.is_integer()
    if type(value) is not kind and not is_whole and (kind, type(value)) != (float, int):
        raise TypeError
    return kind(value)


def _from_text(default: Any, path: str, text: str) -> Any:
    kind = type(default)
    if isinstance(default, Enum):
        by_value = {str(member.value): member for member in kind}
        return (by_value | dict(kind.__members__))[text.removeprefix(f"{kind.__name__}.")]
    if isinstance(default, PurePath) or _READ_THEIR_OWN_TEXT.fullmatch(path):
        if not text.strip():  # As from an unset shell variable. It would mean "." or "not a time".
            raise ValueError
        return kind(text)
    if isinstance(default, (date, datetime, time)):
        return kind.fromisoformat(text.strip())
    if kind is not timedelta:
        raise UnknownTypeError(kind.__name__)
    sign, amounts = re.findall(r"^(-?)(.*)$", text.strip().lower())[0]
    amount = r"(\d+(?:\.\d+)?) *(w(?:eeks?)?|d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) *"
    if not re.fullmatch(f"(?:{amount})+", amounts):
        raise ValueError
    found = re.findall(amount, amounts)
    return sum((timedelta(**{_UNITS[unit[0]]: float(sign + n)}) for n, unit in found), timedelta())


def _container(default: Any, value: Any) -> Any:
    """Items are converted too, if the default has items that no literal can give, such as dates."""
    if isinstance(default, dict):
        if not isinstance(value, dict):
            raise TypeError
        items = {_item(list(default), key): item for key, item in value.items()}
        return {k: _item([default[k]] if k in default else [*default.values()], v) for k, v in items.items()}
    if not isinstance(value, (list, tuple, type(default))):
        raise TypeError
    if isinstance(default, tuple) and len(default) == len(value):
        return tuple(_item([default[place]], item) for place, item in enumerate(value))
    return type(default)(_item(list(default), item) for item in value)


def _item(examples: list[Any], value: Any) -> Any:
    examples = [each for each in examples if each is not None]
    if value is None or _is_literal(examples):
        return value
    if len(set(map(type, examples))) > 1:
        raise UnknownTypeError(" or ".join(sorted({type(each).__name__ for each in examples})))
    return like(examples[0], value)


def _is_literal(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_literal, value.items() if isinstance(value, dict) else value))
    return value is None or type(value) in (bool, int, float, str)
