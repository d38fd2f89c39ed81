"""Notes which process state a part changes, and restores that state for every later part."""

import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from kale_ext.model.manifest import PROCESS_STATE
from kale_ext.worker.process_state.modules import Unpatched
from kale_ext.worker.process_state.settings import Removed, StateAccessor
from kale_ext.worker.serialization.library_objects import ATOMS

# The labels whose values are the user's own objects, so that an equal value is not the same one
_BY_IDENTITY = ("module", "patched")


class StateCapture:
    """Reads and sets process state through its accessors, under names such as "@logger: root"."""

    def __init__(self, accessors: Iterable[StateAccessor]) -> None:
        self._accessors = {accessor.label: accessor for accessor in accessors}
        self._untouched: dict[str, list[Any]] | None = None
        """While a part runs, the values that each name may have without the part having changed it."""
        self._before: dict[str, Any] | None = None
        self.current: dict[str, object] = {}
        """The handed-on values that the process has. To set one again would replace a log's handler, say."""

    def _split(self, name: str) -> tuple[StateAccessor, str]:
        """The accessor that a name belongs to, and the key within it."""
        label, _, key = name.removeprefix(PROCESS_STATE).partition(": ")
        return self._accessors[label], key

    def is_early(self, name: str) -> bool:
        """Whether this state must be restored before any library is imported."""
        return self._split(name)[0].early

    def restore(self, values: dict[str, object]) -> None:
        """Set those of these values that the process does not have, in the order of the accessors."""
        order = list(self._accessors)
        lacking = [name for name, value in values.items() if self.current.get(name, self) is not value]
        self.current |= values
        for name in sorted(lacking, key=lambda name: order.index(self._split(name)[0].label)):
            accessor, key = self._split(name)
            accessor.restore(import_module(accessor.module), key, values[name])

    def capture(self) -> dict[str, Any]:
        """All the state as it is now, but for that of modules that are not imported."""
        state = {}
        for accessor in self._accessors.values():
            module = sys.modules.get(accessor.module)
            if module and not getattr(module.__spec__, "_initializing", False):
                for key, value in accessor.capture(module).items():
                    name = f"{accessor.label}: {key}" if key else accessor.label
                    state[PROCESS_STATE + name] = value
        return state

    def start(self) -> None:
        """Note the state with which a part begins."""
        self._untouched = {name: [value] for name, value in self.capture().items()}

    def before_import(self) -> None:
        """Note the state just before a library is imported, for `after_import`."""
        self._before = None if self._untouched is None else self.capture()

    def after_import(self) -> None:
        """Accept what a library changed while it was imported, as that is not the notebook's doing."""
        if self._untouched is None or self._before is None:
            return
        now = self.capture()
        for name in {**self._before, **now}:
            old = self._before.get(name, Removed)
            new = now.get(name, Removed)
            # An import inside `catch_warnings()` is undone later, so the old value stays acceptable.
            if not self._same(name, old, new) and self._is_untouched(name, old):
                self._untouched.setdefault(name, [Removed]).append(new)

    def _is_untouched(self, name: str, value: object) -> bool:
        return any(self._same(name, known, value) for known in (self._untouched or {}).get(name, [Removed]))

    def finish(self) -> dict[str, object]:
        """The state that has changed since `start`, by name."""
        changed = self.changes()
        self._untouched = None
        self.current |= changed
        return changed

    def changes(self) -> dict[str, object]:
        """The state that the running part has changed so far, by name."""
        now, untouched = self.capture(), self._untouched or {}
        changed = {}
        for name in {**untouched, **now}:
            value = now.get(name, Removed)
            is_first_value = name in untouched and untouched[name][0] is value
            if not is_first_value and not self._is_untouched(name, value):
                gone = Unpatched if name.startswith(f"{PROCESS_STATE}patched") else Removed
                changed[name] = now.get(name, gone)
        return changed

    def differences(self, before: dict[str, object], now: dict[str, object]) -> list[str]:
        """The names in which two results of `changes` differ."""
        names = {**before, **now}
        return [name for name in names if not self._same(name, before.get(name, self), now.get(name, self))]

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
