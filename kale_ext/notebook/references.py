"""Reads one notebook's `notebook:` cells, and places the untagged code below them.

The included files are not opened here; `includes/` does that.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kale_ext.model.diagnostic import Diagnostic, nearest
from kale_ext.model.document import Cell, Reference
from kale_ext.notebook.normalize import Json
from kale_ext.notebook.tags import Tags, split_tag, tags_of

PATH_KEY = "notebook_path"
_RUN = re.compile(r"""%run\s+["']?(.+?)["']?""")


def path_of(raw: Json) -> str:
    """The `notebook_path` in a cell's metadata. Empty if it has none."""
    path = raw["metadata"].get(PATH_KEY)
    return path.strip() if isinstance(path, str) else ""


def read_reference(raw: Json, tags: Tags, diagnostics: list[Diagnostic]) -> Reference:
    """The reference that a `notebook:` cell makes. Its problems are added to `diagnostics`."""
    name = tags.step or ""
    path = path_of(raw)
    if not path:
        message = f"'notebook:{name}' does not say which notebook it refers to."
        remedy = f"Put that notebook's path in the cell's metadata, as '{PATH_KEY}'."
        diagnostics.append(Diagnostic("invalid-reference", "error", message, remedy, raw["id"], 1))
    for number, line in _code_lines(raw["source"]):
        # A %run of the same notebook may stay: that is how a kernel does what the reference does.
        run = _RUN.fullmatch(line)
        if not run or os.path.normpath(run[1]) != os.path.normpath(path):
            message = f"This cell stands for the notebook '{name}', so its own code would not run."
            remedy = "Move the code to a step. Comments, and %run of that notebook, may stay."
            diagnostics.append(Diagnostic("code-in-reference", "error", message, remedy, raw["id"], number))
            break
    return Reference(name, raw["id"], path, tags.options, broken=not path or "/" in name)


def check_unnamed(raw: Json) -> Iterator[Diagnostic]:
    """Report an empty or misspelt `notebook:` tag on a cell that has a path and no role.

    Such a tag otherwise counts as none, which would silently drop the included notebook.
    """
    prefixes = (split_tag(tag)[0] for tag in tags_of(raw))
    if any(prefix.startswith("notebook") or nearest(prefix, ("notebook",)) for prefix in prefixes):
        message = f"The reference to {path_of(raw)!r} has no name, or its tag is misspelt."
        remedy = "Write notebook:NAME, or remove the tag."
        yield Diagnostic("invalid-reference", "error", message, remedy, raw["id"], 1)


def with_unique_names(
    references: Sequence[Reference], cells: Sequence[Cell], diagnostics: list[Diagnostic]
) -> Iterator[Reference]:
    """The references, marked as broken where the name is taken. Those are added to `diagnostics`."""
    taken = {cell.step: "a step" for cell in cells if cell.step}
    for reference in references:
        if other := taken.get(reference.name):
            message = f"'{reference.name}' is the name of this reference and of {other}."
            remedy = "Rename one of them. A notebook may be referred to twice, under two names."
            diagnostics.append(Diagnostic("invalid-reference", "error", message, remedy, reference.cell, 1))
        taken[reference.name] = "another"
        yield replace(reference, broken=True) if other else reference


def with_untagged_placed(
    cells: Sequence[Cell], references: Sequence[Reference], diagnostics: list[Diagnostic]
) -> list[Cell]:
    """The cells, with the untagged ones below each reference given to the next step, as in Kale.

    A reference takes in no code. If no step follows, the code becomes a step of its own.
    """
    placed = list(cells)
    names = {reference.cell: reference.name for reference in references}
    taken = {*names.values(), *(cell.step for cell in cells)}
    for start in (index for index, cell in enumerate(cells) if cell.id in names):
        ends = (i for i in range(start + 1, len(cells)) if cells[i].step or cells[i].id in names)
        end = next(ends, len(cells))
        untagged = [index for index in range(start + 1, end) if cells[index].role == "notebook"]
        step = cells[end].step if end < len(cells) else None
        first = next((cells[index] for index in untagged if any(_code_lines(cells[index].source))), None)
        if first and not step:
            step = f"after_{names[cells[start].id]}"
            while step in taken:
                step += "_"
            taken.add(step)
            message = f"No step follows this untagged code, so it runs as a step of its own, '{step}'."
            remedy = "Tag this cell 'step:NAME'."
            diagnostics.append(Diagnostic("untagged-end", "note", message, remedy, first.id, 1))
        for index in untagged:
            placed[index] = replace(cells[index], role="step" if step else "preamble", step=step)
    return placed


def _code_lines(source: str) -> Iterator[tuple[int, str]]:
    """The number and the text of each line that is neither blank nor a comment."""
    lines = enumerate(map(str.strip, source.splitlines()), 1)
    return ((number, line) for number, line in lines if line and not line.startswith("#"))
