"""Tells secrets in a text by their form, or by the name that stands before them."""

import re
from collections.abc import Iterator

from kale_ext.masking.names import HIDDEN, KNOWN_TOKEN, SECRET_WORD

_NAMED = rf"""(?:{SECRET_WORD}|(?-i:_KEY\b))[\w-]{{0,40}}\\?["']?\]?"""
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
        rf"(?P<it>{KNOWN_TOKEN})",
        r"hooks\.slack\.com/services/(?P<it>[\w/]+)",
    )
]


def credentials_in(text: str) -> Iterator[str]:
    """The passwords, keys and tokens in a text."""
    for found in (found for form in _FORMS for found in form.finditer(text)):
        named = found.groupdict()
        # A bare word may be the name of a variable, as in `login(token=my_token)`.
        if named.get("it") or re.search(r"\d", named.get("bare") or ""):
            yield named.get("it") or named["bare"]


def without_credentials(text: str) -> str:
    """The text with `HIDDEN` for all that may be a password, a key or a token."""
    for form in _FORMS:
        text = form.sub(_hide, text)
    return text


def _hide(found: re.Match[str]) -> str:
    start, end = found.span("it" if "it" in found.groupdict() else "bare")
    text = found.string
    return f"{text[found.start() : start]}{in_place_of(text[start:end])}{text[end : found.end()]}"


def in_place_of(secret: str) -> str:
    """`HIDDEN`, with the secret's line breaks, so that lines keep their numbers."""
    return HIDDEN + "\n" * secret.count("\n")
