"""Frees a cache entry from the variables of the user's modules that its part cannot reach.

Every part takes all such variables as process state, so a new constant in any module would run it again.
"""

from dataclasses import replace

from kale_ext.model.cache import CacheEntry
from kale_ext.model.manifest import OWN_MODULE
from kale_ext.model.namespace_state import NamespaceState


def with_unused_modules_of(state: NamespaceState, entry: CacheEntry) -> CacheEntry:
    """The entry as if its part had taken the variables of its unused modules from this state."""
    manifest = entry.manifest
    if not manifest.traces or not manifest.traces.unused_modules:
        return entry
    prefixes = tuple(f"{OWN_MODULE}{module}:" for module in manifest.traces.unused_modules)

    def is_unused(name: str) -> bool:
        return name.startswith(prefixes) and name not in prefixes  # A bare prefix stands for the import.

    names = {name: target for name, target in manifest.read_names.items() if not is_unused(name)}
    pointed_to = (key for segment in manifest.segments.values() for key in segment.needs)
    needed = {*state.reach(names), *pointed_to, *manifest.moves}
    segments = {
        key: stamp
        for key, stamp in manifest.read_segments.items()
        if key in needed or not any(f"/{prefix}" in key for prefix in prefixes)
    }
    names |= {name: target for name, target in state.names.items() if is_unused(name)}
    return replace(entry, manifest=replace(manifest, read_names=names, read_segments=segments))
