"""Finds what a part did to files, and whether it found them as Run All would have them.

A step that finds no file, or an old copy, might carry on with that.
"""

import os
import stat
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from kale_ext.model.run import Failure, FailureCode
from kale_ext.model.traces import UNKNOWN_STATE, Traces, listing_of
from kale_ext.worker.pod.folder_index import FolderIndex
from kale_ext.worker.pod.missed_files import MissedFiles
from kale_ext.worker.pod.placeholders import Placeholders
from kale_ext.worker.pod.upstream_results import UpstreamResult, UpstreamResults
from kale_ext.worker.pod.workdir import Workdir

ABSENT = "absent"
_FOLDER = "a folder"
_INSIDE = (
    "this pod does not have what the notebook's folder had there, as the code does not name it. List it in "
    "the 'files' setting, or put it on a volume or in the image. If it is left from an earlier run, remove "
    "it and compile again."
)
_OUTSIDE = (
    "this pod does not have what your machine may have there, outside the notebook's folder. Put it on a "
    "volume or in the image, or list it in the 'files' setting if it is near the notebook. If nothing should "
    "be there, write its path out in the code and compile again."
)


def left_behind_failure(path: str, why: str) -> Failure:
    """The failure of a step that needs a file which compiling left out of the package."""
    message = f"{path} was there when the notebook was compiled, but is not in this pod. {why}"
    return Failure("handover", message, code="file-unavailable", details={"file": path})


