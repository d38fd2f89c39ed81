"""Shows our loggers on standard error, for `--verbose` and Kale's `--debug`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from kale_ext.cli.terminal import Terminal
from kale_ext.model.errors import KaleError

_LOG = logging.getLogger(__name__)


class _TerminalHandler(logging.Handler):
    """Writes records through a `Terminal`, which keeps them above its status line."""

    def __init__(self, terminal: Terminal) -> None:
        super().__init__()
        self._terminal = terminal
        # With two locks, a signal handler that logs could deadlock with a thread that logs.
        self.lock = terminal.lock

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._terminal.line((self.format(record), "dim"))
        except Exception:
            self.handleError(record)


@contextmanager
def showing_logs(terminal: Terminal, *, verbose: bool, requests: bool) -> Iterator[None]:
    """Show all our loggers if `verbose`, or only those of the Kubeflow client if `requests`.

    With `verbose`, that includes the traceback of an error that `main` shows as one line.
    """
    if verbose:
        name, line_format = "kale_ext", "%(asctime)s.%(msecs)03d %(name)s: %(message)s"
    elif requests:
        name, line_format = "kale_ext.kubeflow.client", "%(message)s"
    else:
        yield
        return
    handler = _TerminalHandler(terminal)
    handler.setFormatter(logging.Formatter(line_format, "%H:%M:%S"))
    logger = logging.getLogger(name)
    level_before = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield
    except (KaleError, OSError, MemoryError, KeyboardInterrupt):
        _LOG.debug("The command stopped on an error", exc_info=True)
        raise
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level_before)
