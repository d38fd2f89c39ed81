"""Takes secrets out of evidence: those known by their name or form, and every other copy of them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from kale_ext.diagnosis.evidence.models import Evidence
from kale_ext.masking.names import HIDDEN, MIN_LENGTH, is_secret, masked_parameters
from kale_ext.masking.patterns import credentials_in, in_place_of, without_credentials
from kale_ext.util.json_codec import decode, encode

_IDENTIFIERS = frozenset({"step", "cell", "part", "name", "run", "code", "kind", "status", "types", "after"})
_FREE_FORM = frozenset({"parameters", "cells", "logs", "facts", "details"})
"""Fields whose keys are not ours, so that a key such as "name" may hold a secret there."""


def secrets_among(variables: Mapping[str, Any]) -> Iterator[str]:
    """The values of the variables whose names suggest a secret, also in nested dicts."""
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from secrets_among(value)
        elif is_secret(name) and isinstance(value, str):
            yield value


def without_secrets(evidence: Evidence, known: Iterable[str] = ()) -> Evidence:
    """A copy of the evidence with its secrets, and the `known` ones, hidden."""
    changes = [
        replace(change, message=f"The parameter '{change.name}' changed.")
        if change.kind == "parameter" and is_secret(change.name)
        else change
        for change in evidence.changes
    ]
    data = encode(replace(evidence, changes=changes, parameters=masked_parameters(evidence.parameters)))
    values = {*known, *secrets_among(evidence.parameters)}
    for text in _texts(data):
        values.update(credentials_in(text))
    copies = {form for value in values if len(value) >= MIN_LENGTH for form in (value, quote(value, safe=""))}
    longest_first = map(re.escape, sorted(copies - {HIDDEN}, key=len, reverse=True))
    return decode(Evidence, _cleaned(data, re.compile("|".join(longest_first) or "(?!)")))


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        items = data.values() if isinstance(data, dict) else data
        for item in items:
            yield from _texts(item)


def _cleaned(data: Any, copies: re.Pattern[str], is_record: bool = True) -> Any:
    """Encoded evidence with its secrets hidden. In a record, the fields that identify things stay."""
    if isinstance(data, list):
        return [_cleaned(item, copies, is_record) for item in data]
    if isinstance(data, dict):
        cleaned = {}
        for key, item in data.items():
            if is_record and key in _IDENTIFIERS:
                cleaned[key] = item
            else:
                cleaned[key] = _cleaned(item, copies, is_record and key not in _FREE_FORM)
        return cleaned
    if not isinstance(data, str):
        return data
    return copies.sub(lambda found: in_place_of(found[0]), without_credentials(data))
