"""Ctrl-C and other signals, for the commands that run steps."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_interrupt(cancel: Callable[[], None]) -> Iterator[None]:
    """Within the block, Ctrl-C, SIGTERM and SIGHUP call `cancel` instead of ending the process."""
    signals = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Under nohup the hang-up stays ignored.
    handled = [
        number for number in signals if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN
    ]
    before = {number: signal.signal(number, lambda *_: cancel()) for number in handled}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
