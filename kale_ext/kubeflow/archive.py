"""The worker's source, packed to travel inside the pipeline.

It shares one command-line argument with the notebook's shared cells, so every byte saved is theirs.
"""

import ast
import bz2
import json
import re
from functools import cache
from pathlib import Path

from kale_ext.model.encoding import encode
from kale_ext.model.pod import Catalogue

_PACKAGE = Path(__file__).parent.parent
_TRAVELLING = ("model", "store", "worker")
_STAYING = {
    "model": ("cache", "editing", "history", "mentions", "outcome"),
    "store": ("collector", "entries", "home", "locks", "remote", "saved"),
    "worker": ("kernel_loading", "launcher", "recall"),
}


def worker_archive(catalogue: Catalogue) -> bytes:
    """File names and texts only, so the same source gives the same archive."""
    files = _sources() | {"catalogue.json": json.dumps(encode(catalogue), sort_keys=True)}
    return bz2.compress(json.dumps(files, sort_keys=True).encode())


@cache
def _sources() -> dict[str, str]:
    paths = [_PACKAGE / "__init__.py", *(p for name in _TRAVELLING for p in (_PACKAGE / name).rglob("*.py"))]
    return {
        f"kale_ext/{path.relative_to(_PACKAGE).as_posix()}": _bare(path.read_text(encoding="utf-8"))
        for path in paths
        if path.stem not in _STAYING.get(path.parent.name, ())
    }


def _bare(source: str) -> str:
    """Without comments and docstrings. Each line stays where it was, so a traceback still leads to ours."""
    lines = re.sub(r"(?m)^ *# .*|  # [^\"'\n]*$", "", source).split("\n")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Expr) and lines[node.lineno - 1].lstrip().startswith('"""'):
            count = (node.end_lineno or node.lineno) - node.lineno
            lines[node.lineno - 1 : node.lineno + count] = [f'{" " * node.col_offset}""', *[""] * count]
    return "\n".join(lines)
