"""Finds the modules that are the user's own code, and no library's."""

import re
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kale_ext.libraries.known import known

_PROJECT_MARKERS = ("pyproject.toml", "setup.py", "setup.cfg", ".git")


def own_modules(folder: Path) -> frozenset[str]:
    """The top-level modules of the user's for a notebook in `folder`.

    Those are the ones beside it, and the packages of its project however they are installed: in the project's
    root, under `src/`, or in an editable install.
    """
    further = set(modules_in(folder / "src"))
    with suppress(OSError):
        if root := _project_root(folder):
            further |= _packages_in(root) | modules_in(root / "src")
    with suppress(OSError):
        further.update(_editable_packages(Path(sysconfig.get_path("purelib"))))
    # These folders need not be on the import path, so a known library of the same name is that library.
    return modules_in(folder) | {name for name in further if not known(name)}


def _project_root(folder: Path) -> Path | None:
    folders = (folder, *folder.parents)
    return next((each for each in folders if any((each / name).exists() for name in _PROJECT_MARKERS)), None)


def _packages_in(folder: Path) -> set[str]:
    return {marker.parent.name for marker in folder.glob("*/__init__.py")}


def _editable_packages(site_packages: Path) -> Iterator[str]:
    """The packages that `.pth` files, and the finders that setuptools writes, lead to outside the folder."""
    for file in site_packages.glob("*.pth"):
        for line in file.read_text(errors="replace").splitlines():
            if Path(line).is_absolute() and "site-packages" not in line and "dist-packages" not in line:
                yield from _packages_in(Path(line))
    for file in site_packages.glob("__editable___*_finder.py"):
        if mapping := re.search(r"^MAPPING\b.*", file.read_text(errors="replace"), re.MULTILINE):
            yield from re.findall(r"'(\w+)[\w.]*':", mapping[0])


def modules_in(folder: Path) -> frozenset[str]:
    """The top-level names that `import` could find in a folder."""
    try:
        entries = list(folder.iterdir())
    except OSError:
        return frozenset()
    return frozenset(e.stem for e in entries if e.stem.isidentifier() and _holds_python(e))


def _holds_python(entry: Path) -> bool:
    try:
        return entry.suffix == ".py" or (entry.is_dir() and any(entry.glob("*.py")))
    except OSError:
        return False
