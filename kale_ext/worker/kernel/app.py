"""Starts ipykernel's application, in two stages: what is safe before a fork, and the user's startup code."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from glob import glob
from types import SimpleNamespace
from typing import Any

from IPython.core.application import ENV_CONFIG_DIRS, SYSTEM_CONFIG_DIRS, BaseIPythonApplication

from kale_ext.worker.outputs import Outputs
from kale_ext.worker.tracing.startup_reads import noting_startup_reads

_STARTUP_OPTIONS = (
    *("exec_lines", "exec_files", "code_to_run", "file_to_run", "module_to_run"),
    *("extensions", "extra_extensions", "pylab", "matplotlib", "gui"),
)


@contextmanager
def _without_debugger() -> Iterator[None]:
    """Keep ipykernel from importing debugpy, which is slow, and of use only to a client."""
    if "debugpy" in sys.modules:
        yield
        return
    sys.modules["debugpy"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["debugpy"]


with _without_debugger():
    import ipykernel.debugger  # noqa: F401
    from ipykernel.kernelapp import IPKernelApp
    from tornado.ioloop import IOLoop

    from kale_ext.worker.kernel.session import MarkSession

_has_started = False


def initialize(app: Any, argv: list[str] | None = None) -> None:
    """Do what `IPKernelApp.initialize` does, but for sockets, threads and the user's startup code."""
    # The history is in memory, as nbclient has it. A file would also need a thread.
    flags = [*(sys.argv[1:] if argv is None else argv), "--HistoryManager.hist_file=:memory:"]
    BaseIPythonApplication.initialize(app, flags)
    app.session = MarkSession(parent=app)
    app.kernel = app.kernel_class.instance(
        parent=app, session=app.session, log=app.log, profile_dir=app.profile_dir, user_ns=app.user_ns
    )
    # ipykernel 7 asks this thread whether a cell with `await` runs in the main shell.
    app.kernel.shell_channel_thread = SimpleNamespace(parent_thread=threading.main_thread())
    app.init_path()
    app.init_shell()
    if app.shell is None:
        sys.exit(f"The notebook's kernel, {app.kernel_class.__name__}, has no IPython shell.")


def kernel_writing_to(outputs: Outputs) -> Any:
    """The process's one kernel, whose messages go to `outputs` from now on."""
    app: Any = IPKernelApp.instance()
    if app.kernel is None:
        initialize(app, [])
    app.session.write_to(outputs)
    if not _has_started and not has_startup_code():
        _start(app)
    return app.kernel


def take_over(serve: Callable[[], object]) -> Any:
    """Make ipykernel's application call `serve` where it would wait for a client, and return its class."""
    kind: Any = IPKernelApp
    kind.initialize = initialize
    kind.start = lambda app: serve()
    return kind


def has_startup_code() -> bool:
    """Whether the user has code run at a kernel's start. It may set up what libraries read on import."""
    app: Any = IPKernelApp.instance()
    shared = (os.path.join(folder, "startup") for folder in (*ENV_CONFIG_DIRS, *SYSTEM_CONFIG_DIRS))
    folders = (app.profile_dir.startup_dir, *shared)
    return bool(
        any(getattr(app, option) for option in _STARTUP_OPTIONS)
        or app.config.StoreMagics.get("autorestore")
        or (app.exec_PYTHONSTARTUP and os.environ.get("PYTHONSTARTUP"))
        or any(glob(os.path.join(folder, name)) for folder in folders for name in ("*.py", "*.ipy"))
    )


def finish_start() -> asyncio.AbstractEventLoop:
    """Make the kernel's event loop, run the user's startup code, and return the loop, which is not running.

    Neither a loop nor what that code starts would survive a fork, so each worker process does this itself.
    """
    app: Any = IPKernelApp.instance()
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    app.io_loop = app.kernel.io_loop = IOLoop.current()
    if not _has_started:
        with noting_startup_reads():
            _start(app)
        asyncio.set_event_loop(loop)  # `asyncio.run` in startup code unsets it.
    return loop


def _start(app: Any) -> None:
    """Load the extensions, and run the startup files and lines."""
    global _has_started
    _has_started = True
    app.init_gui_pylab()
    app.init_extensions()
    app.init_code()
