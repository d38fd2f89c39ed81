"""Turns an exception into a `Failure` that speaks of the notebook's own cells and lines."""

import os
import re
import traceback
from zlib import crc32

from kale_ext.model.plan import CodeSpan
from kale_ext.model.run import Failure, FailureCode, FailureKind
from kale_ext.store.blobs import MissingBlobError

_CELL_FOLDER = "/ipykernel_kale/"
# The first release's names have no folder, and saved functions still carry them.
_CELL = re.compile(rf"(?:{_CELL_FOLDER}<\w*>)?<cell ([^>]*)>")
_INTERNAL_FOLDERS = tuple(
    os.path.join("", *parts, "") for parts in (("IPython", "core"), ("kale_ext", "worker"))
)
# Native libraries raise exceptions of their own for an absent file, so their words count too.
_MISSING_FILE = re.compile(r"FileNotFoundError|No such file|does not exist|unable to open", re.IGNORECASE)
_MAX_TRACEBACK_LENGTH = 20_000


class PartFailedError(Exception):
    """Ends a part with a failure. `cause` is the notebook's exception, if there was one."""

    def __init__(self, failure: Failure, cause: BaseException | None = None) -> None:
        self.failure = failure
        self.cause = cause


def cell_filename(span: CodeSpan) -> str:
    """The file name that a span's code is compiled with, such as "/ipykernel_kale/<1f2e3d4c><cell ID>".

    numba and joblib keep a function's results on disk under its file name. They know a kernel's code by the
    folder, and rely on the name to change with the cell's source.
    """
    version = crc32((span.cell_digest or span.source).encode(errors="replace"))
    return f"{_CELL_FOLDER}<{version:08x}><cell {span.cell.replace('/', '%2F')}>"


def cell_of(filename: str) -> str | None:
    """The id of the cell that a file name stands for; None for a real file."""
    return found[1].replace("%2F", "/") if (found := _CELL.fullmatch(filename)) else None


def shown_filename(filename: str) -> str:
    """A file name as messages and records have it: "<cell ID>" for a cell."""
    return f"<cell {cell}>" if (cell := cell_of(filename)) is not None else filename


def is_internal(filename: str) -> bool:
    """Whether a file is the worker's or IPython's, whose frames are hidden from the user."""
    return any(folder in filename for folder in _INTERNAL_FOLDERS)


def format_error(error: BaseException) -> str:
    """An exception's traceback as text, without the frames of the worker and IPython."""
    summary = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = summary
    while link:
        if any(_CELL.fullmatch(frame.filename) for frame in link.stack):
            link.stack[:] = [f for f in link.stack if not is_internal(f.filename)]
        link = link.__cause__ or link.__context__
    text = "".join(summary.format())[-_MAX_TRACEBACK_LENGTH:]
    return _CELL.sub(lambda found: shown_filename(found[0]), text)


def failure_of(error: BaseException, span: CodeSpan) -> Failure:
    """The failure for an exception that a code span raised, placed at its innermost line in a cell."""
    cell, line = span.cell, span.line
    for frame, number in traceback.walk_tb(error.__traceback__):
        if found := cell_of(frame.f_code.co_filename):
            cell, line = found, number
    if isinstance(error, SystemExit):
        message = f"The step called exit({'' if error.code is None else repr(error.code)}) before its end."
        return failure_from(error, "exit", "exit-called", message, cell, line)
    message = "".join(traceback.format_exception_only(error)).strip()
    return failure_from(error, "exception", "exception", message[:2000], cell, line)


def failure_from(
    error: BaseException,
    kind: FailureKind,
    code: FailureCode,
    message: str,
    cell: str | None = None,
    line: int | None = None,
) -> Failure:
    """A failure with the exception's class, its traceback, and which file or blob it missed."""
    text = "".join(traceback.format_exception_only(error))
    details = {"missing": "file"} if _MISSING_FILE.search(text) else {}
    if isinstance(error, MissingBlobError):
        details["blob"] = error.digest
    exception = type(error).__name__
    return Failure(
        kind, message, cell, line, format_error(error), code=code, exception=exception, details=details
    )
