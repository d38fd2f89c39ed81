"""Which of the wanted files travel in the package, and why the others do not."""

import bz2
import io
import os
import re
import tarfile
from collections.abc import Iterable
from pathlib import Path

from kale_ext.kubeflow.wants import MOST_FILES, Want
from kale_ext.model.diagnostic import Diagnostic, Severity
from kale_ext.model.errors import UsageError

_MOST_PACKED = 300_000
_MOST_PACKED_IF_LISTED = 1_000_000
_MOST_UNPACKED = 20_000_000
_CONFIDENTIAL = re.compile(
    r"(^|/)(\.[^./][^/]*(/|$)|id_(rsa|dsa|ecdsa|ed25519)|kaggle\.json$|kubeconfig|[^/]*service.?account)"
    r"|(^|[/_.-])(secrets?|credentials?|passwords?|(api|access|private).?keys?|token)([_.-][^/]*)?$"
    r"|\.(pem|key|p12|pfx|jks|env)$",
    re.IGNORECASE,
)
_ELSEWHERE = "Put it on a volume or in the image, or have a step download it."


class Luggage:
    def __init__(self, root: Path | None) -> None:
        """No file outside `root` is taken."""
        self.carried: dict[str, Path] = {}
        self.diagnostics: list[Diagnostic] = []
        self._root, self._refused = root and root.resolve(), set[str]()
        self._packed = {False: 0, True: 0}
        """Those that were found, and those that were listed, each have room of their own."""

    def take_listed(self, want: Want) -> None:
        """From the `files` setting, which may take more room, and may name anything."""
        reason = self._refusal(want, listed=True) if want.files else "matches no file"
        if reason:
            raise UsageError(f"'{want.subject}' in the 'files' setting {reason}.")
        self.carried |= want.files

    def take(self, want: Want) -> bool:
        if want.files.keys() <= self.carried.keys():
            return True
        if want.files.keys() <= self._refused:
            return False
        if not (reason := self._refusal(want, listed=False)):
            self.carried |= want.files
            return True
        self._refused.update(want.files)
        severity: Severity = "warning" if want.is_sure or len(want.files) == 1 else "note"
        remedy = _ELSEWHERE
        if "credentials" in reason:
            remedy = "Use a 'secret:NAME:KEY:ENV' tag. If it holds none, list it in the 'files' setting."
        message = (
            f"{'Your module ' if want.is_code else ''}'{want.subject}' will not be in the pod: it {reason}."
        )
        self.diagnostics.append(Diagnostic("file-missing", severity, message, remedy, want.cell, want.line))
        return False

    def _refusal(self, want: Want, listed: bool) -> str:
        room = _MOST_PACKED_IF_LISTED if listed else _MOST_PACKED
        fresh = {name: path for name, path in want.files.items() if name not in self.carried}
        if any(os.path.isabs(name) or name.count("../") > 3 for name in fresh):
            return "is outside the notebook's folder"
        if self._root and not all(path.resolve().is_relative_to(self._root) for path in fresh.values()):
            return "is outside the server's root folder"
        if not listed and any(_CONFIDENTIAL.search(name) for name in fresh):
            return "may hold credentials, which anyone who sees the pipeline could read"
        if len(fresh) > MOST_FILES:
            return f"has more than {MOST_FILES} files"
        try:
            size = sum(path.stat().st_size for path in fresh.values())
            packed = len(archive_of(fresh.items())) if size <= _MOST_UNPACKED else size
        except OSError as error:
            return f"cannot be read ({error.strerror})"
        if self._packed[listed] + packed > room:
            return f"takes {size / 1000:,.0f} kB, and a package holds {room // 1000:,} kB of compressed files"
        self._packed[listed] += packed
        return ""


def archive_of(files: Iterable[tuple[str, Path]]) -> bytes:
    """Without times and owners, so the same files give the same bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, path in sorted(files):
            entry, content = tarfile.TarInfo(name), path.read_bytes()
            entry.size, entry.mode = len(content), 0o755 if path.stat().st_mode & 0o100 else 0o644
            archive.addfile(entry, io.BytesIO(content))
    return bz2.compress(buffer.getvalue())
