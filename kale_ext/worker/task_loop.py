"""The main loop of a step's process: a task comes in as a line of JSON, and a line goes out at its end.

When the task pipe closes during a task, the executor is gone or has cancelled, and the process ends with all
that it started.
"""

import _thread
import atexit
import json
import os
import threading
import traceback
import weakref
from contextlib import chdir, suppress
from queue import SimpleQueue
from typing import NoReturn

from kale_ext.model.task import Task
from kale_ext.store.attempt import LOST_WRITE_EXIT_CODE, WRITE_ERROR_EXIT_CODES
from kale_ext.util.json_codec import decode
from kale_ext.util.process_tree import kill_process_tree
from kale_ext.worker.kernel.app import finish_start
from kale_ext.worker.part_runner import PartRunner
from kale_ext.worker.unpatched import protect_own_modules


def new_part_runner() -> PartRunner:
    """Make the process's part runner in the notebook's folder, which a kernelspec's wrapper may have left."""
    with chdir(os.environ.pop("KALE_EXT_NOTEBOOK_FOLDER", os.curdir)):
        part_runner = PartRunner()
    protect_own_modules()
    return part_runner


def serve(part_runner: PartRunner, tasks: int, replies: int, warms_up: bool = False) -> NoReturn:
    """Run each task that arrives on the descriptor `tasks`, and exit when it closes."""
    _drop_exit_handlers()
    part_runner.start(replies)
    parent = os.getppid()
    status = 0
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

    async def run_tasks() -> None:
        # The loop stands still between tasks, so all that the notebook has scheduled happens within a part.
        while line := queue.get():
            await part_runner.run(decode(Task, json.loads(line)))
            busy.clear()
            os.write(replies, b"done\n")

    # Not a `threading.Thread`, which the notebook would see and might wait for.
    _thread.start_new_thread(listen, ())
    try:
        loop = finish_start()
        if warms_up:
            part_runner.warm_up(busy.is_set)
        loop.run_until_complete(run_tasks())  # One asyncio task, so that context variables last.
        status = 0 if _clean_up(part_runner) else LOST_WRITE_EXIT_CODE
    except BaseException as error:
        with suppress(OSError):
            traceback.print_exc()
        number = error.errno if isinstance(error, OSError) else None
        status = next((status for status, known in WRITE_ERROR_EXIT_CODES.items() if known == number), 1)
    if os.getppid() != parent:  # Nobody is left to end what it started.
        _end_group()
    with suppress(AttributeError, OSError):
        os.nice(19)  # Giving back its memory must not hold up the next step.
    os._exit(status)


def _drop_exit_handlers() -> None:
    """Forget the exit handlers from before the fork, which are for things that other steps share."""
    atexit._clear()
    finalize: type = weakref.finalize
    for entry in finalize._registry.values():  # type: ignore[attr-defined]
        entry.atexit = False
    finalize._registered_with_atexit = False  # type: ignore[attr-defined]


def _clean_up(part_runner: PartRunner) -> bool:
    """Stop thread pools and run exit handlers. Python's own shutdown takes longer than a light step.

    Returns False if a file that was still open could not be written.
    """
    for stop_pool in reversed(threading._threading_atexits):  # type: ignore[attr-defined]
        with suppress(Exception):
            stop_pool()
    atexit._run_exitfuncs()
    return part_runner.close()


def _end_group() -> NoReturn:
    """Exit, and kill all that this process started if it leads its process group. Else its monitor does."""
    if hasattr(os, "killpg") and os.getpgid(0) == os.getpid():
        kill_process_tree(os.getpid())
    os._exit(1)
