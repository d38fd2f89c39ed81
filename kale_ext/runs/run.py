"""One run of a notebook, from the first save of its record to the last."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kale_ext.analysis.parameters import shown_values
from kale_ext.model.errors import NoWorkerError
from kale_ext.model.metric_labels import metric_labels
from kale_ext.model.run import Event, Failure, RunRecord
from kale_ext.model.traces import Traces
from kale_ext.runs.engine import Runner
from kale_ext.runs.history import store_budget
from kale_ext.runs.output_writer import OutputWriter, unmasked_outputs, unmasked_widgets
from kale_ext.runs.planned_notebook import PlannedNotebook
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.request import RunRequest
from kale_ext.runs.snapshot import snapshot_for, source_digests
from kale_ext.store.cell_outputs import Output
from kale_ext.store.masked_logs import mask_log
from kale_ext.store.moved_folder import MOVED_REASON, watching_folder
from kale_ext.store.project import LOCK_FILE, ProjectStore, new_run_id
from kale_ext.store.run_lock import RunLock
from kale_ext.store.trust.run_signatures import RunSignatures
from kale_ext.store.trust.signing import key_problem
from kale_ext.store.upkeep import start_upkeep
from kale_ext.util.atomic_write import write_record
from kale_ext.util.file_lock import holding

_LOG = logging.getLogger(__name__)


class Run:
    """A run that has been checked. `execute` starts it, and `cancel` stops it.

    It does what is the same on every engine: it keeps the record, holds the run lock and has the output
    written.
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
        self.request = request
        self._output_writer = OutputWriter(notebook, request)
        self.output: Path | None = None
        """The file that the executed notebook or the report was written to, once it has been."""
        self._store_budget = store_budget()
        store = request.project_store()
        store.create()
        store.register()
        self._key_problem = key_problem()  # This makes the key, which the request's secrets take.
        self.record = _new_record(notebook, request, store)
        self._snapshot = snapshot_for(request, notebook.document, notebook.cell_titles())
        self._runner = make_runner(request)
        self._recorder = Recorder(self.record, request.plan, store, request.secrets)
        self._recorder.cell_titles = self._snapshot.titles
        self._takes_run_lock = takes_run_lock
        self._cancelled = False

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
                self.output = self._output_writer.write(
                    self._recorder, self._snapshot.shown_under, self._cancelled
                )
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
        return unmasked_outputs(self._recorder, self.request.secrets)

    def widgets(self) -> dict[str, Any]:
        """Each widget's last state, by its id."""
        return unmasked_widgets(self._recorder, self.request.secrets)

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
        write_record(recorder.store.prose_file(self.record.id), self._output_writer.prose())
        signatures.add(snapshot_file, recorder.store.prose_file(self.record.id))
        signatures.add_store(self.record.store)
        for notice in filter(None, (recorder.store.read_only_notice(), self._key_problem)):
            recorder.notice(notice)
        read = {name for step in self.request.plan.steps for name in step.parameters}
        for name in sorted(self.request.parameters.keys() - read):
            recorder.notice(f"No step reads the parameter '{name}'.")
        if self._takes_run_lock:
            locks.enter_context(run_lock.hold(recorder.enter_queue, lambda: self._cancelled))
            recorder.leave_queue()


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
