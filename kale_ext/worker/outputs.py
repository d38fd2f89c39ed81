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
from pathlib import Path
from typing import Any

from kale_ext.masking.secrets import Secrets
from kale_ext.store.attempt import APPEND_FLAGS, STREAMS, Attempt
from kale_ext.store.cell_outputs import unmasked
from kale_ext.store.logs import read_bytes
from kale_ext.store.masked_logs import add_holes, mask_log
from kale_ext.worker.logged_points import PointRouter

Output = tuple[int, bytes] | dict[str, Any]
"""Text with the descriptor that it was written to, or the content of a mark."""

_MARKS = "marks"
MAX_STREAM_SWITCHES = 5000
"""How many changes from stderr to stdout are marked in one cell. Later text is in order by stream."""


class Outputs:
    """Sends stdout and stderr to an attempt's logs, and writes all other outputs to its outputs file.

    Secrets are masked as Python writes them, and in what native code or a program wrote at each cell's end.
    """

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self.cell: str | None = None
        self.text_receiver: Callable[[str, str], None] | None = None
        """While set, it is given the printed text, with the stream's name, and the cell is not."""
        self._file: int | None = None
        self._logs: dict[str, io.FileIO] = {}
        self._marked = dict.fromkeys(STREAMS, 0)
        """The size of each log at the last mark."""
        self._points = PointRouter(self.mark)
        self._has_new_stderr = False
        """Whether Python has written to stderr since the last mark."""
        self._switches = 0
        self._pid = 0
        # Done before any library is imported, as they keep references to these.
        files = (_MaskingFile(n, secrets, self._log_behind, self._before_write) for n in (1, 2))
        self._streams = [_text_stream(file) for file in files]
        sys.stdout, sys.stderr = self._streams

    def direct_to(self, attempt: Attempt) -> None:
        """Write to this attempt's files from now on.

        Descriptors are redirected, so that what native code and child processes print is kept too.
        """
        self.flush()
        self._attempt, self._pid = attempt, os.getpid()
        self._masked = dict.fromkeys(STREAMS, 0)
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
        self._points.direct_to(attempt)

    def flush(self) -> None:
        for stream in self._streams:
            with suppress(OSError, ValueError):
                stream.flush()

    def enter(self, cell: str | None) -> None:
        """Mark the start of a cell's outputs, or with None their end."""
        self.flush()
        self.cell, self._switches = cell, 0
        self.mark()
        if cell is None:
            self.mask_logs()

    def mask_logs(self, from_start: bool = False) -> None:
        """Mask what has been added to the logs. After a secret has become known, do it `from_start`."""
        self.flush()
        for stream, start in self._masked.items() if self._secrets else ():
            self._masked[stream] = mask_log(
                self._attempt.log(stream), self._secrets, 0 if from_start else start
            )

    def _log_behind(self, descriptor: int) -> Path | None:
        """The log that a descriptor writes to. None if the notebook has pointed it at something else."""
        stream = STREAMS[descriptor - 1]
        is_log = stream in self._logs and os.path.sameopenfile(descriptor, self._logs[stream].fileno())
        return self._attempt.log(stream) if is_log else None

    def _before_write(self, descriptor: int) -> None:
        """Keep the two streams in order. Between two marks, stdout counts as printed before stderr."""
        if descriptor == 2:
            self._has_new_stderr = True
        elif self._has_new_stderr and self._switches < MAX_STREAM_SWITCHES and not self.text_receiver:
            self._switches += 1
            with suppress(OSError):  # The notebook may have closed stderr.
                if self._file is not None and os.getpid() == self._pid and all(map(self._log_behind, (1, 2))):
                    self._write_mark(self._file, self._log_sizes())

    def _log_sizes(self) -> dict[str, int]:
        return {stream: os.fstat(descriptor).st_size for descriptor, stream in enumerate(STREAMS, 1)}

    def _write_mark(self, file: int, fields: dict[str, Any]) -> None:
        self._has_new_stderr = False
        data = f"{json.dumps({'cell': self.cell, **fields}, default=_as_json)}\n".encode()
        while data:  # A disk that fills up takes a part without complaint.
            data = data[os.write(file, data) :]

    def mark(self, **content: Any) -> None:
        """Add a line of JSON to the outputs file. It has the logs' sizes, which place it among the text."""
        if self._file is not None:
            self.flush()
            sizes = self._log_sizes()
            if self.text_receiver and sizes != self._marked:
                content["diverted"] = True
                self._pass_text(self.text_receiver, sizes)
            self._marked = sizes
            if content and self._secrets:
                content, holes = self._secrets.mask_strings(json.loads(json.dumps(content, default=_as_json)))
                content |= {"holes": holes} if holes else {}
            self._write_mark(self._file, {**sizes, **content})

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
            lines = file.read(end[_MARKS] - start[_MARKS]).splitlines()
        marks = [unmasked(json.loads(line), self._secrets) for line in lines]
        sizes = start
        for mark in marks:  # A point from another process has no sizes of its own.
            sizes = {stream: mark.setdefault(stream, sizes[stream]) for stream in STREAMS}
        found: list[Output] = []
        for before, mark in pairwise((start, *marks, end)):
            for descriptor, stream in enumerate(STREAMS, 1):
                if mark[stream] > before[stream]:
                    found.append((descriptor, self._printed(stream, before[stream], mark[stream])))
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
        for stream in STREAMS:
            if sizes[stream] > self._marked[stream]:
                text = self._printed(stream, self._marked[stream], sizes[stream])
                receiver(stream, text.decode(errors="replace"))

    def _printed(self, stream: str, start: int, end: int) -> bytes:
        return read_bytes(self._attempt.log(stream), start, end, self._secrets)


class _MaskingFile(io.FileIO):
    """Writes to a descriptor. While that leads to a log, secrets are masked before they reach the disk."""

    def __init__(
        self,
        descriptor: int,
        secrets: Secrets,
        log_behind: Callable[[int], Path | None],
        before_write: Callable[[int], None],
    ) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._secrets = secrets
        self._log_behind = log_behind
        self._before_write = before_write

    def write(self, data: Any, /) -> int:
        self._before_write(self.fileno())
        found = self._secrets.mask(data) if self._secrets else None
        if not found or not (log := self._log_behind(self.fileno())):
            return super().write(data)
        written = super().write(found[0])
        add_holes(log, (hole.moved_by(self.tell() - written) for hole in found[1]))
        return written


def _text_stream(file: io.FileIO) -> io.TextIOWrapper:
    return io.TextIOWrapper(
        io.BufferedWriter(file), "utf-8", "backslashreplace", newline="", line_buffering=True
    )


def _as_json(value: Any) -> object:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, date):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else str(value)
