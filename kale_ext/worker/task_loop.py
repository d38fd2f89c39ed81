"""The life of a step's process: a task comes in as a line of JSON, and a line goes out when it is done.

The task pipe is also the lifeline. When it closes during a task, the engine is gone or has
cancelled, and the process ends with all that it started.
"""

import _thread
import atexit
import json
import os
import threading
import traceback
import weakref
from contextlib import suppress
from queue import SimpleQueue
from typing import NoReturn

from kale_ext.model.task import Task
from kale_ext.store.attempt import UNWRITABLE
from kale_ext.util.json_codec import decode
from kale_ext.util.process_tree import kill_family
from kale_ext.worker.part_runner import PartRunner


def serve_standard_streams() -> NoReturn:
    tasks, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    serve(PartRunner(), tasks, replies)


def serve(session: PartRunner, tasks: int, replies: int, forked: bool = False) -> NoReturn:
    _disown_clean_ups()
    parent, status = os.getppid(), 0
    queue: SimpleQueue[bytes | None] = SimpleQueue()
    busy = threading.Event()

    def listen() -> None:
        with open(tasks, "rb") as lines:
            for line in lines:
                busy.set()
                queue.put(line)
        if busy.is_set():
            _end_group()
        queue.put(None)

    # Not a `threading.Thread`, which the notebook would see and might wait for.
    _thread.start_new_thread(listen, ())
    try:
        if forked:
            session.warm_up(busy.is_set)
        while line := queue.get():
            session.run(decode(Task, json.loads(line)))
            busy.clear()
            os.write(replies, b"done\n")
        _clean_up(session)
    except BaseException as error:
        with suppress(OSError):
            traceback.print_exc()
        number = error.errno if isinstance(error, OSError) else None
        status = next((status for status, known in UNWRITABLE.items() if known == number), 1)
    if os.getppid() != parent:  # Nobody is left to end what it started.
        _end_group()
    with suppress(AttributeError, OSError):
        os.nice(19)  # Giving back its memory must not hold up the next step.
    os._exit(status)


def _disown_clean_ups() -> None:
    """Those registered before the fork are for things that other steps' processes share."""
    atexit._clear()
    finalize: type = weakref.finalize
    for entry in finalize._registry.values():  # type: ignore[attr-defined]
        entry.atexit = False
    finalize._registered_with_atexit = False  # type: ignore[attr-defined]


def _clean_up(session: PartRunner) -> None:
    """Less than Python's own shutdown, which takes longer than a light step."""
    for stop_pool in reversed(threading._threading_atexits):  # type: ignore[attr-defined]
        with suppress(Exception):
            stop_pool()
    atexit._run_exitfuncs()
    session.close()


def _end_group() -> NoReturn:
    if hasattr(os, "killpg") and os.getpgid(0) == os.getpid():
        kill_family(os.getpid())
    os._exit(1)
