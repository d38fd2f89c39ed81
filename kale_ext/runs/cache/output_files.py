"""Keeps a copy of the files that a part wrote, and puts them back when the part is taken from the cache.

If an entry's inputs all hold, running its part would write the same files again. So the part need not run
just because a later step overwrote one of them, or the user deleted it.
"""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from kale_ext.masking.secrets import Secrets
from kale_ext.model.cache import CacheEntry
from kale_ext.model.manifest import Manifest
from kale_ext.model.traces import Traces
from kale_ext.store.masked_logs import file_holds_secret
from kale_ext.util.atomic_write import temporary_name
from kale_ext.util.file_state import ABSENT, content_digest, holds, state_of
from kale_ext.util.file_times import renew_times

_FOLDER = "kind folder"
_MAX_FREE_BYTES = 4 << 20
"""So much is kept however quick the part was."""
_MAX_BYTES_PER_SECOND = 16 << 20
"""And so much more for each second of its code, so that copying takes a few percent of that time."""
_FILE_OVERHEAD_BYTES = 64 << 10
"""What creating a file costs, in bytes that could be copied in that time."""


def keep_copies(manifest: Manifest, folder: Path, secrets: Secrets, entry_folder: Path) -> dict[str, int]:
    """Copy a part's outputs into its entry, the smallest first. Returns `CacheEntry.restorable`.

    A file that may hold a secret is not copied, so its part runs again if the file is lost.
    """
    traces = manifest.traces
    if not traces or traces.edited_files or manifest.has_secret:
        return {}
    modes: dict[str, int] = {}
    written = set(traces.written_in_order)
    files: list[tuple[int, str, int]] = []
    for name, state in traces.output_files.items():
        with suppress(OSError):
            if state == ABSENT and name in traces.input_files:
                modes[name] = 0
            elif state == _FOLDER:
                modes[name] = (folder / name).stat().st_mode
            elif content_digest(state):
                status = (folder / name).lstat()
                # A hard link would be lost, and so would a time that the part has set, as `copy2` does.
                if name in written and status.st_nlink == 1:
                    files.append((status.st_size, name, status.st_mode))
    budget = _MAX_FREE_BYTES + _MAX_BYTES_PER_SECOND * manifest.code_seconds
    for size, name, mode in sorted(files):
        budget -= size + _FILE_OVERHEAD_BYTES
        if budget < 0:
            break
        with suppress(OSError):
            if not file_holds_secret(folder / name, secrets):
                shutil.copyfile(folder / name, _copy_of(traces.output_files[name], entry_folder))
                modes[name] = mode
    return modes


def can_restore(entry: CacheEntry, name: str, folder: Path) -> bool:
    """Whether putting an output back would do what the part's own write does."""
    if name not in entry.restorable:
        return False
    path, mode = folder / name, entry.restorable[name]
    try:
        status = path.lstat()
    except FileNotFoundError:
        return os.access(path.parent, os.W_OK) or os.path.dirname(name) in entry.restorable
    except OSError:
        return False
    if entry.manifest.traces and name in entry.manifest.traces.probed_outputs:
        return False
    # A write keeps a file's mode, owner and other names, and a replacement does not.
    is_plain = stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and _is_own(status)
    may_write = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
    return is_plain and may_write and mode in (0, status.st_mode)


def outputs_to_restore(entry: CacheEntry, folder: Path) -> list[str]:
    """The outputs that are not as the entry has them, each folder before what is in it."""
    outputs = entry.manifest.traces.output_files if entry.manifest.traces else {}
    return sorted(name for name in entry.restorable if not holds(outputs[name], folder / name))


class Restoration:
    """The outputs of one cached part that were put back. It is undone if the part must run after all."""

    def __init__(self, entry: CacheEntry, folder: Path, entry_folder: Path, backups: Path) -> None:
        """`backups` is a folder for the part's inputs that are overwritten."""
        self._traces = entry.manifest.traces or Traces()
        self._modes = entry.restorable
        self._folder = folder
        self._entry_folder = entry_folder
        self._backups = backups
        self._undo: dict[str, Path | None] = {}
        """By path, the backup of what was there; None if nothing was."""

    def restore(self, names: list[str]) -> None:
        """Put these outputs back. Raises OSError, after undoing, if a copy is gone or damaged."""
        try:
            for name in names:
                self._restore(name, self._folder / name, self._traces.output_files[name])
        except OSError:
            self.undo()
            raise
        renew_times([str(self._folder / name) for name in self._traces.renewable_outputs()])

    def _restore(self, name: str, path: Path, state: str) -> None:
        if not os.path.lexists(path):
            self._undo[name] = None
        elif name in self._traces.input_files:
            self._undo[name] = Path(shutil.copy2(path, self._backups / f"overwritten-{len(self._undo)}"))
        if state == ABSENT:
            path.unlink()
        elif state == _FOLDER:
            path.mkdir()
            path.chmod(stat.S_IMODE(self._modes[name]))
        else:
            draft = path.with_name(temporary_name())
            try:
                shutil.copyfile(_copy_of(state, self._entry_folder), draft)
                if content_digest(state_of(str(draft), "content")) != content_digest(state):
                    raise OSError(f"the copy of {name} is damaged")
                draft.chmod(stat.S_IMODE(self._modes[name]))
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def undo(self) -> None:
        """Give the part the inputs that it had before, unless they have been changed again since."""
        while self._undo:
            name, backup = self._undo.popitem()
            path = self._folder / name
            if not holds(self._traces.output_files[name], path):
                continue
            if backup:
                shutil.copy2(backup, path)
            elif path.is_dir():
                with suppress(OSError):  # Another step has put something in it.
                    path.rmdir()
            else:
                path.unlink()


def _copy_of(state: str, entry_folder: Path) -> Path:
    return entry_folder / f"output-{content_digest(state)}"


def _is_own(status: os.stat_result) -> bool:
    return not hasattr(os, "getuid") or status.st_uid == os.getuid()
