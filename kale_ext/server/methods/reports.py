"""The RPC methods that tell where a run spent its time, and where its values came from."""

from pathlib import Path

from pydantic import Field

from kale_ext.model.report import Provenance, Report
from kale_ext.reports.report import RunReporter
from kale_ext.reports.report_file import page_of
from kale_ext.runs import history
from kale_ext.server.methods.common import HistoryParams
from kale_ext.server.workspace import Workspace
from kale_ext.store.project import ProjectStore


class SomeRunParams(HistoryParams):
    run_id: str | None = Field(None, max_length=200, description="A run's id. By default the latest run.")


class ReportParams(SomeRunParams):
    lineage: bool = Field(True, description="False leaves the lineage out, which is most of the size.")


class LineageParams(SomeRunParams):
    name: str = Field(description="A variable or a metric.")
    step: str | None = Field(None, description="As it stood after this step; by default at the run's end.")


def report(workspace: Workspace, params: ReportParams) -> Report:
    """A run's times by statement, cell and step, and the lineage of its metrics and variables."""
    return RunReporter(*locate_run(workspace, params)).report(params.lineage)


def get_report_page(workspace: Workspace, params: SomeRunParams) -> str:
    """The run's report as one HTML document, which needs no script and no network."""
    insight = RunReporter(*locate_run(workspace, params))
    return page_of(insight, insight.report())


def get_lineage(workspace: Workspace, params: LineageParams) -> Provenance:
    """What one variable or metric came from, and what depends on it."""
    return RunReporter(*locate_run(workspace, params)).provenance(params.name, params.step)


def locate_run(workspace: Workspace, params: SomeRunParams) -> tuple[Path, str]:
    """The notebook and the run's id, once it is sure that no link among its files leads out of the root."""
    notebook = workspace.locate_with_runs(params.path)
    run = history.find_run(notebook, params.run_id).id
    workspace.root.check_links(ProjectStore(notebook).run_folder(run))
    return notebook, run
