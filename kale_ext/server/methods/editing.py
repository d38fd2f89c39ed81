"""The RPC methods that work out changes to a notebook. They write nothing: the editor makes the change."""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from kale_ext.model.diagnostic import Fix
from kale_ext.model.document import Secret, StepOptions
from kale_ext.model.editing import Edit
from kale_ext.model.errors import UsageError
from kale_ext.notebook.edits.quick_fixes import edit_for
from kale_ext.notebook.edits.tag_edits import Kind, TagEdit, retag
from kale_ext.server.methods.common import (
    InspectParams,
    NotebookParams,
)
from kale_ext.server.workspace import Workspace


class TagParams(InspectParams):
    """What one cell is to be."""

    cell: str = Field(description="The cell's id.")
    kind: Kind = Field(description="What the cell is. With none, it joins the cell above.")
    name: str = Field("", description="The step's name. The parameters below are for a step too.")
    prev: list[str] = Field(default_factory=list, description="The steps that it runs after.")
    limits: list[list[str]] = Field(default_factory=list, description="Each a resource and an amount.")
    secrets: list[list[str]] = Field(default_factory=list, description="Each a name, a key and a variable.")
    image: str = Field("", description="The image of the step's pod.")
    group: str = Field("", description="Steps of one group share a process.")
    cache: bool | None = Field(None, description="Whether it may be cached. Null leaves that to the run.")
    cache_age: str = Field("", description="For how long a download or the like is reused, such as 1h.")
    retries: int | None = Field(None, description="How often it is tried again.")
    independent_effects: bool | None = Field(
        None, description="Whether its effects need not wait for the steps above. Null takes the default."
    )
    notebook_path: str = Field(
        "", description="The file to include. That kind takes a step's parameters too."
    )


class FixParams(NotebookParams):
    """A notebook, and the fields of a diagnostic's `fix`."""

    title: str = Field(description="What the change is called.")
    kind: Literal["tag", "name", "import", "setting"] = Field(description="What is changed.")
    cell: str | None = Field(None, description="The cell's id.")
    line: int | None = Field(None, description="The line that a name is on.")
    old: str = Field("", description="The text to remove.")
    new: str = Field("", description="The text to put in its place.")


def tag_cell(workspace: Workspace, params: TagParams) -> Edit:
    """The tags that make a cell what the parameters say. Proposed steps are kept with it."""
    if any(len(limit) != 2 for limit in params.limits) or any(len(secret) != 3 for secret in params.secrets):
        raise UsageError("A limit is a resource and an amount; a secret is a name, a key and a variable.")
    options = StepOptions(
        limits={resource.strip(): amount.strip() for resource, amount in params.limits},
        secrets=tuple(Secret(*map(str.strip, secret)) for secret in params.secrets),
        image=params.image.strip() or None,
        group=params.group.strip() or None,
        cache=params.cache,
        cache_age=params.cache_age.strip() or None,
        retries=params.retries,
        independent_effects=params.independent_effects,
    )
    pipeline = workspace.open(params)
    shown = pipeline.split() if params.suggest else pipeline
    wanted = TagEdit(params.kind, params.name, params.prev, options, params.notebook_path)
    edit = retag(shown.content, shown.document, params.cell, wanted)
    # The proposed tags are written too, or the first tag would make all the other steps on show vanish.
    proposal = shown.changes_from(pipeline.original_content)
    return replace(edit, tags=proposal.tags | edit.tags, settings=proposal.settings) if proposal else edit


def fix_problem(workspace: Workspace, params: FixParams) -> Edit:
    """The change that a diagnostic's `fix` stands for."""
    pipeline = workspace.open(params)
    fix = Fix(params.title, params.kind, params.cell, params.line, params.old, params.new)
    return edit_for(pipeline.original_content, pipeline.document, fix)
