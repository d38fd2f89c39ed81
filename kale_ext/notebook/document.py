"""Reads a notebook's JSON into a `Document`, whose cells each know their role and step."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from kale_ext.libraries.magics import only_restores
from kale_ext.model.diagnostic import Diagnostic, tag_fix
from kale_ext.model.document import Cell, Document, Reference, Role, StepOptions
from kale_ext.model.editing import CellSummary
from kale_ext.model.errors import UsageError
from kale_ext.notebook.normalize import Json
from kale_ext.notebook.references import (
    check_unnamed,
    path_of,
    read_reference,
    with_unique_names,
    with_untagged_placed,
)
from kale_ext.notebook.settings import Settings
from kale_ext.notebook.tags import Tags, read_tags, tags_of
from kale_ext.resources.amounts import read_amount
from kale_ext.resources.groups import GroupMember, agreed_texts
from kale_ext.resources.quantities import AmountError

_HEADING = re.compile(r"^#{1,6}[ \t]+(.+)$", re.MULTILINE)
_FENCED = re.compile(r"```.*?```", re.DOTALL)
_HTML_TAG = re.compile(r"<(?P<heading>h[1-6])\b[^<>]*>\s*|<[a-z][^<>]*>\s*|</\w+>", re.IGNORECASE)
_NO_OPTIONS = StepOptions()
# Cached, as the sidebar has the whole notebook read again after each edit.
_read_tags = lru_cache(maxsize=8192)(read_tags)


def read_document(
    content: Json,
    settings: Settings,
    own_modules: frozenset[str],
    faults: list[Diagnostic],
    imposed: StepOptions = _NO_OPTIONS,
) -> Document:
    """Read one normalized notebook, without the notebooks that it includes.

    `faults` are the problems already found in the settings. `imposed` are the options of the reference that
    includes this notebook, which overrule its defaults.
    """
    from_settings = read_tags(settings.steps_defaults, cell=None)
    diagnostics = [*faults, *from_settings.diagnostics]
    cells: list[Cell] = []
    options: dict[str, StepOptions] = {}
    references: list[Reference] = []
    role: Role = "preamble"
    step = heading = None
    handed_down: Tags | None = None
    for number, raw in enumerate(content["cells"], 1):
        source = raw["source"].replace("\r\n", "\n")  # As an editor would hand it to a kernel
        if raw.get("cell_type") == "markdown":
            heading = _last_heading(source) or heading
        if raw.get("cell_type") != "code":
            diagnostics += _check_text_cell(raw, number)
            continue
        tags = _read_tags(tuple(tags_of(raw)), raw["id"])
        diagnostics += tags.diagnostics
        if tags.role == "skip" or (not tags.role and only_restores(source)):
            cells.append(Cell(raw["id"], source, "skip", tagged=True))
            handed_down = tags.for_cells_below or handed_down
            continue
        if handed_down and not tags.role:
            own_options = tags.options.with_defaults_from(handed_down.options)
            own_prev = [*handed_down.prev, *tags.prev]
            tags = replace(handed_down, prev=own_prev, options=own_options, may_raise=tags.may_raise)
        handed_down = None
        if tags.role == "notebook":
            references.append(read_reference(raw, tags, diagnostics))
            cells.append(Cell(raw["id"], "", "notebook", tagged=True, prev=tuple(tags.prev)))
            role, step, heading = "notebook", None, None
            continue
        if tags.role:
            role, step = tags.role, tags.step
        elif path_of(raw):
            diagnostics += check_unnamed(raw)
        if step is None:
            diagnostics += _leftover_tags(tags, raw["id"])
        else:
            so_far = options.get(step, _NO_OPTIONS)
            options[step] = so_far if tags.options == _NO_OPTIONS else tags.options.with_defaults_from(so_far)
        prev = tuple(tags.prev) if step else ()
        cells.append(
            Cell(
                raw["id"], source, role, step, tags.role is not None, prev, heading, may_raise=tags.may_raise
            )
        )
        heading = None

    if references:
        references = list(with_unique_names(references, cells, diagnostics))
        cells = with_untagged_placed(cells, references, diagnostics)
        options = {cell.step: options.get(cell.step, _NO_OPTIONS) for cell in cells if cell.step}
    defaults = imposed.with_defaults_from(_default_options(settings, from_settings.options))
    options = {
        name: defaults if own is _NO_OPTIONS else own.with_defaults_from(defaults)
        for name, own in options.items()
    }
    diagnostics += _group_disagreements(options, cells)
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


def _check_text_cell(raw: Json, number: int) -> Iterator[Diagnostic]:
    """Report a Markdown or raw cell that is tagged as a step or a reference, neither of which it can be."""
    tags = _read_tags(tuple(tags_of(raw)), None)
    if tags.role in ("step", "notebook"):
        tag = f"{tags.role}:{tags.step}"
        message = f"'{tag}' is on cell {number}, which is a {raw['cell_type']} cell and does not run."
        remedy = "Make it a code cell, or remove the tag."
        if tags.role == "notebook":  # A whole notebook would be left out.
            yield Diagnostic("invalid-reference", "error", message, remedy)
        else:
            yield Diagnostic("leftover-tag", "warning", message, remedy)


def _last_heading(markdown: str) -> str | None:
    headings: list[str] = _HEADING.findall(_HTML_TAG.sub(_as_markdown, _FENCED.sub("", markdown)))
    return headings[-1] if headings else None


def _as_markdown(tag: re.Match[str]) -> str:
    """What stands for an HTML tag when headings are looked for."""
    return "\n# " if tag["heading"] else ""


def _default_options(settings: Settings, steps_defaults: StepOptions) -> StepOptions:
    """The options that the settings give to every step."""
    base = StepOptions(image=settings.base_image or None, cache=None if settings.enable_caching else False)
    return replace(steps_defaults.with_defaults_from(base), inherited_limits=tuple(steps_defaults.limits))


def cell_summaries(content: Json, document: Document, proposed: Container[str]) -> list[CellSummary]:
    """What the editor shows beside each code cell.

    `document` is what `content` reads as, and `proposed` has the ids of the cells whose tags are proposals.
    """
    raw = {cell["id"]: cell for cell in content["cells"]}
    views = []
    for cell in document.own_cells():
        texts = tuple(tags_of(raw[cell.id]))
        if cell.role == "skip":  # So that a form can bring it back as the step that it was
            texts = tuple(text for text in texts if _read_tags((text,), None).role != "skip")
        own = _read_tags(texts, cell.id)
        step = cell.step or (own.step if cell.role == "skip" else None)
        prev = tuple(own.prev) if step else ()
        options = own.options if step and own.options != _NO_OPTIONS else None
        is_proposed = cell.id in proposed
        path = path_of(raw[cell.id])
        views.append(CellSummary(cell.id, cell.role, step, cell.tagged, is_proposed, prev, options, path))
    return views


def _leftover_tags(tags: Tags, cell: str) -> Iterator[Diagnostic]:
    """Warnings for the tags that only a step can have, on a cell that is in no step."""
    for name in tags.prev:
        tag = f"prev:{name}"
        message = f"'{tag}' is on a cell that is in no step, so it is ignored."
        yield Diagnostic("leftover-tag", "warning", message, "Remove the tag.", cell, 1, tag_fix(cell, tag))
    if tags.options != _NO_OPTIONS:
        message = "This cell has a step's settings but is in no step, so they are ignored."
        yield Diagnostic("leftover-tag", "warning", message, "Remove the tag.", cell, 1)


def _group_disagreements(options: dict[str, StepOptions], cells: list[Cell]) -> Iterator[Diagnostic]:
    """Errors for steps of a group that differ in a text resource such as tmpdir: they share a process."""
    first_cells = {cell.step: cell.id for cell in reversed(cells)}
    setters: dict[tuple[str, str], GroupMember] = {}
    for step, own in options.items():
        if not own.group:
            continue
        for resource, text in _text_resources(own).items():
            member = GroupMember(step, {}, texts={resource: text})
            try:
                agreed_texts([setters.setdefault((own.group, resource), member), member])
            except UsageError as error:
                remedy = f"Give both the same {resource}, or take one out of the group '{own.group}'."
                yield Diagnostic("conflicting-tags", "error", str(error), remedy, first_cells[step], 1)


def _text_resources(options: StepOptions) -> dict[str, str]:
    """The limits whose value is a text, by resource."""
    texts = {}
    for name, text in options.limits.items():
        with suppress(AmountError):  # Reported with its tag
            amount = read_amount(name, text)
            if isinstance(amount.given, str):
                texts[amount.resource] = amount.given
    return texts
