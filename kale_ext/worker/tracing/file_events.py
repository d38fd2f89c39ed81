"""Turns audit events, and calls such as `os.stat`, into the reads and writes that the cache goes by."""

import os
from typing import Any

from kale_ext.util.file_state import Aspect
from kale_ext.worker.tracing.callers import caller
from kale_ext.worker.tracing.file_access import FileAccess
from kale_ext.worker.tracing.imports import Imports

EVENTS = frozenset(
    {"open", "os.listdir", "os.scandir", "os.remove", "os.rename", "os.truncate", "os.mkdir", "os.rmdir"}
    | {"os.link", "os.symlink", "shutil.rmtree", "tempfile.mkstemp", "tempfile.mkdtemp"}
)


def absolute(given: Any) -> str:
    """The absolute form of a path, as text."""
    path = os.fsdecode(given)
    # After a link, ".." is not the folder that the link is in.
    if ".." in path.split(os.sep) and os.path.realpath(path) != os.path.realpath(os.path.abspath(path)):
        return os.path.join(os.getcwd(), path)
    return os.path.abspath(path)


def note_event(disk: FileAccess, event: str, arguments: tuple[Any, ...], imports: Imports) -> None:
    """Note what one of the audit `EVENTS` does to the disk."""
    path = absolute("." if arguments[0] is None else arguments[0])
    match event, arguments[1:]:
        case "open", (_, flags) if not flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
            disk.read(path, "content")
        case "open", _ if caller(imports).package == "logging":
            disk.write_log(path)
        case "open", (_, flags) if flags & (os.O_TRUNC | os.O_EXCL):
            disk.write(path)
        case "open", (_, _):
            disk.change(path, "append")
        case "os.listdir" | "os.scandir", _ if not imports.depth or caller(imports).is_user:
            disk.read(path, "listing")
            if event == "os.scandir" and caller(imports, through=("kale_ext",)).is_user:
                disk.read(path, "tree")  # Its entries tell sizes and times, and raise no event.
        case "os.truncate", _:
            disk.change(path, "append")
        case "os.remove" | "os.rmdir", (-1 | None,):  # Else the path is relative to a descriptor.
            disk.change(path, "remove")
        case "os.mkdir", (_, -1 | None):
            disk.make_folder(path)
        case "shutil.rmtree", _:
            disk.write(path, "listing")
        case "os.rename", (target, *_):
            disk.read(path, "tree")
            disk.write(path)
            disk.write(absolute(target), "tree")
        case "os.link" | "os.symlink", (target, *_):
            disk.write(absolute(target), "link" if event == "os.symlink" else "content")
        case "tempfile.mkstemp" | "tempfile.mkdtemp", _:
            disk.make_temporary(path, caller(imports).is_user)


def note_stat(disk: FileAccess, given: Any, function: str, imports: Imports) -> None:
    """Note a call of `os.stat`, `os.lstat`, `os.access` or `os.readlink`, which `function` names."""
    path = absolute(given)
    asker = caller(imports)
    aspect: Aspect = "content"  # A library that looks at a file may go on to read it in native code.
    if asker.is_user:
        aspect = "kind" if asker.checks_existence else "stat"
    if function in ("lstat", "readlink"):
        disk.read(path, "link", probe=not asker.is_user)
    if function in ("access", "readlink") or (function == "lstat" and not asker.is_user):
        aspect = "kind"
    disk.read(path, aspect, probe=not asker.is_user)
