"""Sets up what a pod's worker process does when its code imports a module or looks up a variable."""

import json
import sys
from pathlib import Path

from kale_ext.model.pod import PodJob
from kale_ext.util.atomic_write import write_record
from kale_ext.util.json_codec import decode
from kale_ext.worker.pod.install import Installer, InstallingFinder
from kale_ext.worker.pod.missing_modules import MissingModuleFinder
from kale_ext.worker.pod.missing_variables import stop_at_missing_variables


def describe_hooks(installer: Installer, job: PodJob) -> list[str]:
    """The arguments that make the worker process call `add_hooks`. Empty if it needs none."""
    if not (installer.enabled or job.left_behind or job.variables):
        return []
    file = Path(installer.scratch, "hooks.json")
    write_record(file, {"installer": installer, "left_behind": job.left_behind, "variables": job.variables})
    return [str(file)]


def add_hooks(described: Path) -> None:
    """From now on, install a package when it is first imported, and stop at what was left behind."""
    settings = json.loads(described.read_bytes())
    installer = decode(Installer, settings["installer"])
    if installer.enabled:
        sys.meta_path.insert(0, InstallingFinder(installer))
    if settings["left_behind"]:
        sys.meta_path.insert(0, MissingModuleFinder(settings["left_behind"], installer.scratch))
    if settings["variables"]:
        stop_at_missing_variables(settings["variables"], installer.scratch)
