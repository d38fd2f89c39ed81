"""The Python that a notebook's kernel runs."""

import json
import os
import re
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from jupyter_core.paths import jupyter_path

from kale_ext.model.errors import UsageError

_START = Path(__file__).parent.parent / "worker" / "start.py"
_OWN_PYTHON = ("python", "python3", f"python{sys.version_info.major}.{sys.version_info.minor}")
_HASH_SEED = "0"


@dataclass(frozen=True, slots=True)
class Kernel:
    python: str
    variables: dict[str, str] = field(default_factory=dict)
    name: str = "python3"

    def worker_command(self, *arguments: str) -> list[str]:
        return [self.python, str(_START), *arguments]

    def environment(self) -> dict[str, str]:
        environment = dict(os.environ) | self.variables
        # The order of a set of strings depends on the hash seed, and a kernel has only one.
        if not environment.get("PYTHONHASHSEED", "").isdigit():
            environment["PYTHONHASHSEED"] = _HASH_SEED
        return environment


def find_kernel(name: str | None) -> Kernel:
    """As Jupyter finds it, without the time that importing its client takes."""
    installed: dict[str, Path] = {}
    for folder in jupyter_path("kernels"):
        for spec in sorted(Path(folder).glob("*/kernel.json")):
            installed.setdefault(spec.parent.name.lower(), spec)
    name = (name or "python3").lower()
    if name not in installed:
        if name in ("python", "python3"):
            return Kernel(sys.executable)
        listed = ", ".join(sorted({*installed, "python3"}))
        raise UsageError(
            f"The kernel '{name}' is not installed. Install it, or choose one with --kernel: {listed}."
        )
    try:
        described = json.loads(installed[name].read_bytes())
        program = str(described["argv"][0])
        variables = {
            key: Template(text).safe_substitute(os.environ) for key, text in described.get("env", {}).items()
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(f"{installed[name]} does not describe a kernel: {error!r}.") from None
    python = sys.executable if program in _OWN_PYTHON else shutil.which(program)
    if not python or not re.match(r"python|pypy", Path(python).name, re.IGNORECASE):
        problem = "is not a Python interpreter" if python else "does not exist"
        raise UsageError(
            f"The kernel '{name}' starts {program}, which {problem}. Choose another with --kernel."
        )
    return Kernel(python, variables, name)
