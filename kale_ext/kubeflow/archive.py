"""The worker's source, packed to travel inside the pipeline.

It shares one command-line argument with the notebook's shared cells, so every byte saved is theirs.
"""

import ast
import base64
import bz2
import json
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_TRAVELLING = ("model", "store", "worker")
_STAYING = {
    "model": ("cache", "editing", "history", "outcome"),
    "store": ("collector", "entries", "home", "locks", "remote", "saved"),
    "worker": ("kernel_loading", "launcher", "recall"),
}


@cache
def worker_archive() -> str:
    """File names and texts only, so the same source gives the same archive. Nothing expands base64."""
    paths = [_PACKAGE / "__init__.py", *(p for name in _TRAVELLING for p in (_PACKAGE / name).rglob("*.py"))]
    files = {
        f"kale_ext/{path.relative_to(_PACKAGE).as_posix()}": _bare(path.read_text(encoding="utf-8"))
        for path in paths
        if path.stem not in _STAYING.get(path.parent.name, ())
    }
    return base64.b64encode(bz2.compress(json.dumps(files, sort_keys=True).encode())).decode()


def _bare(source: str) -> str:
    """With empty docstrings, and each line where it was, so that a traceback still leads to ours."""
    lines = source.split("\n")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Expr) and lines[node.lineno - 1].lstrip().startswith('"""'):
            count = (node.end_lineno or node.lineno) - node.lineno
            lines[node.lineno - 1 : node.lineno + count] = [f'{" " * node.col_offset}""', *[""] * count]
    return "\n".join(lines)
