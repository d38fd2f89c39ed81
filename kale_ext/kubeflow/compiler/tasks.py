"""The tasks of a pipeline: one for each job, and a last one that checks them and gathers the metrics."""

from dataclasses import dataclass, replace
from functools import reduce
from posixpath import commonpath, dirname

from kale_ext.kubeflow.compiler.task_options import pod_limits
from kale_ext.model.document import StepOptions
from kale_ext.model.plan import Job, Part, Plan
from kale_ext.model.pod import PodJob
from kale_ext.resources.requests import ResourceRequests

LAST = "(results)"
"""No step can have this name."""


@dataclass(frozen=True, slots=True)
class PodTask:
    job: PodJob
    title: str
    image: str
    options: StepOptions
    files: bytes = b""
    """An archive of those beside the notebook that no task before it has."""

    @property
    def path(self) -> tuple[str, ...]:
        """The references that lead to the notebook of all its steps."""
        folders = [dirname(part.step) for part in self.job.parts if part.kind == "step"]
        return tuple(filter(None, commonpath(folders).split("/"))) if folders else ()


def tasks_of(plan: Plan, base_image: str, plain_image: str) -> list[PodTask]:
    """In an order in which they can run."""
    parts = {part.id: replace(part, after=()) for part in plan.parts}
    jobs = _with_own_task(plan, parts)
    default = base_image or plain_image
    # Shared cells and the metrics cell may need what only the steps' own image has.
    outside = base_image or next((job.options.image for job in jobs if job.options.image), default)
    outs = {part: step.outs for step in plan.steps for part in step.parts}
    metrics = set(plan.metrics.values())
    requests = ResourceRequests(plan, {})
    tasks = []
    for job in jobs:
        own = tuple(parts[part] for part in job.parts)
        gives = {name for part in own for name in _given_by(part, {*outs.get(part.id, ()), *metrics})}
        steps = list(dict.fromkeys(part.step for part in own if part.kind == "step"))
        title = " + ".join(steps) if len(steps) > 1 else job.name
        pod_job = PodJob(job.name, tuple(sorted(job.after)), tuple(sorted(gives)), parts=own)
        options = replace(job.options, limits=pod_limits(requests, job.parts))
        if not steps:
            options = options.over(_of_all_steps(plan))
        tasks.append(PodTask(pod_job, title, options.image or (default if steps else outside), options))

    names = {job.name for job in jobs}
    folded = [job for job in plan.jobs if job.name not in names]
    ends = names - {name for job in jobs for name in job.after}
    after = ends | {name for job in folded for name in job.after if name in names}
    printing = tuple(parts[part] for job in folded for part in job.parts)
    image = next((job.options.image for job in folded if job.options.image), outside)
    last = PodJob(LAST, tuple(sorted(after)), parts=printing)
    # A cached task would log no metrics for the new run.
    options = replace(plan.defaults, cache=False, limits={}, retries=None)
    return [*tasks, PodTask(last, "results", image, options)]


def _of_all_steps(plan: Plan) -> StepOptions:
    """Shared cells run once for all steps, and may read any step's secret, or one that a label brings."""
    each = (StepOptions(labels=own.labels, secrets=own.secrets) for own in plan.options.values())
    return reduce(StepOptions.over, each, StepOptions())


def _with_own_task(plan: Plan, parts: dict[str, Part]) -> list[Job]:
    """A metrics cell runs in the last task, unless a step waits for it."""
    awaited: set[str] = set()
    jobs = []
    for job in reversed(plan.jobs):
        if job.name in awaited or any(parts[part].kind != "metrics" for part in job.parts):
            jobs.append(job)
            awaited.update(job.after)
    return jobs[::-1]


def _given_by(part: Part, taken: set[str]) -> list[str]:
    """A step also keeps the names that it only reads, in case it changes their values unforeseen."""
    return [name for name in part.saves if part.kind != "step" or name in taken or name not in part.reads]
