"""Notes whether a later run may reuse a part's result, and refuses a result that it should not have reused.

The compiler decides what Kubeflow may cache before any code has run, and a task cannot take itself out of
the cache. But the pod sees what the part really does, and the result carries that to every task below it.
"""

import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from kale_ext.masking.secrets import Secrets
from kale_ext.model.pod import MACHINE_VARIABLE, UNKEYED_VARIABLE, PodJob
from kale_ext.model.run import Failure
from kale_ext.model.traces import EVERY_VARIABLE, TODAY
from kale_ext.worker.pod.upstream_results import Origin, UpstreamResult, UpstreamResults
from kale_ext.worker.pod.workdir import Workdir

_TASK_AND_OUTPUT = re.compile(r"/[^/]+(/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})?/[^/]+$")
_DISABLE = "To run it every time, tag it 'cache:disabled' or submit with --no-cache."
_ACCEPT = f"{_DISABLE} If an earlier result will do, tag it 'cache:enabled' or 'cache:1h'."


def run_of(output_uri: str) -> str:
    """The folder of a run's artifacts. An output is at RUN/TASK/UUID/NAME, or at RUN/TASK/NAME."""
    return _TASK_AND_OUTPUT.sub("", output_uri.partition("?")[0])


class CachedResults:
    """The checks of one task, which belongs to the `run` that `run_of` gave."""

    def __init__(
        self, job: PodJob, run: str, folder: Workdir, upstream: UpstreamResults, secrets: Secrets
    ) -> None:
        self._job, self._run, self._folder, self._upstream, self._secrets = (
            job,
            run,
            folder,
            upstream,
            secrets,
        )

    def origin_of(self, result: UpstreamResult) -> Origin | None:
        """What a later run needs to judge the result of a part that has just run. None if not cached.

        Prints a warning if a later run is going to refuse the result.
        """
        if not (conditions := self._job.cache):
            return None
        reason, remedy = next(self._reasons_against_reuse(result), ("", ""))
        day_ends = 0.0
        if TODAY in result.traces.variables:
            year, month, day = time.localtime(result.manifest.started)[:3]
            day_ends = time.mktime((year, month, day + 1, 0, 0, 0, 0, 0, -1))
        start = f"Warning: Kubeflow caches {result.title}, but it"
        if reason:
            print(f"{start} {reason}. This run is right, and the next will stop. {remedy}", file=sys.stderr)
        elif day_ends and not conditions.has_date:
            print(f"{start} reads the date. A run on another day will stop. {_DISABLE}", file=sys.stderr)
        return Origin(self._run, reason, remedy, self._unkeyed_variables(result), day_ends)

    def missing_volume(self, result: UpstreamResult) -> Failure | None:
        """A failure if the part has looked for a volume that was left out so that it could be cached."""
        traces, conditions = result.traces, self._job.cache
        for path in (*traces.input_files, *traces.output_files):
            if conditions and _is_below(self._folder.path / path, conditions.unmounted):
                message = (
                    f"This step uses {path}, on a volume that was not mounted, as its code does not show "
                    "that it needs one. Tag it 'cache:disabled'."
                )
                return Failure("handover", message, code="file-unavailable", details={"file": path})
        return None

    def first_stale(self) -> tuple[UpstreamResult, Failure] | None:
        """The first result that comes from an earlier run and may differ now, with the failure to report."""
        for result in self._upstream.in_order():
            origin = result.origin
            if not origin or origin.run == self._run:
                continue
            if reason := origin.reason or self._change(result, origin):
                message = (
                    f"Kubeflow took it from its cache, but it {reason}. So Run All may now give something "
                    f"else. {origin.remedy or _DISABLE}"
                )
                return result, Failure(
                    "handover", message, code="stale-cache-hit", details={"run": origin.run}
                )
        return None

    def _reasons_against_reuse(self, result: UpstreamResult) -> Iterator[tuple[str, str]]:
        """What the part took or did that the task's key does not hold: a clause about it, and the remedy."""
        traces, conditions = result.traces, self._job.cache
        assert conditions
        if traces.may_be_spoilt:
            yield traces.uncacheable_reason, f"Mend that error. {_DISABLE}"
        for name in sorted(traces.paths_read() | traces.paths_written()):
            path = Path(os.path.realpath(self._folder.path / name))
            # An import looks into the notebook's folder, for many names that are not there.
            is_used = name in traces.output_files or path.is_file() or name.endswith(os.sep)
            is_used = is_used or os.path.isabs(name)
            if is_used and self._is_mounted(path) and not _is_below(path, conditions.paths):
                yield f"uses {path}, which is on a volume", _DISABLE
        if result.manifest.part in conditions.tagged:
            return
        if reason := traces.uncacheable_reason:
            seeding = traces.missing_seed.partition(f"{reason}: ")[2]
            yield reason, f"To make it repeatable, {seeding}. {_ACCEPT}" if seeding else _ACCEPT
        if not result.manifest.traces or EVERY_VARIABLE in traces.variables:
            yield "may read any environment variable", _ACCEPT

    def _is_mounted(self, path: Path) -> bool:
        """Whether a path is on one of the pipeline's volumes, or on one that a PodDefault has added."""
        if self._folder.is_on_volume(path):
            return True
        if not self._folder.base or _is_below(path, (str(self._folder.base), "/proc", "/sys", "/dev")):
            return False
        return _device(path) not in (_device(Path("/")), _device(self._folder.base))

    def _change(self, result: UpstreamResult, origin: Origin) -> str:
        """What has changed of the date and the variables that the part read, and that no key holds."""
        if 0 < origin.day_ends <= time.time():
            return "reads the date, and that has changed"
        if changed := self._unkeyed_variables(result).items() ^ origin.variables.items():
            return f"reads the environment variable {min(changed)[0]}, and that has changed"
        return ""

    def _unkeyed_variables(self, result: UpstreamResult) -> dict[str, str]:
        """Digests of the variables that the part read and no key holds. Labels have no say in those."""
        return {
            name: self._secrets.digest(os.environ[name])
            for name in os.environ.keys() & result.traces.variables
            if re.match(UNKEYED_VARIABLE, f"{name}={os.environ[name]}")
            and not MACHINE_VARIABLE.fullmatch(name)
        }


def _is_below(path: Path, folders: Iterable[str]) -> bool:
    return any(path.is_relative_to(os.path.realpath(folder)) for folder in folders)


def _device(path: Path) -> int:
    """The file system of a path's nearest folder. On an overlay, a file may tell that of its layer."""
    return next(folder for folder in (path, *path.parents) if os.path.isdir(folder)).stat().st_dev
