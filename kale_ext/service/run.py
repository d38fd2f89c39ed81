"""One run of a pipeline, from its record's first save to the executed notebook."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kale_ext.engines.contract import Engine, Request
from kale_ext.engines.recorder import Recorder
from kale_ext.model.run import Event, Failure, RunRecord
from kale_ext.notebook.executed import with_outputs
from kale_ext.notebook.file import Json
from kale_ext.service.saving import check_writable, write_notebook
from kale_ext.store.attempt import Output
from kale_ext.store.home import Home, new_run_id


class Run:
    def __init__(
        self,
        request: Request,
        name: str,
        engine: Engine,
        parameters: dict[str, Any],
        content: Json,
        output: Path | None,
    ) -> None:
        if output:
            check_writable(output)
        home, now = Home(request.notebook), datetime.now(UTC)
        home.create()
        self.record = RunRecord(
            new_run_id(now), request.notebook.name, name, now.isoformat(), parameters=parameters
        )
        self.request, self._engine, self._content, self._output = request, engine, content, output
        self._recorder = Recorder(self.record, request.plan, home)
        self._cancelled = False

    @property
    def folder(self) -> Path:
        """Where the record and the logs are."""
        return self._recorder.folder

    def cancel(self) -> None:
        """Safe in any thread, and in a signal handler."""
        self._cancelled = True
        self._engine.cancel()

    def execute(self, on_event: Callable[[Event], None] | None = None) -> RunRecord:
        recorder = self._recorder
        recorder.on_event = on_event or recorder.on_event
        error = None
        try:
            recorder.begin()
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
        executed = with_outputs(self._content, self.request.plan, self.outputs(), self.request.parameters)
        write_notebook(path, executed)
