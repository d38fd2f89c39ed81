"""What a variable or metric came from, and what depends on it."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

from kale_ext.insight.past_run import PastRun
from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import UsageError
from kale_ext.model.handover import Manifest
from kale_ext.model.plan import Recipe
from kale_ext.model.report import Flow, Lineage, Related, Statement
from kale_ext.model.view import View

Makers = dict[str, list[int]]
"""For each variable, the statements that bound it or changed it last."""


class Lineages:
    """Sets of statements are the bits of an integer, which keeps thousands of them quick."""

    def __init__(
        self, past: PastRun, flows: list[Flow], ran: list[Statement], makers_below: Callable[[int], Makers]
    ) -> None:
        self._past, self._flows = past, flows
        self._ran = {statement.id: statement for statement in ran}
        self._makers_below, self._view_at = cache(makers_below), cache(self._view)
        self._ends = {flow.owner: number + 1 for number, flow in enumerate(flows)}
        self._end = max((number + 1 for number, each in self._ran.items() if not each.repeated), default=0)
        self._end = len(flows) if past.record.status == "succeeded" and len(ran) == len(flows) else self._end
        self._readers: dict[tuple[int, str], list[int]] = {}
        self._above, self._below = self._closures()
        self.metrics = {
            name: (variable, self._ends.get(run.part.id, self._end))
            for run in past.parts.values()
            for name, variable in run.part.metrics.items()
            if name in past.record.metrics
        }

    def variables(self) -> list[str]:
        """As they stood when the run ended, in the order in which they were made."""
        makers = self._makers_below(self._end)
        return sorted(
            (name for name in makers if self._made(makers[name])), key=lambda name: makers[name][-1]
        )

    def of(self, name: str, step: str | None = None) -> Lineage:
        """With `step`, of the variable as it stood after that step."""
        if name in self.metrics and step is None:
            return self.of_metric(name)
        end = self._end if step is None else self._end_of(step)
        if not self._made(self._makers_below(end).get(name, [])):
            hint = did_you_mean(name, [*self._makers_below(end), *self.metrics])
            where = f" after step '{step}'" if step else ""
            raise UsageError(
                f"Run {self._past.record.id} has no variable or metric '{name}'{where}. {hint}".strip()
            )
        return self.of_variable(name, end)

    def of_metric(self, name: str) -> Lineage:
        variable, _ = self.metrics[name]
        return self._lineage(name, "metric", variable, self._end_of_metric(name))

    def of_variable(self, name: str, end: int | None = None) -> Lineage:
        return self._lineage(name, "variable", name, self._end if end is None else end)

    def _end_of_metric(self, name: str) -> int:
        """Most often the variable is the same at the run's end, which spares an analysis."""
        variable, end = self.metrics[name]
        final = self._makers_below(self._end).get(variable)
        return self._end if final and final[-1] < end else end

    def _end_of(self, step: str) -> int:
        steps = [each.name for each in (*self._past.record.setup, *self._past.record.steps)]
        if step not in steps:
            raise UsageError(
                f"Run {self._past.record.id} has no step '{step}'. {did_you_mean(step, steps)}".strip()
            )
        if not (own := [number for number, each in self._ran.items() if each.step == step]):
            raise UsageError(f"No statement of step '{step}' ran in run {self._past.record.id}.")
        return max(own) + 1

    def _made(self, makers: list[int]) -> list[int]:
        return [number for number in makers if number in self._ran]

    def _closures(self) -> tuple[dict[int, int], dict[int, int]]:
        writers: dict[str, int] = {}
        takes: dict[int, list[int]] = {}
        above: dict[int, int] = {}
        for number, statement in self._ran.items():
            for source, names in self._flows[number].takes.items():
                for name in names:
                    self._readers.setdefault((source, name), []).append(number)
            by_file = (
                writers[path] for path in (*statement.files_read, *statement.files_written) if path in writers
            )
            takes[number] = [source for source in (*self._flows[number].takes, *by_file) if source in above]
            above[number] = _joined(above, takes[number]) | 1 << number
            writers |= dict.fromkeys(statement.files_written, number)
        below = {number: 1 << number for number in above}
        for number in reversed(takes):
            for source in takes[number]:
                below[source] |= below[number]
        return above, below

    def _lineage(self, name: str, kind: str, variable: str, end: int) -> Lineage:
        makers = self._made(self._makers_below(end).get(variable, []))
        readers = {n for maker in makers for n in self._readers.get((maker, variable), ())} - set(makers)
        above, below = _joined(self._above, makers), _joined(self._below, readers)
        sources, dependents = list(self._in(above)), list(self._in(below))
        record, final = self._past.record, self._makers_below(self._end)
        declared = [p for each in sources for p in self._flows[each.id].parameters if p in record.parameters]
        came_from = Related(
            *_listed(sources, [path for each in sources for path in each.files_read]),
            parameters={parameter: record.parameters[parameter] for parameter in declared},
            variables=[n for each in sources for names in self._flows[each.id].takes.values() for n in names],
        )
        came_from.variables[:] = sorted(
            {n for n in came_from.variables if n in final} - {variable, *declared}
        )
        is_reached = {n for n, made in final.items() if n != variable and any(below >> m & 1 for m in made)}
        reached_metrics = [
            metric
            for metric, (other, _) in self.metrics.items()
            if metric != name
            and any(
                below >> m & 1 or (other == variable and m in makers)
                for m in self._makers_below(self._end_of_metric(metric)).get(other, ())
            )
        ]
        leads_to = Related(
            *_listed(dependents, [path for each in dependents for path in each.files_written]),
            variables=sorted(is_reached),
            metrics=reached_metrics,
        )
        step = self._ran[makers[-1]].step if makers else ""
        kind_and_shape, size = self._described(variable, end)
        is_metric = kind == "metric"
        return Lineage(
            name,
            "metric" if is_metric else "variable",
            variable,
            step,
            *kind_and_shape,
            size,
            came_from,
            leads_to,
        )

    def _in(self, bits: int) -> Iterator[Statement]:
        return (self._ran[number] for number, bit in enumerate(f"{bits:b}"[::-1]) if bit == "1")

    def _described(self, variable: str, end: int) -> tuple[tuple[str | None, list[int] | None], int | None]:
        view, values = self._view_at(end)
        size = view.size_of([variable]) if view.names.get(variable) else 0
        return values.get(variable, (None, None)), size or None

    def _view(self, end: int) -> tuple[View, dict[str, tuple[str, list[int] | None]]]:
        owners = {flow.owner for flow in self._flows[:end]}
        runs = [run for key, run in self._past.parts.items() if key in owners]
        good = (run.manifest for run in runs if run.manifest and not run.manifest.failure)
        entries: list[Recipe | Manifest] = [
            *(r for r in self._past.groundwork.recipes if r.id in owners),
            *good,
        ]
        values = {name: told for run in runs for name, told in run.timings.values.items()}
        return View.of(entries, {}), values


def _joined(sets: dict[int, int], members: Iterable[int]) -> int:
    bits = 0
    for member in members:
        bits |= sets[member]
    return bits


def _listed(statements: list[Statement], files: list[str]) -> tuple[list[int], list[str], list[str]]:
    steps = dict.fromkeys(each.step for each in statements if not each.repeated)
    return [each.id for each in statements], list(steps), sorted(set(files))
