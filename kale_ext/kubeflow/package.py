"""Makes the package by running the script, so that the two cannot differ."""

import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

from kale_ext.kubeflow.script import Target
from kale_ext.model.errors import UsageError


def require_sdk() -> None:
    if not importlib.util.find_spec("kfp"):
        raise UsageError(
            "Kubeflow pipelines are built with the KFP SDK, which is not installed. "
            f"Install it with: {sys.executable} -m pip install 'kfp>=2.14,<3'"
        )


def package_of(script: str, target: Target) -> bytes:
    # In an empty folder, as a module beside the script could take the place of one that the SDK imports.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, target.script_file).write_bytes(script.encode())
        command = [sys.executable, "-X", "utf8", target.script_file]
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise UsageError(f"The KFP SDK could not compile the pipeline: {said}")
        return Path(folder, target.package_file).read_bytes()
