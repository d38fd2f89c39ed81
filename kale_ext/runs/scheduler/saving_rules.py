"""Tells each part whether it may leave large values unsaved, and what the later parts want of them."""

from itertools import pairwise

from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part
from kale_ext.model.task import Place, SavingRules
from kale_ext.runs.preflight import RunPreflight
from kale_ext.runs.request import RunRequest
from kale_ext.runs.scheduler.placement import Placement
from kale_ext.runs.scheduler.ready_queue import ReadyQueue


class SavingPolicy:
    """Makes the `SavingRules` of one run's tasks."""

    def __init__(
        self,
        request: RunRequest,
        preflight: RunPreflight,
        queue: ReadyQueue,
        placement: Placement,
        is_shared: bool,
    ) -> None:
        """`is_shared` is whether other runs wait for this one's results, as the trials of a sweep do."""
        self._request = request
        self._queue = queue
        self._plan = plan = preflight.selection.plan
        self._last_to_load = max(
            (
                part.position
                for part in plan.parts
                if is_shared
                or plan.options_of(part).retries
                or plan.options_of(part).independent_effects
                or not placement.belongs_on_main_line(
                    preflight.resources.least_for_part(part.id, queue.job[part.id])
                )
            ),
            default=-1,
        )
        """The position of the last part that may have to load its inputs. All above it save everything."""
        self._saves_all = is_shared
        self._seconds_below: dict[str, float] = {}
        self._readers: dict[str, list[Part]] = {}
        seconds = 0.0
        for part in reversed(plan.parts):
            self._seconds_below[part.id] = seconds
            last = preflight.last_result(part)
            seconds += last.code_seconds if last else 0.0
            for name in part.reads:
                self._readers.setdefault(name, []).append(part)
        self._is_read_side_by_side: dict[str, bool] = {}

    def rules_for(self, part: Part, state: NamespaceState, place: Place) -> SavingRules | None:
        """The rules for a part's task. None if it must save all that later parts read."""
        if place == "apart" or self._saves_all or part.position < self._last_to_load:
            return None
        if self._plan.options_of(part).cache:
            return None  # The user asks that it not run again, and it may give something else if it does.
        earlier = self._queue.to_remake.get(part.id)
        return SavingRules(
            kept=tuple(self._request.options["keep"]),
            read_side_by_side=tuple(filter(self._has_independent_readers, part.saves)),
            seconds_below=self._seconds_below[part.id],
            version=earlier.version_of_large_values if earlier and not state.conflict(earlier) else "",
        )

    def _has_independent_readers(self, name: str) -> bool:
        if name not in self._is_read_side_by_side:
            pairs = pairwise(self._readers.get(name, ()))
            self._is_read_side_by_side[name] = not all(self._queue.waits_for(a.id, b.id) for a, b in pairs)
        return self._is_read_side_by_side[name]
