"""HTML, SVG and JSON as lines to compare, without the ids and addresses that are new in every run."""

import json
import re

_ADDRESS = re.compile(r"\b0x[0-9a-fA-F]{6,}")
_UUID = re.compile(
    r"(?<![0-9a-f])[0-9a-f]{8}(-?)[0-9a-f]{4}\1[0-9a-f]{4}\1[0-9a-f]{4}\1[0-9a-f]{12}(?![0-9a-f])"
)
_ELEMENT_ID = re.compile(r"""\bid=["']([\w-]{5,})["']""")
_GENERATED = re.compile(r"\d|^T_")
"""What marks an element's id as generated. A pandas Styler's may happen to have no digit."""
_WORD = re.compile(r"[\w-]{5,}")
_XML_DATE = re.compile(r"(<(?:dc:date|dcterms:created|dcterms:modified)\b[^>]*>)[^<]*")
# Generated text often has one long line, in which a part that varies would hide all the rest.
_BREAK = re.compile(r'\n|(?<=>)(?=<)|(?<=,)(?= ?"[^"\n]{1,80}":)')


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("0x...", text)


def without_xml_dates(text: str) -> str:
    """The text without the dates of creation that SVG and Office documents carry."""
    return _XML_DATE.sub(r"\1", text)


def markup_lines(text: str) -> list[str]:
    """The text in short lines. Each generated id is replaced by a number, so what refers to what is kept."""
    numbers: dict[str, int] = {}
    declared = set(filter(_GENERATED.search, _ELEMENT_ID.findall(text)))

    def numbered(match: re.Match[str]) -> str:
        return f"(id {numbers.setdefault(match[0], len(numbers) + 1)})"

    text = _WORD.sub(lambda word: numbered(word) if word[0] in declared else word[0], text)
    return _BREAK.split(without_xml_dates(without_addresses(_UUID.sub(numbered, text))))


def json_lines(value: object) -> list[str]:
    return markup_lines(json.dumps(value, ensure_ascii=False, default=repr))
