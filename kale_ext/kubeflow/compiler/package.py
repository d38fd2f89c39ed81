"""Makes the package by running the script, so that the two cannot differ."""

import importlib.util
import logging
import subprocess
import sys
import tempfile
from importlib.machinery import ModuleSpec
from pathlib import Path

from kale_ext.kubeflow.compiler.config import CompileConfig
from kale_ext.model.errors import UsageError

_LOG = logging.getLogger(__name__)

MAX_SCRIPT_BYTES = 4_000_000
"""The SDK would take minutes over more, and the package would be far too large for any cluster."""


def require_sdk(with_kubernetes: bool = True) -> None:
    """Raise UsageError unless the KFP SDK is installed, by default with kfp-kubernetes. Imports neither."""
    sdk = importlib.util.find_spec("kfp")
    if not sdk or (with_kubernetes and not _has_kubernetes(sdk)):
        raise UsageError(
            "Kubeflow pipelines are built with the KFP SDK, which is not installed. "
            f"Install it with: {sys.executable} -m pip install 'kfp>=2.16,<3' kfp-kubernetes"
        )


def _has_kubernetes(sdk: ModuleSpec) -> bool:
    return any(Path(folder, "kubernetes").is_dir() for folder in sdk.submodule_search_locations or ())


def package_of(script: str, config: CompileConfig) -> bytes:
    """Run the script in a process of its own, and return the YAML that it writes."""
    if (
        size := sum(len(line) for line in script.splitlines() if not line.startswith("#"))
    ) > MAX_SCRIPT_BYTES:
        raise UsageError(
            f"The package would take {size // 1000:,} kB or more, and Argo stores no run above 1,048 kB. "
            "Submit with --store, or move data to a volume."
        )
    # In an empty folder, as a module beside the script could take the place of one that the SDK imports.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, config.script_file).write_bytes(script.encode())
        command = [sys.executable, "-X", "utf8", config.script_file]
        _LOG.debug("Running %s, of %d characters, to write the package", config.script_file, len(script))
        process = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
        if process.returncode:
            last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise UsageError(f"The KFP SDK could not compile the pipeline: {last_line}")
        return Path(folder, config.package_file).read_bytes()
