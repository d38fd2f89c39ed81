"""The RPC methods that work out changes to a notebook. They write nothing: the editor makes the change."""

from dataclasses import replace

from kale_ext.model.diagnostic import Fix
from kale_ext.model.document import Secret, StepOptions
from kale_ext.model.editing import Edit
from kale_ext.model.errors import UsageError
from kale_ext.notebook.edits.quick_fixes import edit_for
from kale_ext.notebook.edits.tag_edits import TagEdit, retag
from kale_ext.server.methods.common import FixParams, TagParams
from kale_ext.server.workspace import Workspace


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
        retries=params.retries,
    )
    pipeline = workspace.open(params)
    shown = pipeline.split() if params.suggest else pipeline
    wish = TagEdit(params.kind, params.name, params.prev, options, params.notebook_path)
    edit = retag(shown.content, shown.document, params.cell, wish)
    # Else the first tag would make all the other steps that the user sees vanish.
    proposal = shown.changes_from(pipeline.written)
    return replace(edit, tags=proposal.tags | edit.tags, settings=proposal.settings) if proposal else edit


def fix_problem(workspace: Workspace, params: FixParams) -> Edit:
    """The change that a diagnostic's `fix` stands for."""
    pipeline = workspace.open(params)
    fix = Fix(params.title, params.kind, params.cell, params.line, params.old, params.new)
    return edit_for(pipeline.written, pipeline.document, fix)
