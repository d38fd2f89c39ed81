"""The RPC methods that talk to Kubeflow Pipelines.

A host that only a call or a notebook names gets no credentials, and only a caller who may execute can have it
asked: else any reader could reach whatever the server can.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeVar

from kale_ext.kubeflow import submit as submitting
from kale_ext.kubeflow.client import links
from kale_ext.kubeflow.client.client import Cluster
from kale_ext.kubeflow.client.endpoint import NoServerError
from kale_ext.kubeflow.client.models import ClusterRun, Experiment, Schedule, ServerState, Submission
from kale_ext.kubeflow.client.runs import Runs
from kale_ext.model.errors import UsageError
from kale_ext.notebook.file_formats import read_notebook
from kale_ext.notebook.settings import read_settings
from kale_ext.server.methods.kubeflow_messages import (
    ClusterRunParams,
    ClusterRunsParams,
    ExperimentParams,
    NewExperimentParams,
    ScheduleParams,
    ServerParams,
    SubmitParams,
    Uploaded,
    UploadedPipeline,
    UploadParams,
    VersionParams,
)
from kale_ext.server.methods.notebook import compile_within
from kale_ext.server.workspace import NeedsExecuteError, Workspace

Answer = TypeVar("Answer")


async def _aside(work: Callable[[], Answer]) -> Answer:
    # Not one of the workspace's few threads: a server that hangs must not hold up analysis.
    return await asyncio.get_running_loop().run_in_executor(None, work)


async def _ask(workspace: Workspace, params: ServerParams, question: Callable[[Cluster], Answer]) -> Answer:
    def work() -> Answer:
        path = workspace.root.locate_notebook(params.path) if params.path else None
        metadata = read_notebook(path)["metadata"] if path else {}
        settings, _ = read_settings(metadata, params.pipeline_metadata or {}, path.stem if path else "")
        cluster = Cluster(settings, root=workspace.root.folder)
        if not workspace.may_execute and _has_foreign_host(cluster):
            raise NeedsExecuteError("ask a host that the server's configuration does not name")
        return question(cluster)

    return await _aside(work)


def _has_foreign_host(cluster: Cluster) -> bool:
    try:
        return not cluster.server.trusted
    except UsageError:
        return False  # No host is asked then, and each method has its own way to say why.


async def submit(workspace: Workspace, params: SubmitParams) -> Submission:
    """Compile, upload as a pipeline or its next version, and start a run or a schedule."""

    def work() -> Submission:
        root, pipeline = workspace.root, workspace.open(params)
        pipeline.validate()
        options = params.model_dump(include=set(submitting.SubmitOptions.__annotations__))
        cluster = Cluster(pipeline.settings, root=root.folder)
        done = submitting.submit(
            cluster, pipeline.plan, lambda: compile_within(root, pipeline), params.parameters, **options
        )
        package, script = root.relative(done.pipeline_package_path), root.relative(done.script_path)
        return replace(done, pipeline_package_path=package, script_path=script)

    return await _aside(work)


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
    """All that are not archived."""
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
        package = workspace.root.locate(given, f"The package {given!r}")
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
        experiment = cluster.create_experiment()
        order = submitting.order_for(cluster, experiment.id, params.pipeline_id, params.version_id)
        return Runs(cluster.session).start(order)

    return await _ask(workspace, params, start)


async def get_run(workspace: Workspace, params: ClusterRunParams) -> ClusterRun:
    """A run on the Kubeflow server, with its metrics if it succeeded and the store can be read."""

    def read(cluster: Cluster) -> ClusterRun:
        scheme, is_url, _ = cluster.settings.pipeline_root.partition("://")
        if is_url and scheme != "file" and not workspace.may_execute:
            raise NeedsExecuteError("read the bucket that pipeline_root names")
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
