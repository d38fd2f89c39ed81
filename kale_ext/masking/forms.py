"""The forms in which code commonly writes a text. A secret is looked for in each."""

import html
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from json import loads
from json.encoder import encode_basestring_ascii
from urllib.parse import quote, quote_plus, unquote, unquote_plus

PLAIN = "plain"
_OF_ARRAYS = (PLAIN, "utf-32")
"""The forms that the text columns of NumPy and Arrow have."""
_OF = " of "


def as_bytes(text: str) -> bytes:
    """A text as UTF-8. Bytes that the environment could not decode are themselves again."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")


def _within_base64(encode: Callable[[bytes], bytes], before: int, text: str) -> bytes:
    """The characters that the text alone decides, when it is encoded with so many bytes before it."""
    data = bytes(before) + as_bytes(text)
    return encode(data)[-(-before * 4 // 3) : len(data) * 4 // 3]


FORMS: dict[str, Callable[[str], bytes]] = {
    PLAIN: as_bytes,
    "utf-32": lambda text: text.encode("utf-32-le", "surrogatepass"),
    "json": lambda text: encode_basestring_ascii(text)[1:-1].encode(),
    "repr": lambda text: as_bytes(repr(text)[1:-1]),
    "bytes": lambda text: repr(as_bytes(text))[2:-1].encode(),
    "url": lambda text: quote(as_bytes(text), safe="").encode(),
    "path": lambda text: quote(as_bytes(text)).encode(),
    "query": lambda text: quote_plus(as_bytes(text)).encode(),
    "html": lambda text: as_bytes(html.escape(text)),
    "upper": lambda text: as_bytes(text.upper()),
    "lower": lambda text: as_bytes(text.lower()),
    "reversed": lambda text: as_bytes(text[::-1]),
    "hex": lambda text: as_bytes(text).hex().encode(),
    **{f"base64+{before}": partial(_within_base64, b64encode, before) for before in range(3)},
    **{f"base64url+{before}": partial(_within_base64, urlsafe_b64encode, before) for before in range(3)},
}
"""Stored holes name their form, so neither a name nor its function may change."""


def _unescaped(text: str) -> str:
    with suppress(ValueError):
        return str(loads(f'"{text}"', strict=False))
    return text


_READINGS: dict[str, Callable[[str], str]] = {"url": unquote, "query": unquote_plus, "json": _unescaped}
"""How code decodes a secret that is given escaped, as a password in a URL or a key in JSON is."""


def forms_of(text: str, min_length: int) -> Iterator[tuple[str, bytes]]:
    """Each form of a text, and of what it reads as when decoded, with the name that `in_form` takes."""
    yield from ((form, encode(text)) for form, encode in FORMS.items())
    for reading, decode in _READINGS.items():
        if (decoded := decode(text)) != text and len(decoded) >= min_length:
            yield from ((f"{form}{_OF}{reading}", encode(decoded)) for form, encode in FORMS.items())


def in_form(text: str, name: str) -> bytes:
    form, _, reading = name.partition(_OF)
    return FORMS[form](_READINGS[reading](text) if reading else text)


def is_form_of_arrays(name: str) -> bool:
    return name.partition(_OF)[0] in _OF_ARRAYS