class FileChecker:
    """Checks one part's traces against the files that it should find. Make it just before the part runs."""

    def __init__(
        self,
        folder: Workdir,
        upstream: UpstreamResults,
        position: int,
        left_behind: Mapping[str, str],
        index: FolderIndex,
        placeholders: Placeholders,
        failed_tries: Sequence[UpstreamResult] = (),
    ) -> None:
        """What the part's `failed_tries` wrote is still there, and counts as written by this try."""
        self._failed_tries = tuple(failed_tries)
        self._left_behind, self._placeholders = left_behind, placeholders
        self._folder, self._upstream, self._index = folder, upstream, index
        self._writers: dict[str, list[UpstreamResult]] = {}
        above = (result for result in upstream.in_order() if result.manifest.position < position)
        for result in (*above, *failed_tries):
            for path in result.files:
                self._writers.setdefault(path, []).append(result)
        self._before = {path: self._state(path) for path in (*self._writers, *left_behind)}
        self._missing = {
            path: why
            for path, why in left_behind.items()
            if self._is_missing(path) and path not in self._writers
        }
        self._temporary = folder.snapshot(only_temporary=True)
        self._snapshot = folder.snapshot()  # Only afterwards is it known whether the traces suffice.

    def _is_missing(self, name: str) -> bool:
        """Whether a file that was left behind is not in this pod.

        A pattern's files are taken to be there if the image or a volume supplies their folder.
        """
        if "*" not in name:
            return self._before[name] == ABSENT
        folder = (self._folder.path / name).parent.resolve()
        return not folder.is_dir() or folder.is_relative_to(self._folder.base or folder.anchor)

    def _state(self, name: str) -> str:
        path = self._folder.path / name
        try:
            found = path.stat()
        except (OSError, ValueError):
            return "a broken link" if os.path.islink(path) else ABSENT
        if stat.S_ISDIR(found.st_mode):
            return _FOLDER
        return f"{found.st_size} bytes at {int(found.st_mtime)}"

    def failure_of(self, result: UpstreamResult) -> Failure | None:
        """A failure if the part, which has now run, used a file that was not as Run All would have it."""
        traces, failure = result.traces, result.manifest.failure
        read = traces.paths_read()
        place = (failure.cell, failure.line) if failure else (None, None)
        for path, (code, message) in self._stale_files(result).items():
            if self._depends_on(traces, read, path):
                return Failure("handover", message, *place, code=code, details={"file": path})
            if traces.unwatched and not failure:
                doubt = f"This step runs {traces.unwatched}, which cannot be watched, and may need {path}."
                return Failure("handover", f"{doubt} {message}", code=code, details={"file": path})
        missed = self._placeholders.first_used(traces, self._writers)
        if missed := missed or MissedFiles(self._index, self._folder, traces, self._writers).first():
            if why := next((why for name, why in self._left_behind.items() if fnmatchcase(missed, name)), ""):
                return replace(left_behind_failure(missed, why), cell=place[0], line=place[1])
            verb = "cannot be watched and may look" if traces.unwatched else "looks"
            cause = _OUTSIDE if missed.startswith(("/", os.pardir)) else _INSIDE
            message = f"This step {verb} for {missed}, and {cause}"
            return Failure("handover", message, *place, code="file-unavailable", details={"file": missed})
        return None

    def _stale_files(self, result: UpstreamResult) -> dict[str, tuple[FailureCode, str]]:
        """The files that are not as Run All would have them, each with the code and message for its use."""
        sought = (path for path, state in result.traces.input_files.items() if ABSENT in state)
        missing = dict(self._missing)
        for path in (path for path in sought if self._state(path) == ABSENT):
            for pattern, why in self._missing.items():
                if fnmatchcase(path, self._as_traced(pattern)):
                    missing.setdefault(path, why)
        stale: dict[str, tuple[FailureCode, str]] = {
            path: ("file-unavailable", left_behind_failure(path, why).message)
            for path, why in missing.items()
        }
        for path, (*earlier, last) in self._writers.items():
            if self._before[path] != last.files[path]:
                stale[path] = (
                    "file-differs",
                    f"The file {path} is not as {last.title} left it. If it is on a volume, another run may "
                    f"have changed it: tag that step 'cache:disabled'. Or give it and {result.title} the "
                    "same 'group:NAME' tag.",
                )
            elif pair := self._lost_append(path, [*earlier, last]):
                stale[path] = (
                    "file-conflict",
                    f"The file {path} lacks what {pair[0].title} wrote, as {pair[1].title} added to it in "
                    f"another pod. Tag that step 'prev:{pair[0].step}'.",
                )
        return stale

    def _lost_append(
        self, path: str, writers: list[UpstreamResult]
    ) -> tuple[UpstreamResult, UpstreamResult] | None:
        """An earlier and a later writer of the file, if the later appended without the earlier's lines."""
        if self._folder.base and not self._folder.is_on_volume(self._folder.path / path):
            while len(writers) > 1 and path in writers[-1].edited:
                later = writers.pop()
                if not self._upstream.waited_for(later, writers[-1]):
                    return writers[-1], later
        return None

    def _as_traced(self, name: str) -> str:
        return self._folder.name_of(os.path.normpath(self._folder.path / name))

    def _depends_on(self, traces: Traces, read: set[str], name: str) -> bool:
        """Whether the part used the file, something inside it, or a folder that would have shown it."""
        path = self._as_traced(name)
        if path in read or listing_of(path) in read or any(each.startswith(path + os.sep) for each in read):
            return True
        above = (state for each, state in traces.input_files.items() if path.startswith(each + os.sep))
        return any("tree " in state or (ABSENT in state and name in self._missing) for state in above)

    def note_changes(self, result: UpstreamResult) -> None:
        """Record in the result the files that the part changed, and add to its traces what they lack."""
        traces = result.traces
        written = {*traces.output_files, *self._inside(traces)}
        for failed in self._failed_tries:
            written.update(failed.files)
            traces.edited_files += failed.edited
            traces.output_files = failed.traces.output_files | traces.output_files
        # Traces leave out temporary files, and what is still open or running may write later.
        if traces.unwatched or result.manifest.keep_alive or result.manifest.crashed:
            before, after = self._snapshot, self._folder.snapshot()
        else:
            before, after = self._temporary, self._folder.snapshot(only_temporary=True)
        seen = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
        states = {path: self._state(path) for path in (*self._writers, *written, *seen)}
        result.files = {
            path: state
            for path, state in states.items()
            if path in written or path in seen or state != self._before[path]
        }
        unseen = {path for path in seen - written if before.get(path) or after.get(path)}
        # Nothing says that such a file was not appended to.
        result.edited = tuple(sorted(result.files.keys() & {*traces.edited_files, *unseen}))
        traces.output_files |= {path: UNKNOWN_STATE for path in unseen if not os.path.isabs(path)}

    def _inside(self, traces: Traces) -> list[str]:
        """The paths inside the folders that were written whole, as one that is renamed is."""
        whole = (name for name, state in traces.output_files.items() if state.startswith("tree "))
        folders = (self._folder.path / name for name in whole if self._folder.base)
        filled = (path for path in folders if path.is_dir() and not path.is_symlink())
        carried = (path for path in filled if not self._folder.is_on_volume(path))
        return [self._folder.name_of(str(path)) for folder in carried for path in folder.rglob("*")]
