"""One process of the user's Python, which runs the parts that it is given."""

import gc
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from types import ModuleType
from zlib import crc32

from kale_ext.model.manifest import GENERATOR, UNSAVED, Manifest, MissingInput
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import CodeSpan, Part
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.store.attempt import Attempt
from kale_ext.store.blobs import Blobs
from kale_ext.worker import log_metric
from kale_ext.worker.errors.crash_context import record_crash_context
from kale_ext.worker.errors.data_summary import Described, earlier_versions
from kale_ext.worker.errors.failures import PartFailedError, failure_from, failure_of
from kale_ext.worker.errors.shapes import type_and_shape
from kale_ext.worker.export import export
from kale_ext.worker.metrics import measure
from kale_ext.worker.namespace import Namespace
from kale_ext.worker.open_resources import flush_and_survey
from kale_ext.worker.outputs import Outputs
from kale_ext.worker.process_state.state import ProcessState
from kale_ext.worker.serialization.graphs import Graphs
from kale_ext.worker.serialization.heap import Heap, MissingInputError
from kale_ext.worker.serialization.library_objects import LibraryObjects, resolve
from kale_ext.worker.shell import ZMQInteractiveShell
from kale_ext.worker.statement_timer import StatementTimer
from kale_ext.worker.warm_up import warm_ups

_UNDEFINED = re.compile(r"'([^']+)' is not defined")


