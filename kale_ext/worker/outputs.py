"""Where a part's printed text and rich outputs go."""

import base64
import io
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from itertools import pairwise
from typing import Any

from kale_ext.store.attempt import APPEND_FLAGS, STREAMS, Attempt

Output = tuple[int, bytes] | dict[str, Any]
"""Text with the descriptor that it was written to, or the content of a mark."""

_MARKS = "marks"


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
        self._attempt = attempt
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

    def position(self) -> dict[str, int] | None:
        """Where the next output goes, for `since`. None while printed text goes to somewhere else."""
        if self._file is None or self.text_receiver or [sys.stdout, sys.stderr] != self._streams:
            return None
        self.flush()
        descriptors = {**dict(zip(STREAMS, (1, 2), strict=True)), _MARKS: self._file}
        logs = (os.fstat(log.fileno()).st_ino for log in self._logs.values())
        if [os.fstat(descriptor).st_ino for descriptor in (1, 2)] != [*logs]:
            return None
        return {name: os.fstat(descriptor).st_size for name, descriptor in descriptors.items()}

    def since(self, start: dict[str, int], end: dict[str, int]) -> list[Output]:
        """All that was put out between two positions, in order, for `repeat`."""
        with self._attempt.outputs_file.open("rb") as file:
            file.seek(start[_MARKS])
            marks = [json.loads(line) for line in file.read(end[_MARKS] - start[_MARKS]).splitlines()]
        found: list[Output] = []
        for before, mark in pairwise((start, *marks, end)):
            for descriptor, (stream, log) in enumerate(self._logs.items(), 1):
                if mark[stream] > before[stream]:
                    log.seek(before[stream])
                    found.append((descriptor, log.read(mark[stream] - before[stream])))
            if mark is not end:
                found.append({key: value for key, value in mark.items() if key not in ("cell", *STREAMS)})
        return found

    def repeat(self, outputs: list[Output]) -> None:
        """Put out again what `since` gave."""
        self.flush()
        for output in outputs:
            if isinstance(output, dict):
                self.mark(**output)
            else:
                self._streams[output[0] - 1].buffer.write(output[1])
                self.flush()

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
