"""Which parts wait for which, and so what may run next."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part, Plan
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.scheduler.validator import ResultValidator

_LOG = logging.getLogger(__name__)


class ReadyQueue:
    """A run's own copy of the plan's graph, which the replanner may add to, and where each part stands."""

    def __init__(
        self, plan: Plan, parameters: dict[str, str], recorder: Recorder, priority: Callable[[str], float]
    ) -> None:
        self.validator = ResultValidator(plan, parameters)
        self.parts = {part.id: part for part in plan.parts}
        self.job = {part: list(job.parts) for job in plan.jobs for part in job.parts}
        """For each part, the parts that share its process, in their order."""
        self.running: set[str] = set()
        self.cached: set[str] = set()
        """The parts whose results came from the cache."""
        self.redone: set[str] = set()
        """The parts whose results have been thrown away once, and that the cache is not asked for again."""
        self.redo_counts: Counter[str] = Counter()
        """How often each part's result has been thrown away, retries not counted."""
        self.started_in_order: set[str] = set()
        """The parts that began with every part above them committed, so that their inputs were no guess."""
        self._recorder = recorder
        self._priority = priority
        self._after = {part.id: set(part.after) for part in plan.parts}
        self._followers: dict[str, set[str]] = {part: set() for part in self.parts}
        for part in plan.parts:
            for source in part.after:
                self._followers[source].add(part.id)
        self._candidates = {part.id for part in plan.parts if not part.after}
        """The parts that may be ready. Looking only at these spares a search of the whole plan."""
        self._failed_or_skipped: set[str] = set()
        self._discarded: list[str] = []

    def ready(self) -> Iterator[Part]:
        """The parts that wait for nothing, most urgent first. The caller need not start them all."""
        for key in sorted(self._candidates, key=lambda key: (-self._priority(key), self.parts[key].position)):
            has_begun = key in self.running or key in self.validator.results or key in self._failed_or_skipped
            if has_begun or not all(map(self.validator.succeeded, self._after[key])):
                self._candidates.discard(key)
            # Nothing waits for the metrics cell, so it need not guess at its inputs.
            elif self.parts[key].kind != "metrics" or self.is_next(self.parts[key]):
                yield self.parts[key]

    def state_for(self, part: Part, assumed: dict[str, Manifest] | None = None) -> NamespaceState | None:
        """The best guess at the namespace above a part, if the `assumed` results were in as well.

        None if a result that the part needs is missing, or looks stale.
        """
        assumed = assumed or {}
        needed = self._after[part.id]
        if not all(map(self.validator.succeeded, needed - assumed.keys())):
            return None
        return self.validator.state_for(part, needed, assumed)

    def previous_in_job(self, part: str) -> str | None:
        """The part that runs before this one in the same process."""
        job = self.job[part]
        return job[job.index(part) - 1] if job[0] != part else None

    def is_next(self, part: Part) -> bool:
        """Whether every part above this one is committed."""
        return self.validator.next is not None and self.validator.next.id == part.id

    def start(self, part: Part) -> None:
        self.running.add(part.id)
        if self.is_next(part):
            self.started_in_order.add(part.id)
        else:
            self.started_in_order.discard(part.id)

    def finish(self, manifest: Manifest, cached: bool = False) -> None:
        if cached:
            self.cached.add(manifest.part)
        self.running.discard(manifest.part)
        self.validator.results[manifest.part] = manifest
        self._candidates |= self._followers[manifest.part]

    def add_edge(self, source: str, target: str) -> None:
        """Make `target` wait for `source`."""
        self._after[target].add(source)
        self._followers[source].add(target)

    def add_read(self, part: str, name: str) -> None:
        """Have the part load a variable."""
        self.parts[part] = replace(self.parts[part], reads=(*self.parts[part].reads, name))

    def add_save(self, part: str, name: str) -> None:
        """Have the part save a variable."""
        self.parts[part] = replace(self.parts[part], saves=(*self.parts[part].saves, name))

    def merge_jobs(self, one: str, other: str) -> None:
        """Make one job of the jobs of two parts. Its parts run in notebook order."""
        merged = sorted({*self.job[one], *self.job[other]}, key=lambda key: self.parts[key].position)
        self.job |= dict.fromkeys(merged, merged)
        for above, below in pairwise(merged):
            self.add_edge(above, below)

    def waits_for(self, part: str, source: str) -> bool:
        """Whether `part` waits for `source`, directly or through other parts."""
        pending, seen = [part], {part}
        while pending and source not in seen:
            fresh = self._after[pending.pop()] - seen
            seen |= fresh
            pending += fresh
        return source in seen

    def redo(self, part: str) -> None:
        """Throw a part's result away, and queue the part again."""
        _LOG.debug("%s is queued again", part)
        self.redo_counts[part] += 1
        self.redone.add(part)
        self.cached.discard(part)
        if part in self.validator.committed:
            self.started_in_order.clear()
            self._candidates |= self._failed_or_skipped
            self._failed_or_skipped.clear()
        self.validator.discard(part)
        self._discarded.append(part)
        self._candidates.add(part)
        self._recorder.mark(part, "waiting")

    def take_discarded(self) -> list[str]:
        """The parts whose results were thrown away since the last call. Their processes must be retired."""
        discarded, self._discarded = self._discarded, []
        return discarded

    def commit_finished(self, check: Callable[[Manifest], bool]) -> None:
        """Commit results in notebook order, as far as they are in, and skip what waits for a failed part.

        `check` sees each result first, and returns whether it has thrown the result away.
        """
        while part := self.validator.next:
            manifest = self.validator.results.get(part.id)
            if manifest is None:
                if part.id in self.running or self._failed_or_skipped.isdisjoint(self._after[part.id]):
                    return
                self._recorder.mark(part.id, "skipped")
            elif check(manifest):
                continue
            if not self.validator.succeeded(part.id):
                self._failed_or_skipped.add(part.id)
            self.validator.commit()
