"""Finds the steps that a kernel can load from the cache and then lack nothing.

A run saves only what later steps read, and a kernel must have every name. Nor does the kernel save or compare
what the cells that it runs give. So a step is loaded only if a run would take it and all above it from the
cache, its entry holds all that it left, and none of that shares an object with the code that runs.
"""

from dataclasses import replace
from itertools import pairwise

from kale_ext.model.cache import CacheEntry
from kale_ext.model.manifest import PROCESS_STATE, UNSAVED, Manifest, is_library_state, split_reference
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part
from kale_ext.model.restore import CachedPart
from kale_ext.runs.cache.cache import manifest_for, restorable_states
from kale_ext.runs.preflight import RunPreflight
from kale_ext.runs.request import RunRequest

_SHELLS_STATE = (f"{PROCESS_STATE}IPython settings", f"{PROCESS_STATE}startup variable")


def leading_entries(request: RunRequest, preflight: RunPreflight, parts: list[Part]) -> dict[str, CacheEntry]:
    """By part, the entries that a run would take for these parts, down to the first that it would run."""
    plan = preflight.selection.plan
    previous = {below: above for job in plan.jobs for above, below in pairwise(job.parts)}
    entries: dict[str, CacheEntry] = {}
    files: dict[str, str] = {}
    # Without that order, a step has drawn other numbers than its cells would.
    for part in parts if plan.ordered_random else ():
        state = state_above(part, request, [each.manifest for each in entries.values()])
        before = entries.get(previous.get(part.id, ""))
        found = preflight.cache.find(part, state, before.name if before else "", files)
        if not isinstance(found, CacheEntry):
            break
        entries[part.id] = replace(found, manifest=manifest_for(part, found))
        files |= restorable_states(found)
    return entries


def state_above(part: Part, request: RunRequest, manifests: list[Manifest]) -> NamespaceState:
    """The namespace state above a part, given the manifests of the parts above it."""
    replayables = (each for each in request.plan.replayables if each.position < part.position)
    return NamespaceState.of([*replayables, *manifests], request.stored_parameters)


def cached_parts(
    request: RunRequest,
    preflight: RunPreflight,
    entries: dict[str, CacheEntry],
    needs_every_name: bool = True,
) -> dict[str, CachedPart]:
    """Those of the `leading_entries` that the kernel can load, by part.

    Without `needs_every_name`, the kernel may lack the variables that no later step reads, as in a run.
    """
    plan, cache = preflight.selection.plan, preflight.cache
    alone = {job.parts[0] for job in plan.jobs if len(job.parts) == 1}
    found: dict[str, CachedPart] = {}
    made_live: set[str] = set()  # The segments that code in the kernel makes or changes
    read_live: set[str] = set()  # Those to which it may keep a reference
    manifests: list[Manifest] = []
    for part in (part for part in plan.parts if part.id in entries):
        entry = entries[part.id]
        manifest, state = entry.manifest, state_above(part, request, manifests)
        changed = {*manifest.moves, *(split_reference(state.names[name])[0] for name in manifest.updates)}
        manifests.append(manifest)
        state.extend([manifest], {})
        reached = {
            *state.reach([*manifest.names, *manifest.updates]),
            *state.reach(state.leading_to(changed)),
        }
        if (
            part.kind == "step"
            and part.id in alone
            and _holds_its_state(manifest)
            and not (needs_every_name and UNSAVED in manifest.names.values())
            and made_live.isdisjoint(reached | changed)
            and read_live.isdisjoint(changed)
            and all(
                state.segments[key].part for key in changed
            )  # Else a shared cell has made it, in the kernel.
            and not cache.files_to_restore(entry)
        ):
            found[part.id] = CachedPart(str(cache.entries.path_of(entry)), [cell for cell, _ in entry.cells])
        elif manifest.traces and manifest.traces.uncacheable_reason:
            break  # Only a tag vouches for its result. Run again, it may give another.
        else:
            made_live.update(manifest.segments, changed)
            read_live.update(manifest.read_segments, changed)
    return found


def _holds_its_state(manifest: Manifest) -> bool:
    """Whether loading what a part saved gives all that running it would leave, but for unsaved variables."""
    return not (
        manifest.keep_alive
        or manifest.leaves_large_values
        or any(move.table is None or move.is_assumed for move in manifest.moves.values())
        or any(is_library_state(name) or name.startswith(_SHELLS_STATE) for name in manifest.names)
        or any(name.strip("_").isdigit() for name in manifest.names)  # Later code reads a cell's result.
    )
