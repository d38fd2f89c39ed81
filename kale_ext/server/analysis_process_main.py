"""The main loop of the analysis process: a pickled call comes in, and its result or error goes out."""

import logging
import os
import pickle
import threading
import time
import traceback
from functools import lru_cache
from importlib import import_module
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from kale_ext.analysis.gc_pause import gc_paused
from kale_ext.model.errors import KaleError
from kale_ext.server.analysis_process import AnalysisError, Reply
from kale_ext.server.method import json_text
from kale_ext.server.path_guard import ServerRoot
from kale_ext.server.workspace import Workspace


def serve() -> None:
    """Answer the calls on standard input until the server closes it."""
    threading.Thread(target=_exit_with_server, args=[os.getppid()], daemon=True).start()
    import_module("kale_ext.server.methods.notebook")  # Before the first call waits for it
    log_records = _collect_log_records()
    with open(os.dup(0), "rb") as calls, open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # A stray print must not land among the replies.
        while calls.peek(1):
            with gc_paused():  # The garbage collector's pass then comes after the reply.
                outcome = _outcome(*pickle.load(calls))
                reply: Reply = (outcome, [log_records.get() for _ in range(log_records.qsize())])
                pickle.dump(reply, replies)
                replies.flush()
    os._exit(0)


def _exit_with_server(server_pid: int) -> None:
    """End this process when the server is gone. During a call, its closed pipe would go unnoticed."""
    while os.getppid() == server_pid:
        time.sleep(1)
    os._exit(0)


def _collect_log_records() -> SimpleQueue[logging.LogRecord]:
    """Put what our loggers say in a queue, from which it goes to the server's log with each reply."""
    records = SimpleQueue[logging.LogRecord]()
    logger = logging.getLogger("kale_ext")
    logger.setLevel(logging.DEBUG)
    logger.addHandler(QueueHandler(records))
    logger.propagate = False
    return records


def _outcome(function: Any, root: ServerRoot, params: object, may_execute: bool) -> str | Exception:
    try:
        workspace = _workspace(root.folder, root.allow_hidden)
        return json_text(function(workspace.with_execute_permission() if may_execute else workspace, params))
    except (KaleError, OSError) as error:
        return error
    except Exception:
        return AnalysisError(traceback.format_exc())


@lru_cache(maxsize=1)
def _workspace(root: Path, allow_hidden: bool) -> Workspace:
    return Workspace(root, allow_hidden=allow_hidden)
