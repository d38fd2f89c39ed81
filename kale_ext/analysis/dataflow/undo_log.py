"""A record of changes to the analysis' state, so that after an edit it can go back and not start again."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

Item = TypeVar("Item")
Key = TypeVar("Key")


class UndoLog:
    """Whatever an earlier part may have made (a stand-in, a binding, its usage) is changed through this.

    What a `mark` is given is saved whole instead, and may be changed freely.
    """

    def __init__(self, recording: bool = False) -> None:
        self.recording = recording
        self._undoings: list[tuple[Callable[..., object], *tuple[Any, ...]]] = []

    def assign(self, owner: object, name: str, value: object) -> None:
        if self.recording:
            self._undoings.append((setattr, owner, name, getattr(owner, name)))
        setattr(owner, name, value)

    def add(self, items: set[Item], item: Item) -> None:
        if self.recording and item not in items:
            self._undoings.append((set.remove, items, item))
        items.add(item)

    def put(self, entries: dict[Key, Item], key: Key, value: Item) -> None:
        if self.recording:
            known = key in entries
            self._undoings.append(
                (dict.__setitem__, entries, key, entries[key]) if known else (dict.pop, entries, key)
            )
        entries[key] = value

    def mark(self, *owners: Any) -> int:
        """The present state, with the attributes of `owners` and what their containers hold."""
        saved = [
            (owner, name, value, value.copy() if type(value) in (dict, set, list) else None)
            for owner in owners
            for name in ([field.name for field in fields(owner)] if is_dataclass(owner) else vars(owner))
            for value in [getattr(owner, name)]
        ]
        self._undoings.append((_restore, saved))
        return len(self._undoings) - 1

    def go_back(self, mark: int) -> None:
        """This uses up the mark, and all later ones."""
        for undoing in reversed(self._undoings[mark:]):
            undoing[0](*undoing[1:])
        del self._undoings[mark:]


def _restore(saved: list[tuple[object, str, Any, Any]]) -> None:
    for owner, name, value, content in saved:
        setattr(owner, name, value)
        if content is not None:  # In place, as earlier entries of the trail refer to the container.
            value.clear()
            (value.extend if isinstance(value, list) else value.update)(content)
