"""Makes the package by running the script, so that the two cannot differ."""

import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

from kale_ext.kubeflow.compiler.config import CompileConfig
from kale_ext.model.errors import UsageError

MAX_BYTES = 1_500_000
"""A run is one Kubernetes object, and etcd stores none above 1.5 MiB."""
MAX_SAFE_BYTES = 700_000
"""Above this, Argo may refuse it."""


def require_sdk(with_kubernetes: bool = True) -> None:
    sdk = importlib.util.find_spec("kfp")
    folders = sdk.submodule_search_locations or () if sdk else ()
    if not sdk or (with_kubernetes and not any(Path(folder, "kubernetes").is_dir() for folder in folders)):
        raise UsageError(
            "Kubeflow pipelines are built with the KFP SDK, which is not installed. "
            f"Install it with: {sys.executable} -m pip install 'kfp>=2.16,<3' kfp-kubernetes"
        )


def package_of(script: str, target: CompileConfig) -> bytes:
    check_size(len(script))  # The package holds all of it, and the SDK would take minutes to say so.
    # In an empty folder, as a module beside the script could take the place of one that the SDK imports.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, target.script_file).write_bytes(script.encode())
        command = [sys.executable, "-X", "utf8", target.script_file]
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise UsageError(f"The KFP SDK could not compile the pipeline: {said}")
        package = Path(folder, target.package_file).read_bytes()
    check_size(len(package))
    return package


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise UsageError(
            f"The package takes {size // 1000:,} kB or more, and Kubernetes stores no run above "
            f"{MAX_BYTES // 1000:,} kB. Make fewer tasks with 'group:NAME' tags, or move data to a volume."
        )
