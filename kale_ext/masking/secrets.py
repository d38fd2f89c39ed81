"""The secrets that a process knows: masking them, and putting them back."""

import hmac
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from hashlib import pbkdf2_hmac
from itertools import count
from pathlib import Path
from typing import Any

from kale_ext.masking.forms import as_bytes, in_form, is_form_of_arrays
from kale_ext.masking.holes import FILLER, Hole, Source, with_notices
from kale_ext.masking.names import MIN_LENGTH, is_secret, passwords_in, secrets_in_literal
from kale_ext.masking.search import Needle, needles_for, overwrite, pieces_of, present
from kale_ext.masking.sources import (
    dotenv_files,
    dotenv_values,
    is_secret_value,
    looks_random,
    small_file,
)

_MIN_CREDENTIAL_LENGTH = 16
_PLACEHOLDER = re.compile(r"(?i)(your|my)?[_-]?(password|secret|token|api[_-]?key)([_-]?here)?|change[_-]?me")
"""These are no secrets, and to mask them would garble the code and the logs."""
_UNKEYED = "slow-"
_UNKEYED_ROUNDS = 100_000


class MissingSecretError(Exception):
    """A hole cannot be filled, as its source is gone or has another value now."""

    def __init__(self, source: Source) -> None:
        super().__init__(f"it holds {source}, which is never stored, and is not the same here and now")
        self.source = source


class DerivedSecretError(Exception):
    """Some bytes hold a secret that could not be put back once it is masked."""


