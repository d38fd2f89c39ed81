"""Ends a step from inside an import or a lookup, in a way that no `except` in its code can catch."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from kale_ext.model.run import Failure
from kale_ext.util.atomic_write import write_record
from kale_ext.util.json_codec import decode

_FILE = "stopped.json"


def stop_step(scratch: str, failure: Failure) -> NoReturn:
    """End this process, and leave the failure in the task's scratch folder, where its parent looks."""
    try:
        write_record(Path(scratch, _FILE), failure)
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
    finally:
        os._exit(1)


def stop_reason(scratch: str) -> Failure | None:
    """The failure that the worker, or a process that it forked, has left with `stop_step`."""
    file = Path(scratch, _FILE)
    return decode(Failure, json.loads(file.read_bytes())) if file.exists() else None
