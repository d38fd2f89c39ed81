"""Runs one part after another in this process: loads its inputs, runs its code and saves its results."""

import gc
import os
import re
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from kale_ext.masking.secrets import Secrets
from kale_ext.model.manifest import UNSAVED, Manifest, MissingInput
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import CodeSpan, Part
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.store.attempt import Attempt
from kale_ext.store.blobs import Blobs
from kale_ext.util.json_codec import encode
from kale_ext.worker.end_values import record_end_values
from kale_ext.worker.errors.crash_context import record_crash_context
from kale_ext.worker.errors.data_summary import Summary, earlier_versions
from kale_ext.worker.errors.failures import PartFailedError, failure_from, failure_of
from kale_ext.worker.errors.shapes import type_and_shape
from kale_ext.worker.export import export
from kale_ext.worker.inputs import InputLoader, import_quietly, note_read_segments
from kale_ext.worker.library_state.background import has_pool
from kale_ext.worker.library_state.watcher import LibraryWatcher
from kale_ext.worker.metrics import measure
from kale_ext.worker.namespace import Namespace
from kale_ext.worker.nondeterminism.part_watch import PartWatch
from kale_ext.worker.outputs import Outputs
from kale_ext.worker.process_state.state import ProcessState
from kale_ext.worker.secret_watch import SecretWatch
from kale_ext.worker.serialization.graphs import GraphSerializer
from kale_ext.worker.serialization.heap import Heap, MissingInputError
from kale_ext.worker.serialization.large_values import note_environment
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.shell import Shell
from kale_ext.worker.silent_failures import SilentFailures, lost_write_message
from kale_ext.worker.statement_timer import StatementTimer
from kale_ext.worker.tracing.env_vars import unwatched_environment
from kale_ext.worker.unpatched import protect_own_modules
from kale_ext.worker.warm_up import warm_ups

if TYPE_CHECKING:
    from kale_ext.worker.statement_cache.hooks import StatementHooks

_UNDEFINED = re.compile(r"'([^']+)' is not defined")


