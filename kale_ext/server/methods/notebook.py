"""The RPC methods that analyse, split, verify or compile a notebook."""

import asyncio
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, Literal

from kale_ext.analysis.incremental import Outliner
from kale_ext.analysis.planner import Outline
from kale_ext.api.pipeline import Pipeline
from kale_ext.engines.registry import engines
from kale_ext.notebook.document import cell_views
from kale_ext.notebook.settings import METADATA_KEY
from kale_ext.notebook.tags import tags_of
from kale_ext.runs.snapshot import source_digests
from kale_ext.server.methods.common import (
    Analysis,
    CompileParams,
    EngineInfo,
    Inspection,
    InspectParams,
    NotebookParams,
    Package,
    Split,
    SplitParams,
    VerifyParams,
)
from kale_ext.server.methods.run_options import run_options
from kale_ext.server.path_guard import Root
from kale_ext.server.workspace import UNSAVED_NOTEBOOK, Workspace
from kale_ext.store.project import ProjectStore
from kale_ext.verify.models import Verdict

# The Kubeflow SDK keeps the pipeline that it is building in a global.
_COMPILING = Lock()
_OUTLINER = Outliner()


def _outline_of(pipeline: Pipeline) -> Outline:
    return _OUTLINER.outline(
        pipeline.path, pipeline.document, ProjectStore(pipeline.path).learned_dependencies()
    )


def _outline(workspace: Workspace, params: NotebookParams) -> Outline:
    return _outline_of(workspace.open(params))


def detect_dependencies(workspace: Workspace, params: NotebookParams) -> Analysis:
    """The notebook's steps, the edges between them, its parameters, metrics and diagnostics."""
    return Analysis.model_validate(_outline(workspace, params), from_attributes=True)


def inspect_notebook(workspace: Workspace, params: InspectParams) -> Inspection:
    """As detect_dependencies, with what an editor shows beside each cell, and any proposed tags."""
    pipeline = workspace.open(params)
    shown = pipeline.split() if params.suggest else pipeline
    outline, proposal, options = (
        _outline_of(shown),
        shown.changes_from(pipeline.written),
        shown.document.options,
    )
    step_of = {cell.id: cell.step or "" for cell in shown.document.cells}
    owners = {step.name: step_of[step.cells[0]] for step in outline.steps if step.cells}
    return Inspection(
        **{name: getattr(outline, name) for name in Analysis.model_fields},
        cells=cell_views(shown.content, shown.document, proposal.tags if proposal else ()),
        limits={name: options[owner].limits for name, owner in owners.items() if options[owner].limits},
        sources=source_digests(shown.document, outline.steps),
        proposal=proposal,
        suggested=params.suggest,
        engines=_installed_engines(),
        engine_details=[
            EngineInfo(name=each.name, title=each.title, options=sorted(each.options)) for each in engines()
        ],
    )


@cache
def _installed_engines() -> list[str]:
    return [engine.name for engine in engines() if engine.is_installed()]


def get_pipeline_metrics(workspace: Workspace, params: NotebookParams) -> dict[str, str]:
    """Each metric's Kubeflow-safe name, then its variable."""
    return _outline(workspace, params).metrics


def get_pipeline_parameters(workspace: Workspace, params: NotebookParams) -> list[tuple[str, str, Any]]:
    """The name, type and default value of each parameter."""
    return [(p.name, p.type, p.default) for p in _outline(workspace, params).parameters]


def validate_notebook(workspace: Workspace, params: NotebookParams) -> Literal[True]:
    """True, or an error whose data holds the diagnostics."""
    workspace.open(params).validate()
    return True


def split(workspace: Workspace, params: SplitParams) -> Split:
    """Propose tags for the cells that are in no step. A file is written only if `output` is given."""
    tagged = workspace.open(params).split()
    if params.output:
        tagged.save(workspace.root.locate(params.output, f"The output {params.output!r}"))
    tags = {cell["id"]: tags_of(cell) for cell in tagged.content["cells"] if cell.get("cell_type") == "code"}
    settings = tagged.content["metadata"].get(METADATA_KEY)
    return Split(**tagged.describe(), tags=tags, settings=settings if isinstance(settings, dict) else {})


async def verify(workspace: Workspace, params: VerifyParams) -> Verdict:
    """Run the notebook in a kernel and as a pipeline, and compare. The reply comes when both are done."""

    def compare() -> Verdict:
        workspace.locate_for_running(params.path or UNSAVED_NOTEBOOK)
        return workspace.open(params).verify(**run_options(params, workspace.root))

    # Not one of the workspace's few threads, which short calls need. Nor `to_thread`, which would
    # carry over the context in which Jupyter keeps its event loop.
    return await asyncio.get_running_loop().run_in_executor(None, compare)


def compile_within(root: Root, pipeline: Pipeline, directory: str | None = None) -> dict[str, Any]:
    # The last runs tell which files to pack.
    root.check_links(ProjectStore(pipeline.path).folder, but=("blobs", "cache", "sweeps"))
    if directory is None:
        folder = pipeline.package_directory()
        if pipeline.settings.output_path or folder.parent == pipeline.path.parent:  # Else it is read-only.
            folder = root.locate(folder, "The package's folder (see output_path)")
    else:
        folder = root.locate(directory, f"The directory {directory!r}")
    with _COMPILING:
        return pipeline.compile(folder, root=root.folder)


def compile_notebook(workspace: Workspace, params: CompileParams) -> Package:
    """Write the Kubeflow Pipelines package and its script."""
    root = workspace.root
    written = compile_within(root, workspace.open(params), params.directory)
    paths = {key: root.relative(written[key]) for key in ("pipeline_package_path", "script_path")}
    text = Path(written["pipeline_package_path"]).read_text(encoding="utf-8") if params.with_package else None
    return Package.model_validate(written | paths | {"package_content": text})
