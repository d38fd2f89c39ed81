"""The tasks of a pipeline: one for each job, and a last one that checks them and gathers the metrics."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from posixpath import commonpath, dirname

from kale_ext.kubeflow.compiler.task_options import pod_limits
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.document import StepOptions
from kale_ext.model.plan import Edge, Job, Part, Plan
from kale_ext.model.pod import PackageIndex, PodJob, SharedPodConfig
from kale_ext.resources.names import RUNTIME
from kale_ext.resources.requests import ResourceRequests
from kale_ext.worker.pod.folder_index import FolderIndex

LAST_JOB = "(results)"
"""The name of the last task's job. No step can have this name."""


@dataclass(frozen=True, slots=True)
class PodTask:
    """A job, with the image and options of the pod that runs it."""

    job: PodJob
    title: str
    """The task's name in Kubeflow's dashboard and in messages."""
    image: str
    options: StepOptions
    files: bytes = b""
    """An archive of the project's files that the task needs, less those that an upstream task has."""
    effect_edges: tuple[Edge, ...] = ()
    """The edges from other tasks that are there for this one's outside effects."""

    @property
    def include_path(self) -> tuple[str, ...]:
        """The names of the `notebook:` cells that lead to the notebook that holds all the task's steps."""
        folders = [dirname(part.step) for part in self.job.parts if part.kind == "step"]
        return tuple(filter(None, commonpath(folders).split("/"))) if folders else ()


@dataclass(frozen=True, slots=True)
class PodBundle:
    """The tasks with all that their pods are given. `bundle/builder.py` makes it for `script.py`."""

    tasks: list[PodTask]
    shared: SharedPodConfig
    package_index: PackageIndex
    files: list[str]
    """The names of the project's files that are in the package."""
    diagnostics: list[Diagnostic]
    folder_index: FolderIndex | None
    """What is beside the notebook, if a step may look for a file that it does not name."""
    confidential_files: list[str]
    """Those of the `files` that are there only because they were listed."""


def tasks_of(plan: Plan, base_image: str, plain_image: str) -> list[PodTask]:
    """The plan's tasks, in an order in which they can run, as yet without packages and files.

    `base_image` is the user's setting. `plain_image` is used where neither that nor a tag names an image.
    """
    parts = {part.id: replace(part, after=()) for part in plan.parts}
    jobs = _jobs_with_own_task(plan, parts)
    step_image = base_image or plain_image
    # Shared cells and the metrics cell may need what only the steps' own image has.
    shared_image = base_image or next((job.options.image for job in jobs if job.options.image), step_image)
    step_outputs = {part: step.outs for step in plan.steps for part in step.parts}
    metrics = set(plan.metrics.values())
    requests = ResourceRequests(plan, {})
    tasks = []
    for job in jobs:
        job_parts = tuple(parts[part] for part in job.parts)
        gives: set[str] = set()
        for part in job_parts:
            gives.update(_given_by(part, {*step_outputs.get(part.id, ()), *metrics}))
        steps = list(dict.fromkeys(part.step for part in job_parts if part.kind == "step"))
        title = " + ".join(steps) if len(steps) > 1 else job.name
        pod_job = PodJob(job.name, tuple(sorted(job.after)), tuple(sorted(gives)), parts=job_parts)
        options = replace(job.options, limits=pod_limits(requests, job.parts))
        if not steps:
            options = options.with_defaults_from(_labels_and_secrets_of_all_steps(plan))
        image = options.image or (step_image if steps else shared_image)
        edges = tuple(e for e in plan.effect_edges if e.target in job.parts and e.source not in job.parts)
        task = _with_retries(PodTask(pod_job, title, image, options, effect_edges=edges), plan)
        tasks.append(_with_runtimes(task, requests))
    return [*tasks, _with_retries(_last_task(plan, parts, jobs, shared_image), plan)]


def _with_retries(task: PodTask, plan: Plan) -> PodTask:
    """The task, with each part's retries in its job."""
    retries = {part.id: count for part in task.job.parts if (count := plan.options_of(part).retries)}
    return replace(task, job=replace(task.job, retries=retries))


def _with_runtimes(task: PodTask, requests: ResourceRequests) -> PodTask:
    """The task, with each part's runtime limit in its job, and the pod's deadline as its own.

    The parts take turns, and a retry may run the earlier ones again. So the deadline is the sum of their
    limits for each try, and there is none if a part has no limit.
    """
    job = task.job
    stated = {part.id: math.ceil(requests.of(part.id, None, 1).amounts.get(RUNTIME, 0)) for part in job.parts}
    tries = 1 + sum(job.retries.values())
    limits = {name: text for name, text in task.options.limits.items() if name != RUNTIME}
    if all(stated.values()):
        limits[RUNTIME] = str(tries * sum(stated.values()))
    if tries * len(stated) > 1:
        job = replace(job, runtimes={part: seconds for part, seconds in stated.items() if seconds})
    return replace(task, job=job, options=replace(task.options, limits=limits))


def _last_task(plan: Plan, parts: dict[str, Part], jobs: list[Job], default_image: str) -> PodTask:
    """The task that runs after all `jobs`, with the metrics cells that have no task of their own."""
    names = {job.name for job in jobs}
    metrics_jobs = [job for job in plan.jobs if job.name not in names]
    leaves = names - {name for job in jobs for name in job.after}
    after = leaves | {name for job in metrics_jobs for name in job.after if name in names}
    metrics_parts = tuple(parts[part] for job in metrics_jobs for part in job.parts)
    image = next((job.options.image for job in metrics_jobs if job.options.image), default_image)
    # A cached task would log no metrics for the new run.
    options = replace(plan.defaults, cache=False, limits={})
    return PodTask(PodJob(LAST_JOB, tuple(sorted(after)), parts=metrics_parts), "results", image, options)


def _labels_and_secrets_of_all_steps(plan: Plan) -> StepOptions:
    """Options for the pod of shared cells.

    Those run once for all steps, and may read any step's secret, or one that a label brings.
    """
    of_steps = (StepOptions(labels=own.labels, secrets=own.secrets) for own in plan.options.values())
    return reduce(StepOptions.with_defaults_from, of_steps, StepOptions())


def _jobs_with_own_task(plan: Plan, parts: dict[str, Part]) -> list[Job]:
    """All jobs but the metrics cells that no step waits for. Those run in the last task."""
    awaited: set[str] = set()
    jobs = []
    for job in reversed(plan.jobs):
        if job.name in awaited or any(parts[part].kind != "metrics" for part in job.parts):
            jobs.append(job)
            awaited.update(job.after)
    return jobs[::-1]


def _given_by(part: Part, used_later: set[str]) -> list[str]:
    """The names whose values later jobs expect from this part.

    That is fewer than it saves: a step also saves the names that it only reads, in case it changes their
    values in a way that analysis did not foresee.
    """
    return [
        name for name in part.saves if part.kind != "step" or name in used_later or name not in part.reads
    ]
