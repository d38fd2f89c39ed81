"""Collects evidence from a run in the project store."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from kale_ext.diagnosis.evidence.collectors import Collector, gather
from kale_ext.diagnosis.evidence.migration import upgraded_record
from kale_ext.diagnosis.evidence.models import ErrorSummary, Evidence, Incident, StepOutcome, VariableSummary
from kale_ext.diagnosis.evidence.tracebacks import from_message, last_chain, with_wrapped
from kale_ext.model.run import Failure, RunRecord, StepRecord
from kale_ext.store.attempt import STREAMS, Attempt
from kale_ext.store.project import ProjectStore
from kale_ext.store.timings import timings_of
from kale_ext.store.variables import snapshot_of
from kale_ext.util.json_codec import decode, encode

MAX_LOG = 200_000
"""The bytes that are kept from the end of each log."""
RUN_LOG = "(engine)"
"""The name under which the engine's own log stands among the steps' logs."""
_MAX_ROWS = 200_000
_EMPTY = frozenset({"", "na", "n/a", "nan", "null", "none"})


def evidence_of_run(
    store: ProjectStore, record: RunRecord, extra_collectors: dict[str, Collector]
) -> Evidence:
    run = _RunCollectors(store, upgraded_record(record))
    own = {"failures": run.failures, "logs": run.logs, "source": run.source, "memory": run.memory}
    found, faults = gather(own | {"packages": run.packages, "data": run.data} | extra_collectors)
    found.setdefault("steps", run.outcomes({}))
    parameters = encode(record.parameters)
    notices = list(record.notices)
    if any(not attempt.folder.exists() for step in run.steps for attempt in run.attempts(step)):
        notices.append(f"Some logs and details of run {record.id} are not there.")
    return Evidence(
        record.id, record.status, parameters=parameters, collectors=faults, notices=notices, **found
    )


def incident_of(
    step: str | None, failure: Failure, crash_context: dict[str, Any], time: float = 0.0
) -> Incident:
    """An incident, from a failure and the crash context that its process wrote."""
    incident = Incident(step, failure.kind, failure.message, failure.cell, failure.line, failure.traceback)
    with suppress(LookupError, TypeError, ValueError, AttributeError):  # Damage costs only detail.
        incident = decode(Incident, encode(incident) | crash_context)
    errors = list(incident.errors)
    if not _is_raised(failure):
        # Our own account comes first: it may tell why the step raised.
        errors.insert(0, _summary_of(failure))
    elif not errors:
        errors = last_chain(failure.traceback) or [from_message(failure.message)]
    return replace(incident, errors=with_wrapped(errors), time=time)


def _is_raised(failure: Failure) -> bool:
    """Whether the failure is an exception of the notebook's code, so that its message is Python's."""
    return failure.code == "exception"


def _summary_of(failure: Failure) -> ErrorSummary:
    if _is_raised(failure):
        return from_message(failure.message)
    return ErrorSummary((), failure.message, code=failure.code, details=failure.details)


class _RunCollectors:
    """The collectors of one run. Each returns fields of `Evidence`."""

    def __init__(self, store: ProjectStore, record: RunRecord) -> None:
        self._store, self._record = store, record
        self._folder = store.run_folder(record.id)
        self.steps = record.all_steps

    def attempts(self, step: StepRecord) -> list[Attempt]:
        # A record may come from someone else, so only the last element of a folder's name counts.
        return [Attempt(self._folder / Path(name).name) for name in step.logs]

    def outcomes(self, after: dict[str, set[str]]) -> list[StepOutcome]:
        return [
            StepOutcome(
                step.name,
                "left out" if step.status == "skipped" and step.reason else step.status,
                tuple(sorted(after.get(step.name, set()) - {step.name})),
                _ended(step),
                step.kind,
            )
            for step in self.steps
        ]

    def failures(self) -> dict[str, Any]:
        incidents = [self._incident(step, step.error) for step in self.steps if step.error]
        if self._record.error:
            incidents.append(incident_of(None, self._record.error, {}))
        return {"incidents": incidents}

    def _incident(self, step: StepRecord, failure: Failure) -> Incident:
        crash_contexts = (attempt.crash_context() for attempt in self.attempts(step))
        incident = incident_of(step.name, failure, next(filter(None, crash_contexts), {}), _ended(step))
        earlier = (replace(_summary_of(each), incidental=True) for each in step.retried)
        return replace(incident, errors=(*incident.errors, *earlier))

    def logs(self) -> dict[str, Any]:
        logs = {
            step.name: {
                stream: text
                for stream in STREAMS
                if (text := "".join(attempt.tail(stream, MAX_LOG) for attempt in self.attempts(step)))
            }
            for step in self.steps
        }
        if text := Attempt(self._folder).tail("engine", MAX_LOG):
            logs[RUN_LOG] = {"stderr": text}
        return {"logs": {step: streams for step, streams in logs.items() if streams}}

    def source(self) -> dict[str, Any]:
        snapshot = snapshot_of(self._store, self._record.id)
        if not snapshot.parts:
            raise LookupError("the run has no copy of its cells")
        step_of = {part.id: part.step for part in snapshot.parts}
        after: dict[str, set[str]] = {}
        for part in snapshot.parts:
            after.setdefault(part.step, set()).update(step_of[key] for key in part.after if key in step_of)
        return {"cells": snapshot.cells, "titles": snapshot.titles, "steps": self.outcomes(after)}

    def memory(self) -> dict[str, Any]:
        memory: dict[str, list[list[float]]] = {}
        values: list[VariableSummary] = []
        parts = {f"{p.position:03}": p.id for p in snapshot_of(self._store, self._record.id).parts}
        for step in self.steps:
            for attempt in self.attempts(step):
                timings = timings_of(attempt)
                part = parts.get(attempt.folder.name.partition("-")[0], "")
                memory.setdefault(step.name, []).extend(map(list, timings.samples[-500:]))
                values += (VariableSummary(name, *shape, part=part) for name, shape in timings.values.items())
        return {"memory": memory, "values": values}

    def packages(self) -> dict[str, Any]:
        return {"packages": self._store.packages(self._record.id)}

    def data(self) -> dict[str, Any]:
        """The columns with gaps in the tables that the run read.

        Reading them takes time, so it is done only if a failure mentions missing numbers.
        """
        tracebacks = (step.error.traceback for step in self.steps if step.error)
        if not any(re.search(r"(?i)\b(nan|na|infs?|finite)\b", text) for text in tracebacks):
            return {}
        return {"gaps": {name: _gaps_in(path) for name, path in self._tables()}}

    def _tables(self) -> Iterator[tuple[str, Path]]:
        folder = self._store.folder.parent.resolve()
        manifests = (attempt.manifest() for step in self.steps for attempt in self.attempts(step))
        read = {name for each in manifests if each and each.traces for name in each.traces.input_files}
        for name in sorted(name for name in read if name.endswith((".csv", ".tsv")))[:50]:
            path = (folder / name).resolve()
            if path.is_relative_to(folder) and path.is_file():
                yield name, path


def _gaps_in(table: Path) -> list[str]:
    """The names of the table's columns that have empty fields."""
    with table.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        rows = csv.reader(file, delimiter="\t" if table.suffix == ".tsv" else ",")
        header = next(rows, [])
        empty = {n for row in islice(rows, _MAX_ROWS) for n, x in enumerate(row) if x.lower() in _EMPTY}
    return [name for number, name in enumerate(header) if number in empty]


def _ended(step: StepRecord) -> float:
    return max((span[1] for span in step.spans), default=0.0)
