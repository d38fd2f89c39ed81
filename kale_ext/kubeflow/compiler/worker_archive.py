"""Packs the worker's source into the pipeline, so that a pod need not install kale-ext.

The archive shares one command-line argument with the notebook's shared cells: the smaller it is, the more
room they have.
"""

import ast
import bz2
import json
import re
from functools import cache
from pathlib import Path

from kale_ext.model.pod import PackageIndex
from kale_ext.util.json_codec import encode
from kale_ext.worker.pod.folder_index import INDEX_FILE, FolderIndex

_PACKAGE = Path(__file__).parents[2]
_ENTRY_POINTS = ("worker/pod/main", "worker/main")
_IMPORT = re.compile(
    r"from kale_ext\.((?:util|masking|libraries|model|store|worker)[\w.]*) import (\([^)]*\)|.*)"
)
_EXCLUDED = ("worker/forkserver", "worker/statement_cache/hooks", "worker/previews/recording", "store/remote")
"""Lazy imports that a pod never makes: it has no forkserver, cache, previews or remote store."""


def worker_archive(package_index: PackageIndex, folder_index: FolderIndex | None) -> bytes:
    """The worker's modules, with the indexes of the packages and the notebook's folder, as compressed JSON.

    It holds only file names and texts, so the same source gives the same archive.
    """
    files = _sources() | {"catalogue.json": json.dumps(encode(package_index), sort_keys=True)}
    if folder_index:
        files[INDEX_FILE] = json.dumps(encode(folder_index))
    return bz2.compress(json.dumps(files, sort_keys=True).encode())


@cache
def _sources() -> dict[str, str]:
    """By file name, the source of each module that a pod can import, going by the import statements."""
    sources: dict[str, str] = {}
    pending = list(_ENTRY_POINTS)
    while pending:
        module = pending.pop()
        name = f"kale_ext/{module}.py"
        path = _PACKAGE / f"{module}.py"
        if name not in sources and module not in _EXCLUDED and path.exists():
            sources[name] = _stripped(path.read_text(encoding="utf-8"))
            pending += [(package / "__init__").as_posix() for package in Path(module).parents]
            for dotted, members in _IMPORT.findall(sources[name]):
                imported = dotted.replace(".", "/")
                pending += (imported, *(f"{imported}/{member}" for member in re.findall(r"\w+", members)))
    return sources


def _stripped(source: str) -> str:
    """The source without comments and docstrings. Lines keep their numbers, so tracebacks stay right."""
    lines = re.sub(r"(?m)^ *# .*|  # [^\"'\n]*$", "", source).split("\n")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Expr) and lines[node.lineno - 1].lstrip().startswith('"""'):
            count = (node.end_lineno or node.lineno) - node.lineno
            lines[node.lineno - 1 : node.lineno + count] = [f'{" " * node.col_offset}""', *[""] * count]
    return "\n".join(lines)
