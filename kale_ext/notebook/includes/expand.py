"""Puts the cells of each referenced notebook in the place of its `notebook:` cell."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.document import Document, Place, Proposal, Reference, StepOptions
from kale_ext.model.errors import KaleError, UnreadableNotebookError
from kale_ext.notebook.document import read_document
from kale_ext.notebook.edits.apply_proposal import with_proposal
from kale_ext.notebook.file_formats import read_notebook
from kale_ext.notebook.includes.path_checks import Confine, left_behind
from kale_ext.notebook.limits import MAX_BYTES, MAX_CELLS, MAX_CODE_CHARACTERS
from kale_ext.notebook.normalize import Json, without_outputs
from kale_ext.notebook.settings import METADATA_KEY, read_settings

MAX_LEVELS = 8
MAX_REFERENCES = 200
_SETTINGS_THAT_COUNT = (METADATA_KEY, "base_image", "enable_caching", "steps_defaults", "metrics")
_PROPOSED = (
    "{} has no step tags, so its steps are proposed from its headings and data flow.",
    "To keep and edit them, write them as tags: kale-ext split {0} -o {0}",
)


class _RefusedError(Exception):
    def __init__(self, code: str, message: str, remedy: str) -> None:
        self.code, self.message, self.remedy = code, message, remedy


@dataclass(slots=True)
class Composer:
    """For one reading of the notebook at `root`."""

    root: Path
    propose: Callable[[Document], Proposal]
    confine: Confine
    _references: int = 0
    _cells: int = 0
    _characters: int = 0
    _contents: dict[Path, Json] = field(default_factory=dict)
    """One file may be referred to many times."""

    def expand(self, document: Document, chain: tuple[Path, ...] = ()) -> Document:
        """`chain` leads from the root to the notebook that `document` was read from."""
        chain = chain or (self.root,)
        for reference in document.references:
            if not reference.broken:
                document = self._with_notebook(document, reference, chain)
        return document

    def _with_notebook(self, document: Document, reference: Reference, chain: tuple[Path, ...]) -> Document:
        try:
            path, content = self._open(reference, chain)
        except _RefusedError as why:
            fault = Diagnostic(why.code, "error", why.message, why.remedy, reference.cell, 1)
            references = (replace(r, broken=True) if r is reference else r for r in document.references)
            return replace(document, diagnostics=(*document.diagnostics, fault), references=(*references,))
        name = self._name_of(path)
        child = self._read(content, reference, (*chain, path))
        if not any(cell.step for cell in child.cells) and (proposal := self.propose(child)).tags:
            child = self._read(with_proposal(content, proposal), reference, (*chain, path))
            message, remedy = (text.format(name) for text in _PROPOSED)
            note = Diagnostic("proposed-steps", "note", message, remedy, reference.cell, 1)
            document = replace(document, diagnostics=(*document.diagnostics, note))
        numbers = {cell["id"]: number for number, cell in enumerate(content["cells"], 1)}
        places = {cell.id: Place(name, cell.id, numbers[cell.id], "") for cell in child.own_cells()}
        return _graft(document, reference, replace(child, places=child.places | places), name)

    def _read(self, content: Json, reference: Reference, chain: tuple[Path, ...]) -> Document:
        settings, faults = read_settings(content["metadata"], {}, reference.name)
        faults = [fault for fault in faults if not fault.fix or fault.fix.old in _SETTINGS_THAT_COUNT]
        child = read_document(content, settings, frozenset(), faults, replace(reference.options, group=None))
        missed = left_behind(child.cells, chain[-1].parent, self.root.parent, self.confine)
        return self.expand(replace(child, diagnostics=(*child.diagnostics, *missed)), chain)

    def _open(self, reference: Reference, chain: tuple[Path, ...]) -> tuple[Path, Json]:
        path = Path(os.path.normpath(chain[-1].parent / reference.path))
        remedy = f"Set this cell's notebook_path to a Python notebook, relative to {chain[-1].name}."
        try:
            self.confine(path)
        except KaleError as error:
            raise _RefusedError("invalid-reference", str(error), "Move that notebook inside it.") from None
        # Opening a pipe or a device might never return.
        if not os.path.isfile(path):
            fault = "is not a file" if os.path.exists(path) else "does not exist"
            message = f"'notebook:{reference.name}' refers to {reference.path!r}, which {fault}."
            raise _RefusedError("unreadable-reference", message, remedy)
        for start, above in enumerate(chain):
            if os.path.realpath(above) == os.path.realpath(path):
                cycle = " -> ".join(map(self._name_of, (*chain[start:], path)))
                message = f"'notebook:{reference.name}' makes a notebook hold itself, in a cycle: {cycle}."
                raise _RefusedError("cyclic-reference", message, "Remove one of these references.")
        self._references += 1
        try:
            self._check_limits(len(chain), path.stat().st_size)
            content = self._contents.get(path) or without_outputs(read_notebook(path))
        except (UnreadableNotebookError, OSError) as error:
            raise _RefusedError("unreadable-reference", str(error), remedy) from None
        self._contents[path] = content
        self._cells += len(content["cells"])
        self._characters += sum(len(c["source"]) for c in content["cells"] if c["cell_type"] == "code")
        self._check_limits(len(chain), 0)
        return path, content

    def _check_limits(self, level: int, size: int) -> None:
        fewer = "Refer to fewer notebooks, or make several pipelines of them."
        for amount, most, what, remedy in (
            (level, MAX_LEVELS, "levels of references", "Refer to the inner notebooks from further out."),
            (self._references, MAX_REFERENCES, "references", fewer),
            (self._cells, MAX_CELLS, "referenced cells", fewer),
            (self._characters, MAX_CODE_CHARACTERS, "characters of referenced code", fewer),
            (size, MAX_BYTES, "bytes in a referenced file", "Clear that notebook's outputs."),
        ):
            if amount > most:
                message = f"A pipeline can have at most {most:,} {what}, and this reference makes more."
                raise _RefusedError("reference-limit", message, remedy)

    def _name_of(self, path: Path) -> str:
        on_one_drive = path.drive == self.root.drive
        return Path(os.path.relpath(path, self.root.parent) if on_one_drive else path).as_posix()


def _graft(parent: Document, reference: Reference, child: Document, file: str) -> Document:
    """The child's cells go just above the reference's own, with all its names under the reference's."""

    def under(name: str) -> str:
        return f"{reference.name}/{name}" if name else reference.name

    def filled(options: StepOptions) -> StepOptions:
        group = reference.options.group or (options.group and under(options.group))
        return replace(options, group=group).over(parent.defaults)

    ids = dict(_new_ids(parent, child, reference.name))
    cells = [
        replace(
            cell,
            id=ids[cell.id],
            step=cell.step and under(cell.step),
            prev=tuple(map(under, cell.prev)),
            scope=under(cell.scope),
        )
        for cell in child.cells
    ]
    faults = (
        replace(found, cell=ids[found.cell], fix=None)
        if found.cell
        else replace(found, message=f"{file}: {found.message}", cell=reference.cell, line=1, fix=None)
        for found in child.diagnostics
    )
    inner = (
        replace(r, name=under(r.name), cell=ids[r.cell], defaults=filled(r.defaults))
        for r in child.references
    )
    read = replace(reference, defaults=filled(child.defaults), metrics=child.metrics)
    at = [cell.id for cell in parent.cells].index(reference.cell)
    return replace(
        parent,
        cells=(*parent.cells[:at], *cells, *parent.cells[at:]),
        options=parent.options | {under(step): filled(own) for step, own in child.options.items()},
        diagnostics=(*parent.diagnostics, *faults),
        references=(*(read if r is reference else r for r in parent.references), *inner),
        places=parent.places
        | {ids[key]: replace(place, reference=reference.cell) for key, place in child.places.items()},
    )


def _new_ids(parent: Document, child: Document, name: str) -> Iterator[tuple[str, str]]:
    taken = {cell.id for cell in parent.cells}
    for cell in child.cells:
        new = f"{name}/{cell.id}"
        while new in taken:  # The format allows no slash in an id, but Jupyter opens such files.
            new += "x"
        taken.add(new)
        yield cell.id, new
