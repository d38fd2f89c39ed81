"""Gives a pod the packages of the notebook's kernel, in the kernel's versions.

What a step is known to need is installed before it starts. Libraries also import others as they go:
`read_parquet` needs pyarrow, and pandas computes otherwise with numexpr. Those are installed on import.
"""

import importlib
import importlib.util
import json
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
from kale_ext.util.atomic_write import write_record
from kale_ext.util.json_codec import decode

_WORKER = {"IPython": "ipython>=8.18", "cloudpickle": "cloudpickle>=3.0", "xxhash": "xxhash>=3.4"}
_PASSWORD = re.compile(r"(?<=://)[^/@\s]+@")


@dataclass(frozen=True, slots=True)
class Installer:
    package_index: PackageIndex
    options: tuple[str, ...]
    scratch: str
    enabled: bool

    @property
    def log(self) -> Path:
        """What was installed on import. It is no part of a cell's output."""
        return Path(self.scratch, "installs.log")

    def for_child(self) -> list[str]:
        if not self.enabled:
            return []
        write_record(file := Path(self.scratch, "installer.json"), self)
        return [str(file)]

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
                packages = " ".join(wanted)
                message = (
                    f"{fault}\npip could not install {packages}. Name an index that has them in "
                    "'pip_index_urls', or use an image that has them."
                )
                return Failure("engine", message, code="package-install", details={"packages": packages})
        return None

    def install(self, requirements: Sequence[str], environment: dict[str, str]) -> str:
        """What went wrong, if anything."""
        pins = {pin for pins in self.package_index.modules.values() for pin in pins}
        (constraints := Path(self.scratch, "constraints.txt")).write_text("\n".join(sorted(pins)))

        def run(*words: str) -> str:
            command = [sys.executable, "-m", *words]
            done = subprocess.run(command, capture_output=True, env=environment, cwd=self.scratch)
            said = _PASSWORD.sub("", done.stderr.decode(errors="replace")[-2000:]).strip()
            return said or "pip failed." if done.returncode else ""

        if not importlib.util.find_spec("pip"):
            run("ensurepip")
        pip = ("pip", "install", "--quiet", "--no-input", "--disable-pip-version-check", *self.options)
        if fault := run(*pip, "--constraint", str(constraints), *requirements):
            # A kernel may hold versions that pip would never put together, or that no index has.
            if fault := run(*pip, *requirements):
                return fault
            self.tell("pip refused the kernel's versions of their dependencies, and chose others.")
        if site.ENABLE_USER_SITE and (user := site.getusersitepackages()) not in sys.path:
            places = (n for n, entry in enumerate(sys.path) if entry.endswith("-packages"))
            sys.path.insert(next(places, len(sys.path)), user)
        importlib.invalidate_caches()
        return ""

    def tell(self, line: str) -> None:
        with self.log.open("a", encoding="utf-8") as log:
            print(line, file=log)


def unmet(requirements: Iterable[str]) -> list[str]:
    return [pin for pin in requirements if not _is_met(pin)]


def _is_met(pin: str) -> bool:
    found, (_, pinned, version) = _installed_version(pin), pin.partition("==")
    return found is not None and (not pinned or found.partition("+")[0] == version)


def _installed_version(pin: str) -> str | None:
    try:
        return metadata.version(re.split(r"[= ]", pin)[0])
    except metadata.PackageNotFoundError:
        return None


class _OnImport:
    """Stands first among the finders. It finds nothing itself, but sees to it that the others can."""

    def __init__(self, installer: Installer) -> None:
        self._installer, self._environment = installer, dict(os.environ)
        self._pending = dict(installer.package_index.modules)
        self._namespaces = {name[:n] for name in self._pending for n, c in enumerate(name) if c == "."}

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in self._pending and name not in self._namespaces:
            return None
        found = PathFinder.find_spec(name, path)
        if found and found.origin and "-packages" not in found.origin:
            return None  # The user's own module has the same name.
        if wanted := unmet(self._pending.pop(name, ())):
            self._installer.tell(f"Installing {' '.join(wanted)}, as {name} is imported")
            if fault := self._installer.install(wanted, self._environment):
                self._installer.tell(f"{fault}\nThat failed, so this pod differs from the notebook's kernel.")
        if name not in self._namespaces or (found and found.origin):
            return None
        # Its members are installed one by one, perhaps into a folder that is not there yet.
        spec, homes = ModuleSpec(name, None, is_package=True), [sysconfig.get_path("purelib")]
        homes = [site.getusersitepackages(), *homes] if site.ENABLE_USER_SITE else homes
        known = found.submodule_search_locations if found else None
        spec.submodule_search_locations = [
            *(os.path.join(h, *name.split(".")) for h in homes),
            *(known or ()),
        ]
        return spec


def install_on_import(described: Path) -> None:
    sys.meta_path.insert(0, _OnImport(decode(Installer, json.loads(described.read_bytes()))))
