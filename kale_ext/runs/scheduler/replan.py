"""Mends the plan where a run proves it wrong, tells the user, and remembers."""

from dataclasses import replace
from itertools import pairwise
from typing import Literal

from kale_ext.model.manifest import UNSAVED, Manifest, MissingInput, describe
from kale_ext.model.namespace_state import Conflict, shared_file
from kale_ext.model.plan import LearnedDependency
from kale_ext.model.run import Failure, FailureCode
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.scheduler.ready_queue import ReadyQueue
from kale_ext.store.blobs import Blobs, blobs_in

_MAX_REPAIRS = 20


class Replanner:
    def __init__(self, queue: ReadyQueue, recorder: Recorder) -> None:
        self._queue = queue
        self._validator = queue.validator
        self._recorder = recorder

    def check(self, manifest: Manifest) -> bool:
        """Returns whether the result was thrown away."""
        part = manifest.part
        if manifest.crashed:
            return False
        if self._queue.repairs[part] >= _MAX_REPAIRS:
            return self._fail(
                manifest, "replan-limit", "This step could not be given the values that Run All gives it."
            )
        if not manifest.ran and not self._validator.succeeded(part) and part not in self._queue.exact:
            self._queue.redo(part)  # It never got to the user's code, and its view was a guess.
            return True
        if manifest.ran and (conflict := next(iter(self._validator.conflicts(manifest)), None)):
            return self._resolve(manifest, conflict)
        if manifest.missing_input:
            return self._provide(manifest, manifest.missing_input)
        if not manifest.failure:
            self._learn_from_luck(manifest)
        elif manifest.failure.details.get("missing") == "file" and (
            beside := self._validator.ended_after(manifest)
        ):
            return self._retry_after(part, beside)
        return False

    def _resolve(self, manifest: Manifest, conflict: Conflict) -> bool:
        part, writer, title = manifest.part, conflict.writer, self._recorder.title
        if writer not in self._queue.parts or self._queue.waits_for(part, writer):
            self._recorder.notice(
                f"{_opening(title(part))} runs again, because {conflict.subject} was made again."
            )
            self._queue.redo(part)
            return True
        found = f"{title(writer)} and {title(part)} must run in order, because of {conflict.subject}"
        self._learn("order", writer, part, conflict.subject, found)
        earlier = self._validator.results[writer]
        path = shared_file(manifest, earlier) or next(iter(manifest.files_appended), None)
        if path and part not in self._queue.cached:
            # Running it again cannot bring back what the file held before.
            message = (
                f"{_opening(title(part))} changed the file {path} out of turn: {found}. "
                "That order is now remembered. Restore the file if it matters, and run again."
            )
            return self._fail(manifest, "out-of-order", message)
        self._recorder.notice(
            f"{_opening(found)}. {_opening(title(part))} runs again; the order is remembered."
        )
        self._queue.redo(part)
        return True

    def _retry_after(self, part: str, beside: list[str]) -> bool:
        """Native code opens files unseen, so one of these may have been about to write it."""
        title = self._recorder.title
        for source in beside:
            self._learn(
                "order", source, part, "a file", f"{title(part)} missed a file while {title(source)} ran"
            )
        self._recorder.notice(
            f"{_opening(title(part))} missed a file. It runs again, now that the steps above are done."
        )
        self._queue.redo(part)
        return True

    def _provide(self, manifest: Manifest, need: MissingInput) -> bool:
        part, state, title = manifest.part, self._validator.state, self._recorder.title
        if need.kind == "together" and need.part:
            # Whoever changed something that the value points into must be in its process too.
            movers = [state.moves[key].part for key in state.reach([need.name]) if key in state.moves]
            for other in (need.part, *movers):
                self.join(part, other, need.name, need.detail)
            self.redo_job(part)
            return True
        if need.kind == "lost" and need.part:
            self._recorder.notice(f"{need.detail} Running {title(need.part)} again.")
            if maker := self._validator.results.get(need.part):  # Else each would cost it another run.
                Blobs([self._recorder.store.blobs]).drop_damaged(blobs_in(maker))
            self._queue.redo(need.part)
            self._queue.redo(part)
            return True
        if need.name not in state.names:
            self._recorder.failed(manifest)  # A plain NameError
            return False
        source = need.part or state.writers.get(need.name)
        self._queue.parts[part] = replace(
            self._queue.parts[part], reads=(*self._queue.parts[part].reads, need.name)
        )
        again = [part] if manifest.ran else []
        if source:
            found = f"{title(part)} reads {describe(need.name)} from {title(source)}"
            self._learn("name", source, part, need.name, found)
            if need.part or state.names[need.name] == UNSAVED:
                self._queue.parts[source] = replace(
                    self._queue.parts[source], saves=(*self._queue.parts[source].saves, need.name)
                )
                again.insert(0, source)
                self._queue.redo(source)
        if again:
            repeated = " and ".join(map(title, again))
            self._recorder.notice(f"Running {repeated} again, as {title(part)} needs {describe(need.name)}.")
        self._queue.redo(part)
        return True

    def join(self, part: str, holder: str, name: str, what: str) -> None:
        """`part` needs a value that exists only in the process of `holder`."""
        title = self._recorder.title
        if part not in self._queue.job[holder]:
            self._learn("together", holder, part, name, what)
            merged = sorted(
                {*self._queue.job[holder], *self._queue.job[part]},
                key=lambda key: self._queue.parts[key].position,
            )
            self._queue.job |= dict.fromkeys(merged, merged)
            for above, below in pairwise(merged):
                self._queue.order(above, below)
            self._recorder.notice(
                f"{_opening(title(part))} shares a process with {title(holder)}, "
                f"because {describe(name)} holds {what}, which cannot be saved."
            )

    def redo_job(self, part: str) -> None:
        """For when what `part` needs is spread over several processes, or its process is gone."""
        above = self._queue.job[part][: self._queue.job[part].index(part)]
        titles = ", ".join(dict.fromkeys(map(self._recorder.title, above)))
        self._recorder.notice(f"Running {titles} again, in the process of {self._recorder.title(part)}.")
        for key in (*above, part):
            if key not in self._queue.running:
                self._queue.redo(key)

    def retry(self, part: str, failure: Failure, number: int, allowed: int) -> None:
        """With its whole job, since the process that the others left their state in is spoilt."""
        title, job = self._recorder.title(part), self._queue.job[part]
        self._recorder.retrying(part, failure)
        self._recorder.notice(f"{_opening(title)} failed: {failure.message} Retry {number} of {allowed}.")
        self.redo_job(part) if job[0] != part else self._queue.redo(part)
        self._queue.repairs.subtract(job[: job.index(part) + 1])

    def _learn_from_luck(self, manifest: Manifest) -> None:
        """It took something from a part that it does not wait for, which happened to be done."""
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
                titles = " and ".join(map(self._recorder.title, (source, part)))
                self._learn(
                    "order", source, part, subject, f"{titles} must run in order, because of {subject}"
                )

    def _learn(
        self, kind: Literal["order", "together", "name"], source: str, target: str, subject: str, reason: str
    ) -> None:
        self._queue.order(source, target)
        codes = (self._queue.parts[source].code, self._queue.parts[target].code)
        self._recorder.learn(LearnedDependency(kind, source, target, subject, reason, codes))

    def _fail(self, manifest: Manifest, code: FailureCode, message: str) -> bool:
        manifest.failure, manifest.missing_input = Failure("handover", message, code=code), None
        self._recorder.failed(manifest)
        return False


def _opening(text: str) -> str:
    return text[:1].upper() + text[1:]
