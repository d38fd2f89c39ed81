"""How large a notebook may be, and the checks of that. docs/reference/notebook-files.md lists the limits."""

import re
from collections.abc import Sequence
from typing import Any

MAX_BYTES = 256 * 2**20
MAX_CONTAINERS = 10_000_000
MAX_CELLS = 20_000
MAX_TAGS = 10_000
MAX_TAG_CHARACTERS = 10_000
MAX_DEPTH = 100

# Remedies and faults, as parts of messages
CLEAR_OUTPUTS = "Clear its outputs, as with `jupyter nbconvert --clear-output`"
SPLIT_PIPELINE = "Make several pipelines of it"
MOVE_DATA = "Move data to a file, or code to a module"
TOO_DEEP = f"is nested too deeply: the limit is {MAX_DEPTH} levels"
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


class FormatError(Exception):
    """A file cannot be used as a notebook. The message continues a sentence whose subject is the file."""


def check_amount(amount: int, limit: int, what: str, remedy: str) -> None:
    """Raise FormatError if the amount is over the limit. `what` is a plural noun, such as "cells"."""
    if amount > limit:
        raise FormatError(f"has {amount:,} {what}, and the limit is {limit:,}. {remedy}")


def check_containers(text: str) -> None:
    """Limit the arrays and objects in JSON text before parsing it, which makes 60 bytes of each `[]`."""
    if _brackets(text) > MAX_CONTAINERS:
        outside_strings = _brackets(_STRING.sub("", text))
        check_amount(outside_strings, MAX_CONTAINERS, "JSON arrays and objects", CLEAR_OUTPUTS)


def _brackets(text: str) -> int:
    return text.count("[") + text.count("{")


def check_depth(value: object) -> None:
    """Limit the nesting of JSON data, so that code that recurses can copy, pickle and write it."""
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH + 1):
        groups = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for group in groups for item in group if isinstance(item, dict | list)]
        if not level:
            return
    raise FormatError(TOO_DEEP)


def check_tags(cells: Sequence[dict[str, Any]]) -> None:
    """Limit the number and the length of the code cells' tags."""
    for number, cell in enumerate(cells, 1):
        if cell.get("cell_type") != "code":
            continue
        if tags := cell["metadata"].get("tags"):
            tags = tags if isinstance(tags, list) else [tags]
            check_amount(len(tags), MAX_TAGS, f"tags on cell {number}", "Remove some")
            longest = max((len(tag) for tag in tags if isinstance(tag, str)), default=0)
            check_amount(longest, MAX_TAG_CHARACTERS, f"characters in a tag of cell {number}", "Shorten it")
