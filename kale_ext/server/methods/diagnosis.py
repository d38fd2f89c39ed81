"""The RPC methods that tell why a run failed, and collect the evidence."""

from dataclasses import replace
from pathlib import Path

from pydantic import Field

from kale_ext.diagnosis import diagnose as diagnosing
from kale_ext.diagnosis.evidence.models import CollectionResult
from kale_ext.diagnosis.models import Diagnosis
from kale_ext.model.errors import UsageError
from kale_ext.server.methods.common import SomeRunParams, locate_run
from kale_ext.server.workspace import Workspace


class DiagnoseParams(SomeRunParams):
    slow: bool = Field(False, description="Also say what made the run slow.")


class EvidenceParams(SomeRunParams):
    directory: str | None = Field(
        None, description="A new or empty folder. By default evidence-RUN, beside the notebook."
    )


def diagnose(workspace: Workspace, params: DiagnoseParams) -> Diagnosis:
    """The root causes of a run's failure, the steps that they affected, and what changed before it."""
    return diagnosing.diagnose(*_locate(workspace, params), slow=params.slow)


def collect_evidence(workspace: Workspace, params: EvidenceParams) -> CollectionResult:
    """Write a run's evidence, without secrets, to a folder that can be diagnosed elsewhere."""
    notebook, run = _locate(workspace, params)
    target = workspace.root.locate(params.directory or notebook.parent / f"evidence-{run}", "The directory")
    return replace(diagnosing.collect(notebook, target, run), folder=workspace.root.relative(target))


def _locate(workspace: Workspace, params: SomeRunParams) -> tuple[Path, str]:
    workspace.locate_with_everything(params.path)  # The run is compared with the last good one.
    notebook, run = locate_run(workspace, params)
    if notebook.is_dir():
        raise UsageError(f"{params.path} is a folder. Name a notebook.")
    workspace.root.locate(diagnosing.rules_file_of(notebook), "The file of rules")
    return notebook, run
