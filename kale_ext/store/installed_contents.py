"""Recognises a package that has been installed anew, whose files have other times and the same content.

A worker knows installed files by their sizes and times, which is quick. The digest of their content is taken
once for each such state, and kept in the store.
"""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from kale_ext.store.blobs import digest_of
from kale_ext.store.trust.signing import is_signed_json, signed_json
from kale_ext.util.atomic_write import write_atomically
from kale_ext.util.installed_files import names_in, packed_state_holds, present_state, stamp_of
from kale_ext.util.xxh import xxh3_128

_FILE = "installed.json"
_SUBJECT = "installed contents"
_MAX_STATES = 3000
_BUILD_ID = re.compile(rb"\x7fELF.{0,4096}?\x04\0\0\0.\0\0\0\x03\0\0\0GNU\0", re.DOTALL)
"""The start of a shared library in which the linker has put a digest of the whole file."""
_LARGE_LIBRARY_BYTES = 16 << 20
"""A larger library is known by that start and its size. Those of CUDA have gigabytes."""


class InstalledContents:
    """The digest of the content of each packed state of `util/installed_files.py` that a store has seen."""

    def __init__(self, store: Path) -> None:
        self._file = store / _FILE
        self._new: dict[str, str] = {}
        self._of_files: dict[tuple[str, str], bytes] = {}
        self._present: dict[tuple[str, str], str] = {}

    @cached_property
    def _digests(self) -> dict[str, str]:
        return self._read()

    def _read(self) -> dict[str, str]:
        with suppress(OSError, ValueError, LookupError):
            if is_signed_json(_SUBJECT, text := self._file.read_bytes()):
                return dict(json.loads(text)["digests"])
        return {}

    def note(self, installed_files: Mapping[str, str]) -> None:
        """Take the digests for these states, by their packages' folders, unless they are known."""
        for folder, state in installed_files.items():
            self._content_of(folder, state)

    def renewed(self, folder: str, state: str) -> str:
        """The state that the files have now, if their content is that of `state`. Else `state` itself."""
        if packed_state_holds(folder, state) or not (then := self._digests.get(_key_of(state))):
            return state
        if (folder, state) not in self._present:
            now = present_state(folder, state)
            self._present[folder, state] = now if self._content_of(folder, now) == then else state
        return self._present[folder, state]

    def save(self) -> None:
        """Add the new digests to the store. If that fails, only time is lost."""
        if self._new:
            digests = dict(list((self._read() | self._new).items())[-_MAX_STATES:])
            self._new = {}
            with suppress(OSError):
                write_atomically(self._file, signed_json(_SUBJECT, {"digests": digests}))

    def _content_of(self, folder: str, state: str) -> str | None:
        """The digest of the files' content. None if that is unknown, and the files have left this state."""
        key = _key_of(state)
        if key not in self._digests:
            with suppress(OSError):
                files = b"".join(self._of_file(f"{folder}{os.sep}{name}") for name in names_in(state))
                if present_state(folder, state) == state:
                    self._digests[key] = self._new[key] = digest_of(files)
        return self._digests.get(key)

    def _of_file(self, path: str) -> bytes:
        stamp = stamp_of(path)
        if (path, stamp) not in self._of_files:
            hasher = xxh3_128()
            if os.path.isfile(path):
                with open(path, "rb", buffering=0) as file:
                    hasher.update(block := file.read(1 << 18))
                    if _BUILD_ID.match(block) and (size := os.path.getsize(path)) > _LARGE_LIBRARY_BYTES:
                        hasher.update(b"%d" % size)
                    else:
                        while block := file.read(1 << 18):
                            hasher.update(block)
            else:
                hasher.update(os.fsencode(f"\0{stamp}"))
            self._of_files[path, stamp] = hasher.digest()
        return self._of_files[path, stamp]


def _key_of(state: str) -> str:
    return digest_of(state.encode())
