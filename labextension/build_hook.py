"""Builds the sidebar into the package whenever a wheel or an sdist is made."""

import hashlib
import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

OLDEST_NODE = 20
INPUTS = ("*.json", "src/**/*", "style/**/*", "schema/*")


class SidebarHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sources = Path(self.root, "labextension")
        stamp = Path(self.root, "kale_ext", "labextension", "sources.sha256")
        digest = _digest(sources)
        # An sdist holds a bundle that matches its sources, which is why it installs without Node.
        if stamp.exists() and stamp.read_text() == digest:
            return
        _require_node()
        if _lacks_packages(sources):
            _npm(sources, "ci", "--no-audit", "--no-fund", "--prefer-offline")
        shutil.rmtree(sources / "lib", ignore_errors=True)
        _npm(sources, "run", "build")
        stamp.write_text(digest)


def _digest(sources: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(file for pattern in INPUTS for file in sources.glob(pattern) if file.is_file()):
        digest.update(file.relative_to(sources).as_posix().encode() + b"\0" + file.read_bytes())
    return digest.hexdigest()


def _lacks_packages(sources: Path) -> bool:
    installed = sources / "node_modules" / ".package-lock.json"
    wanted = sources / "package-lock.json"
    return not installed.exists() or installed.stat().st_mtime < wanted.stat().st_mtime


def _require_node() -> None:
    if absent := [program for program in ("node", "npm") if not shutil.which(program)]:
        problem = f"{' and '.join(absent)} could not be found on PATH"
    else:
        found = subprocess.check_output(["node", "--version"], text=True).strip()
        if int(found.lstrip("v").split(".")[0]) >= OLDEST_NODE:
            return
        problem = f"the one on PATH is {found}"
    # SystemExit reaches the user as this text alone, with no traceback.
    raise SystemExit(
        f"Building kale-ext's sidebar from source needs Node.js {OLDEST_NODE} or newer, but {problem}.\n"
        "Install Node.js and try again, or install a built wheel, which needs no Node."
    )


def _npm(sources: Path, *arguments: str) -> None:
    # The full path, because npm is a batch file on Windows.
    if subprocess.call([shutil.which("npm") or "npm", *arguments], cwd=sources):
        raise SystemExit(f"Building kale-ext's sidebar failed in `npm {' '.join(arguments)}`: see above.")
