"""Tells secrets among variables and parameters, by their names or by a form that leaves no doubt."""

import ast
import re
from collections.abc import Iterator, Mapping
from typing import Any

HIDDEN = "[secret]"
"""What is stored and shown in place of a secret parameter."""
MIN_LENGTH = 6
"""The length from which every copy of a secret is masked. A shorter text is as likely a word or a number."""
SECRET_WORD = (
    r"(?:secret|passw(?:or)?d|passphrase|passcode|webhook|(?<![a-z])(?:pass|auth|pw|sig|dsn)|(?<=\w)pwd|token|credentials?"
    r"|(?:api|access|private|account|secret|signing|license)[_-]?key|signature|authorization|cookie)"
    r"(?![a-z]|[\w-]{0,20}(?<![a-z])(?:count|rate|len(?:gth)?|size|(?:file)?(?:path|name)|file|dir(?:ectory)?"
    r"|col(?:umn)?|type|ids|sock(?:et)?|mode|method|scheme|pattern|regex|format|threshold"
    r"|strategy)s?(?![a-z]))"
)
KNOWN_TOKEN = (
    r"\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}|(?:gh[pousr]_|github_pat_|hf_|[sr]k_live_)\w{16,}"
    r"|(?:sk-|glpat-|xox[a-z]-|AIza)[\w-]{16,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
)
"""The tokens that services mark with a prefix."""
_KNOWN_TOKEN = re.compile(KNOWN_TOKEN)
_SECRET_NAME = re.compile(rf"{SECRET_WORD}|(?-i:_KEY$)", re.IGNORECASE)
_HARMLESS_NAME = re.compile(
    r"OLDPWD|(\w+_)?((primary|foreign|sort|group|join|merge|partition|index|id|label|target|cache|s3|object"
    r"|date|time|row|column|text|input|output)_key|(auth|token)_ur[il]"
    r"|(pad|eos|bos|unk|cls|sep|mask|oov|start|end|stop|special)_token"
    r"|(first|second|single|forward|backward|low|high|band)_pass)",
    re.IGNORECASE,
)
_PASSWORD_IN_TEXT = re.compile(
    r"://[^\s/:@]*:([^\s/]+)@|(?:^|[\s;?&])(?:password|pwd|token|sig|api_?key|accountkey)=([^\s;&]+)",
    re.IGNORECASE,
)


def is_secret(name: str) -> bool:
    """Whether the name of a variable or a parameter suggests a secret."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return bool(_SECRET_NAME.search(words)) and not _HARMLESS_NAME.fullmatch(words)


def passwords_in(text: str) -> Iterator[tuple[int, int]]:
    """Where a text has the password of a URL or a connection string, or a token of a well-known service."""
    yield from (found.span(found.lastindex or 0) for found in _PASSWORD_IN_TEXT.finditer(text))
    # A name such as "hf_bert_base_uncased" begins like a token, but is made of short words.
    yield from (found.span() for found in _KNOWN_TOKEN.finditer(text) if re.search(r"[^\W_]{16}", found[0]))


def named_items(name: str, value: object) -> Iterator[tuple[str, object]]:
    """The values in nested containers, with bytes as text. Each has its key, or a secret name above it."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from named_items(name if is_secret(name) else str(key), item)
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from named_items(name, item)
    else:
        yield name, value.decode(errors="replace") if isinstance(value, bytes) else value


def secret_texts(name: str, value: object) -> Iterator[str]:
    """The secrets in a parameter's value: all of it if the name says so, and else those of its items."""
    for key, item in named_items(name, value):
        if isinstance(item, str) and item and (is_secret(key) or any(passwords_in(item))):
            yield item
        elif type(item) is int and re.search("(?i)passw|secret", key) and is_secret(key):
            yield str(item)


def is_masked(stored_parameter: str) -> bool:
    """Whether a parameter in a run's snapshot is a secret, and so no literal."""
    return stored_parameter.startswith(HIDDEN)


def secrets_in_literal(name: str, literal: str) -> Iterator[str]:
    """The secrets in a parameter that is given as a Python literal."""
    try:
        yield from secret_texts(name, ast.literal_eval(literal))
    except (ValueError, SyntaxError, TypeError, RecursionError):  # As for a list with `nan` in it
        yield from secret_texts(name, literal) if '"' in literal or "'" in literal else ()


def is_secret_parameter(name: str, value: object) -> bool:
    return any(secret_texts(name, value))


def masked_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters, with `HIDDEN` for each secret. The other items of a dict stay."""
    return {name: masked_parameter(str(name), value) for name, value in parameters.items()}


def masked_parameter(name: str, value: Any) -> Any:
    """A parameter's value as it may be stored and shown."""
    if not is_secret_parameter(name, value):
        return value
    return masked_parameters(value) if isinstance(value, dict) and not is_secret(name) else HIDDEN
