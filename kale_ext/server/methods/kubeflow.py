"""The RPC methods that compile for Kubeflow Pipelines, or talk to it.

A host that only a call or a notebook names gets no credentials, and only a caller who may execute can have it
asked: else any reader could reach whatever the server can.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field

from kale_ext.api.pipeline import Pipeline
from kale_ext.kubeflow import submit as submitting
from kale_ext.kubeflow.client import links
from kale_ext.kubeflow.client.client import Cluster
from kale_ext.kubeflow.client.endpoint import NoServerError
from kale_ext.kubeflow.client.models import ClusterRun, Experiment, Schedule, ServerState, Submission
from kale_ext.kubeflow.client.runs import Runs
from kale_ext.kubeflow.target import Target
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Edge
from kale_ext.notebook.file_formats import read_notebook
from kale_ext.notebook.settings import read_settings
from kale_ext.server.methods.common import (
    FORCE_HELP,
    PATH_HELP,
    PATH_NAMES,
    NotebookParams,
    OverrideParams,
    Params,
    Result,
)
from kale_ext.server.path_guard import ServerRoot
from kale_ext.server.workspace import NeedsExecuteError, Workspace
from kale_ext.store.project import ProjectStore

_Answer = TypeVar("_Answer")
_CACHE_HELP = "False makes every run of the package run every step."


class CompileParams(NotebookParams):
    directory: str | None = Field(None, description="Where to write, relative to the server root.")
    with_package: bool = Field(False, description="Whether the result is to hold the package's text.")
    force: bool = Field(False, description=FORCE_HELP)
    cache: bool = Field(True, description=_CACHE_HELP)
    kfp_version: str | None = Field(None, description="The oldest Kubeflow Pipelines to compile for: 2.16.")


class ServerParams(Params):
    """The settings that choose a Kubeflow server. The notebook is optional, as only its settings matter."""

    path: str | None = Field(None, min_length=1, validation_alias=PATH_NAMES, description=PATH_HELP)
    pipeline_metadata: dict[str, Any] | None = Field(
        None, description="Settings, such as kfp_host and experiment_name. They replace the notebook's."
    )


class ExperimentParams(ServerParams):
    experiment_name: str = Field(min_length=1, description="The experiment's name.")


class NewExperimentParams(ExperimentParams):
    raise_if_exists: bool = Field(False, description="Whether a name that is taken is an error.")


class UploadParams(ServerParams):
    pipeline_package_path: str = Field(min_length=1, description="The path that compile gave.")


class VersionParams(ServerParams):
    """An uploaded version of a pipeline."""

    pipeline_id: str = Field(min_length=1, description="The id that upload_pipeline gave.")
    version_id: str = Field(min_length=1, description="The id that upload_pipeline gave.")
    pipeline_package_path: str | None = Field(None, description="Not used: the uploaded version runs.")


class SubmissionParams(NotebookParams):
    """What every method takes that compiles a notebook and uploads it."""

    version_name: str | None = Field(None, description="By default the pipeline's name and the time.")
    service_account: str | None = Field(None, description="The Kubernetes account that the pods run as.")
    force: bool = Field(False, description=FORCE_HELP)
    cache: bool = Field(True, description=_CACHE_HELP)
    store: str | None = Field(
        None, description="Where the worker, code and files go, as for `submit --store`."
    )


class SubmitParams(SubmissionParams, OverrideParams):
    run: bool = Field(True, description="False only uploads.")
    cron: str | None = Field(None, description="Make a schedule in place of a run, as in '0 3 * * *'.")
    every: str | int | None = Field(None, description="Make a schedule by interval: seconds, 30m or 6h.")
    max_concurrency: int = Field(1, description="The most runs of the schedule at a time, from 1 to 10.")
    run_name: str | None = Field(None, description="The name of the run or the schedule.")


class ClusterRunsParams(ServerParams):
    limit: int = Field(20, ge=1, le=1000, description="The most runs to return.")


class ClusterRunParams(ServerParams):
    run_id: str = Field(description="The id of a run on the server.")


class ScheduleParams(ServerParams):
    schedule_id: str = Field(description="The id of a recurring run.")
    change: Literal["enable", "disable", "delete"] = Field(description="What to do with it.")


class Package(Result):
    """A compiled package and its script."""

    pipeline_package_path: str = Field(description="Relative to the server root.")
    script_path: str = Field(description="Relative to the server root.")
    script_content: str
    package_content: str | None = Field(description="The package's text, if with_package asked for it.")
    pipeline_metadata: dict[str, Any]
    diagnostics: list[Diagnostic] = Field(default_factory=list, description="What a pod will lack.")
    files: list[str] = Field(default_factory=list, description="The files that the package carries.")
    confidential_files: list[str] = Field(default_factory=list, description="The confidential ones of those.")
    effect_edges: list[Edge] = Field(default_factory=list, description="The edges added for outside effects.")
    needs_kfp: str = Field(
        description="The oldest version of Kubeflow Pipelines that runs it as it is meant."
    )
    needs_kfp_for: list[str] = Field(default_factory=list, description="What an older version lacks.")


class UploadedPipeline(Result):
    """An uploaded version of a pipeline, with Kale's field names."""

    pipelineid: str
    versionid: str
    name: str
    link: str


