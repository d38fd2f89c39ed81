"""Each cell's outputs, put together from an attempt's logs and its marks.

A *mark* is one line of the attempt's outputs file. It has the id of the running "cell", or None between
cells, and the size that each log had at that moment, under the stream's name. It may also have:

    output   An nbformat output, with a "display_id" if it can be updated later.
    update   New content for the outputs with that "display_id".
    clear    "now" or "wait", from `clear_output`. With "wait", the cell is cleared at its next output.
    point    A value from `log_metric`, which is no output. One from another process is a line by itself.
    widget   A widget's id, with the fields of its "state" and the "buffers" that have changed.
    holes    Where secrets are masked in the strings of the fields above.
    diverted The text printed since the mark before went to an `Output` widget, and not to the cell.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kale_ext.masking.secrets import Secrets
from kale_ext.store.logs import read_excerpt, size_of

Output = dict[str, Any]
Mark = dict[str, Any]


def unmasked(mark: Mark, secrets: Secrets) -> Mark:
    """A mark with its secrets put back. Raises MissingSecretError."""
    if "holes" not in mark:
        return mark
    place = {key: mark[key] for key in ("cell", "stdout", "stderr")}
    content = {key: value for key, value in mark.items() if key not in (*place, "holes")}
    return {**place, **secrets.fill_strings(content, mark["holes"])}


def log_ranges_of(marks: Iterable[Mark], sizes: dict[str, int]) -> list[dict[str, range]]:
    """For each cell in turn, and each pause between two, the range of each log that it printed.

    `sizes` has the size of each log now, by stream.
    """
    ranges = []
    cell = None
    starts = dict.fromkeys(sizes, 0)
    for mark in marks:
        if mark["cell"] != cell:
            ranges.append({stream: range(starts[stream], mark[stream]) for stream in sizes})
            cell, starts = mark["cell"], mark
    return [*ranges, {stream: range(starts[stream], size) for stream, size in sizes.items()}]


def outputs_of(
    marks: Iterable[Mark],
    logs: dict[str, Path],
    displays: dict[str, list[Output]] | None = None,
    secrets: Secrets | None = None,
    sizes: dict[str, int] | None = None,
) -> dict[str, list[Output]]:
    """Each cell's nbformat outputs, by cell id. `logs` has the streams whose text is wanted.

    `displays` has the outputs of the attempts above, by display id. They are updated in place, and this
    attempt's are added. With `secrets`, those that are masked in the logs are put back. For an attempt
    that is still running, give the `sizes` that the logs had before the marks were read.
    """
    known = [mark for mark in marks if "point" not in mark or "diverted" in mark]
    sizes = sizes or {stream: size_of(log) for stream, log in logs.items()}
    all_ranges = iter(log_ranges_of(known, sizes))
    cell_ranges = next(all_ranges)
    by_cell: dict[str, list[Output]] = {}
    displays = {} if displays is None else displays
    outputs: list[Output] = []  # Of the cell that was running at the previous mark
    clear_pending = False
    previous: Mark = {"cell": None, **dict.fromkeys(logs, 0)}
    end: Mark = {"cell": None, **sizes}
    for mark in (*known, end):
        new = [] if "diverted" in mark else _printed_between(previous, mark, logs, cell_ranges, secrets)
        if mark["cell"] != previous["cell"]:
            cell_ranges = next(all_ranges, cell_ranges)
        # Two threads may write their marks in the wrong order.
        previous = {"cell": mark["cell"], **{stream: max(mark[stream], previous[stream]) for stream in logs}}
        if "output" in mark:
            new.append(mark["output"])
        if "display_id" in mark:
            _update_display(displays.setdefault(mark["display_id"], []), mark)
        if clear_pending and new:
            outputs.clear()
            clear_pending = False
        _extend(outputs, new)
        if mark.get("clear") == "now":
            outputs.clear()
        following = by_cell.setdefault(mark["cell"], []) if mark["cell"] else []
        clear_pending = following is outputs and (clear_pending or mark.get("clear") == "wait")
        outputs = following
    return by_cell


def widget_state_of(marks: Iterable[Mark]) -> dict[str, Any]:
    """Each widget's last state, by its id, in the form that a notebook's metadata has."""
    states: dict[str, dict[str, Any]] = {}
    buffers: dict[str, dict[tuple[object, ...], object]] = {}
    for mark in marks:
        if "widget" in mark:
            states.setdefault(mark["widget"], {}).update(mark["state"])
            for buffer in mark["buffers"]:
                buffers.setdefault(mark["widget"], {})[tuple(buffer["path"])] = buffer
    return {
        widget: {
            **{key: state.get(f"_{key}") for key in ("model_name", "model_module", "model_module_version")},
            "state": state,
            **({"buffers": list(buffers[widget].values())} if widget in buffers else {}),
        }
        for widget, state in states.items()
        if "_model_name" in state
    }


def _update_display(shown: list[Output], mark: Mark) -> None:
    """Give a mark's content to the outputs that have its display id. A new output does that too."""
    content = mark.get("update") or mark["output"]
    for output in shown:
        output.update(data=content["data"], metadata=content["metadata"])
    if "output" in mark:
        shown.append(content)


def _extend(outputs: list[Output], new: list[Output]) -> None:
    """Add outputs. Text that only a mark without an output divides, such as a widget's, is joined."""
    for output in new:
        if outputs and output["output_type"] == "stream" and outputs[-1].get("name") == output["name"]:
            outputs[-1]["text"] += output["text"]
        else:
            outputs.append(output)


def _printed_between(
    first: Mark, second: Mark, logs: dict[str, Path], cell_ranges: dict[str, range], secrets: Secrets | None
) -> list[Output]:
    """A stream output for each log that grew between two marks."""
    outputs = []
    for stream, log in logs.items():
        if second[stream] > first[stream]:
            text = read_excerpt(log, first[stream], second[stream], cell_ranges[stream], secrets)
            if text:
                outputs.append({"output_type": "stream", "name": stream, "text": text})
    return outputs
