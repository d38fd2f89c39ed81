"""Pins the packages that the notebook's kernel has installed, as pip requirements, from their metadata."""

import json
import logging
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from kale_ext.executors.kernel import Kernel
from kale_ext.model.errors import UsageError
from kale_ext.model.pod import PackageIndex

_LOG = logging.getLogger(__name__)
_PROBE = "import json, sys; print(); print(json.dumps([sys.version_info[:2], sys.path, sys.base_prefix]))"
_MODULE_FILE = re.compile(r'^"?((?:\w+/)*\w+)(?:\.py|\.(?:[\w.-]+\.)?(?:so|pyd))"?,', re.MULTILINE)
_HEADER = re.compile(r"^(Name|Version|Requires-Dist): *([\w.+!-]+)(.*)", re.MULTILINE)
_NEVER_PINNED = ("kale-ext",)


@dataclass(slots=True)
class KernelPackages:
    """The kernel's Python and packages."""

    python: str
    """The version, as in "3.12"."""
    package_index: PackageIndex = field(default_factory=PackageIndex)
    requires: dict[str, set[str]] = field(default_factory=dict)
    """By requirement, the names of the packages that it always needs."""
    private: dict[str, str] = field(default_factory=dict)
    """By module, its package, if that was installed from a file or a folder. No index is asked for it."""
    source_folders: list[Path] = field(default_factory=list)
    """The folders on the kernel's path that hold the user's code, as after `pip install -e`."""


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def kernel_packages_of(kernel: Kernel) -> KernelPackages:
    """Ask the kernel's Python for its `sys.path`, and read the metadata of the packages on it."""
    with tempfile.TemporaryDirectory() as empty:
        command = [kernel.python, "-c", _PROBE]
        try:
            process = subprocess.run(
                command, cwd=empty, env=kernel.environment(), capture_output=True, timeout=60
            )
            version, entries, prefix = json.loads(process.stdout.splitlines()[-1])
        except (OSError, ValueError, IndexError, subprocess.TimeoutExpired):
            raise UsageError(f"The kernel's Python, {kernel.python}, does not start.") from None
    path = [Path(entry) for entry in entries if entry and Path(entry).is_dir()]
    installed = [folder for folder in path if folder.name.endswith("-packages")]
    found = KernelPackages(".".join(map(str, version)))
    found.source_folders = [f for f in path if f not in installed and not f.is_relative_to(prefix + "/lib")]
    _LOG.debug("Reading the packages of %s in %s", kernel.python, [str(folder) for folder in path])
    seen: set[str] = set()
    for folder in path:
        for package in sorted(distributions(path=[str(folder)]), key=lambda each: str(vars(each))):
            is_installed = folder in installed or package.read_text("RECORD") is not None
            _add_package(package, is_installed, found, seen)
    return found


def _add_package(package: Distribution, is_installed: bool, found: KernelPackages, seen: set[str]) -> None:
    """Enter a package in `found`, pinned or as private, unless one of its name is among those `seen`."""
    # Reading the headers with the email package would take longer than all the rest of compiling.
    text = (package.read_text("METADATA") or package.read_text("PKG-INFO") or "").partition("\n\n")[0]
    headers = _HEADER.findall(text)
    first = {key: value for key, value, _ in reversed(headers)}
    name = _canonical(first.get("Name", ""))
    if not name or "Version" not in first or name in seen or name in _NEVER_PINNED:
        return
    seen.add(name)
    direct_url = _direct_url(package)
    # An index has no local versions, such as 2.1+cpu.
    pin = _url_pin(name, direct_url) if direct_url else f"{name}=={first['Version'].partition('+')[0]}"
    if pin and is_installed:
        needed = (value for key, value, rest in headers if key == "Requires-Dist" and "extra" not in rest)
        found.requires[pin] = set(map(_canonical, needed))
        for module in _modules(package):
            found.package_index.modules[module] = (*found.package_index.modules.get(module, ()), pin)
        return
    found.private |= dict.fromkeys(_modules(package), name)
    if direct_url.get("dir_info"):
        project = Path(unquote(urlsplit(direct_url["url"]).path))
        found.source_folders += [project / "src", project]


def _direct_url(package: Distribution) -> dict[str, Any]:
    """The package's `direct_url.json`, which says where it came from. Empty for one from an index.

    That of a conda package is ignored, as it names the folder in which the package was built.
    """
    if (package.read_text("INSTALLER") or "").strip() == "conda":
        return {}
    try:
        direct_url = json.loads(package.read_text("direct_url.json") or "{}")
    except ValueError:
        return {}
    return direct_url if isinstance(direct_url, dict) and isinstance(direct_url.get("url"), str) else {}


def _url_pin(name: str, direct_url: dict[str, Any]) -> str:
    """A requirement of the form `name @ URL`. Empty if a pod could not fetch it, or only with credentials."""
    url = direct_url["url"]
    if not re.fullmatch(r"https?://[\w.:/+%~-]+", url):
        return ""
    if vcs := direct_url.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if "subdirectory" in direct_url:
        url += f"#subdirectory={direct_url['subdirectory']}"
    return f"{name} @ {url}"


def _modules(package: Distribution) -> list[str]:
    files = set(_MODULE_FILE.findall(package.read_text("RECORD") or ""))
    return sorted(set(_top_packages(files)) or (package.read_text("top_level.txt") or "").split())


def _top_packages(files: set[str]) -> Iterator[str]:
    """For each file, the dotted name of the outermost regular package that holds it, or its own.

    A folder with no `__init__.py` is a namespace, which other packages may share.
    """
    for file in files:
        names = file.split("/")
        depths = (n for n in range(1, len(names)) if f"{'/'.join(names[:n])}/__init__" in files)
        if not names[0].startswith(("__editable__", "__pycache__")):
            yield ".".join(names[: next(depths, len(names))])
