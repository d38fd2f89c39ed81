"""The folder of one attempt at a part: two logs, the rich outputs, the profile, and lastly the manifest.

Printed text goes only to the logs. Each line of the outputs file, a *mark*, notes how long the logs were at
that moment. That is enough to give every cell its text, even after a crash.
"""

import errno
import hashlib
import json
import os
import shutil
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from kale_ext.masking.secrets import Secrets
from kale_ext.model.manifest import Manifest
from kale_ext.model.run import Failure
from kale_ext.model.statement_cache import LoopProgress
from kale_ext.model.sweep import Point
from kale_ext.model.traces import UNKNOWN_STATE, Traces
from kale_ext.store.cell_outputs import Mark, Output, log_ranges_of, outputs_of, unmasked
from kale_ext.store.logs import punch_hole, read_text, size_of
from kale_ext.store.masked_logs import HOLES_FILE, mask_log
from kale_ext.util.atomic_write import write_record
from kale_ext.util.json_codec import Record, decode, encode
from kale_ext.util.oom import oom_kill_count

STREAMS = ("stdout", "stderr")
APPEND_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
"""The flags with which a worker opens the logs and the files of marks."""
WRITE_ERROR_EXIT_CODES = {228: errno.ENOSPC, 229: errno.EDQUOT, 227: errno.EFBIG}
"""The exit statuses by which a worker says why it can write nothing, not even to its log."""
LOST_WRITE_EXIT_CODE = 226
"""The exit status of a worker that could not write a file which the notebook had left open."""


def read_marks(path: Path) -> Iterator[dict[str, Any]]:
    """The objects in a JSON Lines file. A killed process may leave no file, or half a line at the end.

    The points that other processes have added are left out.
    """
    with suppress(FileNotFoundError, ValueError), path.open("rb") as lines:
        yield from (mark for mark in map(json.loads, lines) if list(mark) != ["point"])


def _add_traces(manifest: Any) -> Any:
    """Migrate a stored manifest that has lists of paths in place of traces."""
    read, written = manifest.get("files_read", ()), manifest.get("files_written", ())
    if not manifest.get("traces") and (read or written):
        traces = Traces(
            input_files=dict.fromkeys(map(os.path.normpath, read), UNKNOWN_STATE),
            output_files=dict.fromkeys(written, UNKNOWN_STATE),
            edited_files=manifest.get("files_appended", []),
            uncacheable_reason="left no traces",
        )
        manifest["traces"] = encode(traces)
    return manifest


def _read(kind: type[Record], path: Path, migrate: Callable[[Any], Any] = lambda data: data) -> Record | None:
    try:
        return decode(kind, migrate(json.loads(path.read_bytes())))
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        return None


def _paths_in(list_file: Path) -> list[str]:
    """The paths in a file in which each ends in a NUL."""
    return list(map(os.fsdecode, list_file.read_bytes().split(b"\0")[:-1]))


def signal_name(number: int) -> str:
    """Such as "SIGKILL", or "signal 40" for one without a name."""
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")


