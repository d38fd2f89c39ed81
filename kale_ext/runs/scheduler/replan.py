"""Mends the plan where a run proves it wrong, tells the user, and remembers."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import Literal

from kale_ext.model.manifest import UNSAVED, Manifest, Need, describe
from kale_ext.model.namespace_state import Conflict, shared_file
from kale_ext.model.plan import Lesson
from kale_ext.model.run import Failure
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.scheduler.queue import Schedule
from kale_ext.store.blobs import Blobs, blobs_in

_MOST_REPAIRS = 20
_MISSING_FILE = re.compile(r"FileNotFoundError|No such file|does not exist|unable to open", re.IGNORECASE)


class Repair:
    def __init__(self, schedule: Schedule, recorder: Recorder) -> None:
        self._schedule = schedule
        self._ledger = schedule.ledger
        self._recorder = recorder

    def check(self, manifest: Manifest) -> bool:
        """Returns whether the result was thrown away."""
        part = manifest.part
        if manifest.crashed:
            return False
        if self._schedule.repairs[part] >= _MOST_REPAIRS:
            return self._fail(manifest, "This step could not be given the values that Run All gives it.")
        if not manifest.ran and not self._ledger.succeeded(part) and part not in self._schedule.exact:
            self._schedule.redo(part)  # It never got to the user's code, and its view was a guess.
            return True
        if manifest.ran and (conflict := next(iter(self._ledger.conflicts(manifest)), None)):
            return self._resolve(manifest, conflict)
        if manifest.need:
            return self._provide(manifest, manifest.need)
        if not manifest.failure:
            self._learn_from_luck(manifest)
        elif _MISSING_FILE.search(manifest.failure.message) and (
            beside := self._ledger.ended_after(manifest)
        ):
            return self._retry_after(part, beside)
        return False

    def _resolve(self, manifest: Manifest, conflict: Conflict) -> bool:
        part, writer, title = manifest.part, conflict.writer, self._recorder.title
        if writer not in self._schedule.parts or self._schedule.waits_for(part, writer):
            self._recorder.notice(
                f"{_opening(title(part))} runs again, because {conflict.subject} was made again."
            )
            self._schedule.redo(part)
            return True
        found = f"{title(writer)} and {title(part)} must run in order, because of {conflict.subject}"
        self._learn("order", writer, part, conflict.subject, found)
        earlier = self._ledger.results[writer]
        path = shared_file(manifest, earlier) or next(iter(manifest.files_appended), None)
        if path and part not in self._schedule.cached:
            # Running it again cannot bring back what the file held before.
            message = (
                f"{_opening(title(part))} changed the file {path} out of turn: {found}. "
                "That order is now remembered. Restore the file if it matters, and run again."
            )
            return self._fail(manifest, message)
        self._recorder.notice(
            f"{_opening(found)}. {_opening(title(part))} runs again; the order is remembered."
        )
        self._schedule.redo(part)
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
        self._schedule.redo(part)
        return True

    def _provide(self, manifest: Manifest, need: Need) -> bool:
        part, view, title = manifest.part, self._ledger.view, self._recorder.title
        if need.kind == "together" and need.part:
            # Whoever changed something that the value points into must be in its process too.
            movers = [view.moves[key].part for key in view.reach([need.name]) if key in view.moves]
            for other in (need.part, *movers):
                self.join(part, other, need.name, need.detail)
            self.redo_job(part)
            return True
        if need.kind == "lost" and need.part:
            self._recorder.notice(f"{need.detail} Running {title(need.part)} again.")
            if maker := self._ledger.results.get(need.part):  # Else each would cost it another run.
                Blobs([self._recorder.home.blobs]).drop_damaged(blobs_in(maker))
            self._schedule.redo(need.part)
            self._schedule.redo(part)
            return True
        if need.name not in view.names:
            self._recorder.failed(manifest)  # A plain NameError
            return False
        source = need.part or view.writers.get(need.name)
        self._schedule.parts[part] = replace(
            self._schedule.parts[part], reads=(*self._schedule.parts[part].reads, need.name)
        )
        again = [part] if manifest.ran else []
        if source:
            found = f"{title(part)} reads {describe(need.name)} from {title(source)}"
            self._learn("name", source, part, need.name, found)
            if need.part or view.names[need.name] == UNSAVED:
                self._schedule.parts[source] = replace(
                    self._schedule.parts[source], keeps=(*self._schedule.parts[source].keeps, need.name)
                )
                again.insert(0, source)
                self._schedule.redo(source)
        if again:
            repeated = " and ".join(map(title, again))
            self._recorder.notice(f"Running {repeated} again, as {title(part)} needs {describe(need.name)}.")
        self._schedule.redo(part)
        return True

    def join(self, part: str, holder: str, name: str, what: str) -> None:
        """`part` needs a value that exists only in the process of `holder`."""
        title = self._recorder.title
        if part not in self._schedule.job[holder]:
            self._learn("together", holder, part, name, what)
            merged = sorted(
                {*self._schedule.job[holder], *self._schedule.job[part]},
                key=lambda key: self._schedule.parts[key].position,
            )
            self._schedule.job |= dict.fromkeys(merged, merged)
            for above, below in pairwise(merged):
                self._schedule.order(above, below)
            self._recorder.notice(
                f"{_opening(title(part))} shares a process with {title(holder)}, "
                f"because {describe(name)} holds {what}, which cannot be saved."
            )

    def redo_job(self, part: str) -> None:
        """For when what `part` needs is spread over several processes, or its process is gone."""
        above = self._schedule.job[part][: self._schedule.job[part].index(part)]
        titles = ", ".join(dict.fromkeys(map(self._recorder.title, above)))
        self._recorder.notice(f"Running {titles} again, in the process of {self._recorder.title(part)}.")
        for key in (*above, part):
            if key not in self._schedule.running:
                self._schedule.redo(key)

    def retry(self, part: str, failure: Failure, number: int, allowed: int) -> None:
        """With its whole job, since the process that the others left their state in is spoilt."""
        title, job = self._recorder.title(part), self._schedule.job[part]
        self._recorder.notice(f"{_opening(title)} failed: {failure.message} Retry {number} of {allowed}.")
        self.redo_job(part) if job[0] != part else self._schedule.redo(part)
        self._schedule.repairs.subtract(job[: job.index(part) + 1])

    def _learn_from_luck(self, manifest: Manifest) -> None:
        """It took something from a part that it does not wait for, which happened to be done."""
        view, part = self._ledger.view, manifest.part
        sources = {view.writers[name]: describe(name) for name in manifest.read_names if name in view.writers}
        for key in manifest.read_segments.keys() & view.moves.keys():
            sources[view.moves[key].part] = describe(view.segments[key].name)
        for earlier in self._ledger.file_users(manifest):
            if path := shared_file(earlier, manifest) or shared_file(manifest, earlier):
                sources[earlier.part] = f"the file {path}"
        for source, subject in sources.items():
            if not self._schedule.waits_for(part, source) and not self._schedule.waits_for(source, part):
                titles = " and ".join(map(self._recorder.title, (source, part)))
                self._learn(
                    "order", source, part, subject, f"{titles} must run in order, because of {subject}"
                )

    def _learn(
        self, kind: Literal["order", "together", "name"], source: str, target: str, subject: str, reason: str
    ) -> None:
        self._schedule.order(source, target)
        codes = (self._schedule.parts[source].code, self._schedule.parts[target].code)
        self._recorder.learn(Lesson(kind, source, target, subject, reason, codes))

    def _fail(self, manifest: Manifest, message: str) -> bool:
        manifest.failure, manifest.need = Failure("handover", message), None
        self._recorder.failed(manifest)
        return False


def _opening(text: str) -> str:
    return text[:1].upper() + text[1:]
