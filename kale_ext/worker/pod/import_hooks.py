"""Sets up what a pod's worker process does when a module is imported."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

from kale_ext.util.atomic_write import write_record
from kale_ext.util.json_codec import decode
from kale_ext.worker.pod.install import Installer, InstallingFinder
from kale_ext.worker.pod.missing_modules import MissingModuleFinder


def describe_hooks(installer: Installer, left_behind: Mapping[str, str]) -> list[str]:
    """The arguments that make the worker process call `add_hooks`. Empty if it needs none."""
    if not installer.enabled and not left_behind:
        return []
    file = Path(installer.scratch, "hooks.json")
    write_record(file, {"installer": installer, "left_behind": dict(left_behind)})
    return [str(file)]


def add_hooks(described: Path) -> None:
    """From now on, install a package when it is first imported, and stop at a module that was left behind."""
    settings = json.loads(described.read_bytes())
    installer = decode(Installer, settings["installer"])
    if installer.enabled:
        sys.meta_path.insert(0, InstallingFinder(installer))
    if settings["left_behind"]:
        sys.meta_path.insert(0, MissingModuleFinder(settings["left_behind"], installer.scratch))
