"""The signatures of one run's files. They are added as the run goes on, so a killed run has them too."""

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
    """Signs the files in a run's folder with this user's key, and checks them."""

    def __init__(self, run_folder: Path) -> None:
        self._folder = run_folder

    def add(self, *files: Path) -> None:
        """Sign files as they are now. A missing one, such as the manifest of a crashed step, is skipped."""
        for file in files:
            with suppress(FileNotFoundError):
                self._append(sign(self._subject(file), file.read_bytes()))

    def add_store(self, location: str | None) -> None:
        """Sign the location of the run's remote store, as loading reads from there and `gc` deletes there."""
        if location:
            self._append(sign(_STORE, ascii(location).encode()))

    def is_signed(self, file: Path, data: bytes) -> bool:
        """Whether this user signed `file` with this content.

        `data` must be the bytes that the caller goes on to use, as the file may change after the check.
        """
        return expected_signature(self._subject(file), data) in self._signatures

    def is_store_signed(self, location: str | None) -> bool:
        """Whether this user signed the location of a remote store. True if there is no remote store."""
        return not location or expected_signature(_STORE, ascii(location).encode()) in self._signatures

    def _subject(self, file: Path) -> str:
        return f"run {self._folder.name} {'/'.join(file.parts[len(self._folder.parts) :])}"

    def _append(self, signature: str) -> None:
        # The line break comes first, in case a full disk has cut the last line short.
        with open(os.path.join(self._folder, _FILE), "ab", buffering=0) as file:
            file.write(f"\n{signature}".encode())

    @cached_property
    def _signatures(self) -> set[str]:
        try:
            return set((self._folder / _FILE).read_text("ascii", "replace").split())
        except OSError:
            return set()


class TrustPolicy:
    """Which files of a run may be acted on: those that this user signed, or that the caller trusts.

    `trust` is True for every file, False for none, or the SHA-256 digests of the trusted ones.
    """

    def __init__(self, folder: Path, trust: bool | Collection[str]) -> None:
        self._signatures = RunSignatures(folder)
        self._trust = trust
        self.digests: list[str] = []
        """The digest of all that was accepted so far."""

    def covers(self, file: Path, text: bytes) -> bool:
        return self._accept(text, self._signatures.is_signed(file, text))

    def covers_store(self, location: str | None) -> bool:
        return self._accept(ascii(location).encode(), self._signatures.is_store_signed(location))

    def _accept(self, text: bytes, is_signed: bool) -> bool:
        digest = sha256(text).hexdigest()
        is_trusted = self._trust if isinstance(self._trust, bool) else digest in self._trust
        accepted = is_signed or is_trusted
        if accepted:
            self.digests.append(digest)
        return accepted
