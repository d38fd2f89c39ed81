"""The files and folders that one part found, and those that it left."""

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
    """All paths are absolute."""

    def __init__(self, store: tuple[str, ...], on_use: Callable[[], None]) -> None:
        self._on_use = on_use
        self._found: dict[str, dict[Aspect, str]] = {}
        self._made: dict[str, Aspect] = {}
        self._logs: set[str] = set()
        self._glanced_at: set[str] = set()
        self._suspects: dict[str, str] = {}
        self._private: tuple[str, ...] = store
        self._temporary: list[str] = []

    def _counts(self, path: str) -> bool:
        is_private = path.startswith(self._private) or _NO_DATA.search(path) or _HOUSEKEEPING.search(path)
        return not is_private and not is_installed(path)

    def read(self, path: str, aspect: Aspect, glance: bool = False) -> None:
        """A library glances at a file before it overwrites it, and that does not make it an input."""
        made = self._made.get(path)
        # `makedirs(exist_ok=True)` makes a folder that may be full already.
        is_own_work = made is not None and aspect != "listing" and (made, aspect) != ("kind", "tree")
        if is_own_work or not self._counts(path):
            return
        if not glance:
            self._on_use()
            self._glanced_at.discard(path)
        elif path not in self._found:
            self._glanced_at.add(path)
        if aspect not in self._found.setdefault(path, {}):
            self._found[path][aspect] = state_of(path, aspect)

    def write(self, path: str, aspect: Aspect = "content") -> None:
        if self._counts(path):
            self._on_use()
            if path in self._glanced_at:
                self._found.pop(path, None)
            self._made[path] = aspect

    def change(self, path: str, how: Literal["append", "remove"]) -> None:
        self.read(path, "content" if how == "append" else "kind")
        self.write(path)

    def has_listed(self) -> bool:
        return any("listing" in states for states in self._found.values())

    def changed_in_place(self) -> list[str]:
        before = {path: self._found.get(path, {}).get("content") for path in self._made}
        return [path for path, state in before.items() if state and not holds(state, path)]

    def keep_log(self, path: str) -> None:
        """What `logging` writes has times in it, and is no result. It only has to be there."""
        if self._counts(path) and path not in self._made:
            self._logs.add(path)

    def make_folder(self, path: str) -> None:
        if path not in self._made:
            self.write(path, "kind")

    def suspect(self, path: str, may_be_missing: bool) -> None:
        """Code that cannot be watched may be about to read or write it."""
        if self._counts(path) and path not in self._suspects:
            is_file = os.path.isfile(path)
            if is_file or (may_be_missing and not os.path.exists(path)):
                self._suspects[path] = f"{state_of(path, 'stat')};{state_of(path, 'content')}"

    def make_temporary(self, path: str, by_user: bool) -> None:
        if by_user:
            self._temporary.append(path)
        else:
            self._private += (path,)

    def finish(self) -> tuple[dict[str, str], dict[str, str], str]:
        """What was found, what is left, and any reason why that is not enough to go by."""
        found = {
            path: ";".join(dict.fromkeys(states.values())) for path, states in self._found.items() if states
        }
        for path in self._logs - found.keys():
            self._made.setdefault(path, "kind")
        for path, before in self._suspects.items():
            if path not in self._made and not holds(before.partition(";")[0], path):
                self._made[path] = "content"
            elif path not in self._made:
                found.setdefault(path, before.partition(";")[2])
        left = {path: state_of(path, aspect) for path, aspect in self._made.items()}
        for path in filter(lambda path: path.startswith(tuple(self._temporary)), [*found, *left]):
            found.pop(path, None)
            left.pop(path, None)
        doubt = "leaves a temporary file or folder" if any(map(os.path.exists, self._temporary)) else ""
        if stream := next((path for path, state in found.items() if NOT_A_FILE in state.split(";")), None):
            doubt = f"reads {stream}, which is not a plain file"
        return found, {path: ABSENT if state == NOT_A_FILE else state for path, state in left.items()}, doubt
