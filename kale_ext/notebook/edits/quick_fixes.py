"""Carrying out a diagnostic's fix."""

import ast
import re
from contextlib import suppress

from kale_ext.model.diagnostic import Fix
from kale_ext.model.document import Document
from kale_ext.model.editing import Edit
from kale_ext.model.errors import UsageError
from kale_ext.notebook.normalize import Json
from kale_ext.notebook.settings import METADATA_KEY
from kale_ext.notebook.tags import parts_of, tags_of

_MAGIC = re.compile(r"^([ \t]*)(?:\w+ *= *)?[%!].*", re.MULTILINE)
_OUTDATED = "The notebook has changed, and this fix no longer fits it."


def edit_for(content: Json, document: Document, fix: Fix) -> Edit:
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
    use = re.compile(rf"\b{re.escape(fix.new.rpartition(' ')[2])}\b")
    own = [known for known in document.own_cells() if known.role != "notebook"]
    users = (n for n, known in enumerate(own, 1) if known.role != "skip" and use.search(known.source))
    above = own[: next(users, 0)]
    homes = [known for known in above if known.role == "imports"][:1] + list(reversed(above))
    # Under a cell magic the line would be no Python.
    home = next((c for c in homes if c.role != "skip" and not c.source.lstrip().startswith("%%")), None)
    if home is None:
        raise UsageError(f"No cell above can take '{fix.new}'. Add an imports cell.")
    return Edit(fix.title, sources={home.id: _with_import(home.source, fix.new)})


def _with_tag_replaced(tags: list[str], fix: Fix) -> list[str]:
    if not fix.old:
        return [fix.new, *tags]
    if not any(parts_of(tag) == parts_of(fix.old) for tag in tags):
        raise UsageError(_OUTDATED)
    return list(
        dict.fromkeys(filter(None, (fix.new if parts_of(t) == parts_of(fix.old) else t for t in tags)))
    )


def _with_name_replaced(source: str, fix: Fix) -> str:
    """On one line, and only as a variable: not in a string or as a keyword."""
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
    """After the imports that the cell starts with."""
    lines, place = source.split("\n"), 0
    with suppress(SyntaxError, ValueError):
        body = ast.parse(source).body
        for node, following in zip(body, [*body[1:], None], strict=True):
            if not isinstance(node, ast.Import | ast.ImportFrom) or (
                following and following.lineno == node.end_lineno
            ):
                break
            place = node.end_lineno or 0
    return "\n".join([*lines[:place], statement, *lines[place:]]) if source.strip() else statement
