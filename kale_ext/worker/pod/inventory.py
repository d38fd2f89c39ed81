"""Lists what a task puts into its output, and checks that a later task has received all of it.

Kubeflow downloads whatever is left of an artifact, and does not mind if that is nothing.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kale_ext.model.run import Failure
from kale_ext.util.atomic_write import write_record

_FILE = "inventory.json"


def write_inventory(folder: Path) -> None:
    """Record the name and size of each file in an output. Call this last."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    write_record(folder / _FILE, {path.relative_to(folder).as_posix(): path.stat().st_size for path in files})


def lost_input(artifacts: Iterable[Any]) -> Failure | None:
    """A failure for the first of these Kubeflow artifacts that is missing or incomplete."""
    for artifact in artifacts:
        if fault := _fault(Path(artifact.path)):
            message = (
                f"The artifact {artifact.uri} {fault}. If Kubeflow took its task from the cache, the store "
                "has lost it since. Submit with --no-cache, or change 'pipeline_name' to start a new cache."
            )
            return Failure("handover", message, code="artifact-lost", details={"artifact": artifact.uri})
    return None


def _fault(path: Path) -> str:
    """What is wrong with an artifact, or "". One that is a single file is stored whole or not at all."""
    if not path.is_dir():
        return "" if path.exists() else "is missing"
    try:
        sizes = json.loads((path / _FILE).read_bytes())
    except (OSError, ValueError):
        return f"lacks {_FILE}"
    for name, size in sizes.items():
        if not (path / name).is_file():
            return f"lacks {name}"
        if (path / name).stat().st_size != size:
            return f"has a damaged {name}"
    return ""
