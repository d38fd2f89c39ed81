"""Corrects the plan where a run proves it wrong, tells the user, and remembers the correction."""

import logging
from typing import Literal

from kale_ext.model.manifest import (
    RUNNING,
    UNSAVED,
    Manifest,
    MissingInput,
    describe,
    is_library_state,
    is_set_up,
)
from kale_ext.model.namespace_state import Conflict
from kale_ext.model.plan import LearnedDependency
from kale_ext.model.run import Failure
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.scheduler.placement import Placement
from kale_ext.runs.scheduler.process_pool import ProcessPool
from kale_ext.runs.scheduler.ready_queue import ReadyQueue
from kale_ext.runs.scheduler.rerun import Rerunner, capitalized
from kale_ext.store.blobs import Blobs, blobs_in

_LOG = logging.getLogger(__name__)
_MAX_REDOS = 20


class Replanner:
    """Decides what becomes of a result that is about to be committed."""

    def __init__(
        self,
        queue: ReadyQueue,
        processes: ProcessPool,
        placement: Placement,
        rerunner: Rerunner,
        recorder: Recorder,
        has_main_line: bool,
    ) -> None:
        self._queue = queue
        self._validator = queue.validator
        self._processes = processes
        self._placement = placement
        self._rerunner = rerunner
        self._recorder = recorder
        self._title = recorder.title
        self._has_main_line = has_main_line

    def finds_conflict(self, manifest: Manifest) -> bool:
        """Whether a part that began before its turn took a wrong input. The right order is remembered."""
        conflict = self._conflict(manifest)
        if conflict and self._is_unplanned(conflict.writer, manifest.part):
            found = self._learn_order(conflict.writer, manifest.part, conflict.subject)
            if not self._has_main_line and manifest.part not in self._queue.cached:
                title = capitalized(self._title(manifest.part))
                self._recorder.notice(f"{capitalized(found)}. {title} runs again; the order is remembered.")
        return conflict is not None

    def check(self, manifest: Manifest) -> bool:
        """Check the result whose turn it is. Returns whether it was thrown away and its part queued."""
        part = manifest.part
        if self._queue.redo_counts[part] >= _MAX_REDOS:
            message = "This step could not be given the values that Run All gives it."
            self._rerunner.fail(part, Failure("handover", message, code="replan-limit"))
            return False
        if manifest.ran and not manifest.crashed and (conflict := self._conflict(manifest)):
            return self._resolve_conflict(part, conflict)
        if manifest.missing_input and self._can_provide(manifest.missing_input):
            return self._provide_input(manifest, manifest.missing_input)
        if manifest.failure:
            return self._rerunner.retry(manifest)
        self._learn_unplanned_order(manifest)
        return False

    def join(self, part: str, owner: str, name: str, what: str) -> None:
        """Note that a part runs in the process of `owner`, where alone `name` holds `what`."""
        if is_library_state(name):
            self._learn("library", owner, part, name, what)
        elif part not in self._queue.job[owner]:
            self._learn("together", owner, part, name, what)
            self._queue.merge_jobs(owner, part)
        else:
            return
        if not self._has_main_line and self._queue.parts[part].kind == "step":
            if is_set_up(name):
                cause = f"{what} cannot be repeated in another"
            elif is_library_state(name) and name != RUNNING:
                cause = f"it may need the state of {describe(name)}, which cannot be saved"
            else:
                cause = f"{describe(name)} holds {what}, which cannot be saved"
            title = capitalized(self._title(part))
            self._recorder.notice(f"{title} shares a process with {self._title(owner)}, because {cause}.")

    def gather(self, part: str, owners: set[str]) -> bool:
        """Queue the owners of a part's inputs again, as they are in several processes, or in none."""
        for owner in owners:
            self._queue.merge_jobs(owner, part)
            self._learn("together", owner, part, self._title(owner), "something")
        titles = " and ".join(sorted(set(map(self._title, owners))))
        cause = f"{capitalized(self._title(part))} must run in one process with {titles}."
        return self._rerunner.rerun(part, owners, "unsaveable-value", cause)

    def _conflict(self, manifest: Manifest) -> Conflict | None:
        """How a result disagrees with what the parts above it left."""
        if self._validator.next and self._validator.next.id != manifest.part:
            return None  # A `prev:` has it run before them. It is checked when they have run.
        conflict = self._validator.state.conflict(manifest)
        if conflict or manifest.part in self._queue.confirmed:
            return conflict
        return self._validator.file_conflict(manifest, manifest.part in self._queue.cached)

    def _is_unplanned(self, source: str, target: str) -> bool:
        return source in self._queue.parts and not self._queue.waits_for(target, source)

    def _resolve_conflict(self, part: str, conflict: Conflict) -> bool:
        """Deal with a part that was not held, and took something other than what the parts above it left."""
        if self._is_unplanned(conflict.writer, part):
            cause = f"{capitalized(self._learn_order(conflict.writer, part, conflict.subject))}."
        else:
            cause = f"{capitalized(conflict.subject)} was made again after {self._title(part)} had taken it."
        return self._rerunner.rerun(part, [], "out-of-order", cause)

    def _can_provide(self, missing: MissingInput) -> bool:
        """Whether there is such an input. If not, the part has met a plain NameError."""
        return missing.kind != "name" or missing.name in self._validator.state.names

    def _provide_input(self, manifest: Manifest, missing: MissingInput) -> bool:
        """Arrange for a part to get the input that it lacked. Returns False if that cannot be done."""
        if missing.kind == "together" and missing.part:
            return self._share_process(manifest, missing.part, missing)
        if missing.kind == "large" and missing.part:
            self._queue.add_read(manifest.part, missing.name)
            return self._rerunner.remake(manifest.part, missing.name, missing.part)
        if missing.kind == "lost" and missing.part:
            if made := self._validator.results.get(missing.part):
                # All at once, or each damaged blob would cost the source another run.
                Blobs([self._recorder.store.blobs]).drop_damaged(blobs_in(made))
            return self._rerunner.rerun(manifest.part, [missing.part], "saved-value-lost", missing.detail)
        return self._pass_variable(manifest, missing)

    def _share_process(self, manifest: Manifest, owner: str, missing: MissingInput) -> bool:
        """Have a part run where its input is, as that turned out not to load, or not to be repeatable."""
        part, state = manifest.part, self._validator.state
        # Whoever changed something that the value points into must be in its process too.
        changers = {state.moves[key].part for key in state.reach([missing.name]) if key in state.moves}
        owners = {owner} if is_library_state(missing.name) else {owner, *changers}
        for other in owners:
            self.join(part, other, missing.name, missing.detail)
        processes = {self._processes.process_of(other) for other in owners}
        task = self._processes.tasks[part]
        if len(processes) == 1 and processes.isdisjoint({None, task.process}) and not manifest.ran:
            self._placement.move(part, owner)
            self._queue.withdraw(part)
            return True
        if is_set_up(missing.name):  # The attempt to repeat it has spoilt the process.
            self._processes.retire([task.process])
        return self.gather(part, owners)

    def _pass_variable(self, manifest: Manifest, missing: MissingInput) -> bool:
        """Have the part load a variable that analysis missed, and have its source save it if it did not."""
        part, name = manifest.part, missing.name
        state = self._validator.state
        source = missing.part or state.writers.get(name)
        self._queue.add_read(part, name)
        sources = []
        if source:
            found = f"{self._title(part)} reads {describe(name)} from {self._title(source)}"
            self._learn("name", source, part, name, found)
            if missing.part or state.names[name] == UNSAVED:
                self._queue.add_save(source, name)
                sources.append(source)
        cause = f"{capitalized(self._title(part))} needs {describe(name)}, which was not handed on."
        return self._rerunner.rerun(part, sources, "unforeseen-input", cause)

    def _learn_unplanned_order(self, manifest: Manifest) -> None:
        """Store a dependency that the plan lacked, although the order was right. Pods will need it."""
        state, part = self._validator.state, manifest.part
        sources: dict[str, str] = {}
        for name in manifest.read_names.keys() & state.writers.keys():
            if not manifest.read_every_variable or not name.isidentifier():
                sources[state.writers[name]] = describe(name)
        for key in manifest.read_segments.keys() & state.moves.keys():
            if not state.moves[key].is_assumed:
                sources[state.moves[key].part] = describe(state.segments[key].name)
        sources |= {key: f"the file {path}" for key, path in self._validator.file_sources(manifest).items()}
        for source, subject in sources.items():
            if not self._queue.waits_for(part, source) and not self._queue.waits_for(source, part):
                self._learn_order(source, part, subject)
        for name, segment in state.unpicklable_segments(
            filter(is_library_state, manifest.read_names)
        ).items():
            if self._queue.parts[part].kind != "metrics":
                self._learn("library", segment.part, part, name, segment.unpicklable_reason or "")

    def _learn_order(self, source: str, target: str, subject: str) -> str:
        """Learn that two parts must run in order. Returns the reason, for a message."""
        reason = f"{self._title(source)} and {self._title(target)} must run in order, because of {subject}"
        made = self._validator.results.get(source)
        if made and any(move.is_assumed for move in made.moves.values()):
            self._queue.add_edge(source, target)  # Another run, which can compare the value, may not need it.
        else:
            self._learn("order", source, target, subject, reason)
        return reason

    def _learn(
        self,
        kind: Literal["order", "together", "name", "library"],
        source: str,
        target: str,
        subject: str,
        reason: str,
    ) -> None:
        """Add an edge to this run, and store it for the plans of later runs."""
        _LOG.debug("Learned a dependency (%s) of %s on %s, over %s", kind, target, source, subject)
        self._queue.add_edge(source, target)
        codes = (self._queue.parts[source].code, self._queue.parts[target].code)
        self._recorder.learn(LearnedDependency(kind, source, target, subject, reason, codes))
