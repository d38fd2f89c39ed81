"""Turns an exception into a `Failure` that speaks of the notebook's own cells and lines."""

import os
import re
import traceback

from kale_ext.model.plan import CodeSpan
from kale_ext.model.run import Failure, FailureCode, FailureKind
from kale_ext.store.blobs import MissingBlobError
from kale_ext.worker.cell_filenames import cell_of, with_cells_named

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


def is_internal(filename: str) -> bool:
    """Whether a file is the worker's or IPython's, whose frames are hidden from the user."""
    return any(folder in filename for folder in _INTERNAL_FOLDERS)


def format_error(error: BaseException) -> str:
    """An exception's traceback as text, without the frames of the worker and IPython."""
    summary = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = summary
    while link:
        if any(cell_of(frame.filename) for frame in link.stack):
            link.stack[:] = [f for f in link.stack if not is_internal(f.filename)]
        link = link.__cause__ or link.__context__
    return with_cells_named("".join(summary.format())[-_MAX_TRACEBACK_LENGTH:])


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
