"""The RPC methods that tell where a run spent its time, what its values were and where they came from."""

from pydantic import Field

from kale_ext.model.report import Provenance, Report
from kale_ext.model.value_preview import ValuePreview
from kale_ext.reports.report import RunReporter
from kale_ext.reports.report_file import render_page
from kale_ext.reports.run_reader import read_past_run
from kale_ext.reports.value_previews import value_preview
from kale_ext.server.methods.common import SomeRunParams, locate_run
from kale_ext.server.workspace import Workspace
from kale_ext.store.project import ProjectStore


class ReportParams(SomeRunParams):
    lineage: bool = Field(True, description="False leaves the lineage out, which is most of the size.")


class LineageParams(SomeRunParams):
    name: str = Field(description="A variable or a metric.")
    step: str | None = Field(None, description="The step after which to look; by default the run's end.")


class ValueParams(SomeRunParams):
    name: str = Field(description="A variable.")
    source: str = Field(description="The step that gives it.")
    target: str | None = Field(None, description="The step that takes it. By default, as `source` left it.")


def report(workspace: Workspace, params: ReportParams) -> Report:
    """A run's times by statement, cell and step, and the lineage of its metrics and variables."""
    return RunReporter(*locate_run(workspace, params)).report(params.lineage)


def get_report_page(workspace: Workspace, params: SomeRunParams) -> str:
    """The run's report as one HTML document, which needs no script and no network."""
    reporter = RunReporter(*locate_run(workspace, params))
    return render_page(reporter, reporter.report())


def get_value_preview(workspace: Workspace, params: ValueParams) -> ValuePreview:
    """A variable's type, shape and first rows on an edge, from the text that the run recorded."""
    notebook, run_id = locate_run(workspace, params)
    store = ProjectStore(notebook)
    return value_preview(read_past_run(store, store.run(run_id)), params.name, params.source, params.target)


def get_lineage(workspace: Workspace, params: LineageParams) -> Provenance:
    """What one variable or metric came from, and what depends on it."""
    return RunReporter(*locate_run(workspace, params)).provenance(params.name, params.step)
