"""One run of a notebook, from the first save of its record to the executed notebook."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kale_ext.analysis.parameters import shown_values
from kale_ext.masking.names import HIDDEN, is_masked
from kale_ext.masking.secrets import MissingSecretError
from kale_ext.model.errors import NoWorkerError, UsageError
from kale_ext.model.metric_labels import metric_labels
from kale_ext.model.run import Event, Failure, RunRecord
from kale_ext.model.traces import Traces
from kale_ext.notebook.executed import with_outputs, with_widgets
from kale_ext.notebook.normalize import Json, without_outputs
from kale_ext.notebook.reader_report import prose_of, render_reader_report
from kale_ext.notebook.saving import NotebookOutput
from kale_ext.output_file import OutputFile
from kale_ext.runs.engine import Runner
from kale_ext.runs.history import store_budget
from kale_ext.runs.output_target import OutputTarget, checked_target, names_to_come
from kale_ext.runs.planned_notebook import PlannedNotebook
from kale_ext.runs.reader_report import outputs_by_cell
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.request import RunRequest
from kale_ext.runs.snapshot import snapshot_for, source_digests
from kale_ext.store.cell_outputs import Output, widget_state_of
from kale_ext.store.masked_logs import mask_log
from kale_ext.store.moved_folder import MOVED_REASON, watching_folder
from kale_ext.store.project import LOCK_FILE, ProjectStore, new_run_id
from kale_ext.store.run_lock import RunLock
from kale_ext.store.trust.run_signatures import RunSignatures
from kale_ext.store.trust.signing import key_problem
from kale_ext.store.upkeep import start_upkeep
from kale_ext.util.atomic_write import write_record
from kale_ext.util.file_lock import holding
from kale_ext.util.file_state import ABSENT, holds, state_of

_LOG = logging.getLogger(__name__)


class Run:
    """A run that has been checked. `execute` starts it, and `cancel` stops it.

    It does what is the same on every engine: the record, the run lock and the executed notebook.
    """

    def __init__(
        self,
        notebook: PlannedNotebook,
        request: RunRequest,
        make_runner: Callable[[RunRequest], Runner],
        *,
        takes_run_lock: bool = True,
    ) -> None:
        """`takes_run_lock` is False where the caller holds the notebook's run lock already."""
        self.request, self._notebook = request, notebook
        self._output = checked_target(notebook, request, request.values)
        self.output: Path | None = None
        """The file that the executed notebook or the report was written to, once it has been."""
        self._store_budget = store_budget()
        store = request.project_store()
        store.create()
        store.register()
        self._key_problem = key_problem()  # This makes the key, which the request's secrets take.
        self.record = _new_record(notebook, request, store)
        self._snapshot = snapshot_for(request, notebook.document, notebook.cell_titles())
        self._content, self._places = without_outputs(notebook.content), notebook.document.places
        self._runner = make_runner(request)
        self._recorder = Recorder(self.record, request.plan, store, request.secrets)
        self._recorder.cell_titles = self._snapshot.titles
        self._takes_run_lock = takes_run_lock
        self._cancelled = False
        is_in_place = isinstance(self._output, NotebookOutput) and self._output.is_in_place
        self._state_when_opened = state_of(str(request.notebook), "content") if is_in_place else ABSENT

    @property
    def folder(self) -> Path:
        """The folder of the run's record and logs."""
        return self._recorder.folder

    def cancel(self) -> None:
        """Make `execute` return soon. Safe in any thread, and in a signal handler."""
        self._cancelled = True
        self._runner.cancel()

    def execute(self, on_event: Callable[[Event], None] | None = None) -> RunRecord:
        """Run to the end, and return the record. A failed run is returned, not raised."""
        self._recorder.on_event = on_event or self._recorder.on_event
        error, began = None, time.time()
        # The locks outlast the record's last save: a running record without its lock reads as killed.
        with watching_folder(self.request.notebook.parent) as folder, ExitStack() as locks:
            try:
                self._begin(locks)
                self._runner.run(self._recorder)
                self._write_output()
            except KeyboardInterrupt:
                self._cancelled = True
                raise
            except Exception as fault:
                _LOG.debug("Run %s could not go on", self.record.id, exc_info=True)
                error = Failure(
                    "engine",
                    f"The run could not go on: {fault}",
                    code="dask-no-worker" if isinstance(fault, NoWorkerError) else "run-error",
                    exception=type(fault).__name__,
                )
                if not isinstance(fault, OSError):
                    raise
            finally:
                if place := folder.new_place():
                    self._recorder.store = ProjectStore(
                        place / self.record.notebook, self.record.notebook_key
                    )
                    self._recorder.folder = self._recorder.store.run_folder(self.record.id)
                    error = Failure("engine", f"{MOVED_REASON} Run it again there.", code="run-error")
                # A process that was killed, or the engine itself, may have printed a secret.
                for log in self.folder.rglob("*.log") if self.request.secrets else ():
                    mask_log(log, self.request.secrets)
                self._recorder.end(self._cancelled, error)
                if self._takes_run_lock:
                    folder.remove_stray_files()
        _LOG.debug("Run %s %s after %.3f s", self.record.id, self.record.status, self.record.seconds)
        if self._takes_run_lock:  # A sweep does so at its own end, and so spares all its trials.
            start_upkeep(self._recorder.store.folder, self._store_budget, spare_since=began)
        return self.record

    def outputs(self) -> dict[str, list[Output]]:
        """The nbformat outputs of the cells that have run, by cell id, with any secrets that they show."""
        outputs: dict[str, list[Output]] = {}
        displays: dict[str, list[Output]] = {}
        for attempt in self._recorder.attempts():
            try:
                by_cell = attempt.outputs(displays=displays, secrets=self.request.secrets)
            except MissingSecretError as error:
                self._recorder.notice(f"An output has {error.source} masked, as that is not the same here.")
                by_cell = attempt.outputs(displays=displays)
            for cell, found in by_cell.items():
                outputs.setdefault(cell, []).extend(found)
        return outputs

    def widgets(self) -> dict[str, Any]:
        """Each widget's last state, by its id."""
        attempts = self._recorder.attempts()
        try:
            return widget_state_of(mark for each in attempts for mark in each.marks(self.request.secrets))
        except MissingSecretError:  # `outputs` says so.
            return widget_state_of(mark for each in attempts for mark in each.marks())

    def traces(self) -> list[tuple[str, Traces]]:
        """What each part that has run did outside the notebook, with its step's name, in notebook order."""
        steps = {part.id: part.step for part in self.request.plan.parts}
        manifests = filter(None, (attempt.manifest() for attempt in self._recorder.attempts()))
        return [(steps[each.part], each.traces) for each in manifests if each.traces and each.part in steps]

    def _begin(self, locks: ExitStack) -> None:
        """Save the record and the plan's snapshot, then wait until no other run of the notebook is active."""
        recorder, run_lock = self._recorder, RunLock(self.request.notebook, self.record.notebook_key)
        _LOG.debug("Run %s starts on the %s engine, in %s", self.record.id, self.record.engine, self.folder)
        locks.enter_context(holding(self.folder / LOCK_FILE))
        locks.enter_context(run_lock.mark_unfinished("run", self.record.id, lambda: recorder.is_saved))
        recorder.begin()
        snapshot_file, signatures = recorder.store.snapshot_file(self.record.id), RunSignatures(self.folder)
        write_record(snapshot_file, self._snapshot)
        write_record(recorder.store.prose_file(self.record.id), self._prose())
        signatures.add(snapshot_file)
        signatures.add_store(self.record.store)
        for notice in filter(None, (recorder.store.read_only_notice(), self._key_problem)):
            recorder.notice(notice)
        read = {name for step in self.request.plan.steps for name in step.parameters}
        for name in sorted(self.request.parameters.keys() - read):
            recorder.notice(f"No step reads the parameter '{name}'.")
        if self._takes_run_lock:
            locks.enter_context(run_lock.hold(recorder.enter_queue, lambda: self._cancelled))
            recorder.leave_queue()

    def _prose(self) -> Json:
        return dict(self.request.secrets.masked(prose_of(self._content)))

    def _write_output(self) -> None:
        """Write what the `output` option asks for. Raises OSError."""
        target = self._final_target() if names_to_come(self.request) else self._output
        if isinstance(target, NotebookOutput):
            self._write_notebook(target)
        elif target:
            self._write_report(target)
        self.output = target.path if target else None

    def _final_target(self) -> OutputTarget | None:
        """The output with the computed defaults in its name. None if the run has stopped above them."""
        values = self.record.parameters | self.request.values
        if unknown := sorted(names_to_come(self.request) - values.keys()):
            if self._cancelled or any(step.error for step in (*self.record.setup, *self.record.steps)):
                return None
            raise OSError(
                f"The output's name has {{{unknown[0]}}}, whose value is not known. Set it with -p."
            )
        try:
            return checked_target(self._notebook, self.request, values)
        except UsageError as refusal:
            raise OSError(str(refusal)) from None

    def _write_report(self, file: OutputFile) -> None:
        """Write the reader's report. It tells a failure by the steps, as the record has not ended yet."""
        request = self.request
        outputs = outputs_by_cell(self._recorder.attempts(), self._snapshot.shown_under, request.secrets)
        record = replace(self.record, status="cancelled" if self._cancelled else "succeeded")
        try:
            file.write(render_reader_report(self._prose(), outputs, record, request.notebook.parent))
        except UsageError as refusal:
            raise OSError(
                f"{refusal} `kale-ext report --reader` writes the page without a new run."
            ) from None

    def _write_notebook(self, output: NotebookOutput) -> None:
        """Write the executed notebook, but never over what was saved there while the run went on."""
        request = self.request
        stored = request.stored_parameters
        overrides = {
            name: repr(HIDDEN) if is_masked(stored[name]) else stored[name] for name in request.parameters
        }
        executed = with_outputs(self._content, request.plan, self.outputs(), overrides, self._places)
        executed = with_widgets(executed, self.widgets())
        try:
            if self._state_when_opened != ABSENT and not holds(self._state_when_opened, output.path):
                raise UsageError(f"{output.path.name} was changed meanwhile.")
            output.write(executed)
        except UsageError as refusal:
            aside = self.folder / f"{output.path.stem}.ipynb"
            with suppress(UsageError):
                replace(output, path=aside).write(request.secrets.masked(executed))
                raise OSError(f"{refusal} The executed notebook is in {aside}.") from None
            raise OSError(str(refusal)) from None


def _new_record(notebook: PlannedNotebook, request: RunRequest, store: ProjectStore) -> RunRecord:
    now = datetime.now(UTC)
    record = RunRecord(
        id=new_run_id(now),
        notebook=request.notebook.name,
        engine=request.options["engine"],
        started=now.isoformat(),
        parameters=shown_values(request.plan.parameters, request.values),
        sources=source_digests(notebook.document, request.plan.steps),
        cells=[cell.id for cell in notebook.document.own_cells()],
        metric_labels=metric_labels(request.plan.metrics),
        notebook_key=store.key,
    )
    if request.store:
        from kale_ext.store.remote import location_of

        record.store = location_of(request.store, store.folder)
    return record
