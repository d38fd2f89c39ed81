"""The parameters and results of the RPC methods that talk to Katib."""

from typing import Any

from pydantic import AliasChoices, Field

from kale_ext.model.sweep import SweepRecord, Table
from kale_ext.server.methods.common import NotebookParams, Params, Result
from kale_ext.server.methods.kubeflow_messages import ServerParams

_NAMESPACE = "By default the one that Kubeflow is configured with, else the context's or this pod's."


class KatibParams(Params):
    namespace: str | None = Field(None, description=_NAMESPACE)


class KatibExperimentParams(KatibParams):
    experiment: str = Field(
        validation_alias=AliasChoices("experiment", "experimentName"), description="The Experiment's name."
    )


class KatibTrialParams(KatibParams):
    trial: str = Field(validation_alias=AliasChoices("trial", "trialName"), description="The Trial's name.")
    experiment: str | None = Field(None, description="If given, the Trial must belong to this Experiment.")


class SubmitKatibParams(NotebookParams):
    namespace: str | None = Field(None, description=_NAMESPACE)
    name: str | None = Field(None, description="The Experiment's. By default the pipeline's, with a suffix.")
    parameters: dict[str, Any] = Field(
        default_factory=dict, description="Values for all trials, of parameters that are not swept."
    )
    seed: int | None = Field(None, description="Makes the search repeatable.")


class KatibVersionParams(ServerParams):
    pipeline_id: str = Field(min_length=1, description="As upload_pipeline gave it.")
    version_id: str = Field(min_length=1, description="As upload_pipeline gave it.")
    output_path: str | None = Field(None, description="Not used: no file is written.")
    namespace: str | None = Field(None, description=_NAMESPACE)


class KatibSweep(Result):
    sweep: SweepRecord
    table: Table
    csv: str


class KatibSeries(Result):
    table: Table
    csv: str
