"""Keeps a run's record up to date, on disk and for whoever is watching."""

import re
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from kale_ext.analysis.parameters import shown_values
from kale_ext.masking.secrets import Secrets
from kale_ext.model.manifest import Manifest
from kale_ext.model.plan import LearnedDependency, Part, Plan, title_of
from kale_ext.model.run import Event, Failure, NoticeCode, RunRecord, StepRecord, StepStatus
from kale_ext.store.attempt import Attempt
from kale_ext.store.project import ProjectStore
from kale_ext.store.trust.run_signatures import RunSignatures

_SECONDS_BETWEEN_SAVES = 0.25
"""The record grows with the pipeline, so saving it for every step would take quadratic time."""
_MAX_PARTS_SAVED_AT_ONCE = 50
"""With fewer parts than this, the record is also saved whenever a part starts."""


@dataclass(slots=True)
class _Progress:
    """Where one part stands."""

    status: StepStatus = "waiting"
    attempt: Attempt | None = None
    manifest: Manifest | None = None
    has_ended: bool = False
    """Whether the part's process is done with it, though its result may yet have to be checked."""
    began: float = field(default_factory=time.time)
    ended: float = field(default_factory=time.time)


class Recorder:
    """Is told by a runner what becomes of each part, and sums that up by step in the run's record."""

    def __init__(self, record: RunRecord, plan: Plan, store: ProjectStore, secrets: Secrets) -> None:
        self._mask = secrets.masked_text
        self.record = record
        self.store = store
        self.folder = store.run_folder(record.id)
        self.on_event: Callable[[Event], None] = lambda event: None
        self.cell_titles: dict[str, str] = {}
        """What messages call each cell, by its id. A worker's reasons name a cell as "<cell ID>"."""
        self._plan = plan
        self._learned_dependencies = list(plan.learned_dependencies)
        self._tries: Counter[str] = Counter()
        self._left_out: set[str] = set()
        self._starts: Counter[str] = Counter()
        self._in_turn: set[Attempt] = set()
        self._signed_sizes: dict[Attempt, int] = {}
        self._progress = {part.id: _Progress() for part in plan.parts}
        self._members = {step.name: step.parts for step in plan.steps}
        record.steps = [StepRecord(name) for name in self._members]
        outside = plan.parts_outside_steps()
        self._members |= outside
        kinds = {part.id: part.kind for part in plan.parts}
        record.setup = [StepRecord(name, kind=kinds[parts[0]]) for name, parts in outside.items()]
        self._step_of = {
            part: step for step in (*record.steps, *record.setup) for part in self._members[step.name]
        }
        self._began = time.monotonic()
        self._saved = self._began
        self._is_ending = False
        self.is_saved = False
        """Whether the record on disk says how the run ended."""

    def begin(self) -> None:
        self._began = time.monotonic()
        self._emit(Event("run", self.record), save=True)

    def enter_queue(self, notice: str) -> None:
        """Note that the run waits for another run of the notebook to end."""
        self.record.queued = True
        self.notice(notice, "queued")

    def leave_queue(self) -> None:
        if self.record.queued:
            self.record.queued = False
            self.record.queued_seconds = round(time.monotonic() - self._began, 4)
            self._emit(Event("run", self.record), save=True)

    def new_attempt(self, part: Part) -> Attempt:
        """A new folder for a part's logs, outputs and manifest."""
        self._tries[part.id] += 1
        name = f"{part.position:03}-{re.sub(r'[^A-Za-z0-9_]+', '-', part.id).strip('-')[:60]}"
        tries = self._tries[part.id]
        return Attempt(self.folder / (name if tries == 1 else f"{name}.{tries}"))

    def allocated(self, part: str, amounts: dict[str, float]) -> None:
        self._step_of[part].resources = amounts

    def started(self, part: str, attempt: Attempt) -> None:
        self._starts[part] += 1
        self._step_of[part].attempts = max(self._step_of[part].attempts, self._starts[part])
        self._set(part, _Progress("running", attempt))

    def finished(self, manifest: Manifest, attempt: Attempt | None, origin: str | None = None) -> None:
        """Record a part's result. `origin` is the run that made a cached one."""
        status: StepStatus = "cached" if origin else "succeeded"
        if manifest.failure:
            status = "failed"
        self._step_of[manifest.part].origin = origin
        if attempt and not manifest.failure:
            RunSignatures(self.folder).add(attempt.manifest_file)
        if attempt and not origin:  # The cache signs the outputs that it can vouch for.
            self._sign_outputs(attempt)
        self._set(manifest.part, _Progress(status, attempt, manifest, has_ended=True))

    def mark_in_turn(self, part: str) -> None:
        """Note that all above a part has succeeded and fits its attempt, whose outputs may now be shown."""
        attempt = self._progress[part].attempt
        if attempt and attempt not in self._in_turn:
            self._in_turn.add(attempt)
            with suppress(OSError):  # Its outputs then show when the run ends.
                attempt.folder.mkdir(exist_ok=True)
                attempt.turn_file.touch()

    def _sign_outputs(self, attempt: Attempt) -> None:
        """Sign an attempt's rich outputs, unless they are as they were when last signed."""
        with suppress(OSError):  # They then count as untrusted.
            size = attempt.outputs_file.stat().st_size
            if size != self._signed_sizes.get(attempt):
                self._signed_sizes[attempt] = size
                RunSignatures(self.folder).add(attempt.outputs_file)

    def has_finished(self, part: str) -> bool:
        return self._progress[part].manifest is not None

    def pending(self, part: str) -> None:
        """Note the end of a part whose result counts only once the parts above it have been checked."""
        self._progress[part].has_ended = True
        self._progress[part].ended = time.time()

    def withdraw(self, part: str, was_cached: bool) -> None:
        """Forget an attempt that has done nothing, and that the user need not know of."""
        if not was_cached:
            self._starts[part] -= 1
            step = self._step_of[part]
            step.attempts = max(self._starts[member] for member in self._members[step.name])
        self._mark_withdrawn(part)
        self.mark(part, "waiting")

    def _mark_withdrawn(self, part: str) -> None:
        if attempt := self._progress[part].attempt:
            with suppress(OSError):  # Its log is then shown as that of an earlier attempt.
                attempt.folder.mkdir(exist_ok=True)
                attempt.withdrawn_file.touch()

    def pass_over(self, part: str, is_kept: bool) -> None:
        """Mark a part below a failure as skipped, although it had a result."""
        reason = "it ran ahead of the failure, and its result is kept for the next run"
        self.explain(part, *(("ran-ahead", reason) if is_kept else ("", "")), overrule=True)
        self._mark_withdrawn(part)
        self.mark(part, "skipped")

    def retrying(self, part: str, failure: Failure) -> None:
        """Note the failure after which the part is tried again."""
        self._step_of[part].retried.append(failure.masked(self._mask))

    def explain(self, part: str, code: str, reason: str, overrule: bool = False) -> None:
        """Record why the part's step runs. The first reason stands, unless a later one overrules it."""
        step = self._step_of[part]
        if overrule or not step.reason:
            step.reason_code, step.reason = code, self.with_cell_titles(reason)

    def with_cell_titles(self, text: str) -> str:
        """A reason or a notice as it is stored and shown, without secrets."""
        return self._mask(
            re.sub(r"<cell ([^>]*)>", lambda found: self.cell_titles.get(found[1], "a cell"), text)
        )

    def leave_out(self, parts: list[str], reason: str) -> None:
        """Mark parts that the run was not asked for. Skipping them does not fail it."""
        self._left_out.update(parts)
        for part in parts:
            if self._left_out.issuperset(self._members[self._step_of[part].name]):
                self.explain(part, "left-out", reason)
            self.mark(part, "skipped")

    def failed(self, manifest: Manifest) -> None:
        """Record a failure that shows only once the parts above have been checked."""
        self.finished(manifest, self._progress[manifest.part].attempt)

    def mark(self, part: str, status: StepStatus) -> None:
        """Record that a part is waiting again, or is skipped."""
        self._set(part, _Progress(status))

    def notice(self, text: str, code: NoticeCode = "") -> None:
        """Tell the user something, once."""
        text = self.with_cell_titles(text)
        if text not in self.record.notices:
            self.record.notices.append(text)
            self._emit(Event("notice", self.record, text=text, code=code), save=True)

    def learn(self, dependency: LearnedDependency) -> None:
        """Store a dependency for the plans of later runs."""
        if dependency not in self._learned_dependencies:
            self._learned_dependencies.append(dependency)
            self.store.save_learned_dependencies(self._learned_dependencies)

    def title(self, part: str) -> str:
        """What a message calls a part."""
        return title_of(self._step_of[part].name)

    def attempts(self) -> list[Attempt]:
        """The last attempt of each part that ran, in notebook order."""
        return [progress.attempt for progress in self._progress.values() if progress.attempt]

    def end(self, cancelled: bool, error: Failure | None = None) -> None:
        """Give the unfinished parts and the run their last status, and save the record."""
        self._is_ending = True
        for part, progress in self._progress.items():
            if progress.attempt and progress.status != "cached":  # A thread may have added to its outputs.
                self._sign_outputs(progress.attempt)
            if progress.status in ("waiting", "running"):
                stopped = cancelled or progress.status == "running"
                if not stopped and not progress.attempt and self._step_of[part].status == "waiting":
                    self.explain(part, "", "", overrule=True)  # Why it would have run is of no use now.
                self._set(part, _Progress("cancelled" if stopped else "skipped", progress.attempt))
        record = self.record
        record.error = (failure := record.error or error) and failure.masked(self._mask)
        asked_for = (progress for part, progress in self._progress.items() if part not in self._left_out)
        complete = all(progress.status in ("succeeded", "cached") for progress in asked_for)
        if complete and not record.error:
            record.status = "succeeded"
        else:
            record.status = "cancelled" if cancelled else "failed"
        record.metrics = {name: record.metrics[name] for name in self._plan.metrics if name in record.metrics}
        self._emit(Event("run", record), save=True)

    def _set(self, part: str, progress: _Progress) -> None:
        earlier = self._progress[part]
        if progress.attempt and progress.attempt is earlier.attempt:
            progress.began = earlier.began
            if earlier.has_ended:
                progress.ended = earlier.ended
        self._progress[part] = progress
        self._replace_metrics(earlier.manifest, progress.manifest)
        self._note_parameters(progress.manifest)
        self._sum_up_step(part)
        self._emit(Event("step", self.record, self._step_of[part]), save=progress.status == "running")

    def _replace_metrics(self, old: Manifest | None, new: Manifest | None) -> None:
        record = self.record
        if old:
            for name in old.metrics:
                record.metrics.pop(name, None)
                record.metric_flags.pop(name, None)
        if new and not new.failure:
            record.metrics |= new.metrics
            record.metric_flags |= new.metric_flags

    def _note_parameters(self, manifest: Manifest | None) -> None:
        """Put the values of computed parameters in the record, once the run has them."""
        if manifest and manifest.parameters:
            record = self.record
            record.parameters = shown_values(self._plan.parameters, record.parameters | manifest.parameters)

    def _sum_up_step(self, part: str) -> None:
        """Work out the record of the part's step again, from all its parts."""
        step = self._step_of[part]
        asked_for = [member for member in self._members[step.name] if member not in self._left_out]
        members = [self._progress[member] for member in asked_for or [part]]
        manifests = [member.manifest for member in members if member.manifest]
        step.status = _status_of([member.status for member in members])
        step.origin = step.origin if step.status == "cached" else None
        step.seconds = round(sum(each.working_seconds or each.seconds for each in manifests), 4)
        ran = [member.manifest for member in members if member.manifest and member.status != "cached"]
        step.reused = sum(manifest.reused for manifest in ran)
        step.reused_seconds = round(sum(manifest.reused_seconds for manifest in ran), 4)
        step.reuse_notes = [
            replace(note, reason=self.with_cell_titles(note.reason))
            for manifest in ran
            for note in manifest.reuse_notes
        ]
        step.error = next((each.failure.masked(self._mask) for each in manifests if each.failure), None)
        step.logs = [member.attempt.folder.name for member in members if member.attempt]
        step.cached_logs = [m.attempt.folder.name for m in members if m.attempt and m.status == "cached"]
        step.spans = [[round(m.began, 4), round(m.ended, 4)] for m in members if m.attempt]

    def _emit(self, event: Event, save: bool = False) -> None:
        now = time.monotonic()
        self.record.seconds = round(now - self._began, 4)
        is_small = len(self._progress) < _MAX_PARTS_SAVED_AT_ONCE
        if event.kind == "run" or (save and is_small) or now - self._saved > _SECONDS_BETWEEN_SAVES:
            self._saved = now
            self._save()
        self.on_event(event)

    def _save(self) -> None:
        """Write the record. At the run's end a full disk fails the run, so that the caller still gets it."""
        record = self.record
        try:
            self.store.save_run(record)
            self.is_saved = self._is_ending
        except OSError as error:
            self.store.mark_record_unsaved(record.id, error)
            if not self._is_ending:
                raise
            record.status = "failed"
            record.error = record.error or Failure(
                "engine",
                f"The run's record could not be saved: {error}",
                code="record-not-saved",
                details={"cause": str(error)},
            )


def _status_of(statuses: list[StepStatus]) -> StepStatus:
    """A step's status, from those of its parts."""
    if "waiting" in statuses and ("succeeded" in statuses or "cached" in statuses):
        statuses = [*statuses, "running"]
    ranked: tuple[StepStatus, ...] = (
        "failed",
        "cancelled",
        "skipped",
        "running",
        "waiting",
        "succeeded",
        "cached",
    )
    return next(status for status in ranked if status in statuses)
