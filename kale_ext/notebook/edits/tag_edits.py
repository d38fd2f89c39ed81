"""Sets a cell's tags. Other tools' tags stay, and each `prev:` follows a renamed or removed step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from kale_ext.model.document import Cell, Document, StepOptions
from kale_ext.model.editing import Edit
from kale_ext.model.errors import UsageError
from kale_ext.notebook.normalize import Json
from kale_ext.notebook.references import path_of
from kale_ext.notebook.tags import read_tags, split_tag, tags_of

Kind = Literal["step", "imports", "functions", "parameters", "metrics", "skip", "none", "notebook"]

_ROLE_TAGS = {"parameters": "pipeline-parameters", "metrics": "pipeline-metrics"}
_KINDS_WITH_NAME = ("step", "notebook")
_NAMING_PREFIXES = (*_KINDS_WITH_NAME, "block")
_FORM_PREFIXES = ("prev", "limit", "image", "secret", "cache", "retry", "group", "effects")
"""The tags that the sidebar's form has fields for, and that an edit therefore replaces."""
_OTHER_STEP_PREFIXES = ("label", "annotation", "report")
"""A step's tags that the form does not show. They stay for as long as the cell starts a step."""


@dataclass(frozen=True, slots=True)
class TagEdit:
    """All that a cell's tags are to say, as filled in the sidebar's form.

    Only a step and a reference have more than a kind. With the kind "none", the cell joins the one above.
    """

    kind: Kind
    name: str = ""
    prev: Sequence[str] = ()
    options: StepOptions = field(default_factory=StepOptions)
    path: str = ""
    """The path of the notebook that a reference includes. If empty, the cell keeps the path that it has."""


def retag(content: Json, document: Document, cell_id: str, tag_edit: TagEdit) -> Edit:
    """The edit that gives a cell the requested tags, and updates the other cells that name its step.

    `document` is what `content` reads as. Raises UsageError for an edit that cannot be written as tags.
    """
    document = replace(document, cells=tuple(document.own_cells()))
    cell = next((cell for cell in document.cells if cell.id == cell_id), None)
    if cell is None:
        raise UsageError(f"The notebook has no code cell '{cell_id}'.")
    before = {raw["id"]: tags_of(raw) for raw in content["cells"] if raw.get("cell_type") == "code"}
    path = path_of(next(raw for raw in content["cells"] if raw["id"] == cell_id))
    new_path = tag_edit.path.strip() or path
    if tag_edit.kind == "notebook" and not new_path:
        raise UsageError("A reference needs the path of its notebook.")
    own = _tags_for(tag_edit, before[cell_id])
    tags = before | {cell_id: [*own, *(tag for tag in before[cell_id] if _is_kept(tag, tag_edit))]}

    old = cell.step if cell.tagged else None
    new = tag_edit.name.strip() if tag_edit.kind in _KINDS_WITH_NAME else None
    others = {other.step for other in document.cells if other.tagged and other is not cell}
    title = f"Tag the cell as {new or tag_edit.kind}" if tag_edit.kind != "none" else "Clear the cell's tags"
    # A cell that was split off or pasted has the tag of the one above, and is to become a step of its own.
    starts = cell is next((other for other in document.cells if other.tagged and other.step == old), None)
    if old and new and old != new and starts and (new not in others or old not in others):
        title = f"Rename {old} to {new}" if new not in others else f"Merge {old} into {new}"
        tags = {key: [_renamed(tag, old, new) for tag in texts] for key, texts in tags.items()}
        tags = _with_prev_replaced(tags, document, old, [new])
    elif old and not new and old not in others:
        title = f"Remove the step {old}"
        tags = _with_prev_replaced(tags, document, old, _replacements_for(document, cell, tag_edit))
    changed = {key: texts for key, texts in tags.items() if texts != before[key]}
    paths = {cell_id: new_path} if tag_edit.kind == "notebook" and new_path != path else {}
    return Edit(title, changed, paths=paths)


