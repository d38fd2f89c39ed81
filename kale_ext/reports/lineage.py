"""What a variable or metric came from, and what depends on it."""

from collections.abc import Callable
from functools import cache
from typing import Literal

from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import UsageError
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.report import Flow, Lineage, Related, Statement
from kale_ext.reports.run_reader import PastRun
from kale_ext.reports.statement_dependencies import StatementDependencies

Makers = dict[str, list[int]]
"""For each variable, the statements that bound it or changed it last. A deleted one has none."""


class Lineages:
    """An `end` is a point in the notebook: the number of statements above it."""

    def __init__(
        self, past: PastRun, flows: list[Flow], ran: list[Statement], makers_at: Callable[[int], Makers]
    ) -> None:
        self._past, self._flows = past, flows
        self._ran = {statement.id: statement for statement in ran}
        self._dependence = StatementDependencies(past, flows, self._ran)
        self._makers_at, self._view_at = cache(makers_at), cache(self._view)
        self._end = len(flows)
        if past.record.status != "succeeded" or len(ran) < len(flows):
            # Imports and literals always count as having run, even below where the run stopped.
            self._end = max((each.id + 1 for each in ran if not each.repeated), default=0)
        self._final = self._makers_at(self._end)
        self._ends = {flow.owner: number + 1 for number, flow in enumerate(flows)}
        self.metrics = {
            name: (variable, self._end_of_metric(variable, run.part.id))
            for run in past.parts.values()
            for name, variable in run.part.metrics.items()
            if name in past.record.metrics
        }

    def variables(self) -> list[str]:
        """As they stood when the run ended, in the order in which they were made."""
        return sorted(filter(self._final.get, self._final), key=lambda name: self._final[name][-1])

    def of(self, name: str, step: str | None = None) -> Lineage:
        """With `step`, of the variable as it stood after that step."""
        if name in self.metrics and step is None:
            return self.of_metric(name)
        end = self._end if step is None else self._end_of_step(step)
        makers = self._makers_at(end)
        if makers.get(name):
            return self._lineage(name, "variable", name, end)
        hint = did_you_mean(name, [*filter(makers.get, makers), *self.metrics])
        if name in makers:
            hint = "It had been deleted by then."
        where = f" after step '{step}'" if step else ""
        raise UsageError(
            f"Run {self._past.record.id} has no variable or metric '{name}'{where}. {hint}".strip()
        )

    def of_metric(self, name: str) -> Lineage:
        return self._lineage(name, "metric", *self.metrics[name])

    def of_variable(self, name: str) -> Lineage:
        return self._lineage(name, "variable", name, self._end)

    def _end_of_metric(self, variable: str, part: str) -> int:
        """Most often the variable is the same at the run's end, which spares an analysis."""
        end, final = self._ends.get(part, self._end), self._final.get(variable)
        return self._end if final and final[-1] < end else end

    def _end_of_step(self, step: str) -> int:
        record = self._past.record
        steps = [each.name for each in (*record.setup, *record.steps)]
        if step not in steps:
            raise UsageError(f"Run {record.id} has no step '{step}'. {did_you_mean(step, steps)}".strip())
        if not (own := [number for number, each in self._ran.items() if each.step == step]):
            raise UsageError(f"No statement of step '{step}' ran in run {record.id}.")
        return max(own) + 1

    def _lineage(self, name: str, kind: Literal["metric", "variable"], variable: str, end: int) -> Lineage:
        makers = self._makers_at(end).get(variable, [])
        return Lineage(
            name,
            kind,
            variable,
            self._ran[makers[-1]].step if makers else "",
            *self._type_and_shape(variable, makers, end),
            self._size(variable, makers, end),
            self._sources(variable, makers),
            self._dependents(name, variable, makers),
        )

    def _sources(self, variable: str, makers: list[int]) -> Related:
        numbers, given = self._dependence.sources(makers), self._past.record.parameters
        flows = [self._flows[number] for number in numbers]
        parameters = {name: given[name] for flow in flows for name in flow.parameters if name in given}
        taken = {name for flow in flows for names in flow.takes.values() for name in names}
        return Related(
            numbers,
            self._steps_of(numbers),
            sorted({path for number in numbers for path in self._ran[number].files_read}),
            parameters=parameters,
            variables=sorted((taken & self._final.keys()) - {variable, *parameters}),
        )

    def _dependents(self, name: str, variable: str, makers: list[int]) -> Related:
        numbers = self._dependence.dependents(variable, makers)
        reached = set(numbers)

        def rests_on_it(other: str, end: int) -> bool:
            own = self._makers_at(end).get(other, ())
            return not reached.isdisjoint(own) or (other == variable and not set(makers).isdisjoint(own))

        return Related(
            numbers,
            self._steps_of(numbers),
            sorted({path for number in numbers for path in self._ran[number].files_written}),
            variables=sorted(
                each for each in self._final if each != variable and rests_on_it(each, self._end)
            ),
            metrics=[metric for metric, at in self.metrics.items() if metric != name and rests_on_it(*at)],
        )

    def _steps_of(self, numbers: list[int]) -> list[str]:
        return list(dict.fromkeys(self._ran[each].step for each in numbers if not self._ran[each].repeated))

    def _type_and_shape(
        self, variable: str, makers: list[int], end: int
    ) -> tuple[str | None, list[int] | None]:
        """As the last part to see it found it. One above its binding saw another value."""
        for key, run in reversed(self._past.parts.items()):
            seen_at = self._ends.get(key, 0)
            if makers and makers[0] < seen_at <= end and (told := run.timings.values.get(variable)):
                return told if makers[-1] < seen_at else (told[0], None)
        return None, None

    def _size(self, variable: str, makers: list[int], end: int) -> int | None:
        run = self._past.parts.get(self._flows[makers[0]].owner) if makers else None
        if run and not run.handed_over:  # What is stored under the name is an earlier value.
            return None
        view = self._view_at(end)
        return (view.size_of([variable]) or None) if view.names.get(variable) else None

    def _view(self, end: int) -> NamespaceState:
        owners = {flow.owner for flow in self._flows[:end]}
        replayables = (
            replayable for replayable in self._past.snapshot.replayables if replayable.id in owners
        )
        manifests = (run.handed_over for key, run in self._past.parts.items() if key in owners)
        return NamespaceState.of([*replayables, *filter(None, manifests)], {})
