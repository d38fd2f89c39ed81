"""Puts the cells of each included notebook in the place of its `notebook:` cell."""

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
from kale_ext.notebook.includes.path_checks import PathCheck, check_relative_paths
from kale_ext.notebook.limits import MAX_BYTES, MAX_CELLS
from kale_ext.notebook.normalize import Json, without_outputs
from kale_ext.notebook.settings import METADATA_KEY, read_settings

MAX_LEVELS = 8
MAX_REFERENCES = 200
MAX_CODE_CHARACTERS = 10_000_000
_SETTINGS_IN_USE = (METADATA_KEY, "base_image", "enable_caching", "steps_defaults", "metrics")
"""The settings of an included notebook that have an effect. Faults in the others are not reported."""


class _BadReferenceError(Exception):
    """A reference cannot be followed. The fields become a diagnostic on its cell."""

    def __init__(self, code: str, message: str, remedy: str) -> None:
        self.code = code
        self.message = message
        self.remedy = remedy


@dataclass(slots=True)
class IncludeExpander:
    """Expands the references of the notebook at `root`, at every depth.

    An object serves for one reading of that notebook, as it counts all that is included against the limits.
    """

    root: Path
    propose: Callable[[Document], Proposal]
    """Proposes steps for an included notebook that has no step tags."""
    confine: PathCheck
    _reference_count: int = 0
    _cell_count: int = 0
    _character_count: int = 0
    _contents: dict[Path, Json] = field(default_factory=dict)
    """The files read so far, as one may be included many times."""

    def expand(self, document: Document, chain: tuple[Path, ...] = ()) -> Document:
        """The document with the cells of all that it includes. A bad reference becomes a diagnostic.

        `chain` is the path of each notebook from the root to the one that `document` was read from.
        """
        chain = chain or (self.root,)
        for reference in document.references:
            if not reference.broken:
                document = self._with_notebook(document, reference, chain)
        return document

    def _with_notebook(self, document: Document, reference: Reference, chain: tuple[Path, ...]) -> Document:
        """The document with one of its references expanded."""
        try:
            path, content = self._open(reference, chain)
        except _BadReferenceError as error:
            fault = Diagnostic(error.code, "error", error.message, error.remedy, reference.cell, 1)
            references = tuple(replace(r, broken=True) if r is reference else r for r in document.references)
            return replace(document, diagnostics=(*document.diagnostics, fault), references=references)
        name = self._name_of(path)
        child = self._read(content, reference, (*chain, path))
        has_steps = any(cell.step for cell in child.cells)
        proposal = None if has_steps else self.propose(child)
        if proposal and proposal.tags:
            child = self._read(with_proposal(content, proposal), reference, (*chain, path))
            message = f"{name} has no step tags, so its steps are proposed from its headings and data flow."
            remedy = f"To keep and edit them, write them as tags: kale-ext split {name} -o {name}"
            note = Diagnostic("proposed-steps", "note", message, remedy, reference.cell, 1)
            document = replace(document, diagnostics=(*document.diagnostics, note))
        numbers = {cell["id"]: number for number, cell in enumerate(content["cells"], 1)}
        places = {cell.id: Place(name, cell.id, numbers[cell.id], "") for cell in child.own_cells()}
        return _merged(document, reference, replace(child, places=child.places | places), name)

    def _read(self, content: Json, reference: Reference, chain: tuple[Path, ...]) -> Document:
        """An included notebook as a document, with its own references expanded."""
        settings, faults = read_settings(content["metadata"], {}, reference.name)
        faults = [fault for fault in faults if not fault.fix or fault.fix.old in _SETTINGS_IN_USE]
        child = read_document(content, settings, frozenset(), faults, replace(reference.options, group=None))
        warnings = check_relative_paths(child.cells, chain[-1].parent, self.root.parent, self.confine)
        return self.expand(replace(child, diagnostics=(*child.diagnostics, *warnings)), chain)

    def _open(self, reference: Reference, chain: tuple[Path, ...]) -> tuple[Path, Json]:
        """The path and the content of an included notebook. Raises _BadReferenceError."""
        path = Path(os.path.normpath(chain[-1].parent / reference.path))
        remedy = f"Set this cell's notebook_path to a Python notebook, relative to {chain[-1].name}."
        try:
            self.confine(path)
        except KaleError as error:
            raise _BadReferenceError(
                "invalid-reference", str(error), "Move that notebook inside it."
            ) from None
        # Opening a pipe or a device might never return.
        if not os.path.isfile(path):
            fault = "is not a file" if os.path.exists(path) else "does not exist"
            message = f"'notebook:{reference.name}' refers to {reference.path!r}, which {fault}."
            raise _BadReferenceError("unreadable-reference", message, remedy)
        for start, above in enumerate(chain):
            if os.path.realpath(above) == os.path.realpath(path):
                cycle = " -> ".join(map(self._name_of, (*chain[start:], path)))
                message = f"'notebook:{reference.name}' makes a notebook hold itself, in a cycle: {cycle}."
                raise _BadReferenceError("cyclic-reference", message, "Remove one of these references.")
        self._reference_count += 1
        try:
            self._check_limits(len(chain), path.stat().st_size)
            content = self._contents.get(path) or without_outputs(read_notebook(path))
        except (UnreadableNotebookError, OSError) as error:
            raise _BadReferenceError("unreadable-reference", str(error), remedy) from None
        self._contents[path] = content
        self._cell_count += len(content["cells"])
        self._character_count += sum(len(c["source"]) for c in content["cells"] if c["cell_type"] == "code")
        self._check_limits(len(chain), 0)
        return path, content

    def _check_limits(self, level: int, size: int) -> None:
        fewer = "Refer to fewer notebooks, or make several pipelines of them."
        for amount, limit, what, remedy in (
            (level, MAX_LEVELS, "levels of references", "Refer to the inner notebooks from further out."),
            (self._reference_count, MAX_REFERENCES, "references", fewer),
            (self._cell_count, MAX_CELLS, "referenced cells", fewer),
            (self._character_count, MAX_CODE_CHARACTERS, "characters of referenced code", fewer),
            (size, MAX_BYTES, "bytes in a referenced file", "Clear that notebook's outputs."),
        ):
            if amount > limit:
                message = f"A pipeline can have at most {limit:,} {what}, and this reference makes more."
                raise _BadReferenceError("reference-limit", message, remedy)

    def _name_of(self, path: Path) -> str:
        """A notebook's path as messages show it: relative to the root notebook's folder."""
        on_one_drive = path.drive == self.root.drive
        return Path(os.path.relpath(path, self.root.parent) if on_one_drive else path).as_posix()


