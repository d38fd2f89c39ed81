"""The life of the analyst's process: a pickled call comes in, and its result or error goes out."""

import logging
import os
import pickle
import threading
import time
import traceback
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

from kale_ext.analysis.gc_pause import collector_paused
from kale_ext.model.errors import KaleError
from kale_ext.server.analysis_process import AnalysisError
from kale_ext.server.method import json_text
from kale_ext.server.workspace import Workspace


def serve() -> None:
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    import_module("kale_ext.server.methods.notebook")  # Before the first call waits for it
    with open(os.dup(0), "rb") as calls, open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)
        while calls.peek(1):
            with collector_paused():  # Its pass comes after the reply.
                pickle.dump(_outcome(*pickle.load(calls)), replies)
                replies.flush()
    os._exit(0)


def _end_with(server: int) -> None:
    """In the middle of a call, the closed pipe of a killed server would go unnoticed."""
    while os.getppid() == server:
        time.sleep(1)
    os._exit(0)


def _outcome(function: Any, root: Path, params: object) -> str | Exception:
    try:
        return json_text(function(_workspace(root), params))
    except (KaleError, OSError) as error:
        return error
    except Exception:
        return AnalysisError(traceback.format_exc())


@lru_cache(maxsize=1)
def _workspace(root: Path) -> Workspace:
    return Workspace(root, logging.getLogger(__name__))
