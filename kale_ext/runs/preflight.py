"""What is known of a run before it starts: its extent, its budget, and what the cache has for it."""

from dataclasses import replace

from kale_ext.executors.base import Executor
from kale_ext.model.cache import Preview
from kale_ext.runs.cache.cache import Cache
from kale_ext.runs.cache.prediction import by_step, predictions_of
from kale_ext.runs.hooks import NO_HOOKS, SchedulerHooks
from kale_ext.runs.request import RunRequest
from kale_ext.runs.resource_pool import ResourcePool
from kale_ext.runs.selection import StepSelection
from kale_ext.store.cache_entries import CacheEntries
from kale_ext.store.project import ProjectStore


class RunPreflight:
    def __init__(self, request: RunRequest, executor: Executor, hooks: SchedulerHooks = NO_HOOKS) -> None:
        self._request = request
        self.selection = StepSelection(request)
        plan, entries = request.plan, CacheEntries(ProjectStore(request.notebook).cache)
        self._seconds = {
            part.id: entry.manifest.seconds for part in plan.parts if (entry := entries.latest(part.id))
        }
        # A job that `until` cuts short asks for what it would in a whole run, so that its key is the same.
        begun = {job.name for job in self.selection.plan.jobs}
        plan = replace(plan, jobs=tuple(job for job in plan.jobs if job.name in begun))
        own = ResourcePool(
            plan, request.resources, executor.capacity(), request.options["workers"], self._seconds
        )
        self.resources = hooks.resource_pool(own)
        allocated = {part: self.resources.least_for(job.parts) for job in plan.jobs for part in job.parts}
        self.cache = Cache(request, self.selection, entries, executor, allocated, hooks)

    def preview(self) -> Preview:
        plan = self._request.plan
        predictions = predictions_of(self.selection, self.cache, self._request.parameters)
        outside = plan.parts_outside_steps()
        kinds = {part.step: part.kind for part in plan.parts if part.kind != "step"}
        return Preview(
            by_step({step.name: step.parts for step in plan.steps}, predictions, self._seconds),
            [replace(each, kind=kinds[each.name]) for each in by_step(outside, predictions, self._seconds)],
            self.resources.estimate({part for part in predictions if predictions[part].status != "cached"}),
            self.resources.warnings,
        )
