"""Finds what can give a variable that a run did not save, as no later step read it.

That is a part's copy (`end_values.py`), or else the parts that must run again.
"""

from kale_ext.model.manifest import UNSAVED, Manifest, split_reference
from kale_ext.store.end_values import read_end_value
from kale_ext.store.variables import SavedVariables


def is_unsaved(saved: SavedVariables, name: str) -> bool:
    """Whether the last value of a variable was left unsaved, because no later part reads it."""
    return bool(_first_to_leave_unsaved(saved, name))


def copy_of(saved: SavedVariables, name: str) -> bytes | None:
    """The pickle of an unsaved variable, if a part has left one and no later part may have changed it."""
    first = _first_to_leave_unsaved(saved, name)
    for manifest in reversed(saved.manifests):
        if not first or manifest.position < first.position:
            break
        if copy := read_end_value(saved.attempts[manifest.part], manifest, name):
            later = (each for each in saved.manifests if each.position > manifest.position)
            is_outdated = any(_may_change(saved, each, set(copy.shared)) for each in later)
            return None if is_outdated else copy.pickled
    return None


def parts_to_repeat(saved: SavedVariables, name: str) -> list[Manifest]:
    """The parts that must run again in one process, in order, to make a variable that the run did not save.

    A copy tells what the value shares. Without one, a later part counts if it changed anything that the
    value's makers had.
    """
    first = _first_to_leave_unsaved(saved, name)
    parts: list[str] = []
    near: set[str] = set()
    for manifest in saved.manifests if first else ():
        if manifest is first or (parts and _may_change(saved, manifest, near)):
            parts.append(manifest.part)
            copy = read_end_value(saved.attempts[manifest.part], manifest, name)
            near.update(copy.shared if copy else (*manifest.read_segments, *manifest.segments))
    return saved.makers_of([name], parts)


def _first_to_leave_unsaved(saved: SavedVariables, name: str) -> Manifest | None:
    """The part that last bound an unsaved variable, or that first changed a saved one and did not save it."""
    state = saved.state
    if state.names.get(name) == UNSAVED:
        parts = {state.writers[name]}
    else:
        moves = (state.moves.get(key) for key in state.reach([name], for_loading=True))
        parts = {move.part for move in moves if move and move.table is None}
    return next((manifest for manifest in saved.manifests if manifest.part in parts), None)


def _may_change(saved: SavedVariables, manifest: Manifest, segments: set[str]) -> bool:
    """Whether a part changed one of these segments, or had access to unsaved values."""
    state = saved.state
    has_unsaved = any(
        target == UNSAVED or (target and _was_left_unsaved(saved, split_reference(target)[0], manifest))
        for name, target in manifest.read_names.items()
        if name.isidentifier()
    )
    updates = (items for key in segments if key in state.segments for items in state.segments[key].updates)
    return has_unsaved or not segments.isdisjoint(manifest.moves) or bool(manifest.segments.keys() & updates)


def _was_left_unsaved(saved: SavedVariables, segment: str, reader: Manifest) -> bool:
    move = saved.state.moves.get(segment)
    changers = (each for each in saved.manifests if move and move.table is None and each.part == move.part)
    return any(each.position < reader.position for each in changers)