class PartRunner:
    """Owns the shell, the heap and the hooks. Make one per process, in the notebook's folder."""

    def __init__(self) -> None:
        self._secrets = secrets = Secrets(Path.cwd(), {})
        self._outputs = Outputs(secrets)
        self._shell = Shell.start(self._outputs)
        self._library = library = LibraryObjects()
        self._process_state = ProcessState(Path.cwd(), self._shell, library, secrets)
        self._tracer = self._process_state.tracer
        self._secret_watch = SecretWatch(secrets, self._tracer, self._process_state.imports.status)
        self._nondeterminism = PartWatch(self._process_state)
        self._libraries = LibraryWatcher(
            self._process_state.imports,
            self._shell,
            library,
            self._tracer,
            self._process_state.patches.hands_on,
        )
        self._heap = Heap(library, self._libraries.owner_of)
        self._statement_timer = StatementTimer(lambda: secrets.masked(self._tracer.take_recent_files()))
        self._namespace = Namespace(self._shell, self._heap, self._statement_timer, self._tracer)
        self._inputs = InputLoader(
            self._namespace, self._heap, self._process_state, self._libraries, self._statement_timer
        )
        self._statement_hooks: StatementHooks | None = None
        self._had_pool = False
        self._silent_failures = SilentFailures(self._tracer)
        self._attempt: Attempt | None = None
        self.keep_alive = False
        """Whether the process has something that cannot be saved, and that a later part may need."""

    def start(self, replies: int) -> None:
        """Make this process ready for tasks. Call it after any fork, and before any thread is started.

        `replies` is the descriptor on which the executor is told of a held part.
        """
        self._tracer.start(replies)
        self._process_state.generators.randomize()

    def import_libraries(self, paths: tuple[str, ...]) -> None:
        """Import these dotted paths ahead of the parts that need them."""
        import_quietly(paths)

    def note_imported_files(self) -> None:
        """Take the state of the files that are imported so far, so that no forked process need do it."""
        self._tracer.note_imported_files()

    def warm_up(self, is_wanted: Callable[[], bool] = lambda: False) -> None:
        """Warm up the code that every step runs, and stop when a task arrives."""
        samples: list[object] = []
        own: tuple[Callable[[], object], ...] = (
            lambda: self._shell.replay_span(
                CodeSpan("", "if len('a') > 1:\n    pass", 0, ends_cell=False), ()
            ),
            self._process_state.settings.capture,
            lambda: import_quietly(["kale_ext.worker.previews.recording"]),
            lambda: GraphSerializer(self._library, {}).fingerprint(samples, ""),
        )
        gc.freeze()
        for exercise in chain(warm_ups(samples), own):
            if is_wanted():
                return
            with suppress(Exception):
                exercise()

    async def run(self, task: Task) -> Manifest:
        """Run a task's part. The manifest is returned, and written to the task's folder as the last thing."""
        attempt = self._attempt = Attempt(Path(task.folder))
        pid = os.getpid()
        self._outputs.direct_to(attempt)
        self._statement_timer.begin(attempt, task.hold)
        manifest = Manifest(task.part.id, task.part.position, started=time.time(), code=task.part.code)
        manifest.saved_as = task.saved_as
        cause = None
        excerpts = self._excerpts_for(task)
        self._tracer.begin(task)
        try:
            self._secret_watch.begin(task)
            self._blobs = Blobs([Path(folder) for folder in task.blobs], self._secrets)
            if task.sampled:
                self._enable_sampling()
            hooks = self._hooks_for(task)
            self._inputs.load(task, self._blobs, manifest)
            began = time.perf_counter()
            try:
                self._statement_timer.start_phase("code")
                with (
                    self._nondeterminism.running(task),
                    hooks.caching(task, manifest) if hooks else nullcontext(),
                ):
                    await self._execute(task.part, task.state, manifest, hooks)
            finally:
                self._statement_timer.start_phase("saving")
                self._inputs.end_code(manifest)
                manifest.code_seconds = time.perf_counter() - began
                if os.getpid() != pid:  # The notebook forked, and the child ran off the end of the cell.
                    self._outputs.flush()
                    os._exit(0)
                changed_state = self._process_state.finish(task, task.state, manifest)
            self._save(task, changed_state, manifest)
            if task.export:
                export(self._namespace.globals.get(task.export), attempt, self._secrets)
        except MissingInputError as error:
            manifest.missing_input = error.missing_input
        except PartFailedError as error:
            manifest.failure = error.failure
            manifest.missing_input = self._missed_name(error.cause, manifest)
            manifest.changed_input = self._changed_input(manifest)
            with suppress(OSError, ValueError):
                print(error.failure.traceback or error.failure.message, file=sys.stderr)
            cause = error.cause
        except Exception as error:
            message = f"Handing values between steps failed: {type(error).__name__}: {error}"
            manifest.failure = failure_from(error, "handover", "handover-error", message)
            cause = error
        self._tracer.finish(task, manifest)
        note_read_segments(task.state, manifest)
        note_environment(manifest, unwatched_environment(), task.digest_key)
        if manifest.ran and not manifest.failure and not manifest.missing_input:
            self._record_end_values(task, manifest)
            self._libraries.finish(task.state, manifest)
            self._nondeterminism.check_result(manifest, self._blobs)
        manifest.keep_alive = self.keep_alive = self.keep_alive or manifest.keep_alive
        variables = self._namespace.globals
        bound = self._namespace.changes(set())[0] if manifest.failure else manifest.names
        seen = (name for name in (*manifest.read_names, *bound) if name in variables)
        shapes = {name: type_and_shape(variables[name]) for name in seen}
        manifest.working_seconds = self._statement_timer.end(dict(shapes), excerpts(manifest))
        if manifest.failure:  # The run has failed, or the part runs again.
            self._tracer.hidden_errors.clear()
        manifest.seconds = time.time() - manifest.started
        self._secret_watch.mask(manifest)
        self._outputs.mask_logs(from_start=True)
        if manifest.failure and cause:
            record_crash_context(
                attempt,
                manifest.failure,
                cause,
                self._secrets,
                partial(self._earlier_data, task, manifest.failure),
            )
        attempt.write_manifest(manifest)
        return manifest

    def _hooks_for(self, task: Task) -> "StatementHooks | None":
        """The statement cache's hooks, if the task uses it. Pods never load that code."""
        if task.statement_cache and not self._statement_hooks:
            from kale_ext.worker.statement_cache.hooks import StatementHooks

            self._statement_hooks = StatementHooks(
                self._shell,
                self._outputs,
                self._process_state,
                self._libraries,
                self._library,
                self._nondeterminism,
            )
            protect_own_modules()
        return self._statement_hooks if task.statement_cache else None

    def _excerpts_for(self, task: Task) -> Callable[[Manifest], object]:
        """What gives the first rows of the part's values, as JSON data, and notes its computed parameters.

        Pods never load that code.
        """
        if not task.traced:
            return lambda manifest: None
        from kale_ext.worker.previews.recording import excerpts_for, parameters_for

        def record(manifest: Manifest) -> object:
            manifest.parameters = parameters_for(task, manifest, self._namespace.globals, self._secrets)
            return encode(excerpts_for(task, manifest, self._namespace.globals, self._secrets))

        return record

    def _record_end_values(self, task: Task, manifest: Manifest) -> None:
        if task.traced:
            record_end_values(task, manifest, self._namespace.globals, self._heap, self._secrets)

    def _changed_input(self, manifest: Manifest) -> str:
        """A variable that a failed part may have changed, so that a retry here would get another input."""
        try:
            return self._heap.changed_variable(self._had_pool)
        except Exception:  # A value's own code has failed, which must not hide the step's error.
            return min(manifest.read_names, default="")

    def _earlier_data(self, task: Task, failure: Failure) -> Iterable[Summary]:
        """Summarize the data above a failed part, if the error is about missing numbers or columns."""
        is_about_data = re.search(
            r"(?i)\b(nan|infs?|na|infinity|finite)\b|KeyError|column", failure.traceback
        )
        return earlier_versions(task, Heap(self._library), self._blobs) if is_about_data else ()

    def _enable_sampling(self) -> None:
        try:
            self._statement_timer.enable_sampling()
        except ImportError:
            message = (
                f"Sampling needs pyinstrument in the kernel: {sys.executable} -m pip install pyinstrument"
            )
            raise PartFailedError(Failure("engine", message, code="missing-profiler")) from None

    async def _execute(
        self, part: Part, namespace_state: NamespaceState, manifest: Manifest, hooks: "StatementHooks | None"
    ) -> None:
        """Run the part's code, and then measure its metrics."""
        manifest.ran = True
        self._shell.shown_errors.clear()
        self._silent_failures.begin()
        number = -1
        for span in part.code_spans:
            if span.has_code:  # A cached profile must fit although a cell of comments has come or gone.
                number += 1
            self._outputs.enter(span.cell)
            timer = self._libraries.timer(span, self._statement_timer.timer(number, span.cell))
            timer = self._nondeterminism.timer(span, timer)
            timer = self._silent_failures.timer(span, hooks.timer(span, timer) if hooks else timer)
            error = await self._shell.run_span(span, part.futures, timer)
            self._outputs.enter(None)
            self._silent_failures.check(span)
            if error and not span.may_raise:
                raise PartFailedError(failure_of(error, span), error)
            missed = [self._missed_name(shown, manifest) for shown in self._shell.shown_errors]
            for missing_input in filter(None, missed):
                if missing_input.name in namespace_state.names:
                    raise MissingInputError(missing_input)
                manifest.read_names[missing_input.name] = None
        for name, variable in part.metrics.items():
            if variable not in self._namespace.globals:
                message = f"The step ended without a value for the metric '{variable}'."
                raise PartFailedError(
                    Failure("exception", message, part.code_spans[-1].cell, code="missing-metric")
                )
            manifest.metrics[name], flag = measure(self._namespace.globals[variable])
            if flag:
                manifest.metric_flags[name] = flag

    def _save(self, task: Task, changed_state: dict[str, object], manifest: Manifest) -> None:
        """Save the values that later parts need, with the process state that changed."""
        part = task.part
        saves = set(part.saves)
        self._secret_watch.end_code(manifest, self._namespace.globals, self._shell.ipython.transform_cell)
        bound, deleted = self._namespace.changes(saves)
        manifest.names = dict.fromkeys(bound, UNSAVED) | dict.fromkeys(deleted)
        self._libraries.end_code(bound.values(), manifest)
        saves |= self._libraries.set_up_inputs
        # What later parts read comes first, so that it is saved alike whether or not more is saved.
        values = {name: value for name, value in bound.items() if name in saves}
        values |= changed_state | self._libraries.set_ups(manifest)
        if part.saves_all:
            values |= bound
        self._inputs.dict_updates.end_code()
        self._heap.end_code(manifest, self._tracer.is_unrepeatable())
        changed = self._heap.changed(threads_ran=self._had_pool)
        wanted = task.state.segments_to_save(part, manifest, changed, task.dead_variables)
        if self._heap.watches_everything:
            wanted = set(changed)
        if self._libraries.has_changed_libraries:
            taken = self._heap.taken_by_libraries()
            changed, wanted = list(dict.fromkeys([*changed, *taken])), wanted.union(taken)
        self._heap.save(values | self._inputs.dict_updates.to_save(changed), changed, wanted, manifest)
        self._inputs.dict_updates.commit()
        self._heap.large_values.finish(part, manifest, self._shell.ipython.transform_cell)
        if changed and not any(move.is_assumed for move in manifest.moves.values()):
            self._repoint_read_names(manifest)
        self._namespace.commit(manifest)
        self._had_pool = has_pool()
        manifest.keep_alive = any(segment.unpicklable_reason for segment in manifest.segments.values())

    def _repoint_read_names(self, manifest: Manifest) -> None:
        """Point each name whose value was saved anew at its new place, to spare later parts the move."""
        for name in manifest.read_names.keys() - manifest.names.keys():
            target = self._heap.reference_to(self._namespace.globals.get(name))
            if target and target.startswith(manifest.segment_id("")):
                manifest.names[name] = target

    def close(self) -> bool:
        """Let the notebook's objects clean up, as they do when a kernel shuts down.

        Returns False if a file was not written whole since the last part's code ended.
        """
        if self.keep_alive:
            self._namespace.release()
            self._heap.release()
            gc.unfreeze()
            gc.collect()
            self._tracer.hidden_errors.flush_open_files()
        self._outputs.flush()
        lost = self._tracer.hidden_errors.lost_write
        if lost and self._attempt:
            with suppress(OSError):
                self._attempt.lost_write_file.write_text(lost_write_message(lost), encoding="utf-8")
        return not lost

    def _missed_name(self, error: BaseException | None, manifest: Manifest) -> MissingInput | None:
        """The missing input behind an error, if that names a variable which the part was not given.

        The scheduler looks whether a part above binds it.
        """
        found = _UNDEFINED.search(str(error)) if isinstance(error, NameError) else None
        if found and found[1] not in manifest.read_names:
            return MissingInput("name", found[1], None)
        if error and manifest.read_every_variable:  # A library that looked for it has an error of its own.
            words = set(re.findall(r"\w+", str(error)))
            if lacking := words.intersection(self._namespace.lacking()):
                return MissingInput("name", min(lacking), None)
        return None
