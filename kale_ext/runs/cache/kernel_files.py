"""The files that a kernel runs or reads when it starts, found without importing IPython."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kale_ext.executors.kernel import Kernel
from kale_ext.executors.startup_code import config_folders, ipython_folders
from kale_ext.store.blobs import digest_of

_PATTERNS = ("ipython*_config.py", "ipython*_config.json", "startup/*.py", "startup/*.ipy")
_NAMED_SCRIPT = re.compile(r"""(?m)^[^#\n]*\bexec_files\b[^\])]*|load_subconfig\([^)]*""")
_QUOTED = re.compile(r"""["']([^"'\n]+)["']""")
_MAX_HASHED_BYTES = 1 << 20


def startup_files(kernel: Kernel, folder: Path) -> dict[str, str]:
    """The state of each of IPython's config and startup files, by path. `folder` is the notebook's."""
    environment = kernel.environment()
    # Any value among the kernel's flags may name a profile, a folder of profiles, or a file to run.
    values = [value for word in kernel.program[1:] if (value := word.rpartition("=")[2])]
    named = [folder / os.path.expanduser(value) for value in values]
    roots = ipython_folders(environment, folder)
    folders = [*config_folders(environment, kernel.python, [*roots, *named], values), *named]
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