class Uploaded(Result):
    pipeline: UploadedPipeline


def compile_within(
    root: ServerRoot,
    pipeline: Pipeline,
    directory: str | None = None,
    *,
    force: bool,
    cache: bool = True,
    kfp_version: str | None = None,
    target: Target | None = None,
) -> dict[str, Any]:
    """Compile a pipeline, reading and writing no file outside the root."""
    # The last runs tell which files to pack.
    root.check_links(ProjectStore(pipeline.path).folder, skip=("blobs", "cache", "sweeps"))
    if directory is None:
        folder = pipeline.package_directory()
        # The exception is the store of a read-only folder, which lies outside the root.
        if pipeline.settings.output_path or folder.parent == pipeline.path.parent:
            folder = root.locate(folder, "The package's folder (see output_path)", may_be_stored=True)
    else:
        folder = root.locate(directory, f"The directory {directory!r}", may_be_stored=True)

    def check_file(name: str) -> None:
        root.check_visible(pipeline.path.parent / name, f"The package's file {name!r}")

    return pipeline.compile(
        folder,
        root=root.folder,
        force=force,
        check_file=check_file,
        cache=cache,
        kfp_version=kfp_version,
        target=target,
    )


def submission_parts(
    root: ServerRoot, pipeline: Pipeline, params: SubmissionParams
) -> tuple[Cluster, Callable[[Target], dict[str, Any]]]:
    """The cluster to submit to, and the function that compiles for it. A store's folder is in the root."""
    store = params.store
    if store and not store.startswith(("s3://", "gs://", "minio://")):
        store = str(root.locate(store.removeprefix("file://"), f"The store {store!r}"))
    return (
        Cluster(pipeline.settings, store=store, root=root.folder),
        lambda target: compile_within(root, pipeline, force=params.force, cache=params.cache, target=target),
    )


def with_relative_paths(root: ServerRoot, submission: Submission) -> Submission:
    package = root.relative(submission.pipeline_package_path)
    return replace(
        submission, pipeline_package_path=package, script_path=root.relative(submission.script_path)
    )


def compile_notebook(workspace: Workspace, params: CompileParams) -> Package:
    """Write the Kubeflow Pipelines package and its script."""
    root = workspace.root
    written = compile_within(
        root,
        workspace.open(params),
        params.directory,
        force=params.force,
        cache=params.cache,
        kfp_version=params.kfp_version,
    )
    paths = {key: root.relative(written[key]) for key in ("pipeline_package_path", "script_path")}
    text = Path(written["pipeline_package_path"]).read_text(encoding="utf-8") if params.with_package else None
    return Package.model_validate(written | paths | {"package_content": text})


async def _ask(workspace: Workspace, params: ServerParams, question: Callable[[Cluster], _Answer]) -> _Answer:
    """Call `question` with the cluster that the parameters choose, if the caller may reach its host."""

    def work() -> _Answer:
        path = workspace.root.locate_notebook(params.path) if params.path else None
        metadata = read_notebook(path)["metadata"] if path else {}
        settings, _ = read_settings(metadata, params.pipeline_metadata or {}, path.stem if path else "")
        cluster = Cluster(settings, root=workspace.root.folder)
        if not workspace.may_execute and _has_foreign_host(cluster):
            raise NeedsExecuteError("ask a host that the server's configuration does not name")
        return question(cluster)

    return await workspace.in_slow_thread(work)


def _has_foreign_host(cluster: Cluster) -> bool:
    try:
        return not cluster.server.trusted
    except UsageError:
        return False  # No host is asked then, and each method has its own way to say why.


async def submit(workspace: Workspace, params: SubmitParams) -> Submission:
    """Compile, upload as a pipeline or its next version, and start a run or a schedule."""

    def work() -> Submission:
        root = workspace.root
        pipeline = workspace.open(params)
        pipeline.validate()
        options = params.model_dump(include=set(submitting.SubmitOptions.__annotations__))
        cluster, compile_package = submission_parts(root, pipeline, params)
        done = submitting.submit(cluster, pipeline.plan, compile_package, params.parameters, **options)
        return with_relative_paths(root, done)

    return await workspace.in_slow_thread(work)


