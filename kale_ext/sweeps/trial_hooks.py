"""Lets a sweep's trial take the other trials' results, and keeps it out of their files.

Each trial is an ordinary run, whose scheduler is given a `TrialHooks`. A result is *varied* if it depends on
the swept parameters, and *common* if it does not. One trial computes a common result, and the others wait
for that and take it from the cache.
"""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from kale_ext.model.cache import CacheEntry
from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part, Plan
from kale_ext.model.task import ClaimOptions
from kale_ext.model.traces import Traces
from kale_ext.runs.hooks import SchedulerHooks, Wakeup, WakeupQueue
from kale_ext.runs.resource_pool import ResourcePool
from kale_ext.runs.selection import reached_by
from kale_ext.store.claims import ADDRESS
from kale_ext.sweeps.file_conflicts import FileUse, file_use, read_by, written_by
from kale_ext.sweeps.shared_execution import Computation, SharedExecution
from kale_ext.sweeps.trial_claims import (
    ClaimKeeper,
    is_vouched_for,
    may_be_one_server,
    servers_of,
)
from kale_ext.util.file_state import content_digest, holds


class TrialHooks(SchedulerHooks):
    """The scheduler hooks of one trial."""

    is_shared = True
    wants_estimate = False

    def __init__(self, shared: SharedExecution, plan: Plan, mask: Callable[[str], str]) -> None:
        """`mask` takes the run's secrets out of a text."""
        self.mask = mask
        self.varied: dict[str, Manifest] = {}
        """The results that depend on the swept parameters, by part."""
        self.common: dict[str, Manifest] = {}
        """The results that do not, by part."""
        self.reasons: dict[str, str] = {}
        """By step, why another trial's result was not used. The run's record may only say "never cached"."""
        self.keeper: ClaimKeeper | None = None
        """None until the trial's run starts."""
        self._launched: set[str] = set()
        self._has_unclaimed_part = False
        self._timed_waits: dict[str, float] = {}
        """By part that is held while a stopwatch runs, since when."""
        self._past_timed_wait = 0.0
        self._shared = shared
        self._steps = {part.id: part.step for part in plan.parts if part.kind != "metrics"}
        self._jobs = {part: job.parts for job in plan.jobs for part in job.parts}
        self._independent = {part.id for part in plan.parts if plan.options_of(part).independent_effects}
        self._reached = reached_by(plan, shared.swept)
        self._swept_segments = {
            each.id for each in plan.replayables if each.is_parameter and each.binds[0] in shared.swept
        }
        self._repeated: set[str] = set()
        """The parts that ran although another trial had computed the same."""
        self._tainted: set[str] = set()
        """The parts that may have left something varied outside the notebook, and all that wait for them."""
        self._computing: dict[str, Computation] = {}
        """What this trial has in flight, by the last part of each job."""
        self._withheld: list[tuple[Manifest, Callable[[], None]]] = []
        """The results that are kept out of the cache until `release_results`."""

    def lock(self) -> AbstractContextManager[object]:
        return self._shared.lock

    def wait(self, wakeups: WakeupQueue) -> Wakeup:
        self._shared.lock.release()
        try:
            return wakeups.get()
        finally:
            self._shared.lock.acquire()
            self._shared.blocked.discard(self)

    def on_blocked(self) -> None:
        self._shared.blocked.add(self)

    def resource_pool(self, own: ResourcePool) -> ResourcePool:
        """The first trial's pool serves them all."""
        self._shared.resources = self._shared.resources or own
        return self._shared.resources

    def on_run_start(self, run_id: str, wakeups: WakeupQueue) -> None:
        self._shared.add(self, run_id, wakeups)
        self.keeper = ClaimKeeper(self._shared.board, run_id, self._shared.notebook.parent)

    def claims_for(self, part: Part) -> ClaimOptions | None:
        return self.keeper.options_for(part.id, part.id in self._independent) if self.keeper else None

    def claim_entry(self, entry: CacheEntry, part: Part, outdated: list[str]) -> bool:
        return not self.keeper or self.keeper.take_cached(
            part.id, entry.manifest.traces or Traces(), outdated
        )

    def on_part_held(self, part: Part, is_timed: bool) -> None:
        if is_timed:
            self._timed_waits[part.id] = time.monotonic()
        self._shared.broadcast(None)

    def may_go_on(self, part: Part) -> bool:
        return not (self.keeper and self.keeper.is_waiting(part.id))

    def on_part_released(self, part: Part) -> None:
        self._past_timed_wait += time.monotonic() - self._timed_waits.pop(part.id, time.monotonic())

    def seconds_waited_while_timed(self) -> float:
        """For how long a kept stopwatch has run on while the trial was waiting for another."""
        return self._past_timed_wait + sum(
            time.monotonic() - began for began in [*self._timed_waits.values()]
        )

    def on_part_start(self, part: Part, state: NamespaceState) -> None:
        self._launched.add(part.id)
        computation = self._computation(part, state)
        if computation in self._shared.computed:
            self._repeated.add(part.id)  # It could not be reused, so there is no point in others waiting.
        elif computation is not None:
            self._shared.in_flight[computation] = self
            self._computing[self._jobs[part.id][-1]] = computation

    def on_part_end(self, part: Part, manifest: Manifest, state: NamespaceState) -> None:
        varies = self._varies(manifest, part, state)
        results = self.varied if varies else self.common
        results[part.id] = manifest
        has_effects = manifest.traces is None or manifest.traces.has_effects
        if (varies and has_effects) or self._tainted.intersection(part.after):
            self._tainted.add(part.id)
        if self.keeper:
            if part.id in self._launched and part.id not in self.keeper.claims.parts:
                self._has_unclaimed_part = True
            if not varies and not manifest.failure and self._is_for_all(manifest):
                self.keeper.share(part.id)
        self._end_computation(part, failed=bool(manifest.failure or manifest.missing_input))
        self._shared.broadcast(None)

    def on_part_withdrawn(self, part: Part) -> None:
        self._end_computation(part, failed=True)
        self._shared.broadcast(None)

    def is_duplicate_in_flight(self, part: Part, state: NamespaceState) -> bool:
        computation = self._computation(part, state)
        return computation is not None and self._shared.in_flight.get(computation, self) is not self

    def can_reuse(self, entry: CacheEntry, part: Part, state: NamespaceState) -> bool:
        """Accept a common result of this sweep, if the files that it left are unchanged."""
        manifest, traces = entry.manifest, entry.manifest.traces
        if entry.run not in self._shared.runs or not traces or not _is_fully_recorded(manifest):
            return False
        if self._varies(manifest, part, state):
            return False
        folder = self._shared.notebook.parent
        changed = (path for path, left in traces.output_files.items() if not holds(left, folder / path))
        if traces.edited_files:
            self.reasons[part.step] = f"it appends to {traces.edited_files[0]}, or changes it in place"
        elif server := self._changed_server(traces):
            self.reasons[part.step] = f"it connects to {server}, where a trial may have changed data"
        elif path := next(changed, None):
            self.reasons[part.step] = f"its output {path} changed"
        else:
            return True
        return False

    def publish(self, manifest: Manifest, add_to_cache: Callable[[], None]) -> None:
        """Withhold a result whose files another trial may overwrite before this one has read them."""
        varied = self.varied.values()
        written = {path for each in varied for path in written_by(each)}
        if manifest.part in self.varied:
            is_exposed = bool(written) or any(not each.traces or each.traces.unwatched for each in varied)
        else:
            is_exposed = not written.isdisjoint(read_by(manifest))
        if is_exposed:
            self._withheld.append((manifest, add_to_cache))
        else:
            add_to_cache()

    def release_results(self, is_disturbed: Callable[[str], bool]) -> None:
        """Add the withheld results to the cache, except those with a file that another trial disturbed.

        This is for a trial that has ended, and that read no other trial's file.
        """
        for manifest, add_to_cache in self._withheld:
            edited = manifest.traces.edited_files if manifest.traces else ()
            if not any(map(is_disturbed, written_by(manifest).difference(edited))):
                with suppress(OSError):  # Then the step runs again.
                    add_to_cache()
        self._withheld.clear()

    def file_use(self, is_cut_short: bool) -> FileUse:
        """What the trial has done to files. A common part counts as its own if each trial repeats it."""
        own = list(self.varied.values())
        shared: list[Manifest] = []
        for manifest in self.common.values():
            (shared if self._is_for_all(manifest) else own).append(manifest)
        claims = self.keeper and self.keeper.claims
        return replace(
            file_use(own, shared, self._independent),
            is_claimed=not self._has_unclaimed_part and not (claims and is_vouched_for(claims)),
            is_unrecorded=is_cut_short and bool(self._launched) and not (claims and claims.parts),
        )

    def _is_for_all(self, common: Manifest) -> bool:
        """Whether the other trials can take a common result, and need not repeat it."""
        traces = common.traces or Traces()
        stays_in_process = any(each.unpicklable_reason for each in common.segments.values())
        is_repeated = common.part in self._repeated or traces.edited_files or self._changed_server(traces)
        return _is_fully_recorded(common) and not (is_repeated or stays_in_process)

    def _changed_server(self, traces: Traces) -> str | None:
        """A server of a common part's that trials use too. The part may be there to reset their data."""
        changed = self._shared.changed_servers
        return next(
            (each for each in servers_of(traces) if any(may_be_one_server(each, other) for other in changed)),
            None,
        )

    def data_sources(self) -> dict[str, str]:
        """The state of each file whose content the trial has read, and which it has not written.

        The servers that it connected to are listed too, under `ADDRESS` and with no state.
        """
        manifests = [*self.common.values(), *self.varied.values()]
        written = {path for manifest in manifests for path in written_by(manifest)}
        unvouched = (each.traces for each in manifests if each.traces and each.part not in self._independent)
        servers = {ADDRESS + self.mask(address): "" for traces in unvouched for address in servers_of(traces)}
        return servers | {
            path: state
            for traces in filter(None, (manifest.traces for manifest in manifests))
            for path, state in traces.input_files.items()
            if content_digest(state)
            and path not in written
            and path not in traces.sources
            and self.mask(path) == path
        }

    def common_steps(self, only_repeated: bool) -> set[str]:
        """The steps with a common result. `only_repeated` keeps those that another trial had computed."""
        parts = self.common.keys() & self._steps.keys()
        if only_repeated:
            parts &= self._repeated
        return {self._steps[part] for part in parts}

    def _varies(self, manifest: Manifest, part: Part, state: NamespaceState) -> bool:
        """Whether the result may depend on the swept parameters."""
        makers = {state.segments[key].part for key in manifest.read_segments if key in state.segments}
        makers |= {state.writers.get(name, "") for name in manifest.read_names}
        job = self._jobs[part.id]
        makers.update(job[: job.index(part.id)])
        return bool(
            self._swept_segments.intersection(manifest.read_segments)
            or makers.intersection(self.varied)
            or self._tainted.intersection(part.after)
        )

    def _computation(self, part: Part, state: NamespaceState) -> Computation | None:
        """What identifies the part's work. None for a part whose result no other trial could use."""
        job = self._jobs[part.id]
        if job[0] != part.id or (len(job) > 1 and self._reached.intersection(job)):
            return None
        return part.id, frozenset((key, state.stamp(key)) for key in state.reach(state.input_names(part)))

    def _end_computation(self, part: Part, failed: bool) -> None:
        """Let the other trials go on, if the part has ended its job, by being the last or by failing."""
        last = self._jobs[part.id][-1]
        if (part.id == last or failed) and last in self._computing:
            computation = self._computing.pop(last)
            self._shared.in_flight.pop(computation, None)
            if not failed:
                self._shared.computed.add(computation)


def _is_fully_recorded(manifest: Manifest) -> bool:
    """Whether the traces show all that the part left, so that another trial can check that it is there."""
    return manifest.traces is not None and not manifest.traces.unwatched and not manifest.keep_alive
