"""The files that a kernel runs or reads when it starts, found without importing IPython."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kale_ext.executors.kernel import Kernel
from kale_ext.store.blobs import digest_of

_SYSTEM_FOLDERS = ("/usr/local/etc/ipython", "/etc/ipython")
_PATTERNS = ("ipython*_config.py", "ipython*_config.json", "startup/*.py", "startup/*.ipy")
_NAMED_SCRIPT = re.compile(r"""(?m)^[^#\n]*\bexec_files\b[^\])]*|load_subconfig\([^)]*""")
_QUOTED = re.compile(r"""["']([^"'\n]+)["']""")
_MAX_HASHED_BYTES = 1 << 20


def startup_files(kernel: Kernel, folder: Path) -> dict[str, str]:
    """The state of each of IPython's config and startup files, by path. `folder` is the notebook's."""
    environment = kernel.environment()
    home = Path(environment.get("HOME") or os.path.expanduser("~"))
    # Any value among the kernel's flags may name a profile, a folder of profiles, or a file to run.
    values = [value for word in kernel.program[1:] if (value := word.rpartition("=")[2])]
    named = [folder / os.path.expanduser(value) for value in values]
    if own := environment.get("IPYTHONDIR"):
        roots = [folder / os.path.expanduser(own)]
    else:
        roots = [home / ".ipython", Path(environment.get("XDG_CONFIG_HOME") or home / ".config", "ipython")]
    folders = [
        *(root / f"profile_{name}" for root in (*roots, *named) for name in ("default", *values)),
        *named,
        *(prefix / "etc" / "ipython" for prefix in Path(kernel.python).parents[:2]),
        *map(Path, _SYSTEM_FOLDERS),
        *([Path(environment["PROGRAMDATA"], "ipython")] if "PROGRAMDATA" in environment else []),
    ]
    found = [
        path for each in filter(os.path.isdir, folders) for glob in _PATTERNS for path in each.glob(glob)
    ]
    scripts = [
        base / os.path.expanduser(name)
        for path in found
        for name in _scripts_named_in(path)
        for base in (folder, path.parent, *roots)
    ]
    return _states([*found, *scripts, *named, folder / environment.get("PYTHONSTARTUP", "")])


def command_files(kernel: Kernel, folder: Path) -> dict[str, str]:
    """The state of each file that the kernelspec's command names, such as a wrapper script, by path."""
    return _states([folder / word for word in (*kernel.wrapper, *kernel.program[:1])])


def _scripts_named_in(config: Path) -> Iterator[str]:
    with suppress(OSError):
        for setting in _NAMED_SCRIPT.findall(config.read_text(errors="replace")):
            yield from _QUOTED.findall(setting)


def _states(paths: list[Path]) -> dict[str, str]:
    states = {}
    for path in sorted(filter(os.path.isfile, paths)):
        with suppress(OSError):
            found = path.stat()
            is_large = found.st_size > _MAX_HASHED_BYTES
            states[str(path)] = f"{found.st_mtime_ns}" if is_large else digest_of(path.read_bytes())
    return states
