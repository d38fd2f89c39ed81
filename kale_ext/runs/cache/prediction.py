"""What a run would take from the cache, found without running anything."""

from itertools import pairwise

from kale_ext.model.cache import CacheEntry, StepPrediction
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part, ReplayableStatement, title_of
from kale_ext.runs.cache.cache import Cache, as_of_now
from kale_ext.runs.cache.invalidation import Miss
from kale_ext.runs.selection import LEFT_OUT, StepSelection

_RANKS = ("runs", "may run", "cached", "skipped")


def predictions_of(
    selection: StepSelection, cache: Cache, parameters: dict[str, str]
) -> dict[str, StepPrediction]:
    """By part. A part that must run takes its whole job along, and that may bring in others."""
    dragged: dict[str, StepPrediction] = {}
    while True:
        predictions, known = _one_pass(selection, cache, parameters, dragged), len(dragged)
        for job in (job.parts for job in selection.plan.jobs if len(job.parts) > 1):
            worst = min(job, key=lambda part: _RANKS.index(predictions[part].status))
            reason = f"it shares a process with {title_of(predictions[worst].name)}"
            for part in job:
                if predictions[part].status != predictions[worst].status:
                    dragged.setdefault(
                        part, StepPrediction(predictions[part].name, predictions[worst].status, reason)
                    )
        if len(dragged) == known:
            return predictions


def _one_pass(
    selection: StepSelection, cache: Cache, parameters: dict[str, str], dragged: dict[str, StepPrediction]
) -> dict[str, StepPrediction]:
    plan, state = selection.plan, NamespaceState()
    before = {below: above for job in plan.jobs for above, below in pairwise(job.parts)}
    predictions: dict[str, StepPrediction] = {}
    names: dict[str, str] = {}
    items: list[Part | ReplayableStatement] = [*plan.parts, *plan.replayables]
    for item in sorted(items, key=lambda item: item.position):
        if isinstance(item, ReplayableStatement):
            state.extend([item], parameters)
            continue
        found = cache.find(item, state, names.get(before.get(item.id, ""), ""))
        unsure = [
            predictions[key].name
            for key in item.after
            if key in predictions and predictions[key].status != "cached"
        ]
        if isinstance(found, Miss) and (found.is_final or not unsure):
            prediction = StepPrediction(item.step, "runs", found.reason)
        elif unsure:
            prediction = StepPrediction(
                item.step, "may run", f"if {title_of(unsure[-1])} gives something new"
            )
        else:
            prediction = StepPrediction(item.step, "cached")
        predictions[item.id] = min(
            prediction, dragged.get(item.id, prediction), key=lambda p: _RANKS.index(p.status)
        )
        # What is below is judged as if this part gave what it gave last time.
        if entry := found if isinstance(found, CacheEntry) else cache.entries.latest(item.id):
            state.extend([as_of_now(entry, item)], parameters)
            names[item.id] = entry.name
    return predictions


def by_step(
    members: dict[str, tuple[str, ...]], predictions: dict[str, StepPrediction], seconds: dict[str, float]
) -> list[StepPrediction]:
    steps = []
    for name, parts in members.items():
        left_out = StepPrediction(name, "skipped", LEFT_OUT)
        worst = min((predictions.get(part, left_out) for part in parts), key=lambda p: _RANKS.index(p.status))
        timed = [seconds[part] for part in parts if part in seconds]
        steps.append(
            StepPrediction(name, worst.status, worst.reason, round(sum(timed), 4) if timed else None)
        )
    return steps
