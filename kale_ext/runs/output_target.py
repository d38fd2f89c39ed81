"""The file that a run's `output` option names: an executed notebook, or a report for readers."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kale_ext.analysis.parameters import shown_values
from kale_ext.notebook.reader_report import READER_REPORT, is_reader_report
from kale_ext.notebook.saving import NotebookOutput
from kale_ext.output_file import OutputFile
from kale_ext.runs.output_names import filled_in, names_in
from kale_ext.runs.planned_notebook import PlannedNotebook
from kale_ext.runs.request import RunRequest

OutputTarget = NotebookOutput | OutputFile


def checked_target(
    notebook: PlannedNotebook, request: RunRequest, values: Mapping[str, Any]
) -> OutputTarget | None:
    """Where the output goes with these parameter values, if one is wanted. Raises UsageError."""
    template, force = request.options["output"], request.options["force"]
    if not template:
        return None
    shown = shown_values(request.plan.parameters, values)
    path = Path(os.path.abspath(filled_in(template, shown, request.notebook)))
    if is_reader_report(path):
        report = OutputFile(path, READER_REPORT, force)
        report.check()
        return report
    executed = NotebookOutput(path, request.notebook, "executed", force, notebook.is_from_file)
    executed.check(notebook.content)
    return executed


def names_to_come(request: RunRequest) -> set[str]:
    """The parameters in the output's name whose defaults are computed, so that only the run can tell them."""
    computed = {parameter.name for parameter in request.plan.parameters} - request.values.keys()
    return computed & names_in(request.options["output"] or "")
