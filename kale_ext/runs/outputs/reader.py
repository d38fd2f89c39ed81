"""A run's outputs at one moment: under each cell as Run All would leave them, or all those of one step."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kale_ext.masking.names import is_masked
from kale_ext.masking.secrets import Secrets
from kale_ext.model.errors import UsageError
from kale_ext.model.history import PlanSnapshot
from kale_ext.model.run import Failure, RunRecord, StepRecord
from kale_ext.runs.outputs.attempts import AttemptOutputs, read_attempt, state_of
from kale_ext.runs.outputs.widgets import with_static_widgets
from kale_ext.store.attempt import Attempt
from kale_ext.store.cell_outputs import Output, widget_state_of
from kale_ext.store.project import SNAPSHOT_FILE
from kale_ext.store.trust.run_signatures import RunSignatures
from kale_ext.store.variables import read_snapshot

_CELL_FRAME = re.compile(r'File "<cell ([^>]*)>"(?=, line )')


@dataclass(slots=True)
class OutputList:
    """The outputs that stand in one place: under a cell, or in a step's details."""

    outputs: list[Output] = field(default_factory=list)
    execution_count: int | None = None
    is_trusted: bool = True


class OutputReader:
    """Reads one run's outputs again and again. An attempt's files are read only if they have changed."""

    def __init__(self, folder: Path, secrets: Secrets | None = None, *, for_editor: bool = True) -> None:
        """Without `secrets`, those in the outputs stay masked.

        Unless `for_editor`, `by_cell` gives only what the cells put out: widgets stay views, and no note
        tells of an overridden parameter.
        """
        self._for_editor = for_editor
        self._folder = folder
        self._secrets = secrets
        self._snapshot = PlanSnapshot()
        self._is_own = False
        self._read: dict[Path, tuple[object, AttemptOutputs]] = {}

    @property
    def snapshot(self) -> PlanSnapshot:
        """The run's plan snapshot, which is empty until the run has begun."""
        file = self._folder / SNAPSHOT_FILE
        if not self._snapshot.cells and file.exists():
            self._snapshot = read_snapshot(file)
        return self._snapshot

    def of_step(self, record: RunRecord, step: StepRecord) -> OutputList:
        """All that a step has put out, also before its turn and between its cells."""
        attempts = [self._outputs_in(attempt, record) for attempt in self._attempts_of([step])]
        outputs = (
            output
            for attempt in attempts
            for cell in attempt.by_cell
            for output in _without_last_error(attempt, cell)  # Its traceback is in stderr too.
        )
        return OutputList(_Finisher(attempts).finish(outputs), is_trusted=False)

    def by_cell(self, record: RunRecord) -> dict[str, OutputList]:
        """The outputs of each of the notebook's own cells that the run was asked for, by cell id.

        Raises UsageError if the run has ended, and its outputs are gone.
        """
        snapshot, is_running = self.snapshot, record.status == "running"
        steps = record.all_steps
        folders = [attempt.folder for attempt in self._attempts_of(steps)]
        if not is_running and (not snapshot.cells or (folders and not any(map(Path.exists, folders)))):
            raise UsageError(f"The outputs of run {record.id} are not stored any more.")
        shown_under = snapshot.shown_under or {cell: cell for cell in record.cells if cell in snapshot.cells}
        cells = {own: OutputList() for own in shown_under.values()}
        for cell, note in _override_notes(snapshot) if self._for_editor else ():
            if cell in shown_under:
                cells[shown_under[cell]].outputs.append(note)
        attempts, first_waiting = self._in_order(record)
        finisher = _Finisher(attempts, draws_widgets=self._for_editor)
        for attempt in attempts:
            for cell in filter(shown_under.__contains__, attempt.by_cell):
                shown = cells[shown_under[cell]]
                # The attempt may yet be tried again.
                shown.outputs += _without_last_error(attempt, cell) if is_running else attempt.by_cell[cell]
                shown.is_trusted &= attempt.is_trusted and finisher.is_trusted
        failures = {} if is_running else self._failures_by_cell(record)
        counts = _counts(snapshot, shown_under)
        for cell, count in counts.items():
            if count >= first_waiting and cell not in failures:
                continue
            cells[shown_under[cell]].execution_count = count
            if cell in failures:
                _add_error(cells[shown_under[cell]].outputs, failures[cell])
                break
        for shown in cells.values():
            shown.outputs = [_with_frames_named(output, counts) for output in finisher.finish(shown.outputs)]
        return cells

    def _failures_by_cell(self, record: RunRecord) -> dict[str | None, Failure]:
        """Each failure, by the cell that was running. Its own `cell` may be that of a called function."""
        failures = {}
        for step in record.all_steps:
            if step.error:
                attempts = self._attempts_of([step]) if step.status == "failed" else []
                read = (self._outputs_in(attempt, record) for attempt in attempts)
                running = next((each.last_cell for each in read if not each.has_succeeded), None)
                failures[running or step.error.cell] = step.error
        return failures

    def _in_order(self, record: RunRecord) -> tuple[list[AttemptOutputs], float]:
        """The attempts that Run All has come to, and the count of the first cell that it has not."""
        attempts = self._attempts_of(record.all_steps)
        by_position = {attempt.folder.name.partition("-")[0]: attempt for attempt in attempts}
        reached: list[AttemptOutputs] = []
        for part in self.snapshot.parts:
            counts = {span.cell: span.count for span in part.code_spans}
            first = min(counts.values(), default=0)
            attempt = by_position.get(f"{part.position:03}")
            if not attempt or (record.status == "running" and not attempt.turn_file.exists()):
                return reached, first
            reached.append(found := self._outputs_in(attempt, record))
            if not found.has_succeeded:
                return reached, counts.get(found.last_cell or "", first - 1) + 1
        return reached, float("inf")

    def _attempts_of(self, steps: Iterable[StepRecord]) -> list[Attempt]:
        # A record may come from someone else, so only the last element of a folder's name counts.
        names = (Path(name).name for step in steps for name in step.logs)
        return [Attempt(self._folder / name) for name in names if name not in ("", "..")]

    def _outputs_in(self, attempt: Attempt, record: RunRecord) -> AttemptOutputs:
        is_in_own_run = record.status == "running" and self._is_signed()
        state = (state_of(attempt), is_in_own_run)
        if attempt.folder not in self._read or self._read[attempt.folder][0] != state:
            self._read[attempt.folder] = (state, read_attempt(attempt, is_in_own_run, self._secrets))
        return self._read[attempt.folder][1]

    def _is_signed(self) -> bool:
        file = self._folder / SNAPSHOT_FILE
        if not self._is_own and file.exists():
            self._is_own = RunSignatures(self._folder).is_signed(file, file.read_bytes())
        return self._is_own


