"""The reader's report: one HTML file with a notebook's Markdown and a run's outputs, and no code."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from kale_ext.model.plan import title_of
from kale_ext.model.run import RunRecord
from kale_ext.notebook.normalize import Json
from kale_ext.notebook.tags import tags_of
from kale_ext.output_file import FileKind, starts_with

READER_REPORT = FileKind(
    "a reader's report of kale-ext",
    starts_with(rb"<!DOCTYPE html>.{0,200}kale-ext reader's report"),
)

_NO_CELL = {"remove-cell", "hide-cell"}
_NO_INPUT = {"remove-input", "hide-input"}
_NO_OUTPUT = {"remove-output", "hide-output", "remove-outputs"}
_SHOWN_TYPES = ("text/html", "text/markdown", "image/svg+xml", "image/png", "image/jpeg", "text/latex")
_PLOTLY = "application/vnd.plotly.v1+json"
_HEADING = re.compile(r"\A\s*(?:# +(.+?)[ #]*$|(.+)\n=+ *$)", re.MULTILINE)
_MATH = re.compile(r"\$\$|\\begin\{|\$[^\s\d$][^$\n]*(?<!\s)\$")
_LOG = logging.getLogger(__name__)
_LOG.addHandler(logging.NullHandler())


def is_reader_report(path: Path) -> bool:
    """Whether an output of this name is a reader's report."""
    return path.suffix.lower() in (".html", ".htm")


def prose_of(content: Json) -> Json:
    """All that the report takes from a notebook: the title, the Markdown and the places of the outputs."""
    cells = []
    for cell in content["cells"]:
        tags = {tag.strip().lower().replace("_", "-") for tag in tags_of(cell)}
        if cell["cell_type"] == "markdown" and tags.isdisjoint(_NO_CELL | _NO_INPUT):
            cells.append({key: cell[key] for key in ("source", "attachments") if cell.get(key)})
        elif cell["cell_type"] == "code" and tags.isdisjoint(_NO_CELL | _NO_OUTPUT):
            cells.append({"id": cell["id"], "shows_stdout": "remove-stdout" not in tags})
    title = content["metadata"].get("title")
    return {"title": title if isinstance(title, str) else "", "cells": cells}


def render_reader_report(
    prose: Json, outputs: Mapping[str, list[Json]], record: RunRecord, folder: Path | None
) -> bytes:
    """The page. `outputs` are by cell id, and must have their secrets masked already.

    `folder` has the images that the Markdown names. It is None for a run that is not trusted, whose page
    gets no local file and no script.
    """
    from nbconvert import HTMLExporter
    from nbformat import from_dict

    cells = _cells_of(prose, outputs, is_trusted=folder is not None)
    texts = [cell["source"] for cell in cells]
    heading = next(filter(None, map(_HEADING.match, texts)), None)
    name = re.sub(r"[*`]|<[^>]*>", "", heading[1] or heading[2]) if heading else Path(record.notebook).stem
    started = datetime.fromisoformat(record.started).astimezone()
    data = [output.get("data", {}) for cell in cells for output in cell.get("outputs", ())]
    texts += ("$$" if "text/latex" in each else str(each.get("text/markdown", "")) for each in data)
    page = {
        "title": prose["title"] or name,
        "has_heading": bool(heading),
        "has_math": any(map(_MATH.search, texts)),
        "problem": _problem_of(record),
        "footer": f"{record.notebook}, {started:%Y-%m-%d %H:%M %Z}, run {record.id}",
    }
    exporter = HTMLExporter(
        template_name="basic",
        template_file="reader.html.j2",
        extra_template_paths=[str(Path(__file__).with_name("templates"))],
        exclude_input=True,
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
        embed_images=folder is not None,
        sanitize_html=folder is None,
        log=_LOG,
    )
    content = {"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": cells}
    notebook = from_dict(content)  # type: ignore[no-untyped-call]
    html, _ = exporter.from_notebook_node(notebook, {"page": page, "metadata": {"path": str(folder or "")}})
    return html.encode(errors="replace")


def _cells_of(prose: Json, outputs: Mapping[str, list[Json]], is_trusted: bool) -> list[Json]:
    cells: list[Json] = []
    charts = _PlotlyCharts() if is_trusted else None
    for number, cell in enumerate(prose["cells"]):
        common = {"id": f"cell-{number}", "metadata": {}, "source": ""}
        if "id" not in cell:
            cells.append({**common, **cell, "cell_type": "markdown"})
            continue
        found = (_for_reader(each, cell["shows_stdout"], charts) for each in outputs.get(cell["id"], ()))
        if shown := list(filter(None, found)):
            cells.append({**common, "cell_type": "code", "execution_count": None, "outputs": shown})
    return cells


def _for_reader(output: Json, shows_stdout: bool, charts: "_PlotlyCharts | None") -> Json | None:
    """An output as the page shows it, if at all. Tracebacks and warnings quote code, and so are left out."""
    if output["output_type"] == "stream":
        return output if output["name"] == "stdout" and shows_stdout else None
    if output["output_type"] == "error":
        return {**output, "traceback": [f"{output['ename']}: {output['evalue']}"]}
    given = output.get("data", {})
    data = {kind: given[kind] for kind in (*_SHOWN_TYPES, "text/plain") if kind in given}
    if _PLOTLY in given and data.keys().isdisjoint(_SHOWN_TYPES):
        html = charts.html(given[_PLOTLY]) if charts else None
        data = {"text/html": html} if html else {}
    if given and not data:
        data = {"text/plain": "[An interactive output, which this page cannot show]"}
    return {"output_type": "display_data", "data": data, "metadata": output.get("metadata", {})}


class _PlotlyCharts:
    """Draws Plotly's charts, which come as data alone. The first one brings the library's script."""

    def __init__(self) -> None:
        self._has_script = False

    def html(self, chart: Json) -> str | None:
        """None if Plotly is not installed."""
        with suppress(ImportError):
            from plotly.io import to_html

            html = to_html(chart, include_plotlyjs=not self._has_script, full_html=False, validate=False)
            self._has_script = True
            return str(html)
        return None


def _problem_of(record: RunRecord) -> str:
    """Why the run did not give all the outputs. Empty if it did."""
    steps = record.all_steps
    for step in steps:
        if step.status == "failed":
            return f"The run failed in {title_of(step.name)}. {step.error.message if step.error else ''}"
    if record.error:
        return f"The run failed. {record.error.message}"
    if record.status != "succeeded":
        return {"running": "The run had not ended.", "cancelled": "The run was cancelled."}.get(
            record.status, "The run failed."
        )
    left = [step.name for step in record.steps if step.status not in ("succeeded", "cached")]
    return f"The run left out these steps: {', '.join(left)}." if left else ""
