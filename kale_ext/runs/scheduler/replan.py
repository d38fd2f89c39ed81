"""Corrects the plan where a run proves it wrong, tells the user, and remembers the correction."""

import logging
from typing import Literal

from kale_ext.model.manifest import UNSAVED, Manifest, MissingInput, describe
from kale_ext.model.namespace_state import Conflict, shared_file
from kale_ext.model.plan import LearnedDependency
from kale_ext.model.run import Failure, FailureCode
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.scheduler.ready_queue import ReadyQueue
from kale_ext.store.blobs import Blobs, blobs_in

_LOG = logging.getLogger(__name__)
_MAX_REDOS = 20


class Replanner:
    """Decides what becomes of a result that is about to be committed, and queues parts again."""

    def __init__(self, queue: ReadyQueue, recorder: Recorder) -> None:
        self._queue = queue
        self._validator = queue.validator
        self._recorder = recorder
        self._title = recorder.title

    def check(self, manifest: Manifest) -> bool:
        """Check the first uncommitted result. Returns whether it was thrown away and its part queued."""
        part = manifest.part
        if manifest.crashed:
            return False
        if self._queue.redo_counts[part] >= _MAX_REDOS:
            self._fail(
                manifest, "replan-limit", "This step could not be given the values that Run All gives it."
            )
            return False
        if manifest.ran:
            conflict = next(iter(self._validator.conflicts(manifest)), None)
            if conflict:
                return self._resolve_conflict(manifest, conflict)
        elif not self._validator.succeeded(part) and part not in self._queue.started_in_order:
            self._queue.redo(part)  # It never got to the user's code, and its inputs were a guess.
            return True
        if manifest.missing_input:
            return self._provide_input(manifest, manifest.missing_input)
        if not manifest.failure:
            self._learn_unplanned_order(manifest)
        elif manifest.failure.details.get("missing") == "file":
            return self._redo_after_overlapping(manifest)
        return False

    def join(self, part: str, owner: str, name: str, what: str) -> None:
        """Merge the jobs of two parts: `name` holds `what`, which exists only in the process of `owner`."""
        if part in self._queue.job[owner]:
            return
        self._learn("together", owner, part, name, what)
        self._queue.merge_jobs(owner, part)
        self._recorder.notice(
            f"{_capitalized(self._title(part))} shares a process with {self._title(owner)}, "
            f"because {describe(name)} holds {what}, which cannot be saved."
        )

    def redo_job(self, part: str) -> None:
        """Queue a part again with those above it in its job.

        This is for a part whose inputs are spread over several processes, or whose process is gone.
        """
        above = self._above_in_job(part)
        titles = ", ".join(dict.fromkeys(map(self._title, above)))
        self._recorder.notice(f"Running {titles} again, in the process of {self._title(part)}.")
        for key in (*above, part):
            if key not in self._queue.running:
                self._queue.redo(key)

    def retry(self, part: str, failure: Failure, number: int, allowed: int) -> None:
        """Queue a failed part again. Its job starts over, as the failure has spoilt the job's process."""
        self._recorder.retrying(part, failure)
        title = _capitalized(self._title(part))
        self._recorder.notice(f"{title} failed: {failure.message} Retry {number} of {allowed}.")
        above = self._above_in_job(part)
        if above:
            self.redo_job(part)
        else:
            self._queue.redo(part)
        self._queue.redo_counts.subtract([*above, part])

    def _resolve_conflict(self, manifest: Manifest, conflict: Conflict) -> bool:
        """Deal with a part that took something other than what the parts above it left."""
        part, writer = manifest.part, conflict.writer
        title = _capitalized(self._title(part))
        if writer not in self._queue.parts or self._queue.waits_for(part, writer):
            self._recorder.notice(f"{title} runs again, because {conflict.subject} was made again.")
            self._queue.redo(part)
            return True
        found = self._learn_order(writer, part, conflict.subject)
        earlier = self._validator.results[writer]
        path = shared_file(manifest, earlier) or next(iter(manifest.files_appended), None)
        if path and part not in self._queue.cached:
            # Running it again cannot bring back what the file held before.
            message = (
                f"{title} changed the file {path} out of turn: {found}. "
                "That order is now remembered. Restore the file if it matters, and run again."
            )
            self._fail(manifest, "out-of-order", message)
            return False
        self._recorder.notice(f"{_capitalized(found)}. {title} runs again; the order is remembered.")
        self._queue.redo(part)
        return True

    def _redo_after_overlapping(self, manifest: Manifest) -> bool:
        """Queue a part that missed a file again, if parts above it were still running when it began.

        Native code opens files unseen, so any of those may have been about to write the file.
        """
        part, overlapping = manifest.part, self._validator.ended_after(manifest)
        if not overlapping:
            return False
        title = self._title(part)
        for source in overlapping:
            self._learn(
                "order", source, part, "a file", f"{title} missed a file while {self._title(source)} ran"
            )
        self._recorder.notice(
            f"{_capitalized(title)} missed a file. It runs again, now that the steps above are done."
        )
        self._queue.redo(part)
        return True

    def _provide_input(self, manifest: Manifest, missing: MissingInput) -> bool:
        """Arrange for a part to get the input that it lacked. Returns False if there is no such input."""
        if missing.kind == "together" and missing.part:
            self._share_process(manifest.part, missing.part, missing)
        elif missing.kind == "lost" and missing.part:
            self._make_again(manifest.part, missing.part, missing)
        elif missing.name in self._validator.state.names:
            self._pass_variable(manifest, missing)
        else:
            self._recorder.failed(manifest)  # A plain NameError
            return False
        return True

    def _share_process(self, part: str, owner: str, missing: MissingInput) -> None:
        state = self._validator.state
        # Whoever changed something that the value points into must be in its process too.
        changers = [state.moves[key].part for key in state.reach([missing.name]) if key in state.moves]
        for other in (owner, *changers):
            self.join(part, other, missing.name, missing.detail)
        self.redo_job(part)

    def _make_again(self, part: str, source: str, missing: MissingInput) -> None:
        """Queue the part whose saved value is gone or damaged, and the part that needs the value."""
        self._recorder.notice(f"{missing.detail} Running {self._title(source)} again.")
        if made := self._validator.results.get(source):
            # All at once, or each damaged blob would cost the source another run.
            Blobs([self._recorder.store.blobs]).drop_damaged(blobs_in(made))
        self._queue.redo(source)
        self._queue.redo(part)

    def _pass_variable(self, manifest: Manifest, missing: MissingInput) -> None:
        """Have the part load a variable that analysis missed, and have its source save it if it did not."""
        part, name = manifest.part, missing.name
        state = self._validator.state
        source = missing.part or state.writers.get(name)
        self._queue.add_read(part, name)
        again = [part] if manifest.ran else []
        if source:
            found = f"{self._title(part)} reads {describe(name)} from {self._title(source)}"
            self._learn("name", source, part, name, found)
            if missing.part or state.names[name] == UNSAVED:
                self._queue.add_save(source, name)
                again.insert(0, source)
                self._queue.redo(source)
        if again:
            repeated = " and ".join(map(self._title, again))
            self._recorder.notice(f"Running {repeated} again, as {self._title(part)} needs {describe(name)}.")
        self._queue.redo(part)

    def _learn_unplanned_order(self, manifest: Manifest) -> None:
        """Store a dependency that the plan lacked, although the order happened to be right."""
        state, part = self._validator.state, manifest.part
        sources = {
            state.writers[name]: describe(name) for name in manifest.read_names if name in state.writers
        }
        for key in manifest.read_segments.keys() & state.moves.keys():
            sources[state.moves[key].part] = describe(state.segments[key].name)
        for earlier in self._validator.file_users(manifest):
            if path := shared_file(earlier, manifest) or shared_file(manifest, earlier):
                sources[earlier.part] = f"the file {path}"
        for source, subject in sources.items():
            if not self._queue.waits_for(part, source) and not self._queue.waits_for(source, part):
                self._learn_order(source, part, subject)

    def _learn_order(self, source: str, target: str, subject: str) -> str:
        """Learn that two parts must run in order. Returns the reason, for a message."""
        reason = f"{self._title(source)} and {self._title(target)} must run in order, because of {subject}"
        self._learn("order", source, target, subject, reason)
        return reason

    def _learn(
        self, kind: Literal["order", "together", "name"], source: str, target: str, subject: str, reason: str
    ) -> None:
        """Add an edge to this run, and store it for the plans of later runs."""
        _LOG.debug("Learned a dependency (%s) of %s on %s, over %s", kind, target, source, subject)
        self._queue.add_edge(source, target)
        codes = (self._queue.parts[source].code, self._queue.parts[target].code)
        self._recorder.learn(LearnedDependency(kind, source, target, subject, reason, codes))

    def _above_in_job(self, part: str) -> list[str]:
        job = self._queue.job[part]
        return job[: job.index(part)]

    def _fail(self, manifest: Manifest, code: FailureCode, message: str) -> None:
        manifest.failure = Failure("handover", message, code=code)
        manifest.missing_input = None
        self._recorder.failed(manifest)


def _capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
