"""The signatures of one run's files. They are added as it goes, so a killed run has them too."""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from kale_ext.store.trust.signing import expected_signature, sign

_FILE = "seals"
_STORE = "its store"


class RunSignatures:
    def __init__(self, run_folder: Path) -> None:
        self._folder = run_folder

    def add(self, *files: Path) -> None:
        """A file that is not there, such as the manifest of a crashed step, needs none."""
        for file in files:
            with suppress(FileNotFoundError):
                self._append(sign(self._subject(file), file.read_bytes()))

    def add_store(self, location: str | None) -> None:
        """Loading reads from the store that a record names, and `gc` deletes there."""
        if location:
            self._append(sign(_STORE, ascii(location).encode()))

    def cover(self, file: Path, data: bytes) -> bool:
        """Takes the bytes that the caller goes on to use, as the file may change after the check."""
        return expected_signature(self._subject(file), data) in self._signatures

    def cover_store(self, location: str | None) -> bool:
        return not location or expected_signature(_STORE, ascii(location).encode()) in self._signatures

    def _subject(self, file: Path) -> str:
        return f"run {self._folder.name} {'/'.join(file.parts[len(self._folder.parts) :])}"

    def _append(self, signature: str) -> None:
        # The break comes first, in case a full disk has cut the last line short.
        with open(os.path.join(self._folder, _FILE), "ab", buffering=0) as file:
            file.write(f"\n{signature}".encode())

    @cached_property
    def _signatures(self) -> set[str]:
        try:
            return set((self._folder / _FILE).read_text("ascii", "replace").split())
        except OSError:
            return set()


class TrustPolicy:
    """Which files of a run may be acted on: those that this user signed, or that the caller vouches for."""

    def __init__(self, folder: Path, trust: bool | Collection[str]) -> None:
        self._signatures, self._trust = RunSignatures(folder), trust
        self.digests: list[str] = []

    def covers(self, file: Path, text: bytes) -> bool:
        return self._accept(text, self._signatures.cover(file, text))

    def covers_store(self, location: str | None) -> bool:
        return self._accept(ascii(location).encode(), self._signatures.cover_store(location))

    def _accept(self, text: bytes, is_signed: bool) -> bool:
        digest = sha256(text).hexdigest()
        if accepted := is_signed or (self._trust if isinstance(self._trust, bool) else digest in self._trust):
            self.digests.append(digest)
        return accepted
