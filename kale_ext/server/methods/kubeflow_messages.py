"""The parameters and results of the RPC methods that talk to Kubeflow Pipelines."""

from typing import Any, Literal

from pydantic import Field

from kale_ext.server.methods.common import PATH_HELP, PATH_NAMES, NotebookParams, Params, Result


class ServerParams(Params):
    """The notebook is optional, as only its settings matter."""

    path: str | None = Field(None, min_length=1, validation_alias=PATH_NAMES, description=PATH_HELP)
    pipeline_metadata: dict[str, Any] | None = Field(
        None, description="Settings, such as kfp_host and experiment_name. They replace the notebook's."
    )


class ExperimentParams(ServerParams):
    experiment_name: str = Field(min_length=1, description="The experiment's name.")


class NewExperimentParams(ExperimentParams):
    raise_if_exists: bool = Field(False, description="Whether a name that is taken is an error.")


class UploadParams(ServerParams):
    pipeline_package_path: str = Field(min_length=1, description="As compile gave it.")


class VersionParams(ServerParams):
    pipeline_id: str = Field(min_length=1, description="As upload_pipeline gave it.")
    version_id: str = Field(min_length=1, description="As upload_pipeline gave it.")
    pipeline_package_path: str | None = Field(None, description="Not used: the uploaded version runs.")


class SubmitParams(NotebookParams):
    parameters: dict[str, Any] = Field(
        default_factory=dict,
        description="Values for the notebook's parameters: JSON, or text as it is typed.",
    )
    run: bool = Field(True, description="False only uploads.")
    cron: str | None = Field(None, description="Make a schedule in place of a run, as in '0 3 * * *'.")
    every: str | int | None = Field(None, description="The same by interval: seconds, or as in 30m or 6h.")
    max_concurrency: int = Field(1, description="The most runs of the schedule at a time, from 1 to 10.")
    run_name: str | None = Field(None, description="For the run or the schedule.")
    version_name: str | None = Field(None, description="By default the pipeline's name and the time.")
    service_account: str | None = Field(None, description="The Kubernetes account that the pods run as.")


class ClusterRunsParams(ServerParams):
    limit: int = Field(20, ge=1, le=1000, description="The most runs to return.")


class ClusterRunParams(ServerParams):
    run_id: str = Field(description="The id of a run on the server.")


class ScheduleParams(ServerParams):
    schedule_id: str = Field(description="The id of a recurring run.")
    change: Literal["enable", "disable", "delete"] = Field(description="What to do with it.")


class UploadedPipeline(Result):
    pipelineid: str
    versionid: str
    name: str
    link: str


class Uploaded(Result):
    pipeline: UploadedPipeline
