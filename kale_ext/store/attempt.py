"""The folder of one attempt at a part: two logs, the rich outputs, the profile, and last of all the manifest.

Printed text goes only to the logs. Each line of the outputs file notes how long the logs were at
that moment, which is enough to give every cell its text, even after a crash.
"""

import errno
import json
import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from kale_ext.model.encoding import decode
from kale_ext.model.handover import Manifest
from kale_ext.model.run import Failure
from kale_ext.model.sweep import Point
from kale_ext.store.files import write_record
from kale_ext.store.kills import memory_kills

STREAMS = ("stdout", "stderr")
APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
UNWRITABLE = {228: errno.ENOSPC, 229: errno.EDQUOT, 227: errno.EFBIG}
"""The exit statuses by which a worker says why it can write nothing, not even to its log."""
_MOST_TEXT = 10_000_000
"""Bytes of printed text that one output holds; the log keeps the rest."""

Output = dict[str, Any]


def marks_in(path: Path) -> Iterator[dict[str, Any]]:
    # A killed process may leave no file, or half a line.
    with suppress(FileNotFoundError, ValueError), path.open("rb") as lines:
        yield from map(json.loads, lines)


class Attempt:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.outputs_file = folder / "outputs.jsonl"
        self.profile_file = folder / "profile.jsonl"
        self.exported_file = folder / "exported"
        self.exported_note = folder / "exported.json"
        self.failure_file = folder / "failure.json"
        self.scene_file = folder / "scene.json"
        self._kill_mark = folder / "killed-for-memory"
        self._manifest_file = folder / "manifest.json"

    def log(self, stream: str) -> Path:
        return self.folder / f"{stream}.log"

    def write_manifest(self, manifest: Manifest) -> None:
        write_record(self._manifest_file, manifest)

    def manifest(self) -> Manifest | None:
        try:
            return decode(Manifest, json.loads(self._manifest_file.read_bytes()))
        except FileNotFoundError:
            return None

    def copy_to(self, other: "Attempt", moved: dict[str, tuple[str, int]] | None = None) -> None:
        """The logs and outputs. `moved` has the new id and execution count of cells that have others now."""
        other.folder.mkdir(parents=True, exist_ok=True)
        profile = [self.profile_file] if self.profile_file.exists() else []
        for path in (*map(self.log, STREAMS), *profile, *(() if moved else (self.outputs_file,))):
            try:
                os.link(path, other.folder / path.name)
            except OSError:
                shutil.copyfile(path, other.folder / path.name)
        if moved:
            with self.outputs_file.open("rb") as lines, other.outputs_file.open("w") as copy:
                for mark in map(json.loads, lines):
                    if mark["cell"] in moved:
                        mark["cell"], count = moved[mark["cell"]]
                        if "execution_count" in mark.get("output", ()):
                            mark["output"]["execution_count"] = count
                    print(json.dumps(mark), file=copy)

    def tail(self, stream: str, limit: int) -> str:
        return self._text(stream, max(self._size(stream) - limit, 0), limit)

    def scene(self) -> dict[str, Any]:
        """What the worker saw when it failed, if it wrote that down."""
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads(self.scene_file.read_bytes()))
        return {}

    def earlier_failure(self) -> Failure | None:
        """That of a process that ended while it looked into it."""
        with suppress(OSError, ValueError):
            return None if self.scene() else decode(Failure, json.loads(self.failure_file.read_bytes()))
        return None

    def note_end(self, status: int, kills_before: int) -> None:
        """On the machine where the process ran. `kills_before` is `memory_kills()` at the task's start."""
        if status == -9 and memory_kills() > kills_before:
            with suppress(OSError):
                self._kill_mark.touch()

    def crash(self, status: int, start_log: str = "") -> Failure:
        """For a process that ended with this status and left no manifest."""
        if failure := self.earlier_failure():
            return failure
        if status in UNWRITABLE:
            message = f"The step could not write to {self.folder}: {os.strerror(UNWRITABLE[status])}."
            return Failure("engine", message, *self.last_place())
        said = self.tail("stderr", 2000)
        how = f"exited early, with status {status}"
        if status < 0:
            name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
            how = f"was killed by {name}{', from the out-of-memory killer' * self._kill_mark.exists()}"
        if not self.outputs_file.exists():
            why = (start_log or said).strip()[-2000:] or f"It {how}."
            return Failure("engine", f"The step's process could not start. {why}")
        kind: Literal["signal", "exit"] = "signal" if status < 0 else "exit"
        return Failure(kind, f"The step's process {how}.", *self.last_place(), said)

    def last_place(self) -> tuple[str | None, int | None]:
        """The cell that was running when the process stopped, and the line of its top-level statement."""
        last = [{}, *(mark for mark in marks_in(self.profile_file) if "sample" not in mark)][-1]
        if "at" in last:
            return last["cell"], last["line"]
        return [None, *(mark["cell"] for mark in marks_in(self.outputs_file))][-1], None

    def outputs(self, with_text: bool = True) -> dict[str, list[Output]]:
        """nbformat outputs by cell id."""
        cells: dict[str, list[Output]] = {}
        shown: dict[str, list[Output]] = {}
        outputs: list[Output] = []
        offsets = dict.fromkeys(STREAMS, 0)
        clear_next = False
        end = {"cell": None, **{stream: self._size(stream) for stream in STREAMS}}
        for mark in (*(mark for mark in marks_in(self.outputs_file) if "point" not in mark), end):
            fresh = [
                self._stream(s, offsets[s], mark[s]) for s in STREAMS if with_text and mark[s] > offsets[s]
            ]
            offsets = {stream: mark[stream] for stream in STREAMS}
            if "output" in mark:
                fresh.append(mark["output"])
                shown.setdefault(mark.get("display_id", ""), []).append(mark["output"])
            if clear_next and fresh:
                outputs.clear()
                clear_next = False
            outputs += fresh
            if "update" in mark:
                for output in shown.get(mark["display_id"], ()):
                    output.update(mark["update"])
            if mark.get("clear") == "now":
                outputs.clear()
            following = cells.setdefault(mark["cell"], []) if mark["cell"] else []
            clear_next = following is outputs and (clear_next or mark.get("clear") == "wait")
            outputs = following
        return cells

    def points(self, offset: int = 0) -> tuple[list[Point], int]:
        """What `log_metric` has recorded from this offset on, and the offset at which to go on."""
        points = []
        with suppress(FileNotFoundError, ValueError), self.outputs_file.open("rb") as lines:
            lines.seek(offset)
            while (line := lines.readline()).endswith(b"\n"):
                offset += len(line)
                if b'"point": [' in line[:500] and (point := json.loads(line).get("point")):
                    points.append(Point(*point))
        return points, offset

    def _stream(self, stream: str, start: int, end: int) -> Output:
        text = self._text(stream, start, min(end - start, _MOST_TEXT))
        if end - start > _MOST_TEXT:
            text += f"\n[The rest is in the step's {stream}.log.]\n"
        return {"output_type": "stream", "name": stream, "text": text}

    def _size(self, stream: str) -> int:
        return self.log(stream).stat().st_size if self.log(stream).exists() else 0

    def _text(self, stream: str, start: int, length: int) -> str:
        if not self.log(stream).exists():
            return ""
        with self.log(stream).open("rb") as log:
            log.seek(start)
            return log.read(length).decode(errors="replace")
