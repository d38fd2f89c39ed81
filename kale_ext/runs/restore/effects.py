"""Tells what the code that a restore runs will do outside the kernel again, and how sure that is."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from kale_ext.model.manifest import Manifest
from kale_ext.model.plan import Part, title_of
from kale_ext.model.restore import RepeatedEffects
from kale_ext.model.traces import PROCESS, Traces
from kale_ext.runs.request import RunRequest
from kale_ext.runs.restore.cached_parts import state_above
from kale_ext.store.cache_entries import CacheEntries
from kale_ext.util.file_state import ABSENT

_MAX_NAMED = 3


def repeated_effects(
    request: RunRequest, entries: CacheEntries, running: list[Part], cut: Collection[str]
) -> list[RepeatedEffects]:
    """The effects of the `running` parts, by step. `cut` are those of which only the first cells run."""
    last = {part.id: entry.manifest for part in request.plan.parts if (entry := entries.latest(part.id))}
    above: list[Manifest] = []
    found: dict[str, RepeatedEffects] = {}
    has_new_inputs = False
    for part in request.plan.parts:
        manifest = last.get(part.id)
        is_same = manifest is not None and manifest.code == part.code
        # New code or a new parameter above may have changed what the part is given.
        has_new_inputs |= not manifest or bool(state_above(part, request, above).conflict(manifest))
        if any(part.id == each.id for each in running):
            traces = manifest.traces if manifest and is_same else None
            seen = _seen(traces) if traces else []
            unknown = _unknown(request.plan.outside_effects.get(part.id), traces, has_new_inputs)
            earlier = found.get(part.step) or RepeatedEffects("", [], "", False)
            if seen or unknown:
                seen = list(dict.fromkeys(earlier.seen + seen))
                found[part.step] = RepeatedEffects(
                    title_of(part.step), seen, earlier.unknown or unknown, part.id in cut
                )
        has_new_inputs |= not is_same
        if manifest:
            above.append(_at(manifest, part))
    return [
        RepeatedEffects(
            each.title, request.secrets.masked(each.seen), request.secrets.masked(each.unknown), each.is_cut
        )
        for each in found.values()
    ]


def _at(manifest: Manifest, part: Part) -> Manifest:
    return replace(manifest, position=part.position)


def _seen(traces: Traces) -> list[str]:
    """What the traces show, as clauses."""
    removed = {path for path, state in traces.output_files.items() if state == ABSENT}
    edited = set(traces.edited_files) - removed
    programs = [name for name in traces.programs if not name.startswith(PROCESS)]
    subjects = {
        "writes": _by_folder(traces.paths_written() - removed - edited),
        "appends to or changes": _by_folder(edited),
        "removes": _by_folder(removed),
        "connects to": traces.connections,
        "starts": programs,
        "signals or gives work to": ["a running process"] if traces.has_signalled else [],
    }
    return [f"{verb} {_listed(names)}" for verb, names in subjects.items() if names]


def _unknown(expected: str | None, traces: Traces | None, has_new_inputs: bool) -> str:
    """Why the traces may not show all. `expected` is the first effect that analysis has found."""
    if traces and traces.unwatched:
        return f"may do more: it runs {traces.unwatched}, which could not be watched"
    if not expected or (traces and not has_new_inputs):
        return ""
    doubt = "its inputs may have changed since its last run" if traces else "no run of this code has finished"
    return f"{expected}, going by its code, and may do more: {doubt}"


def _by_folder(paths: Iterable[str]) -> list[str]:
    """The paths, with many below one folder given as that folder."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for path in sorted(paths):
        groups[os.path.dirname(path) if os.path.isabs(path) else path.partition(os.sep)[0]].append(path)
    return [
        name
        for folder, group in groups.items()
        for name in (group if len(group) < _MAX_NAMED else [f"{len(group)} files in {folder}{os.sep}"])
    ]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more
