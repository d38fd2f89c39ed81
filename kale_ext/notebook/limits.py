"""How large a notebook may be. docs/files.md lists these."""

import re
from collections.abc import Sequence
from typing import Any

MAX_BYTES = 256 * 2**20
MAX_CONTAINERS = 10_000_000
MAX_CELLS = 20_000
MAX_CELL_CHARACTERS = 2_000_000
MAX_CODE_CHARACTERS = 10_000_000
MAX_LINES = 200_000
MAX_TAGS = 10_000
LONGEST_TAG = 10_000
DEEPEST = 100

CLEAR_OUTPUTS = "Clear its outputs, as with `jupyter nbconvert --clear-output`"
DIVIDE = "Make several pipelines of it"
MOVE_DATA = "Move data to a file, or code to a module"
TOO_DEEP = f"is nested too deeply: the limit is {DEEPEST} levels"
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


class FormError(Exception):
    """Its message continues a sentence whose subject is the file."""


def check_amount(amount: int, most: int, what: str, remedy: str) -> None:
    if amount > most:
        raise FormError(f"has {amount:,} {what}, and the limit is {most:,}. {remedy}")


def check_containers(text: str) -> None:
    """Before parsing, which would make 60 bytes of each `[]`."""
    if _brackets(text) > MAX_CONTAINERS:
        outside_strings = _brackets(_STRING.sub("", text))
        check_amount(outside_strings, MAX_CONTAINERS, "JSON arrays and objects", CLEAR_OUTPUTS)


def _brackets(text: str) -> int:
    return text.count("[") + text.count("{")


def check_depth(value: object) -> None:
    """What passes can be copied, pickled and written by code that recurses."""
    level: list[Any] = [value]
    for _ in range(DEEPEST + 1):
        groups = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [item for group in groups for item in group if isinstance(item, dict | list)]):
            return
    raise FormError(TOO_DEEP)


def check_code(cells: Sequence[dict[str, Any]]) -> None:
    """Markdown is not analysed, and may hold whole images."""
    characters = lines = 0
    for number, cell in enumerate(cells, 1):
        if cell.get("cell_type") != "code":
            continue
        source, tags = cell["source"], cell["metadata"].get("tags")
        characters, lines = characters + len(source), lines + source.count("\n") + 1
        check_amount(len(source), MAX_CELL_CHARACTERS, f"characters in cell {number}", MOVE_DATA)
        if tags:
            tags = tags if isinstance(tags, list) else [tags]
            check_amount(len(tags), MAX_TAGS, f"tags on cell {number}", "Remove some")
            longest = max((len(tag) for tag in tags if isinstance(tag, str)), default=0)
            check_amount(longest, LONGEST_TAG, f"characters in a tag of cell {number}", "Shorten it")
    check_amount(characters, MAX_CODE_CHARACTERS, "characters of code", MOVE_DATA)
    check_amount(lines, MAX_LINES, "lines of code", MOVE_DATA)
