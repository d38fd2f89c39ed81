"""Sets up a new sweep, or resumes an interrupted one."""

import re
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from kale_ext.analysis.parameters import check_overrides, shown_values, unmarked_secrets
from kale_ext.analysis.planner import plan_of, summarize_plan
from kale_ext.analysis.walker import Walker
from kale_ext.executors.base import has_machines
from kale_ext.masking.names import is_secret_parameter
from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import UsageError
from kale_ext.model.metric_labels import metric_labels
from kale_ext.model.plan import Plan, as_written
from kale_ext.model.sweep import SweepRecord, SweepSpec
from kale_ext.model.sweep_secrets import secrets_by_label, secrets_for, with_labels
from kale_ext.runs.cache.keys import digest
from kale_ext.runs.engine import ScheduledEngine
from kale_ext.runs.options import RunOptions
from kale_ext.runs.planned_notebook import PlannedNotebook
from kale_ext.runs.preflight import RunPreflight
from kale_ext.runs.request import RunRequest
from kale_ext.runs.run import Run
from kale_ext.runs.scheduler.scheduler import Scheduler
from kale_ext.runs.selection import reached_by
from kale_ext.store.project import new_run_id
from kale_ext.store.sweeps import Sweeps
from kale_ext.store.trust.signing import keyed_digest
from kale_ext.sweeps.file_conflicts import predicted_conflict
from kale_ext.sweeps.metrics import folded
from kale_ext.sweeps.resuming import resumed, sweep_to_resume
from kale_ext.sweeps.search.samplers import check_algorithm
from kale_ext.sweeps.search.space import size_of
from kale_ext.sweeps.shared_execution import SharedExecution
from kale_ext.sweeps.spec import read_spec
from kale_ext.sweeps.sweep import Sweep, TrialFactory
from kale_ext.sweeps.trial_executor import TrialExecutor
from kale_ext.sweeps.trial_hooks import TrialHooks
from kale_ext.util.json_codec import encode

_LOG_METRIC_CALL = re.compile(r"""\blog_metric\(\s*(?:name\s*=\s*)?["']([^"'\n]+)["']\s*,""")


def spec_of(pipeline: PlannedNotebook) -> SweepSpec:
    """The notebook's search, checked against its parameters and metrics."""
    pipeline.validate()
    plan = pipeline.plan
    spec = read_spec(pipeline.settings.katib_metadata, partial(swept_value, plan))
    logs = any("log_metric" in cell.source for cell in pipeline.document.cells)
    known = {folded(name) for pair in plan.metrics.items() for name in pair}
    objective = spec.objective
    declared = (objective.metric, *objective.additional)
    for name in declared:
        if folded(name) not in known and not logs and not _may_log(pipeline):
            # A search must spell a metric as its name does, but for case and underscores.
            labels = metric_labels(plan.metrics).items()
            usable = [label if folded(label) == key else key for key, label in labels]
            listed = f"It has: {', '.join(usable)}." if usable else "Tag a cell 'pipeline-metrics'."
            raise UsageError(f"The notebook has no metric '{name}'. {did_you_mean(name, usable)}{listed}")
    final = tuple(name for name in declared if folded(name) in known and name not in objective.strategies)
    return replace(spec, objective=replace(objective, final=final))


def metric_names(pipeline: PlannedNotebook) -> list[str]:
    """The pipeline's metrics, then those that its cells log by a literal name; one spelling of each."""
    cells = (cell for cell in pipeline.document.cells if cell.role != "skip")
    logged = (name for cell in cells for name in _LOG_METRIC_CALL.findall(cell.source))
    names: dict[str, str] = {}
    for name in (*pipeline.plan.metrics, *logged):
        names.setdefault(folded(name), name)
    return list(names.values())


def _may_log(pipeline: PlannedNotebook) -> bool:
    """Whether the notebook imports modules of the user's, which may call `log_metric`."""
    sources = [cell.source for cell in pipeline.document.cells if "import" in cell.source]
    return any(word in source for source in sources for word in ("sys.path", *pipeline.document.own_modules))


