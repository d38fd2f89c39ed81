"""What is known of a run before it starts: its parts, its resources, and what the cache has for it."""

from dataclasses import replace

from kale_ext.executors.base import Executor
from kale_ext.model.cache import Preview
from kale_ext.model.manifest import Manifest
from kale_ext.model.plan import Part
from kale_ext.runs.cache.cache import Cache
from kale_ext.runs.cache.large_value_check import LargeValueCheck
from kale_ext.runs.cache.prediction import predict_parts, predict_step
from kale_ext.runs.cache.renames import match_parts
from kale_ext.runs.hooks import NO_HOOKS, SchedulerHooks
from kale_ext.runs.request import RunRequest
from kale_ext.runs.resource_pool import ResourcePool
from kale_ext.runs.selection import StepSelection
from kale_ext.store.cache_entries import CacheEntries


class RunPreflight:
    """The set-up that a run and a dry run have in common."""

    def __init__(self, request: RunRequest, executor: Executor, hooks: SchedulerHooks = NO_HOOKS) -> None:
        """Raises UsageError for a request that can never be met."""
        self._request = request
        plan, entries = request.plan, CacheEntries(request.project_store().cache)
        entries.assign(match_parts(plan.parts, entries))
        self._last = {part.id: entry.manifest for part in plan.parts if (entry := entries.latest(part.id))}
        self._seconds = {part: manifest.seconds for part, manifest in self._last.items()}
        """How long each part took when it last ran."""
        reading_all = {part for part, manifest in self._last.items() if manifest.read_every_variable}
        self.selection = StepSelection(request, reading_all)
        # A job that `until` cuts short asks for what it would in a whole run, so that its key is the same.
        begun = {job.name for job in self.selection.plan.jobs}
        plan = replace(plan, jobs=tuple(job for job in plan.jobs if job.name in begun))
        capacity = executor.capacity()
        self.is_cluster = capacity.is_cluster
        own = ResourcePool(plan, request.resources, capacity, request.options["workers"], self._seconds)
        self.resources = hooks.resource_pool(own)
        allocated = {part: self.resources.least_for(job.parts) for job in plan.jobs for part in job.parts}
        self.cache = Cache(request, self.selection, entries, executor, allocated, hooks, self.is_cluster)
        self.large_values = LargeValueCheck(request, self.selection, self.cache)

    def last_result(self, part: Part) -> Manifest | None:
        """The part's manifest from the last run, if the part's code is still the same."""
        manifest = self._last.get(part.id)
        return manifest if manifest and manifest.code == part.code else None

    def preview(self) -> Preview:
        """The result of a dry run: which steps would run, why, and for how long."""
        plan = self._request.plan
        large_values = LargeValueCheck(self._request, self.selection, self.cache)  # It will pass on guesses.
        predictions = predict_parts(self.selection, self.cache, large_values, self._request.stored_parameters)
        steps = [predict_step(step.name, step.parts, predictions, self._seconds) for step in plan.steps]
        kinds = {part.id: part.kind for part in plan.parts}
        setup = [
            replace(predict_step(name, parts, predictions, self._seconds), kind=kinds[parts[0]])
            for name, parts in plan.parts_outside_steps().items()
        ]
        to_run = {part for part, prediction in predictions.items() if prediction.status != "cached"}
        return Preview(steps, setup, self.resources.estimate(to_run), self.resources.warnings)
