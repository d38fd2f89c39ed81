"""Queues parts that have run again, unless that would repeat an outside effect or read a changed file."""

from collections import Counter
from collections.abc import Iterable

from kale_ext.model.manifest import Manifest, describe
from kale_ext.model.plan import Plan
from kale_ext.model.retry_rules import HAS_EFFECTS, Blocker, announcement, obstacle_in, refusal
from kale_ext.model.run import Failure, FailureCode
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.scheduler.placement import Placement
from kale_ext.runs.scheduler.process_pool import ProcessPool
from kale_ext.runs.scheduler.ready_queue import ReadyQueue

_MAX_LOSSES = 3
"""How often a part is run again after its machine was lost. The part itself may be crashing them."""
_MAX_MISSES = 100
"""How often a part is run again because its machine lacked a file. Each time it is sent one more."""


class Rerunner:
    """Decides whether parts can run a second time, and which others must then run with them."""

    def __init__(
        self, plan: Plan, queue: ReadyQueue, processes: ProcessPool, placement: Placement, recorder: Recorder
    ) -> None:
        self.failures: Counter[str] = Counter()
        """How many of its retries each part has used."""
        self._losses: Counter[str] = Counter()
        self._misses: Counter[str] = Counter()
        self._plan = plan
        self._queue = queue
        self._results = queue.validator.results
        self._processes = processes
        self._placement = placement
        self._recorder = recorder

    def rerun(self, part: str, others: Iterable[str], code: FailureCode, cause: str) -> bool:
        """Queue a part again, with `others` above it. If that is not safe, fail the part and return False.

        `cause` is the sentence that says why they would have to run again.
        """
        again = self._with_their_processes([*others, part])
        for key in again:
            if obstacle := self._obstacle(key):
                message = (
                    f"{cause} That takes a second run of {self._recorder.title(key)}, which {obstacle}. "
                    "The next run will know this from the start: run again."
                )
                self.fail(part, Failure("handover", message, code=code))
                return False
        if titles := [self._recorder.title(key) for key in again if self._has_run(key)]:
            self._recorder.notice(f"{cause} Running {' and '.join(dict.fromkeys(titles))} again.")
        self._redo(again)
        return True

    def remake(self, part: str, name: str, maker: str) -> bool:
        """Queue a part again with the parts that make a large value, which it unexpectedly lacks."""
        cause = (
            f"{capitalized(self._recorder.title(part))} needs {describe(name)}, which was too large to save."
        )
        return self.rerun(part, [maker], "unforeseen-input", cause)

    def fail(self, part: str, failure: Failure) -> None:
        """Fail a part for a reason that is not in its own code."""
        manifest = self._results.get(part) or Manifest(part, self._queue.parts[part].position, crashed=True)
        manifest.failure, manifest.missing_input = failure, None
        self._queue.fail(manifest)

    def retry(self, manifest: Manifest) -> bool:
        """Queue a failed part again if it has retries left. A lost machine does not use one up."""
        part, failure = manifest.part, manifest.failure
        task = self._processes.tasks.get(part)
        if failure is None or task is None:
            return False
        if task.process.lost and failure.code == "file-unavailable":
            used, allowed = self._misses, _MAX_MISSES
        elif task.process.lost:
            used, allowed = self._losses, _MAX_LOSSES
        else:
            used, allowed = self.failures, self._plan.options_of(task.part).retries or 0
        if used[part] >= allowed:
            return False

        # A failure spoils its process, so all that only the process has is made again too, if it can be.
        again = self._with_their_processes([part])
        kept = next((key for key in again if key != part and self._obstacle(key)), None)
        kept = kept or self._left_open_beside(part)
        title = self._recorder.title
        blocker = Blocker(title(kept), self._obstacle(kept)) if kept else None
        if reason := refusal(manifest, blocker, bool(self._processes.process_of(part))):
            self._recorder.notice(f"{capitalized(title(part))} {reason}")
            return False
        used[part] += 1
        self._recorder.retrying(part, failure)
        notice = f"{capitalized(title(part))} {announcement(failure.message, used[part], allowed, blocker)}"
        if kept:
            again = [part]
            self._placement.move(part, kept)
            self._queue.redo(part)
        else:
            if len(again) > 1:
                notice += (
                    f" {capitalized(', '.join(dict.fromkeys(map(title, again[:-1]))))} must run again too."
                )
            self._redo(again)
        self._recorder.notice(notice)
        self._queue.redo_counts.subtract(again)
        return True

    def _left_open_beside(self, part: str) -> str | None:
        """An earlier part whose open files, temporary folders or programs would end with this process."""
        process = self._processes.process_of(part)
        mates = [key for key in self._processes.parts_in(process) if key != part] if process else []
        return next((key for key in mates if self._has_run(key) and self._results[key].left_open), None)

    def _with_their_processes(self, parts: list[str]) -> list[str]:
        """These parts, and those whose state is lost with their processes, in notebook order."""
        last = max((self._queue.parts[key] for key in parts), key=lambda part: part.position)
        owned = self._placement.owned_values(last, self._queue.validator.state).values()
        owners = {each.part for each in owned if not each.too_large}
        found, pending = set(parts), list(parts)
        while pending:
            key = pending.pop()
            job = self._queue.job[key]
            more = set(job[: job.index(key)]) if self._has_run(key) or key != last.id else set()
            if self._has_run(key):
                mates = self._processes.parts_in(self._processes.tasks[key].process)
                if not owners.isdisjoint(mates):
                    more.update(filter(self._left_unpicklable, mates))
                more.update(each.part for each in owned if each.too_large and each.part in mates)
            more |= self._makers_of_large_inputs(key)
            pending += more - found
            found |= more
        return sorted(found - self._queue.running, key=lambda key: self._queue.parts[key].position)

    def _makers_of_large_inputs(self, part: str) -> set[str]:
        """The parts that made the values, too large to save, which this one took and may have changed."""
        segments = self._queue.validator.state.segments
        taken = self._results[part].read_segments if part in self._results else ()
        return {segments[key].part for key in taken if key in segments and segments[key].too_large}

    def _left_unpicklable(self, part: str) -> bool:
        manifest = self._results.get(part)
        return manifest is not None and any(each.unpicklable_reason for each in manifest.segments.values())

    def _has_run(self, part: str) -> bool:
        """Whether any of the part's code has run in this run, and its result still counts."""
        return part in self._results and self._results[part].ran and part not in self._queue.cached

    def _obstacle(self, part: str) -> str:
        """Why a part cannot run again, as the end of a sentence about it. Empty if it can."""
        manifest = self._results.get(part)
        if manifest is None or not manifest.ran or manifest.traces is None:
            return ""
        validator, traces = self._queue.validator, manifest.traces
        if traces.has_effects and part not in self._queue.cached:
            return HAS_EFFECTS
        is_committed = part in validator.committed
        return obstacle_in(validator.changed_file(traces, with_outputs=True) if is_committed else None)

    def _redo(self, parts: list[str]) -> None:
        spoilt = {self._processes.tasks[key].process for key in parts if self._has_run(key)}
        self._processes.retire(spoilt - self._processes.busy.keys())
        for key in parts:
            if self._queue.validator.succeeded(key):
                self._queue.to_remake[key] = self._results[key]
            self._queue.redo(key)


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
