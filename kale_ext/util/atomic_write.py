"""Files that appear whole or not at all."""

import json
import os
from pathlib import Path
from typing import Any

from kale_ext.util.json_codec import encode


def temporary_name() -> str:
    """A fresh name for a file or folder that is about to be renamed. `gc` knows leftovers by this form."""
    return f".{os.urandom(6).hex()}.tmp"


def write_atomically(
    path: Path, data: bytes | memoryview, durable: bool = False, mode: int | None = None
) -> None:
    """Write a file under a temporary name and rename it, making its folder if need be.

    `durable` is for what cannot be made again: the data is on the disk before it replaces anything. `mode`
    gives the file these permissions, and nobody else can open it before it has them.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(temporary_name())
    try:
        if mode is not None:
            draft.touch(0o600)
        with draft.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if mode is not None:
            draft.chmod(mode)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def write_record(path: Path, record: Any) -> None:
    """Write a dataclass, or any value that `encode` takes, as a JSON file that appears whole."""
    write_atomically(path, json.dumps(encode(record)).encode())
