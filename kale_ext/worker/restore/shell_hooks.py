"""Hooks on the kernel's shell that can be taken away again."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any


def hook(ipython: Any, name: str, function: Callable[..., Any], undo: ExitStack) -> None:
    """Have `function` called in place of the shell's method, with that method as its first argument."""
    attributes = vars(ipython)
    before, hooked = attributes.get(name), partial(function, getattr(ipython, name))

    def remove() -> None:
        if attributes.get(name) is hooked:  # Else a cell has wrapped it in turn, and it only passes calls on.
            del attributes[name]
            attributes.update({name: before} if before else {})

    attributes[name] = hooked
    undo.callback(remove)


def listen(ipython: Any, event: str, callback: Callable[..., None], undo: ExitStack) -> None:
    """Have `callback` called at one of IPython's events."""
    ipython.events.register(event, callback)
    undo.callback(ipython.events.unregister, event, callback)
