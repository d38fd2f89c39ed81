"""The RPC methods that write a run's variable, or its reader's report, to a file."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field

from kale_ext.model.export import Export
from kale_ext.runs.export import write_variable
from kale_ext.runs.reader_report import ReaderReport, write_reader_report
from kale_ext.server.methods.common import FORCE_HELP, SomeRunParams, locate_run
from kale_ext.server.workspace import Workspace


class RunFileParams(SomeRunParams):
    output: str = Field(min_length=1, description="The file to write, relative to the server root.")
    force: bool = Field(False, description=FORCE_HELP)


class ExportParams(RunFileParams):
    name: str = Field(description="A variable or a parameter.")
    step: str | None = Field(None, description="The step after which to look; by default the run's end.")
    format: Literal["csv", "parquet", "json", "pickle"] | None = Field(
        None, description="By default that of the file's extension."
    )


def export_variable(workspace: Workspace, params: ExportParams) -> Export:
    """Write a run's variable as CSV, Parquet, JSON or a pickle. The notebook's kernel loads it."""
    notebook, run, output = _locate(workspace, params)
    export = write_variable(notebook, params.name, output, run, params.step, params.format, params.force)
    return replace(export, path=workspace.root.relative(output))


def export_reader_report(workspace: Workspace, params: RunFileParams) -> ReaderReport:
    """Write a run's Markdown and outputs, without code, as one HTML file."""
    notebook, run, output = _locate(workspace, params)
    report = write_reader_report(notebook, output, run, params.force)
    return replace(report, html=workspace.root.relative(output))


def _locate(workspace: Workspace, params: RunFileParams) -> tuple[Path, str, Path]:
    output = workspace.root.locate(params.output, f"The output {params.output!r}")
    return *locate_run(workspace, params), output
