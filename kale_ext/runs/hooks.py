"""The points at which code outside the scheduler can take part in a run."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from queue import SimpleQueue

from kale_ext.executors.base import Process
from kale_ext.model.cache import CacheEntry
from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part
from kale_ext.model.task import ClaimOptions
from kale_ext.runs.resource_pool import ResourcePool

Wakeup = Process | str | None
"""What the scheduler waits for: a process that has finished its task or ended, a notice for the user, or
None, which only makes it look again at what can start."""
WakeupQueue = SimpleQueue[Wakeup]


class SchedulerHooks:
    """What the scheduler calls as a run goes on. These defaults are for a run that is on its own.

    A subclass lets several runs at once share resources and results, as the trials of a sweep do.
    """

    is_shared = False
    """Whether other runs may free resources or add cache entries while this run waits."""

    wants_estimate = True
    """Whether the run's duration is to be estimated before it starts, which takes a pass over the cache."""

    def lock(self) -> AbstractContextManager[object]:
        """Held by the scheduler at all times, except in `wait` and while its processes end."""
        return nullcontext()

    def wait(self, wakeups: WakeupQueue) -> Wakeup:
        """Block until there is something for the scheduler to do."""
        return wakeups.get()

    def resource_pool(self, own: ResourcePool) -> ResourcePool:
        """The pool that the run takes its resources from."""
        return own

    def on_run_start(self, run_id: str, wakeups: WakeupQueue) -> None:
        """Called before any part starts."""

    def on_part_start(self, part: Part, state: NamespaceState) -> None:
        """Called when a part is sent to a process."""

    def on_part_end(self, part: Part, manifest: Manifest, state: NamespaceState) -> None:
        """Called when a part has run, well or not, or was taken from the cache."""

    def on_part_withdrawn(self, part: Part) -> None:
        """Called when a part that was sent to a process is stopped, having done nothing."""

    def claims_for(self, part: Part) -> ClaimOptions | None:
        """Where the part is to claim the files and services that other runs may use at the same time."""
        return None

    def claim_entry(self, entry: CacheEntry, part: Part, outdated: list[str]) -> bool:
        """Claim the files of a cached result, of which the `outdated` are to be put back, if that can be."""
        return True

    def on_part_held(self, part: Part, is_timed: bool) -> None:
        """Called when a held part has given its cores back.

        `is_timed` says that it waits for another run, and that a kept stopwatch is running.
        """

    def on_part_released(self, part: Part) -> None:
        """Called when a part goes on that was held for what another run had claimed."""

    def may_go_on(self, part: Part) -> bool:
        """Whether what a held part has claimed in vain is free now."""
        return True

    def on_blocked(self) -> None:
        """Called before `wait` if no process of the run is working, so that only another run can wake it."""

    def is_duplicate_in_flight(self, part: Part, state: NamespaceState) -> bool:
        """Whether the part should wait, because another run is computing the same result."""
        return False

    def can_reuse(self, entry: CacheEntry, part: Part, state: NamespaceState) -> bool:
        """Whether to accept an entry although the cache is off, or the part counts as uncacheable.

        All other checks of the entry still apply.
        """
        return False

    def publish(self, manifest: Manifest, add_to_cache: Callable[[], None]) -> None:
        """Add a result to the cache. A subclass may call `add_to_cache` later, or never."""
        add_to_cache()


NO_HOOKS = SchedulerHooks()