def _tags_for(tag_edit: TagEdit, present: list[str]) -> list[str]:
    """The tags that say what is requested. Raises UsageError if they would not read back as meant."""
    if tag_edit.kind == "none":
        return []
    if tag_edit.kind not in _KINDS_WITH_NAME:
        same = [tag for tag in present if read_tags([tag], None).role == tag_edit.kind]
        return same or [_ROLE_TAGS.get(tag_edit.kind, tag_edit.kind)]
    name = tag_edit.name.strip()
    options = tag_edit.options
    if name in tag_edit.prev:
        raise UsageError(f"Step '{name}' cannot run after itself.")
    if any(":" in resource for resource in options.limits):
        raise UsageError("The name of a resource cannot hold a colon.")
    texts = [
        f"{tag_edit.kind}:{name}",
        *(f"prev:{step}" for step in dict.fromkeys(tag_edit.prev)),
        *(f"limit:{resource}:{amount}" for resource, amount in options.limits.items()),
        *(f"secret:{secret.name}:{secret.key}:{secret.variable}" for secret in options.secrets),
    ]
    if options.image:
        texts.append(f"image:{options.image}")
    if options.group:
        texts.append(f"group:{options.group}")
    if options.retries is not None:
        texts.append(f"retry:{options.retries}")
    if options.cache_age and options.cache is not False:
        texts.append(f"cache:{options.cache_age}")
    elif options.cache is not None:
        texts.append("cache:enabled" if options.cache else "cache:disabled")
    if options.independent_effects is not None:
        texts.append("effects:independent" if options.independent_effects else "effects:ordered")
    read = read_tags(texts, None)
    if errors := [found for found in read.diagnostics if found.severity == "error"]:
        raise UsageError(f"{errors[0].message} {errors[0].remedy}")
    if not name:
        raise UsageError(f"A {tag_edit.kind} needs a name.")
    if read.step != name:
        raise UsageError(f"'{name}' names a kind of cell, so it cannot name a step.")
    return texts


def _is_kept(tag: str, tag_edit: TagEdit) -> bool:
    """Whether one of the cell's present tags stays beside the requested ones."""
    prefix, rest = split_tag(tag)
    if tag_edit.kind == "skip":  # `skip` overrules the other tags, which stay for when it is removed.
        return read_tags([tag], None).role != "skip"
    if rest is None:
        return read_tags([tag], None).role is None
    if prefix in _NAMING_PREFIXES or prefix in _FORM_PREFIXES:
        return False
    return tag_edit.kind in _KINDS_WITH_NAME or prefix not in _OTHER_STEP_PREFIXES


def _renamed(tag: str, old: str, new: str) -> str:
    """The tag with the step `old` renamed, if it names that step or waits for a step within it."""
    prefix, rest = split_tag(tag)
    if prefix == "prev" and rest and rest.startswith(f"{old}/"):
        return f"prev:{new}{rest.removeprefix(old)}"
    kind = "notebook" if prefix == "notebook" else "step"
    return f"{kind}:{new}" if prefix in _NAMING_PREFIXES and rest == old else tag


def _replacements_for(document: Document, removed: Cell, tag_edit: TagEdit) -> list[str]:
    """The steps to wait for in place of a removed one.

    Those are the step that takes in its code, if one does, and all that the removed step waited for.
    """
    above = [cell for cell in document.cells[: document.cells.index(removed)] if cell.role != "skip"]
    joined = [above[-1].step] if tag_edit.kind in ("none", "skip") and above and above[-1].step else []
    awaited = (name for cell in document.cells if cell.step == removed.step for name in cell.prev)
    return list(dict.fromkeys([*joined, *awaited]))


def _with_prev_replaced(
    tags: dict[str, list[str]], document: Document, old: str, replacements: list[str]
) -> dict[str, list[str]]:
    """Each cell's tags, with `prev:OLD` replaced by a `prev:` for each of `replacements`."""
    replaced = dict(tags)
    for cell in document.cells:
        texts = tags[cell.id]
        if any(split_tag(tag) == ("prev", old) for tag in texts):
            step = read_tags(texts, None).step or cell.step
            there = {rest for prefix, rest in map(split_tag, texts) if prefix == "prev"}
            instead = [f"prev:{name}" for name in replacements if name != step and name not in there]
            groups = (instead if split_tag(tag) == ("prev", old) else [tag] for tag in texts)
            replaced[cell.id] = list(dict.fromkeys(tag for group in groups for tag in group))
    return replaced
