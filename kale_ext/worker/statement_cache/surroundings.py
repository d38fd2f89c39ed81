"""What a unit depends on, or may change, besides its variables and the world outside its process."""

import ast
import functools
import logging
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from types import FrameType
from typing import Any

from kale_ext.libraries.known import known
from kale_ext.model.manifest import PROCESS_STATE, describe
from kale_ext.worker.library_state.background import background_work, has_busy_pool
from kale_ext.worker.library_state.usage import reader_of_variables
from kale_ext.worker.library_state.watcher import LibraryState, LibraryWatcher
from kale_ext.worker.process_state.state import ProcessState, StateWatch
from kale_ext.worker.serialization.packages import packages_of
from kale_ext.worker.statement_cache.inputs import Inputs
from kale_ext.worker.statement_cache.names import names_read, root_name
from kale_ext.worker.statement_cache.refusal import RefusedError
from kale_ext.worker.statement_cache.repeated_warnings import ShownWarnings

_WAYS_TO_ANY_VARIABLE = frozenset(
    {"globals", "locals", "vars", "dir", "eval", "exec", "get_ipython", "__import__", "input", "breakpoint"}
    | {"In", "Out", "_ih", "_oh", "id"}
)
_WAYS_TO_ANY_STATE = frozenset(
    {
        "f_globals",
        "f_locals",
        "__globals__",
        "user_ns",
        "modules",
        "__subclasses__",
        "import_module",
        "reload",
    }
    | {"getsource", "getsourcelines", "__main__"}
)
_PROCESS_MODULES = frozenset({"atexit", "signal", "gc", "tracemalloc", "resource", "psutil", "cProfile"})
"""These act on the process itself, or tell of it."""
_READ_OTHER_FRAMES = frozenset({"IPython", "typing_extensions"})
"""These look at the variables of frames, but not at the notebook's."""
_COUNTED_ELSEWHERE = tuple(f"{PROCESS_STATE}{label}" for label in ("module: ", "open figures"))
_FILTERS = f"{PROCESS_STATE}warning filters"
_QUERIED = "a query names "
_FIGURE_LOOKUPS = (
    "get_active",
    "get_fig_manager",
    "get_all_fig_managers",
    "get_num_fig_managers",
    "destroy_all",
)


@dataclass(slots=True)
class Snapshot:
    """The surroundings when a unit began."""

    settings: dict[str, object]
    libraries: LibraryState
    events: Counter[str]
    had_figures: bool
    work: dict[object, str]
    evaluates_strings: bool
    variables: frozenset[str]
    warning_errors: list[object]


class Surroundings:
    """Takes and hashes the surroundings for a lookup, and sets no hook. One per process."""

    def __init__(self, process: StateWatch, libraries: LibraryWatcher, variables: dict[str, Any]) -> None:
        self._process = process
        self._libraries = libraries
        self._variables = variables
        self._events: Counter[str] = Counter()
        """How often something has happened that no comparison of states would show."""

    def add_contexts(self, inputs: Inputs, contexts: Collection[ast.expr]) -> None:
        """Add the `with` statements around a unit that may set what nothing else shows, as autocast does.

        The standard library's show in the settings, and an unknown library's in its state.
        """
        for number, context in enumerate(contexts):
            name = root_name(context)
            packages = packages_of(self._variables.get(name))
            if name and name not in self._variables:
                continue
            if packages and all(
                each in sys.stdlib_module_names or self.is_unknown(each) for each in packages
            ):
                continue
            inputs.add(f"(context {number})", (ast.dump(context),))
            inputs.add_variables(names_read(context))

    def import_seconds(self) -> float:
        """How long imports have taken so far. To reuse a unit saves none of that time."""
        return self._libraries.import_seconds

    def is_unknown(self, package: str) -> bool:
        return known(package) is None and not self._process.imports.is_own(package)

    def take(self, inputs: Inputs, sets_natively: Collection[str], looks_afresh: bool) -> Snapshot:
        """The surroundings of a unit whose variables are in `inputs`. Raises RefusedError if they are unsafe.

        Unless it `looks_afresh`, an earlier change to a library may be taken for the unit's.
        """
        inputs.add_variables(self._libraries.callback_globals())
        evaluates_strings = inputs.add_variables_in_strings()
        builtins = inputs.digests.keys() - self._variables.keys() | {"In", "Out", "_ih", "_oh", "get_ipython"}
        if (
            ways := builtins & inputs.digests.keys() & _WAYS_TO_ANY_VARIABLE
            or inputs.words & _WAYS_TO_ANY_STATE
        ):
            raise RefusedError("dynamic", f"it uses {min(ways)}, and so may depend on anything")
        if modules := inputs.packages & _PROCESS_MODULES:
            raise RefusedError("process", f"it uses {min(modules)}, which is about the process itself")
        if any(path.rpartition(".")[2] in inputs.words for path in sets_natively):
            raise RefusedError("library", "it changes a setting of a library")
        if self._libraries.has_own_background_work() or has_busy_pool():
            raise RefusedError("thread", "it runs beside another thread or task")
        libraries = self._libraries.state_for(inputs.packages, looks_afresh)
        if libraries.unseen:
            raise RefusedError("library", f"it may call {libraries.unseen}, whose state cannot be seen")
        self._watch()
        settings = self._process.settings.changes()
        events = self._events.copy()
        return Snapshot(
            settings,
            libraries,
            events,
            _has_figures(),
            background_work(),
            evaluates_strings,
            frozenset(inputs.digests),
            _errors_among(warnings.filters),
        )

    def digests(self, snapshot: Snapshot, new_inputs: Inputs) -> dict[str, str]:
        """A digest of each aspect of the surroundings. `new_inputs` is empty, and is used to hash them."""
        settings = self._process.settings.current | snapshot.settings
        for name in sorted(name for name in settings if not name.startswith(_COUNTED_ELSEWHERE)):
            new_inputs.add(name, (_what_counts(name, settings[name]),))
        new_inputs.add_variables(())
        return {**new_inputs.digests, "libraries": snapshot.libraries.digest}

    def _watch(self) -> None:
        """Is called before a unit's settings are taken. Raises RefusedError if the unit cannot be watched."""