class Attempt:
    """The files of one attempt at running a part. The worker writes them, and all others read them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.outputs_file = folder / "outputs.jsonl"
        self.profile_file = folder / "profile.jsonl"
        self.end_values_file = folder / "end-values"
        self.withdrawn_file = folder / "withdrawn"
        """Appears if the attempt's result does not count, and it has had no effect."""
        self.exported_file = folder / "exported"
        self.exported_metadata_file = folder / "exported.json"
        self.failure_file = folder / "failure.json"
        self.crash_context_file = folder / "scene.json"
        self._oom_marker = folder / "killed-for-memory"
        self.inputs_file = folder / "inputs.json"
        """Appears when the part's code begins. For a part that may be held, a manifest of its inputs."""
        self.held_file = folder / "held.json"
        """The part's traces up to the effect before which it is held."""
        self.read_list = folder / "read"
        """The paths that a part has read ahead of its turn, each ending in a NUL."""
        self.release_file = folder / "released"
        """Appears when a held part may go on."""
        self.effect_file = folder / "effect"
        """Names the part's first effect that must not happen twice, just before it happens."""
        self.turn_file = folder / "in-turn"
        """Appears when all parts above have succeeded, and have left what this attempt was given."""
        self.temporary_list = folder / "temporary"
        """The temporary files and folders that a part made ahead of its turn, each path ending in a NUL."""
        self._loops_file = folder / "loops.jsonl"
        self.manifest_file = folder / "manifest.json"
        self.lost_write_file = folder / "lost-write"
        """Says which file could not be written when the process ended, if there was room to say it."""

    def effect(self) -> str:
        """What the part has announced in `effect_file`, if anything."""
        return self.effect_file.read_text("utf-8", "replace") if self.effect_file.exists() else ""

    def lost_write_message(self) -> str:
        """Why the process, whose last attempt this was, has exited with `LOST_WRITE_EXIT_CODE`."""
        told = ""
        with suppress(OSError):
            told = self.lost_write_file.read_text(encoding="utf-8")
        return f"A file that the notebook left open could not be written. {told or 'The disk may be full.'}"

    def log(self, stream: str) -> Path:
        """The path of the log of "stdout" or "stderr"."""
        return self.folder / f"{stream}.log"

    def write_manifest(self, manifest: Manifest) -> None:
        write_record(self.manifest_file, manifest)

    def manifest(self) -> Manifest | None:
        """The attempt's manifest. None if it is missing or damaged."""
        return _read(Manifest, self.manifest_file, _add_traces)

    def mark_code_began(self, inputs: Manifest | None) -> None:
        """Note that the part's code begins, with a manifest of its inputs if the part may be held."""
        if inputs:
            write_record(self.inputs_file, inputs)
        else:
            self.inputs_file.touch()

    def code_began(self) -> float | None:
        """When the part's code began, in Unix time; None if it has not."""
        try:
            return self.inputs_file.stat().st_mtime
        except FileNotFoundError:
            return None

    def add_loop_progress(self, progress: LoopProgress) -> None:
        with suppress(OSError), self._loops_file.open("a", encoding="ascii") as lines:
            lines.write(json.dumps(encode(progress)) + "\n")

    def loop_progress(self) -> LoopProgress | None:
        """The last that a running part on a cluster has told of its loops."""
        with suppress(OSError, ValueError, LookupError, TypeError), self._loops_file.open("rb") as file:
            file.seek(max(size_of(self._loops_file) - (1 << 14), 0))
            return decode(LoopProgress, json.loads(file.read().split(b"\n")[-2]))
        return None

    def remove_temporary_files(self) -> None:
        """Remove those of a part that ran ahead, if its process has ended before the part's turn came."""
        if self.temporary_list.exists() and not (self.manifest_file.exists() or self.release_file.exists()):
            for path in _paths_in(self.temporary_list):
                shutil.rmtree(path, ignore_errors=True)
                with suppress(OSError):
                    os.unlink(path)

    def paths_read_ahead(self) -> set[str]:
        """The paths that a running part has read so far, ahead of its turn."""
        with suppress(FileNotFoundError):
            return set(_paths_in(self.read_list))
        return set()

    def seconds_held_since(self, moment: float) -> float:
        """For how long the part was held, if it was released after this Unix time. Otherwise zero."""
        with suppress(FileNotFoundError):
            if (released := self.release_file.stat().st_mtime) > moment:
                return max(released - max(self.held_file.stat().st_mtime, moment), 0.0)
        return 0.0

    def held_manifest(self) -> Manifest | None:
        """What a part that may be held was given, with its traces so far if it is held."""
        manifest = _read(Manifest, self.inputs_file)
        if manifest:
            manifest.traces = _read(Traces, self.held_file)
        return manifest

    def copy_to(self, other: "Attempt", moved: dict[str, tuple[str, int]] | None = None) -> None:
        """Link or copy the logs, outputs, profile and end values into another attempt's folder.

        `moved` has the new id and execution count of each cell for which they have changed, by its old id.
        """
        other.folder.mkdir(parents=True, exist_ok=True)
        unchanged = [self.log(stream) for stream in STREAMS]
        unchanged += filter(Path.exists, (self.profile_file, self.end_values_file, self.folder / HOLES_FILE))
        if not moved:
            unchanged.append(self.outputs_file)
        for path in unchanged:
            try:
                os.link(path, other.folder / path.name)
            except OSError:
                shutil.copyfile(path, other.folder / path.name)
        if moved:
            try:
                self._copy_outputs(other, moved)
            except (ValueError, LookupError, TypeError) as error:
                raise OSError(f"{self.outputs_file} is damaged") from error

    def _copy_outputs(self, other: "Attempt", moved: dict[str, tuple[str, int]]) -> None:
        with self.outputs_file.open("rb") as lines, other.outputs_file.open("w") as copy:
            for mark in map(json.loads, lines):
                if mark.get("cell") in moved:
                    mark["cell"], count = moved[mark["cell"]]
                    if "execution_count" in mark.get("output", ()):
                        mark["output"]["execution_count"] = count
                print(json.dumps(mark), file=copy)

    def tail(self, stream: str, limit: int) -> str:
        """The last `limit` bytes of a log, as text."""
        size = size_of(self.log(stream))
        return read_text(self.log(stream), max(size - limit, 0), size)

    def mask_logs(self, secrets: Secrets) -> None:
        for stream in STREAMS:
            mask_log(self.log(stream), secrets)

    def trim_logs(self) -> None:
        """Free the disk space of huge logs. Each cell keeps the start and the end of what it printed."""
        # Measured first, so that what a cell prints from now on is not taken for the cell before.
        sizes = {stream: size_of(self.log(stream)) for stream in STREAMS}
        for ranges in log_ranges_of(read_marks(self.outputs_file), sizes):
            for stream, printed in ranges.items():
                punch_hole(self.log(stream), printed)

    def crash_context(self) -> dict[str, Any]:
        """What the worker saw when the part failed. Empty if the worker did not write that down."""
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads(self.crash_context_file.read_bytes()))
        return {}

    def recorded_failure(self) -> Failure | None:
        """The part's failure, if its process then ended while it was gathering the crash context."""
        if not self.crash_context():
            with suppress(OSError, ValueError):
                return decode(Failure, json.loads(self.failure_file.read_bytes()))
        return None

    def mark_if_oom_killed(self, status: int, kills_before: int) -> None:
        """Leave a marker if the out-of-memory killer ended the process.

        Call this on the machine where the process ran. `kills_before` is `memory_kills()` at the task's
        start.
        """
        if status == -9 and oom_kill_count() > kills_before:
            with suppress(OSError):
                self._oom_marker.touch()

    def crash_failure(self, status: int, start_log: str = "") -> Failure:
        """The failure to report for a process that ended with this status and left no manifest.

        `start_log` is what the process printed before it had logs of its own.
        """
        if failure := self.recorded_failure():
            return failure
        if status in WRITE_ERROR_EXIT_CODES:
            cause = os.strerror(WRITE_ERROR_EXIT_CODES[status])
            message = f"The step could not write to {self.folder}: {cause}."
            return Failure(
                "engine", message, *self.last_cell_and_line(), code="cannot-write", details={"cause": cause}
            )
        stderr = self.tail("stderr", 2000)
        how, details = f"exited early, with status {status}", {"status": str(status)}
        if status < 0:
            name = signal_name(-status)
            how, details = f"was killed by {name}", {"signal": name}
            if self._oom_marker.exists():
                how += ", from the out-of-memory killer"
                details["sender"] = "oom-killer"
        if not self.outputs_file.exists():
            why = (start_log or stderr).strip()[-2000:] or f"It {how}."
            return Failure(
                "engine", f"The step's process could not start. {why}", code="cannot-start", details=details
            )
        message = f"The step's process {how}."
        cell, line = self.last_cell_and_line()
        if status < 0:
            return Failure("signal", message, cell, line, stderr, code="killed-by-signal", details=details)
        return Failure("exit", message, cell, line, stderr, code="exited-early", details=details)

    def last_cell_and_line(self) -> tuple[str | None, int | None]:
        """The cell that was running when the process stopped, and the line of its top-level statement."""
        timed = [mark for mark in read_marks(self.profile_file) if "sample" not in mark]
        if timed and "at" in timed[-1]:  # A statement began, and never ended.
            return timed[-1]["cell"], timed[-1]["line"]
        cells = [mark["cell"] for mark in read_marks(self.outputs_file)]
        return (cells[-1] if cells else None), None

    def marks(self, secrets: Secrets | None = None) -> Iterator[Mark]:
        """The lines of the outputs file. With `secrets`, the masked ones are put back."""
        marks = read_marks(self.outputs_file)
        return marks if secrets is None else (unmasked(mark, secrets) for mark in marks)

    def outputs(
        self,
        with_text: bool = True,
        displays: dict[str, list[Output]] | None = None,
        secrets: Secrets | None = None,
    ) -> dict[str, list[Output]]:
        """Each cell's nbformat outputs, by cell id. Without `with_text`, printed text is left out.

        `displays` carries the outputs that can be updated from one attempt to the next. With `secrets`, the
        outputs are as the cells gave them, or MissingSecretError is raised.
        """
        logs = {stream: self.log(stream) for stream in STREAMS} if with_text else {}
        return outputs_of(self.marks(secrets), logs, displays, secrets)

    def outputs_digest(self) -> str:
        """The SHA-256 digest of the outputs file. Empty if there is none."""
        with suppress(FileNotFoundError), self.outputs_file.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
        return ""

    def points(self, offset: int = 0) -> tuple[list[Point], int]:
        """What `log_metric` has recorded from this offset on, and the offset at which to go on."""
        points = []
        with suppress(FileNotFoundError, ValueError), self.outputs_file.open("rb") as lines:
            lines.seek(offset)
            while (line := lines.readline()).endswith(b"\n"):
                offset += len(line)
                if b'"point": [' not in line[:500]:  # This spares parsing a large output.
                    continue
                if point := json.loads(line).get("point"):
                    points.append(Point(*point))
        return points, offset
