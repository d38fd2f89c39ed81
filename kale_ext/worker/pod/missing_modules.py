"""Stops a step that imports one of the user's modules that was left out of the package.

An ImportError would not do: code often catches it, as around `import local_settings`, and goes on.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from importlib.machinery import PathFinder

from kale_ext.worker.pod.file_checks import left_behind_failure
from kale_ext.worker.pod.stop import stop_step


class MissingModuleFinder:
    """An import finder that stands first, and finds nothing itself."""

    def __init__(self, left_behind: Mapping[str, str], scratch: str) -> None:
        """`left_behind` is as in `PodJob`, from the present working directory."""
        self._scratch = scratch
        self._modules = {
            os.path.abspath(name): (name, reason)
            for name, reason in left_behind.items()
            if name.endswith((".py", "*"))
        }

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        if not self._modules:
            return
        last = name.rpartition(".")[2]
        for folder in sys.path if path is None else path:
            stem = os.path.abspath(os.path.join(folder, last)) if isinstance(folder, str) else ""
            for file in (os.path.join(stem, "__init__.py"), f"{stem}.py"):
                for pattern, (subject, reason) in self._modules.items():
                    # A pattern covers more than was left behind, so it explains only what is found nowhere.
                    is_meant = file == pattern or (
                        path is not None
                        and fnmatchcase(file, pattern)
                        and not PathFinder.find_spec(name, path)
                    )
                    if is_meant and name not in sys.stdlib_module_names and not os.path.exists(file):
                        stop_step(self._scratch, left_behind_failure(subject, reason))
