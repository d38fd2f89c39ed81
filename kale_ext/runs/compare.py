"""Compares runs: their parameters, metrics, code, statuses and times, side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from kale_ext.masking.names import is_masked
from kale_ext.model.history import Comparison, ComparisonRow, PlanSnapshot
from kale_ext.model.run import RunRecord


def compare_records(runs: Sequence[RunRecord], snapshots: Sequence[PlanSnapshot]) -> Comparison:
    codes = [snapshot.codes for snapshot in snapshots]
    parameters = list(_rows("parameter", [run.parameters for run in runs]))
    for number, row in enumerate(parameters):  # Secrets all look alike, so their digests must tell.
        stored = {(snapshot.parameters or {}).get(row.name, "") for snapshot in snapshots}
        if len(stored) > 1 and all(map(is_masked, stored)):
            parameters[number] = replace(row, differs=True)
    steps = [{step.name: step for step in run.steps} for run in runs]
    timed = [
        {name: s.seconds for name, s in named.items() if s.status in ("succeeded", "failed")}
        for named in steps
    ]
    metrics = _rows("metric", [run.metrics | run.metric_flags for run in runs])
    labels = {name: label for run in runs for name, label in run.metric_labels.items()}
    rows = [
        *parameters,
        *(replace(row, label=labels.get(row.name, row.name)) for row in metrics),
        *_rows("code", [known for known in codes if known is not None] if None not in codes else []),
        *_rows("step", [{name: step.status for name, step in named.items()} for named in steps]),
        *_rows("seconds", timed),
    ]
    return Comparison([run.id for run in runs], rows)


def _rows(
    kind: Literal["parameter", "metric", "step", "seconds", "code"], tables: Sequence[Mapping[str, Any]]
) -> Iterator[ComparisonRow]:
    for name in dict.fromkeys(name for table in tables for name in table):
        values = [table.get(name) for table in tables]
        yield ComparisonRow(kind, name, values, len(set(map(repr, values))) > 1, label=name)
