"""Notes the errors that Python does not raise in the notebook: in a dropped file, a finalizer or a thread.

A result that was made beside such an error is never cached. If the error lost data that was being written, as
in `open(path, "w").write(text)` on a full disk, the step fails.
"""

import errno
import gc
import io
import json
import mmap
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from types import FrameType
from typing import Any, NamedTuple

from kale_ext.worker.builtin_types import set_attribute
from kale_ext.worker.cell_filenames import cell_of
from kale_ext.worker.tracing.audit_hook import listen

if sys.platform != "win32":
    import resource

_WRITE_ERRORS = frozenset({errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ESTALE})
_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_MAX_CHARACTERS = 200
_MAX_RECORD_BYTES = 16_384
_FULL_DISK_BYTES = 64 << 10


class HiddenError(NamedTuple):
    """An error that did not stop the notebook's code."""

    text: str
    """Its type and message."""
    is_lost_write: bool
    """Whether data was not written, and no code could catch the error."""
    file: str
    cell: str | None
    line: int | None


class HiddenErrors:
    """Keeps the gravest hidden error since `clear`, of this process and those that it forks."""

    def __init__(self) -> None:
        self.unshare()

    def unshare(self) -> None:
        """Begin a record of this process's own."""
        self._record = mmap.mmap(-1, _MAX_RECORD_BYTES)

    def install(self) -> None:
        """Begin to watch."""
        listen(["sys.unraisablehook"], lambda _, given: self._note(given[1].exc_value, is_uncaught=True))
        show = threading.excepthook

        def excepthook(failed: threading.ExceptHookArgs) -> None:
            if failed.exc_type is not SystemExit:
                self._note(failed.exc_value, is_uncaught=True)
            show(failed)

        threading.excepthook = excepthook
        for kind in _BUFFERED:  # To wrap `open` instead would change the types of the user's files.
            set_attribute(kind, "close", self._watched_close(kind))

    def clear(self, keeps_lost_write: bool = False) -> None:
        if not (keeps_lost_write and self.lost_write):
            self._record[:1] = b"\0"

    @property
    def lost_write(self) -> HiddenError | None:
        found = self.found
        return found if found and found.is_lost_write else None

    @property
    def found(self) -> HiddenError | None:
        if not self._record[0]:
            return None
        return HiddenError(*json.JSONDecoder().raw_decode(self._record[:].decode())[0])

    def flush_open_files(self) -> None:
        """Write out what the files that are still open have buffered, as Python does when it exits."""
        for file in [each for each in gc.get_objects() if issubclass(type(each), _BUFFERED)]:
            try:
                with suppress(ValueError):  # It is closed.
                    if file.seekable():  # A pipe might block.
                        file.flush()
            except OSError as error:
                if _is_write_error(error):
                    self._note(error, is_uncaught=True, file=file)

    def _watched_close(self, kind: Any) -> Callable[[Any], None]:
        """A type's `close`, which notes its errors. Before 3.13, Python discards those of a dropped file."""
        original, handled_error = kind.close, sys.exception

        def close(file: Any) -> None:
            try:
                original(file)
            except OSError as error:
                if _is_write_error(error):
                    self._note(error, any(map(_is_finalizer, _frames_of(error))), file)
                raise
            # A write has failed, and `with` or a compressed file's own `close` now closes the file.
            if (earlier := handled_error()) is not None and _is_write_error(earlier):
                self._note(earlier, any(map(_is_finalizer, _frames_of(earlier))), file)

        close.__module__, close.__qualname__ = "io", f"{kind.__name__}.close"
        return close

    def _note(self, error: BaseException | None, is_uncaught: bool, file: object = None) -> None:
        is_lost = is_uncaught and _is_write_error(error)
        if error is None or ((found := self.found) and found.is_lost_write >= is_lost):
            return
        places = ((cell_of(frame.f_code.co_filename), frame.f_lineno) for frame in _frames_of(error))
        cell, line = next((place for place in places if place[0]), (None, None))
        text, name = type(error).__name__, getattr(error, "filename", None) or ""
        if _is_write_error(error):
            text = f"{text}: {error}"[:_MAX_CHARACTERS]
        with suppress(ValueError):
            name = getattr(file, "name", name)
        path = os.fsdecode(name)[-_MAX_CHARACTERS:] if isinstance(name, str | bytes | os.PathLike) else ""
        record = json.dumps(HiddenError(text, is_lost, path, cell, line)).encode()
        self._record[1 : len(record)] = record[1:]
        self._record[:1] = record[:1]  # Last, as another process may be reading.


def has_no_room(paths: Iterable[str]) -> bool:
    """Whether one of these files is on a full disk, or has reached the size limit.

    That is all that shows of a write error which native code or another program has passed over.
    """
    limit = -1 if sys.platform == "win32" else resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    folders = set()
    for path in paths:
        folders.add(os.path.dirname(path))
        with suppress(OSError):
            if path == "/dev/full" or (limit >= 0 and os.path.getsize(path) == limit):
                return True
    for folder in folders:
        with suppress(OSError):
            total, _, free = shutil.disk_usage(folder)
            if free < _FULL_DISK_BYTES < total:
                return True
    return False


def _is_write_error(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in _WRITE_ERRORS


def _frames_of(error: BaseException) -> Iterator[FrameType]:
    """The outermost frame that an error has reached, and then its callers."""
    frame = error.__traceback__.tb_frame if error.__traceback__ else None
    while frame:
        yield frame
        frame = frame.f_back


def _is_finalizer(frame: FrameType) -> bool:
    """Whether a frame closes a file that was dropped. Python marks such a file as `_finalizing`."""
    code = frame.f_code
    file = frame.f_locals.get(code.co_varnames[0]) if code.co_name == "close" and code.co_argcount else None
    return isinstance(file, io.IOBase) and getattr(file, "_finalizing", False)
