"""Notes whether a later run may reuse a part's result, and refuses a result that it should not have reused.

The compiler decides what Kubeflow may cache before any code has run, and a task cannot take itself out of
the cache. But the pod sees what the part really does, and the result carries that to every task below it.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from kale_ext.masking.secrets import Secrets
from kale_ext.model.pod import MACHINE_VARIABLE, PodJob
from kale_ext.model.run import Failure
from kale_ext.model.traces import EVERY_VARIABLE, TODAY, variable_state
from kale_ext.worker.pod.upstream_results import Origin, UpstreamResult, UpstreamResults
from kale_ext.worker.pod.workdir import Workdir

_TASK_AND_OUTPUT = re.compile(r"/[^/]+(/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})?/[^/]+$")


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
        """What a later run needs to judge the result of a part that has just run. None if not cached."""
        if not self._job.cache:
            return None
        states = {name: self._state(name) for name in _compared(result.traces.variables)}
        variables = {name: state for name, state in states.items() if state}
        return Origin(self._run, next(self._doubts(result), ""), self._job.environment, variables)

    def missing_volume(self, result: UpstreamResult) -> Failure | None:
        """A failure if the part has looked for a volume that was left out so that it could be cached."""
        traces, terms = result.traces, self._job.cache
        for path in (*traces.input_files, *traces.output_files):
            if terms and _is_below(self._folder.path / path, terms.unmounted):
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
            if (
                origin
                and origin.run != self._run
                and (reason := origin.doubt or self._change(result, origin))
            ):
                message = (
                    f"Kubeflow took it from its cache, but it {reason}. So Run All may now give something "
                    "else. Tag it 'cache:disabled', or submit with --no-cache. If an earlier result will do, "
                    "tag it 'cache:enabled' or 'cache:1h'."
                )
                return result, Failure(
                    "handover", message, code="stale-cache-hit", details={"run": origin.run}
                )
        return None

    def _doubts(self, result: UpstreamResult) -> Iterator[str]:
        """What the part took or did that the task's key does not hold, as clauses about it."""
        traces, terms = result.traces, self._job.cache
        assert terms
        is_tagged = result.manifest.part in terms.tagged
        if traces.uncacheable_reason and (traces.may_be_spoilt or not is_tagged):
            yield traces.uncacheable_reason
        if not is_tagged and (not result.manifest.traces or EVERY_VARIABLE in traces.variables):
            yield "may read any environment variable"
        for name in sorted(traces.paths_read() | traces.paths_written()):
            path = Path(os.path.realpath(self._folder.path / name))
            # An import looks into the notebook's folder, for many names that are not there.
            is_used = name in traces.output_files or path.is_file() or name.endswith(os.sep)
            is_used = is_used or os.path.isabs(name)
            if is_used and self._is_mounted(path) and not _is_below(path, terms.paths):
                yield f"uses {path}, which is on a volume"

    def _is_mounted(self, path: Path) -> bool:
        """Whether a path is on one of the pipeline's volumes, or on one that a PodDefault has added."""
        if self._folder.is_on_volume(path):
            return True
        if not self._folder.base or _is_below(path, (str(self._folder.base), "/proc", "/sys", "/dev")):
            return False
        return _device(path) not in (_device(Path("/")), _device(self._folder.base))

    def _change(self, result: UpstreamResult, origin: Origin) -> str:
        """What has changed of the date and the variables that the part read, as far as this pod can tell."""
        for name in _compared(result.traces.variables):
            is_comparable = name == TODAY or origin.environment == self._job.environment
            if is_comparable and self._state(name) != origin.variables.get(name, ""):
                subject = "the date" if name == TODAY else f"the environment variable {name}"
                return f"reads {subject}, and that has changed"
        return ""

    def _state(self, name: str) -> str:
        value = variable_state(name, os.environ)
        return "" if value is None else self._secrets.digest(str(value))


def _compared(variables: Iterable[str]) -> list[str]:
    return [name for name in variables if name != EVERY_VARIABLE and not MACHINE_VARIABLE.fullmatch(name)]


def _is_below(path: Path, folders: Iterable[str]) -> bool:
    return any(path.is_relative_to(os.path.realpath(folder)) for folder in folders)


def _device(path: Path) -> int:
    """The file system of a path's nearest folder. On an overlay, a file may tell that of its layer."""
    return next(folder for folder in (path, *path.parents) if os.path.isdir(folder)).stat().st_dev
