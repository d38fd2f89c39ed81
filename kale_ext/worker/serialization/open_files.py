"""Reducers for files, and for the objects that hold one open.

A file that is open only for reading is saved as its path, its position and a digest of its bytes. Loading
opens it again, and fails if the bytes differ. Saving opens it too, so that the tracer records the file as an
input of every part that uses the value.
"""

import gc
import io
import os
import stat
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kale_ext.util.file_state import wait_for_next_tick
from kale_ext.util.xxh import xxh3_128
from kale_ext.worker.serialization.functions import Reduced
from kale_ext.worker.serialization.stdlib import UnpicklableError, reduce_closed_file

_OPEN_FILE = "an open file"
_MAX_HASHED_BYTES = 256 << 20
"""A larger file is known by its size and times alone."""
_COARSEST_CLOCK_NS = 2_000_000_000
_digests: dict[tuple[int, ...], str] = {}
"""By inode, size and times, the digests of the files that a further change would give other times."""


def _version_of(descriptor: int) -> str:
    """A text that changes when the file's bytes do. The descriptor must be at the start, and is moved."""
    status = os.fstat(descriptor)
    if status.st_size > _MAX_HASHED_BYTES and wait_for_next_tick(status):
        status = os.fstat(descriptor)
    key = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if status.st_size > _MAX_HASHED_BYTES:
        return repr(key)
    if key in _digests:
        return _digests[key]
    hasher = xxh3_128()
    while block := os.read(descriptor, 1 << 20):
        hasher.update(block)
    if time.time_ns() - status.st_ctime_ns > _COARSEST_CLOCK_NS:
        _digests[key] = hasher.hexdigest()
    return hasher.hexdigest()


def _path_and_version(name: object, descriptor: int) -> tuple[str, str]:
    """The absolute path and the version of an open file, if it is a plain file that still has this name."""
    status = os.fstat(descriptor)
    # The files under /proc, whose size is 0, and those under /sys give something new each time.
    if isinstance(name, str | bytes | os.PathLike) and stat.S_ISREG(status.st_mode) and status.st_size:
        path = os.path.abspath(os.fsdecode(name))
        with suppress(OSError), io.FileIO(path) as again:
            if os.path.samestat(status, os.fstat(again.fileno())) and not path.startswith("/sys/"):
                return path, _version_of(again.fileno())
    raise UnpicklableError(_OPEN_FILE)


def _open_unchanged(path: str, version: str) -> io.FileIO:
    file = io.FileIO(path)
    if _version_of(file.fileno()) != version:
        file.close()
        raise OSError(f"{path} has changed since it was opened")
    return file


def _is_locked(descriptor: int) -> bool:
    with suppress(OSError), open(f"/proc/self/fdinfo/{descriptor}", "rb") as fields:
        return b"\nlock:" in fields.read()
    return False


def _reduce_raw(file: io.FileIO) -> Reduced:
    if file.closed or file.writable() or not file.closefd or _is_locked(file.fileno()):
        raise UnpicklableError(_OPEN_FILE)
    return _make_raw, (*_path_and_version(file.name, file.fileno()), file.tell()), dict(vars(file))


def _make_raw(path: str, version: str, position: int) -> io.FileIO:
    file = _open_unchanged(path, version)
    file.seek(position)
    return file


def _reduce_buffered(file: Any) -> Reduced:
    if file.closed:
        return reduce_closed_file(file)
    if type(file.raw) is not io.FileIO or not file.seekable():
        raise UnpicklableError(_OPEN_FILE)
    position = file.tell()
    if file.raw.tell() > position:  # It has read ahead, and the file may have been written since.
        ahead = file.peek()
        if not hasattr(os, "pread") or os.pread(file.fileno(), len(ahead), position) != ahead:
            raise UnpicklableError(_OPEN_FILE)
    return _make_buffered, (file.raw, position), dict(vars(file)) or None


def _make_buffered(raw: io.FileIO, position: int) -> object:
    raw.seek(position)
    return io.BufferedReader(raw)


def _reduce_text(file: Any) -> Reduced:
    """Reduce a text file that has not been read yet. Python does not show how far it has decoded others."""
    if file.closed:
        return reduce_closed_file(file)
    if type(file.buffer) is not io.BufferedReader or not file.seekable() or file.buffer.tell():
        raise UnpicklableError(_OPEN_FILE)
    # No attribute tells the argument `newline`, but the file refers to it.
    texts = (each for each in gc.get_referents(file) if type(each) is str)
    newline = next((text for text in texts if text in ("", "\n", "\r", "\r\n")), None)
    return _make_text, (file.buffer, file.encoding, file.errors, newline), dict(vars(file)) or None


def _make_text(buffer: Any, encoding: str, errors: str, newline: str | None) -> object:
    return io.TextIOWrapper(buffer, encoding, errors, newline)


def _reduce_zip(archive: Any) -> Reduced:
    if archive.fp is not None and (archive.mode != "r" or archive._fileRefCnt > 1):
        raise UnpicklableError(_OPEN_FILE)
    return _make_zip, (), {name: value for name, value in vars(archive).items() if name != "_lock"}


def describe_archive(archive: Any) -> tuple[object, ...]:
    """What decides the results of reading a ZipFile. Raises UnpicklableError unless it only reads a file."""
    _reduce_zip(archive)
    if archive.fp is None:
        return ()
    if type(archive.fp) is not io.BufferedReader:
        raise UnpicklableError("an archive that is not in a file")
    return *_path_and_version(archive.fp.name, archive.fp.fileno()), archive.pwd, *archive.namelist()


def _make_zip() -> object:
    from zipfile import ZipFile

    archive: Any = ZipFile.__new__(ZipFile)
    archive._lock = threading.RLock()
    return archive


def _reduce_npz(archive: Any) -> Reduced:
    """Reduce what `numpy.load` gives for an archive. Its attribute `f` refers to it weakly."""
    attributes = {name: value for name, value in vars(archive).items() if name != "f" or value is None}
    return _make_npz, (type(archive),), attributes


def _make_npz(kind: Any) -> object:
    archive = kind.__new__(kind)
    archive.f = sys.modules[kind.__init__.__module__].BagObj(archive)
    return archive


def _reduce_hdf5(file: Any) -> Reduced:
    """Reduce an h5py.File. Closing one closes its groups and datasets, so none of those may be open."""
    h5f = sys.modules["h5py.h5f"]
    if (
        not file
        or (file.mode, file.driver, file.swmr_mode) != ("r", "sec2", False)
        or h5f.get_obj_count(file.id, h5f.OBJ_ALL) > 1
        or vars(file).keys() - {"_id", "_libver"}
    ):
        raise UnpicklableError(_OPEN_FILE)
    return _make_hdf5, (*_path_and_version(file.filename, file.id.get_vfd_handle()), file.filename)


def _make_hdf5(path: str, version: str, name: str) -> object:
    _open_unchanged(path, version).close()
    return __import__("h5py").File(name if os.path.abspath(name) == path else path, "r")


REDUCERS: dict[str, Callable[[Any], Reduced]] = {
    "_io.FileIO": _reduce_raw,
    "_io.BufferedReader": _reduce_buffered,
    "_io.TextIOWrapper": _reduce_text,
    "zipfile.ZipFile": _reduce_zip,
    "numpy.NpzFile": _reduce_npz,
    "h5py.File": _reduce_hdf5,
}
"""By "package.Name" of the exact type, as a subclass may hold more."""
