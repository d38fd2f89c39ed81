"""Tells whether what the notebook logs is only shown, or also goes to a file or into a value."""

import io
import logging
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

_LOGGER_NAME = re.compile(r"(?i)(.*_)?log(ger|ging)?")
_KNOWN_LOGGERS = ("logging", "loguru")


def logs_are_kept(variables: Mapping[str, Any], is_own: Callable[[str], bool]) -> bool:
    """Whether a log line may go anywhere but to the cell's output. `variables` are the notebook's."""
    for name, value in list(variables.items()):
        if _LOGGER_NAME.fullmatch(name) and hasattr(type(value), "info"):
            package = str(type(value).__module__).partition(".")[0]
            if package not in (*_KNOWN_LOGGERS, "pandas"):  # A frame has `info` too.
                return True
    if loguru := getattr(sys.modules.get("loguru"), "logger", None):
        sinks = (each._sink for each in loguru._core.handlers.values())
        if not all(_is_console(getattr(sink, "_stream", None)) for sink in sinks):
            return True
    return not all(map(_only_shows, _users_handlers(is_own)))


def records_stay_in_memory(is_own: Callable[[str], bool]) -> bool:
    """Whether a handler puts log records, and so their times, where the notebook's code can read them."""
    return any(
        type(handler).__module__ == "__main__"
        or is_own(type(handler).__module__)
        or isinstance(getattr(handler, "stream", None), io.StringIO)
        or hasattr(handler, "buffer")
        for handler in _users_handlers(is_own)
    )


def _users_handlers(is_own: Callable[[str], bool]) -> Iterator[logging.Handler]:
    """The handlers of all loggers but those that are named after a library."""
    yield from logging.root.handlers
    for name, logger in list(logging.root.manager.loggerDict.items()):
        package = name.partition(".")[0]
        if package == "__main__" or package not in sys.modules or is_own(package):
            yield from getattr(logger, "handlers", ())


def _only_shows(handler: Any) -> bool:
    if type(handler).emit is logging.StreamHandler.emit:
        return _is_console(handler.stream)
    return isinstance(handler, logging.NullHandler) or type(handler).__module__ == "rich.logging"


def _is_console(stream: object) -> bool:
    consoles = (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
    is_kernels = type(stream).__module__ == "ipykernel.iostream"  # In a restore
    return is_kernels or (isinstance(stream, io.TextIOWrapper) and stream in consoles)
