"""The worker's source, packed to travel inside the pipeline.

It shares one command-line argument with the notebook's shared cells, so every byte saved is theirs.
"""

import ast
import bz2
import json
import re
from functools import cache
from pathlib import Path

from kale_ext.model.pod import PackageIndex
from kale_ext.util.json_codec import encode

_PACKAGE = Path(__file__).parents[2]
_ENTRIES = ("worker/pod/main", "worker/main")
_IMPORT = re.compile(r"from kale_ext\.((?:util|libraries|model|store|worker)[\w.]*) import (\([^)]*\)|.*)")
_STAYING = ("worker/forkserver", "store/remote")
"""Imported on need, and a pod has none: it forks no steps, and Kubeflow carries its values."""


def worker_archive(package_index: PackageIndex) -> bytes:
    """File names and texts only, so the same source gives the same archive."""
    files = _sources() | {"catalogue.json": json.dumps(encode(package_index), sort_keys=True)}
    return bz2.compress(json.dumps(files, sort_keys=True).encode())


@cache
def _sources() -> dict[str, str]:
    """The modules that a pod can import, by the look of their import statements."""
    sources: dict[str, str] = {}
    pending = list(_ENTRIES)
    while pending:
        module = pending.pop()
        name, path = f"kale_ext/{module}.py", _PACKAGE / f"{module}.py"
        if name not in sources and module not in _STAYING and path.exists():
            sources[name] = _bare(path.read_text(encoding="utf-8"))
            pending += [(package / "__init__").as_posix() for package in Path(module).parents]
            for dotted, members in _IMPORT.findall(sources[name]):
                origin = dotted.replace(".", "/")
                pending += (origin, *(f"{origin}/{member}" for member in re.findall(r"\w+", members)))
    return sources


def _bare(source: str) -> str:
    """Without comments and docstrings. Each line stays where it was, so a traceback still leads to ours."""
    lines = re.sub(r"(?m)^ *# .*|  # [^\"'\n]*$", "", source).split("\n")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Expr) and lines[node.lineno - 1].lstrip().startswith('"""'):
            count = (node.end_lineno or node.lineno) - node.lineno
            lines[node.lineno - 1 : node.lineno + count] = [f'{" " * node.col_offset}""', *[""] * count]
    return "\n".join(lines)
