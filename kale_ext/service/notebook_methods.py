"""The RPC methods that analyse or compile a notebook. They block, so the table calls them in a thread."""

from threading import Lock
from typing import Any, Literal

from kale_ext.service.messages import Analysis, CompileParams, NotebookParams, Package
from kale_ext.service.workspace import Workspace

# The Kubeflow SDK keeps the pipeline that it is building in a global.
_COMPILING = Lock()


def detect_dependencies(workspace: Workspace, params: NotebookParams) -> Analysis:
    """The notebook's steps, the edges between them, its parameters, metrics and diagnostics."""
    return Analysis.model_validate(workspace.open(params).describe())


def get_pipeline_metrics(workspace: Workspace, params: NotebookParams) -> dict[str, str]:
    """Each metric's Kubeflow-safe name, then its variable."""
    return workspace.open(params).plan.metrics


def get_pipeline_parameters(workspace: Workspace, params: NotebookParams) -> list[tuple[str, str, Any]]:
    """The name, type and default value of each parameter."""
    return [(p.name, p.type, p.default) for p in workspace.open(params).plan.parameters]


def validate_notebook(workspace: Workspace, params: NotebookParams) -> Literal[True]:
    """True, or an error whose data holds the diagnostics."""
    workspace.open(params).validate()
    return True


def compile_notebook(workspace: Workspace, params: CompileParams) -> Package:
    """Write the Kubeflow Pipelines package and its script."""
    root, pipeline = workspace.root, workspace.open(params)
    if params.directory is None:
        directory = root.locate(pipeline.package_directory(), "The package's folder (see output_path)")
    else:
        directory = root.locate(params.directory, f"The directory {params.directory!r}")
    with _COMPILING:
        written = pipeline.compile(directory)
    paths = {key: root.relative(written[key]) for key in ("pipeline_package_path", "script_path")}
    return Package.model_validate(written | paths)
