"""One run of a pipeline, from its record's first save to the executed notebook."""

from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kale_ext.engines.contract import Engine, Request
from kale_ext.engines.recorder import Recorder
from kale_ext.model.document import Place
from kale_ext.model.history import Groundwork
from kale_ext.model.run import Event, Failure, RunRecord
from kale_ext.notebook.executed import with_outputs
from kale_ext.notebook.file import Json
from kale_ext.service.saving import check_writable, write_notebook
from kale_ext.store.attempt import Output
from kale_ext.store.files import write_record
from kale_ext.store.home import LOCK_FILE, Home, new_run_id
from kale_ext.store.locks import holding


class Run:
    def __init__(
        self,
        request: Request,
        name: str,
        make_engine: Callable[[], Engine],
        parameters: dict[str, Any],
        content: Json,
        output: Path | None,
        groundwork: Groundwork,
    ) -> None:
        if output:
            check_writable(output)
        home, now = Home(request.notebook), datetime.now(UTC)
        home.create()
        self.record = RunRecord(
            new_run_id(now), request.notebook.name, name, now.isoformat(), parameters=parameters
        )
        if request.store:
            from kale_ext.store.remote import location_of

            self.record.store = location_of(request.store, home.folder)
        self.request, self._engine, self._content, self._output = request, make_engine(), content, output
        self._recorder = Recorder(self.record, request.plan, home)
        self._groundwork, self._cancelled = groundwork, False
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
            recorder.begin()
            write_record(recorder.home.groundwork_file(self.record.id), self._groundwork)
            read = {name for step in self.request.plan.steps for name in step.parameters}
            for name in sorted(self.request.parameters.keys() - read):
                recorder.notice(f"No step reads the parameter '{name}'.")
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
        write_notebook(path, executed)
