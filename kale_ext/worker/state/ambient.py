"""The process state that every later part receives: noting what a part changes, and restoring it."""

import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from kale_ext.model.handover import AMBIENT
from kale_ext.worker.state.facets import Facet, Removed
from kale_ext.worker.state.modules import Unpatched

# Their values are the user's own objects, so an equal value is not the same one.
_BY_IDENTITY = ("module", "patched")


class Ambient:
    def __init__(self, facets: Iterable[Facet]) -> None:
        self._facets = {facet.label: facet for facet in facets}
        self._baseline: dict[str, Any] | None = None
        self._changed: dict[str, None] = {}

    def _split(self, name: str) -> tuple[Facet, str]:
        label, _, key = name.removeprefix(AMBIENT).partition(": ")
        return self._facets[label], key

    def is_early(self, name: str) -> bool:
        return self._split(name)[0].early

    def restore(self, values: dict[str, object]) -> None:
        order = list(self._facets)
        for name in sorted(values, key=lambda name: order.index(self._split(name)[0].label)):
            facet, key = self._split(name)
            facet.restore(import_module(facet.module), key, values[name])

    def _capture(self) -> dict[str, Any]:
        state = {}
        for facet in self._facets.values():
            module = sys.modules.get(facet.module)
            if module and not getattr(module.__spec__, "_initializing", False):
                for key, value in facet.capture(module).items():
                    state[f"{AMBIENT}{facet.label}: {key}" if key else AMBIENT + facet.label] = value
        return state

    def start(self) -> None:
        self._baseline, self._changed = self._capture(), {}

    def note_changes(self) -> None:
        if self._baseline is not None:
            before, now = self._baseline, self._capture()
            self._changed |= {
                n: None
                for n in {**before, **now}
                if not self._same(n, before.get(n, Removed), now.get(n, Removed))
            }

    def overlook_changes(self) -> None:
        """What happened since `note_changes` was not the notebook's doing."""
        if self._baseline is not None:
            self._baseline = self._capture()

    def finish(self) -> dict[str, object]:
        self.note_changes()
        self._baseline, now = None, self._capture()
        return {
            n: now.get(n, Unpatched if n.startswith(f"{AMBIENT}patched") else Removed) for n in self._changed
        }

    def _same(self, name: str, old: Any, new: Any) -> bool:
        if old is new:
            return True
        if type(old) is not type(new) or (
            name[1:].startswith(_BY_IDENTITY) and not name.endswith("(contents)")
        ):
            return False
        try:
            return bool(old == new)
        except Exception:  # Comparing arrays gives no truth value.
            return False
