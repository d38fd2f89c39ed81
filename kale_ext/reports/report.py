"""Builds a run's profile and lineage from what it left in `.kale/`. No value is loaded, and no code runs."""

from functools import cached_property
from pathlib import Path

from kale_ext.analysis.statement_graph import StatementGraph
from kale_ext.model.errors import UsageError
from kale_ext.model.report import Lineage, Provenance, Report
from kale_ext.reports.lineage import LineageTracer, Writers
from kale_ext.reports.profile import (
    cell_profiles,
    elapsed_phases,
    step_profiles,
    sum_phases,
    timed_statements,
)
from kale_ext.reports.run_reader import read_past_run
from kale_ext.runs.history import find_run
from kale_ext.store.project import ProjectStore

_MAX_REFERENCES = 100_000
"""The most references to statements in a report's lineage.

In a long chain each value depends on all above it, so their number grows with the square of its length.
"""


class RunReporter:
    """Gives the report of one past run, by default the latest, and the lineage of its values."""

    def __init__(self, notebook: Path, run: str | None = None) -> None:
        self.past = read_past_run(ProjectStore(notebook), find_run(notebook, run))
        self._graph = StatementGraph(self.past.snapshot)
        self._statements = timed_statements(self.past, self._graph.unfollowed())

    def report(self, with_lineage: bool = True) -> Report:
        """The run's times by statement, cell and step, and the lineage of its metrics and variables."""
        past = self.past
        steps, critical_path = step_profiles(past, self._statements)
        notices = [past.missing_details] if past.missing_details else []
        untimed = [run.step.name for run in past.parts.values() if not run.attempt.profile_file.exists()]
        if cached := [step.name for step in steps if step.status == "cached" and step.name in untimed]:
            notices.append(
                f"Cached without times, by an earlier version: {', '.join(cached)}. Use --no-cache."
            )
        lineage: list[Lineage] = []
        if with_lineage and not past.missing_details:
            lineage, omitted = self._lineage_within_limit()
            if omitted:
                notices.append(
                    f"The lineage of the last {omitted} variables is left out for its size. "
                    "`kale-ext lineage` gives that of any."
                )
        return Report(
            run=past.record,
            phases=sum_phases(step.phases for step in steps),
            elapsed=elapsed_phases(steps),
            critical_path=critical_path,
            steps=steps,
            edges=list(past.snapshot.edges),
            cells=cell_profiles(past, self._statements),
            statements=sorted(self._statements, key=lambda statement: -statement.seconds),
            lineage=lineage,
            notices=notices,
        )

    def provenance(self, name: str, step: str | None = None) -> Provenance:
        """The lineage of one metric or variable: as it stood after `step`, or else at the run's end."""
        if self.past.missing_details:
            raise UsageError(self.past.missing_details)
        lineage = self._tracer.trace(name, step)
        related_ids = {*lineage.sources.statements, *lineage.dependents.statements}
        statements = [statement for statement in self._statements if statement.id in related_ids]
        titles = {each.cell: self.past.snapshot.titles.get(each.cell, "a cell") for each in statements}
        return Provenance(self.past.record.id, lineage, statements, titles, self.past.record.metric_labels)

    @cached_property
    def _tracer(self) -> LineageTracer:
        ran = {statement.id for statement in self._statements}
        flows, final_writers = self._graph.analyse(ran=ran)

        def writers_at(end: int) -> Writers:
            if end >= len(flows):
                return final_writers
            _, writers = self._graph.analyse(end, ran)
            return writers

        return LineageTracer(self.past, flows, self._statements, writers_at)

    def _lineage_within_limit(self) -> tuple[list[Lineage], int]:
        """The lineage of every metric and of the variables that fit, and the number that do not fit."""
        tracer = self._tracer
        lineages = [tracer.trace_metric(name) for name in tracer.metrics]
        metric_variables = {variable for variable, _ in tracer.metrics.values()}
        names = [name for name in tracer.variables() if name not in metric_variables]
        references = 0
        for count, name in enumerate(names):
            lineage = tracer.trace_variable(name)
            references += len(lineage.sources.statements) + len(lineage.dependents.statements)
            if references > _MAX_REFERENCES:
                return lineages, len(names) - count
            lineages.append(lineage)
        return lineages, 0
