"""Which of the wanted files travel in the package, and why the others do not."""

import bz2
import io
import os
import re
import tarfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from kale_ext.kubeflow.bundle.file_discovery import FileDependency
from kale_ext.kubeflow.bundle.project_files import MAX_FILES
from kale_ext.model.diagnostic import Diagnostic, Severity
from kale_ext.model.errors import UsageError

_MAX_PACKED = 300_000
_MAX_PACKED_IF_LISTED = 1_000_000
_MAX_UNPACKED = 20_000_000
_CONFIDENTIAL = re.compile(
    r"(^|/)(\.[^./]|id_(rsa|dsa|ecdsa|ed25519)|kaggle\.json$|kubeconfig|[^/]*service.?account)"
    r"|(^|[/_.-])(secrets?|credentials?|passw(or)?ds?|(api|access|private).?keys?|tokens?(?!.*\.py$))([/_.-]|$)"
    r"|\.(pem|key|p12|pfx|jks|env)$",
    re.IGNORECASE,
)
_MAX_NAMED = 3
_ELSEWHERE = "Put it on a volume or in the image, or have a step download it."


class FileArchive:
    def __init__(self, root: Path | None) -> None:
        """No file outside `root` is taken."""
        self.carried: dict[str, Path] = {}
        self.diagnostics: list[Diagnostic] = []
        self._root, self._refused = root and root.resolve(), set[str]()
        self._packed = {False: 0, True: 0}
        """Those that were found, and those that were listed, each have room of their own."""

    def take_listed(self, want: FileDependency) -> None:
        """From the `files` setting, which may take more room, and may name anything."""
        reason = self._refusal(want, listed=True) if want.files else "matches no file"
        if reason:
            raise UsageError(f"'{want.subject}' in the 'files' setting {reason}.")
        self.carried |= want.files

    def take(self, want: FileDependency) -> None:
        fresh = {name: path for name, path in want.files.items() if name not in self.carried}
        if fresh.keys() <= self._refused:
            return
        # What lies outside the root is not even named.
        near = (name for name, path in fresh.items() if not os.path.isabs(name) and self._is_within(path))
        if secret := [name for name in near if _CONFIDENTIAL.search(name)]:
            named = ", ".join(secret[:_MAX_NAMED]) + (" and others" if len(secret) > _MAX_NAMED else "")
            reason = "may hold credentials, which anyone who sees the pipeline could read"
            remedy = "Use a 'secret:NAME:KEY:ENV' tag. If it holds none, list it in the 'files' setting."
            self._leave(want, secret, f"{named} will not be in the pod: it {reason}.", remedy)
        rest = replace(want, files={name: path for name, path in fresh.items() if name not in secret})
        if rest.files and (reason := self._refusal(rest, listed=False)):
            subject = f"{'Your module ' if want.is_code else ''}'{want.subject}'"
            self._leave(want, rest.files, f"{subject} will not be in the pod: it {reason}.", _ELSEWHERE)
        else:
            self.carried |= rest.files

    def left_of(self, want: FileDependency) -> list[str]:
        """What lies outside the root goes by the words that the notebook has for it."""
        left = {name: path for name, path in want.files.items() if name not in self.carried}
        return sorted({name if self._is_within(path) else want.subject for name, path in left.items()})

    def _is_within(self, path: Path) -> bool:
        return not self._root or path.resolve().is_relative_to(self._root)

    def _leave(self, want: FileDependency, names: Iterable[str], message: str, remedy: str) -> None:
        self._refused.update(names)
        severity: Severity = "warning" if want.is_sure or len(want.files) == 1 else "note"
        self.diagnostics.append(Diagnostic("file-missing", severity, message, remedy, want.cell, want.line))

    def _refusal(self, want: FileDependency, listed: bool) -> str:
        room = _MAX_PACKED_IF_LISTED if listed else _MAX_PACKED
        fresh = {name: path for name, path in want.files.items() if name not in self.carried}
        if any(os.path.isabs(name) or name.count("../") > 3 for name in fresh):
            return "is outside the notebook's folder"
        if not all(map(self._is_within, fresh.values())):
            return "is outside the server's root folder"
        if len(fresh) > MAX_FILES:
            return f"has more than {MAX_FILES} files"
        try:
            size = sum(path.stat().st_size for path in fresh.values())
            packed = len(archive_of(fresh.items())) if size <= _MAX_UNPACKED else size
        except OSError as error:
            return f"cannot be read ({error.strerror})"
        if self._packed[listed] + packed > room:
            return f"takes {size / 1000:,.0f} kB, and a package holds {room // 1000:,} kB of compressed files"
        self._packed[listed] += packed
        return ""


def in_brief(names: list[str]) -> list[str]:
    """A few names, or patterns that cover them all."""
    if len(names) <= _MAX_NAMED:
        return names
    folder = os.path.commonpath(names)
    suffixes = sorted({os.path.splitext(name)[1] for name in names})
    return [
        os.path.join(folder, f"*{suffix}") for suffix in (suffixes if len(suffixes) <= _MAX_NAMED else [""])
    ]


def archive_of(files: Iterable[tuple[str, Path]], with_times: bool = False) -> bytes:
    """Without owners and, unless the notebook looks at them, times: the same files give the same bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, path in sorted(files):
            entry, content = tarfile.TarInfo(name), b"" if path.is_dir() else path.read_bytes()
            entry.type = tarfile.DIRTYPE if path.is_dir() else tarfile.REGTYPE
            entry.mtime = path.stat().st_mtime if with_times else 0
            entry.size, entry.mode = len(content), 0o755 if path.stat().st_mode & 0o100 else 0o644
            archive.addfile(entry, io.BytesIO(content))
    return bz2.compress(buffer.getvalue())
