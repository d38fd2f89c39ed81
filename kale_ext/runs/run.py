"""One run of a pipeline, from its record's first save to the executed notebook."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kale_ext.model.document import Place
from kale_ext.model.history import PlanSnapshot
from kale_ext.model.run import Event, Failure, RunRecord
from kale_ext.notebook.executed import with_outputs
from kale_ext.notebook.normalize import Json
from kale_ext.notebook.saving import check_writable, write_notebook
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.request import Runner, RunRequest
from kale_ext.store.attempt import Output
from kale_ext.store.project import LOCK_FILE, ProjectStore, new_run_id
from kale_ext.store.run_lock import RunLock
from kale_ext.store.trust.run_signatures import RunSignatures
from kale_ext.store.trust.signing import key_problem
from kale_ext.util.atomic_write import write_record
from kale_ext.util.file_lock import holding
from kale_ext.util.file_state import ABSENT, holds, state_of


class Run:
    def __init__(
        self,
        request: RunRequest,
        name: str,
        make_engine: Callable[[], Runner],
        parameters: dict[str, Any],
        content: Json,
        output: Path | None,
        snapshot: PlanSnapshot,
    ) -> None:
        if output:
            check_writable(output)
        home, now = ProjectStore(request.notebook), datetime.now(UTC)
        home.create()
        self.record = RunRecord(
            new_run_id(now), request.notebook.name, name, now.isoformat(), parameters=parameters
        )
        if request.store:
            from kale_ext.store.remote import location_of

            self.record.store = location_of(request.store, home.folder)
        self.request, self._engine, self._content, self._output = request, make_engine(), content, output
        self._recorder = Recorder(self.record, request.plan, home)
        self._snapshot, self._cancelled = snapshot, False
        is_in_place = output and os.path.realpath(output) == os.path.realpath(request.notebook)
        self._opened_as = state_of(str(output), "content") if is_in_place else ABSENT
        self.places: dict[str, Place] = {}
        """Where the cells of referenced notebooks come from."""

    @property
    def folder(self) -> Path:
        """Where the record and the logs are."""
        return self._recorder.folder

    def cancel(self) -> None:
        """Safe in any thread, and in a signal handler."""
        self._cancelled = True
        self._engine.cancel()

    def execute(self, on_event: Callable[[Event], None] | None = None) -> RunRecord:
        self._recorder.on_event = on_event or self._recorder.on_event
        with ExitStack() as held:
            return self._execute(self._recorder, held)

    def _execute(self, recorder: Recorder, held: ExitStack) -> RunRecord:
        error = None
        try:
            held.enter_context(holding(self.folder / LOCK_FILE))
            run_lock = RunLock(self.request.notebook)
            held.enter_context(run_lock.listed("run", self.record.id, lambda: recorder.is_saved))
            recorder.begin()
            if moved := recorder.home.notice():
                recorder.notice(moved)
            write_record(snapshot := recorder.home.snapshot_file(self.record.id), self._snapshot)
            RunSignatures(self.folder).add(snapshot)
            RunSignatures(self.folder).add_store(self.record.store)
            if problem := key_problem():
                recorder.notice(problem)
            read = {name for step in self.request.plan.steps for name in step.parameters}
            for name in sorted(self.request.parameters.keys() - read):
                recorder.notice(f"No step reads the parameter '{name}'.")
            if not self.record.trial:  # Its sweep has the turn.
                held.enter_context(run_lock.turn(recorder.queue, lambda: self._cancelled))
                recorder.leave_queue()
            self._engine.run(recorder)
            if self._output:
                self._write_output(self._output)
        except KeyboardInterrupt:
            self._cancelled = True
            raise
        except Exception as fault:
            error = Failure("engine", f"The run could not go on: {fault}")
            if not isinstance(fault, OSError):
                raise
        finally:
            recorder.end(self._cancelled, error)
        return self.record

    def outputs(self) -> dict[str, list[Output]]:
        """nbformat outputs by cell id."""
        outputs: dict[str, list[Output]] = {}
        for attempt in self._recorder.attempts():
            for cell, found in attempt.outputs().items():
                outputs.setdefault(cell, []).extend(found)
        return outputs

    def _write_output(self, path: Path) -> None:
        request = self.request
        executed = with_outputs(self._content, request.plan, self.outputs(), request.parameters, self.places)
        if self._opened_as != ABSENT and not holds(self._opened_as, path):
            write_notebook(aside := self.folder / path.name, executed)
            raise OSError(f"{path.name} was changed meanwhile, so the executed notebook is in {aside}.")
        write_notebook(path, executed)