class WatchedSurroundings(Surroundings):
    """Also tells whether a unit that ran has changed its surroundings. The hooks for that stay."""

    def __init__(self, process: ProcessState, libraries: LibraryWatcher, variables: dict[str, Any]) -> None:
        super().__init__(process, libraries, variables)
        self._databases = process.tracer.databases
        self._watches_figures = False
        self.warnings = ShownWarnings()
        self._watch_log_handlers()
        process.tracer.on_frame_access.append(self._on_frame_access)

    def _watch(self) -> None:
        if self.warnings.are_recorded():
            raise RefusedError("output", "its warnings are recorded")
        self._watch_figures()

    def check_unchanged(self, before: Snapshot, packages: set[str]) -> None:
        """Raise RefusedError if a unit that called these packages has changed its surroundings."""
        events = self._events - before.events
        if _has_figures() != before.had_figures or (before.had_figures and events["figures"]):
            raise RefusedError("figure", "it draws on a figure that stays open")
        if events["log"]:
            raise RefusedError("effect", "it logs to a file or another handler")
        queried = {event.removeprefix(_QUERIED) for event in events if event.startswith(_QUERIED)}
        if (events["frames"] and not before.evaluates_strings) or queried - before.variables:
            raise RefusedError("dynamic", "it lets a library look at the notebook's variables")
        for package in (each for work, each in background_work().items() if work not in before.work):
            if package != "multiprocessing" and (package in sys.stdlib_module_names or not known(package)):
                raise RefusedError("thread", "it leaves a thread or a task running")
        settings = self._process.settings
        changed = settings.differences(before.settings, settings.changes())
        # scikit-learn's threads save and restore the filters at the same time, and so leave other ones.
        if "warnings" not in packages and _errors_among(warnings.filters) == before.warning_errors:
            changed = [name for name in changed if name != _FILTERS]
        if changed:
            raise RefusedError("setting", f"it changes {describe(changed[0])}")
        now = self._libraries.state_for(packages, looks_afresh=True)
        changed = [
            name for name, count in now.counts.items() if count != before.libraries.counts.get(name, 0)
        ]
        if library := now.unseen or min(changed, default=""):
            raise RefusedError("library", f"it may change the state of the library {library}")

    def _on_frame_access(self, frame: FrameType) -> None:
        for name in self._variables.keys() & (self._databases.names_sought(frame) or ()):
            self._events[f"{_QUERIED}{name}"] += 1
        if reader_of_variables(frame, lambda package: package not in _READ_OTHER_FRAMES):
            self._events["frames"] += 1

    def _watch_log_handlers(self) -> None:
        """Count the records that go anywhere but to the cell's output."""

        def is_console(handler: Any) -> bool:
            is_plain = type(handler).emit is logging.StreamHandler.emit
            return is_plain and handler.stream in (sys.stdout, sys.stderr) and not handler.filters

        self._count_calls(logging.Handler, "handle", "log", lambda handler, *_: not is_console(handler))

    def _watch_figures(self) -> None:
        """Count the uses of pyplot's open figures."""
        if not self._watches_figures and (helpers := sys.modules.get("matplotlib._pylab_helpers")):
            self._watches_figures = True
            for name in _FIGURE_LOOKUPS:
                self._count_calls(helpers.Gcf, name, "figures", lambda *_: True)

    def _count_calls(self, owner: type, name: str, event: str, counts: Callable[..., bool]) -> None:
        method = vars(owner)[name]
        function = getattr(method, "__func__", method)

        @functools.wraps(function)
        def counted(*arguments: Any, **options: Any) -> Any:
            self._events[event] += counts(*arguments)
            return function(*arguments, **options)

        setattr(owner, name, classmethod(counted) if isinstance(method, classmethod) else counted)


def _has_figures() -> bool:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return bool(helpers and helpers.Gcf.figs)


def _errors_among(filters: Iterable[Any]) -> list[object]:
    """The filters that turn a warning into an error."""
    return [each for each in filters if each[0] == "error"]


def _what_counts(name: str, value: Any) -> object:
    """As much of a setting as can show in a unit's result or in its output."""
    if name == _FILTERS:  # The others are mostly those that imports have added.
        return [each for each in value if each[0] != "ignore" or not (each[1] or each[3])]
    if name.startswith(f"{PROCESS_STATE}logger: ") and isinstance(value, tuple):
        return value[:4], [each if isinstance(each, tuple) else (type(each), each.level) for each in value[4]]
    return value