def typed(plan: Plan, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values in the types of the notebook's parameters.

    Katib hands every value over as text, so a number will do for a string.
    """
    strings = {parameter.name for parameter in plan.parameters if parameter.type == "str"}
    is_number = {name: name in strings and type(value) in (int, float) for name, value in values.items()}
    return check_overrides(plan, {n: str(value) if is_number[n] else value for n, value in values.items()})


def swept_value(plan: Plan, name: str, value: Any) -> Any:
    """A value of the search space, in its parameter's type."""
    if name in unmarked_secrets(plan):  # A sweep's record tells a secret by the name alone.
        raise UsageError(f"'{name}' holds a secret. To sweep it, give it a name such as '{name}_secret'.")
    return typed(plan, {name: value})[name]


def check_not_swept(name: str, swept: Container[str]) -> None:
    if name in swept:
        raise UsageError(f"'{name}' is swept, so it cannot also be set for all trials.")


def prepare_sweep(
    pipeline: PlannedNotebook,
    parameters: Mapping[str, Any],
    engine: ScheduledEngine,
    options: RunOptions,
    resume: str | bool | None,
    seed: int | None,
) -> Sweep:
    """A sweep that has been checked and not yet started. `Pipeline.sweep` describes the arguments."""
    pipeline = pipeline.with_fixed_history()
    spec = spec_of(pipeline)
    spec = spec if seed is None else replace(spec, settings=spec.settings | {"random_state": str(seed)})
    plan, swept = pipeline.plan, frozenset(dimension.name for dimension in spec.dimensions)
    for name in sorted(parameters):
        check_not_swept(name, swept)
    notices = [*check_algorithm(spec), *spec_notices(spec, plan)]
    request = pipeline.request(parameters, engine, options)
    record = _record_for(pipeline, spec, check_overrides(plan, parameters), engine.name, resume)
    record.notices += [text for text in notices if text not in record.notices]
    store = request.project_store()
    store.create()
    store.register()
    record.notebook_key = store.key
    folder = Sweeps(pipeline.path).folder(record.id)
    shared = SharedExecution(engine.executor(request), folder, swept, pipeline.path)

    def typed_point(point: dict[str, Any]) -> dict[str, Any]:
        labelled = secrets_for(spec, point)
        return point | typed(plan, {name: value for name, value in point.items() if name not in labelled})

    def prepare(point: dict[str, Any]) -> tuple[Run, TrialHooks]:
        pipeline.drop_plan_if_stale()
        request = pipeline.request({**parameters, **point, **secrets_for(spec, point)}, engine, options)
        hooks = TrialHooks(shared, request.plan, request.secrets.masked_text)

        def scheduler(request: RunRequest) -> Scheduler:
            return Scheduler(request, TrialExecutor(shared, hooks), hooks)

        return Run(pipeline, request, scheduler, takes_run_lock=False), hooks  # The sweep holds the lock.

    try:
        if has_machines(shared.executor):
            RunPreflight(request, shared.executor)  # A budget that can never be met is refused now.
        factory = TrialFactory(pipeline.path, shared, typed_point, prepare)
        conflict = predicted_conflict(plan, reached_by(plan, swept))
        return Sweep(record, factory, conflict, starts_alone=may_have_effects(pipeline))
    except BaseException:
        shared.executor.close()
        raise


def may_have_effects(pipeline: PlannedNotebook) -> bool:
    """Whether any of the notebook's code may write a file, connect or start a program.

    Code that no swept parameter reaches counts too, as each trial may have to repeat it.
    """
    walker = Walker()
    summarize_plan(pipeline.document, walker=walker)
    return any(part.outside_effect for part in walker.parts)


def spec_notices(spec: SweepSpec, plan: Plan) -> list[str]:
    """Notices about a search that can run, but may not do what the user expects."""
    size = size_of(spec.dimensions)
    if spec.algorithm == "grid" and spec.max_trials < size:
        return [f"The grid has {size:,} points, and 'maxTrialCount' allows only the first {spec.max_trials}."]
    return []


def _own_sources(pipeline: PlannedNotebook) -> list[tuple[str, str]]:
    """The modules beside the notebook that it imports, also through each other."""
    folder, texts = pipeline.path.parent, [cell.source for cell in pipeline.document.cells]
    # One that the notebook writes is in its code already, and is not there before the first trial.
    written = set(re.findall(r"^%%(?:write)?file\s+(?:-a\s+)?['\"]?(?:\./)?(\w+)", "\n".join(texts), re.M))
    left, sources = set(pipeline.document.own_modules) - written, {}
    for text in texts:
        lines = re.findall(r"^\s*(?:from\s+\w+|import\s[^#\n]*)", text, re.M)
        for name in left.intersection(re.findall(r"(?<![.\w])\w+", " ".join(lines))):
            left.remove(name)
            for path in (folder / f"{name}.py", *(folder / name).rglob("*.py")):
                with suppress(OSError):
                    texts.append(path.read_text(encoding="utf-8", errors="replace"))
                    sources[path.relative_to(folder).as_posix()] = texts[-1]
    return sorted(sources.items())


def _plan_with_defaults_as_code(pipeline: PlannedNotebook) -> Plan:
    """The plan in which only literals are parameters, and each other default is the code that it is.

    Stored sweeps have fingerprints of that plan, whichever kinds of default a run can set.
    """
    document, learned = pipeline.document, pipeline.plan.learned_dependencies
    cells = tuple(replace(cell, has_only_literals=True) for cell in document.cells)
    return plan_of(replace(document, cells=cells), learned)


def _fingerprint(pipeline: PlannedNotebook, spec: SweepSpec, fixed: dict[str, Any]) -> str:
    """A digest of the code and the search. Trials can be compared only if theirs is the same."""
    plan = _plan_with_defaults_as_code(pipeline)
    swept = {dimension.name for dimension in spec.dimensions}
    code = [
        (r.code, r.binds)
        for r in as_written(plan.replayables)
        if not r.is_parameter or r.binds[0] not in swept
    ]
    # The counts and the goal may change: a sweep can be made longer.
    search = replace(
        spec, max_trials=0, parallel=0, max_failed=0, objective=replace(spec.objective, goal=None)
    )
    stated = encode(search)
    del stated["objective"]["final"]  # It follows from the code.
    parts = [part.code for part in plan.parts]
    # An annotation decides what a given value becomes, as in `day: date | None = None`.
    parts += (r.convert for r in plan.replayables if r.convert and r.binds[0] in (*swept, *fixed))
    plain = digest(code, parts, _own_sources(pipeline), stated, sorted(fixed.items()))
    values = [*fixed.items(), *((each.name, each.default) for each in plan.parameters)]
    has_secret = any(is_secret_parameter(*each) for each in values) or any(
        map(secrets_by_label, spec.dimensions)
    )
    has_secret |= any(each.secret_variable and each.name in fixed for each in pipeline.plan.parameters)
    return keyed_digest(plain) if has_secret else plain  # With a plain digest, a reader could try passwords.


def is_comparable(
    pipeline: PlannedNotebook, spec: SweepSpec, fixed: dict[str, Any], earlier: SweepRecord
) -> bool:
    """Whether new trials of this search, with these fixed values, could join those of an earlier sweep."""
    return earlier.fingerprint == _fingerprint(pipeline, spec, check_overrides(pipeline.plan, fixed))


def _record_for(
    pipeline: PlannedNotebook, spec: SweepSpec, fixed: dict[str, Any], engine: str, resume: str | bool | None
) -> SweepRecord:
    """The record of the sweep to resume, or else a new one."""
    now, swept = datetime.now(UTC), frozenset(dimension.name for dimension in spec.dimensions)
    fresh = SweepRecord(new_run_id(now), pipeline.path.name, engine, now.isoformat(), with_labels(spec))
    fresh.fixed = shown_values(pipeline.plan.parameters, fixed)
    fresh.fingerprint = _fingerprint(pipeline, spec, fixed)
    fresh.metric_labels = metric_labels(pipeline.plan.metrics)
    earlier = sweep_to_resume(pipeline.path, fresh, resume)
    if earlier is None:
        return fresh
    earlier.metric_labels = fresh.metric_labels
    outdated = spec_notices(earlier.spec, pipeline.plan)
    earlier.notices = [text for text in earlier.notices if text not in outdated]
    return resumed(pipeline.path, earlier, fresh, reached_by(pipeline.plan, swept), isinstance(resume, str))
