"""Decides which of the files that steps depend on go into the package, and says why the others do not."""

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
    """The files that go into the package, with a diagnostic for each dependency that is left out."""

    def __init__(self, root: Path | None) -> None:
        """No file outside `root` is added."""
        self.files: dict[str, Path] = {}
        """The accepted files, by the name under which a step looks for each."""
        self.diagnostics: list[Diagnostic] = []
        self._root = root and root.resolve()
        self._refused: set[str] = set()
        self._packed_bytes = {False: 0, True: 0}
        """The room in use, by whether the files were listed. Found and listed files have separate limits."""

    def add_listed(self, dependency: FileDependency) -> None:
        """Add the files of a pattern in the `files` setting, or raise UsageError.

        These may take more room than files that were found, and may look like credentials.
        """
        reason = self._try_to_reserve(dependency, listed=True) if dependency.files else "matches no file"
        if reason:
            raise UsageError(f"'{dependency.subject}' in the 'files' setting {reason}.")
        self.files |= dependency.files

    def add(self, dependency: FileDependency) -> None:
        """Add files that were found: all or none, apart from those that may hold credentials."""
        new = self._not_added(dependency)
        if new.keys() <= self._refused:
            return
        # A file outside the root is not even named in a message.
        within = (name for name, path in new.items() if not os.path.isabs(name) and self._is_within(path))
        confidential = [name for name in within if _CONFIDENTIAL.search(name)]
        if confidential:
            named = ", ".join(confidential[:_MAX_NAMED])
            if len(confidential) > _MAX_NAMED:
                named += " and others"
            reason = "may hold credentials, which anyone who sees the pipeline could read"
            remedy = "Use a 'secret:NAME:KEY:ENV' tag. If it holds none, list it in the 'files' setting."
            self._refuse(dependency, confidential, f"{named} will not be in the pod: it {reason}.", remedy)
        rest = {name: path for name, path in new.items() if name not in confidential}
        if not rest:
            return
        if reason := self._try_to_reserve(replace(dependency, files=rest), listed=False):
            subject = (
                f"Your module '{dependency.subject}'" if dependency.is_code else f"'{dependency.subject}'"
            )
            self._refuse(dependency, rest, f"{subject} will not be in the pod: it {reason}.", _ELSEWHERE)
        else:
            self.files |= rest

    def missing_of(self, dependency: FileDependency) -> list[str]:
        """The names of the dependency's files that are not in the archive.

        A file outside the root is not named: the notebook's own text for the dependency stands in its place.
        """
        missing = self._not_added(dependency).items()
        return sorted({name if self._is_within(path) else dependency.subject for name, path in missing})

    def _not_added(self, dependency: FileDependency) -> dict[str, Path]:
        return {name: path for name, path in dependency.files.items() if name not in self.files}

    def _is_within(self, path: Path) -> bool:
        return not self._root or path.resolve().is_relative_to(self._root)

    def _refuse(self, dependency: FileDependency, names: Iterable[str], message: str, remedy: str) -> None:
        self._refused.update(names)
        severity: Severity = "warning" if dependency.is_certain or len(dependency.files) == 1 else "note"
        self.diagnostics.append(
            Diagnostic("file-missing", severity, message, remedy, dependency.cell, dependency.line)
        )

    def _try_to_reserve(self, dependency: FileDependency, listed: bool) -> str:
        """Reserve room for the files and return "", or return why they cannot be packed."""
        room = _MAX_PACKED_IF_LISTED if listed else _MAX_PACKED
        new = self._not_added(dependency)
        if any(os.path.isabs(name) or name.count("../") > 3 for name in new):
            return "is outside the notebook's folder"
        if not all(map(self._is_within, new.values())):
            return "is outside the server's root folder"
        if len(new) > MAX_FILES:
            return f"has more than {MAX_FILES} files"
        try:
            size = sum(path.stat().st_size for path in new.values())
            packed = len(archive_of(new.items())) if size <= _MAX_UNPACKED else size
        except OSError as error:
            return f"cannot be read ({error.strerror})"
        if self._packed_bytes[listed] + packed > room:
            return f"takes {size / 1000:,.0f} kB, and a package holds {room // 1000:,} kB of compressed files"
        self._packed_bytes[listed] += packed
        return ""


def abbreviated(names: list[str]) -> list[str]:
    """The file names if they are few, and otherwise a few patterns that cover them all."""
    if len(names) <= _MAX_NAMED:
        return names
    folder = os.path.commonpath(names)
    suffixes = sorted({os.path.splitext(name)[1] for name in names})
    if len(suffixes) > _MAX_NAMED:
        return [os.path.join(folder, "*")]
    return [os.path.join(folder, f"*{suffix}") for suffix in suffixes]


def archive_of(files: Iterable[tuple[str, Path]], with_times: bool = False) -> bytes:
    """A .tar.bz2 of the files, each under its given name.

    It has no owners and by default no times, so that the same files give the same bytes.
    """
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, path in sorted(files):
            content = b"" if path.is_dir() else path.read_bytes()
            entry = tarfile.TarInfo(name)
            entry.type = tarfile.DIRTYPE if path.is_dir() else tarfile.REGTYPE
            entry.mtime = path.stat().st_mtime if with_times else 0
            entry.size = len(content)
            entry.mode = 0o755 if path.stat().st_mode & 0o100 else 0o644
            archive.addfile(entry, io.BytesIO(content))
    return bz2.compress(buffer.getvalue())
