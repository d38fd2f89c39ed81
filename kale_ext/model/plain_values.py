"""Writes dates, paths and the like as text, which is the form that parameters have outside the kernel."""

from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from os import PathLike, fspath
from typing import Any


def plain(value: Any) -> Any:
    """A value as it is written down: a date, a path, an Enum member or the like as its text."""
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, timedelta):
        return _duration(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, Decimal) or type(value).__name__ in ("UUID", "Fraction", "datetime64"):
        return str(value)
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    if type(value) is dict:
        return {plain(key): plain(item) for key, item in value.items()}
    return value.tolist() if type(value).__module__ == "numpy" and hasattr(value, "tolist") else value


def _duration(value: timedelta) -> str:
    if value < timedelta():
        return f"-{_duration(-value)}"
    seconds = f"{value.seconds % 60}.{value.microseconds:06}".rstrip("0").rstrip(".")
    amounts = {"d": value.days, "h": value.seconds // 3600, "m": value.seconds // 60 % 60, "s": seconds}
    return "".join(f"{amount}{unit}" for unit, amount in amounts.items() if str(amount) != "0") or "0s"
