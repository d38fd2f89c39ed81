"""Replaces views of ipywidgets with plain outputs that show the widgets' last state.

A widget's view needs its model, which only the notebook's own kernel can give to the front end.
"""

from collections.abc import Iterable, Iterator, Mapping
from html import escape, unescape
from itertools import groupby
from typing import Any

from kale_ext.runs.outputs.attempts import is_valid
from kale_ext.store.cell_outputs import Output

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
MAX_DEPTH = 20
_MODEL_PREFIX = "IPY_MODEL_"
_IMAGE_TYPES = {"png": "image/png", "jpg": "image/jpeg", "jpeg": "image/jpeg", "gif": "image/gif"}

Widgets = Mapping[str, Any]
"""Each widget by its id, as `widget_state_of` gives them."""
_Control = tuple[str, str]
"""A control as HTML, and as plain text."""


def with_static_widgets(outputs: Iterable[Output], widgets: Widgets) -> Iterator[Output]:
    """The outputs without any view of a widget. One that cannot be drawn keeps its other MIME types."""
    return _without_views(outputs, widgets, ())


def _without_views(outputs: Iterable[Output], widgets: Widgets, parents: tuple[str, ...]) -> Iterator[Output]:
    for output in outputs:
        if WIDGET_VIEW not in output.get("data", ()):
            yield output
            continue
        try:
            yield from _as_outputs(list(_pieces(output["data"][WIDGET_VIEW]["model_id"], widgets, parents)))
        except (LookupError, TypeError, ValueError, AttributeError):
            data = {kind: content for kind, content in output["data"].items() if kind != WIDGET_VIEW}
            yield {**output, "data": data}


def _pieces(widget: str, widgets: Widgets, parents: tuple[str, ...]) -> Iterator[Output | _Control]:
    """A widget's controls and outputs, in order. Raises LookupError for one that cannot be drawn."""
    if widget in parents or len(parents) > MAX_DEPTH:
        return
    model, parents = widgets[widget], (*parents, widget)
    state, name = model["state"], model["model_name"]
    if name == "OutputModel":
        yield from _without_views(filter(is_valid, state.get("outputs", ())), widgets, parents)
    elif "children" in state:
        for child in state["children"]:
            yield from _pieces(child.removeprefix(_MODEL_PREFIX), widgets, parents)
            if name != "HBoxModel":
                yield "<br>", "\n"
    elif name == "ImageModel" and state.get("format") in _IMAGE_TYPES:
        yield _display({_IMAGE_TYPES[state["format"]]: model["buffers"][0]["data"], "text/plain": "<Image>"})
    elif model["model_module"] == "@jupyter-widgets/controls":
        yield _control(name, state)
    elif len(parents) == 1:
        raise LookupError(name)
    else:
        yield _text(f"[{name.removesuffix('Model')}]")


def _control(name: str, state: Mapping[str, Any]) -> _Control:
    value, label = state.get("value", ""), state.get("description", "")
    if name.endswith("ProgressModel"):
        done, total = float(value) - float(state["min"]), float(state["max"]) - float(state["min"])
        bar = f'<progress value="{done}" max="{total}"></progress>'
        return f"{escape(label)} {bar}".strip(), f"{label} [{done:g}/{total:g}]".strip()
    if name in ("HTMLModel", "HTMLMathModel"):
        return f"{escape(label)} {value}".strip(), f"{label} {unescape(value)}".strip()
    if "_options_labels" in state:
        index = state.get("index")
        chosen = index if isinstance(index, list) else [] if index is None else [index]
        value = ", ".join(state["_options_labels"][each] for each in chosen)
    if name == "PasswordModel":
        value = ""
    return _text(f"{label.removesuffix(':')}: {value}" if label and value != "" else f"{label}{value}")


def _text(text: str) -> _Control:
    return escape(text), text


def _as_outputs(pieces: list[Output | _Control]) -> Iterator[Output]:
    """The pieces as outputs, with one for each row of controls."""
    for _, group in groupby(pieces, type):
        together = list(group)
        yield from (piece for piece in together if isinstance(piece, dict))
        controls = [piece for piece in together if isinstance(piece, tuple)]
        if text := " ".join(text for _, text in controls).strip():
            html = " ".join(html for html, _ in controls).removeprefix("<br>").removesuffix("<br>")
            yield _display({"text/html": html, "text/plain": text})


def _display(data: dict[str, str]) -> Output:
    return {"output_type": "display_data", "data": data, "metadata": {}}
