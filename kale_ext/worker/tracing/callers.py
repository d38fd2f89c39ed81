"""Whose code asked for something: the user's, or a library's for its own purposes."""

import os
import sys
from collections.abc import Container
from types import FrameType
from typing import NamedTuple

from kale_ext.worker.tracing.imports import Imports

_WORKER_MAIN = os.path.join("kale_ext", "worker", "main.py")
_GO_BETWEENS = frozenset(
    {
        "os",
        "genericpath",
        "posixpath",
        "ntpath",
        "pathlib",
        "glob",
        "tempfile",
        "subprocess",
        "collections",
        "kale_ext",
    }
)
_ASKS_IF_THERE = frozenset(
    {
        "exists",
        "lexists",
        "isfile",
        "isdir",
        "is_file",
        "is_dir",
        "resolve",
        "makedirs",
        "access",
        "islink",
        "is_symlink",
        "realpath",
        "glob",
        "iglob",
        "_glob0",
        "_lexists",
        "rglob",
    }
)


class Caller(NamedTuple):
    package: str
    is_user: bool
    only_asks: bool
    """Whether all that it wanted to know is if a path is there."""


def caller(imports: Imports, through: Container[str] = _GO_BETWEENS) -> Caller:
    frame: FrameType | None = sys._getframe(1)
    only_asks = False
    while frame:
        package = str(frame.f_globals.get("__name__", "__main__")).partition(".")[0]
        if package not in through:
            is_ours = frame.f_code.co_filename.endswith(_WORKER_MAIN)
            return Caller(
                package, (package == "__main__" and not is_ours) or imports.is_own(package), only_asks
            )
        only_asks = only_asks or frame.f_code.co_name in _ASKS_IF_THERE
        frame = frame.f_back
    return Caller("", False, only_asks)
