"""Decides whether a failed part is tried again in its pod, by the rules that a local run has.

Argo's retries cannot stand in. Kubeflow 2.4 ignores them, on 2.17 they leave out a step that raises, and
they would repeat the outside effects of the steps that ran earlier in the pod.
"""

import sys
from collections import defaultdict
from pathlib import Path

from kale_ext.model.manifest import describe
from kale_ext.model.pod import PodJob
from kale_ext.util.file_state import holds
from kale_ext.worker.pod.child import ChildProcess
from kale_ext.worker.pod.upstream_results import UpstreamResult, UpstreamResults


class Retries:
    """The retries of one job's parts."""

    def __init__(self, job: PodJob, upstream: UpstreamResults, folder: Path) -> None:
        self._job, self._upstream, self._folder = job, upstream, folder
        self.failed: dict[str, list[UpstreamResult]] = defaultdict(list)
        """By part, the tries after which it was tried again."""

    def prepare(self, result: UpstreamResult, child: ChildProcess) -> bool:
        """Prepare another try of the part that has failed with `result`. Returns False if it gets none.

        The job's earlier parts lose their results if they must run again in the new process.
        """
        manifest = result.manifest
        failed, allowed = self.failed[manifest.part], self._job.retries.get(manifest.part, 0)
        if len(failed) >= allowed or not manifest.failure:
            return False
        earlier = [each for each in self._upstream.in_order() if each.job == self._job.name]
        blocker = next((each for each in earlier if not self._can_run_again(each, manifest.crashed)), None)
        if blocker and (manifest.crashed or manifest.changed_input):
            changed = manifest.changed_input and f"may have changed {describe(manifest.changed_input)}"
            _say(
                f"No retry of {result.title}: the failed try {changed or 'has ended its process'}, and "
                f"{blocker.title} cannot safely run again. Make what it needs in the step itself."
            )
            return False
        failed.append(result)
        place = f"the same process, with what {blocker.title} left there" if blocker else "a new process"
        _say(f"Retry {len(failed)} of {allowed} of {result.title}, in {place}: {manifest.failure.message}")
        if not blocker:
            child.discard()
            for each in earlier:
                del self._upstream.results[each.manifest.part]
        return True

    def _can_run_again(self, result: UpstreamResult, has_crashed: bool) -> bool:
        """Whether a second run would repeat no effect, close nothing, and read what the first one read."""
        traces = result.traces
        if traces.has_effects or result.files or (result.manifest.left_open and not has_crashed):
            return False
        return all(holds(state, self._folder / path) for path, state in traces.input_files.items())


def _say(notice: str) -> None:
    print(notice, file=sys.stderr, flush=True)
