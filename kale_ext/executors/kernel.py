"""Finds and checks the Python that a notebook's kernel runs."""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from jupyter_core.paths import jupyter_path

from kale_ext.model.errors import UsageError
from kale_ext.util.json_codec import READ_ERRORS

_LOG = logging.getLogger(__name__)
_START = Path(__file__).parents[1] / "worker" / "main.py"
_OWN_PYTHON = ("python", "python3", f"python{sys.version_info.major}.{sys.version_info.minor}")
_HASH_SEED = "0"
_MIN_PYTHON = (3, 11)
_PROBE_SECONDS = 30
# Any Python can run this, Python 2 too, which could not even compile the worker's own check.
_PROBE = """
import sys
del sys.path[:0 if getattr(sys.flags, "safe_path", 0) else 1]
lacks = []
if sys.version_info >= (3, 11):
    from importlib.util import find_spec
    lacks = [name.lower() for name in ("ipykernel", "cloudpickle", "xxhash") if not find_spec(name)]
print("\\nkale-ext %d %d %s" % (sys.version_info[0], sys.version_info[1], " ".join(lacks)))
"""


@dataclass(frozen=True, slots=True)
class Kernel:
    """A kernel's Python, with the environment variables that its kernelspec sets."""

    python: str
    variables: dict[str, str] = field(default_factory=dict)
    name: str = "python3"

    def worker_command(self, *arguments: str) -> list[str]:
        return [self.python, str(_START), *arguments]

    def environment(self) -> dict[str, str]:
        """The environment of a worker process."""
        environment = dict(os.environ) | self.variables
        # The order of a set of strings depends on the hash seed, and a kernel has only one.
        if not environment.get("PYTHONHASHSEED", "").isdigit():
            environment["PYTHONHASHSEED"] = _HASH_SEED
        return environment

    def check(self) -> None:
        """Raise UsageError, with the remedy, if a worker could not start in this Python."""
        if self.python == sys.executable:
            return
        subject = f"The kernel '{self.name}'"
        otherwise = "or choose another with --kernel"
        try:
            done = subprocess.run(
                [self.python, "-c", _PROBE],
                env=self.environment(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PROBE_SECONDS,
            )
            answer = re.search(rb"^kale-ext (\d+) (\d+) (.*)", done.stdout, re.MULTILINE)
            stderr = done.stderr
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            answer = None
            stderr = b"no answer" if isinstance(error, subprocess.TimeoutExpired) else b"%a" % error
        if not answer:
            cause = stderr.decode(errors="replace").strip().rpartition("\n")[2][:200] or "no message"
            raise UsageError(f"{subject} cannot start {self.python} ({cause}). Reinstall it, {otherwise}.")
        version = (int(answer[1]), int(answer[2]))
        if version < _MIN_PYTHON:
            raise UsageError(
                f"{subject} runs Python {version[0]}.{version[1]}, and kale-ext needs 3.11 or later. "
                f"Make its environment anew with a later Python, {otherwise}."
            )
        if lacks := answer[3].decode().split():
            command = f"{self.python} -m pip install {' '.join(lacks)}"
            raise UsageError(f"{subject} lacks {' and '.join(lacks)}. Install with: {command}")


def find_kernel(name: str | None) -> Kernel:
    """The kernel of this name, found as Jupyter finds it, but without the slow import of Jupyter's client."""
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
            f"The kernel {name[:100]!r} is not installed. Install it from its environment with `python -m "
            f"ipykernel install --user --name NAME`, or choose one with --kernel: {listed}."
        )
    try:
        described = json.loads(installed[name].read_bytes())
        program = str(described["argv"][0])
        variables = {
            key: Template(text).safe_substitute(os.environ) for key, text in described.get("env", {}).items()
        }
    except READ_ERRORS as error:
        raise UsageError(f"{installed[name]} does not describe a kernel ({error!r}). Reinstall it.") from None
    python = sys.executable if program in _OWN_PYTHON else shutil.which(program)
    if not python or not re.match(r"python|pypy", Path(python).name, re.IGNORECASE):
        problem = "is not a Python interpreter" if python else "does not exist"
        raise UsageError(
            f"The kernel '{name}' starts {program}, which {problem}. Choose another with --kernel."
        )
    _LOG.debug("The kernel '%s' runs %s, by %s", name, python, installed[name])
    return Kernel(python, variables, name)
