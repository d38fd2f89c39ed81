"""Which parts wait for which, and so what may run next."""

from collections import Counter
from collections.abc import Callable, Iterator

from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part, Plan
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.scheduler.validator import ResultValidator


class ReadyQueue:
    def __init__(
        self, plan: Plan, parameters: dict[str, str], recorder: Recorder, priority: Callable[[str], float]
    ) -> None:
        self.validator = ResultValidator(plan, parameters)
        self.parts = {part.id: part for part in plan.parts}
        self.job = {part: list(job.parts) for job in plan.jobs for part in job.parts}
        """The parts that share a process with each part, in their order."""
        self.running: set[str] = set()
        self.discarded: list[str] = []
        """Parts whose results were thrown away, for the engine to see to their processes."""
        self._recorder = recorder
        self._priority = priority
        self._after = {part.id: set(part.after) for part in plan.parts}
        self._followers: dict[str, set[str]] = {part: set() for part in self.parts}
        for part in plan.parts:
            for source in part.after:
                self._followers[source].add(part.id)
        self._candidates = {part.id for part in plan.parts if not part.after}
        self.cached: set[str] = set()
        self.redone: set[str] = set()
        """The parts whose results have been thrown away once, and that the cache is not asked for again."""
        self.exact: set[str] = set()
        """The parts that began with everything above them settled."""
        self._lost: set[str] = set()
        self.repairs: Counter[str] = Counter()

    def ready(self) -> Iterator[Part]:
        """The parts that wait for nothing, most urgent first. The engine need not start them all."""
        for key in sorted(self._candidates, key=lambda key: (-self._priority(key), self.parts[key].position)):
            waiting = key not in self.running and key not in self.validator.results and key not in self._lost
            if not waiting or not all(map(self.validator.succeeded, self._after[key])):
                self._candidates.discard(key)
            # Nothing waits for the metrics cell, so it need not guess at its view.
            elif self.parts[key].kind != "metrics" or self.is_next(self.parts[key]):
                yield self.parts[key]

    def state_for(self, part: Part, assumed: dict[str, Manifest] | None = None) -> NamespaceState | None:
        """With these results as well. None if one that the part needs is missing, or looks stale."""
        needed = self._after[part.id]
        if not all(map(self.validator.succeeded, needed - (assumed or {}).keys())):
            return None
        return self.validator.state_for(part, needed, assumed or {})

    def before_in_job(self, part: str) -> str | None:
        job = self.job[part]
        return job[job.index(part) - 1] if job[0] != part else None

    def is_next(self, part: Part) -> bool:
        return self.validator.next is not None and self.validator.next.id == part.id

    def start(self, part: Part) -> None:
        self.running.add(part.id)
        (self.exact.add if self.is_next(part) else self.exact.discard)(part.id)

    def finish(self, manifest: Manifest, cached: bool = False) -> None:
        if cached:
            self.cached.add(manifest.part)
        self.running.discard(manifest.part)
        self.validator.results[manifest.part] = manifest
        self._candidates |= self._followers[manifest.part]

    def order(self, source: str, target: str) -> None:
        self._after[target].add(source)
        self._followers[source].add(target)

    def waits_for(self, part: str, source: str) -> bool:
        pending, seen = [part], {part}
        while pending and source not in seen:
            fresh = self._after[pending.pop()] - seen
            seen |= fresh
            pending += fresh
        return source in seen

    def redo(self, part: str) -> None:
        self.repairs[part] += 1
        self.redone.add(part)
        self.cached.discard(part)
        if part in self.validator.committed:
            self.exact.clear()
            self._candidates |= self._lost
            self._lost.clear()
        self.validator.discard(part)
        self.discarded.append(part)
        self._candidates.add(part)
        self._recorder.mark(part, "waiting")

    def commit(self, repair: Callable[[Manifest], bool]) -> None:
        """Take results in, in notebook order. `repair` says whether it has thrown one away."""
        while part := self.validator.next:
            manifest = self.validator.results.get(part.id)
            if manifest is None:
                if part.id in self.running or self._lost.isdisjoint(self._after[part.id]):
                    return
                self._recorder.mark(part.id, "skipped")
            elif repair(manifest):
                continue
            if not self.validator.succeeded(part.id):
                self._lost.add(part.id)
            self.validator.commit()
