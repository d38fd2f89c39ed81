"""The outputs of one attempt, which may still be running, and whether they are this user's own."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from kale_ext.masking.secrets import MissingSecretError, Secrets
from kale_ext.model.errors import UsageError
from kale_ext.store.attempt import STREAMS, Attempt
from kale_ext.store.cell_outputs import Mark, Output, outputs_of, unmasked
from kale_ext.store.logs import size_of
from kale_ext.store.masked_logs import HOLES_FILE
from kale_ext.store.trust.run_signatures import RunSignatures
from kale_ext.util.json_codec import READ_ERRORS

_BETWEEN_CELLS = "\0between cells "
"""With a number, this stands for a cell's id where no cell was running."""
_FIELD_TYPES: dict[str, dict[str, type | tuple[type, ...]]] = {
    "stream": {"name": str, "text": str},
    "display_data": {"data": dict, "metadata": dict},
    "execute_result": {"data": dict, "metadata": dict, "execution_count": (int, type(None))},
    "error": {"ename": str, "evalue": str, "traceback": list},
}


@dataclass(slots=True)
class AttemptOutputs:
    """What an attempt has put out so far. Nobody changes it once it is read."""

    by_cell: dict[str, list[Output]] = field(default_factory=dict)
    """In order, and with what was printed between the cells. An output that can be updated has its
    "display_id"."""
    displays: dict[str, Output] = field(default_factory=dict)
    """The last content that the attempt gave to each display id, which may be that of an attempt above."""
    widget_marks: list[Mark] = field(default_factory=list)
    is_trusted: bool = False
    has_succeeded: bool = False

    @property
    def last_cell(self) -> str | None:
        """The last cell that has begun."""
        return next((cell for cell in reversed(self.by_cell) if not cell.startswith(_BETWEEN_CELLS)), None)


def state_of(attempt: Attempt) -> tuple[int, ...]:
    """A value that changes whenever the attempt's outputs may have."""
    logs = map(attempt.log, STREAMS)
    files = (*logs, attempt.outputs_file, attempt.folder / HOLES_FILE, attempt.manifest_file)
    return tuple(map(size_of, files))


def read_attempt(attempt: Attempt, is_in_own_run: bool, secrets: Secrets | None) -> AttemptOutputs:
    """Read an attempt's files. `secrets` are put back only into outputs that are trusted.

    Outputs are signed when they are complete. Until then they are trusted if `is_in_own_run`, which says that
    a run of this user's is going on in their folder.
    """
    manifest = attempt.manifest()
    sizes = {stream: size_of(attempt.log(stream)) for stream in STREAMS}
    text = b""
    with suppress(FileNotFoundError):
        text = attempt.outputs_file.read_bytes()
    is_trusted = is_in_own_run and attempt.code_began() is not None  # A cached attempt runs no code.
    is_trusted = is_trusted or RunSignatures(attempt.folder.parent).is_signed(attempt.outputs_file, text)
    logs = {stream: attempt.log(stream) for stream in STREAMS}
    try:
        try:
            found = _put_together(text, logs, sizes, secrets if is_trusted else None)
        except MissingSecretError:
            found = _put_together(text, logs, sizes, None)
    except READ_ERRORS:
        raise UsageError(f"The outputs in {attempt.folder.name} are damaged.") from None
    found.is_trusted = is_trusted or not text
    found.has_succeeded = bool(manifest and not manifest.failure and not manifest.missing_input)
    return found


def is_valid(output: Output) -> bool:
    """Whether an output has the fields that nbformat asks for, and no others."""
    types = _FIELD_TYPES.get(str(output.get("output_type")), {})
    has_its_fields = bool(types) and output.keys() - {"display_id"} == {"output_type", *types}
    return has_its_fields and all(isinstance(output[name], kind) for name, kind in types.items())


def _put_together(
    text: bytes, logs: dict[str, Path], sizes: dict[str, int], secrets: Secrets | None
) -> AttemptOutputs:
    found = AttemptOutputs()
    marks = [{"cell": None, **dict.fromkeys(STREAMS, 0)}]
    for mark in _marks_in(text):
        marks.append(mark := mark if secrets is None else unmasked(mark, secrets))
        if "display_id" in mark:
            content = mark.get("update") or mark["output"]
            found.displays[mark["display_id"]] = {name: dict(content[name]) for name in ("data", "metadata")}
            if "output" in mark:
                content["display_id"] = mark["display_id"]
        elif "widget" in mark:
            found.widget_marks.append(mark)
    by_cell = outputs_of(_with_pauses_named(marks), logs, secrets=secrets, sizes=sizes)
    found.by_cell = {cell: list(filter(is_valid, outputs)) for cell, outputs in by_cell.items()}
    return found


def _marks_in(text: bytes) -> Iterator[Mark]:
    """The marks in an outputs file's text, whose last line may not be complete yet."""
    with suppress(ValueError):
        yield from (mark for mark in map(json.loads, text.splitlines()) if list(mark) != ["point"])


def _with_pauses_named(marks: Iterable[Mark]) -> Iterator[Mark]:
    """The marks, with a cell id of its own for each pause between two cells."""
    pause = 0
    for mark in marks:
        if mark["cell"]:
            pause += 1
        yield mark if mark["cell"] else {**mark, "cell": f"{_BETWEEN_CELLS}{pause}"}
