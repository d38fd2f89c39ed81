"""Wrappers of the functions of `os` that raise no audit event, or that a signal must not interrupt."""

import functools
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from kale_ext.libraries.known import known
from kale_ext.worker.tracing.callers import accepts_existing_folder, caller
from kale_ext.worker.tracing.imports import Imports
from kale_ext.worker.tracing.status import Activity, SharedStatus

Look = Callable[[str, Any, dict[str, Any], int], None]
"""Is given a function's name, its path, its keyword arguments and the `Activity`."""

_NEVER_INTERRUPTED = (
    "stat lstat access readlink listdir scandir mkdir rmdir remove unlink rename replace link symlink "
    "truncate chmod chown utime mkfifo kill killpg"
)


def wrap_stat_functions(imports: Imports, status: SharedStatus, on_look: Look) -> None:
    """Have `os.stat` and its like tell what the user's code wants to know: that a path exists, or more."""

    def wrap(name: str) -> None:
        original = vars(os)[name]

        def ask(path: Any, *arguments: Any, **options: Any) -> Any:
            activity = status.activity()
            if activity != Activity.RUNNING:
                if activity == Activity.IMPORTING:
                    on_look(name, path, options, activity)
                return original(path, *arguments, **options)
            asker = caller(imports)
            # An unknown library may look for a free name, where a known one only looks before it writes.
            is_asked = asker.is_user or (asker.checks_existence and not known(asker.package))
            if is_asked and not accepts_existing_folder():
                is_existence = asker.checks_existence or name == "readlink"
                if name == "access":
                    is_existence = (*arguments, options.get("mode"))[0] == os.F_OK
                activity = Activity.CHECKING_EXISTENCE if is_existence else Activity.ASKING_STATUS
            on_look(name, path, options, activity)
            try:
                status.switch(activity)
                return original(path, *arguments, **options)
            finally:
                status.switch(Activity.RUNNING)

        replace_function(os, name, ask)

    for name in ("stat", "lstat", "access", "readlink"):
        wrap(name)


def defer_signals_in_file_calls() -> None:
    """Once the notebook handles a signal, keep that signal back during calls such as `os.stat`.

    A signal makes a call that waits for the monitor fail with EINTR. Python repeats an `open` then, but not
    these calls, which otherwise never fail so: `os.path.exists` would say False.
    """
    native: Any = sys.modules["_signal"]
    set_handler, set_mask = native.signal, native.pthread_sigmask
    handled: set[int] = set()

    def wrap(module: Any, name: str) -> None:
        original = vars(module)[name]

        def call(*arguments: Any, **options: Any) -> Any:
            before = set_mask(signal.SIG_BLOCK, ())
            try:
                set_mask(signal.SIG_BLOCK, handled)
                return original(*arguments, **options)
            finally:
                set_mask(signal.SIG_SETMASK, before)

        replace_function(module, name, call)

    def handle(number: int, handler: Any, /) -> Any:
        before = set_handler(number, handler)
        if callable(handler) and number != signal.SIGINT:
            if not handled:
                for name in _NEVER_INTERRUPTED.split():
                    wrap(os, name)
                for name in ("stat", "listdir"):  # Imports call these.
                    wrap(sys.modules["posix"], name)
            handled.add(number)
        return before

    native.signal = handle


def replace_function(module: Any, name: str, wrapper: Any) -> None:
    """Put a wrapper in the place of a function of `os`."""
    original = vars(module)[name]
    functools.update_wrapper(wrapper, original)
    wrapper.__module__ = module.__name__
    setattr(module, name, wrapper)
    for supported in (
        os.supports_fd,
        os.supports_dir_fd,
        os.supports_follow_symlinks,
        os.supports_effective_ids,
    ):
        if original in supported:
            supported.add(wrapper)
