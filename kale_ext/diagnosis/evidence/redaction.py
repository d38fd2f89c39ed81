"""Takes secrets out of evidence: those known by their name or form, and every other copy of them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from kale_ext.diagnosis.evidence.models import Evidence
from kale_ext.util.json_codec import decode, encode

HIDDEN = "[secret]"
_WORD = (
    r"(?:secret|passw(?:or)?d|passphrase|(?<![a-z])(?:pass|auth|pw|sig|dsn)|(?<=\w)pwd|token|credentials?"
    r"|(?:api|access|private|account|secret|signing|license)[_-]?key|signature|authorization|cookie)"
    r"(?![a-z]|[\w-]{0,20}(?:count|rate|len|size|path|file|dir|name|col|type|ids|sock|mode))"
)
_SECRET_NAME = re.compile(rf"{_WORD}|(?-i:_KEY$)", re.IGNORECASE)
_NAMED = rf"""(?:{_WORD}|(?-i:_KEY\b))[\w-]{{0,40}}\\?["']?\]?"""
_FORMS = [
    re.compile(form)
    for form in (
        r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----(?P<it>.*?)(?:-----END|\Z)",
        r"://[^\s/:@]*:(?P<it>[^\s/]+)@",
        r"://(?P<it>[\w-]{16,})@",
        r"\b(?:[Bb]earer|Basic) +(?P<it>(?=[\w.~+/-]*[\d=_A-Z])[\w.~+/=-]{8,})",
        rf"""(?i)(?:{_NAMED}(?: *: *str)? *[=:]|(?:env|environ\.\w+)\(["']\w*{_NAMED},)"""
        r""" *[bfr]?(?P<q>["'])(?P<it>(?:(?!(?P=q))[^\n])+)(?P=q)""",
        rf"""(?i)(?:{_NAMED}=|{_NAMED}(?: [=:]|:| is:?) +|[?&]key=|--(?:password|token) )"""
        r"""(?P<bare>(?!Bearer |Basic )[^\s"'&,;(\[{)]+)(?![^\s"'&,;)])""",
        rf"""(?is){_NAMED} *[=:] *[bfr]?(?P<q>"{{3}}|'{{3}})(?P<it>.+?)(?P=q)""",
        # A user and a password, as requests and curl take them
        r"""(?i)(?:auth|cred(?:ential)?s|login)["']?(?: *[=:] *)?\([^(),\n]+, *[bfr]?(?P<q>["'])"""
        r"""(?P<it>(?:(?!(?P=q))[^\n])+)(?P=q) *\)""",
        r"""\bcurl\b[^\n]{0,500}? (?:-u|--user) +["']?[^\s:]+:(?P<it>[^\s"']+)""",
        # `pwd` is often a folder and `key` a column, so these count only if the value looks secret.
        r"""(?i)\bpwd(?:=|["']? *[=:] *["'])(?P<it>(?![/~])[^\s"';,(]+)(?![^\s"';,])""",
        r"""(?i)(?<![a-z])key["']?\]? *[=:] *["'](?P<it>(?=[^"']*\d[a-z]+\d)[\w+/=-]{16,})["']""",
        r"\b(?P<it>(?:AKIA|ASIA)[A-Z0-9]{16}|(?:gh[pousr]_|github_pat_|hf_|[sr]k_live_)\w{16,}"
        r"|(?:sk-|glpat-|xox[a-z]-|AIza)[\w-]{16,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
        r"hooks\.slack\.com/services/(?P<it>[\w/]+)",
    )
]
_MIN_LENGTH = 6
"""The length from which every copy of a secret is hidden.

A shorter one is hidden only where it is named: elsewhere it would as likely be a word or a number.
"""
_IDENTIFIERS = frozenset({"step", "cell", "part", "name", "run", "code", "kind", "status", "types", "after"})
_FREE_FORM = frozenset({"parameters", "cells", "logs", "facts", "details"})
"""Fields whose keys are not ours, so that a key such as "name" may hold a secret there."""


def is_secret(name: str) -> bool:
    """Whether the name of a variable or a parameter suggests a secret."""
    return _SECRET_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)) is not None


def secrets_among(variables: Mapping[str, Any]) -> Iterator[str]:
    """The values of the variables whose names suggest a secret, also in nested dicts."""
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from secrets_among(value)
        elif is_secret(name) and name != "OLDPWD" and isinstance(value, str):
            yield value


def without_secrets(evidence: Evidence, known: Iterable[str] = ()) -> Evidence:
    """A copy of the evidence with its secrets, and the `known` ones, hidden."""
    changes = [
        replace(change, message=f"The parameter '{change.name}' changed.")
        if change.kind == "parameter" and is_secret(change.name)
        else change
        for change in evidence.changes
    ]
    data = encode(replace(evidence, changes=changes, parameters=_masked(evidence.parameters)))
    values = {*known, *secrets_among(evidence.parameters)}
    for text in _texts(data):
        for found in (found for form in _FORMS for found in form.finditer(text)):
            named = found.groupdict()
            # A bare word may be the name of a variable, as in `login(token=my_token)`.
            values.add(named.get("it") or (named["bare"] if re.search(r"\d", named["bare"]) else ""))
    copies = {
        form for value in values if len(value) >= _MIN_LENGTH for form in (value, quote(value, safe=""))
    }
    longest_first = map(re.escape, sorted(copies - {HIDDEN}, key=len, reverse=True))
    return decode(Evidence, _cleaned(data, re.compile("|".join(longest_first) or "(?!)")))


def _masked(parameters: dict[str, Any]) -> dict[str, Any]:
    return {
        name: HIDDEN if is_secret(name) else _masked(value) if isinstance(value, dict) else value
        for name, value in parameters.items()
    }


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
    for form in _FORMS:
        data = form.sub(_hide, data)
    return copies.sub(lambda found: _in_place_of(found[0]), data)


def _hide(found: re.Match[str]) -> str:
    start, end = found.span("it" if "it" in found.groupdict() else "bare")
    text = found.string
    return f"{text[found.start() : start]}{_in_place_of(text[start:end])}{text[end : found.end()]}"


def _in_place_of(secret: str) -> str:
    return HIDDEN + "\n" * secret.count("\n")  # Lines keep their numbers.
