"""Tells from files alone whether a kernel may run code of the user's when it starts.

Analysis needs to know, also in the server, where no kernelspec's command may be run.
"""

import json
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from string import Template

from jupyter_core.paths import jupyter_path

from kale_ext.util.json_codec import READ_ERRORS

_PLAIN_COMMAND = re.compile(r".*python[\d.]*(\.exe)?( -[A-Za-z]\S*)* -m ipykernel(_launcher)? -f \S+")
_STARTUP_OPTION = re.compile(
    r"^[^#\n]*(exec_lines|exec_files|_to_run|extensions|pylab|autorestore|user_ns|kernel_class)", re.MULTILINE
)


def may_run_startup_code(kernel_name: str | None) -> bool:
    """Whether the kernelspec has flags or a wrapper, or IPython has startup files, lines or extensions."""
    environment = dict(os.environ)
    with suppress(*READ_ERRORS):  # A run reports a broken kernelspec.
        if spec := _kernelspec((kernel_name or "python3").lower()):
            described = json.loads(spec.read_bytes())
            if not _PLAIN_COMMAND.fullmatch(" ".join(described["argv"])):
                return True
            for name, text in described.get("env", {}).items():
                environment[name] = Template(text).safe_substitute(os.environ)
    return bool(environment.get("PYTHONSTARTUP")) or any(map(_has_startup_code, _config_folders(environment)))


def _kernelspec(name: str) -> Path | None:
    specs = (spec for folder in jupyter_path("kernels") for spec in Path(folder).glob("*/kernel.json"))
    return next((spec for spec in specs if spec.parent.name.lower() == name), None)


def _config_folders(environment: Mapping[str, str]) -> list[Path]:
    """IPython's default profile, and the folders whose configuration holds for all profiles."""
    own = Path(os.path.expanduser(environment.get("IPYTHONDIR") or "~/.ipython"), "profile_default")
    return [own, *(Path(prefix, "etc", "ipython") for prefix in (sys.prefix, "/usr/local", "/"))]


def _has_startup_code(folder: Path) -> bool:
    try:
        return any(file.suffix in (".py", ".ipy") for file in folder.glob("startup/*")) or any(
            _STARTUP_OPTION.search(file.read_text(errors="replace"))
            for file in folder.glob("ipython*_config.*")
        )
    except OSError:
        return False
