"""Setting a cell's tags. Other tools' tags stay, and each `prev:` follows a renamed or removed step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from kale_ext.model.document import Cell, Document, StepOptions
from kale_ext.model.editing import Edit
from kale_ext.model.errors import UsageError
from kale_ext.notebook.normalize import Json
from kale_ext.notebook.references import path_of
from kale_ext.notebook.tags import parts_of, read_tags, tags_of

Kind = Literal["step", "imports", "functions", "parameters", "metrics", "skip", "none", "notebook"]

_ROLE_TAGS = {"parameters": "pipeline-parameters", "metrics": "pipeline-metrics"}
_NAMED = ("step", "notebook")
_NAMING = (*_NAMED, "block")
_IN_THE_FORM = ("prev", "limit", "image", "secret", "cache", "retry", "group")
_ALSO_OF_A_STEP = ("label", "annotation", "report")


@dataclass(frozen=True, slots=True)
class TagEdit:
    """All that the cell is to say. Only a step and a reference have more than a kind."""

    kind: Kind
    name: str = ""
    prev: Sequence[str] = ()
    options: StepOptions = field(default_factory=StepOptions)
    path: str = ""
    """Of the notebook that a reference stands for. If empty, the cell keeps the one that it has."""


def retag(content: Json, document: Document, cell_id: str, wish: TagEdit) -> Edit:
    """`document` is what `content` reads as."""
    document = replace(document, cells=tuple(document.own_cells()))
    cell = next((cell for cell in document.cells if cell.id == cell_id), None)
    if cell is None:
        raise UsageError(f"The notebook has no code cell '{cell_id}'.")
    before = {raw["id"]: tags_of(raw) for raw in content["cells"] if raw.get("cell_type") == "code"}
    path = path_of(next(raw for raw in content["cells"] if raw["id"] == cell_id))
    wanted = wish.path.strip() or path
    if wish.kind == "notebook" and not wanted:
        raise UsageError("A reference needs the path of its notebook.")
    own = _spelled(wish, before[cell_id])
    tags = before | {cell_id: [*own, *(tag for tag in before[cell_id] if _stays(tag, wish))]}

    old, new = cell.step if cell.tagged else None, wish.name.strip() if wish.kind in _NAMED else None
    others = {other.step for other in document.cells if other.tagged and other is not cell}
    title = f"Tag the cell as {new or wish.kind}" if wish.kind != "none" else "Clear the cell's tags"
    # A cell that was split off or pasted has the tag of the one above, and is to become a step of its own.
    starts = cell is next((other for other in document.cells if other.tagged and other.step == old), None)
    if old and new and old != new and starts and (new not in others or old not in others):
        title = f"Rename {old} to {new}" if new not in others else f"Merge {old} into {new}"
        tags = {key: [_renamed(tag, old, new) for tag in texts] for key, texts in tags.items()}
        tags = _with_prev_replaced(tags, document, old, [new])
    elif old and not new and old not in others:
        title = f"Remove the step {old}"
        tags = _with_prev_replaced(tags, document, old, _heirs(document, cell, wish))
    changed = {key: texts for key, texts in tags.items() if texts != before[key]}
    return Edit(title, changed, paths={cell_id: wanted} if wish.kind == "notebook" and wanted != path else {})


def _spelled(wish: TagEdit, present: list[str]) -> list[str]:
    """Raises UsageError for what would not read back as it was meant."""
    if wish.kind not in _NAMED:
        same = [tag for tag in present if read_tags([tag], None).role == wish.kind]
        return [] if wish.kind == "none" else same or [_ROLE_TAGS.get(wish.kind, wish.kind)]
    name, options = wish.name.strip(), wish.options
    if name in wish.prev:
        raise UsageError(f"Step '{name}' cannot run after itself.")
    if any(":" in resource for resource in options.limits):
        raise UsageError("The name of a resource cannot hold a colon.")
    texts = [
        f"{wish.kind}:{name}",
        *(f"prev:{step}" for step in dict.fromkeys(wish.prev)),
        *(f"limit:{resource}:{amount}" for resource, amount in options.limits.items()),
        *(f"secret:{secret.name}:{secret.key}:{secret.variable}" for secret in options.secrets),
        *([f"image:{options.image}"] if options.image else []),
        *([f"group:{options.group}"] if options.group else []),
        *([f"retry:{options.retries}"] if options.retries is not None else []),
        *([f"cache:{'enabled' if options.cache else 'disabled'}"] if options.cache is not None else []),
    ]
    read = read_tags(texts, None)
    for fault in (found for found in read.diagnostics if found.severity == "error"):
        raise UsageError(f"{fault.message} {fault.remedy}")
    if read.step != name:
        raise UsageError(
            f"'{name}' names a kind of cell, so it cannot name a step."
            if name
            else f"A {wish.kind} needs a name."
        )
    return texts


def _stays(tag: str, wish: TagEdit) -> bool:
    prefix, rest = parts_of(tag)
    if wish.kind == "skip":  # It overrules the others, which wait there for the cell's return.
        return read_tags([tag], None).role != "skip"
    if rest is None:
        return read_tags([tag], None).role is None
    return prefix not in (*_NAMING, *_IN_THE_FORM) and (wish.kind in _NAMED or prefix not in _ALSO_OF_A_STEP)


def _renamed(tag: str, old: str, new: str) -> str:
    prefix, rest = parts_of(tag)
    if prefix == "prev" and rest and rest.startswith(f"{old}/"):
        return f"prev:{new}{rest.removeprefix(old)}"
    kind = "notebook" if prefix == "notebook" else "step"
    return f"{kind}:{new}" if prefix in _NAMING and rest == old else tag


def _heirs(document: Document, removed: Cell, wish: TagEdit) -> list[str]:
    """What waited for a step waits for what that step waited for, and for the step that takes in its code."""
    above = [cell for cell in document.cells[: document.cells.index(removed)] if cell.role != "skip"]
    joined = [above[-1].step] if wish.kind in ("none", "skip") and above and above[-1].step else []
    awaited = (name for cell in document.cells if cell.step == removed.step for name in cell.prev)
    return list(dict.fromkeys([*joined, *awaited]))


def _with_prev_replaced(
    tags: dict[str, list[str]], document: Document, old: str, heirs: list[str]
) -> dict[str, list[str]]:
    replaced = dict(tags)
    for cell in document.cells:
        texts = tags[cell.id]
        if any(parts_of(tag) == ("prev", old) for tag in texts):
            step = read_tags(texts, None).step or cell.step
            there = {rest for prefix, rest in map(parts_of, texts) if prefix == "prev"}
            instead = [f"prev:{heir}" for heir in heirs if heir != step and heir not in there]
            groups = (instead if parts_of(tag) == ("prev", old) else [tag] for tag in texts)
            replaced[cell.id] = list(dict.fromkeys(tag for group in groups for tag in group))
    return replaced
