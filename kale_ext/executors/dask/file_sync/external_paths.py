"""Checks the use of files outside the notebook's folder.

They are not copied, so a step that would notice is stopped.
"""

import os
import re
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from kale_ext.model.run import Failure
from kale_ext.model.traces import Traces, listing_of

DISKS_VARIABLE = "KALE_EXT_DASK_DISKS"
"""With "shared" on the driver, the user vouches that workers see the same files as it does."""

_ABSENT = "absent"
_SCRATCH = re.compile(r"^.*/kale-ext-scratch-[^/]+/tree(?=/)")
_SHARE = (
    "Keep it in the notebook's folder and use a relative path, or put it on a disk that all workers share."
)


@dataclass(frozen=True, slots=True)
class ExternalPathStates:
    """The states of files on a worker before and after a part, by absolute path."""

    before: dict[str, str] = field(default_factory=dict)
    after: dict[str, str] = field(default_factory=dict)


def state_of(path: str) -> str:
    with suppress(OSError, ValueError):
        found = os.stat(path)
        return "folder" if os.path.isdir(path) else f"{found.st_size} bytes at {found.st_mtime_ns}"
    return _ABSENT


def disks_identity() -> str:
    """A text that two processes have in common only if every path leads them to the same file."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()
        return f"{boot} {os.readlink('/proc/self/ns/mnt')}"
    except OSError:
        return socket.gethostname()


def has_other_disks(identity: str) -> bool:
    """Whether a worker that gave this `disks_identity` may see other files than this process."""
    return identity != disks_identity() and os.environ.get(DISKS_VARIABLE) != "shared"


def unwatched_failure(traces: Traces) -> Failure | None:
    """For a part that ran on other disks, a failure if nothing shows which files it used there."""
    if not traces.unwatched:
        return None
    message = (
        f"The step runs {traces.unwatched}, which its Dask worker cannot watch, and that worker may have "
        "other files than this machine. If the step uses only the notebook's folder and disks that all "
        f"workers share, set {DISKS_VARIABLE}=shared."
    )
    return Failure("handover", message, code="file-unavailable")


def doubt_absent_files(traces: Traces) -> None:
    """Keep a part that ran on other disks out of the cache, if it found an outside path absent.

    The cache looks on this machine, and would not see the file appear on the worker.
    """
    absent = (path for path, state in traces.input_files.items() if _ABSENT in state and os.path.isabs(path))
    if path := min(absent, default=None):
        traces.uncacheable_reason = traces.uncacheable_reason or f"looks for {path} on a Dask worker's disk"


def states_after(traces: Traces, before: dict[str, str]) -> ExternalPathStates:
    """The states now of the paths in `before`, and of the absolute paths that a part used."""
    used = filter(os.path.isabs, traces.paths_read() | traces.paths_written())
    return ExternalPathStates(before, {path: state_of(path) for path in (*used, *before)})


class ExternalPaths:
    """The scheduler's account of what the run's steps have written outside the notebook's folder."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._left: dict[str, str] = {}

    def expected(self) -> dict[str, str]:
        """The state in which the steps so far have left each path."""
        return dict(self._left)

    def fault(
        self, traces: Traces, expected: dict[str, str], found: ExternalPathStates, scratch: str | None
    ) -> Failure | None:
        """A failure if a part did not find those files as it should have; else its writes are noted.

        `expected` is from when the part was sent. `scratch` is the root of its worker's scratch folder.
        """
        written = traces.paths_written()
        needed = traces.paths_read().union(traces.edited_files)
        for path, state in expected.items():
            # A step beside this one may have changed it since, on a disk that they share.
            is_as_left = found.before[path] in (state, self._left[path])
            is_made_anew = path in written and path not in traces.edited_files
            is_used = path in needed or listing_of(path) in needed
            if is_used and not is_as_left and not (is_made_anew and found.before[path] == _ABSENT):
                message = (
                    f"An earlier step wrote {path} on another machine, and it is not the same on this one. "
                    f"{_SHARE} Or give both steps the same 'group:NAME' tag."
                )
                return Failure("handover", message, code="file-differs", details={"file": path})
        for path in filter(os.path.isabs, sorted(needed | written)):
            if problem := self._misplaced(path, path in written, found, scratch):
                return problem
        for path, state in found.after.items():
            is_changed = state != found.before.get(path, _ABSENT)
            if is_changed and (path in written or found.before.get(path) == expected.get(path, "")):
                self._left[path] = state
        return None

    def _misplaced(
        self, path: str, is_written: bool, found: ExternalPathStates, scratch: str | None
    ) -> Failure | None:
        """A failure if the path leads into another scratch folder, or to a file that the worker lacks."""
        meant = _SCRATCH.sub("", path)
        if meant != path and not (scratch and path.startswith(f"{scratch}/")):
            message = (
                f"The path {path} was made absolute in the scratch folder of another worker or run. "
                "Hand on a relative path instead, or let the workers see the notebook's folder."
            )
            return Failure("handover", message, code="file-unavailable", details={"file": path})
        if meant != path and f"{self._folder}/".startswith(f"{meant}/"):
            return None  # The notebook's folder or one above it, as `Path.resolve` asks about
        is_beside = meant != path or (scratch is not None and meant.startswith(f"{self._folder}/"))
        is_missing = found.after[path] == _ABSENT and not is_written and path not in self._left
        is_listed = is_beside and path.endswith(os.sep)
        if (is_written and is_beside) or ((is_missing or is_listed) and os.path.exists(meant)):
            message = f"The step uses {meant}, which its Dask worker does not see. {_SHARE}"
            return Failure("handover", message, code="file-unavailable", details={"file": meant})
        return None
