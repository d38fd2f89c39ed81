"""Runs that go on at once and share one back end, one budget, and each other's results."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from kale_ext.executors.base import Executor, ExecutorContext, Process
from kale_ext.model.cache import CacheEntry
from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part, Plan
from kale_ext.model.resources import Allocation, Capacity
from kale_ext.runs.hooks import SchedulerHooks, Wakeup, WakeupQueue
from kale_ext.runs.resource_pool import ResourcePool
from kale_ext.sweeps.untracked_writes import UntrackedWrites, is_opaque, read_by, written_by

_SECONDS_TO_END = 10.0


class SharedExecution:
    """Its runs differ only in the `swept` parameters. They take turns, so nothing else needs a lock."""

    def __init__(self, executor: Executor, folder: Path, swept: Iterable[str], notebook: Path) -> None:
        self.untracked_writes = UntrackedWrites(notebook.parent, folder / "leavings.json")
        self.executor, self.swept = executor, frozenset(swept)
        self.lock = threading.Lock()
        self.runs: set[str] = set()
        """The ids of all that have belonged to it."""
        self.resources: ResourcePool | None = None
        self.seats: list[TrialContext] = []
        self.claims: dict[object, TrialContext] = {}
        self.computed: set[object] = set()
        self._context: ExecutorContext | None = ExecutorContext(folder, self.broadcast, self.broadcast)

    def open(self) -> None:
        if context := self._context:
            self.executor.open(context)
            self._context = None

    def broadcast(self, news: Wakeup) -> None:
        """A run passes over the news of a process that is not its own."""
        for seat in list(self.seats):
            if seat.news:
                seat.news.put(news)


class TrialContext(SchedulerHooks):
    """One run's place in a company. It is that run's back end too."""

    is_shared = True

    def __init__(self, shared: SharedExecution, plan: Plan) -> None:
        self.news: WakeupQueue | None = None
        self.varied: dict[str, Manifest] = {}
        """By part, the results that depend on the swept parameters."""
        self.steady: dict[str, Manifest] = {}
        self.reasons: dict[str, str] = {}
        """By step, why a shared result was not used, where the cache does not know."""
        self._steps = {part.id: part.step for part in plan.parts if part.kind != "metrics"}
        self._repeated: set[str] = set()
        """Parts that ran although another run had computed the same."""
        self._shared, self._processes = shared, list[Process]()
        self._swept = {r.id for r in plan.replayables if r.is_parameter and r.binds[0] in shared.swept}
        self._tainted: set[str] = set()
        """Parts that may have left something outside the notebook that varies, and all that wait for them."""
        self._jobs = {part: job.parts for job in plan.jobs for part in job.parts}
        self._reached = reached_by(plan, shared.swept)
        self._claimed: dict[str, object] = {}
        self._withheld: list[tuple[Manifest, Callable[[], None]]] = []
        self._run, self._began = "", time.time()

    def lock(self) -> AbstractContextManager[object]:
        return self._shared.lock

    def wait(self, wakeups: WakeupQueue) -> Wakeup:
        self._shared.lock.release()
        try:
            return wakeups.get()
        finally:
            self._shared.lock.acquire()

    def on_run_start(self, run_id: str, wakeups: WakeupQueue) -> None:
        self.news, self._run = wakeups, run_id
        self._shared.runs.add(run_id)
        self._shared.seats.append(self)

    def resource_pool(self, own: ResourcePool) -> ResourcePool:
        self._shared.resources = self._shared.resources or own
        return self._shared.resources

    def steady_steps(self, only_repeated: bool) -> set[str]:
        parts = (
            self.steady.keys()
            & self._steps.keys()
            & (self._repeated if only_repeated else self.steady.keys())
        )
        return {self._steps[part] for part in parts}

    def _varies(self, manifest: Manifest, part: Part, state: NamespaceState) -> bool:
        makers = {state.segments[key].part for key in manifest.read_segments if key in state.segments}
        makers |= {state.writers.get(name, "") for name in manifest.read_names}
        before = self._jobs[part.id][: self._jobs[part.id].index(part.id)]
        takes = self._swept & manifest.read_segments.keys() or self.varied.keys() & {*makers, *before}
        return bool(takes or self._tainted.intersection(part.after))

    def can_reuse(self, entry: CacheEntry, part: Part, state: NamespaceState) -> bool:
        manifest = entry.manifest
        if entry.run not in self._shared.runs or manifest.keep_alive or self._varies(manifest, part, state):
            return False
        if path := self._shared.untracked_writes.disturbed(entry.run, manifest):
            self.reasons[part.step] = f"its output {path} changed"
        return not path

    def _signature(self, part: Part, state: NamespaceState) -> object | None:
        """None for a part whose result no other run could use."""
        job = self._jobs[part.id]
        if job[0] != part.id or (len(job) > 1 and self._reached.intersection(job)):
            return None
        names = (*part.reads, *(state.names if part.reads_all else state.process_state_names()))
        return part.id, frozenset((key, state.stamp(key)) for key in state.reach(names))

    def is_duplicate_in_flight(self, part: Part, state: NamespaceState) -> bool:
        return self._shared.claims.get(self._signature(part, state), self) is not self

    def on_part_start(self, part: Part, state: NamespaceState) -> None:
        if (signature := self._signature(part, state)) in self._shared.computed:
            self._repeated.add(part.id)  # Then it is no use for others to wait.
        elif signature is not None:
            self._shared.claims[signature] = self
            self._claimed[self._jobs[part.id][-1]] = signature

    def on_part_end(self, part: Part, manifest: Manifest, state: NamespaceState) -> None:
        varies = self._varies(manifest, part, state)
        (self.varied if varies else self.steady)[part.id] = manifest
        if manifest.started >= self._began:
            self._shared.untracked_writes.witness(manifest)
            if not varies and is_opaque(manifest):
                self._shared.untracked_writes.note(self._run, manifest)
        has_effects = manifest.files_written or is_opaque(manifest)
        if (varies and has_effects) or self._tainted.intersection(part.after):
            self._tainted.add(part.id)
        failed = manifest.failure or manifest.missing_input
        if part.id in self._claimed or failed:
            signature = self._claimed.pop(self._jobs[part.id][-1], None)
            self._shared.claims.pop(signature, None)
            self._shared.computed.update([] if failed or signature is None else [signature])
        self._shared.broadcast(None)

    def publish(self, manifest: Manifest, add_to_cache: Callable[[], None]) -> None:
        """Another run may overwrite a file that varies, before this one reads it back or notes its state."""
        varied = self.varied.values()
        written = {path for each in varied for path in written_by(each)}
        if manifest.part in self.varied:
            is_exposed = bool(written) or any(map(is_opaque, varied))
        else:
            is_exposed = not written.isdisjoint(read_by(manifest))
        if is_exposed:
            self._withheld.append((manifest, add_to_cache))
        else:
            add_to_cache()

    def release_results(self, is_disturbed: Callable[[str], bool]) -> None:
        """For a run that has ended, and read nothing amiss. A result whose file is disturbed is dropped."""
        for manifest, add_to_cache in self._withheld:
            if not any(map(is_disturbed, written_by(manifest).difference(manifest.files_appended))):
                with suppress(OSError):  # Then the step runs again.
                    add_to_cache()
        self._withheld.clear()

    def capacity(self) -> Capacity:
        return self._shared.executor.capacity()

    def interpreter(self) -> str:
        return self._shared.executor.interpreter()

    def packages(self, search_path: tuple[str, ...]) -> dict[str, str]:
        return self._shared.executor.packages(search_path)

    def claim_blobs(self, digests: Iterable[str]) -> dict[str, int]:
        return self._shared.executor.claim_blobs(digests)

    def open(self, context: ExecutorContext) -> None:
        self._shared.open()

    def start(self, allocation: Allocation) -> Process:
        self._processes.append(process := self._shared.executor.start(allocation))
        return process

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.close()
        for process in self._processes:
            process.ended.wait(_SECONDS_TO_END)
        shared = self._shared
        with shared.lock:
            shared.claims = {signature: seat for signature, seat in shared.claims.items() if seat is not self}
            shared.seats = [seat for seat in shared.seats if seat is not self]
            if shared.resources:
                shared.resources.release_all(self)
            shared.broadcast(None)


def reached_by(plan: Plan, parameters: frozenset[str]) -> set[str]:
    """The parts that read one of the parameters, and all that wait for those."""
    readers = {part for step in plan.steps if parameters.intersection(step.parameters) for part in step.parts}
    reached: set[str] = set()
    for part in plan.parts:
        reads = part.id in readers or part.reads_all or parameters.intersection(part.reads)
        if reads or reached.intersection(part.after):
            reached.add(part.id)
    return reached
