"""A cell's outputs, as lines to compare."""

import base64
import re
from contextlib import suppress
from typing import Any

from kale_ext.verify.contents import content_lines
from kale_ext.verify.markup import json_lines, markup_lines, without_addresses

# What `%time` and `%timeit` print is masked, as two kernel runs can show the same time by chance.
_TIMING = re.compile(r"^(CPU times:|Wall time:|The slowest run took).*|^.* per loop \(mean.*")
_BASE64_TYPE = re.compile(r"(image/(?!svg)|audio/|video/|application/pdf)")
_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_WIDGET_REFERENCE = "IPY_MODEL_"


def output_lines(outputs: list[dict[str, Any]], widgets: dict[str, Any]) -> list[str]:
    """A cell's printed text, errors and every form of its results, with addresses, ids and times masked.

    `widgets` has each widget's last state, by model id. stderr is left out, as a warning shows once per
    process.
    """
    text = ""
    for output in outputs:
        if output.get("name") == "stdout":
            text += output["text"]
        elif output.get("output_type") == "error":
            text += f"{output['ename']}: {output['evalue']}\n"
        data = output.get("data", {})
        for mime_type in sorted(data, key=lambda name: (name != "text/plain", name)):
            lines = _data_lines(mime_type, data[mime_type], widgets)
            label = "" if mime_type == "text/plain" else f"{mime_type}: "
            text += "".join(f"{label}{line}\n" for line in lines)
    return [_TIMING.sub("(a time)", without_addresses(line)) for line in text.splitlines()]


def _data_lines(mime_type: str, content: Any, widgets: dict[str, Any]) -> list[str]:
    if mime_type == _WIDGET_VIEW and isinstance(content, dict):
        return json_lines(_with_widgets(f"{_WIDGET_REFERENCE}{content.get('model_id')}", widgets, set()))
    if not isinstance(content, str):
        return json_lines(content)
    if _BASE64_TYPE.match(mime_type):
        with suppress(ValueError):
            return content_lines(base64.b64decode(content))
    return [content] if mime_type == "text/plain" else markup_lines(content)


def _with_widgets(value: Any, widgets: dict[str, Any], seen: set[str]) -> Any:
    """The value, with each widget's state in place of the first reference to that widget."""
    if isinstance(value, dict):
        return {key: _with_widgets(value[key], widgets, seen) for key in sorted(value)}
    if isinstance(value, list):
        return [_with_widgets(item, widgets, seen) for item in value]
    if isinstance(value, str) and value.startswith(_WIDGET_REFERENCE) and value not in seen:
        seen.add(value)
        return _with_widgets(widgets.get(value.removeprefix(_WIDGET_REFERENCE), value), widgets, seen)
    return value
