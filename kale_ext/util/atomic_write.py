"""Files that appear whole or not at all."""

import json
import os
from pathlib import Path
from typing import Any

from kale_ext.util.json_codec import encode


def write_atomically(path: Path, data: bytes | memoryview, durable: bool = False) -> None:
    """`durable` is for what cannot be made again: it is on the disk before it replaces anything."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def write_record(path: Path, record: Any) -> None:
    write_atomically(path, json.dumps(encode(record)).encode())
