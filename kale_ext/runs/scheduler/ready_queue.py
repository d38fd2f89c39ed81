"""Which parts wait for which, and so what may run next, and whose turn it is."""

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
        self, plan: Plan, validator: ResultValidator, recorder: Recorder, priority: Callable[[str], float]
    ) -> None:
        self.validator = validator
        self.parts = {part.id: part for part in plan.parts}
        self.job = {part: list(job.parts) for job in plan.jobs for part in job.parts}
        """For each part, the parts that share its process, in their order."""
        self.running: set[str] = set()
        self.cached: set[str] = set()
        """The parts whose results came from the cache."""
        self.restored: dict[str, list[str]] = {}
        """By cached part, the outputs that had changed and were put back."""
        self.redone: set[str] = set()
        """The parts whose results have been thrown away once, and that the cache is not asked for again."""
        self.redo_counts: Counter[str] = Counter()
        """How often each part's result has been thrown away, retries not counted."""
        self.confirmed: set[str] = set()
        """The parts whose inputs are no guess: they began in their turn, or have been checked since."""
        self.wait_for_turn: set[str] = set()
        """The parts that may not start, nor be taken from the cache, before their turn."""
        self.to_remake: dict[str, Manifest] = {}
        """For the parts that run although they have a valid result, as its large values are needed, that."""
        self.has_failed = False
        """Whether a part has failed in its turn, which ends the run."""
        self._recorder = recorder
        self._priority = priority
        self._after = {part.id: set(part.after).difference(part.effects_after) for part in plan.parts}
        self._followers: dict[str, set[str]] = {part: set() for part in self.parts}
        for part in plan.parts:
            for source in self._after[part.id]:
                self._followers[source].add(part.id)
        self._candidates = {part.id for part in plan.parts if not self._after[part.id]}
        """The parts that may be ready. Looking only at these spares a search of the whole plan."""
        self._points_down = any(self.parts[s].position > p.position for p in plan.parts for s in p.after)

    def ready(self) -> Iterator[Part]:
        """The parts that wait for nothing: the one whose turn it is, and then the most urgent first."""
        turn = self.turn()

        def rank(key: str) -> tuple[bool, float, int]:
            return key != turn, -self._priority(key), self.parts[key].position

        for key in sorted(self._candidates, key=rank):
            has_begun = key in self.running or key in self.validator.results
            if has_begun or not all(map(self.validator.succeeded, self._after[key])):
                self._candidates.discard(key)
            # Nothing waits for the metrics cell, so it need not guess at its inputs.
            elif key == turn or (self.parts[key].kind != "metrics" and key not in self.wait_for_turn):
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

    def turn(self) -> str | None:
        """The part that may have outside effects now: the first uncommitted one.

        If a `prev:` makes that one wait for parts further down, they have their turns first.
        """
        part = self.validator.next
        while part and self._points_down:
            awaited = [self.parts[key] for key in self._after[part.id] if not self.validator.succeeded(key)]
            if not awaited:
                break
            part = min(awaited, key=lambda each: each.position)
        return part.id if part else None

    def has_begun_follower(self, part: str) -> bool:
        """Whether a part that waits for this one is running or has run."""
        ran = self.validator.results.keys() - self.cached
        return any(key in self.running or key in ran for key in self._followers[part])

    def start(self, part: Part) -> None:
        self.running.add(part.id)
        if self.validator.next and part.id == self.validator.next.id:
            self.confirmed.add(part.id)
        else:
            self.confirmed.discard(part.id)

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
        self.redo_counts[part] += 1
        self.redone.add(part)
        self._requeue(part)
        self._recorder.mark(part, "waiting")

    def withdraw(self, part: str) -> None:
        """Take back a part that began before its turn and has done nothing. It starts anew in its turn."""
        was_cached = part in self.cached
        if not was_cached:
            self.redone.add(part)  # The cache may have the very result that is not wanted.
        self.running.discard(part)
        self.wait_for_turn.add(part)
        self._requeue(part)
        self._recorder.withdraw(part, was_cached)

    def _requeue(self, part: str) -> None:
        _LOG.debug("%s is queued again", part)
        self.cached.discard(part)
        self.validator.discard(part)
        self._candidates.add(part)

    def commit_finished(self, check: Callable[[Manifest], bool]) -> None:
        """Commit results in notebook order, as far as they are in, and stop at a failure.

        `check` sees each result first, and returns whether it has thrown the result away.
        """
        while not self.has_failed and (turn := self.turn()):
            manifest = self.validator.results.get(turn)
            if manifest is None:
                return
            if check(manifest):
                continue
            if self.validator.succeeded(turn):
                self.confirmed.add(turn)
                self.validator.commit()
                self._recorder.mark_in_turn(turn)
            else:
                self.fail(manifest)

    def fail(self, manifest: Manifest) -> None:
        """End the run with this part's failure."""
        self.has_failed = True
        self.confirmed.add(manifest.part)
        self.validator.results[manifest.part] = manifest
        self._recorder.failed(manifest)
