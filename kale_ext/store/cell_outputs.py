"""Each cell's outputs, put together from an attempt's logs and the marks that say where they stood."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kale_ext.store.logs import excerpt_of, size_of

Output = dict[str, Any]
Mark = dict[str, Any]


def stretches_of(marks: Iterable[Mark], sizes: dict[str, int]) -> list[dict[str, range]]:
    """For each cell in turn, and each pause between two, what it printed to each stream."""
    stretches, cell, starts = [], None, dict.fromkeys(sizes, 0)
    for mark in marks:
        if mark["cell"] != cell:
            stretches.append({stream: range(starts[stream], mark[stream]) for stream in sizes})
            cell, starts = mark["cell"], mark
    return [*stretches, {stream: range(starts[stream], size) for stream, size in sizes.items()}]


def outputs_of(marks: Iterable[Mark], logs: dict[str, Path]) -> dict[str, list[Output]]:
    """nbformat outputs by cell id. `logs` has the streams whose text is wanted."""
    known = [mark for mark in marks if "point" not in mark]
    sizes = {stream: size_of(log) for stream, log in logs.items()}
    stretches = iter(stretches_of(known, sizes))
    cells: dict[str, list[Output]] = {}
    shown: dict[str, list[Output]] = {}
    outputs: list[Output] = []
    before: Mark = {"cell": None, **dict.fromkeys(logs, 0)}
    stretch, clear_next = next(stretches), False
    end: Mark = {"cell": None, **sizes}
    for mark in (*known, end):
        fresh: list[Output] = [
            {"output_type": "stream", "name": stream, "text": text}
            for stream, log in logs.items()
            if mark[stream] > before[stream]
            and (text := excerpt_of(log, before[stream], mark[stream], stretch[stream]))
        ]
        stretch = next(stretches, stretch) if mark["cell"] != before["cell"] else stretch
        before = mark
        if "output" in mark:
            fresh.append(mark["output"])
            shown.setdefault(mark.get("display_id", ""), []).append(mark["output"])
        if clear_next and fresh:
            outputs.clear()
            clear_next = False
        outputs += fresh
        if "update" in mark:
            for output in shown.get(mark["display_id"], ()):
                output.update(mark["update"])
        if mark.get("clear") == "now":
            outputs.clear()
        following = cells.setdefault(mark["cell"], []) if mark["cell"] else []
        clear_next = following is outputs and (clear_next or mark.get("clear") == "wait")
        outputs = following
    return cells
