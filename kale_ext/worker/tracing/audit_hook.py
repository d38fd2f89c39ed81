"""The worker's one audit hook. A hook cannot be removed, and each one slows down every call of `id`."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

Listener = Callable[[str, tuple[Any, ...]], None]

_listeners: dict[str, tuple[Listener, ...]] = {}


def listen(events: Iterable[str], listener: Listener) -> None:
    """Have the listener called with each of these events and its arguments, from now on."""
    if not _listeners:
        sys.addaudithook(_hook)
    for event in events:
        _listeners[event] = (*_listeners.get(event, ()), listener)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _listeners:
        for listener in _listeners[event]:
            listener(event, arguments)
