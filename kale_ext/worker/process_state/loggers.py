"""Captures and restores the logging module's settings.

A handler holds a stream, so it is saved as a description and made again. A log file in the notebook's
folder is described by its relative path, as that folder is elsewhere on each Dask worker.
"""

import os
import sys
from typing import Any

_DISABLED = "(disabled up to)"
_UNCONFIGURED = (0, True, False, (), ())


def capture(folder: str, logging: Any) -> dict[str, Any]:
    """The settings of each logger that has any, by the logger's name."""
    state: dict[str, Any] = {_DISABLED: logging.root.manager.disable}
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        if isinstance(logger, logging.Logger):
            handlers = tuple(_describe(h, logging, folder) for h in logger.handlers)
            if logger.level or handlers or logger.filters or logger.disabled or not logger.propagate:
                state[logger.name] = (
                    logger.level,
                    logger.propagate,
                    logger.disabled,
                    tuple(logger.filters),
                    handlers,
                )
    return state


def _describe(handler: Any, logging: Any, folder: str) -> Any:
    """A tuple from which `_make` makes the handler again; the handler itself if it is of another kind."""
    common = (handler.level, handler.formatter, tuple(handler.filters))
    if type(handler) is logging.FileHandler:
        return ("file", (handler.baseFilename.removeprefix(folder + os.sep), handler.encoding), *common)
    if type(handler) is logging.StreamHandler and handler.stream in (sys.stdout, sys.stderr):
        return ("stream", "stdout" if handler.stream is sys.stdout else "stderr", *common)
    return handler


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
        handler = logging.FileHandler(os.path.join(folder, target[0]), encoding=target[1], delay=True)
    else:
        handler = logging.StreamHandler(getattr(sys, target))
    handler.setLevel(level)
    handler.formatter = formatter
    handler.filters = list(filters)
    return handler
