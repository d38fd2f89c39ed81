"""Watches the libraries while a part runs, and says in its manifest what the part took and changed.

A change that one quick statement made, without an outside effect, becomes *set-up*, which other processes
repeat. Any other change stays in this process, and the manifest has it as a value that cannot be saved.
"""

import ast
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from time import perf_counter
from typing import TYPE_CHECKING

from kale_ext.libraries.known import known
from kale_ext.model.manifest import (
    LIBRARY,
    RUNNING,
    SET_UP,
    SHARED_LIBRARY,
    Manifest,
    MissingInput,
    Segment,
    reference,
    split_reference,
)
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import CodeSpan, Part
from kale_ext.store.blobs import digest_of
from kale_ext.worker.library_state import set_up, usage
from kale_ext.worker.library_state.background import background_work, is_pool
from kale_ext.worker.library_state.libraries import Changes, Libraries
from kale_ext.worker.library_state.set_up import SetUp
from kale_ext.worker.serialization.heap import MissingInputError
from kale_ext.worker.serialization.library_objects import ATOMS, LibraryObjects, is_importable
from kale_ext.worker.serialization.packages import packages_of
from kale_ext.worker.statement_timer import Timer
from kale_ext.worker.tracing.imports import Imports
from kale_ext.worker.tracing.tracer import Tracer

if TYPE_CHECKING:
    from kale_ext.worker.shell import Shell

_MAX_SET_UP_SECONDS = 2.0
"""A statement that takes longer, its imports not counted, is not worth repeating in every process."""
_IMPORTS = (ast.Import, ast.ImportFrom)


