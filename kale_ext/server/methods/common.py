"""The parameters, results and checks that the methods of more than one feature share."""

from pathlib import Path
from typing import Any, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator

from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.document import Place
from kale_ext.model.plan import Edge, Parameter, Step
from kale_ext.runs import history
from kale_ext.server.workspace import Workspace
from kale_ext.store.project import ProjectStore

PATH_NAMES = AliasChoices("path", "source_notebook_path")
PATH_HELP = "The notebook's path, relative to the server root. Also accepted as source_notebook_path."
FORCE_HELP = "Whether a file of another kind, or other work, may be replaced."
ID_PATTERN = r"^[A-Za-z0-9][\w.-]*$"
"""What the id of a run or a sweep looks like. No such id is a path."""


class Params(BaseModel):
    """The base of every method's parameters. Unknown names are refused, and no value is converted."""

    model_config = ConfigDict(extra="forbid", strict=True)


class NotebookParams(Params):
    """A notebook, given as a path, as its JSON, or as both."""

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


class InspectParams(NotebookParams):
    """A notebook as the editor shows it, perhaps with proposed tags."""

    suggest: bool = Field(False, description="Whether to propose tags for the cells that are in no step.")


class OverrideParams(NotebookParams):
    """A notebook, and values for its parameters."""

    parameters: dict[str, Any] = Field(
        default_factory=dict,
        description="Values for the notebook's parameters: JSON, or text as it is typed.",
    )


class HistoryParams(Params):
    """A notebook whose stored runs or sweeps are wanted. The file itself is not read."""

    path: str = Field(min_length=1, validation_alias=PATH_NAMES, description=PATH_HELP)


class SomeRunParams(HistoryParams):
    """One of a notebook's runs, by default the latest."""

    run_id: str | None = Field(None, max_length=200, description="A run's id. By default the latest run.")


class Result(BaseModel):
    """The base of the results that are not records of `kale_ext.model`."""

    # A field that the core adds must be declared here, or the sidebar's types would not know it.
    model_config = ConfigDict(extra="forbid")


class Analysis(Result):
    """What analysis finds in a notebook."""

    steps: list[Step]
    edges: list[Edge]
    diagnostics: list[Diagnostic]
    parameters: list[Parameter]
    metrics: dict[str, str] = Field(description="Each metric's name, then its variable.")
    places: dict[str, Place] = Field(description="By id, where each cell of a referenced notebook is from.")
    effect_edges: list[Edge] = Field(description="The further edges that pods need for outside effects.")


def locate_run(workspace: Workspace, params: SomeRunParams) -> tuple[Path, str]:
    """The notebook's path and the run's id. Raises if a link among the run's files leads out of the root."""
    notebook = workspace.locate_with_runs(params.path)
    run = history.find_run(notebook, params.run_id).id
    workspace.root.check_links(ProjectStore(notebook).run_folder(run))
    return notebook, run
