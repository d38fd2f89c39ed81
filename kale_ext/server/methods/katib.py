"""The RPC methods that talk to Katib, as the user who runs the Jupyter server."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from pydantic import AliasChoices, Field

from kale_ext.katib.models import KatibExperiment, KatibSubmission
from kale_ext.kubeflow.client.client import Cluster
from kale_ext.model.errors import UsageError
from kale_ext.model.sweep import Point, SweepRecord, Table
from kale_ext.server.methods.common import NotebookParams, Params, Result
from kale_ext.server.methods.kubeflow import (
    ServerParams,
    SubmissionParams,
    submission_parts,
    with_relative_paths,
)
from kale_ext.server.methods.sweeps import TrialTable
from kale_ext.server.workspace import Workspace
from kale_ext.sweeps.tables import csv_of, series, trial_table

if TYPE_CHECKING:
    from kale_ext.katib.client import Katib

_NAMESPACE_HELP = "By default the one that Kubeflow is configured with, else the context's or this pod's."


class KatibParams(Params):
    namespace: str | None = Field(None, description=_NAMESPACE_HELP)


class KatibExperimentParams(KatibParams):
    experiment: str = Field(
        validation_alias=AliasChoices("experiment", "experimentName"), description="The Experiment's name."
    )


class KatibTrialParams(KatibParams):
    trial: str = Field(validation_alias=AliasChoices("trial", "trialName"), description="The Trial's name.")
    experiment: str | None = Field(None, description="If given, the Trial must belong to this Experiment.")


class SubmitKatibParams(SubmissionParams):
    namespace: str | None = Field(None, description=_NAMESPACE_HELP)
    name: str | None = Field(None, description="The Experiment's name; by default made from the pipeline's.")
    parameters: dict[str, Any] = Field(
        default_factory=dict, description="Values for all trials, of parameters that are not swept."
    )
    seed: int | None = Field(None, description="Makes the search repeatable.")


class KatibVersionParams(ServerParams):
    pipeline_id: str = Field(min_length=1, description="The id that upload_pipeline gave.")
    version_id: str = Field(min_length=1, description="The id that upload_pipeline gave.")
    output_path: str | None = Field(None, description="Not used: no file is written.")
    namespace: str | None = Field(None, description=_NAMESPACE_HELP)


class KatibSweep(Result):
    sweep: SweepRecord
    table: Table
    csv: str


class KatibSeries(Result):
    table: Table
    csv: str
    points: list[Point] = Field(description="Every observation, also those of one second.")


def _katib(namespace: str | None) -> "Katib":
    from kale_ext.katib.client import Katib

    return Katib(namespace)


async def submit_katib(workspace: Workspace, params: SubmitKatibParams) -> KatibSubmission:
    """Compile, upload, and start a Katib Experiment whose trials run that version."""

    def work() -> KatibSubmission:
        from kale_ext.katib.submit import ExperimentDraft

        root = workspace.root
        pipeline = workspace.open(params)
        cluster, compile_package = submission_parts(root, pipeline, params)
        draft = ExperimentDraft(
            pipeline,
            params.parameters,
            name=params.name,
            seed=params.seed,
            service_account=params.service_account,
        )
        done = draft.submit(_katib(params.namespace), cluster, compile_package, params.version_name)
        return replace(done, pipeline=with_relative_paths(root, done.pipeline))

    return await workspace.in_slow_thread(work)


async def create_katib_experiment(workspace: Workspace, params: KatibVersionParams) -> KatibExperiment:
    """Start a Katib Experiment whose trials run a version of the notebook that is uploaded already."""

    def work() -> KatibExperiment:
        from kale_ext.katib.submit import ExperimentDraft

        if not params.path:
            raise UsageError("Give the notebook as 'path': the types of its parameters are needed.")
        named = NotebookParams(
            path=params.path, notebook=None, notebook_metadata_overrides=params.pipeline_metadata
        )
        pipeline = workspace.open(named)
        cluster = Cluster(pipeline.settings, root=workspace.root.folder)
        return ExperimentDraft(pipeline).start(
            _katib(params.namespace), cluster, params.pipeline_id, params.version_id
        )

    return await workspace.in_slow_thread(work)


async def list_katib_experiments(workspace: Workspace, params: KatibParams) -> list[KatibExperiment]:
    """The Experiments in the namespace, newest first."""
    return await workspace.in_slow_thread(lambda: _katib(params.namespace).experiments())


async def get_katib_sweep(workspace: Workspace, params: KatibExperimentParams) -> KatibSweep:
    """An Experiment with its trials, and the trial table."""
    sweep = await workspace.in_slow_thread(lambda: _katib(params.namespace).sweep(params.experiment))
    table = trial_table(sweep)
    return KatibSweep(sweep=sweep, table=table, csv=csv_of(table))


async def get_katib_series(workspace: Workspace, params: KatibTrialParams) -> KatibSeries:
    """A Trial's metrics over time, from Katib's DB manager."""
    points, objective = await workspace.in_slow_thread(
        lambda: _katib(params.namespace).observations(params.trial, params.experiment)
    )
    table = series(points, objective)
    return KatibSeries(table=table, csv=csv_of(table), points=points)


async def get_katib_points(workspace: Workspace, params: KatibTrialParams) -> TrialTable:
    """Every point of a Trial, with its index."""
    table = await workspace.in_slow_thread(
        lambda: _katib(params.namespace).all_points(params.trial, params.experiment)
    )
    return TrialTable(table=table, csv=csv_of(table))


async def stop_katib_experiment(workspace: Workspace, params: KatibExperimentParams) -> bool:
    """Let the running trials end, and start no more. False if it had ended already."""
    return await workspace.in_slow_thread(lambda: _katib(params.namespace).stop(params.experiment))


async def delete_katib_experiment(workspace: Workspace, params: KatibExperimentParams) -> Literal[True]:
    """Delete an Experiment with its trials. Those that are running stop their runs."""
    await workspace.in_slow_thread(lambda: _katib(params.namespace).delete(params.experiment))
    return True
