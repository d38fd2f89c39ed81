"""The files and folders that one part read, and those that it wrote, with their states for the cache."""

import os
import re
from collections.abc import Callable
from typing import Literal

from kale_ext.util.file_state import ABSENT, NOT_A_FILE, Aspect, holds, state_of
from kale_ext.worker.tracing.sources import is_installed

_NO_DATA = re.compile(
    r"^/(proc|sys|dev(?!/shm/))(/|$)|^/dev/shm/(psm_|sem\.|joblib_|torch_|__KMP)"
    r"|[/\\](__pycache__|\.kale)([/\\]|$)|[/\\]<[^/\\]*$"
)
# What libraries keep for themselves, and make again when it is gone
_HOUSEKEEPING = re.compile(r"[/\\](\.ipython|\.matplotlib|(\.cache|\.config)[/\\](matplotlib|fontconfig))\b")


class FileAccess:
    """Collects one part's uses of the disk. All paths are absolute.

    Paths under `store` are ours and do not count. `on_use` is called for each use that does.
    """

    def __init__(self, store: tuple[str, ...], on_use: Callable[[], None]) -> None:
        self._on_use = on_use
        self._read: dict[str, dict[Aspect, str]] = {}
        """For each path, the state of each aspect when the part first looked at it."""
        self._written: dict[str, Aspect] = {}
        self._logs: set[str] = set()
        self._only_probed: set[str] = set()
        self._candidates: dict[str, str] = {}
        """The state of each path that native code may use, from before the part ran."""
        self._private: tuple[str, ...] = store
        self._temporary: list[str] = []

    def _is_tracked(self, path: str) -> bool:
        is_private = path.startswith(self._private) or _NO_DATA.search(path) or _HOUSEKEEPING.search(path)
        return not is_private and not is_installed(path)

    def read(self, path: str, aspect: Aspect, probe: bool = False) -> None:
        """Note the state of a path that the part depends on, unless the part made it.

        A `probe` is a library's look at a file. If the file is then overwritten, it was no input.
        """
        written = self._written.get(path)
        # `makedirs(exist_ok=True)` makes a folder that may be full already.
        is_own_work = written is not None and aspect != "listing" and (written, aspect) != ("kind", "tree")
        if is_own_work or not self._is_tracked(path):
            return
        if not probe:
            self._on_use()
            self._only_probed.discard(path)
        elif path not in self._read:
            self._only_probed.add(path)
        if aspect not in self._read.setdefault(path, {}):
            self._read[path][aspect] = state_of(path, aspect)

    def write(self, path: str, aspect: Aspect = "content") -> None:
        """Note a path that the part writes. Its state is taken at the end."""
        if self._is_tracked(path):
            self._on_use()
            if path in self._only_probed:
                self._read.pop(path, None)
            self._written[path] = aspect

    def change(self, path: str, how: Literal["append", "remove"]) -> None:
        """Note a write whose result depends on what was there before."""
        self.read(path, "content" if how == "append" else "kind")
        self.write(path)

    def has_listed(self) -> bool:
        """Whether the part has listed any folder."""
        return any("listing" in states for states in self._read.values())

    def changed_in_place(self) -> list[str]:
        """The files that the part read, and then gave another content."""
        before = {path: self._read.get(path, {}).get("content") for path in self._written}
        return [path for path, state in before.items() if state and not holds(state, path)]

    def write_log(self, path: str) -> None:
        """Note a file that `logging` writes. It has times in it and is no result, so it only has to exist."""
        if self._is_tracked(path) and path not in self._written:
            self._logs.add(path)

    def make_folder(self, path: str) -> None:
        if path not in self._written:
            self.write(path, "kind")

    def watch_candidate(self, path: str, may_be_missing: bool) -> None:
        """Note the state of a path that code that cannot be watched may be about to read or write."""
        if self._is_tracked(path) and path not in self._candidates:
            is_file = os.path.isfile(path)
            if is_file or (may_be_missing and not os.path.exists(path)):
                self._candidates[path] = f"{state_of(path, 'stat')};{state_of(path, 'content')}"

    def make_temporary(self, path: str, by_user: bool) -> None:
        """Note a temporary file or folder. It is not tracked, and only the user's must be gone at the end."""
        if by_user:
            self._temporary.append(path)
        else:
            self._private += (path,)

    def finish(self) -> tuple[dict[str, str], dict[str, str], str]:
        """The states of the paths read and of those written, and any reason why the part is uncacheable."""
        read = {
            path: ";".join(dict.fromkeys(states.values())) for path, states in self._read.items() if states
        }
        for path in self._logs - read.keys():
            self._written.setdefault(path, "kind")
        for path, before in self._candidates.items():
            if path in self._written:
                continue
            stat, _, content = before.partition(";")
            if holds(stat, path):
                read.setdefault(path, content)
            else:
                self._written[path] = "content"
        written = {path: state_of(path, aspect) for path, aspect in self._written.items()}
        temporary = tuple(self._temporary)
        for path in [*read, *written]:
            if path.startswith(temporary):
                read.pop(path, None)
                written.pop(path, None)
        reason = "leaves a temporary file or folder" if any(map(os.path.exists, self._temporary)) else ""
        if stream := next((path for path, state in read.items() if NOT_A_FILE in state.split(";")), None):
            reason = f"reads {stream}, which is not a plain file"
        return (
            read,
            {path: ABSENT if state == NOT_A_FILE else state for path, state in written.items()},
            reason,
        )
