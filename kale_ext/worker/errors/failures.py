"""An exception, told in the notebook's own cells and lines."""

import os
import re
import traceback

from kale_ext.model.plan import CodeSpan
from kale_ext.model.run import Failure, FailureCode, FailureKind

_CELL = re.compile(r"<cell (.*)>", re.DOTALL)
_MACHINERY = tuple(os.path.join("", *parts, "") for parts in (("IPython", "core"), ("kale_ext", "worker")))
# Native libraries raise exceptions of their own for an absent file, so their words count too.
_MISSING_FILE = re.compile(r"FileNotFoundError|No such file|does not exist|unable to open", re.IGNORECASE)
_LONGEST = 20_000


class PartFailedError(Exception):
    def __init__(self, failure: Failure, cause: BaseException | None = None) -> None:
        self.failure = failure
        self.cause = cause


def cell_filename(cell: str) -> str:
    return f"<cell {cell}>"


def cell_of(filename: str) -> str | None:
    return found[1] if (found := _CELL.fullmatch(filename)) else None


def is_machinery(filename: str) -> bool:
    return any(folder in filename for folder in _MACHINERY)


def format_error(error: BaseException) -> str:
    told = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = told
    while link:
        if any(_CELL.fullmatch(frame.filename) for frame in link.stack):
            link.stack[:] = [f for f in link.stack if not is_machinery(f.filename)]
        link = link.__cause__ or link.__context__
    return "".join(told.format())[-_LONGEST:]


def failure_of(error: BaseException, span: CodeSpan) -> Failure:
    cell, line = span.cell, span.line
    for frame, number in traceback.walk_tb(error.__traceback__):
        if found := _CELL.fullmatch(frame.f_code.co_filename):
            cell, line = found[1], number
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
    """A failure with the exception's class, its traceback, and whether it is about a missing file."""
    text = "".join(traceback.format_exception_only(error))
    details = {"missing": "file"} if _MISSING_FILE.search(text) else {}
    exception = type(error).__name__
    return Failure(
        kind, message, cell, line, format_error(error), code=code, exception=exception, details=details
    )
