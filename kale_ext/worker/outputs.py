"""Where a part's printed text and rich outputs go."""

import base64
import io
import json
import os
import sys
from contextlib import suppress
from typing import Any

from kale_ext.store.attempt import APPEND_FLAGS, STREAMS, Attempt


class Outputs:
    """Sends stdout and stderr to an attempt's logs, and writes all other outputs to its outputs file."""

    def __init__(self) -> None:
        self.cell: str | None = None
        self._file: int | None = None
        # Done before any library is imported, as they keep references to these.
        self._streams = [_text_stream(descriptor) for descriptor in (1, 2)]
        sys.stdout, sys.stderr = self._streams

    def direct_to(self, attempt: Attempt) -> None:
        """Write to this attempt's files from now on.

        Descriptors are redirected, so that what native code and child processes print is kept too.
        """
        self.flush()
        attempt.folder.mkdir(parents=True, exist_ok=True)
        for descriptor, stream in enumerate(STREAMS, 1):
            log = os.open(attempt.log(stream), APPEND_FLAGS, 0o666)
            os.dup2(log, descriptor)
            os.close(log)
        if self._file is not None:
            os.close(self._file)
        self._file = os.open(attempt.outputs_file, APPEND_FLAGS, 0o666)

    def flush(self) -> None:
        for stream in self._streams:
            with suppress(OSError, ValueError):
                stream.flush()

    def enter(self, cell: str | None) -> None:
        """Mark the start of a cell's outputs, or with None their end."""
        self.cell = cell
        self.mark()

    def mark(self, **content: Any) -> None:
        """Add a line of JSON to the outputs file. It has the logs' sizes, which place it among the text."""
        if self._file is not None:
            self.flush()
            sizes = {stream: os.fstat(descriptor).st_size for descriptor, stream in enumerate(STREAMS, 1)}
            line = json.dumps({"cell": self.cell, **sizes, **content}, default=_as_json)
            data = f"{line}\n".encode()
            while data:  # A disk that fills up takes a part without complaint.
                data = data[os.write(self._file, data) :]


def _text_stream(descriptor: int) -> io.TextIOWrapper:
    raw = io.BufferedWriter(io.FileIO(descriptor, "w", closefd=False))
    return io.TextIOWrapper(raw, "utf-8", "backslashreplace", newline="", line_buffering=True)


def _as_json(value: Any) -> object:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.tolist() if hasattr(value, "tolist") else str(value)
