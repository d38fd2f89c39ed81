"""Captures and restores the logging module's settings.

A handler holds a stream, so it is saved as a description and made again. A log file in the notebook's
folder is described by its relative path, as that folder is elsewhere on each Dask worker.
"""

import os
import sys
from collections import Counter
from typing import Any

_DISABLED = "(disabled up to)"
_UNCONFIGURED = (0, True, False, (), ())


def capture(folder: str, logging: Any) -> dict[str, Any]:
    """The settings of each logger that has any, by the logger's name."""
    state: dict[str, Any] = {_DISABLED: logging.root.manager.disable}
    entries = (logging.root, *logging.root.manager.loggerDict.values())
    loggers = [entry for entry in entries if isinstance(entry, logging.Logger)]
    in_use = {id(handler): handler for logger in loggers for handler in logger.handlers}
    writers = Counter(h.baseFilename for h in in_use.values() if isinstance(h, logging.FileHandler))
    for logger in loggers:
        handlers = tuple(_describe(h, logging, folder, writers) for h in logger.handlers)
        if logger.level or handlers or logger.filters or logger.disabled or not logger.propagate:
            state[logger.name] = (
                logger.level,
                logger.propagate,
                logger.disabled,
                tuple(logger.filters),
                handlers,
            )
    return state


def _describe(handler: Any, logging: Any, folder: str, writers: Counter[str]) -> Any:
    """A tuple from which `_make` makes the handler again; the handler itself if no copy would do."""
    common = (handler.level, handler.formatter, tuple(handler.filters))
    if type(handler) is logging.FileHandler and _make_appending(handler, writers[handler.baseFilename]):
        path = handler.baseFilename.removeprefix(folder + os.sep)
        return ("file", (path, handler.encoding, handler.errors), *common)
    if type(handler) is logging.StreamHandler and handler.stream in (sys.stdout, sys.stderr):
        return ("stream", "stdout" if handler.stream is sys.stdout else "stderr", *common)
    return handler


def _make_appending(handler: Any, writers: int) -> bool:
    """Have a file's handler write at the file's end, as its copies do. Returns whether it now does.

    One that keeps a position of its own would overwrite what a copy has added. It is left as it is where
    appending would show: if it has yet to empty the file, or is one of several `writers` of that file.
    """
    if "a" in handler.mode:
        return True
    if sys.platform == "win32" or writers > 1 or "+" in handler.mode or not handler.stream:
        return False
    import fcntl

    try:
        flags = fcntl.fcntl(handler.stream, fcntl.F_GETFL)
        fcntl.fcntl(handler.stream, fcntl.F_SETFL, flags | os.O_APPEND)
    except (OSError, TypeError, ValueError):  # The stream is closed, or has been replaced.
        return False
    return True


def restore(folder: str, logging: Any, name: str, state: Any) -> None:
    """Give one logger the settings that `capture` found. Any other `state` resets it."""
    if name == _DISABLED:
        logging.disable(state)
        return
    logger = logging.getLogger(name)
    level, propagate, disabled, filters, handlers = state if isinstance(state, tuple) else _UNCONFIGURED
    logger.propagate = propagate
    logger.disabled = disabled
    logger.setLevel(level)
    logger.filters = list(filters)
    logger.handlers = [_make(each, logging, folder) if type(each) is tuple else each for each in handlers]


def _make(description: tuple[Any, ...], logging: Any, folder: str) -> Any:
    kind, target, level, formatter, filters = description
    if kind == "file":
        path, encoding, *errors = target
        handler = logging.FileHandler(os.path.join(folder, path), "a", encoding, True, *errors)
    else:
        handler = logging.StreamHandler(getattr(sys, target))
    handler.setLevel(level)
    handler.formatter = formatter
    handler.filters = list(filters)
    return handler