class Secrets:
    """The secrets of one run. It is false while there is none, and then masking costs nothing.

    Digests are made with `key`. A pod has none, and makes them slow to compute instead.
    """

    def __init__(self, folder: Path, environment: Mapping[str, str], key: str = "") -> None:
        """`folder` is the notebook's, and `environment` is as it was before any of its code ran."""
        self.key = key
        self.environment = dict(environment)
        self.uses = 0
        """How often a secret has been masked or put back."""
        self._folder = folder
        self._sources: dict[str, Source] = {}
        self._needles: list[Needle] = []
        """The longest first."""
        self._digests: dict[tuple[str, str], str] = {}

    def __bool__(self) -> bool:
        return bool(self._needles)

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __contains__(self, text: str) -> bool:
        return text in self._sources

    def needles(self) -> list[Needle]:
        """All that `mask` looks for."""
        return [each for each in self._needles if self._sources[each.secret].kind != "derived"]

    @property
    def longest(self) -> int:
        """The most bytes that any secret takes."""
        return len(self._needles[0].data) if self else 0

    # Learning

    def add(self, secret: str, source: Source) -> None:
        if secret in self._sources or len(secret) < MIN_LENGTH:
            return
        self._sources[secret] = source
        for start, end in pieces_of(secret):
            self.add_piece(secret, start, end)

    def add_piece(self, secret: str, start: int, end: int) -> None:
        """Look for these characters of a known secret also where they stand alone."""
        if end - start < MIN_LENGTH or _PLACEHOLDER.fullmatch(secret, start, end):
            return
        needles = {each.data: each for each in self._needles}
        for needle in needles_for(secret, start, end):
            needles.setdefault(needle.data, needle)
        self._needles = sorted(needles.values(), key=lambda each: (-len(each.data), each.data))

    def add_surroundings(self, tagged: Iterable[str] = ()) -> None:
        """Add what the environment and the `.env` files hold. `tagged` are those of `secret:` tags."""
        for name in tagged:
            self.add(self.environment.get(name, ""), Source("environment", name))
        for name in sorted(self.environment):
            self.add_variable(name, is_used=False)
        for path in dotenv_files(self._folder):
            self.add_dotenv(path)

    def add_variable(self, name: str, is_used: bool) -> None:
        """Add an environment variable's value, if it counts as a secret."""
        if is_secret_value(name, value := self.environment.get(name, ""), is_used):
            self.add(value, Source("environment", name))

    def add_dotenv(self, path: Path) -> None:
        for name, value in dotenv_values(small_file(path)):
            if is_secret_value(name, value, is_used=True):
                self.add(value, Source("file", name, self.relative(path)))

    def add_parameters(self, literals: Iterable[tuple[str, str]]) -> None:
        """Add the secrets among parameters, which are given as Python literals."""
        for name, literal in literals:
            for text in secrets_in_literal(name, literal):
                self.add(text, Source("parameter", name))

    def relative(self, path: Path) -> str:
        with suppress(ValueError):  # On another drive
            return os.path.relpath(path, self._folder)
        return str(path)

    def source_of(self, secret: str) -> Source:
        return self._sources[secret]

    def within(self, data: bytes) -> list[str]:
        """The secrets of which these bytes have any form or piece."""
        return list(dict.fromkeys(each.secret for each in present(data, self._needles)))

    def is_credential(self, secret: str) -> bool:
        """Whether a secret is long or has a telling name or form, and so is hardly a mere setting."""
        source = self._sources[secret]
        return (
            source.kind == "derived"
            or is_secret(source.name)
            or len(secret) >= _MIN_CREDENTIAL_LENGTH
            or looks_random(secret)
            or any(passwords_in(secret))
        )

    # Digests

    def digest(self, text: str, is_keyed: bool = True) -> str:
        """A digest from which nobody can find the text by trying."""
        key = self.key if is_keyed else ""
        if (key, text) not in self._digests:
            self._digests[key, text] = (
                hmac.digest(key.encode(), as_bytes(text), "sha256").hex()[:32]
                if key
                else _UNKEYED + pbkdf2_hmac("sha256", as_bytes(text), b"kale-ext", _UNKEYED_ROUNDS).hex()[:32]
            )
        return self._digests[key, text]

    # Masking

    def mask(
        self, data: bytes | memoryview, is_stored_value: bool = False
    ) -> tuple[bytearray, list[Hole]] | None:
        """The bytes with asterisks over each secret, and the holes. None if they hold no secret.

        A derived secret is left in place, or raises DerivedSecretError if the bytes are a stored value.
        """
        found = present(data, self._needles)
        derived = [each for each in found if self._sources[each.secret].kind == "derived"]
        if derived and is_stored_value:
            raise DerivedSecretError(str(self._sources[derived[0].secret]))
        if len(found) == len(derived):
            return None
        self.uses += 1
        masked = bytearray(data)
        return masked, [hole for each in found if each not in derived for hole in self._holes(masked, each)]

    def may_be_in_array(self, data: memoryview) -> bool:
        """Whether a large buffer holds a secret. It is quicker than `mask`, as it tries fewer forms."""
        return bool(present(data, [each for each in self._needles if is_form_of_arrays(each.form)]))

    def _holes(self, data: bytearray, needle: Needle) -> Iterator[Hole]:
        source = self._sources[needle.secret]
        for length, places in overwrite(data, needle).items():
            yield Hole(
                source, self.digest(needle.secret), needle.start, needle.end, needle.form, length, places
            )

    def masked_text(self, text: str) -> str:
        """A text with `HIDDEN` in place of each secret, for good."""
        found = self.mask(data := as_bytes(text)) if self else None
        return with_notices(data, found[1]).decode(errors="replace") if found else text

    def masked(self, value: Any) -> Any:
        """The same for each string in a JSON value."""
        return _map_strings(value, self.masked_text) if self else value

    def mask_strings(self, value: Any) -> tuple[Any, dict[str, list[Hole]]]:
        """A JSON value with its secrets masked, and the holes by the number of their string."""
        numbers, holes = count(), {}

        def mask(text: str) -> str:
            number, found = next(numbers), self.mask(as_bytes(text))
            if found:
                holes[str(number)] = found[1]
            return found[0].decode(errors="surrogateescape") if found else text

        return _map_strings(value, mask), holes

    # Putting back

    def fill(self, data: bytearray, holes: Iterable[Hole]) -> None:
        """Put the secrets back, or raise MissingSecretError. A hole may reach beyond the bytes."""
        for hole in reversed(list(holes)):
            places = [offset for offset in hole.offsets if -hole.length < offset < len(data)]
            if not places:
                continue
            secret = self._secret_for(hole)
            self.add(secret, hole.source)
            self.add_piece(secret, hole.start, hole.end)
            self.uses += 1
            text = in_form(secret[hole.start : hole.end], hole.form)[: hole.length]
            for offset in places:
                start, end = max(offset, 0), min(offset + hole.length, len(data))
                if data[start:end] == FILLER * (end - start):
                    data[start:end] = text[start - offset : end - offset]

    def fill_strings(self, value: Any, holes: Mapping[str, list[Any]]) -> Any:
        """The value that `mask_strings` was given. `holes` have been through JSON."""
        numbers = count()

        def fill(text: str) -> str:
            if not (listed := holes.get(str(next(numbers)))):
                return text
            data = bytearray(as_bytes(text))
            self.fill(data, map(Hole.from_json, listed))
            return data.decode(errors="surrogateescape")

        return _map_strings(value, fill)

    def _secret_for(self, hole: Hole) -> str:
        is_keyed = not hole.digest.startswith(_UNKEYED)
        for candidate in self._candidates(hole.source):
            if self.digest(candidate, is_keyed) == hole.digest:
                return candidate
        raise MissingSecretError(hole.source)

    def _candidates(self, source: Source) -> Iterator[str]:
        yield from [secret for secret, known in self._sources.items() if known.name == source.name]
        if source.name in self.environment:
            yield self.environment[source.name]
        if source.file:
            data = small_file(self._folder / source.file)
            yield data[source.start : source.end].decode(errors="replace")
            yield from (value for name, value in dotenv_values(data) if name == source.name)
        yield from list(self._sources)


def _map_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {_map_strings(key, change): _map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
