"""Takes secrets out of evidence: those known by their name or form, and every other copy of them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kale_ext.diagnosis.evidence.models import Evidence
from kale_ext.masking.forms import FORMS
from kale_ext.masking.names import HIDDEN, MIN_LENGTH, is_secret, masked_parameters, secret_texts
from kale_ext.masking.patterns import credentials_in, in_place_of, without_credentials
from kale_ext.masking.secrets import Secrets
from kale_ext.util.json_codec import decode, encode

_IDENTIFIERS = frozenset({"step", "cell", "part", "name", "run", "code", "kind", "status", "types", "after"})
_FREE_FORM = frozenset({"parameters", "cells", "logs", "facts", "details"})
"""Fields whose keys are not ours, so that a key such as "name" may hold a secret there."""


def without_secrets(evidence: Evidence, known: Secrets | None = None) -> Evidence:
    """A copy of the evidence with its secrets, and the `known` ones, hidden."""
    changes = [
        replace(change, message=f"The parameter '{change.name}' changed.")
        if change.kind == "parameter" and is_secret(change.name)
        else change
        for change in evidence.changes
    ]
    data = encode(replace(evidence, changes=changes, parameters=masked_parameters(evidence.parameters)))
    values = {*(known or ()), *secret_texts("", evidence.parameters)}
    for text in _texts(data):
        values.update(credentials_in(text))
    copies = {
        form(value).decode(errors="replace")
        for value in values
        if len(value) >= MIN_LENGTH
        for form in FORMS.values()
    }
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
