"""Reads or follows the logs of any run of a notebook, also of one that goes on in another process."""

import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from kale_ext.masking.secrets import Secrets
from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import UsageError
from kale_ext.model.logs import LogLine, RunLog, StepLog
from kale_ext.model.run import StepRecord
from kale_ext.runs.history import find_run
from kale_ext.runs.logs.run_reader import RunLogReader
from kale_ext.store.attempt import STREAMS
from kale_ext.store.project import ProjectStore
from kale_ext.store.trust.signing import digest_key

_POLL_SECONDS = 0.1


class StoredLogs:
    """The logs of one run, or of one of its steps. They can be read once."""

    def __init__(self, notebook: Path, step: str | None = None, run: str | None = None) -> None:
        """`run` is as for `find_run`. Raises UsageError for an unknown run or step, or logs that are gone."""
        self.record = record = find_run(notebook, run)
        """The run's record, as it was when the logs were last read."""
        self._step = step
        self._store = ProjectStore(notebook, record.notebook_key)
        if not self.steps() and step is not None:
            names = [each.name for each in record.steps]
            choices = did_you_mean(step, names) or f"Its steps are: {', '.join(names)}."
            raise UsageError(f"Run {record.id} has no step '{step}'. {choices}")
        folder = self._store.run_folder(record.id)
        listed = [folder / Path(name).name for each in self.steps() for name in each.logs]
        if listed and record.status != "running" and not any(map(Path.exists, listed)):
            raise UsageError(f"The logs of run {record.id} are not stored any more.")
        secrets = Secrets(notebook.parent, os.environ, digest_key())
        secrets.add_surroundings()  # Release 0.1 did not mask its logs.
        self._reader = RunLogReader(folder, secrets, step)

    def steps(self) -> list[StepRecord]:
        """The records of the steps that are read."""
        record = self.record
        setup = [step for step in record.setup if step.kind == "setup"]
        steps = (*setup, *record.steps, *(step for step in record.setup if step.kind != "setup"))
        return [step for step in steps if self._step in (None, step.name)]

    def lines(self, follow: bool = False) -> Iterator[LogLine]:
        """The lines so far. With `follow`, also those that are printed until the run or the step ends."""
        for batch in self.batches(follow):
            yield from batch

    def batches(self, follow: bool = False) -> Iterator[Iterator[LogLine]]:
        """The same lines, in the portions in which they are found. A portion may be empty."""
        while follow and not self._has_ended():
            yield self._reader.read(self.record, with_overdue=True)
            time.sleep(_POLL_SECONDS)
            self.record = self._store.run(self.record.id)
        yield self._reader.read(self.record, is_last=True)

    def summary(self, lines: Iterable[LogLine]) -> RunLog:
        """These lines by step."""
        by_step: dict[str, list[LogLine]] = {}
        for line in lines:
            by_step.setdefault(line.step, []).append(line)
        steps = []
        for step in self.steps():
            own = by_step.get(step.name, [])
            stdout, stderr = (_joined(line for line in own if line.stream == name) for name in STREAMS)
            if own or step.kind == "step":
                steps.append(StepLog(step.name, step.status, stdout, stderr, _joined(own)))
        return RunLog(self.record.id, self.record.status, steps)

    def _has_ended(self) -> bool:
        if self.record.status != "running":
            return True
        return self._step is not None and self.steps()[0].status in ("succeeded", "cached")


def _joined(lines: Iterable[LogLine]) -> str:
    return "".join(f"{line.text}\n" for line in lines)
