"""Carries a cached result over to a project that has been moved or cloned, or whose Python was made anew.

The traces of the result are rewritten to name the files that the code would use now. The usual checks then
compare those files. Both the step cache and the statement cache do this.
"""

import json
import mmap
import os
from base64 import b64decode
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from kale_ext.model.origin import Origin
from kale_ext.model.traces import Traces, is_in_packages, is_plain_folder
from kale_ext.store.blobs import Blobs, MissingBlobError, has_file
from kale_ext.store.installed_contents import InstalledContents

_Value = TypeVar("_Value")
_WORKERS_OWN = ("kale_ext", "cloudpickle", "xxhash")


class NotMovableError(Exception):
    """A result holds only where it was made. The message is the reason to give, as a clause."""


def moved(reason: str) -> NotMovableError:
    """The error for code that depends on its folder. `reason` is a clause about the code."""
    return NotMovableError(f"the notebook's folder was moved, and it {reason}")


class Move:
    """Maps a result's paths from its origin to the present one. The two may be the same."""

    def __init__(self, traces: Traces, then: Origin, now: Origin) -> None:
        self._traces = traces
        self._then, self._now = then, now
        self.is_of_folder = then.folder != now.folder
        self._nearby = {
            path: os.path.normpath(os.path.join(now.folder, os.path.relpath(path, then.folder)))
            for path in (traces.nearby if self.is_of_folder else ())
        }

    def traces(self, installed: InstalledContents) -> Traces:
        """The traces as a run in the new place would have them. Raises NotMovableError."""
        traces = self._traces
        if not self._then.is_at(self._now):
            self._check()
            traces = self._renamed_traces()
        states = {
            folder: installed.renewed(folder, state) for folder, state in traces.installed_files.items()
        }
        return replace(traces, installed_files=states)

    def renamed(self, by_name: Mapping[str, _Value]) -> dict[str, _Value]:
        """A table by the names of files, with the names that they have now."""
        return {self._file(name): value for name, value in by_name.items()}

    def _check(self) -> None:
        traces, then, now = self._traces, self._then, self._now
        if then.links != now.links:
            raise NotMovableError("the editable installs or other additions to Python's path changed")
        if self.is_of_folder and traces.uses_folder:
            raise moved(traces.uses_folder)
        if self.is_of_folder and traces.folder != then.folder:
            raise moved("ran in another folder")
        files = [name for name in self._inputs() | traces.output_files if os.path.isabs(name)]
        now_named = [self._file(name) for name in files]
        for name, path in zip(files, now_named, strict=True):
            if self.is_of_folder and _is_below(path, now.folder):
                raise moved(f"uses {path}, which is in that folder now")
            is_fixed = name not in traces.nearby and name not in traces.library_settings
            if is_fixed and then.home != now.home and _is_below(name, then.home):
                raise NotMovableError(f"the home folder changed, and it uses {name}")
        if len(set(now_named)) < len(files):
            raise moved("uses two files that are one now")

    def _inputs(self) -> dict[str, str]:
        """The inputs, less the folders above the notebook's that were only passed. They exist anywhere."""
        return {
            name: state
            for name, state in self._traces.input_files.items()
            if not (name in self._nearby and _is_below(self._then.folder, name)) or not is_plain_folder(state)
        }

    def _renamed_traces(self) -> Traces:
        traces = self._traces

        def each(names: Iterable[str], rename: Callable[[str], str] = self._file) -> list[str]:
            return list(map(rename, names))

        # What the worker has brought along is covered by the cache key, and is no package of the kernel's.
        installed = {
            self._installed(folder): state
            for folder, state in traces.installed_files.items()
            if os.path.basename(folder) not in _WORKERS_OWN or os.path.dirname(folder) in traces.search_path
        }
        return replace(
            traces,
            folder=self._now.folder,
            nearby=each(traces.nearby),
            input_files=self.renamed(self._inputs()),
            output_files=self.renamed(traces.output_files),
            library_settings=self.renamed(traces.library_settings),
            sources=self.renamed(traces.sources),
            edited_files=each(traces.edited_files),
            probed_outputs=each(traces.probed_outputs),
            written_in_order=each(traces.written_in_order),
            read_back_files=each(traces.read_back_files),
            search_path=each(traces.search_path, self._searched),
            modules_found={self._searched(folder): names for folder, names in traces.modules_found.items()},
            installed_files=installed,
        )

    def _file(self, name: str) -> str:
        if name in self._traces.library_settings and name not in self._traces.nearby:
            return self._installed(name)
        return self._nearby.get(name, name)

    def _installed(self, path: str) -> str:
        then, now = self._then, self._now
        for old, new in ((then.environment, now.environment), (then.home, now.home)):
            if _is_below(path, old):
                return os.path.join(new, os.path.relpath(path, old))
        return path

    def _searched(self, folder: str) -> str:
        if is_in_packages(folder):
            return self._installed(folder)
        if _is_below(folder, self._then.folder):
            return self._now.folder + folder.removeprefix(self._then.folder)
        return self._nearby.get(folder, folder)

    def check_contents(self, digests: Iterable[str], blobs: Blobs, files: Iterable[Path] = ()) -> None:
        """Raise NotMovableError if saved values, written files or these other files hold an old path."""
        then, now = self._then, self._now
        pairs = ((then.folder, now.folder), (then.environment, now.environment), (then.home, now.home))
        old = {before for before, after in (*pairs, *self._nearby.items()) if before != after}
        old = {path for path in old if path not in self._nearby or not _is_below(then.folder, path)}
        # One search finds all the paths of a folder.
        old = {os.path.commonpath([path, then.folder]) if path in self._nearby else path for path in old}
        if os.sep in old:
            old = old - {os.sep} | {os.sep + path.split(os.sep)[1] for path in self._nearby if path != os.sep}
        if not old:
            return
        needles = {
            form: path for path in old for form in (os.fsencode(path), json.dumps(path)[1:-1].encode())
        }
        written = (Path(now.folder, self._file(name)) for name in self._traces.output_files)
        found = [_found_in_file(path, needles) for path in (*files, *written)]
        for digest in digests:
            with suppress(MissingBlobError):  # That is a miss of its own.
                if has_file(digest):
                    found.append(_found_in_file(blobs.path(digest), needles))
                else:
                    found.append(_found_in(b64decode(digest[1:]), needles))
        if path := next(filter(None, found), None):
            if self.is_of_folder:
                raise moved(f"has the old path {path} in its result")
            raise NotMovableError(f"its result has the old path {path}")


def _found_in(data: bytes | mmap.mmap, needles: Mapping[bytes, str]) -> str:
    return next((path for needle, path in needles.items() if data.find(needle) >= 0), "")


def _found_in_file(path: Path, needles: Mapping[bytes, str]) -> str:
    with suppress(OSError, ValueError):  # An empty file cannot be mapped.
        if path.is_file():
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                return _found_in(content, needles)
    return ""


def _is_below(path: str, folder: str) -> bool:
    """Whether a path is this folder, or is in it."""
    return os.path.join(path, "").startswith(os.path.join(folder, ""))
