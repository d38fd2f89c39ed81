"""The worker's source, packed to travel inside the pipeline."""

import base64
import bz2
import json
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_TRAVELLING = ("model", "store", "worker")


@cache
def worker_archive() -> str:
    """File names and texts only, so the same source gives the same archive. Nothing expands base64."""
    paths = [_PACKAGE / "__init__.py", *(p for name in _TRAVELLING for p in (_PACKAGE / name).rglob("*.py"))]
    files = {f"kale_ext/{p.relative_to(_PACKAGE).as_posix()}": p.read_text(encoding="utf-8") for p in paths}
    return base64.b64encode(bz2.compress(json.dumps(files, sort_keys=True).encode())).decode()
