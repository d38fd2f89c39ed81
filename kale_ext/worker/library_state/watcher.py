"""Watches the libraries while a part runs, and says in its manifest what the part took and changed.

A change that one quick statement made, without an outside effect, becomes *set-up*, which other processes
repeat. Any other change stays in this process, and the manifest has it as a value that cannot be saved.
"""

import ast
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from types import ModuleType
from typing import NamedTuple

from kale_ext.model.manifest import (
    LIBRARY,
    RUNNING,
    SET_UP,
    SHARED_LIBRARY,
    UNKNOWN_SET_UP,
    Manifest,
    MissingInput,
    Segment,
    is_set_up,
    reference,
    split_reference,
)
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import CodeSpan, Part
from kale_ext.store.blobs import digest_of
from kale_ext.worker.library_state import set_up
from kale_ext.worker.library_state.background import Background
from kale_ext.worker.library_state.change_log import ChangeLog
from kale_ext.worker.library_state.libraries import Libraries
from kale_ext.worker.library_state.set_up import SetUp
from kale_ext.worker.library_state.statements import EffectTracer, StatementWatcher
from kale_ext.worker.library_state.usage import Usage, packages_named_by
from kale_ext.worker.serialization.heap import MissingInputError
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.shell_state import ShellState
from kale_ext.worker.statement_timer import Timer
from kale_ext.worker.tracing.databases import DUCKDB
from kale_ext.worker.tracing.imports import Imports

_MAX_QUOTED_CHARACTERS = 60
_DUCKDB_STATE = f"{LIBRARY}duckdb"
"""What its default connection holds. The tracer tells when that may have changed."""


class LibraryState(NamedTuple):
    """What the notebook has made of some libraries."""

    digest: str
    counts: dict[str, int]
    """How many changes each has had."""
    unseen: str
    """One of them whose state cannot be seen, if there is any."""
    patchers: set[str] | None
    """The packages whose code has been put into them. None if one is unknown, and so may call anything."""


