"""A backfill: one run of a notebook for each of several parameter values.

The runs go one after another, in the order of the values, so that each sees what the one before has written,
as in a shell loop. They share results through the cache alone. Unlike a sweep's trials, they share nothing
that the cache cannot vouch for: a step that sends a message or draws an id must do so in each run.
"""

from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from kale_ext.analysis.parameters import check_overrides, shown_values
from kale_ext.executors.base import Executor, ExecutorContext
from kale_ext.executors.borrowed import BorrowedExecutor
from kale_ext.executors.installed_packages import forget_packages
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Plan
from kale_ext.model.run import Event, RunRecord
from kale_ext.runs.engine import Engine, Runner, ScheduledEngine
from kale_ext.runs.options import RunOptions
from kale_ext.runs.output_names import names_in
from kale_ext.runs.output_target import checked_target
from kale_ext.runs.planned_notebook import PlannedNotebook
from kale_ext.runs.request import RunRequest
from kale_ext.runs.run import Run
from kale_ext.runs.scheduler.scheduler import Scheduler

MAX_RUNS = 10_000


def combinations(each: Mapping[str, Iterable[Any]], fixed: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every combination of the values, the last name's varying fastest. Raises UsageError."""
    lists = {}
    for name, values in each.items():
        if name in fixed:
            raise UsageError(f"'{name}' has a value for each run, so it cannot also be set for all runs.")
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise UsageError(f"Give a list of values for '{name}'.")
        lists[name] = list(values)
        if not lists[name]:
            raise UsageError(f"There is no value for '{name}', so nothing would run.")
    if (count := prod(map(len, lists.values()))) > MAX_RUNS:
        raise UsageError(f"These values make {count:,} runs, and {MAX_RUNS:,} is the most.")
    return [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]


def shown_varied(plan: Plan, varied: Mapping[str, Any]) -> dict[str, Any]:
    """A run's values as its record will have them, in the order in which they were given."""
    shown = shown_values(plan.parameters, check_overrides(plan, varied))
    return {name: shown[name] for name in varied}


class Backfill:
    """A backfill that has been checked, so that no mistyped value stops it halfway."""

    def __init__(
        self,
        notebook: PlannedNotebook,
        each: Mapping[str, Iterable[Any]],
        fixed: Mapping[str, Any],
        engine: Engine,
        options: RunOptions,
    ) -> None:
        self._notebook = notebook.with_fixed_history()
        self._fixed, self._engine, self._options = dict(fixed), engine, options
        self._cancelled = False
        self._current: Run | None = None
        self._varied = combinations(each, fixed)
        self._check_outputs(list(each))
        self.varied = [shown_varied(notebook.plan, varied) for varied in self._varied]
        """For each run, the values of the parameters in which the runs differ, with secrets masked."""

    def _request(self, varied: Mapping[str, Any]) -> RunRequest:
        return self._notebook.request({**self._fixed, **varied}, self._engine, self._options)

    def _check_outputs(self, names: list[str]) -> None:
        """Check every run's values, and that each has an output file of its own."""
        taken: set[Path] = set()
        request = self._request(self._varied[0])
        for varied in self._varied:
            values = request.values | check_overrides(request.plan, varied)
            if not (target := checked_target(self._notebook, request, values)):
                continue
            if target.path in taken:
                path = Path(self._options["output"] or "")
                missing = [f"{{{name}}}" for name in names if name not in names_in(path)]
                example = path.with_stem("-".join([path.stem, *missing]))
                remedy = (
                    f"Put the values in its name: '{example}'" if missing else "Give each a name of its own"
                )
                raise UsageError(f"Two runs would write {target.path}. {remedy}.")
            taken.add(target.path)

    def cancel(self) -> None:
        """Stop the current run, and start no other. Safe in any thread, and in a signal handler."""
        self._cancelled = True
        if self._current:
            self._current.cancel()

    def execute(self, on_event: Callable[[Event], None] | None = None) -> list[RunRecord]:
        """Execute every run, also after one has failed, and return the records."""
        with closing(self.runs()) as runs:
            return [run.execute(on_event) for run in runs]

    def runs(self) -> Generator[Run, None, None]:
        """Each run in turn, not yet started. The caller executes one before it asks for the next."""
        with closing(_KeptExecutor(self._engine)) as kept:
            earlier: list[str] = []
            for varied in self._varied:
                if self._cancelled:
                    return
                self._notebook.drop_plan_if_stale()
                request = self._request(varied)
                if not self._options["cache"] and not self._options["sample"]:
                    request = replace(request, reusable_runs=frozenset(earlier))
                run = self._current = Run(self._notebook, request, kept.runner)
                if self._cancelled:
                    run.cancel()
                yield run
                earlier.append(run.record.id)
                kept.close_unless_fit_after(run)


class _KeptExecutor:
    """Keeps an executor from one run to the next, with its cluster and the libraries that it has imported."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._executor: Executor | None = None
        self._context: ExecutorContext | None = None
        """That of the current run. None until a run has opened the executor."""

    def runner(self, request: RunRequest) -> Runner:
        if not isinstance(self._engine, ScheduledEngine):
            return self._engine.runner(request)
        self._executor = self._executor or self._engine.executor(request)
        return Scheduler(request, BorrowedExecutor(self._executor, self._open))

    def _open(self, context: ExecutorContext) -> None:
        assert self._executor
        is_open, self._context = self._context is not None, context
        if not is_open:
            self._executor.open(
                ExecutorContext(
                    context.folder,
                    lambda process: (self._context or context).report(process),
                    lambda text: (self._context or context).notice(text),
                )
            )

    def close_unless_fit_after(self, run: Run) -> None:
        """Close an executor that the run may have broken, or whose imported libraries have changed since."""
        forget_packages()
        record = run.record
        failures = [record.error, *(step.error for step in record.all_steps)]
        if self._executor and (
            any(failure and failure.kind != "exception" for failure in failures)
            or any(self._executor.library_change(traces) for _, traces in run.traces())
        ):
            self.close()

    def close(self) -> None:
        if self._executor:
            self._executor.close()
        self._executor = self._context = None
