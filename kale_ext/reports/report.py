"""A run's profile and lineage, from what it left in `.kale/`. No value is loaded, and no code runs."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from kale_ext.analysis.statement_graph import StatementGraph
from kale_ext.model.errors import UsageError
from kale_ext.model.report import Lineage, Provenance, Report
from kale_ext.reports.lineage import Lineages, Makers
from kale_ext.reports.profile import cell_profiles, step_profiles, summed, timed_statements
from kale_ext.reports.run_reader import read_past_run
from kale_ext.runs.history import find_run
from kale_ext.store.project import ProjectStore

_MAX_REFERENCES = 100_000
"""In a long chain each value rests on all above it, so all lineage together grows with the square."""


class RunReporter:
    def __init__(self, notebook: Path, run: str | None = None) -> None:
        """By default of the latest run."""
        self.past = read_past_run(ProjectStore(notebook), find_run(notebook, run))
        self._analysis = StatementGraph(self.past.snapshot)
        self._statements = timed_statements(self.past, self._analysis.unfollowed())

    def report(self, with_lineage: bool = True) -> Report:
        past, statements = self.past, self._statements
        steps, path = step_profiles(past, statements)
        notices = [past.lacks] if past.lacks else []
        untimed = [run.step.name for run in past.parts.values() if not run.attempt.profile_file.exists()]
        if cached := [step.name for step in steps if step.status == "cached" and step.name in untimed]:
            notices.append(
                f"Cached without times, by an earlier version: {', '.join(cached)}. Use --no-cache."
            )
        lineage = list(self._within_reason(notices)) if with_lineage and not past.lacks else []
        return Report(
            run=past.record,
            phases=summed(step.phases for step in steps),
            critical_path=path,
            steps=steps,
            edges=list(past.snapshot.edges),
            cells=cell_profiles(past, statements),
            statements=sorted(statements, key=lambda statement: -statement.seconds),
            lineage=lineage,
            notices=notices,
        )

    def provenance(self, name: str, step: str | None = None) -> Provenance:
        if self.past.lacks:
            raise UsageError(self.past.lacks)
        lineage = self._lineages.of(name, step)
        wanted = {*lineage.sources.statements, *lineage.dependents.statements}
        statements = [statement for statement in self._statements if statement.id in wanted]
        titles = {each.cell: self.past.snapshot.titles.get(each.cell, "a cell") for each in statements}
        return Provenance(self.past.record.id, lineage, statements, titles)

    @cached_property
    def _lineages(self) -> Lineages:
        ran = {statement.id for statement in self._statements}
        flows, final = self._analysis.follow(ran=ran)

        def makers_at(end: int) -> Makers:
            return final if end >= len(flows) else self._analysis.follow(end, ran)[1]

        return Lineages(self.past, flows, self._statements, makers_at)

    def _within_reason(self, notices: list[str]) -> Iterator[Lineage]:
        lineages, room = self._lineages, _MAX_REFERENCES
        yield from map(lineages.of_metric, lineages.metrics)
        measured = {variable for variable, _ in lineages.metrics.values()}
        names = [name for name in lineages.variables() if name not in measured]
        for count, lineage in enumerate(map(lineages.of_variable, names)):
            if (room := room - len(lineage.sources.statements) - len(lineage.dependents.statements)) < 0:
                notices.append(
                    f"The lineage of the last {len(names) - count} variables is left out for its size. "
                    "`kale-ext lineage` gives that of any."
                )
                return
            yield lineage