class LibraryWatcher:
    """One per process. For each part: `restore`, `begin`, a `timer` for each span, `end_code`, `finish`."""

    def __init__(
        self,
        imports: Imports,
        shell: "Shell",
        library: LibraryObjects,
        tracer: Tracer,
        is_handed_on: Callable[[object], bool],
    ) -> None:
        self.libraries = Libraries(imports, library, shell.ipython, is_handed_on)
        self._imports = imports
        self._shell = shell
        self._library = library
        self._tracer = tracer
        self._has: set[str] = set()
        """The references of the set-up and the state that this process has."""
        self._patchers: set[str] = set()
        """The unknown packages that have changed a known one, and so may run in any part."""
        self._is_watching = False
        self._importing = ""
        """The package that the running statement imports, if it does nothing else."""
        self._is_outdated = False
        """Whether such a statement has changed the libraries since they were last looked at."""
        self._import_seconds = 0.0
        self._unsorted: Changes = {}
        """The changes that are not yet known to be set-up or not."""
        self._kept: Changes = {}
        """The part's changes that are no set-up."""
        self._opaque: set[str] = set()
        """The packages that the part has called, and whose state cannot be seen."""
        self._own_work: set[object] = set()
        """The threads and tasks that the notebook has started, and that are still alive."""
        imports.before_library.append(self._before_import)
        imports.after_library.append(self._after_import)

    # Before the part

    def restore(self, state: NamespaceState, manifest: Manifest, fetch: Callable[[str], object]) -> bool:
        """Repeat the set-up that this process lacks, and return whether there was any.

        Raises MissingInputError if the part must run in another process, which has what cannot be repeated.
        """
        self._is_watching, self._kept, self._opaque = False, {}, set()
        self._take(
            [name for name in state.names if name.startswith((SHARED_LIBRARY, RUNNING))], state, manifest
        )
        repeated = False
        for name in [name for name in state.names if name.startswith(SET_UP)]:
            statement: SetUp = fetch(name)  # type: ignore[assignment]
            if state.names[name] not in self._has:
                self._repeat(name, statement)
                self._has.add(state.names[name])
                repeated = True
        return repeated

    def _take(self, names: list[str], state: NamespaceState, manifest: Manifest) -> None:
        for name in names:
            target = manifest.read_names[name] = state.names[name]
            if target not in self._has:
                segment = state.segments[split_reference(target)[0]]
                raise MissingInputError(
                    MissingInput("together", name, segment.part, segment.unpicklable_reason or "")
                )

    def _repeat(self, name: str, statement: SetUp) -> None:
        self._start_watching(unknown=True, setting_up=statement["sets_up"])
        try:
            with self._tracer.replaying(0):
                set_up.repeat(statement, self._shell.user_ns)
            changes = set_up.digests_of(chain.from_iterable(self._take_unsorted().values()))
        except Exception:
            changes = None
        finally:
            self._is_watching = False
        if changes is None or not set(changes).issuperset(statement["changes"]):
            detail = f"what `{statement['source'][:60]}` did, which differs from time to time"
            raise MissingInputError(MissingInput("together", name, statement["part"], detail))
        self._patchers.update(statement["patchers"])
        for module in statement["callback_globals"]:
            self._shell.user_ns.setdefault(module, statement["inputs"][module])

    def begin(self, part: Part, packages: set[str], state: NamespaceState, manifest: Manifest) -> list[str]:
        """Start to watch what the part may change. `packages` are those that its inputs come from.

        Returns the packages that the part may call and whose state cannot be seen.
        """
        self._part = part
        self._set_ups: list[SetUp] = []
        self._packages = packages | usage.packages_named_by(part, self._shell.ipython.magics_manager.magics)
        self._setting_up = set(part.sets_up)
        self.reads_variables = False
        """Whether the user's own modules, which the part uses, may look at the notebook's variables."""
        self._add_own_code()
        self._background = background_work()
        manifest.uses_unknown_libraries = bool(self._unknown(self._packages) or self._patchers)
        if manifest.uses_unknown_libraries:
            self._take(state.library_names(), state, manifest)
        self._has_unknown_state = bool(state.library_names())
        if manifest.uses_unknown_libraries or self._setting_up:
            self._start_watching(manifest.uses_unknown_libraries, self._setting_up)
        return sorted(self.libraries.opaque_among(self._unknown(self._packages)))

    def _add_own_code(self) -> None:
        if any(map(self._imports.is_own, self._packages)):
            own = usage.OwnCode(self._imports.own_modules())
            self._packages |= own.packages
            self.reads_variables = own.reads_variables
            self._setting_up.update(package for package in own.setting_up if known(package))

    def _unknown(self, packages: Iterable[str]) -> set[str]:
        return {package for package in packages if usage.is_unknown(package, self._imports)}

    def _start_watching(self, unknown: bool, setting_up: Iterable[str]) -> None:
        self.libraries.watch(unknown, setting_up)
        self._unsorted = {}
        self._is_watching, self._is_outdated, self._has_run_code = True, False, False

    # While it runs

    def timer(self, span: CodeSpan, timer: Timer) -> Timer:
        """A timer that also watches each of the span's statements."""
        if not self._is_watching:
            return timer
        try:
            statements = iter(ast.parse(self._shell.ipython.transform_cell(span.source)).body)
        except (SyntaxError, ValueError):
            statements = iter(())

        @contextmanager
        def watch(line: int) -> Iterator[None]:
            with self._statement(next(statements, ast.Pass())), timer(line):
                yield

        return watch

    @contextmanager
    def _statement(self, statement: ast.stmt) -> Iterator[None]:
        self._importing = _imported_package(statement)
        if self._is_outdated and not self._importing:
            self._pass_over_import()
        own_modules, effects = len(self._imports.own_modules()), self._tracer.effect_count()
        with self._as_set_up(statement) if self._may_be_set_up(statement) else nullcontext():
            yield
            ran_own_module = len(self._imports.own_modules()) > own_modules
            if ran_own_module:
                self._add_own_code()
                if isinstance(statement, _IMPORTS) and effects != self._tracer.effect_count():
                    # Any other process would import the module too, and so repeat its effects.
                    self._kept.setdefault(self._imports.own_modules()[-1].partition(".")[0], [])
            self._has_run_code |= ran_own_module or not isinstance(statement, _IMPORTS)
            if not isinstance(statement, _IMPORTS):
                self._opaque |= self.libraries.opaque_among(self._unknown(self._called_by(statement)))
        self._importing = ""

    def _may_be_set_up(self, statement: ast.stmt) -> bool:
        """Whether to look at the libraries before and after this statement, which takes milliseconds."""
        if not any(isinstance(node, ast.Call | ast.Assign) for node in ast.walk(statement)):
            return bool(getattr(statement, "decorator_list", None))
        called = self._called_by(statement)
        if not self._unknown(called) and self._setting_up.isdisjoint(called):
            return False
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            return getattr(statement.value.func, "id", "") not in ("print", "display")
        return self._part.kind == "setup" or bool(getattr(statement, "decorator_list", None))

    def _called_by(self, statement: ast.stmt) -> set[str]:
        """The packages that a statement may call."""
        called = set(self._patchers)
        for name in set_up.names_read_by(statement):
            value = self._shell.user_ns.get(name)
            if type(value) in ATOMS:
                continue
            packages = packages_of(value)
            is_named = (
                type(value) is type(sys) or is_importable(value) or id(value) in self._library.addresses
            )
            if name == "get_ipython" or not is_named or any(map(self._imports.is_own, packages)):
                return called | self._packages | packages
            called |= packages
        return called

    @contextmanager
    def _as_set_up(self, statement: ast.stmt) -> Iterator[None]:
        """Keep the statement as set-up if it changes a library, and another process could do the same."""
        variables = self._shell.user_ns
        if self._has_run_code or self._unsorted:
            self._keep(self._take_unsorted())
        inputs = set_up.inputs_of(statement, variables, self._library)
        callbacks, effects = self.libraries.callback_globals(), self._tracer.effect_count()
        began = perf_counter() - self._import_seconds
        yield
        is_quick = perf_counter() - self._import_seconds - began < _MAX_SET_UP_SECONDS
        changes = self._take_unsorted()
        if not changes:
            return
        unknown = self._unknown({*self._called_by(statement), *changes})
        patchers = unknown if changes.keys() - unknown else set()
        self._patchers |= patchers
        callbacks = self.libraries.callback_globals() - callbacks
        digests = set_up.digests_of(chain.from_iterable(changes.values()))
        builds_on_kept = not self._kept.keys().isdisjoint(changes) or (
            unknown and self._keeps_unknown_state()
        )
        if (
            inputs is None
            or digests is None
            or not is_quick
            or builds_on_kept
            or effects != self._tracer.effect_count()
            or not set_up.needs_only_modules(callbacks, variables)
            or self.owner_of([variables.get(name) for name in inputs])
        ):
            self._keep(changes)
            return
        self._set_ups.append(
            SetUp(
                part=self._part.id,
                source=ast.unparse(statement),
                inputs=inputs,
                callback_globals=sorted(callbacks & inputs.keys()),
                sets_up=sorted(self._setting_up),
                patchers=sorted(patchers),
                changes=digests,
            )
        )
        self.libraries.let_go(changes)

    def _keeps_unknown_state(self) -> bool:
        return bool(self._has_unknown_state or self._opaque or self._unknown(self._kept))

    def _take_unsorted(self, is_last: bool = False) -> Changes:
        """All changes since the last call, less those that importing libraries made."""
        self._look(is_last)
        changes, self._unsorted, self._has_run_code = self._unsorted, {}, False
        return changes

    def _look(self, is_last: bool = False) -> None:
        for package, changes in self.libraries.changes(self._looks_at_known_only() and not is_last).items():
            self._unsorted.setdefault(package, []).extend(changes)

    def _looks_at_known_only(self) -> bool:
        """Whether the part keeps an unknown library's state anyway, so that more of that changes nothing."""
        return bool(self._is_watching and (self._opaque or self._unknown(self._kept)))

    def _keep(self, changes: Changes) -> None:
        for package, found in changes.items():
            self._kept.setdefault(package, []).extend(found)

    def _before_import(self) -> None:
        self._import_seconds -= perf_counter()
        if self._is_watching and (self._has_run_code or self._importing != self._imports.importing):
            if self._is_outdated:
                self._pass_over_import()
            self._look()
        self._is_direct = self._importing == self._imports.importing

    def _after_import(self) -> None:
        """Pass over what a library's import has changed: the next process to import it gets the same."""
        if self._is_watching and self._is_direct:  # A run of imports is passed over at once, after the last.
            self._is_outdated, self._has_run_code = True, False
        elif self._is_watching:
            self._pass_over_import()
        self._import_seconds += perf_counter()

    def _pass_over_import(self) -> None:
        self._is_outdated = False
        self.libraries.changes(self._looks_at_known_only())

    # After it

    def end_code(self, bound: Iterable[object], manifest: Manifest) -> None:
        """Stop watching. `bound` are the values that the part has bound."""
        if self._is_watching:
            if self._is_outdated:
                self._pass_over_import()
            self._keep(self._take_unsorted(is_last=True))
        elif unforeseen := self._unknown(
            value.__name__.partition(".")[0] for value in bound if type(value) is type(sys)
        ):
            self._opaque |= unforeseen  # It was imported by a computed name, and called unwatched.
        self._is_watching = False
        for work, package in background_work().items():
            if work not in self._background and self._unknown([package]):
                self._opaque.add(package)
        manifest.uses_unknown_libraries |= bool(self._opaque)
        if self._kept.keys() - self._unknown(self._kept):
            self._patchers |= self._unknown(self._packages)

    @property
    def has_changed_libraries(self) -> bool:
        return bool(self._kept or self._set_ups)

    def set_ups(self) -> dict[str, object]:
        """The part's set-up, by the names under which it is saved."""
        return {f"{SET_UP}{self._part.id} {number}": each for number, each in enumerate(self._set_ups, 1)}

    def owner_of(self, objects: list[object]) -> str | None:
        """A library that has one of these objects other than by a name, so that a copy would not do."""
        return self.libraries.owner_of(
            [value for value in objects if id(value) not in self._library.addresses]
        )

    def finish(self, state: NamespaceState, manifest: Manifest) -> None:
        """Add the state that stays in this process to a manifest that is otherwise complete."""
        traces = manifest.traces
        assert traces
        self._has.update(target for name in self.set_ups() if (target := manifest.names.get(name)))
        unknown = self._unknown(self._kept) | self._opaque
        shared = (self._kept.keys() - unknown) | {path.partition(".")[0] for path in self._part.sets_natively}
        digests = set_up.digests_of(chain.from_iterable(self._kept.values()))
        if self._opaque or digests is None or traces.has_effects or self.libraries.callback_globals():
            digests = [repr(manifest.started)]
        version = digest_of(repr((self._part.code, sorted(manifest.read_segments.items()), digests)).encode())
        if unknown:
            self._add(LIBRARY + min(unknown & self._packages or unknown), "its state", version, manifest)
        if shared:
            self._add(SHARED_LIBRARY + min(shared), "its state", version, manifest)
        if unknown or shared:
            changed = min(shared or unknown & self._packages or unknown)
            traces.uncacheable_reason = traces.uncacheable_reason or f"changes what {changed} remembers"
        self.libraries.let_go(self._kept)

        if self._has_own_background_work():
            self._add(RUNNING, "a running thread or task", repr(manifest.started), manifest)
        elif RUNNING in state.names:
            manifest.names[RUNNING] = None
        if RUNNING in manifest.names:
            traces.uncacheable_reason = traces.uncacheable_reason or "runs beside a thread or task of yours"
        manifest.keep_alive |= bool(self._set_ups or unknown or shared or manifest.names.get(RUNNING))

    def _has_own_background_work(self) -> bool:
        """Whether a thread or task is alive that the notebook started, and not a library for itself."""
        work = background_work()
        self._own_work &= work.keys()
        for each, package in work.items():
            is_library = package not in sys.stdlib_module_names and (
                known(package) or self._unknown([package])
            )
            if each not in self._background and not is_library and not is_pool(package):
                self._own_work.add(each)
        return bool(self._own_work)

    def _add(self, name: str, what: str, version: str, manifest: Manifest) -> None:
        key = f"{manifest.part}/{name}"
        manifest.segments[key] = Segment(manifest.part, name, version, unpicklable_reason=what)
        manifest.names[name] = target = reference(key, 0)
        self._has.add(target)


def _imported_package(statement: ast.stmt) -> str:
    """The top-level package that a statement imports, if it is an import of just one."""
    if isinstance(statement, ast.ImportFrom):
        return (statement.module or "").partition(".")[0]
    if isinstance(statement, ast.Import) and len(statement.names) == 1:
        return statement.names[0].name.partition(".")[0]
    return ""
