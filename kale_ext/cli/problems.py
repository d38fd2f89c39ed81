"""A notebook's diagnostics as text, each with the cell and the line that it is about."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kale_ext.cli.terminal import Terminal, counted

if TYPE_CHECKING:
    from kale_ext.api.pipeline import Pipeline
    from kale_ext.model.diagnostic import Diagnostic

_SEVERITY_STYLES = {"error": "red", "warning": "yellow", "note": "blue"}
_NOTES_BEFORE_A_RUN = ("proposed-steps", "defined-below")


def show_diagnostics(out: Terminal, pipeline: Pipeline, diagnostics: Sequence[Diagnostic]) -> None:
    """Show each diagnostic with its remedy, and then how many there are of each severity."""
    for found in diagnostics:
        out.line(
            (found.severity, _SEVERITY_STYLES[found.severity]), (f" [{found.code}] ", "dim"), found.message
        )
        show_place(out, pipeline, found.cell, found.line)
        out.line(f"  {found.remedy}")
    if diagnostics:
        severities = Counter(found.severity for found in diagnostics)
        out.line(", ".join(counted(number, severity) for severity, number in severities.items()), ".")


def show_plan_diagnostics(out: Terminal, pipeline: Pipeline, severities: tuple[str, ...]) -> None:
    """Show those of the plan's diagnostics that have one of these severities."""
    chosen = [found for found in pipeline.plan.diagnostics if found.severity in severities]
    show_diagnostics(out, pipeline, chosen)


def show_warnings(out: Terminal, pipeline: Pipeline, *, runs_apart: bool = True) -> None:
    """Show what the user should know before a run: the warnings, and the notes that change how it runs.

    Which steps share a process matters only if the run gives the others processes of their own.
    """
    for found in pipeline.plan.diagnostics:
        if found.code in _NOTES_BEFORE_A_RUN or (runs_apart and found.code == "shared-process"):
            out.line(("note: ", "blue"), found.message)
    show_plan_diagnostics(out, pipeline, ("warning",))


def show_place(out: Terminal, pipeline: Pipeline, cell_id: str | None, line: int | None) -> None:
    """Show a cell's title, and the number and text of a line in it. An unknown cell shows nothing."""
    sources = {cell.id: cell.source for cell in pipeline.document.cells}
    sources |= {cell["id"]: cell["source"] for cell in pipeline.content["cells"]}
    if cell_id is None or cell_id not in sources:
        return
    from kale_ext.masking.patterns import credentials_in, without_credentials  # Its patterns take time.

    title = pipeline.cell_titles()[cell_id]
    place = f"{title}, line {line}" if line else title
    lines = sources[cell_id].splitlines()
    text = f": {lines[line - 1].strip()[:200]}" if line and line <= len(lines) else ""
    out.line((f"  {place}", "dim"), without_credentials(text) if any(credentials_in(text)) else text)
