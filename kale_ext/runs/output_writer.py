"""Writes what a run's `output` option asks for: the executed notebook, or a report for readers."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from kale_ext.masking.names import HIDDEN, is_masked
from kale_ext.masking.secrets import MissingSecretError, Secrets
from kale_ext.model.errors import UsageError
from kale_ext.model.run import RunRecord
from kale_ext.notebook.executed import with_outputs, with_widgets
from kale_ext.notebook.normalize import Json, without_outputs
from kale_ext.notebook.reader_report import prose_of, render_reader_report
from kale_ext.notebook.saving import NotebookOutput
from kale_ext.output_file import OutputFile
from kale_ext.runs.output_target import OutputTarget, checked_target, names_to_come
from kale_ext.runs.planned_notebook import PlannedNotebook
from kale_ext.runs.reader_report import outputs_by_cell
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.request import RunRequest
from kale_ext.store.cell_outputs import Output, widget_state_of
from kale_ext.util.file_state import ABSENT, holds, state_of


class OutputWriter:
    """The output of one run. It is made first, so that a refused file keeps the run from starting."""

    def __init__(self, notebook: PlannedNotebook, request: RunRequest) -> None:
        """Raises UsageError if the output must not be written."""
        self._notebook, self._request = notebook, request
        self._target = checked_target(notebook, request, request.values)
        self._content, self._places = without_outputs(notebook.content), notebook.document.places
        is_in_place = isinstance(self._target, NotebookOutput) and self._target.is_in_place
        self._state_when_opened = state_of(str(request.notebook), "content") if is_in_place else ABSENT

    def prose(self) -> Json:
        """What a reader's report takes from the notebook, with secrets masked."""
        return dict(self._request.secrets.masked(prose_of(self._content)))

    def write(self, recorder: Recorder, shown_under: dict[str, str], is_cancelled: bool) -> Path | None:
        """Write the output, if there is to be one, and return its path. Raises OSError.

        `shown_under` has, for each included cell, the notebook's own cell that shows its outputs.
        """
        target = self._target
        if names_to_come(self._request):
            target = self._final_target(recorder.record, is_cancelled)
        if isinstance(target, NotebookOutput):
            self._write_notebook(target, recorder)
        elif target:
            self._write_report(target, recorder, shown_under, is_cancelled)
        return target.path if target else None

    def _final_target(self, record: RunRecord, is_cancelled: bool) -> OutputTarget | None:
        """The output with the computed defaults in its name. None if the run has stopped above them."""
        values = record.parameters | self._request.values
        if unknown := sorted(names_to_come(self._request) - values.keys()):
            if is_cancelled or any(step.error for step in record.all_steps):
                return None
            raise OSError(
                f"The output's name has {{{unknown[0]}}}, whose value is not known. Set it with -p."
            )
        try:
            return checked_target(self._notebook, self._request, values)
        except UsageError as refusal:
            raise OSError(str(refusal)) from None

    def _write_report(
        self, file: OutputFile, recorder: Recorder, shown_under: dict[str, str], is_cancelled: bool
    ) -> None:
        """Write the reader's report. The record has no final status yet, so its steps show a failure."""
        request = self._request
        outputs = outputs_by_cell(recorder.attempts(), shown_under, request.secrets)
        record = replace(recorder.record, status="cancelled" if is_cancelled else "succeeded")
        try:
            file.write(render_reader_report(self.prose(), outputs, record, request.notebook.parent))
        except UsageError as refusal:
            raise OSError(
                f"{refusal} `kale-ext report --reader` writes the page without a new run."
            ) from None

    def _write_notebook(self, output: NotebookOutput, recorder: Recorder) -> None:
        """Write the executed notebook, but never over what was saved there while the run went on."""
        request = self._request
        stored = request.stored_parameters
        overrides = {
            name: repr(HIDDEN) if is_masked(stored[name]) else stored[name] for name in request.parameters
        }
        outputs = unmasked_outputs(recorder, request.secrets)
        executed = with_outputs(self._content, request.plan, outputs, overrides, self._places)
        executed = with_widgets(executed, unmasked_widgets(recorder, request.secrets))
        try:
            if self._state_when_opened != ABSENT and not holds(self._state_when_opened, output.path):
                raise UsageError(f"{output.path.name} was changed meanwhile.")
            output.write(executed)
        except UsageError as refusal:
            aside = recorder.folder / f"{output.path.stem}.ipynb"
            with suppress(UsageError):
                replace(output, path=aside).write(request.secrets.masked(executed))
                raise OSError(f"{refusal} The executed notebook is in {aside}.") from None
            raise OSError(str(refusal)) from None


def unmasked_outputs(recorder: Recorder, secrets: Secrets) -> dict[str, list[Output]]:
    """The nbformat outputs of the cells that have run, by cell id, with any secrets that they show."""
    outputs: dict[str, list[Output]] = {}
    displays: dict[str, list[Output]] = {}
    for attempt in recorder.attempts():
        try:
            by_cell = attempt.outputs(displays=displays, secrets=secrets)
        except MissingSecretError as error:
            recorder.notice(f"An output has {error.source} masked, as that is not the same here.")
            by_cell = attempt.outputs(displays=displays)
        for cell, found in by_cell.items():
            outputs.setdefault(cell, []).extend(found)
    return outputs


def unmasked_widgets(recorder: Recorder, secrets: Secrets) -> dict[str, Any]:
    """Each widget's last state, by its id, with any secrets that it shows."""
    attempts = recorder.attempts()
    try:
        return widget_state_of(mark for each in attempts for mark in each.marks(secrets))
    except MissingSecretError:  # `unmasked_outputs` gives the notice.
        return widget_state_of(mark for each in attempts for mark in each.marks())
