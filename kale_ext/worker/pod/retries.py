"""Tries a failed part again in its pod, if the rules that all runs share allow it.

Argo's retries cannot stand in. Kubeflow 2.4 ignores them, on 2.17 they leave out a step that raises, and
they would repeat the outside effects of the steps that ran earlier in the pod.
"""

import sys
from collections import defaultdict
from pathlib import Path

from kale_ext.model.pod import PodJob
from kale_ext.model.retry_rules import HAS_EFFECTS, Blocker, announcement, obstacle_in, refusal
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
        blockers = (Blocker(each.title, self._obstacle(each, manifest.crashed)) for each in earlier)
        blocker = next((each for each in blockers if each.obstacle), None)
        reason = refusal(manifest, blocker, not manifest.crashed)
        notice = reason or announcement(manifest.failure.message, len(failed) + 1, allowed, blocker)
        print(f"{result.title[:1].upper()}{result.title[1:]} {notice}", file=sys.stderr, flush=True)
        if reason:
            return False
        failed.append(result)
        if not blocker:
            child.discard()
            for each in earlier:
                del self._upstream.results[each.manifest.part]
        return True

    def _obstacle(self, result: UpstreamResult, has_crashed: bool) -> str:
        """Why an earlier part cannot run again, as the end of a sentence about it. Empty if it can."""
        if result.traces.has_effects or result.files:
            return HAS_EFFECTS
        if result.manifest.left_open and not has_crashed:
            return "has left something open"
        states = result.traces.input_files
        return obstacle_in(next((p for p in states if not holds(states[p], self._folder / p)), None))