async def describe_server(workspace: Workspace, params: ServerParams) -> ServerState:
    """Which Kubeflow server would be used, and what stands in the way."""
    return await _ask(workspace, params, Cluster.state)


async def ping(workspace: Workspace, params: ServerParams) -> bool:
    """Whether a Kubeflow server is configured and answers."""
    state = await describe_server(workspace, params)
    return bool(state.host and not state.problem)


async def get_ui_host(workspace: Workspace, params: ServerParams) -> str | None:
    """The address of Kubeflow's dashboard, or null if no server is configured."""
    try:
        return await _ask(workspace, params, lambda cluster: links.ui_host(cluster.server))
    except NoServerError:
        return None


def get_custom_links(workspace: Workspace, params: ServerParams) -> dict[str, str]:
    """The patterns in KALE_UPLOAD_LINK and KALE_RUN_LINK, as `upload` and `run`."""
    return links.custom_links()


async def list_experiments(workspace: Workspace, params: ServerParams) -> list[Experiment]:
    """The experiments that are not archived."""
    return await _ask(workspace, params, Cluster.experiments)


async def get_experiment(workspace: Workspace, params: ExperimentParams) -> Experiment | None:
    """The experiment of this name, or null."""
    return await _ask(workspace, params, lambda cluster: cluster.experiment(params.experiment_name))


async def create_experiment(workspace: Workspace, params: NewExperimentParams) -> Experiment:
    """A new experiment, or the one that has this name."""

    def create(cluster: Cluster) -> Experiment:
        if params.raise_if_exists and cluster.experiment(params.experiment_name):
            raise UsageError(f"There is an experiment '{params.experiment_name}' already.")
        return cluster.create_experiment(params.experiment_name)

    return await _ask(workspace, params, create)


async def upload_pipeline(workspace: Workspace, params: UploadParams) -> Uploaded:
    """Upload a compiled package, as a pipeline or its next version."""

    def upload(cluster: Cluster) -> Uploaded:
        given = params.pipeline_package_path
        package = workspace.root.locate(given, f"The package {given!r}", may_be_stored=True)
        if package.suffix not in (".yaml", ".yml") or not package.is_file():
            raise UsageError(f"There is no package {given!r}. Give the YAML file that compile wrote.")
        cluster.settings.pipeline_name = cluster.settings.pipeline_name or Path(package.stem).stem
        done = submitting.upload(cluster, package)
        ids = {"pipelineid": done.pipeline_id, "versionid": done.version_id}
        return Uploaded(pipeline=UploadedPipeline(**ids, name=done.name, link=done.link))

    return await _ask(workspace, params, upload)


async def run_pipeline(workspace: Workspace, params: VersionParams) -> ClusterRun:
    """Run an uploaded version with its own parameter values."""

    def start(cluster: Cluster) -> ClusterRun:
        cluster.check_version(params.pipeline_id, params.version_id)
        experiment = cluster.create_experiment()
        submission = submitting.run_submission_for(
            cluster, experiment.id, params.pipeline_id, params.version_id
        )
        return Runs(cluster.session).start(submission)

    return await _ask(workspace, params, start)


async def get_run(workspace: Workspace, params: ClusterRunParams) -> ClusterRun:
    """A run on the Kubeflow server, with its metrics if it succeeded and the store can be read."""

    def read(cluster: Cluster) -> ClusterRun:
        scheme, is_url, _ = cluster.settings.pipeline_root.partition("://")
        if is_url and scheme != "file" and not workspace.may_execute:
            raise NeedsExecuteError("read the bucket that pipeline_root names")
        folder = cluster.settings.pipeline_root.removeprefix("file://")
        workspace.root.check_visible(Path(folder), "The pipeline root", may_be_stored=True)
        return cluster.run(params.run_id)

    return await _ask(workspace, params, read)


async def list_cluster_runs(workspace: Workspace, params: ClusterRunsParams) -> list[ClusterRun]:
    """The runs of the notebook's experiment, newest first and without metrics."""
    return await _ask(workspace, params, lambda cluster: cluster.runs(params.limit))


async def cancel_cluster_run(workspace: Workspace, params: ClusterRunParams) -> bool:
    """Ask the Kubeflow server to stop a run. False if it had ended already."""
    return await _ask(workspace, params, lambda cluster: cluster.cancel(params.run_id))


async def list_schedules(workspace: Workspace, params: ServerParams) -> list[Schedule]:
    """The recurring runs of the notebook's experiment."""
    return await _ask(workspace, params, Cluster.schedules)


async def change_schedule(workspace: Workspace, params: ScheduleParams) -> Literal[True]:
    """Enable, disable or delete a recurring run."""
    await _ask(workspace, params, lambda cluster: cluster.change_schedule(params.schedule_id, params.change))
    return True
