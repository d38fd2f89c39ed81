"""The parameters and results of the RPC methods. The sidebar's types are generated from these."""

from typing import Any, Literal, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator

from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.document import Place
from kale_ext.model.editing import CellView, Display, Edit
from kale_ext.model.plan import Edge, Parameter, Step
from kale_ext.model.run import RunRecord
from kale_ext.notebook.edits.tag_edits import Kind
from kale_ext.server.methods.run_options import with_run_options

PATH_NAMES = AliasChoices("path", "source_notebook_path")
PATH_HELP = "The notebook's path, relative to the server root. Also accepted as source_notebook_path."


class Params(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class NotebookParams(Params):
    path: str | None = Field(None, min_length=1, validation_alias=PATH_NAMES, description=PATH_HELP)
    notebook: dict[str, Any] | None = Field(
        None, description="The notebook's JSON, used instead of the file."
    )
    notebook_metadata_overrides: dict[str, Any] | None = Field(
        None, description="Settings that replace those under kubeflow_notebook in the notebook's metadata."
    )

    @model_validator(mode="after")
    def _names_a_notebook(self) -> Self:
        if self.path is None and self.notebook is None:
            raise ValueError("give the notebook as 'path', as 'notebook', or as both")
        return self


class CompileParams(NotebookParams):
    directory: str | None = Field(None, description="Where to write, relative to the server root.")
    with_package: bool = Field(False, description="Whether the result is to hold the package's text.")


class InspectParams(NotebookParams):
    suggest: bool = Field(
        False, description="As it would be with tags proposed for cells that are in no step."
    )


class TagParams(InspectParams):
    cell: str = Field(description="The cell's id.")
    kind: Kind = Field(description="What the cell is. With none, it joins the cell above.")
    name: str = Field("", description="The step's. The parameters below are for a step too.")
    prev: list[str] = Field(default_factory=list, description="The steps that it runs after.")
    limits: list[list[str]] = Field(default_factory=list, description="Each a resource and an amount.")
    secrets: list[list[str]] = Field(default_factory=list, description="Each a name, a key and a variable.")
    image: str = Field("", description="For its pod.")
    group: str = Field("", description="Steps of one group share a process.")
    cache: bool | None = Field(None, description="Null leaves it to the run.")
    retries: int | None = Field(None, description="How often it is tried again.")
    notebook_path: str = Field("", description="For the kind notebook, which takes a step's parameters too.")


class FixParams(NotebookParams):
    """With the fields of a diagnostic's `fix`."""

    title: str = Field(description="What the change is called.")
    kind: Literal["tag", "name", "import", "setting"] = Field(description="What is changed.")
    cell: str | None = Field(None, description="The cell's id.")
    line: int | None = Field(None, description="The line that a name is on.")
    old: str = Field("", description="What goes.")
    new: str = Field("", description="What comes.")


class SplitParams(NotebookParams):
    output: str | None = Field(
        None, min_length=1, description="Where to write the tagged notebook, relative to the server root."
    )


class OverrideParams(NotebookParams):
    parameters: dict[str, Any] = Field(
        default_factory=dict,
        description="Values for the notebook's parameters: JSON, or text as it is typed.",
    )


@with_run_options("preview")
class PreviewParams(OverrideParams):
    pass


@with_run_options("run")
class StartParams(OverrideParams):
    pass


@with_run_options("verify")
class VerifyParams(NotebookParams):
    pass


class HistoryParams(Params):
    path: str = Field(min_length=1, validation_alias=PATH_NAMES, description=PATH_HELP)


class ListParams(HistoryParams):
    limit: int = Field(50, ge=1, description="The most runs to return.")
    trials: bool = Field(False, description="Whether the trials of sweeps are listed too.")


class CompareParams(HistoryParams):
    run_ids: list[str] = Field(
        default_factory=list, max_length=50, description="By default the last two runs."
    )


class CollectParams(HistoryParams):
    max_size: str | int = Field("5GB", description="What may stay in .kale: bytes, or a size such as 500MB.")
    dry_run: bool = Field(False, description="Only say what would be removed.")


class RunParams(HistoryParams):
    run_id: str = Field(pattern=r"^[A-Za-z0-9][\w.-]*$", max_length=200, description="The id of a run.")


class WatchParams(RunParams):
    revision: str | None = Field(None, description="The revision last seen. The reply waits for another one.")
    timeout: float = Field(25, ge=0, le=60, description="The most seconds to wait.")


class VariableParams(RunParams):
    step: str | None = Field(None, description="As they stood after this step; by default at the run's end.")


class LogParams(RunParams):
    step: str = Field(description="The name of a step.")
    limit: int = Field(100_000, ge=1, le=10_000_000, description="How much of each stream's end to return.")


class DisplayParams(RunParams):
    step: str = Field(description="The name of a step.")
    revision: str | None = Field(None, description="The revision last seen, to be spared the same again.")


class LoadingParams(RunParams):
    step: str = Field(description="The name of a step.")
    before: bool = Field(False, description="What the step began with, and not what it ended with.")
    trust: bool = Field(False, description="Also for a run that is not signed as this user's.")


class Result(BaseModel):
    # A field that the core adds must be declared here, or the sidebar's types would not know it.
    model_config = ConfigDict(extra="forbid")


class Analysis(Result):
    steps: list[Step]
    edges: list[Edge]
    diagnostics: list[Diagnostic]
    parameters: list[Parameter]
    metrics: dict[str, str] = Field(description="Each metric's name, then its variable.")
    places: dict[str, Place] = Field(description="By id, where each cell of a referenced notebook is from.")


class EngineInfo(Result):
    name: str
    title: str = Field(description="What a menu calls it.")
    options: list[str] = Field(description="Which it takes of the run options that not every engine takes.")


class Inspection(Analysis):
    cells: list[CellView]
    limits: dict[str, dict[str, str]] = Field(description="By step, with the notebook's defaults filled in.")
    sources: dict[str, str] = Field(description="As in a run record, to tell what has been edited since.")
    proposal: Edit | None = Field(description="What would make the notebook what this result shows.")
    suggested: bool
    engines: list[str] = Field(description="Those whose packages the server has.")
    engine_details: list[EngineInfo] = Field(description="Of every engine, installed or not.")


class Split(Analysis):
    tags: dict[str, list[str]] = Field(description="Each code cell's tags after the proposal, by cell id.")
    settings: dict[str, Any] = Field(description="What kubeflow_notebook holds after the proposal.")


class Package(Result):
    pipeline_package_path: str = Field(description="Relative to the server root.")
    script_path: str = Field(description="Relative to the server root.")
    script_content: str
    package_content: str | None = Field(description="Only if with_package asked for it.")
    pipeline_metadata: dict[str, Any]
    diagnostics: list[Diagnostic] = Field(default_factory=list, description="What a pod will lack.")
    files: list[str] = Field(default_factory=list, description="Those that the package carries.")


class RunState(Result):
    path: str = Field(description="The notebook that the run belongs to.")
    revision: str = Field(description="Changes whenever the record does.")
    run: RunRecord


class StepLog(Result):
    stdout: str
    stderr: str


class StepDisplays(Result):
    revision: str
    displays: list[Display] | None = Field(
        description="The last ones that fit. Null if the revision is the same."
    )