def _merged(parent: Document, reference: Reference, child: Document, file: str) -> Document:
    """The parent with the child's cells just above the reference's own, and their names under its name."""

    def prefixed(name: str) -> str:
        return f"{reference.name}/{name}" if name else reference.name

    def with_parent_options(options: StepOptions) -> StepOptions:
        group = reference.options.group or (options.group and prefixed(options.group))
        return replace(options, group=group).with_defaults_from(parent.defaults)

    ids = dict(_new_ids(parent, child, reference.name))
    cells = [
        replace(
            cell,
            id=ids[cell.id],
            step=cell.step and prefixed(cell.step),
            prev=tuple(map(prefixed, cell.prev)),
            scope=prefixed(cell.scope),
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
        replace(r, name=prefixed(r.name), cell=ids[r.cell], defaults=with_parent_options(r.defaults))
        for r in child.references
    )
    expanded = replace(reference, defaults=with_parent_options(child.defaults), metrics=child.metrics)
    places = {ids[key]: replace(place, reference=reference.cell) for key, place in child.places.items()}
    options = {prefixed(step): with_parent_options(own) for step, own in child.options.items()}
    at = [cell.id for cell in parent.cells].index(reference.cell)
    return replace(
        parent,
        cells=(*parent.cells[:at], *cells, *parent.cells[at:]),
        options=parent.options | options,
        diagnostics=(*parent.diagnostics, *faults),
        references=(*(expanded if r is reference else r for r in parent.references), *inner),
        places=parent.places | places,
    )


def _new_ids(parent: Document, child: Document, name: str) -> Iterator[tuple[str, str]]:
    """Each of the child's cell ids, with the unique id that the cell gets in the parent."""
    taken = {cell.id for cell in parent.cells}
    for cell in child.cells:
        new = f"{name}/{cell.id}"
        while new in taken:  # The format allows no slash in an id, but Jupyter opens such files.
            new += "x"
        taken.add(new)
        yield cell.id, new
