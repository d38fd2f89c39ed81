"""What the notebook's kernel has installed, from the packages' own metadata."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from kale_ext.executors.local.kernel import Kernel
from kale_ext.model.errors import UsageError
from kale_ext.model.pod import PackageIndex

_ASK = "import json, sys; print(); print(json.dumps([sys.version_info[:2], sys.path, sys.base_prefix]))"
_MODULE_FILE = re.compile(r'^"?((?:\w+/)*\w+)(?:\.py|\.(?:[\w.-]+\.)?(?:so|pyd))"?,', re.MULTILINE)
_HEADER = re.compile(r"^(Name|Version|Requires-Dist): *([\w.+!-]+)(.*)", re.MULTILINE)
_NEVER_BY_NAME = ("kale-ext",)


@dataclass(slots=True)
class KernelPackages:
    python: str
    """As in "3.12"."""
    package_index: PackageIndex = field(default_factory=PackageIndex)
    requires: dict[str, set[str]] = field(default_factory=dict)
    """By requirement, the names of the packages that it always needs."""
    private: dict[str, str] = field(default_factory=dict)
    """By module, its package, if that was installed from a file or a folder. No index is asked for it."""
    source_folders: list[Path] = field(default_factory=list)
    """Those on the kernel's path that hold the user's code, as after `pip install -e`."""


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def environment_of(kernel: Kernel) -> KernelPackages:
    with tempfile.TemporaryDirectory() as empty:
        command = [kernel.python, "-c", _ASK]
        try:
            done = subprocess.run(
                command, cwd=empty, env=kernel.environment(), capture_output=True, timeout=60
            )
            version, entries, prefix = json.loads(done.stdout.splitlines()[-1])
        except (OSError, ValueError, IndexError, subprocess.TimeoutExpired):
            raise UsageError(f"The kernel's Python, {kernel.python}, does not start.") from None
    path = [Path(entry) for entry in entries if entry and Path(entry).is_dir()]
    installed = [folder for folder in path if folder.name.endswith("-packages")]
    found = KernelPackages(".".join(map(str, version)))
    found.source_folders = [f for f in path if f not in installed and not f.is_relative_to(prefix + "/lib")]
    seen: set[str] = set()
    for folder in path:
        for package in sorted(distributions(path=[str(folder)]), key=lambda each: str(vars(each))):
            _add(package, folder in installed or package.read_text("RECORD") is not None, found, seen)
    return found


def _add(package: Distribution, is_installed: bool, found: KernelPackages, seen: set[str]) -> None:
    # Reading the headers with the email package would take longer than all the rest of compiling.
    text = (package.read_text("METADATA") or package.read_text("PKG-INFO") or "").partition("\n\n")[0]
    headers = _HEADER.findall(text)
    first = {key: value for key, value, _ in reversed(headers)}
    name = canonical(first.get("Name", ""))
    if not name or "Version" not in first or name in seen or name in _NEVER_BY_NAME:
        return
    seen.add(name)
    origin = _origin(package)
    # An index has no local versions, such as 2.1+cpu.
    pin = _from_origin(name, origin) if origin else f"{name}=={first['Version'].partition('+')[0]}"
    if pin and is_installed:
        needed = (value for key, value, rest in headers if key == "Requires-Dist" and "extra" not in rest)
        found.requires[pin] = set(map(canonical, needed))
        for module in _modules(package):
            found.package_index.modules[module] = (*found.package_index.modules.get(module, ()), pin)
        return
    found.private |= dict.fromkeys(_modules(package), name)
    if origin.get("dir_info"):
        project = Path(unquote(urlsplit(origin["url"]).path))
        found.source_folders += [project / "src", project]


def _origin(package: Distribution) -> dict[str, Any]:
    """Where it came from, if not from an index. conda's packages name the folder in which they were built."""
    if (package.read_text("INSTALLER") or "").strip() == "conda":
        return {}
    try:
        origin = json.loads(package.read_text("direct_url.json") or "{}")
    except ValueError:
        return {}
    return origin if isinstance(origin, dict) and isinstance(origin.get("url"), str) else {}


def _from_origin(name: str, origin: dict[str, Any]) -> str:
    """Empty if a pod could not fetch it, or only with credentials."""
    url, source = origin["url"], origin.get("vcs_info")
    if not re.fullmatch(r"https?://[\w.:/+%~-]+", url):
        return ""
    url = f"{source['vcs']}+{url}@{source['commit_id']}" if source else url
    return f"{name} @ {url}" + (f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else "")


def _modules(package: Distribution) -> list[str]:
    files = set(_MODULE_FILE.findall(package.read_text("RECORD") or ""))
    return sorted(set(_outermost(files)) or (package.read_text("top_level.txt") or "").split())


def _outermost(files: set[str]) -> Iterator[str]:
    """A folder with no `__init__.py` is a namespace, which other packages may share."""
    for file in files:
        names = file.split("/")
        depths = (n for n in range(1, len(names)) if f"{'/'.join(names[:n])}/__init__" in files)
        if not names[0].startswith(("__editable__", "__pycache__")):
            yield ".".join(names[: next(depths, len(names))])