class _Finisher:
    """Gives outputs what later cells have done to them: updates of displays, and changes to widgets."""

    def __init__(self, attempts: list[AttemptOutputs], draws_widgets: bool = True) -> None:
        self._draws_widgets = draws_widgets
        self._displays = {name: content for each in attempts for name, content in each.displays.items()}
        self._widgets = widget_state_of(mark for each in attempts for mark in each.widget_marks)
        self.is_trusted = all(each.is_trusted for each in attempts if each.displays or each.widget_marks)
        """Whether all that `finish` may bring into an output is trusted."""

    def finish(self, outputs: Iterable[Output]) -> list[Output]:
        """The outputs in nbformat. Text of one stream that stands together is joined, as front ends do."""
        finished: list[Output] = []
        updated = self._updated(outputs)
        for output in with_static_widgets(updated, self._widgets) if self._draws_widgets else updated:
            if finished and "name" in output and finished[-1].get("name") == output["name"]:
                finished[-1] = {**output, "text": finished[-1]["text"] + output["text"]}
            else:
                finished.append(output)
        return finished

    def _updated(self, outputs: Iterable[Output]) -> Iterator[Output]:
        for output in outputs:
            if "display_id" in output:
                output = {**output, **self._displays.get(output["display_id"], {})}
                del output["display_id"]
            yield output


def _override_notes(snapshot: PlanSnapshot) -> Iterator[tuple[str, Output]]:
    """A line for the cell of each parameter that the run gave another value, unless that is a secret.

    The outputs are saved with the notebook, whose readers would take them for those of the cell's own value.
    """
    for statement in (each for each in snapshot.replayables if each.is_parameter):
        name = statement.binds[0]
        value = (snapshot.parameters or {}).get(name, statement.code)
        if value != statement.code and not is_masked(value):
            text = f"The outputs below are from a run with {name} = {value}\n"
            yield statement.span.cell, {"output_type": "stream", "name": "stdout", "text": text}


def _without_last_error(attempt: AttemptOutputs, cell: str) -> list[Output]:
    """A cell's outputs, but for an error with which its attempt is failing."""
    outputs = attempt.by_cell[cell]
    if attempt.has_succeeded or cell != attempt.last_cell:
        return outputs
    return [output for output in outputs if output["output_type"] != "error"]


def _counts(snapshot: PlanSnapshot, cells: Iterable[str]) -> dict[str, int]:
    """The execution count of each of these cells that is not empty, in running order."""
    spans = (
        *(each.span for each in snapshot.replayables),
        *(s for p in snapshot.parts for s in p.code_spans),
    )
    counts = {span.cell: span.count for span in spans if span.count}
    taken, ordered, last = set(counts.values()), {}, 0
    for cell in cells:
        if cell in counts:
            ordered[cell] = last = counts[cell]
        elif cell in snapshot.cells and last + 1 not in taken:  # A shared cell of comments is in no span.
            ordered[cell] = last = last + 1
    return ordered


def _with_frames_named(output: Output, counts: dict[str, int]) -> Output:
    """An output whose traceback names cells as a kernel's does, by their counts. No front end shows ids."""
    if output["output_type"] != "error":
        return output

    def name(frame: re.Match[str]) -> str:
        return f"Cell In[{counts[frame[1]]}]" if frame[1] in counts else frame[0]

    return {**output, "traceback": [_CELL_FRAME.sub(name, str(line)) for line in output["traceback"]]}


def _add_error(outputs: list[Output], failure: Failure) -> None:
    """Show a failure that the cell has not shown itself, such as a killed process or a broken import."""
    if not any(output["output_type"] == "error" for output in outputs):
        text = failure.traceback if failure.kind == "exception" and failure.traceback else failure.message
        name = failure.exception or "StepFailed"
        value = failure.message.removeprefix(f"{name}: ")
        outputs.append(
            {"output_type": "error", "ename": name, "evalue": value, "traceback": text.splitlines()}
        )
