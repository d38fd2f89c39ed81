"""Decides what may run next, checks what has run, and repairs the plan where a run proves it wrong."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Literal

from kale_ext.engines.ledger import Ledger
from kale_ext.engines.recorder import Recorder
from kale_ext.model.handover import UNSAVED, Manifest, Need, describe
from kale_ext.model.plan import Lesson, Part, Plan
from kale_ext.model.run import Failure
from kale_ext.model.view import Conflict, View, shared_file

_MOST_REPAIRS = 20
_MISSING_FILE = re.compile(r"FileNotFoundError|No such file|does not exist|unable to open", re.IGNORECASE)


class Schedule:
    def __init__(self, plan: Plan, parameters: dict[str, str], recorder: Recorder) -> None:
        self.ledger = Ledger(plan, parameters)
        self.parts = {part.id: part for part in plan.parts}
        self.job = {part: list(job.parts) for job in plan.jobs for part in job.parts}
        """The parts that share a process with each part, in their order."""
        self.running: set[str] = set()
        self.discarded: list[str] = []
        """Parts whose results were thrown away, for the engine to see to their processes."""
        self._recorder = recorder
        self._after = {part.id: set(part.after) for part in plan.parts}
        self._followers: dict[str, set[str]] = {part: set() for part in self.parts}
        for part in plan.parts:
            for source in part.after:
                self._followers[source].add(part.id)
        self._candidates = {part.id for part in plan.parts if not part.after}
        self._last_read = {n: p.position for p in plan.parts for n in (("*",) if p.reads_all else p.reads)}
        self._exact: set[str] = set()
        self._lost: set[str] = set()
        self._repairs: Counter[str] = Counter()

    def ready(self) -> Iterator[tuple[Part, View]]:
        """The parts that may start, each with its view. The engine need not start them all."""
        for key in sorted(self._candidates, key=lambda key: self.parts[key].position):
            waiting = key not in self.running and key not in self.ledger.results and key not in self._lost
            if not waiting or not all(map(self.ledger.succeeded, self._after[key])):
                self._candidates.discard(key)
            elif self.parts[key].kind == "metrics" and not self.is_next(self.parts[key]):
                continue  # Nothing waits for it, so it need not guess.
            elif view := self.ledger.view_for(self.parts[key], self._after[key]):
                yield self.parts[key], view

    def spent(self, part: Part, view: View) -> tuple[str, ...]:
        """The saved variables that no part below this one reads."""
        if self._last_read.get("*", -1) > part.position:
            return ()
        saved = (name for name, target in view.names.items() if target and name.isidentifier())
        return tuple(name for name in saved if self._last_read.get(name, -1) <= part.position)

    def is_next(self, part: Part) -> bool:
        return self.ledger.next is not None and self.ledger.next.id == part.id

    def start(self, part: Part) -> None:
        self.running.add(part.id)
        (self._exact.add if self.is_next(part) else self._exact.discard)(part.id)

    def finish(self, manifest: Manifest) -> None:
        self.running.discard(manifest.part)
        self.ledger.results[manifest.part] = manifest
        self._candidates |= self._followers[manifest.part]

    def settle(self) -> None:
        while part := self.ledger.next:
            manifest = self.ledger.results.get(part.id)
            if manifest is None:
                if part.id in self.running or self._lost.isdisjoint(self._after[part.id]):
                    return
                self._recorder.mark(part.id, "skipped")
            elif self._repair(manifest):
                continue
            if not self.ledger.succeeded(part.id):
                self._lost.add(part.id)
            self.ledger.settle()

    def _repair(self, manifest: Manifest) -> bool:
        """Returns whether the result was thrown away."""
        part = manifest.part
        if manifest.crashed:
            return False
        if self._repairs[part] >= _MOST_REPAIRS:
            return self._fail(manifest, "This step could not be given the values that Run All gives it.")
        if not manifest.ran and not self.ledger.succeeded(part) and part not in self._exact:
            self._redo(part)  # It never got to the user's code, and its view was a guess.
            return True
        if manifest.ran and (conflict := next(iter(self.ledger.conflicts(manifest)), None)):
            return self._resolve(manifest, conflict)
        if manifest.need:
            return self._provide(manifest, manifest.need)
        if not manifest.failure:
            self._learn_from_luck(manifest)
        elif _MISSING_FILE.search(manifest.failure.message) and (beside := self.ledger.ended_after(manifest)):
            return self._retry_after(part, beside)
        return False

    def _resolve(self, manifest: Manifest, conflict: Conflict) -> bool:
        part, writer, title = manifest.part, conflict.writer, self._recorder.title
        if writer not in self.parts or self._waits_for(part, writer):
            self._recorder.notice(
                f"{_opening(title(part))} runs again, because {conflict.subject} was made again."
            )
            self._redo(part)
            return True
        found = f"{title(writer)} and {title(part)} must run in order, because of {conflict.subject}"
        self._learn("order", writer, part, conflict.subject, found)
        earlier = self.ledger.results[writer]
        if path := shared_file(manifest, earlier) or next(iter(manifest.files_appended), None):
            # Running it again cannot bring back what the file held before.
            message = (
                f"{_opening(title(part))} changed the file {path} out of turn: {found}. "
                "That order is now remembered. Restore the file if it matters, and run again."
            )
            return self._fail(manifest, message)
        self._recorder.notice(
            f"{_opening(found)}. {_opening(title(part))} runs again; the order is remembered."
        )
        self._redo(part)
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
        self._redo(part)
        return True

    def _provide(self, manifest: Manifest, need: Need) -> bool:
        part, view, title = manifest.part, self.ledger.view, self._recorder.title
        if need.kind == "together" and need.part:
            # Whoever changed something that the value points into must be in its process too.
            movers = [view.moves[key].part for key in view.reach([need.name]) if key in view.moves]
            for other in (need.part, *movers):
                self.join(part, other, need.name, need.detail)
            self.redo_job(part)
            return True
        if need.name not in view.names:
            self._recorder.failed(manifest)  # A plain NameError
            return False
        source = need.part or view.writers.get(need.name)
        self.parts[part] = replace(self.parts[part], reads=(*self.parts[part].reads, need.name))
        again = [part] if manifest.ran else []
        if source:
            found = f"{title(part)} reads {describe(need.name)} from {title(source)}"
            self._learn("name", source, part, need.name, found)
            if need.part or view.names[need.name] == UNSAVED:
                self.parts[source] = replace(self.parts[source], keeps=(*self.parts[source].keeps, need.name))
                again.insert(0, source)
                self._redo(source)
        if again:
            repeated = " and ".join(map(title, again))
            self._recorder.notice(f"Running {repeated} again, as {title(part)} needs {describe(need.name)}.")
        self._redo(part)
        return True

    def join(self, part: str, holder: str, name: str, what: str) -> None:
        """`part` needs a value that exists only in the process of `holder`."""
        title = self._recorder.title
        if part not in self.job[holder]:
            self._learn("together", holder, part, name, what)
            merged = sorted({*self.job[holder], *self.job[part]}, key=lambda key: self.parts[key].position)
            self.job |= dict.fromkeys(merged, merged)
            for above, below in pairwise(merged):
                self._order(above, below)
            self._recorder.notice(
                f"{_opening(title(part))} shares a process with {title(holder)}, "
                f"because {describe(name)} holds {what}, which cannot be saved."
            )

    def redo_job(self, part: str) -> None:
        """For when what `part` needs is spread over several processes, or its process is gone."""
        above = self.job[part][: self.job[part].index(part)]
        titles = ", ".join(dict.fromkeys(map(self._recorder.title, above)))
        self._recorder.notice(f"Running {titles} again, in the process of {self._recorder.title(part)}.")
        for key in (*above, part):
            if key not in self.running:
                self._redo(key)

    def _learn_from_luck(self, manifest: Manifest) -> None:
        """It took something from a part that it does not wait for, which happened to be done."""
        view, part = self.ledger.view, manifest.part
        sources = {view.writers[name]: describe(name) for name in manifest.read_names if name in view.writers}
        for key in manifest.read_segments.keys() & view.moves.keys():
            sources[view.moves[key].part] = describe(view.segments[key].name)
        for earlier in self.ledger.file_users(manifest):
            if path := shared_file(earlier, manifest) or shared_file(manifest, earlier):
                sources[earlier.part] = f"the file {path}"
        for source, subject in sources.items():
            if not self._waits_for(part, source) and not self._waits_for(source, part):
                titles = " and ".join(map(self._recorder.title, (source, part)))
                self._learn(
                    "order", source, part, subject, f"{titles} must run in order, because of {subject}"
                )

    def _learn(
        self, kind: Literal["order", "together", "name"], source: str, target: str, subject: str, reason: str
    ) -> None:
        self._order(source, target)
        codes = (self.parts[source].code, self.parts[target].code)
        self._recorder.learn(Lesson(kind, source, target, subject, reason, codes))

    def _order(self, source: str, target: str) -> None:
        self._after[target].add(source)
        self._followers[source].add(target)

    def _waits_for(self, part: str, source: str) -> bool:
        pending, seen = [part], {part}
        while pending and source not in seen:
            fresh = self._after[pending.pop()] - seen
            seen |= fresh
            pending += fresh
        return source in seen

    def _redo(self, part: str) -> None:
        self._repairs[part] += 1
        if part in self.ledger.settled:
            self._exact.clear()
            self._candidates |= self._lost
            self._lost.clear()
        self.ledger.discard(part)
        self.discarded.append(part)
        self._candidates.add(part)
        self._recorder.mark(part, "waiting")

    def _fail(self, manifest: Manifest, message: str) -> bool:
        manifest.failure, manifest.need = Failure("handover", message), None
        self._recorder.failed(manifest)
        return False


def _opening(text: str) -> str:
    return text[:1].upper() + text[1:]
