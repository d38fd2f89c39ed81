"""From a notebook's JSON to cells that each know their role and step."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from kale_ext.model.diagnostic import Diagnostic, tag_fix
from kale_ext.model.document import Cell, Document, Reference, Role, StepOptions
from kale_ext.model.editing import CellView
from kale_ext.model.errors import UsageError
from kale_ext.notebook.normalize import Json
from kale_ext.notebook.references import (
    check_unnamed,
    path_of,
    read_reference,
    with_strays_placed,
    with_unique_names,
)
from kale_ext.notebook.settings import Settings
from kale_ext.notebook.tags import Tags, read_tags, tags_of
from kale_ext.resources.amounts import read_amount
from kale_ext.resources.groups import Member, agreed_texts
from kale_ext.resources.quantities import AmountError

_HEADING = re.compile(r"^#{1,6}[ \t]+(.+)$", re.MULTILINE)
_FENCED = re.compile(r"```.*?```", re.DOTALL)
_NONE = StepOptions()
# The sidebar asks again after each edit.
_read_tags = lru_cache(maxsize=8192)(read_tags)


def read_document(
    content: Json,
    settings: Settings,
    own_modules: frozenset[str],
    faults: list[Diagnostic],
    imposed: StepOptions = _NONE,
) -> Document:
    """One file alone. `faults` are those found in the settings; `imposed` overrules its defaults."""
    from_settings = read_tags(settings.steps_defaults, cell=None)
    diagnostics = [*faults, *from_settings.diagnostics]
    cells: list[Cell] = []
    options: dict[str, StepOptions] = {}
    references: list[Reference] = []
    role: Role = "preamble"
    step = heading = None
    for raw in content["cells"]:
        source = raw["source"].replace("\r\n", "\n")  # As an editor would hand it to a kernel
        if raw.get("cell_type") == "markdown":
            heading = [heading, *_HEADING.findall(_FENCED.sub("", source))][-1]
        if raw.get("cell_type") != "code":
            continue
        tags = _read_tags(tuple(tags_of(raw)), raw["id"])
        diagnostics += tags.diagnostics
        if tags.role == "skip":
            cells.append(Cell(raw["id"], source, "skip", tagged=True))
            continue
        if tags.role == "notebook":
            references.append(read_reference(raw, tags, diagnostics))
            cells.append(Cell(raw["id"], "", "notebook", None, True, tuple(tags.prev)))
            role, step, heading = "notebook", None, None
            continue
        if tags.role:
            role, step = tags.role, tags.step
        elif path_of(raw):
            diagnostics += check_unnamed(raw)
        if step is None:
            diagnostics += _leftovers(tags, raw["id"])
        else:
            options[step] = (
                tags.options.over(options.get(step, _NONE))
                if tags.options != _NONE
                else options.get(step, _NONE)
            )
        prev = tuple(tags.prev) if step else ()
        cells.append(Cell(raw["id"], source, role, step, tags.role is not None, prev, heading))
        heading = None

    if references:
        references = list(with_unique_names(references, cells, diagnostics))
        cells = with_strays_placed(cells, references, diagnostics)
        options = {cell.step: options.get(cell.step, _NONE) for cell in cells if cell.step}
    base = StepOptions(image=settings.base_image or None, cache=None if settings.enable_caching else False)
    defaults = replace(from_settings.options.over(base), inherited_limits=tuple(from_settings.options.limits))
    defaults = imposed.over(defaults)
    options = {name: defaults if own is _NONE else own.over(defaults) for name, own in options.items()}
    diagnostics += _disagreements(options, cells)
    return Document(
        cells=tuple(cells),
        options=options,
        defaults=defaults,
        diagnostics=tuple(diagnostics),
        own_modules=own_modules,
        ordered_random=settings.ordered_random,
        metrics=tuple(settings.metrics),
        references=tuple(references),
    )


def cell_views(content: Json, document: Document, proposed: Container[str]) -> list[CellView]:
    """`document` is what `content` reads as."""
    raw, views = {cell["id"]: cell for cell in content["cells"]}, []
    for cell in document.own_cells():
        texts = tuple(tags_of(raw[cell.id]))
        if cell.role == "skip":  # So that a form can bring it back as the step that it was
            texts = tuple(text for text in texts if _read_tags((text,), None).role != "skip")
        own = _read_tags(texts, cell.id)
        step = cell.step or (own.step if cell.role == "skip" else None)
        prev, options = (
            (tuple(own.prev), own.options if own.options != _NONE else None) if step else ((), None)
        )
        is_proposed, path = cell.id in proposed, path_of(raw[cell.id])
        views.append(CellView(cell.id, cell.role, step, cell.tagged, is_proposed, prev, options, path))
    return views


def _leftovers(tags: Tags, cell: str) -> Iterator[Diagnostic]:
    for tag in (f"prev:{name}" for name in tags.prev):
        message = f"'{tag}' is on a cell that is in no step, so it is ignored."
        yield Diagnostic("leftover-tag", "warning", message, "Remove the tag.", cell, 1, tag_fix(cell, tag))
    if tags.options != _NONE:
        message = "This cell has a step's settings but is in no step, so they are ignored."
        yield Diagnostic("leftover-tag", "warning", message, "Remove the tag.", cell, 1)


def _disagreements(options: dict[str, StepOptions], cells: list[Cell]) -> Iterator[Diagnostic]:
    """The steps of a group have one process, and so one value for a resource such as tmpdir."""
    first_cells = {cell.step: cell.id for cell in reversed(cells)}
    setters: dict[tuple[str, str], Member] = {}
    for step, own in options.items():
        for resource, text in _texts(own).items() if own.group else ():
            member = Member(step, {}, texts={resource: text})
            try:
                agreed_texts([setters.setdefault((own.group or "", resource), member), member])
            except UsageError as error:
                remedy = f"Give both the same {resource}, or take one out of the group '{own.group}'."
                yield Diagnostic("conflicting-tags", "error", str(error), remedy, first_cells[step], 1)


def _texts(options: StepOptions) -> dict[str, str]:
    texts = {}
    for name, text in options.limits.items():
        with suppress(AmountError):  # Reported with its tag
            if isinstance((amount := read_amount(name, text)).given, str):
                texts[amount.resource] = amount.given
    return texts


def modules_in(folder: Path) -> frozenset[str]:
    """The top-level names that `import` could find in a folder."""
    try:
        entries = list(folder.iterdir())
    except OSError:
        return frozenset()
    return frozenset(e.stem for e in entries if e.stem.isidentifier() and _holds_python(e))


def _holds_python(entry: Path) -> bool:
    try:
        return entry.suffix == ".py" or (entry.is_dir() and any(entry.glob("*.py")))
    except OSError:
        return False
