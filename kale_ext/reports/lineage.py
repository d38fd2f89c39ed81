"""Traces what a variable or metric came from, and what depends on it."""

from collections.abc import Callable
from functools import cache
from typing import Literal

from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import UsageError
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.report import Lineage, LineageSide, Statement, StatementFlow
from kale_ext.reports.run_reader import PastRun
from kale_ext.reports.statement_dependencies import StatementDependencies

Writers = dict[str, list[int]]
"""For each variable, the ids of the statements that bound it or changed it last. A deleted one has none."""


class LineageTracer:
    """Finds the lineage of the values of one run.

    An `end` is a point in the notebook, given as the number of statements above it. `flows` describes
    every statement, `ran` holds those that ran, and `writers_at` analyses the notebook down to an `end`.
    """

    def __init__(
        self,
        past: PastRun,
        flows: list[StatementFlow],
        ran: list[Statement],
        writers_at: Callable[[int], Writers],
    ) -> None:
        self._past = past
        self._flows = flows
        self._ran = {statement.id: statement for statement in ran}
        self._dependencies = StatementDependencies(past, flows, self._ran)
        self._writers_at = cache(writers_at)
        self._state_at = cache(self._namespace_state)
        self._run_end = len(flows)
        if past.record.status != "succeeded" or len(ran) < len(flows):
            # Imports and literals always count as having run, even below where the run stopped.
            self._run_end = max((each.id + 1 for each in ran if not each.repeated), default=0)
        self._final_writers = self._writers_at(self._run_end)
        self._part_ends = {flow.owner: number + 1 for number, flow in enumerate(flows)}
        self.metrics = {
            name: (variable, self._end_of_metric(variable, run.part.id))
            for run in past.parts.values()
            for name, variable in run.part.metrics.items()
            if name in past.record.metrics
        }
        """For each metric, its variable and the `end` at which to look that up."""

    def variables(self) -> list[str]:
        """The variables that existed when the run ended, in the order of their last writes."""
        last_writes = {name: writers[-1] for name, writers in self._final_writers.items() if writers}
        return sorted(last_writes, key=lambda name: last_writes[name])

    def trace(self, name: str, step: str | None = None) -> Lineage:
        """The lineage of a metric or variable. With `step`, of the variable as it stood after that step."""
        if name in self.metrics and step is None:
            return self.trace_metric(name)
        end = self._run_end if step is None else self._end_of_step(step)
        writers = self._writers_at(end)
        if writers.get(name):
            return self._lineage(name, "variable", name, end)
        if name in writers:
            hint = "It had been deleted by then."
        else:
            variables = [variable for variable in writers if writers[variable]]
            hint = did_you_mean(name, [*variables, *self.metrics])
        where = f" after step '{step}'" if step else ""
        raise UsageError(
            f"Run {self._past.record.id} has no variable or metric '{name}'{where}. {hint}".strip()
        )

    def trace_metric(self, name: str) -> Lineage:
        variable, end = self.metrics[name]
        return self._lineage(name, "metric", variable, end)

    def trace_variable(self, name: str) -> Lineage:
        """The lineage of a variable as it stood when the run ended."""
        return self._lineage(name, "variable", name, self._run_end)

    def _end_of_metric(self, variable: str, part_id: str) -> int:
        """The end of the part that measures the variable.

        If the variable does not change afterwards, which is usual, the run's end is given instead. That
        spares an analysis.
        """
        part_end = self._part_ends.get(part_id, self._run_end)
        writers = self._final_writers.get(variable)
        return self._run_end if writers and writers[-1] < part_end else part_end

    def _end_of_step(self, step: str) -> int:
        record = self._past.record
        steps = [each.name for each in record.all_steps]
        if step not in steps:
            raise UsageError(f"Run {record.id} has no step '{step}'. {did_you_mean(step, steps)}".strip())
        ids = [statement.id for statement in self._ran.values() if statement.step == step]
        if not ids:
            raise UsageError(f"No statement of step '{step}' ran in run {record.id}.")
        return max(ids) + 1

    def _lineage(self, name: str, kind: Literal["metric", "variable"], variable: str, end: int) -> Lineage:
        writers = self._writers_at(end).get(variable, [])
        type_name, shape = self._type_and_shape(variable, writers, end)
        return Lineage(
            name,
            kind,
            variable,
            step=self._ran[writers[-1]].step if writers else "",
            type=type_name,
            shape=shape,
            size=self._stored_size(variable, writers, end),
            sources=self._sources(variable, writers),
            dependents=self._dependents(name, variable, writers),
        )

    def _sources(self, variable: str, writers: list[int]) -> LineageSide:
        ids = self._dependencies.sources(writers)
        flows = [self._flows[number] for number in ids]
        given = self._past.record.parameters
        parameters = {name: given[name] for flow in flows for name in flow.parameters if name in given}
        names_read = {name for flow in flows for names in flow.takes.values() for name in names}
        return LineageSide(
            statements=ids,
            steps=self._steps_of(ids),
            files=sorted({path for number in ids for path in self._ran[number].files_read}),
            parameters=parameters,
            variables=sorted((names_read & self._final_writers.keys()) - {variable, *parameters}),
        )

    def _dependents(self, name: str, variable: str, writers: list[int]) -> LineageSide:
        ids = self._dependencies.dependents(variable, writers)
        reached = set(ids)

        def is_dependent(other: str, end: int) -> bool:
            """Whether `other`, as it stood at `end`, depends on the value or is that value itself."""
            other_writers = self._writers_at(end).get(other, ())
            if not reached.isdisjoint(other_writers):
                return True
            return other == variable and not set(writers).isdisjoint(other_writers)

        variables = [
            other for other in self._final_writers if other != variable and is_dependent(other, self._run_end)
        ]
        metrics = [
            metric
            for metric, (other, end) in self.metrics.items()
            if metric != name and is_dependent(other, end)
        ]
        return LineageSide(
            statements=ids,
            steps=self._steps_of(ids),
            files=sorted({path for number in ids for path in self._ran[number].files_written}),
            variables=sorted(variables),
            metrics=metrics,
        )

    def _steps_of(self, ids: list[int]) -> list[str]:
        """The steps that hold these statements, each once. A replayable statement belongs to none."""
        return list(dict.fromkeys(self._ran[each].step for each in ids if not self._ran[each].repeated))

    def _type_and_shape(
        self, variable: str, writers: list[int], end: int
    ) -> tuple[str | None, list[int] | None]:
        """The variable's type and shape, as the last part to see it above `end` recorded them.

        A part above the variable's binding saw another value. A part above its last change saw the right
        type, but perhaps another shape.
        """
        if not writers:
            return None, None
        for part_id, run in reversed(self._past.parts.items()):
            seen_at = self._part_ends.get(part_id, 0)
            if writers[0] < seen_at <= end and variable in run.timings.values:
                type_name, shape = run.timings.values[variable]
                return type_name, (shape if writers[-1] < seen_at else None)
        return None, None

    def _stored_size(self, variable: str, writers: list[int], end: int) -> int | None:
        """The bytes that the variable took in the store, or None if it was not saved."""
        binding_part = self._past.parts.get(self._flows[writers[0]].owner) if writers else None
        if binding_part and not binding_part.successful_manifest:
            return None  # What is stored under the name is an earlier value.
        state = self._state_at(end)
        if not state.names.get(variable):
            return None
        return state.size_of([variable]) or None

    def _namespace_state(self, end: int) -> NamespaceState:
        owners = {flow.owner for flow in self._flows[:end]}
        replayables = [each for each in self._past.snapshot.replayables if each.id in owners]
        manifests = [
            run.successful_manifest for part_id, run in self._past.parts.items() if part_id in owners
        ]
        return NamespaceState.of([*replayables, *filter(None, manifests)], {})
