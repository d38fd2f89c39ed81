"""What a run would take from the cache, found without running anything."""

from itertools import pairwise

from kale_ext.model.cache import Entry, Prospect
from kale_ext.model.namespace_state import View
from kale_ext.model.plan import Part, Recipe, title_of
from kale_ext.runs.cache.cache import Cache, as_of_now
from kale_ext.runs.cache.invalidation import Miss
from kale_ext.runs.selection import LEFT_OUT, Extent

_RANKS = ("runs", "may run", "cached", "skipped")


def prospects_of(extent: Extent, cache: Cache, parameters: dict[str, str]) -> dict[str, Prospect]:
    """By part. A part that must run takes its whole job along, and that may bring in others."""
    dragged: dict[str, Prospect] = {}
    while True:
        prospects, known = _one_pass(extent, cache, parameters, dragged), len(dragged)
        for job in (job.parts for job in extent.plan.jobs if len(job.parts) > 1):
            worst = min(job, key=lambda part: _RANKS.index(prospects[part].status))
            reason = f"it shares a process with {title_of(prospects[worst].name)}"
            for part in job:
                if prospects[part].status != prospects[worst].status:
                    dragged.setdefault(part, Prospect(prospects[part].name, prospects[worst].status, reason))
        if len(dragged) == known:
            return prospects


def _one_pass(
    extent: Extent, cache: Cache, parameters: dict[str, str], dragged: dict[str, Prospect]
) -> dict[str, Prospect]:
    plan, view = extent.plan, View()
    before = {below: above for job in plan.jobs for above, below in pairwise(job.parts)}
    prospects: dict[str, Prospect] = {}
    names: dict[str, str] = {}
    items: list[Part | Recipe] = [*plan.parts, *plan.recipes]
    for item in sorted(items, key=lambda item: item.position):
        if isinstance(item, Recipe):
            view.extend([item], parameters)
            continue
        found = cache.find(item, view, names.get(before.get(item.id, ""), ""))
        unsure = [
            prospects[key].name
            for key in item.after
            if key in prospects and prospects[key].status != "cached"
        ]
        if isinstance(found, Miss) and (found.is_final or not unsure):
            prospect = Prospect(item.step, "runs", found.reason)
        elif unsure:
            prospect = Prospect(item.step, "may run", f"if {title_of(unsure[-1])} gives something new")
        else:
            prospect = Prospect(item.step, "cached")
        prospects[item.id] = min(
            prospect, dragged.get(item.id, prospect), key=lambda p: _RANKS.index(p.status)
        )
        # What is below is judged as if this part gave what it gave last time.
        if entry := found if isinstance(found, Entry) else cache.entries.latest(item.id):
            view.extend([as_of_now(entry, item)], parameters)
            names[item.id] = entry.name
    return prospects


def by_step(
    members: dict[str, tuple[str, ...]], prospects: dict[str, Prospect], seconds: dict[str, float]
) -> list[Prospect]:
    steps = []
    for name, parts in members.items():
        left_out = Prospect(name, "skipped", LEFT_OUT)
        worst = min((prospects.get(part, left_out) for part in parts), key=lambda p: _RANKS.index(p.status))
        timed = [seconds[part] for part in parts if part in seconds]
        steps.append(Prospect(name, worst.status, worst.reason, round(sum(timed), 4) if timed else None))
    return steps
