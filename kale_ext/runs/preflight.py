"""What is known of a run before it starts: its extent, its budget, and what the cache has for it."""

from dataclasses import replace

from kale_ext.executors.base import Backend
from kale_ext.model.cache import Preview
from kale_ext.runs.cache.cache import Cache
from kale_ext.runs.cache.prediction import by_step, prospects_of
from kale_ext.runs.request import Request
from kale_ext.runs.resource_pool import Budget
from kale_ext.runs.selection import Extent
from kale_ext.store.cache_entries import Entries
from kale_ext.store.project import Home
from kale_ext.sweeps.shared_execution import ALONE, Alone


class Outlook:
    def __init__(self, request: Request, backend: Backend, company: Alone = ALONE) -> None:
        self._request = request
        self.extent = Extent(request)
        plan, entries = request.plan, Entries(Home(request.notebook).cache)
        self._seconds = {
            part.id: entry.manifest.seconds for part in plan.parts if (entry := entries.latest(part.id))
        }
        # A job that `until` cuts short asks for what it would in a whole run, so that its key is the same.
        begun = {job.name for job in self.extent.plan.jobs}
        plan = replace(plan, jobs=tuple(job for job in plan.jobs if job.name in begun))
        own = Budget(plan, request.resources, backend.capacity(), request.workers, self._seconds)
        self.budget = company.budget(own)
        allotted = {part: self.budget.least_for(job.parts) for job in plan.jobs for part in job.parts}
        self.cache = Cache(request, self.extent, entries, backend, allotted, company)

    def preview(self) -> Preview:
        plan = self._request.plan
        prospects = prospects_of(self.extent, self.cache, self._request.parameters)
        return Preview(
            by_step({step.name: step.parts for step in plan.steps}, prospects, self._seconds),
            by_step(plan.parts_outside_steps(), prospects, self._seconds),
            self.budget.estimate({part for part in prospects if prospects[part].status != "cached"}),
            self.budget.warnings,
        )
