"""What must be done to the outputs that a front end shows, to bring them up to date."""

from dataclasses import dataclass
from typing import Any

from kale_ext.runs.outputs.reader import OutputList


@dataclass(frozen=True, slots=True)
class OutputUpdate:
    """New content for an output that is already shown."""

    index: int
    output: dict[str, Any]


@dataclass(frozen=True, slots=True)
class OutputChange:
    """A change to one list of outputs. Apply `clear`, `updated` and `added` in that order."""

    target: str
    """The id of a cell, or the name of a step."""
    clear: bool
    updated: list[OutputUpdate]
    added: list[dict[str, Any]]
    """Outputs in nbformat. Text goes on in the last output, if that is of the same stream."""
    length: int
    """How many outputs there are after the change."""
    execution_count: int | None
    trusted: bool
    """Whether the outputs are this user's own. It changes only with `clear`."""


def change_between(target: str, old: OutputList | None, new: OutputList) -> OutputChange | None:
    """The change that turns `old` into `new`, or None if they are alike. Without `old`, it clears first."""
    if old == new:
        return None
    edits = _edits(old, new) if old else None
    updated, added = edits or ([], new.outputs)
    length = len(new.outputs)
    return OutputChange(target, edits is None, updated, added, length, new.execution_count, new.is_trusted)


def _edits(old: OutputList, new: OutputList) -> tuple[list[OutputUpdate], list[dict[str, Any]]] | None:
    """The updated and the added outputs. None if those do not suffice."""
    if old.is_trusted != new.is_trusted or len(new.outputs) < len(old.outputs):
        return None
    updated, added = [], new.outputs[len(old.outputs) :]
    for index, (was, now) in enumerate(zip(old.outputs, new.outputs, strict=False)):
        if was == now:
            continue
        is_last_text = index == len(old.outputs) - 1 and "name" in was and was["name"] == now.get("name")
        if "data" in was and "data" in now:
            updated.append(OutputUpdate(index, now))
        elif is_last_text and now["text"].startswith(was["text"]):
            added.insert(0, {**now, "text": now["text"][len(was["text"]) :]})
        else:
            return None
    return updated, added
