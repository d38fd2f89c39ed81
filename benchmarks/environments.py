"""Installs each tool that we are measured against in an environment of its own."""

import os
import shutil
import sys
from pathlib import Path

from benchmarks.measuring import run_command


def python_with(package: str, version: str) -> Path:
    """The Python of an environment with this package, which is made in the user's cache on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "kale-ext" / f"{package}-{version}"
    python, finished = folder / "bin" / "python", folder / "installed"
    if not finished.exists():
        print(f"Installing {package} {version} in {folder}", file=sys.stderr)
        wanted = f"{package}=={version}"
        commands: list[list[str | Path]]
        if uv := shutil.which("uv"):
            commands = [
                [uv, "venv", "--no-project", "--allow-existing", "--python", sys.executable, folder],
                [uv, "pip", "install", "--compile-bytecode", "--python", python, wanted],
            ]
        else:
            commands = [[sys.executable, "-m", "venv", folder], [python, "-m", "pip", "install", wanted]]
        folder.parent.mkdir(parents=True, exist_ok=True)
        for command in commands:
            run_command(command, folder.parent, weigh=False)
        finished.touch()
    return python
