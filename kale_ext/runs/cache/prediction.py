"""What a run would take from the cache, found without running anything."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from kale_ext.model.cache import CacheEntry, StepPrediction
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part, ReplayableStatement, title_of
from kale_ext.runs.cache.cache import Cache, manifest_for, restorable_states
from kale_ext.runs.cache.invalidation import Miss
from kale_ext.runs.cache.large_value_check import LargeValueCheck
from kale_ext.runs.selection import LEFT_OUT, StepSelection

_RANKED_STATUSES = ("runs", "may run", "cached", "skipped")


def predict_parts(
    selection: StepSelection, cache: Cache, large_values: LargeValueCheck, parameters: dict[str, str]
) -> dict[str, StepPrediction]:
    """A prediction for each part. One that must run takes its whole job along, which may bring in others."""
    forced: dict[str, StepPrediction] = {}
    while True:
        predictions, forced_before = (
            _one_pass(selection, cache, large_values, parameters, forced),
            len(forced),
        )
        for job in selection.plan.jobs:
            worst = _worst(predictions[part] for part in job.parts)
            reason = f"it shares a process with {title_of(worst.name)}"
            for part in job.parts:
                if predictions[part].status != worst.status:
                    forced.setdefault(
                        part,
                        replace(predictions[part], status=worst.status, reason=reason, reason_code="job"),
                    )
        if len(forced) == forced_before:
            return predictions


def predict_step(
    name: str, parts: tuple[str, ...], predictions: dict[str, StepPrediction], seconds: dict[str, float]
) -> StepPrediction:
    """The prediction for a step, from those for its parts and from the times that they last took."""
    left_out = StepPrediction(name, "skipped", LEFT_OUT, reason_code="left-out")
    worst = _worst(predictions.get(part, left_out) for part in parts)
    timed = [seconds[part] for part in parts if part in seconds]
    return replace(worst, name=name, seconds=round(sum(timed), 4) if timed else None)


def _one_pass(
    selection: StepSelection,
    cache: Cache,
    large_values: LargeValueCheck,
    parameters: dict[str, str],
    forced: dict[str, StepPrediction],
) -> dict[str, StepPrediction]:
    """Go down the notebook once. `forced` has the parts that are known to run because their job does."""
    plan, state = selection.plan, NamespaceState()
    previous = {below: above for job in plan.jobs for above, below in pairwise(job.parts)}
    predictions: dict[str, StepPrediction] = {}
    entry_names: dict[str, str] = {}
    files: dict[str, str] = {}
    items: list[Part | ReplayableStatement] = [*plan.parts, *plan.replayables]
    for item in sorted(items, key=lambda item: item.position):
        if isinstance(item, ReplayableStatement):
            state.extend([item], parameters)
            continue
        found = cache.find(item, state, entry_names.get(previous.get(item.id, ""), ""), files)
        miss = isinstance(found, CacheEntry) and large_values.miss(item, found, state, entry_names.get)
        prediction = _prediction(item, miss or found, predictions)
        predictions[item.id] = _worst([prediction, forced.get(item.id, prediction)])
        # What is below is judged as if this part gave what it gave last time.
        entry = found if isinstance(found, CacheEntry) else cache.entries.latest(item.id)
        if entry:
            state.extend([manifest_for(item, entry)], parameters)
            entry_names[item.id] = entry.name
            files |= restorable_states(entry)
    return predictions


def _prediction(part: Part, found: CacheEntry | Miss, above: dict[str, StepPrediction]) -> StepPrediction:
    uncached = [above[key].name for key in part.after if key in above and above[key].status != "cached"]
    if isinstance(found, Miss) and (found.is_final or not uncached):
        return StepPrediction(part.step, "runs", found.reason, reason_code=found.code)
    if uncached:
        reason = f"if {title_of(uncached[-1])} gives something new"
        return StepPrediction(part.step, "may run", reason, reason_code="input")
    return StepPrediction(part.step, "cached")


def _worst(predictions: Iterable[StepPrediction]) -> StepPrediction:
    """The first of those that mean the most work."""
    return min(predictions, key=lambda prediction: _RANKED_STATUSES.index(prediction.status))
