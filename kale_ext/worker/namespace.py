"""The notebook's globals in this process: filling them for a part, and finding what it left there."""

import builtins
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from kale_ext.masking.names import is_masked
from kale_ext.masking.secrets import MissingSecretError
from kale_ext.model.manifest import UNSAVED, Manifest, MissingInput, reference
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import ReplayableStatement
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.store.blobs import Blobs, MissingBlobError
from kale_ext.worker.errors.failures import PartFailedError, failure_of
from kale_ext.worker.serialization.heap import Heap, MissingInputError
from kale_ext.worker.statement_timer import StatementTimer
from kale_ext.worker.tracing.tracer import Tracer

if TYPE_CHECKING:
    from kale_ext.worker.shell import Shell

_RESULT_NAME = re.compile(r"_(\d+)")
_IPYTHON_NAME = re.compile(r"__\w+__|_i{1,3}|_i\d+|_dh")
_IMPORT = re.compile(r"(?:import|from) +([\w.]+)")
_ABSENT = object()
_PLACEHOLDER = object()


class Namespace:
    """Binds a part's inputs in the shell's globals, and finds the names that the part bound or deleted."""

    def __init__(self, shell: "Shell", heap: Heap, statement_timer: StatementTimer, tracer: Tracer) -> None:
        self._tracer = tracer
        self._shell = shell
        self._statement_timer = statement_timer
        self._heap = heap
        self.globals: dict[str, object] = shell.user_ns
        self._given: dict[str, object] = {}
        """Each name's value when the part began, or, in a process that goes on, when the last one ended."""
        self._sources: dict[str, tuple[str, str | None]] = {}
        """For each given name, the reference that it was loaded from and the part that bound it."""
        self._replayed: dict[str, list[object]] = {}
        self._replayed_up_to = -1
        """On the main line, the position above which every replayable statement has run."""
        self._is_uncommitted = False
        """Whether the last part's code began, and did not succeed."""
        self._has_dropped_values = False
        self._stand_ins: set[str] = set()
        self._withdraw_stand_ins: Callable[[], None] | None = None

    def begin(self, task: Task, state: NamespaceState, blobs: Blobs, manifest: Manifest) -> None:
        """Start a part, and unbind what earlier parts in this process left that is outdated now."""
        self._task = task
        self._state = state
        self._manifest = manifest
        self._replayables = {replayable.id: replayable for replayable in task.replayables}
        self._heap.budget.begin(task.saving, is_ahead=task.place == "ahead")
        gone = self._heap.begin(state, blobs, self._replay, has_failed=self._is_uncommitted)
        self._withdraw_stand_ins = None
        while self._stand_ins:
            self._unbind(self._stand_ins.pop())
        if self._is_uncommitted:
            self._is_uncommitted = False
            bound, deleted = self.changes(set())
            for name in (*bound, *deleted):
                self._unbind(name)
        # Only outdated names go, as a thread of an earlier part may be using the others.
        for name, source in list(self._sources.items()):
            if source != (state.names.get(name), state.writers.get(name)):
                self._has_dropped_values = True
                self._unbind(name)
            elif gone and id(self._given.get(name)) in gone:
                self._unbind(name)

    def _unbind(self, name: str) -> None:
        for table in (self.globals, self._given, self._sources):
            table.pop(name, None)

    def run_replayables(self) -> None:
        """Run the replayable statements that set something up; on the main line, run and bind them all."""
        state, is_main = self._state, self._task.place == "main"

        def is_changed(key: str) -> bool:
            return key in state.moves or (key in state.segments and bool(state.segments[key].updates))

        for replayable in self._task.replayables:
            if replayable.always_replay:
                self._replay(replayable.id)
            if is_main and replayable.position > self._replayed_up_to and not is_changed(replayable.id):
                with suppress(MissingInputError):  # It reads what a later part changed. Its readers are told.
                    self._bind_replayed(replayable, self._heap.preload(replayable.id))
                self._replayed_up_to = replayable.position

    def _bind_replayed(self, replayable: ReplayableStatement, values: list[object]) -> None:
        for number, name in enumerate(replayable.binds):
            target = reference(replayable.id, number)
            if self._state.names.get(name) == target:
                self.globals[name] = self._given[name] = values[number]
                self._sources[name] = target, None

    def _replay(self, key: str) -> list[object]:
        """The values that a replayable statement binds, given its id."""
        replayable = self._replayables[key]
        if replayable.is_parameter:
            literal = self._task.parameters.get(replayable.binds[0], replayable.code)
            if is_masked(literal):
                message = (
                    f"The step needs the parameter '{replayable.binds[0]}', which holds a secret and so "
                    "is not passed on from earlier steps. Use that name in the step."
                )
                raise PartFailedError(Failure("handover", message, code="missing-secret"))
            code = compile(f"{replayable.convert}({literal})", "<parameter>", "eval")
            return [eval(code, {"nan": float("nan")})]
        if key in self._replayed:
            return self._replayed[key]
        with self._tracer.replaying(replayable.position):
            values = self._run_replayable(replayable)
        if replayable.always_replay:
            self._replayed[key] = values
        return values

    def _run_replayable(self, replayable: ReplayableStatement) -> list[object]:
        """Run a statement with the names that it reads as they stood then, and leave the globals alone."""
        used = {name: self._heap.load(target) for name, target in replayable.uses.items()}
        before = {name: self.globals.get(name, _ABSENT) for name in (*used, *replayable.binds)}
        settings = self._shell.settings
        flags = self._shell.compile.flags
        self.globals.update(used)
        timer = self._statement_timer.timer(replayable.id, replayable.span.cell)
        try:
            if not self._import_directly(replayable):
                error = self._shell.replay_span(replayable.span, replayable.futures, timer)
                if error:
                    raise PartFailedError(failure_of(error, replayable.span), error)
            return [self.globals[name] for name in replayable.binds]
        finally:
            self._shell.settings = settings
            self._shell.compile.flags = flags
            for name, value in before.items():
                if value is _ABSENT:
                    self.globals.pop(name, None)
                else:
                    self.globals[name] = value

    def _import_directly(self, replayable: ReplayableStatement) -> bool:
        """Run an import of a loaded module without the shell, which would take a hundred times as long.

        Returns whether that was done.
        """
        found = _IMPORT.match(replayable.span.source)
        if found and found[1] in sys.modules:
            with suppress(Exception):  # The shell tries again, and says where it fails.
                exec(replayable.span.source, self.globals)
                return True
        return False

    def fetch(self, name: str) -> object:
        """Load the value of a name that the namespace state binds, and note the read in the manifest."""
        target = self._manifest.read_names[name] = self._state.names[name]
        try:
            if target == UNSAVED:
                raise MissingInputError(MissingInput("name", name, self._state.writers[name]))
            return self._heap.load(target)
        except MissingInputError as error:
            if error.missing_input.kind == "name" and self._has_current(name):
                self._tracer.mark_uncacheable(f"reads '{name}', which was not saved")
                self._heap.watches_everything = True
                return self._given[name]
            raise MissingInputError(replace(error.missing_input, name=name)) from error.__cause__
        except MissingBlobError as error:
            message = f"The saved value of '{name}' cannot be read: {error}."
            if isinstance(error.__cause__, MissingSecretError) and not self._task.traced:
                message += (
                    " Give this step the same `secret:` tag, file or parameter as the step that read it."
                )
                raise PartFailedError(Failure("handover", message, code="missing-secret")) from None
            if self._task.traced and error.part:  # Such an engine can run that part again.
                raise MissingInputError(MissingInput("lost", name, error.part, message)) from None
            details = {"blob": error.digest}
            raise PartFailedError(
                Failure("handover", message, code="saved-value-lost", details=details)
            ) from None

    def _has_current(self, name: str) -> bool:
        """Whether the value that the namespace state has for a name was made in this process."""
        source = self._state.names[name], self._state.writers.get(name)
        return self._sources.get(name) == source and self._given.get(name, _PLACEHOLDER) is not _PLACEHOLDER

    def bind(self, names: Iterable[str]) -> None:
        """Load these names into the globals. For one that nothing above binds, only that is noted."""
        if withdraw := self._withdraw_stand_ins:
            self._withdraw_stand_ins = None
            self._stand_ins.clear()
            withdraw()
        for name in names:
            if name not in self._state.names:
                self._manifest.read_names[name] = None
                continue
            value = self.fetch(name)
            if self._given.get(name, _ABSENT) is not value:
                self.globals[name] = self._given[name] = value
            self._sources[name] = self._state.names[name], self._state.writers.get(name)

    def bind_stand_in(self, name: str, withdraw: Callable[[], None]) -> dict[object, object]:
        """Bind an empty dict in place of a name's value. `withdraw` is called before any more is bound."""
        stand_in: dict[object, object] = {}
        self.globals[name] = self._given[name] = stand_in
        self._stand_ins.add(name)
        self._withdraw_stand_ins = withdraw
        return stand_in

    def bind_real(self, name: str, value: object) -> None:
        """Replace a stand-in by the real dict, which the part has changed. None if that is not loaded."""
        self._stand_ins.discard(name)
        if value is None:
            self._unbind(name)
        else:
            self.globals[name] = self._given[name] = value
            self._sources[name] = self._state.names[name], self._manifest.part

    def bind_function_globals(self, others: Iterable[str] = ()) -> None:
        """Bind the globals of functions that analysis did not know to be inside the loaded values.

        `others` are those of functions that are kept elsewhere, as in a library.
        """
        tried = set(self._manifest.read_names)
        while wanted := self._heap.take_fingerprints().union(others) - tried:
            tried |= wanted
            for name in sorted(wanted):
                try:
                    self.bind([name])
                except MissingInputError as error:
                    # If the function is called after all, a NameError tells, unless a builtin hides that.
                    del self._manifest.read_names[name]
                    if hasattr(builtins, name) or error.missing_input.kind in ("lost", "large"):
                        raise

    def bind_everything(self) -> None:
        """Bind every variable that can be had, and that the running part has not bound or deleted itself."""
        read = self._manifest.read_names
        self.bind(())  # This withdraws any stand-ins.
        for name in [name for name in self._state.names if name.isidentifier() and name not in read]:
            if self.globals.get(name, _ABSENT) is self._given.get(name, _ABSENT):
                with suppress(MissingInputError, PartFailedError):
                    self.bind([name])
            read[name] = self._state.names[name]
        self._heap.watches_everything = True
        self._heap.take_fingerprints()

    def lacking(self) -> list[str]:
        """The variables that Run All has at this point, and this process has not."""
        return [name for name in self._state.names if name.isidentifier() and name not in self._given]

    def let_go(self, rebound: Iterable[str]) -> None:
        """Drop our own references to the values of names that the part binds anew or deletes.

        The part's code then frees them when a kernel would, and their clean-ups run at the same moment.
        """
        state = self._state
        names = {name for name in rebound if name in self._given}
        for name in names:
            self._given[name] = _PLACEHOLDER
        if names or self._has_dropped_values:
            self._heap.keep_only(set(state.reach(state.names.keys() - names, for_loading=True)))
        self._heap.let_go_inside_unpicklable(self.globals.values())
        self._has_dropped_values = False
        self._is_uncommitted = True

    def watch_for_deletion(self, names: Iterable[str]) -> None:
        """Bind a placeholder to each name, which shows a `del` without the value being loaded."""
        for name in names:
            if name not in self.globals:
                self.globals[name] = self._given[name] = _PLACEHOLDER
                self._sources[name] = UNSAVED, None

    def bind_history(self, inputs: tuple[str, ...]) -> None:
        """Fill IPython's `Out`, `_`, `In` and `_i`. `inputs` are the sources of the cells above."""
        counts = [int(name[1:]) for name in self._manifest.read_names if _RESULT_NAME.fullmatch(name)]
        for count in sorted(counts):
            if f"_{count}" in self.globals:
                self._shell.remember_result(count, self.globals[f"_{count}"])
        if inputs:
            self.globals["In"][:] = ["", *inputs]  # type: ignore[index]
            self.globals.update({f"_i{count}": source for count, source in enumerate(inputs, 1)})
            self.globals.update(zip(("_i", "_ii", "_iii"), reversed(inputs), strict=False))

    def changes(self, saves: set[str]) -> tuple[dict[str, object], list[str]]:
        """The names that the part bound, with their values, and those that it deleted."""
        hidden = self._shell.user_ns_hidden
        bound = {
            name: value
            for name, value in self.globals.items()
            if self._given.get(name, _ABSENT) is not value
            and hidden.get(name, _ABSENT) is not value
            and isinstance(name, str)
            and (name in saves or not (_RESULT_NAME.fullmatch(name) or _IPYTHON_NAME.fullmatch(name)))
        }
        return bound, [name for name in self._given if name not in self.globals]

    def commit(self, manifest: Manifest) -> None:
        """Take what a finished part left as given, for the next part in this process."""
        self._is_uncommitted = False
        for name, target in manifest.names.items():
            self._has_dropped_values |= bool(self._state.names.get(name))
            if target is None:
                self._unbind(name)
            elif name in self.globals:
                self._given[name] = self.globals[name]
                self._sources[name] = target, manifest.part

    def release(self) -> None:
        """Let go of all values, so that they can be freed."""
        self._given.clear()
        self.globals.clear()
