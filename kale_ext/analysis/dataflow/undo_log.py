"""A log of changes to the abstract state, so that analysis can roll back to above an edit."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

Item = TypeVar("Item")
Key = TypeVar("Key")


class UndoLog:
    """Makes changes and, while `recording`, remembers how to undo them.

    Whatever an earlier part may have made (an abstract object, a binding, its usage) must be changed through
    this log. The objects given to `checkpoint` are saved whole instead, and may be changed freely.
    """

    def __init__(self, recording: bool = False) -> None:
        self.recording = recording
        self._entries: list[tuple[Callable[..., object], *tuple[Any, ...]]] = []

    def assign(self, owner: object, name: str, value: object) -> None:
        """`setattr(owner, name, value)`, undoably."""
        if self.recording:
            self._entries.append((setattr, owner, name, getattr(owner, name)))
        setattr(owner, name, value)

    def add(self, items: set[Item], item: Item) -> None:
        """`items.add(item)`, undoably."""
        if self.recording and item not in items:
            self._entries.append((set.remove, items, item))
        items.add(item)

    def put(self, entries: dict[Key, Item], key: Key, value: Item) -> None:
        """`entries[key] = value`, undoably."""
        if self.recording:
            if key in entries:
                self._entries.append((dict.__setitem__, entries, key, entries[key]))
            else:
                self._entries.append((dict.pop, entries, key))
        entries[key] = value

    def checkpoint(self, *owners: Any) -> int:
        """Save the attributes of `owners`, and what their containers hold. Returns the checkpoint."""
        saved = []
        for owner in owners:
            names = [field.name for field in fields(owner)] if is_dataclass(owner) else vars(owner)
            for name in names:
                value = getattr(owner, name)
                content = value.copy() if type(value) in (dict, set, list) else None
                saved.append((owner, name, value, content))
        self._entries.append((_restore, saved))
        return len(self._entries) - 1

    def roll_back(self, checkpoint: int) -> None:
        """Undo every change since a checkpoint. This uses up that checkpoint, and all later ones."""
        for entry in reversed(self._entries[checkpoint:]):
            entry[0](*entry[1:])
        del self._entries[checkpoint:]


def _restore(saved: list[tuple[object, str, Any, Any]]) -> None:
    for owner, name, value, content in saved:
        setattr(owner, name, value)
        if content is not None:  # In place, as earlier entries of the log refer to the container.
            value.clear()
            if isinstance(value, list):
                value.extend(content)
            else:
                value.update(content)
