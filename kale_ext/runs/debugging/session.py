"""Prepares the debugging of a step: the run to repeat, its parameters, and the cells to run."""

import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from kale_ext.analysis.parameters import shown_values
from kale_ext.masking.names import HIDDEN, is_masked
from kale_ext.model.cache import CacheEntry
from kale_ext.model.debugging import DebugOutcome, DebugTask
from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import UsageError
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part, Plan, parameter_literals, title_of
from kale_ext.model.run import RunRecord
from kale_ext.runs import history
from kale_ext.runs.debugging.process import run_debug_task
from kale_ext.runs.engine import ScheduledEngine
from kale_ext.runs.hooks import SchedulerHooks
from kale_ext.runs.options import RunOptions
from kale_ext.runs.planned_notebook import PlannedNotebook
from kale_ext.runs.preflight import RunPreflight
from kale_ext.runs.project_options import project_options
from kale_ext.runs.request import RunRequest
from kale_ext.runs.restore.plan import plan_restore
from kale_ext.store.run_lock import RunLock
from kale_ext.store.trust.run_signatures import RunSignatures
from kale_ext.store.variables import snapshot_of


class DebugSession:
    """A step that is ready to be debugged. `execute` runs it, as the notebook has it now."""

    def __init__(
        self,
        notebook: PlannedNotebook,
        step: str | None,
        parameters: Mapping[str, Any],
        run: str | bool | None,
        engine: ScheduledEngine,
        options: RunOptions,
    ) -> None:
        """`Pipeline.prepare_debug` describes the arguments. Raises UsageError."""
        self.run = _run_to_repeat(notebook, run)
        """The run whose parameters and results are taken, if any."""
        self.step = step = step or _failed_step(self.run)
        self.notices: list[str] = []
        if RunLock(notebook.path).is_held():
            raise UsageError("This notebook is being run or debugged. Debug it when that has ended.")
        cells = _cells_of(step, notebook.plan)
        places = notebook.document.places
        last = places[cells[-1]].reference if cells[-1] in places else cells[-1]
        if notebook.plan.has_errors:  # Unfinished code further down is no obstacle.
            notebook = notebook.down_to(last)
        self._request = request = self._request_for(notebook, parameters, engine, options)
        self.parameters = shown_values(request.plan.parameters, request.values)
        """The value of each parameter, with secrets masked."""
        parts = {
            part.id for part in request.plan.parts if any(span.cell in cells for span in part.code_spans)
        }
        hooks = _ResultsOfRun(self.run.id if self.run and request.uses_cache else "")
        with closing(engine.executor(request)) as executor:
            restore = plan_restore(notebook, request, RunPreflight(request, executor, hooks), last, parts)
        self.effects = [each for each in restore.effects if each.title != title_of(step)]
        """What the steps above will do outside the kernel again, as they cannot be taken from the cache."""
        end = max((number for number, cell in enumerate(restore.cells, 1) if cell.id in cells), default=0)
        if not end:
            raise UsageError(f"Step '{step}' has no code.")
        steps = {cell: each.name for each in request.plan.steps for cell in each.cells}
        sources = map(request.secrets.source_of, request.secrets)
        self._task = DebugTask(
            step=step,
            begin=restore.begin,
            cells=restore.cells[:end],
            steps=steps | dict.fromkeys(cells, step),
            parameters=list(parameter_literals(request.plan.replayables, request.parameters)),
            secret_variables=[source.name for source in sources if source.kind == "environment"],
            is_relayed=bool(request.secrets),
        )

    def execute(self, *, prints_to_stderr: bool = False) -> DebugOutcome:
        """Run the step with this process's standard streams, and return when it or the debugger has ended."""
        sys.stdout.flush()
        outcome = run_debug_task(self._task, self._request, 2 if prints_to_stderr else 1)
        return replace(outcome, run=self.run.id if self.run else None, parameters=self.parameters)

    def _request_for(
        self,
        notebook: PlannedNotebook,
        given: Mapping[str, Any],
        engine: ScheduledEngine,
        options: RunOptions,
    ) -> RunRequest:
        """The request, with the run's kernel and parameter overrides where none is given."""
        run, store = self.run, notebook.project_store()
        usual_kernel = project_options(notebook.path).get("kernel")
        if not run:
            return notebook.request(
                given, engine, {**options, "kernel": options.get("kernel") or usual_kernel}
            )
        snapshot, file = snapshot_of(store, run.id), store.snapshot_file(run.id)
        if snapshot.parameters is None:
            raise UsageError(f"The parameters of run {run.id} are not stored any more. Add --fresh.")
        if not options.get("kernel"):
            options = {**options, "kernel": usual_kernel}
            if snapshot.kernel not in (None, (usual_kernel or notebook.kernel_name or "python3").lower()):
                self.notices.append(f"The kernel is that of the run, '{snapshot.kernel}'.")
                options = {**options, "kernel": snapshot.kernel}
        names = {parameter.name for parameter in notebook.plan.parameters}
        gone = sorted(snapshot.parameters.keys() - names)
        self.notices += (f"The run set '{name}', which is no parameter any more." for name in gone)
        stored = {name: text for name, text in snapshot.parameters.items() if name in names - given.keys()}
        literals = {
            n: text for n, text in stored.items() if not is_masked(text) and run.parameters.get(n) != HIDDEN
        }
        values = {name: run.parameters.get(name) for name in literals}
        # A literal keeps what JSON loses, such as a tuple. It is code, though, and must be the user's own.
        if RunSignatures(file.parent).is_signed(file, file.read_bytes()):
            request = notebook.request(given, engine, options)
            request = replace(
                request, parameters=literals | request.parameters, values=request.values | values
            )
        else:
            request = notebook.request({**values, **given}, engine, options)
        self.notices += (
            f"The run's value of the secret '{name}' is not stored. The notebook's is used unless -p sets it."
            for name, text in stored.items()
            if name not in literals and text != request.stored_parameters.get(name)
        )
        return request


class _ResultsOfRun(SchedulerHooks):
    """Accepts the results of one run that no other run would reuse, such as those of a query.

    So the step gets the inputs that it had in that run, and the steps above do not repeat their effects.
    """

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id

    def can_reuse(self, entry: CacheEntry, part: Part, state: NamespaceState) -> bool:
        return entry.run == self._run_id and not entry.manifest.left_open  # Such as a server that it started


def _run_to_repeat(notebook: PlannedNotebook, run: str | bool | None) -> RunRecord | None:
    if isinstance(run, str):
        return history.find_run(notebook.path, run)
    latest = history.list_runs(notebook.path)[:1] if run is not False else []
    return latest[0] if latest and (run or latest[0].status == "failed") else None


def _failed_step(run: RunRecord | None) -> str:
    steps = run.all_steps if run else ()
    if failed := next((step.name for step in steps if step.status == "failed"), None):
        return failed
    raise UsageError(
        f"Name a step. {f'None failed in run {run.id}' if run else 'There is no failed run to take it from'}."
    )


def _cells_of(step: str, plan: Plan) -> list[str]:
    """The ids of a step's cells, in running order."""
    parts = {each.name: each.parts for each in plan.steps} | plan.parts_outside_steps()
    if step not in parts:
        names = [each.name for each in plan.steps]
        choices = did_you_mean(step, names) or f"Its steps are: {', '.join(names)}."
        raise UsageError(f"The notebook has no step '{step}'. {choices}")
    cells = [span.cell for part in plan.parts if part.id in parts[step] for span in part.code_spans]
    if not cells:
        raise UsageError(f"Step '{step}' has no code.")
    return cells
