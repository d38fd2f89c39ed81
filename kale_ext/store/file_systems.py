"""Evens out the ways in which fsspec's file systems differ: connections, errors, renames and times."""

import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

from kale_ext.util.atomic_write import temporary_name

FileSystem = Any
"""An `fsspec.AbstractFileSystem`."""
Result = TypeVar("Result")

_OBJECT_STORES = frozenset({"s3", "gs", "abfs"})
"""These have no folders and no rename, and show an object only once it is complete."""
_TIME_FIELDS = ("LastModified", "mtime", "last_modified", "updated", "modify", "created")

_idle: defaultdict[tuple[int, str], list[tuple[FileSystem, str]]] = defaultdict(list)
"""By process and URL, the connections that are free, each with the URL's path."""


def request(url: str, action: Callable[[FileSystem, str], Result]) -> Result:
    """Call a function with a file system and the URL's path in it. The function may be called twice.

    FTP and SFTP serve one request at a time, so each thread gets a connection of its own. A server may have
    closed one that lay idle, so a request that fails on such a connection is made again on a new one.
    """
    idle = _idle[os.getpid(), url]
    try:
        connection, is_new = idle.pop(), False
    except IndexError:
        connection, is_new = _connect(url), True
    is_shared = connection[0].async_impl
    if is_shared:
        idle.append(connection)
    is_sound = True
    try:
        return action(*connection)
    except FileNotFoundError:
        raise
    except Exception:
        is_sound = False
        idle.clear()  # They are as old, and have the same credentials.
        if is_new:
            raise
    finally:
        if is_sound and not is_shared:
            idle.append(connection)
    return request(url, action)


def _connect(url: str) -> tuple[FileSystem, str]:
    import fsspec

    files, path = fsspec.core.url_to_fs(url, skip_instance_cache=True)
    # A cache of listings denies what another machine has just written. SFTP refuses the option for that.
    layer = files
    while isinstance(layer, fsspec.AbstractFileSystem):
        layer.dircache.use_listings_cache = False
        layer = vars(layer).get("fs")  # That of a chained URL
    return files, path


def is_refusal(error: Exception) -> bool:
    """Whether an error says that the credentials are missing or will not do."""
    name = type(error).__name__
    is_ftp_login = name == "error_perm" and str(error).startswith("530")
    return (
        isinstance(error, PermissionError)
        or "Credentials" in name
        or "Authentication" in name
        or is_ftp_login
    )


def size_of(files: FileSystem, path: str) -> int | None:
    """None if there is no such file. Unlike `exists`, this lets other errors through."""
    with suppress(FileNotFoundError):
        return int(files.size(path))
    return None


def download(files: FileSystem, path: str, target: str) -> None:
    """Raises FileNotFoundError for a missing file, for which FTP and others have errors of their own."""
    try:
        files.get_file(path, target)
    except FileNotFoundError:
        raise
    except Exception:
        files.size(path)
        raise


def create(files: FileSystem, path: str, fill: Callable[[str], object]) -> None:
    """Make a file that appears whole, if the file system allows. `fill` is given the path to write."""
    if _is_object_store(files):
        fill(path)
        return
    parent = path.rpartition("/")[0]
    for _ in parent.split("/"):  # Some fail if another machine makes one of the folders at the same time.
        with suppress(Exception):
            files.makedirs(parent, exist_ok=True)
            break
    else:
        files.makedirs(parent, exist_ok=True)
    draft = f"{parent}/{temporary_name()}"
    fill(draft)
    try:
        if "file" in _protocols_of(files):
            os.replace(draft, path)
        else:
            files.mv(draft, path)
    except NotImplementedError:
        fill(path)
        files.rm_file(draft)
    except Exception:
        # Some rename onto no other file. A name is never given to two contents.
        if size_of(files, path) != files.size(draft):
            raise
        files.rm_file(draft)


def create_once(files: FileSystem, path: str, data: bytes) -> None:
    """Write a file unless it is there. Of two machines that try at once, an object store lets only one."""
    if _is_object_store(files):
        with suppress(Exception):  # It is there, or this store has no conditional writes.
            files.pipe_file(path, data, mode="create")
            return
    if size_of(files, path) is None:
        create(files, path, lambda each: files.pipe_file(each, data))


def remove(files: FileSystem, path: str) -> None:
    """Remove a file or a tree. Over FTP, a recursive `rm` fails for a file."""
    if files.isfile(path):
        files.rm_file(path)
    else:
        files.rm(path, recursive=True)


def modified_time(info: dict[str, Any]) -> float | None:
    """A file's modification time in Unix time, which each file system gives under another name and type."""
    when = next(filter(None, map(info.get, _TIME_FIELDS)), None)
    if isinstance(when, str):
        with suppress(ValueError):  # FTP's is as 20240131235959.
            when = datetime.fromisoformat(f"{when[:8]}T{when[8:]}" if when[:14].isdigit() else when)
    if isinstance(when, datetime):
        return when.replace(tzinfo=when.tzinfo or UTC).timestamp()
    return float(when) if isinstance(when, int | float) else None


def _protocols_of(files: FileSystem) -> set[str]:
    return {files.protocol} if isinstance(files.protocol, str) else set(files.protocol)


def _is_object_store(files: FileSystem) -> bool:
    return not _OBJECT_STORES.isdisjoint(_protocols_of(files))
