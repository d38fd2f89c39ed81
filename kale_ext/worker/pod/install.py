"""Gives a pod the packages of the notebook's kernel, in the kernel's versions.

What a step is known to need is installed before it starts. Libraries also import others as they go:
`read_parquet` needs pyarrow, and pandas computes otherwise with numexpr. Those are installed on import.
"""

import importlib
import importlib.util
import os
import re
import site
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from kale_ext.model.pod import PackageIndex
from kale_ext.model.run import Failure
from kale_ext.worker.pod.stop import stop_step

_WORKER = {"ipykernel": "ipykernel>=6.29", "cloudpickle": "cloudpickle>=3.0", "xxhash": "xxhash>=3.4"}
_PASSWORD = re.compile(r"(?<=://)[^/@\s]+@")


@dataclass(frozen=True, slots=True)
class Installer:
    """Installs packages with pip, in the versions of the notebook's kernel."""

    package_index: PackageIndex
    options: tuple[str, ...]
    scratch: str
    enabled: bool

    @property
    def log(self) -> Path:
        """The file that lists what was installed on import, which is no part of a cell's output."""
        return Path(self.scratch, "installs.log")

    def prepare(self, requirements: Iterable[str]) -> Failure | None:
        """Install the requirements and the worker's own. Returns the failure if pip fails."""
        absent = [module for module in _WORKER if not importlib.util.find_spec(module)]
        own = [pin for module in absent for pin in self.package_index.suppliers(module) or [_WORKER[module]]]
        wanted = unmet(requirements)
        if not self.enabled:
            if own:
                sys.exit(f"The image lacks {' and '.join(own)}, and 'install_packages' is off.")
            for pin in wanted:
                found = _installed_version(pin) or "none"
                print(f"The notebook's kernel has {pin}, and this image has {found}.", file=sys.stderr)
        elif wanted := sorted({*wanted, *own}):
            print(f"Installing {' '.join(wanted)}", file=sys.stderr, flush=True)
            if fault := self.install(wanted, dict(os.environ)):
                return _install_failure(wanted, fault)
        return None

    def install(self, requirements: Sequence[str], environment: dict[str, str]) -> str:
        """Run pip. Returns what went wrong, or an empty text."""
        pins = {pin for pins in self.package_index.modules.values() for pin in pins}
        constraints = Path(self.scratch, "constraints.txt")
        constraints.write_text("\n".join(sorted(pins)))

        def run(*words: str) -> str:
            command = [sys.executable, "-m", *words]
            done = subprocess.run(command, capture_output=True, env=environment, cwd=self.scratch)
            stderr = _PASSWORD.sub("", done.stderr.decode(errors="replace")[-2000:]).strip()
            return (stderr or "pip failed.") if done.returncode else ""

        if not importlib.util.find_spec("pip"):
            run("ensurepip")
        pip = ("pip", "install", "--quiet", "--no-input", "--disable-pip-version-check", *self.options)
        if fault := run(*pip, "--constraint", str(constraints), *requirements):
            # A kernel may hold versions that pip would never put together, or that no index has.
            if fault := run(*pip, *requirements):
                return fault
            self.write_log("pip refused the kernel's versions of their dependencies, and chose others.")
        user = site.getusersitepackages()
        if site.ENABLE_USER_SITE and user not in sys.path:
            places = (n for n, entry in enumerate(sys.path) if entry.endswith("-packages"))
            sys.path.insert(next(places, len(sys.path)), user)
        importlib.invalidate_caches()
        return ""

    def write_log(self, line: str) -> None:
        with self.log.open("a", encoding="utf-8") as log:
            print(line, file=log)


def _install_failure(requirements: Sequence[str], fault: str, imported: str = "") -> Failure:
    packages = " ".join(requirements)
    need = f", which the notebook's kernel has and the step imports as {imported}" if imported else ""
    message = (
        f"{fault}\npip could not install {packages}{need}. Name an index that has the kernel's versions in "
        "'pip_index_urls', or use an image that has them."
    )
    return Failure("engine", message, code="package-install", details={"packages": packages})


def unmet(requirements: Iterable[str]) -> list[str]:
    """The requirements that are not installed, or not in their version."""
    return [pin for pin in requirements if not _is_met(pin)]


def _is_met(pin: str) -> bool:
    found = _installed_version(pin)
    _, pinned, version = pin.partition("==")
    return found is not None and (not pinned or found.partition("+")[0] == version)


def _installed_version(pin: str) -> str | None:
    try:
        return metadata.version(re.split(r"[= ]", pin)[0])
    except metadata.PackageNotFoundError:
        return None


class InstallingFinder:
    """An import finder that stands first. It finds nothing itself, but installs what the others then find."""

    def __init__(self, installer: Installer) -> None:
        self._installer = installer
        self._environment = dict(os.environ)
        self._pending = dict(installer.package_index.modules)
        self._namespaces = {name[:n] for name in self._pending for n, c in enumerate(name) if c == "."}

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in self._pending and name not in self._namespaces:
            return None
        found = PathFinder.find_spec(name, path)
        if found and found.origin and "-packages" not in found.origin:
            return None  # The user's own module has the same name.
        if wanted := unmet(self._pending.pop(name, ())):
            self._installer.write_log(f"Installing {' '.join(wanted)}, as {name} is imported")
            if fault := self._installer.install(wanted, self._environment):
                # A library would catch an ImportError, and compute in another way than in the kernel.
                stop_step(self._installer.scratch, _install_failure(wanted, fault, name))
        if name not in self._namespaces or (found and found.origin):
            return None
        # Its members are installed one by one, perhaps into a folder that is not there yet.
        spec = ModuleSpec(name, None, is_package=True)
        site_folders = [sysconfig.get_path("purelib")]
        if site.ENABLE_USER_SITE:
            site_folders.insert(0, site.getusersitepackages())
        known = found.submodule_search_locations if found else None
        spec.submodule_search_locations = [
            *(os.path.join(folder, *name.split(".")) for folder in site_folders),
            *(known or ()),
        ]
        return spec
