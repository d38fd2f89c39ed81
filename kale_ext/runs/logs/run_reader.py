"""Reads the logs of one run: which attempts count, in which order, and under which step's name."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from kale_ext.masking.secrets import Secrets
from kale_ext.model.errors import UsageError
from kale_ext.model.logs import LogLine
from kale_ext.model.run import RunRecord
from kale_ext.runs.logs.attempt_reader import AttemptReader, Printed
from kale_ext.runs.outputs.reader import OutputReader
from kale_ext.store.attempt import STREAMS, Attempt

_ATTEMPT_FOLDER = re.compile(r"(\d{3,})-[\w-]*(?:\.(\d+))?")
_MAX_REMEMBERED_LINES = 100_000


@dataclass(slots=True)
class _Part:
    """How far the attempts of one part have been read."""

    step: str
    waiting: list[Attempt] = field(default_factory=list)
    """The attempts that have not been read yet, the earliest first."""
    reader: AttemptReader | None = None
    number: int = 0
    """That of the attempt which is being read, not counting those that were withdrawn."""
    is_finished: bool = False
    given: list[Printed] = field(default_factory=list)
    """The lines that have been given of this attempt, while it may yet be withdrawn."""
    repeated: dict[str, deque[str]] = field(default_factory=dict)
    """By stream, the lines that were given of a withdrawn attempt, and that this one has yet to print."""


class RunLogReader:
    """Gives each line of a run's steps once, in any number of calls.

    A step that runs ahead of its turn may be withdrawn, and then has done nothing. So its lines are given
    only when its turn comes. If it is withdrawn even later, the lines that it then prints again are left out.
    """

    def __init__(self, folder: Path, secrets: Secrets, step: str | None = None) -> None:
        """With `step`, only that step's lines are given, and they do not wait for its turn."""
        self._folder = folder
        self._secrets = secrets
        self._step = step
        self._outputs = OutputReader(folder)
        self._parts: dict[int, _Part] = {}
        self._known: set[str] = set()
        self._peeking: dict[Path, AttemptReader] = {}

    def read(
        self, record: RunRecord, *, is_last: bool = False, with_overdue: bool = False
    ) -> Iterator[LogLine]:
        """The lines that have been printed since the last call.

        `is_last` gives all that is left. `with_overdue` adds the lines of `AttemptReader.overdue`.
        """
        self._find_attempts(record)
        # A killed process leaves no manifest, and a failed step has had its turn.
        failed = {
            Path(name).name for step in record.all_steps if step.status == "failed" for name in step.logs
        }
        for _, part in sorted(self._parts.items()):
            if self._step not in (None, part.step):
                continue
            while part.waiting:
                attempt = part.waiting[0]
                if _is_withdrawn(attempt):
                    del part.waiting[0]
                    continue
                is_due = is_last or self._step or len(part.waiting) > 1 or attempt.folder.name in failed
                if not is_due and not _has_turn(attempt):
                    break
                yield from self._begin(part, part.waiting.pop(0))
            if part.reader and (is_last or not part.is_finished) and not _is_withdrawn(part.reader.attempt):
                attempt = part.reader.attempt
                part.is_finished = attempt.manifest_file.exists() or attempt.folder.name in failed
                yield from self._lines(part, part.reader.read(is_last or part.is_finished))
                if with_overdue:
                    yield from (LogLine(part.step, *each, part.number) for each in part.reader.overdue())

    def last_lines(self, record: RunRecord) -> dict[str, str]:
        """By step, the last line or the progress bar of each one that is running, also ahead of its turn."""
        running = {
            step.name: step.logs[-1] for step in record.all_steps if step.status == "running" and step.logs
        }
        folders = {step: self._folder / Path(name).name for step, name in running.items()}
        self._peeking = {
            folder: self._peeking.get(folder) or AttemptReader(Attempt(folder), self._secrets)
            for folder in folders.values()
        }
        return {step: self._peeking[folder].peek() for step, folder in folders.items()}

    def _begin(self, part: _Part, attempt: Attempt) -> Iterator[LogLine]:
        """Go on to a part's next attempt, after the rest of the one before."""
        if part.reader and _is_withdrawn(part.reader.attempt):
            part.repeated = {
                stream: deque(
                    [*(x.text for x in part.given if x.stream == stream), *part.repeated.get(stream, ())]
                )
                for stream in STREAMS
            }
        else:
            if part.reader:
                yield from self._lines(part, part.reader.read(is_last=True))
            part.number, part.repeated = part.number + 1, {}
        part.reader, part.given, part.is_finished = AttemptReader(attempt, self._secrets), [], False

    def _lines(self, part: _Part, printed: Iterator[Printed]) -> Iterator[LogLine]:
        for each in printed:
            if len(part.given) < _MAX_REMEMBERED_LINES:
                part.given.append(each)
            repeated = part.repeated.get(each.stream)
            if not repeated or repeated.popleft() != each.text:
                yield LogLine(part.step, *each, part.number)

    def _find_attempts(self, record: RunRecord) -> None:
        """Note the new attempts. The record lists only the last of each part, and may be saved late."""
        names: set[str] = set()
        with suppress(OSError):
            names = set(os.listdir(self._folder)) - self._known
        new = sorted(
            (int(at[1]), int(at[2] or 1), at[0]) for at in map(_ATTEMPT_FOLDER.fullmatch, names) if at
        )
        steps = self._steps_by_position(record) if new else {}
        for position, _, name in new:
            if position in steps:
                self._known.add(name)
                part = self._parts.setdefault(position, _Part(steps[position]))
                part.waiting.append(Attempt(self._folder / name))

    def _steps_by_position(self, record: RunRecord) -> dict[int, str]:
        steps = {}
        with suppress(UsageError):
            steps = {part.position: part.step for part in self._outputs.snapshot.parts}
        for step in record.all_steps:
            listed = (_ATTEMPT_FOLDER.fullmatch(Path(name).name) for name in step.logs)
            steps |= {int(found[1]): step.name for found in listed if found}
        return steps


def _is_withdrawn(attempt: Attempt) -> bool:
    return attempt.withdrawn_file.exists()


def _has_turn(attempt: Attempt) -> bool:
    """Whether an attempt's turn has come, or it need not wait for that, as with `effects:independent`."""
    with suppress(OSError):
        return attempt.turn_file.exists() or attempt.inputs_file.stat().st_size == 0
    return False