class LibraryWatcher:
    """One per process. For each part: `restore`, `begin`, a `timer` for each span, `end_code`, `finish`."""

    def __init__(
        self,
        imports: Imports,
        shell: ShellState,
        library: LibraryObjects,
        tracer: EffectTracer,
        is_handed_on: Callable[[object], bool],
    ) -> None:
        self._imports = imports
        self._shell = shell
        self._library = library
        self._tracer = tracer
        self._libraries = Libraries(imports, library, shell.ipython, is_handed_on)
        self._log = ChangeLog(self._libraries, imports)
        self._background = Background(imports)
        self._has: set[str] = set()
        """The references of the set-up and the state that this process has."""
        self._patchers: set[str] = set()
        """See `Usage.patchers`."""
        self.owner_of = self._libraries.owner_of
        self.callback_globals = self._libraries.callback_globals

    # Before the part

    def restore(
        self, part: Part, state: NamespaceState, manifest: Manifest, fetch: Callable[[str], object]
    ) -> bool:
        """Repeat the set-up that this process lacks, and return whether there was any.

        Raises MissingInputError if the part must run in another process, which has what cannot be repeated.
        """
        self._log.is_watching = False
        self._part = part
        self._take([n for n in state.names if n.startswith((SHARED_LIBRARY, RUNNING))], state, manifest)
        repeated = False
        for name in filter(is_set_up, state.names):
            statement: SetUp = fetch(name)  # type: ignore[assignment]
            if state.names[name] not in self._has:
                self._repeat(name, statement, state.writers[name])
                self._has.add(state.names[name])
                repeated = True
            if name.startswith(UNKNOWN_SET_UP):
                del manifest.read_names[name]  # `begin` takes it if the part uses an unknown library.
        return repeated

    def _take(self, names: list[str], state: NamespaceState, manifest: Manifest) -> None:
        for name in names:
            target = manifest.read_names[name] = state.names[name]
            # The metrics cell only prints numbers, and on Kubeflow it has a pod of its own.
            if target not in self._has and self._part.kind != "metrics":
                segment = state.segments[split_reference(target)[0]]
                raise MissingInputError(
                    MissingInput("together", name, segment.part, segment.unpicklable_reason or "")
                )

    def _repeat(self, name: str, statement: SetUp, part: str) -> None:
        self._log.start(unknown=True, setting_up=statement["sets_up"])
        try:
            with self._tracer.replaying(0):
                set_up.repeat(statement, self._shell.user_ns, self._library)
            changes = set_up.digests_of(chain.from_iterable(self._log.stop().values()))
        except Exception:
            changes = None
        finally:
            self._log.is_watching = False
        if changes is None or not set(changes).issuperset(statement["changes"]):
            source = statement["source"].partition("\n")[0][:_MAX_QUOTED_CHARACTERS]
            raise MissingInputError(MissingInput("together", name, part, f"what `{source}` did"))
        self._patchers.update(statement["patchers"])
        for module in statement["callback_globals"]:
            self._shell.user_ns.setdefault(module, statement["inputs"][module])

    def begin(self, part: Part, packages: set[str], state: NamespaceState, manifest: Manifest) -> list[str]:
        """Start to watch what the part may change. `packages` are those that its inputs come from.

        Returns the packages that the part may call and whose state cannot be seen.
        """
        packages = packages | packages_named_by(part, self._shell.ipython.magics_manager.magics)
        self._usage = usage = Usage(packages, part.sets_up, self._patchers, self._imports, self._library)
        self._background.begin()
        manifest.packages = sorted(usage.packages)
        manifest.uses_unknown_libraries = bool(usage.unknown(usage.packages) or self._patchers)
        if manifest.uses_unknown_libraries:
            self._take(state.library_names(), state, manifest)
        for path in part.sets_natively:
            taken = sorted((key, state.stamp(key)) for key in state.reach(manifest.read_names))
            self._log.history.add_unseen(path.partition(".")[0], digest_of(repr((part.code, taken)).encode()))
        self._watches_unknown = manifest.uses_unknown_libraries
        if not usage.packages.isdisjoint(DUCKDB):
            manifest.read_names[_DUCKDB_STATE] = None
            self._take([_DUCKDB_STATE] if _DUCKDB_STATE in state.names else [], state, manifest)
        has_state = not all(map(is_set_up, state.library_names()))
        self._statements = StatementWatcher(
            part, usage, self._libraries, self._log, self._tracer, self._shell.user_ns, has_state
        )
        if manifest.uses_unknown_libraries or usage.setting_up:
            self._log.start(manifest.uses_unknown_libraries, usage.setting_up)
        return sorted(self._libraries.opaque_among(usage.unknown(usage.packages)))

    @property
    def reads_variables(self) -> bool:
        """Whether the user's own modules, which the part uses, may look at the notebook's variables."""
        return self._usage.reads_variables

    # While it runs

    def timer(self, span: CodeSpan, timer: Timer) -> Timer:
        """A timer that also watches each of the span's statements."""
        if not self._log.is_watching:
            return timer
        try:
            statements = iter(ast.parse(self._shell.ipython.transform_cell(span.source)).body)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            statements = iter(())

        @contextmanager
        def watch(line: int) -> Iterator[None]:
            with self._statements.watch(next(statements, ast.Pass())), timer(line):
                yield

        return watch

    def state_for(self, packages: set[str], looks_afresh: bool) -> LibraryState:
        """The present state of the libraries that code which calls these packages may depend on.

        That is all the known ones, and the unknown ones that are called, or have put code into those.
        """
        history, usage = self._log.history, self._usage
        if looks_afresh:
            self._log.update_history(with_unknown=False)
        known = history.counts.keys() - usage.unknown(history.counts)
        pending = usage.unknown(packages.union(*(history.patchers[name] for name in known)))
        if pending and looks_afresh and not self._libraries.opaque_among(pending):
            self._log.update_history(with_unknown=True)
        called, unknown = set(pending), set[str]()
        while pending:
            unknown.add(name := pending.pop())
            pending |= usage.unknown(self._libraries.dependencies_of(name) | history.patchers[name]) - unknown
        unseen = self._libraries.opaque_among(unknown) if self._watches_unknown else unknown
        if self._tracer.databases.has_duckdb_state and not packages.isdisjoint(DUCKDB):
            unseen = unseen | {"duckdb"}
        counts = {name: history.counts[name] for name in known | unknown}
        patchers = None if unknown else set().union(*(history.patchers[name] for name in known))
        named = min(unseen & packages or unseen & called or unseen, default="")
        return LibraryState(history.digest(counts), counts, named, patchers)

    @property
    def import_seconds(self) -> float:
        """How long libraries have taken to import in this process."""
        return self._log.import_seconds

    def has_own_background_work(self) -> bool:
        """Whether a thread or task is alive that the notebook started, and not a library for itself."""
        return self._background.has_own_work()

    # After it

    def end_code(self, bound: Iterable[object], manifest: Manifest) -> None:
        """Stop watching. `bound` are the values that the part has bound."""
        usage, statements = self._usage, self._statements
        if self._log.is_watching:
            statements.stop()
        else:  # A library may have been imported by a computed name, and called unwatched.
            modules = (value.__name__ for value in bound if type(value) is ModuleType)
            statements.opaque |= usage.unknown(name.partition(".")[0] for name in modules)
        statements.opaque |= usage.unknown(self._background.started().values())
        manifest.uses_unknown_libraries |= bool(statements.opaque)
        if statements.kept.keys() - usage.unknown(statements.kept):
            self._patchers |= usage.unknown(usage.packages)

    @property
    def has_changed_libraries(self) -> bool:
        return bool(self._statements.kept or self._statements.set_ups)

    @property
    def set_up_inputs(self) -> set[str]:
        """The globals that the part's set-up reads. A part that loads its functions asks for them."""
        return {name for each in self._statements.set_ups for name in each["inputs"]}

    def set_ups(self, manifest: Manifest) -> dict[str, object]:
        """The part's set-up, by the names under which it is saved."""
        part = manifest.saved_as or manifest.part
        return {
            f"{SET_UP if each['changes_known'] else UNKNOWN_SET_UP}{part} {number}": each
            for number, each in enumerate(self._statements.set_ups, 1)
        }

    def finish(self, state: NamespaceState, manifest: Manifest) -> None:
        """Add the state that stays in this process to a manifest that is otherwise complete."""
        self._has.update(target for name in self.set_ups(manifest) if (target := manifest.names.get(name)))
        manifest.keep_alive |= bool(self._statements.set_ups)
        self._add_kept_state(manifest)
        if self._tracer.databases.has_changed_duckdb():
            self._add(_DUCKDB_STATE, "state from earlier calls", repr(manifest.started), manifest)
            _mark_uncacheable(manifest, "changes the state of the library duckdb")
        self._libraries.let_go(self._statements.kept)
        if self._background.has_own_work():
            self._add(RUNNING, "a running thread or task", repr(manifest.started), manifest)
        elif RUNNING in state.names:
            manifest.names[RUNNING] = None
        if RUNNING in manifest.names:
            _mark_uncacheable(manifest, "runs beside a thread or task of yours")

    def _add_kept_state(self, manifest: Manifest) -> None:
        usage, kept, opaque = self._usage, self._statements.kept, self._statements.opaque
        unknown = usage.unknown(kept) | opaque
        shared = (kept.keys() - unknown) | {path.partition(".")[0] for path in self._part.sets_natively}
        if not unknown and not shared:
            return
        # The library to name is one that the notebook calls, and not one that this is built on.
        named = usage.packages | usage.patchers
        called = unknown & named or shared & named or usage.unknown(named)
        library = min(called or unknown or shared)
        version = self._version(manifest)
        if unknown:
            self._add(LIBRARY + library, "state from earlier calls", version, manifest)
        if shared:
            self._add(SHARED_LIBRARY + library, "state from earlier calls", version, manifest)
        verb = "changes" if kept or not opaque else "may change"
        _mark_uncacheable(manifest, f"{verb} the state of the library {library}")

    def _version(self, manifest: Manifest) -> str:
        """A digest of the state that stays. If it is the same in the next run, later parts stay cached."""
        statements = self._statements
        is_unseen = statements.opaque or self._libraries.callback_globals()
        if is_unseen or (manifest.traces and manifest.traces.has_effects):
            return repr(manifest.started)
        digests = set_up.digests_of(chain.from_iterable(statements.kept.values()))
        if digests is None:
            return repr(manifest.started)
        return digest_of(repr((self._part.code, sorted(manifest.read_segments.items()), digests)).encode())

    def _add(self, name: str, what: str, version: str, manifest: Manifest) -> None:
        key = manifest.segment_id(name)
        manifest.segments[key] = Segment(manifest.part, name, version, unpicklable_reason=what)
        manifest.names[name] = target = reference(key, 0)
        manifest.keep_alive = True
        self._has.add(target)


def _mark_uncacheable(manifest: Manifest, reason: str) -> None:
    assert manifest.traces
    manifest.traces.uncacheable_reason = manifest.traces.uncacheable_reason or reason
