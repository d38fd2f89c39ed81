"""Carries files from pod to pod: one archive for each part that changed any, passed on by every task."""

import os
import shutil
import stat
import sys
import tarfile
from collections.abc import Iterable, Sequence
from hashlib import sha256
from pathlib import Path

from kale_ext.worker.pod.blob_transfer import link_or_copy
from kale_ext.worker.pod.file_checks import ABSENT
from kale_ext.worker.pod.upstream_results import UpstreamResult, UpstreamResults
from kale_ext.worker.pod.workdir import Workdir

_CARRIED = "carried-"
"""The start of the name of an archive of what was beside the notebook when it was compiled."""


class FileTransfer:
    """The file archives of one task: those in its inputs, and those in its output."""

    def __init__(self, folder: Workdir, inputs: Sequence[Path], output: Path) -> None:
        self._folder = folder
        self._own = output / "files"
        self._received = {path.name: path for given in inputs for path in given.glob("files/*")}
        for archive in filter(Path.is_file, inputs):
            self._received[f"{_CARRIED}{sha256(archive.read_bytes()).hexdigest()[:16]}.tar.bz2"] = archive
        self._unpacked: set[str] = set()

    def unpack_carried(self, folders: Iterable[str]) -> None:
        """Unpack the files that came with the compiled pipeline, and make the folders that the job writes
        into.
        """
        for archive in (path for name, path in sorted(self._received.items()) if name.startswith(_CARRIED)):
            self._extract(archive)
        for name in folders:
            self._folder.make_folder(self._path(name))

    def unpack_above(self, position: int, upstream: UpstreamResults) -> None:
        """Apply the file changes of the parts above, in notebook order: the last writer wins, as under Run
        All.
        """
        if not self._folder.base:
            return
        for result in upstream.in_order():
            if result.manifest.position < position and result.manifest.part not in self._unpacked:
                self._unpacked.add(result.manifest.part)
                for path in self._to_carry(name for name, state in result.files.items() if state == ABSENT):
                    _remove(path)
                if archive := self._received.get(_name(result)):
                    self._extract(archive)

    def pack(self, result: UpstreamResult) -> None:
        """Put the files that a part changed into an archive in the output."""
        self._unpacked.add(result.manifest.part)
        there = (name for name, state in sorted(result.files.items()) if state != ABSENT)
        paths = self._to_carry(there) if self._folder.base else []
        if paths:
            self._own.mkdir(exist_ok=True)
            with tarfile.open(self._own / _name(result), "w") as archive:
                for path in paths:
                    self._add(path, archive)

    def pass_on(self) -> None:
        """Put the received archives into the output."""
        for name, path in self._received.items():
            self._own.mkdir(exist_ok=True)
            link_or_copy(path, self._own / name)

    def _path(self, name: str) -> Path:
        return Path(os.path.normpath(self._folder.path / name))

    def _to_carry(self, names: Iterable[str]) -> list[Path]:
        """The paths of the files that are not on a volume."""
        return [path for path in map(self._path, names) if not self._folder.is_on_volume(path.parent)]

    def _add(self, path: Path, archive: tarfile.TarFile) -> None:
        # A file that was written through a link to the image's copy is carried as a file.
        is_own_link = path.is_symlink() and (not path.is_file() or path.resolve().is_relative_to(self._base))
        seen = path.lstat() if is_own_link else path.stat()
        entry = tarfile.TarInfo(os.path.relpath(path, self._folder.path))
        entry.mode, entry.mtime = stat.S_IMODE(seen.st_mode), seen.st_mtime
        if stat.S_ISREG(seen.st_mode):
            entry.size = seen.st_size
            with path.open("rb") as content:
                archive.addfile(entry, content)
        elif is_own_link or path.is_dir():
            entry.type = tarfile.SYMTYPE if is_own_link else tarfile.DIRTYPE
            entry.linkname = os.readlink(path) if is_own_link else ""
            archive.addfile(entry)

    @property
    def _base(self) -> Path:
        return self._folder.base or self._folder.path

    def _extract(self, file: Path) -> None:
        with tarfile.open(file) as archive:
            for entry in archive:
                path = self._path(entry.name)
                try:
                    self._place(entry, archive, path)
                except OSError as error:
                    sys.exit(f"The file {path} cannot be brought into this pod: {error.strerror}.")

    def _place(self, entry: tarfile.TarInfo, archive: tarfile.TarFile, path: Path) -> None:
        self._folder.make_folder(path if entry.isdir() else path.parent)
        if entry.isdir() or self._folder.is_on_volume(path.parent):
            return
        _remove(path)
        if entry.issym():
            path.symlink_to(entry.linkname)
        elif content := archive.extractfile(entry):
            with path.open("wb") as copy:
                shutil.copyfileobj(content, copy)
            path.chmod(entry.mode)
            if entry.mtime:  # Carried files have none, so that a package does not depend on it.
                os.utime(path, (entry.mtime, entry.mtime))


def _name(result: UpstreamResult) -> str:
    return f"part-{result.manifest.position:05}.tar"


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()
