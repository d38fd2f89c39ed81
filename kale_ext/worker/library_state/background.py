"""Finds the threads and asyncio tasks that are still at work when a part has ended."""

import asyncio
import sys
import threading
from functools import partial
from typing import Any

from IPython.core.getipython import get_ipython

from kale_ext.libraries.known import known
from kale_ext.worker.library_state.reachable import package_of
from kale_ext.worker.library_state.usage import is_unknown
from kale_ext.worker.tracing.imports import Imports

_POOLS = ("concurrent", "multiprocessing")


class Background:
    """Tells which threads and tasks a part has started, and whose they are."""

    def __init__(self, imports: Imports) -> None:
        self._imports = imports
        self._before: dict[object, str] = {}
        self._own: set[object] = set()

    def begin(self) -> None:
        """Note what is at work before a part's code runs."""
        self._before = background_work()

    def started(self) -> dict[object, str]:
        """What has been started since `begin` and is still at work, with the package whose code it runs."""
        return {work: package for work, package in background_work().items() if work not in self._before}

    def has_own_work(self) -> bool:
        """Whether a thread or task is alive that the notebook started, and not a library for itself."""
        self._own &= background_work().keys()
        for work, package in self.started().items():
            is_library = package not in sys.stdlib_module_names and (
                known(package) or is_unknown(package, self._imports)
            )
            if not is_library and not is_pool(package):
                self._own.add(work)
        return bool(self._own)


def background_work() -> dict[object, str]:
    """Each other thread and each pending task, with the package whose code it runs."""
    found: dict[object, str] = {}
    for thread in threading.enumerate():
        if thread is not threading.main_thread() and type(thread).__name__ != "_DummyThread":
            found[thread] = _package_of_thread(thread)
    tasks = asyncio.all_tasks() - {asyncio.current_task()} if asyncio._get_running_loop() else ()
    for task in tasks:
        frame = getattr(task.get_coro(), "cr_frame", None)
        found[task] = str(frame.f_globals.get("__name__")).partition(".")[0] if frame else "asyncio"
    return found


def is_pool(package: str) -> bool:
    """Whether a thread with this package's code serves a pool, and so is idle unless the pool has work."""
    return package in _POOLS


def has_pool() -> bool:
    """Whether a pool's threads are alive, which may be changing values in the background."""
    return any(map(is_pool, background_work().values()))


def has_busy_pool() -> bool:
    """Whether a thread of a `ThreadPoolExecutor` is at work, and does not only wait for some."""
    threads = (work for work, package in background_work().items() if package == "concurrent")
    frames = (sys._current_frames().get(getattr(thread, "ident", 0)) for thread in threads)
    return any(frame and frame.f_code.co_name != "_worker" for frame in frames)


def _package_of_thread(thread: Any) -> str:
    target = getattr(thread, "_target", None) or getattr(thread, "function", None) or thread
    while isinstance(target, partial):
        target = target.func
    shell: Any = get_ipython()
    scripts = shell.magics_manager.registry.get("ScriptMagics")
    if getattr(target, "__self__", target) is getattr(scripts, "event_loop", None):
        return "IPython"  # The loop on which `%%bash` waits for its program
    return package_of(target)
