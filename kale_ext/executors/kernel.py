"""Finds and checks a notebook's kernel, and starts workers as its kernelspec says."""

import json
import logging
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template

from kale_ext.executors.python_command import CONNECTION_FILE, kernel_module_at, split_flags
from kale_ext.model.errors import UsageError
from kale_ext.store.nested_runs import LOCKS_VARIABLE
from kale_ext.util.dependencies import python_flags
from kale_ext.util.json_codec import READ_ERRORS

_LOG = logging.getLogger(__name__)
_START = Path(__file__).parents[1] / "worker" / "main.py"
_OWN_PYTHON = ("python", "python3", f"python{sys.version_info.major}.{sys.version_info.minor}")
_HASH_SEED = "0"
_SHELLS_VARIABLES = {"_", "SHLVL", "PWD", "OLDPWD"}
_MIN_PYTHON = (3, 11)
_PROBE_SECONDS = 30
# Any Python can run this, Python 2 too, which could not even compile the worker's own check.
_PROBE = """
import sys
del sys.path[:0 if getattr(sys.flags, "safe_path", 0) else 1]
lacks = []
if sys.version_info >= (3, 11):
    from importlib.util import find_spec
    lacks = [] if find_spec("ipykernel") else ["ipykernel"]
print("\\nkale-ext %d %d %s" % (sys.version_info[0], sys.version_info[1], " ".join(lacks)))
"""


@dataclass(frozen=True, slots=True)
class Kernel:
    """A kernel's Python, with the command and the environment variables that its kernelspec gives."""

    python: str
    variables: dict[str, str] = field(default_factory=dict)
    name: str = "python3"
    flags: tuple[str, ...] = ()
    """Python's own flags."""
    program: tuple[str, ...] = ("-m", "ipykernel_launcher", "-f", CONNECTION_FILE)
    """What Python runs, with the kernel's flags."""
    wrapper: tuple[str, ...] = ()
    """The kernelspec's whole command, unless that starts ipykernel directly."""
    wrapper_variables: dict[str, str | None] = field(default_factory=dict)
    """What the wrapper changes in the environment. None removes a variable."""
    run_locks: str = ""
    """The value of `LOCKS_VARIABLE`. It is not among `variables`, as no result depends on it."""
    inherited: dict[str, str] | None = None
    """The environment that `variables` add to, if not this process's."""

    def start_worker(
        self, arguments: list[str], folder: Path, streams: tuple[int, int, int]
    ) -> "subprocess.Popen[bytes]":
        """Start `worker/main.py` in this kernel's place, in a new session, with these standard streams."""
        words = [*self.worker_flags(), str(_START), *arguments, "--", *self.program]
        if self.wrapper and hasattr(socket, "send_fds"):
            from kale_ext.executors.wrapper import start_worker

            return start_worker(self.wrapper, words, folder, self.launch_environment(), streams)
        stdin, stdout, stderr = streams
        return subprocess.Popen(
            [self.python, *words],
            cwd=folder,
            env=self.environment(),
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )

    def worker_flags(self) -> tuple[str, ...]:
        """Python's flags for a worker. Another Python than ours is told where the worker's packages are."""
        return self.flags if self.python == sys.executable else (*self.flags, *python_flags())

    def launch_environment(self) -> dict[str, str]:
        """The environment in which the kernelspec's command is run."""
        environment = dict(os.environ if self.inherited is None else self.inherited) | self.variables
        if self.run_locks:
            environment[LOCKS_VARIABLE] = self.run_locks
        # The order of a set of strings depends on the hash seed, and a kernel has only one.
        if not environment.get("PYTHONHASHSEED", "").isdigit():
            environment["PYTHONHASHSEED"] = _HASH_SEED
        return environment

    def environment(self) -> dict[str, str]:
        """The environment of a worker process."""
        changed = {**self.launch_environment(), **self.wrapper_variables}
        return {name: text for name, text in changed.items() if text is not None}

    def check(self) -> None:
        """Raise UsageError, with the remedy, if a worker could not start in this Python."""
        # Behind a wrapper, Python may not run without it. There the worker makes the same checks.
        if self.python == sys.executable or self.wrapper:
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


def find_kernel(name: str | None, folder: Path) -> Kernel:
    """The kernel of this name, found as Jupyter finds it, but without the slow import of Jupyter's client.

    `folder` is the notebook's, in which the kernel starts.
    """
    from jupyter_core.paths import jupyter_path

    installed: dict[str, Path] = {}
    for kernels in jupyter_path("kernels"):
        for spec in sorted(Path(kernels).glob("*/kernel.json")):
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
        command = _command_of(described["argv"], installed[name].parent)
        language = str(described.get("language") or "python")
        variables = {
            key: Template(text).safe_substitute(os.environ) for key, text in described.get("env", {}).items()
        }
    except READ_ERRORS as error:
        raise UsageError(f"{installed[name]} does not describe a kernel ({error!r}). Reinstall it.") from None
    path = variables.get("PATH")
    program = shutil.which(folder / command[0] if os.path.dirname(command[0]) else command[0], path=path)
    if not program or not language.lower().startswith("python"):
        problem = "is not a Python interpreter" if program else "does not exist"
        raise UsageError(
            f"The kernel '{name}' starts {command[0]}, which {problem}. Choose another with --kernel."
        )
    kernel = Kernel(str(program), variables, name)
    flags, rest = split_flags(command[1:])
    if _is_interpreter(kernel.python) and kernel_module_at(rest) == 0:
        kernel = replace(kernel, flags=flags, program=rest)
    else:
        kernel = _behind_wrapper(replace(kernel, wrapper=(kernel.python, *command[1:])), folder)
    _LOG.debug("The kernel '%s' runs %s, by %s", name, kernel.python, installed[name])
    return kernel


def _command_of(argv: list[str], resources: Path) -> list[str]:
    """A kernelspec's `argv`, filled in as Jupyter fills it in."""
    values = {"connection_file": CONNECTION_FILE, "prefix": sys.prefix, "resource_dir": str(resources)}
    command = [re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), word) for word in argv]
    return [sys.executable if command[0] in _OWN_PYTHON else command[0], *command[1:]]


def _is_interpreter(program: str) -> bool:
    """Whether a program is Python itself, and not a script that goes by that name, as pyenv's do."""
    with suppress(OSError), open(program, "rb") as file:
        return bool(re.match(r"python|pypy", Path(program).name, re.IGNORECASE)) and file.read(2) != b"#!"
    return False


def _behind_wrapper(kernel: Kernel, folder: Path) -> Kernel:
    """Add what a kernel's wrapper leads to. Only running it tells, and the cache needs to know."""
    from kale_ext.executors.wrapper import WrapperError, probe

    given = kernel.launch_environment()
    try:
        found = probe(kernel.wrapper, folder, given)
    except WrapperError as error:
        raise UsageError(
            f"The kernel '{kernel.name}' cannot be started by {kernel.wrapper[0]} ({error}). "
            "Mend its kernelspec, or choose another with --kernel."
        ) from None
    names = sorted((given.keys() | found.environment.keys()) - _SHELLS_VARIABLES)
    changed = {
        name: found.environment.get(name) for name in names if found.environment.get(name) != given.get(name)
    }
    flags, program = split_flags(found.arguments)
    return replace(kernel, python=found.python, flags=flags, program=program, wrapper_variables=changed)
