"""Reads the values of `--each NAME=A,B,C`. They stay text, which the notebook's parameter then converts."""

import re
from datetime import date, timedelta

from kale_ext.cli.assignments import assignments
from kale_ext.model.errors import UsageError
from kale_ext.runs.backfill import MAX_RUNS

_QUOTED = r"""'[^']*'|"[^"]*\""""
_QUOTED_VALUE = re.compile(rf"({_QUOTED})\s*(?=,|$)")
_TOKEN = re.compile(rf"{_QUOTED}|.", re.DOTALL)
_NUMBERS = re.compile(r"(-?\d{1,18})\.\.(-?\d{1,18})")
_DAYS = re.compile(r"(\d{4}-\d\d-\d\d)\.\.(\d{4}-\d\d-\d\d)")


def each_values(texts: list[str]) -> dict[str, list[str]]:
    """The values by name, in their order. A name that is given twice has the values of both."""
    each: dict[str, list[str]] = {}
    for text in texts:
        for name, listed in assignments([text], "--each", "month=1,2,3").items():
            each.setdefault(name, []).extend(_values_in(name, listed))
    return each


def _values_in(name: str, listed: str) -> list[str]:
    """The values between the commas. A value in quotes or in brackets may hold commas itself."""
    values: list[str] = []
    rest = f",{listed}"
    while rest:
        rest = rest[1:].lstrip()
        if quoted := _QUOTED_VALUE.match(rest):
            values.append(quoted[1][1:-1])
            rest = rest[quoted.end() :]
            continue
        end = _end_of_value(rest)
        value, rest = rest[:end].rstrip(), rest[end:]
        if not value:  # As from a shell variable that is not set
            raise UsageError(f"--each has an empty value for '{name}'. For empty text, write \"''\".")
        values += _range(value) or [value]
    return values


def _end_of_value(text: str) -> int:
    if not text.startswith(("[", "(", "{")):
        return len(text.partition(",")[0])
    depth = 0
    for token in _TOKEN.finditer(text):
        if token[0] == "," and depth <= 0:
            return token.start()
        depth += (token[0] in "[({") - (token[0] in "])}")
    return len(text)


def _range(text: str) -> list[str]:
    """The numbers of `1..12`, or the days of `2025-01-01..2025-01-31`. Empty for any other text."""
    if numbers := _NUMBERS.fullmatch(text):
        width = max(
            (len(end) for end in numbers.groups() if len(end) > 1 and end[0] == "0"), default=0
        )  # As in 01..12
        return [f"{number:0{width}}" for number in _from_to(int(numbers[1]), int(numbers[2]), text)]
    if days := _DAYS.fullmatch(text):
        try:
            first, last = map(date.fromisoformat, days.groups())
        except ValueError as error:
            raise UsageError(
                f"--each has the range {text}, with a day that does not exist: {error}."
            ) from None
        return [str(first + timedelta(offset)) for offset in _from_to(0, (last - first).days, text)]
    return []


def _from_to(first: int, last: int, text: str) -> range:
    if abs(last - first) >= MAX_RUNS:
        raise UsageError(f"The range {text} makes more than {MAX_RUNS:,} runs, which is the most.")
    step = 1 if first <= last else -1
    return range(first, last + step, step)
