"""Decides which of the files that steps depend on go into the package, and says why the others do not."""

import bz2
import io
import os
import re
import tarfile
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from kale_ext.kubeflow.bundle.confidential_files import ConfidentialFiles
from kale_ext.kubeflow.bundle.file_discovery import FileDependency
from kale_ext.kubeflow.bundle.project_files import MAX_FILES
from kale_ext.model.diagnostic import Diagnostic, Severity
from kale_ext.model.errors import UsageError

_MAX_PACKED = 300_000
_MAX_PACKED_IF_LISTED = 1_000_000
_MAX_UNPACKED = 20_000_000
_MAX_STORED = 250_000_000
"""The limit if the files go to a store, as they are. Compiling holds them in memory."""
_MAX_NAMED = 3
_ELSEWHERE = "Put it on a volume or in the image, or have a step download it."
_SUPPLY = (
    "Give its secrets to the step with a 'secret:NAME:KEY:ENV' tag, or put the file on a volume. If all who "
    "see the pipeline may read the file, list its name in the 'files' setting."
)


class FileArchive:
    """The files that go into the package, with a diagnostic for each dependency that is left out."""

    def __init__(self, root: Path | None, confidential: ConfidentialFiles, is_stored: bool = False) -> None:
        """No file outside `root` is added. If `is_stored`, the files go to a store, not into the package."""
        self._is_stored = is_stored
        self.files: dict[str, Path] = {}
        """The accepted files, by the name under which a step looks for each."""
        self.diagnostics: list[Diagnostic] = []
        self._root = root and root.resolve()
        self._confidential = confidential
        self._refused: dict[str, str] = {}
        """By file that was left out, why, with the remedy."""
        self._withheld: set[str] = set()
        """Those of `_refused` that are confidential."""
        self._listed: set[str] = set()
        self._packed_bytes = {False: 0, True: 0}
        """The room in use, by whether the files were listed. Found and listed files have separate limits."""

    def add_listed(self, dependencies: list[FileDependency]) -> None:
        """Add the files of the patterns in the `files` setting, or raise UsageError.

        These may take more room than files that were found, and may be confidential. But a file with
        credentials in it must be asked for by its own name: whoever lists its folder may not know of it.
        """
        asked_for = {name for each in dependencies for name in each.files if _asks_for(each.subject, name)}
        for dependency in dependencies:
            reason = (
                self._why_no_room(dependency.files, listed=True) if dependency.files else "matches no file"
            )
            if reason:
                raise UsageError(f"'{dependency.subject}' in the 'files' setting {reason}.")
            others = {
                name: path for name, path in self._not_added(dependency).items() if name not in asked_for
            }
            self._withhold(dependency, others, self._confidential.by_content)
            self._accept(self._candidates(dependency), listed=True)

    def add(self, dependency: FileDependency) -> None:
        """Add files that were found: all or none, apart from the confidential ones."""
        if self._not_added(dependency).keys() <= self._refused.keys():
            return
        # A file outside the root is not even named in a message.
        new = self._candidates(dependency).items()
        within = {name: path for name, path in new if not os.path.isabs(name) and self._is_within(path)}
        self._withhold(dependency, within, self._confidential.by_marks)
        if not (rest := self._candidates(dependency)):
            return
        if reason := self._why_no_room(rest, listed=False):
            subject = (
                f"Your module '{dependency.subject}'" if dependency.is_code else f"'{dependency.subject}'"
            )
            self._refused |= dict.fromkeys(rest, f"'{dependency.subject}' {reason}. {_ELSEWHERE}")
            self._report(dependency, f"{subject} will not be in the pod: it {reason}.", _ELSEWHERE)
        else:
            self._withhold(dependency, rest, self._confidential.by_content)
            self._accept(self._candidates(dependency), listed=False)

    def missing_of(self, dependency: FileDependency) -> dict[str, str]:
        """The names or patterns of the dependency's files that are not in the archive, each with why.

        A file outside the root is not named: the notebook's own text for the dependency stands in its place.
        """
        by_reason: dict[str, set[str]] = {}
        for name, path in self._not_added(dependency).items():
            shown = name if self._is_within(path) else dependency.subject
            by_reason.setdefault(self._refused[name], set()).add(shown)
        return {name: reason for reason, names in by_reason.items() for name in _abbreviated(sorted(names))}

    def confidential_files(self) -> list[str]:
        """The files that the `files` setting has brought in, and that would else have been left out."""
        checks = self._confidential.by_marks, self._confidential.by_content
        return sorted(name for name in self._listed if any(check(name, self.files[name]) for check in checks))

    def _withhold(
        self, dependency: FileDependency, files: dict[str, Path], reason_for: Callable[[str, Path], str]
    ) -> None:
        """Leave out, and report, those of the files for which there is a reason."""
        by_reason: dict[str, list[str]] = {}
        for name, path in files.items():
            if reason := reason_for(name, path):
                by_reason.setdefault(reason, []).append(name)
        for reason, names in by_reason.items():
            self._withheld.update(names)
            self._refused |= dict.fromkeys(names, f"It {reason}. {_SUPPLY}")
            named = ", ".join(names[:_MAX_NAMED]) + (" and others" if len(names) > _MAX_NAMED else "")
            message = f"{named} will not be in the pod: it {reason}. A step that looks for it fails."
            self._report(dependency, message, _SUPPLY, is_confidential=True)

    def _candidates(self, dependency: FileDependency) -> dict[str, Path]:
        return {
            name: path for name, path in self._not_added(dependency).items() if name not in self._withheld
        }

    def _not_added(self, dependency: FileDependency) -> dict[str, Path]:
        return {name: path for name, path in dependency.files.items() if name not in self.files}

    def _is_within(self, path: Path) -> bool:
        return not self._root or path.resolve().is_relative_to(self._root)

    def _report(
        self, dependency: FileDependency, message: str, remedy: str, is_confidential: bool = False
    ) -> None:
        is_needed = is_confidential or dependency.is_certain or len(dependency.files) == 1
        severity: Severity = "warning" if is_needed else "note"
        self.diagnostics.append(
            Diagnostic("file-missing", severity, message, remedy, dependency.cell, dependency.line)
        )

    def _accept(self, files: dict[str, Path], listed: bool) -> None:
        self._packed_bytes[listed] += self._packed_size(files) if files else 0
        self.files |= files
        self._listed.update(files if listed else ())

    def _why_no_room(self, files: dict[str, Path], listed: bool) -> str:
        """Why the files cannot be packed, or "" if they can."""
        room = _MAX_STORED if self._is_stored else _MAX_PACKED_IF_LISTED if listed else _MAX_PACKED
        new = {name: path for name, path in files.items() if name not in self.files}
        if any(os.path.isabs(name) or name.count("../") > 3 for name in new):
            return "is outside the notebook's folder"
        if not all(map(self._is_within, new.values())):
            return "is outside the server's root folder"
        if len(new) > MAX_FILES:
            return f"has more than {MAX_FILES} files"
        try:
            size = sum(path.stat().st_size for path in new.values())
            packed = self._packed_size(new)
        except OSError as error:
            return f"cannot be read ({error.strerror})"
        if self._packed_bytes[listed] + packed <= room:
            return ""
        if self._is_stored:
            return (
                f"takes {size / 1000:,.0f} kB, and a pipeline's store is given {room // 1000:,} kB of files"
            )
        return (
            f"takes {size / 1000:,.0f} kB, and a package holds {room // 1000:,} kB of compressed files, "
            "unless it is submitted with --store"
        )

    def _packed_size(self, files: dict[str, Path]) -> int:
        """The room that the files take. Raises OSError if one cannot be read."""
        size = sum(path.stat().st_size for path in files.values())
        if not self._is_stored:
            return len(archive_of(files.items())) if size <= _MAX_UNPACKED else size
        for path in filter(Path.is_file, files.values()):
            path.open("rb").close()
        return size


def _asks_for(pattern: str, name: str) -> bool:
    """Whether a pattern in the `files` setting has the file's own name, or a part of it as `*.ini` does."""
    last = os.path.basename(pattern)
    return bool(re.search(r"\w", last)) and fnmatchcase(os.path.basename(name), last)


def _abbreviated(names: list[str]) -> list[str]:
    """The file names if they are few, and otherwise a few patterns that cover them all."""
    if len(names) <= _MAX_NAMED:
        return names
    folder = os.path.commonpath(names)
    suffixes = sorted({os.path.splitext(name)[1] for name in names})
    if len(suffixes) > _MAX_NAMED:
        return [os.path.join(folder, "*")]
    return [os.path.join(folder, f"*{suffix}") for suffix in suffixes]


def archive_of(files: Iterable[tuple[str, Path]], with_times: bool = False, is_stored: bool = False) -> bytes:
    """A tar file of the files, each under its given name. It is compressed unless it `is_stored`.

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
    return buffer.getvalue() if is_stored else bz2.compress(buffer.getvalue())