class PartRunner:
    """Make one per process, in the notebook's folder."""

    def __init__(self) -> None:
        self._outputs = Outputs()
        log_metric.listeners.append(lambda *point: self._outputs.mark(point=point))
        self._shell = ZMQInteractiveShell.start(self._outputs)
        self._library = library = LibraryObjects()
        self._state = ProcessState(Path.cwd(), self._shell, library)
        self._heap = Heap(library)
        self._statement_timer = StatementTimer(self._state.recent_files)
        self._namespace = Namespace(self._shell, self._heap, self._statement_timer)
        self._left_threads = False
        self.keep_alive = False

    def import_libraries(self, paths: tuple[str, ...]) -> None:
        """An import that fails here fails again in the step that has it, where the user can see it."""
        for path in paths:
            with suppress(Exception):
                resolve(path)

    def warm_up(self, is_wanted: Callable[[], bool] = lambda: False) -> None:
        """Go once through what every step does, until the process is wanted."""
        kept: list[object] = []
        own: tuple[Callable[[], object], ...] = (
            lambda: self._shell.run_span(CodeSpan("", "if len('a') > 1:\n    pass", 0, ends_cell=False), ()),
            self._state.ambient.capture,
            lambda: Graphs(self._library, {}).survey(kept, ""),
            lambda: flush_and_survey(kept),
        )
        gc.freeze()
        for practise in chain(warm_ups(kept), own):
            if is_wanted():
                return
            with suppress(Exception):
                practise()

    def run(self, task: Task) -> Manifest:
        """The manifest is also written to the task's folder, as the last thing."""
        attempt, pid = Attempt(Path(task.folder)), os.getpid()
        self._outputs.direct_to(attempt)
        self._statement_timer.begin(attempt)
        gc.freeze()
        manifest = Manifest(task.part.id, task.part.position, started=time.time())
        view, fault = task.state, None
        try:
            self._receive(task, view, manifest)
            try:
                self._statement_timer.turn_to("code")
                self._execute(task.part, view, manifest)
            finally:
                self._statement_timer.turn_to("saving")
                if os.getpid() != pid:  # The notebook forked, and the child ran off the end of the cell.
                    self._outputs.flush()
                    os._exit(0)
                state = self._state.finish(task, view, manifest)
            self._give(task, state, manifest)
            if task.export:
                export(self._namespace.globals.get(task.export), attempt)
        except MissingInputError as error:
            manifest.missing_input = error.missing_input
        except PartFailedError as error:
            manifest.failure, manifest.missing_input = error.failure, _missed_name(error.cause, manifest)
            with suppress(OSError, ValueError):
                print(error.failure.traceback or error.failure.message, file=sys.stderr)
            fault = error.cause
        except Exception as error:
            message = f"Handing values between steps failed: {type(error).__name__}: {error}"
            manifest.failure = failure_from(error, "handover", "handover-error", message)
            fault = error
        # In a shared process, a new value may point into one that only an earlier part has loaded.
        pointed_to = {key for segment in manifest.segments.values() for key in segment.needs}
        taken = (*view.reach(manifest.read_names), *sorted(pointed_to - manifest.segments.keys()))
        manifest.read_segments |= {key: view.stamp(key) for key in taken}
        variables = self._namespace.globals
        bound = self._namespace.changes(set())[0] if manifest.failure else manifest.names
        seen = (name for name in (*manifest.read_names, *bound) if name in variables)
        self._statement_timer.end({name: type_and_shape(variables[name]) for name in seen})
        manifest.seconds = time.time() - manifest.started
        self._outputs.flush()
        if manifest.failure and fault:
            record_crash_context(
                attempt, manifest.failure, fault, partial(self._earlier, task, manifest.failure)
            )
        attempt.write_manifest(manifest)
        return manifest

    def _earlier(self, task: Task, failure: Failure) -> Iterable[Described]:
        is_about_data = re.search(
            r"(?i)\b(nan|infs?|na|infinity|finite)\b|KeyError|column", failure.traceback
        )
        return earlier_versions(task, Heap(self._library), self._blobs) if is_about_data else ()

    def _receive(self, task: Task, view: NamespaceState, manifest: Manifest) -> None:
        part, namespace, state = task.part, self._namespace, self._state
        self._blobs = Blobs([Path(folder) for folder in task.blobs])
        if task.sampled:
            self._look_inside()
        namespace.begin(task, view, self._blobs, manifest)
        namespace.run_standing_replayables()
        state.begin(task)
        ambient = view.process_state_names()
        state.ambient.restore(
            {name: namespace.fetch(name) for name in ambient if state.ambient.is_early(name)}
        )
        self.import_libraries(part.imported_above)
        self._statement_timer.turn_to("loading")
        late = {name: namespace.fetch(name) for name in ambient if not state.ambient.is_early(name)}
        names = (*part.reads, *(view.names if part.reads_all else ()))
        # In the order in which they were bound, which `globals()` and `__subclasses__()` show.
        wanted = {name for name in names if name.isidentifier()}
        namespace.supply(
            [*(name for name in view.names if name in wanted), *sorted(wanted - view.names.keys())]
        )
        seeded = {
            name: self._heap.load(target) for name, target in view.names.items() if name.startswith(GENERATOR)
        }
        namespace.supply_what_code_needs()
        namespace.watch_for_deletion(name for name in part.deletes if name in view.names)
        namespace.supply_history(part.inputs_above)
        self._statement_timer.turn_to("startup")
        state.ambient.restore(late)
        modules = [value.__name__ for value in namespace.globals.values() if type(value) is ModuleType]
        state.tracer.expect(task, map(namespace.globals.get, manifest.read_names), manifest)
        state.start(part, modules, seeded, None if task.ordered_random else crc32(part.id.encode()))

    def _look_inside(self) -> None:
        try:
            self._statement_timer.look_inside()
        except ImportError:
            message = (
                f"Sampling needs pyinstrument in the kernel: {sys.executable} -m pip install pyinstrument"
            )
            raise PartFailedError(Failure("engine", message, code="missing-profiler")) from None

    def _execute(self, part: Part, view: NamespaceState, manifest: Manifest) -> None:
        manifest.ran = True
        self._shell.shown_errors.clear()
        number = -1
        for span in part.code_spans:
            number += span.has_code  # A cached profile must fit although a cell of comments has come or gone.
            self._outputs.enter(span.cell)
            error = self._shell.run_span(span, part.futures, self._statement_timer.timer(number, span.cell))
            self._outputs.enter(None)
            if error:
                raise PartFailedError(failure_of(error, span), error)
            for need in [n for shown in self._shell.shown_errors if (n := _missed_name(shown, manifest))]:
                if need.name in view.names:
                    raise MissingInputError(need)
                manifest.read_names[need.name] = None
        for name, variable in part.metrics.items():
            if variable not in self._namespace.globals:
                message = f"The step ended without a value for the metric '{variable}'."
                raise PartFailedError(
                    Failure("exception", message, part.code_spans[-1].cell, code="missing-metric")
                )
            manifest.metrics[name], flag = measure(self._namespace.globals[variable])
            if flag:
                manifest.metric_flags[name] = flag

    def _give(self, task: Task, state: dict[str, object], manifest: Manifest) -> None:
        part, keeps = task.part, set(task.part.saves)
        bound, deleted = self._namespace.changes(keeps)
        leaves_something = flush_and_survey(self._namespace.globals.values())
        self.keep_alive |= leaves_something
        used = (*bound.values(), *map(self._namespace.globals.get, manifest.read_names))
        self._state.tracer.finish(task, used, manifest)
        if manifest.traces and leaves_something and not manifest.traces.uncacheable_reason:
            manifest.traces.uncacheable_reason = "leaves something running, or to be cleaned up"
        manifest.names = dict.fromkeys(bound, UNSAVED) | dict.fromkeys(deleted)
        values = {name: value for name, value in bound.items() if name in keeps or part.saves_all} | state
        changed = self._heap.changed(distrust=self._left_threads)
        wanted = task.state.wanted_after(part, manifest, changed, task.dead_variables)
        self._heap.save(values, changed, wanted, manifest)
        self._state.tracer.mark_lazy_values(manifest, self._blobs)
        for name in manifest.read_names.keys() - manifest.names.keys() if changed else ():
            # Pointing the name at the new place spares every later part the way through the move.
            target = self._heap.reference_to(self._namespace.globals.get(name))
            if target and target.startswith(f"{part.id}/"):
                manifest.names[name] = target
        self._namespace.settle(manifest)
        self._left_threads = threading.active_count() > 1
        manifest.keep_alive = self.keep_alive = self.keep_alive or any(
            s.unpicklable_reason for s in manifest.segments.values()
        )

    def close(self) -> None:
        """Let the notebook's objects clean up, as they do when a kernel shuts down."""
        if self.keep_alive:
            self._namespace.release()
            self._heap.release()
            gc.unfreeze()
            gc.collect()
        self._outputs.flush()


def _missed_name(error: BaseException | None, manifest: Manifest) -> MissingInput | None:
    """A NameError for a name that the part was not given. The engine looks whether a part above binds it."""
    found = _UNDEFINED.search(str(error)) if isinstance(error, NameError) else None
    if found and found[1] not in manifest.read_names:
        return MissingInput("name", found[1], None)
    return None
