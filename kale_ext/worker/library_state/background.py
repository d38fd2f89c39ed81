"""Finds the threads and asyncio tasks that are still at work when a part has ended."""

import asyncio
import threading
from functools import partial
from typing import Any

from IPython.core.getipython import get_ipython

from kale_ext.worker.library_state.reachable import package_of

_POOLS = ("concurrent", "multiprocessing")


def background_work() -> dict[object, str]:
    """Each other thread and each pending task, with the package whose code it runs."""
    found: dict[object, str] = {}
    for thread in threading.enumerate():
        if thread is not threading.main_thread() and type(thread).__name__ != "_DummyThread":
            found[thread] = _package_of_thread(thread)
    for task in asyncio.all_tasks() - {asyncio.current_task()}:
        frame = getattr(task.get_coro(), "cr_frame", None)
        found[task] = str(frame.f_globals.get("__name__")).partition(".")[0] if frame else "asyncio"
    return found


def is_pool(package: str) -> bool:
    """Whether a thread with this package's code serves a pool, and so is idle unless the pool has work."""
    return package in _POOLS


def has_pool() -> bool:
    """Whether a pool's threads are alive, which may be changing values in the background."""
    return any(map(is_pool, background_work().values()))


def _package_of_thread(thread: Any) -> str:
    target = getattr(thread, "_target", None) or getattr(thread, "function", None) or thread
    while isinstance(target, partial):
        target = target.func
    shell: Any = get_ipython()
    scripts = shell.magics_manager.registry.get("ScriptMagics")
    if getattr(target, "__self__", target) is getattr(scripts, "event_loop", None):
        return "IPython"  # The loop on which `%%bash` waits for its program
    return package_of(target)
