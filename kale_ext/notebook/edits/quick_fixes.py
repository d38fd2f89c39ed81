"""Turns a diagnostic's quick fix into an edit of the notebook."""

import ast
import re
from contextlib import suppress

from kale_ext.model.diagnostic import Fix
from kale_ext.model.document import Cell, Document
from kale_ext.model.editing import Edit
from kale_ext.model.errors import UsageError
from kale_ext.notebook.normalize import Json
from kale_ext.notebook.settings import METADATA_KEY
from kale_ext.notebook.tags import split_tag, tags_of

_MAGIC = re.compile(r"^([ \t]*)(?:\w+ *= *)?[%!].*", re.MULTILINE)
_OUTDATED = "The notebook has changed, and this fix no longer fits it."


def edit_for(content: Json, document: Document, fix: Fix) -> Edit:
    """The edit that carries out a fix. Raises UsageError if the fix no longer fits the notebook."""
    if fix.kind == "setting":
        settings = content["metadata"].get(METADATA_KEY)
        kept = settings if isinstance(settings, dict) else {}
        return Edit(fix.title, settings={key: value for key, value in kept.items() if key != fix.old})
    cells = {cell["id"]: cell for cell in content["cells"]}
    if fix.cell not in cells:
        raise UsageError(_OUTDATED)
    cell = cells[fix.cell]
    if fix.kind == "tag":
        return Edit(fix.title, tags={cell["id"]: _with_tag_replaced(tags_of(cell), fix)})
    if fix.kind == "name":
        return Edit(fix.title, sources={cell["id"]: _with_name_replaced(cell["source"], fix)})
    target = _cell_for_import(document, fix.new)
    return Edit(fix.title, sources={target.id: _with_import(target.source, fix.new)})


def _cell_for_import(document: Document, statement: str) -> Cell:
    """The first imports cell up to the first use of the imported name, or else the cell nearest that use."""
    imported_name = statement.rpartition(" ")[2]
    use = re.compile(rf"\b{re.escape(imported_name)}\b")
    own = [cell for cell in document.own_cells() if cell.role != "notebook"]
    users = (number for number, cell in enumerate(own, 1) if cell.role != "skip" and use.search(cell.source))
    above = own[: next(users, 0)]
    imports_cells = [cell for cell in above if cell.role == "imports"]
    for cell in (*imports_cells[:1], *reversed(above)):
        # Under a cell magic the line would be no Python.
        if cell.role != "skip" and not cell.source.lstrip().startswith("%%"):
            return cell
    raise UsageError(f"No cell above can take '{statement}'. Add an imports cell.")


def _with_tag_replaced(tags: list[str], fix: Fix) -> list[str]:
    if not fix.old:
        return [fix.new, *tags]
    if not any(split_tag(tag) == split_tag(fix.old) for tag in tags):
        raise UsageError(_OUTDATED)
    replaced = [fix.new if split_tag(tag) == split_tag(fix.old) else tag for tag in tags]
    return list(dict.fromkeys(tag for tag in replaced if tag))


def _with_name_replaced(source: str, fix: Fix) -> str:
    """Replace a name on one line, and only as a variable: not in a string or as a keyword."""
    lines = re.split(r"(?<=\n)", source)
    line = lines[fix.line - 1] if fix.line and 0 < fix.line <= len(lines) else ""
    starts = [found.start() for found in re.finditer(rf"(?<![\w.]){re.escape(fix.old)}(?!\w)", line)]
    try:
        python = _MAGIC.sub(lambda found: f"{found[1]}pass", source) if not _MAGIC.match(line) else line
        names = (node for node in ast.walk(ast.parse(python)) if isinstance(node, ast.Name))
        columns = {node.col_offset for node in names if (node.id, node.lineno) == (fix.old, fix.line)}
        starts = [start for start in starts if len(line[:start].encode()) in columns]
    except (SyntaxError, ValueError):
        if len(starts) > 1:
            raise UsageError(f"'{fix.old}' stands more than once on that line. Correct it by hand.") from None
    if not starts or not fix.line:
        raise UsageError(_OUTDATED)
    for start in reversed(starts):
        line = line[:start] + fix.new + line[start + len(fix.old) :]
    return "".join([*lines[: fix.line - 1], line, *lines[fix.line :]])


def _with_import(source: str, statement: str) -> str:
    """The source with an import added, after the imports that it starts with."""
    if not source.strip():
        return statement
    lines = source.split("\n")
    place = 0
    with suppress(SyntaxError, ValueError):
        body = ast.parse(source).body
        for node, following in zip(body, [*body[1:], None], strict=True):
            shares_line = following is not None and following.lineno == node.end_lineno
            if shares_line or not isinstance(node, ast.Import | ast.ImportFrom):
                break
            place = node.end_lineno or 0
    return "\n".join([*lines[:place], statement, *lines[place:]])
