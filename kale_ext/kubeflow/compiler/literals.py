"""Python literals that mean the same after they have passed through Kubeflow."""

import re
from dataclasses import MISSING, Field, fields, is_dataclass
from typing import Any

from kale_ext.model.pod import LITERAL_PREFIX
from kale_ext.util.json_codec import json_key

# Kubeflow and Argo expand {{...}}, Kubernetes $(NAME) and $$, and the SDK's local runner its mount path.
_EXPANDED = r"\{(?=\{)|\$(?=[($])|/(?=kfp-workspace)"
# In a run's parameters, the server also expands macros such as [[RunUUID]].
_MACRO = r"\[(?=\[(?:RunUUID|CurrentTime|ScheduledTime|Index)[].])"
# Outside a component's source, the local runner also swaps "python3" for its own interpreter.
_EXPANDED_IN_VALUES = re.compile(rf"{_EXPANDED}|{_MACRO}|(?<=python)3")
_EXPANDED_IN_ARGUMENTS = re.compile(rf"{_EXPANDED}|{_MACRO}|^{LITERAL_PREFIX}")
# The SDK dedents a component's source, which empties a line that has only spaces.
_UNSAFE_IN_MULTILINE = re.compile(rf'{_EXPANDED}|^ (?= *$)|"(?=""|"*\Z)', re.MULTILINE)
_FIELDS_WITH_CODE = ("source", "span", "code_spans")
_WIDTH = 120


def _hex_escape(found: re.Match[str]) -> str:
    return f"\\x{ord(found[0]):02x}"


def survives(value: str) -> bool:
    """Whether a string arrives unchanged as a parameter. The SDK also copies defaults into YAML comments."""
    return value.isprintable() and not _EXPANDED_IN_VALUES.search(value) and string_argument(value) == value


def string_argument(value: str) -> str:
    """What to send a server for a string parameter, so that the steps get `value`."""
    return LITERAL_PREFIX + protect(repr(value)) if _EXPANDED_IN_ARGUMENTS.search(value) else value


def protect(literal: str) -> str:
    """The same Python literal, spelled so that it survives. Only its strings can hold what would not."""
    return _EXPANDED_IN_VALUES.sub(_hex_escape, literal)


def _multiline_literal(text: str) -> str:
    """A string literal that shows the text line by line."""
    shown = "".join(c if c == "\n" or (c.isprintable() and c != "\\") else repr(c)[1:-1] for c in text)
    return f'"""\\\n{_UNSAFE_IN_MULTILINE.sub(_quote_or_hex, shown)}"""'


def _quote_or_hex(found: re.Match[str]) -> str:
    return '\\"' if found[0] == '"' else _hex_escape(found)


def source_of(value: Any) -> str:
    """A Python expression for `value` that survives Kubeflow. Dataclasses become dicts, and tuples lists."""
    if is_dataclass(value):
        return _record_source(value)
    if isinstance(value, dict):
        return _enclose("{", [f"{source_of(k)}: {source_of(v)}" for k, v in value.items()], "}")
    if isinstance(value, tuple) and len(value) > 3 and all(map(_is_identifier, value)):
        return f"{protect(repr(' '.join(value)))}.split()"
    if isinstance(value, list | tuple):
        return _enclose("[", [source_of(item) for item in value], "]")
    return protect(repr(value))


def _record_source(record: Any) -> str:
    """A dict of the fields that lack their default. Cell text comes last, and stands at the margin."""
    items = []
    for field in sorted(fields(record), key=lambda field: field.name in _FIELDS_WITH_CODE):
        value = getattr(record, field.name)
        if not _is_default(field, value):
            source = _multiline_literal(value) if field.name == "source" else source_of(value)
            items.append(f"{json_key(field)!r}: {source}")
    return _enclose("{", items, "}")


def _is_identifier(value: object) -> bool:
    return type(value) is str and value.isidentifier()


def _is_default(field: "Field[Any]", value: object) -> bool:
    default = field.default if field.default_factory is MISSING else field.default_factory()
    return bool(value == default)


def _enclose(opening: str, items: list[str], closing: str) -> str:
    """Put items between brackets, as many to a line as fit.

    Indenting every level would cost a long pipeline much of its size limit.
    """
    lines: list[str] = []
    for item in items:
        head = item.partition("\n")[0]
        if lines and "\n" not in lines[-1] and len(lines[-1]) + len(head) < _WIDTH:
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return opening + ",\n ".join(lines) + closing
