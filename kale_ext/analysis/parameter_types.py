"""The types that a parameter can have, and how a value of each is written down.

Outside the kernel a parameter's value is always a Python literal. A date or a path is its text there, in the
run record, in a sweep and in a Kubeflow input, and becomes an object only where the notebook's code gets it.
"""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Any

UNKNOWN = "object"
"""The type of a parameter whose default must be evaluated to know its type."""


@dataclass(frozen=True, slots=True)
class ParameterType:
    """A type that is known from the notebook's source."""

    path: str
    """The dotted path of the class."""
    example: Any
    """A value of the type, for `like`."""
    wanted: str
    """What a message asks for."""
    reader: str = ""
    """For a type that travels as text, the attribute of its module that reads the text, if there is one."""


LITERAL_TYPES = {
    "bool": ParameterType("builtins.bool", False, "true or false"),
    "int": ParameterType("builtins.int", 0, "a whole number, such as 3"),
    "float": ParameterType("builtins.float", 0.0, "a number, such as 0.5 or 1e-3"),
    "str": ParameterType("builtins.str", "", "text"),
    "list": ParameterType("builtins.list", [], "a list, such as [8, 4]"),
    "tuple": ParameterType("builtins.tuple", (), "a tuple, such as (8, 4)"),
    "dict": ParameterType("builtins.dict", {}, 'a dict, such as {"a": 1}'),
    "NoneType": ParameterType("", None, "a Python literal"),
}
TEXT_TYPES = {
    "date": ParameterType("datetime.date", date.min, "a date, such as 2025-01-31", "date.fromisoformat"),
    "datetime": ParameterType(
        "datetime.datetime", datetime.min, "a time, such as 2025-01-31T09:30", "datetime.fromisoformat"
    ),
    "time": ParameterType("datetime.time", time.min, "a time of day, such as 09:30", "time.fromisoformat"),
    "timedelta": ParameterType("datetime.timedelta", timedelta(), "a duration, such as 7d or 1h30m"),
    "Path": ParameterType("pathlib.Path", PurePath(), "a path", "Path"),
    "Decimal": ParameterType("decimal.Decimal", Decimal(), "a decimal number, such as 0.10", "Decimal"),
}
LIST_TYPES = {
    f"list[{name}]": ParameterType("", [kind.example], f"a list of texts, each {kind.wanted}")
    for name, kind in TEXT_TYPES.items()
}
"""Only an annotation gives a parameter one of these."""
TYPES = LITERAL_TYPES | TEXT_TYPES | LIST_TYPES
