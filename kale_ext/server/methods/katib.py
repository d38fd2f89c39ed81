"""The RPC methods that talk to Katib, as the user who runs the Jupyter server."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from kale_ext.katib.models import KatibExperiment, KatibSubmission
from kale_ext.kubeflow.client.client import Cluster
from kale_ext.model.errors import UsageError
from kale_ext.server.methods.common import NotebookParams
from kale_ext.server.methods.katib_messages import (
    KatibExperimentParams,
    KatibParams,
    KatibSeries,
    KatibSweep,
    KatibTrialParams,
    KatibVersionParams,
    SubmitKatibParams,
)
from kale_ext.server.methods.notebook import compile_within
from kale_ext.server.workspace import Workspace
from kale_ext.sweeps.history import csv_of, trial_table

if TYPE_CHECKING:
    from kale_ext.katib.client import Katib


def _katib(namespace: str | None) -> "Katib":
    from kale_ext.katib.client import Katib

    return Katib(namespace)


async def submit_katib(workspace: Workspace, params: SubmitKatibParams) -> KatibSubmission:
    """Compile, upload, and start a Katib Experiment whose trials run that version."""

    def work() -> KatibSubmission:
        from kale_ext.katib.submit import Draft

        root, pipeline = workspace.root, workspace.open(params)
        draft = Draft(pipeline, params.parameters, name=params.name, seed=params.seed)
        cluster = Cluster(pipeline.settings, root=root.folder)
        done = draft.submit(_katib(params.namespace), cluster, lambda: compile_within(root, pipeline))
        package, script = map(root.relative, (done.pipeline.pipeline_package_path, done.pipeline.script_path))
        return replace(
            done, pipeline=replace(done.pipeline, pipeline_package_path=package, script_path=script)
        )

    # Not one of the workspace's few threads: a server that hangs must not hold up analysis.
    return await asyncio.to_thread(work)


async def create_katib_experiment(workspace: Workspace, params: KatibVersionParams) -> KatibExperiment:
    """Start a Katib Experiment whose trials run a version of the notebook that is uploaded already."""

    def work() -> KatibExperiment:
        from kale_ext.katib.submit import Draft

        if not params.path:
            raise UsageError("Give the notebook as 'path': the types of its parameters are needed.")
        named = NotebookParams(
            path=params.path, notebook=None, notebook_metadata_overrides=params.pipeline_metadata
        )
        pipeline = workspace.open(named)
        cluster = Cluster(pipeline.settings, root=workspace.root.folder)
        return Draft(pipeline).start(_katib(params.namespace), cluster, params.pipeline_id, params.version_id)

    return await asyncio.to_thread(work)


async def list_katib_experiments(workspace: Workspace, params: KatibParams) -> list[KatibExperiment]:
    """All in the namespace, newest first."""
    return await asyncio.to_thread(lambda: _katib(params.namespace).experiments())


async def get_katib_sweep(workspace: Workspace, params: KatibExperimentParams) -> KatibSweep:
    """An Experiment with its trials, and the trial table."""
    sweep = await asyncio.to_thread(lambda: _katib(params.namespace).sweep(params.experiment))
    return KatibSweep(sweep=sweep, table=(table := trial_table(sweep)), csv=csv_of(table))


async def get_katib_series(workspace: Workspace, params: KatibTrialParams) -> KatibSeries:
    """A Trial's metrics over time, from Katib's DB manager."""
    table = await asyncio.to_thread(lambda: _katib(params.namespace).series(params.trial, params.experiment))
    return KatibSeries(table=table, csv=csv_of(table))


async def stop_katib_experiment(workspace: Workspace, params: KatibExperimentParams) -> bool:
    """Let the running trials end, and start no more. False if it had ended already."""
    return await asyncio.to_thread(lambda: _katib(params.namespace).stop(params.experiment))


async def delete_katib_experiment(workspace: Workspace, params: KatibExperimentParams) -> Literal[True]:
    """Delete an Experiment with its trials. Those that are running stop their runs."""
    await asyncio.to_thread(lambda: _katib(params.namespace).delete(params.experiment))
    return True
