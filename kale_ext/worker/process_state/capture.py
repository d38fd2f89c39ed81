"""The process state that every later part receives: noting what a part changes, and restoring it."""

import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from kale_ext.model.manifest import PROCESS_STATE
from kale_ext.worker.process_state.modules import Unpatched
from kale_ext.worker.process_state.settings import Removed, StateAccessor
from kale_ext.worker.serialization.library_objects import ATOMS

# Their values are the user's own objects, so an equal value is not the same one.
_BY_IDENTITY = ("module", "patched")


class StateCapture:
    def __init__(self, facets: Iterable[StateAccessor]) -> None:
        self._facets = {facet.label: facet for facet in facets}
        self._untouched: dict[str, list[Any]] | None = None
        """While a part runs, the values that each name may have without the part having changed it."""
        self._before: dict[str, Any] | None = None

    def _split(self, name: str) -> tuple[StateAccessor, str]:
        label, _, key = name.removeprefix(PROCESS_STATE).partition(": ")
        return self._facets[label], key

    def is_early(self, name: str) -> bool:
        return self._split(name)[0].early

    def restore(self, values: dict[str, object]) -> None:
        order = list(self._facets)
        for name in sorted(values, key=lambda name: order.index(self._split(name)[0].label)):
            facet, key = self._split(name)
            facet.restore(import_module(facet.module), key, values[name])

    def capture(self) -> dict[str, Any]:
        state = {}
        for facet in self._facets.values():
            module = sys.modules.get(facet.module)
            if module and not getattr(module.__spec__, "_initializing", False):
                for key, value in facet.capture(module).items():
                    state[f"{PROCESS_STATE}{facet.label}: {key}" if key else PROCESS_STATE + facet.label] = (
                        value
                    )
        return state

    def start(self) -> None:
        self._untouched = {name: [value] for name, value in self.capture().items()}

    def before_import(self) -> None:
        self._before = None if self._untouched is None else self.capture()

    def after_import(self) -> None:
        """What a library does when imported is not the notebook's doing."""
        if self._untouched is None or self._before is None:
            return
        now = self.capture()
        for name in {**self._before, **now}:
            old, new = self._before.get(name, Removed), now.get(name, Removed)
            # An import inside `catch_warnings()` is undone later, so the old value stays acceptable.
            if not self._same(name, old, new) and self._is_untouched(name, old):
                self._untouched.setdefault(name, [Removed]).append(new)

    def _is_untouched(self, name: str, value: object) -> bool:
        return any(self._same(name, known, value) for known in (self._untouched or {}).get(name, [Removed]))

    def finish(self) -> dict[str, object]:
        now = self.capture()
        changed = [
            n for n in {**(self._untouched or {}), **now} if not self._is_untouched(n, now.get(n, Removed))
        ]
        self._untouched = None
        return {
            n: now.get(n, Unpatched if n.startswith(f"{PROCESS_STATE}patched") else Removed) for n in changed
        }

    def _same(self, name: str, old: Any, new: Any) -> bool:
        if old is new:
            return True
        has_identity = name[1:].startswith(_BY_IDENTITY) and not name.endswith("(contents)")
        if type(old) is not type(new) or (has_identity and type(old) not in ATOMS):
            return False
        try:
            return bool(old == new)
        except Exception:  # Comparing arrays gives no truth value.
            return False
