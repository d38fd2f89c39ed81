"""Where a part's printed text and rich outputs go."""

import base64
import io
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from typing import Any

from kale_ext.store.attempt import APPEND_FLAGS, STREAMS, Attempt


class Outputs:
    """Sends stdout and stderr to an attempt's logs, and writes all other outputs to its outputs file."""

    def __init__(self) -> None:
        self.cell: str | None = None
        self.text_receiver: Callable[[str, str], None] | None = None
        """While set, it is given the printed text, with the stream's name, and the cell is not."""
        self._file: int | None = None
        self._logs: dict[str, io.FileIO] = {}
        self._marked = dict.fromkeys(STREAMS, 0)
        """The size of each log at the last mark."""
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
            if stream in self._logs:
                with suppress(OSError):
                    self._logs[stream].close()
            self._logs[stream] = io.FileIO(attempt.log(stream))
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
            if self.text_receiver and sizes != self._marked:
                content["diverted"] = True
                self._pass_text(self.text_receiver, sizes)
            self._marked = sizes
            line = json.dumps({"cell": self.cell, **sizes, **content}, default=_as_json)
            data = f"{line}\n".encode()
            while data:  # A disk that fills up takes a part without complaint.
                data = data[os.write(self._file, data) :]

    def divert_text(self) -> None:
        """Settle where the text that was printed so far goes: to `text_receiver` if there is one."""
        if self.text_receiver:
            self.mark()

    def _pass_text(self, receiver: Callable[[str, str], None], sizes: dict[str, int]) -> None:
        for stream, log in self._logs.items():
            if sizes[stream] > self._marked[stream]:
                log.seek(self._marked[stream])
                receiver(stream, log.read(sizes[stream] - self._marked[stream]).decode(errors="replace"))


def _text_stream(descriptor: int) -> io.TextIOWrapper:
    raw = io.BufferedWriter(io.FileIO(descriptor, "w", closefd=False))
    return io.TextIOWrapper(raw, "utf-8", "backslashreplace", newline="", line_buffering=True)


def _as_json(value: Any) -> object:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, date):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else str(value)
