"""Tells from files alone where a kernel's startup code may be, and whether there is any.

Analysis needs to know, also in the server, where no kernelspec's command may be run.
"""

import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from string import Template

from jupyter_core.paths import jupyter_path

from kale_ext.util.json_codec import READ_ERRORS

_PLAIN_COMMAND = re.compile(r".*python[\d.]*(\.exe)?( -[A-Za-z]\S*)* -m ipykernel(_launcher)? -f \S+")
_SYSTEM_FOLDERS = ("/usr/local/etc/ipython", "/etc/ipython")
_STARTUP_OPTION = re.compile(
    r"^[^#\n]*(exec_lines|exec_files|_to_run|extensions|pylab|autorestore|user_ns|kernel_class)", re.MULTILINE
)


def may_run_startup_code(kernel_name: str | None) -> bool:
    """Whether the kernelspec has flags or a wrapper, or IPython has startup files, lines or extensions."""
    environment, python = dict(os.environ), sys.executable
    with suppress(*READ_ERRORS):  # A run reports a broken kernelspec.
        if spec := _kernelspec((kernel_name or "python3").lower()):
            described = json.loads(spec.read_bytes())
            if not _PLAIN_COMMAND.fullmatch(" ".join(described["argv"])):
                return True
            if os.path.isabs(described["argv"][0]):
                python = described["argv"][0]
            for name, text in described.get("env", {}).items():
                environment[name] = Template(text).safe_substitute(os.environ)
    folders = config_folders(environment, python, ipython_folders(environment, Path()))
    return bool(environment.get("PYTHONSTARTUP")) or any(map(_has_startup_code, folders))


def ipython_folders(environment: Mapping[str, str], folder: Path) -> list[Path]:
    """The folders in which IPython may keep the user's profiles, if it starts in `folder`."""
    if own := environment.get("IPYTHONDIR"):
        return [folder / os.path.expanduser(own)]
    home = Path(environment.get("HOME") or os.path.expanduser("~"))
    return [home / ".ipython", Path(environment.get("XDG_CONFIG_HOME") or home / ".config", "ipython")]


def config_folders(
    environment: Mapping[str, str], python: str, roots: Sequence[Path], profiles: Sequence[str] = ()
) -> list[Path]:
    """The default and the named profiles in `roots`, and the folders whose configuration holds for all."""
    return [
        *(root / f"profile_{name}" for root in roots for name in ("default", *profiles)),
        *(prefix / "etc" / "ipython" for prefix in Path(python).parents[:2]),
        *map(Path, _SYSTEM_FOLDERS),
        *([Path(environment["PROGRAMDATA"], "ipython")] if "PROGRAMDATA" in environment else []),
    ]


def _kernelspec(name: str) -> Path | None:
    specs = (spec for folder in jupyter_path("kernels") for spec in Path(folder).glob("*/kernel.json"))
    return next((spec for spec in specs if spec.parent.name.lower() == name), None)


def _has_startup_code(folder: Path) -> bool:
    try:
        return any(file.suffix in (".py", ".ipy") for file in folder.glob("startup/*")) or any(
            _STARTUP_OPTION.search(file.read_text(errors="replace"))
            for file in folder.glob("ipython*_config.*")
        )
    except OSError:
        return False
