"""Decides, piece by piece, what a restore takes from the cache.

A statement's key holds what the parts above have done to the settings and the libraries. So those are
followed here as a main line follows them, with the same watchers.
"""

import ast
import os
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from kale_ext.libraries.magics import SETTING_MAGICS
from kale_ext.libraries.nondeterminism import STOPWATCH_NAMES
from kale_ext.masking.secrets import Secrets
from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part, ReplayableStatement, parameter_literals
from kale_ext.model.restore import RestoreCell, RestoreTask
from kale_ext.model.traces import Traces
from kale_ext.store.project import ProjectStore
from kale_ext.store.statement_entries import StatementEntries
from kale_ext.store.trust.signing import digest_key
from kale_ext.worker.library_state.watcher import LibraryWatcher
from kale_ext.worker.process_state.rng import Generators
from kale_ext.worker.process_state.state import StateWatch
from kale_ext.worker.restore.cached_parts import CachedParts
from kale_ext.worker.restore.hash_order import HashOrder
from kale_ext.worker.restore.reach import packages_reached
from kale_ext.worker.restore.shell_hooks import hook
from kale_ext.worker.restore.slow_units import SlowUnits
from kale_ext.worker.restore.statements import Piece
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.shell_state import ShellState
from kale_ext.worker.statement_cache.lookup import Site
from kale_ext.worker.statement_cache.moves import StatementMoves
from kale_ext.worker.statement_cache.results import Results
from kale_ext.worker.statement_cache.surroundings import Surroundings
from kale_ext.worker.statement_timer import Timer
from kale_ext.worker.tracing.databases import Databases
from kale_ext.worker.unpatched import protect_own_modules


class _NoTracer:
    """Stands in for the tracer. A database that is not watched counts as an unknown library."""

    def __init__(self) -> None:
        self.databases = Databases()

    def effect_count(self) -> int:
        return 0  # It decides only what other processes repeat, and there are none.

    def replaying(self, position: int) -> AbstractContextManager[None]:
        return nullcontext()


class Reuse:
    """One per restore. `undo` is given what takes its hooks away."""

    def __init__(self, task: RestoreTask, ipython: Any, undo: ExitStack) -> None:
        self._task = task
        self._folder = folder = Path(task.notebook).parent
        self._shell = shell = ShellState(ipython)
        self._is_same_python = _is_this_python(task.python)
        self._hash_order = HashOrder(task)
        self._part: Part | None = None
        """The part that is being watched."""
        self._state = NamespaceState()
        """It has only the libraries' state."""
        secrets = Secrets(folder, os.environ, digest_key())
        secrets.add_surroundings()
        secrets.add_parameters(parameter_literals(task.replayables, task.parameters))
        self._library = library = LibraryObjects()
        self._process = process = StateWatch(folder, shell, library, Generators(sees_seeding=False))
        self._libraries = LibraryWatcher(
            process.imports, shell, library, _NoTracer(), process.patches.hands_on
        )
        blobs = ProjectStore(Path(task.notebook)).blobs
        self._results = Results(library, [blobs], secrets, self._libraries.owner_of)
        self._surroundings = Surroundings(process, self._libraries, shell.user_ns)
        self._units = SlowUnits(task, shell, self._hash_order, undo)
        self._cached = CachedParts(task, shell, process, library, blobs, secrets, self._hash_order)
        self._is_on = self._is_same_python and bool(task.cached_parts or self._units.has_entries)
        if self._is_on:
            protect_own_modules()
            undo.callback(process.imports.uninstall)
            process.install()
            hook(ipython, "run_line_magic", self._run_line_magic, undo)

    @property
    def steps(self) -> int:
        return len(self._cached.loaded)

    @property
    def statements(self) -> int:
        return len(self._units.reused_seconds)

    def summary(self) -> str:
        """What was reused, and what kept more from being reused, as sentences."""
        counts = {"step": self.steps, "statement": self.statements}
        reused = " and ".join(f"{n} {noun}{'s' * (n > 1)}" for noun, n in counts.items() if n)
        seconds = sum(self._cached.loaded.values()) + sum(self._units.reused_seconds)
        text = f"Reused {reused}, which saved {seconds:.1f} s." if reused else "Nothing was reused."
        if not self._is_same_python:
            return f"{text} The notebook's runs use another Python, {self._task.python}."
        if self._hash_order.has_refused:
            seed = f"PYTHONHASHSEED={self._task.hash_seed}"
            return f"{text} Code that makes sets ran again; a kernel that starts with {seed} can reuse it."
        return text

    def prepare(self, piece: Piece, cell: RestoreCell) -> tuple[list[ast.stmt], Timer]:
        """The statements that are to run for a piece, and the context of each, given its line."""
        owner = piece.owner
        if not self._is_on:
            return piece.statements, lambda line: nullcontext()
        if isinstance(owner, ReplayableStatement):
            return piece.statements, partial(self._replayable, owner)
        if self._cached.is_due(owner, piece.span):
            self._end_part()
            self._cached.load(owner)
        if owner.id in self._cached.loaded:
            self._cached.show(owner, piece.span)
            return [], lambda line: nullcontext()
        timers: list[Timer] = []

        @contextmanager
        def statement(line: int) -> Iterator[None]:
            if self._part is not owner:
                self._end_part()
                self._begin_part(owner)
            if not timers:
                timers.append(self._libraries.timer(piece.span, lambda line: nullcontext()))
            self._units.line = line
            with timers[0](line):
                yield

        return self._units.rewrite(piece.statements, owner, cell), statement

    def rewrite_magic(self, tree: ast.Module) -> ast.Module:
        """The code of a magic such as `%%time`, as it is to run."""
        return self._units.rewrite_magic(tree) if self._part else tree

    @contextmanager
    def _replayable(self, replayable: ReplayableStatement, line: int) -> Iterator[None]:
        self._end_part()
        yield
        self._cached.note_replayed(replayable)

    def _begin_part(self, part: Part) -> None:
        variables, process = self._shell.user_ns, self._process
        self._manifest = manifest = Manifest(part.id, part.position, traces=Traces())
        self._bound_before = {name: id(value) for name, value in variables.items()}
        reads = list(variables.keys() - self._shell.user_ns_hidden.keys()) if part.reads_all else part.reads
        self._libraries.restore(part, self._state, manifest, lambda name: None)
        self._libraries.begin(part, packages_reached(reads, variables, self._library), self._state, manifest)
        modules = [value.__name__ for value in variables.values() if type(value) is ModuleType]
        process.start(
            part, modules, [name for name in part.reads if name in self._shell.user_ns_hidden], {}, None
        )
        self._part = part
        options = self._task.statement_caches.get(part.id)
        if options and not _may_be_timed(part, manifest):
            self._units.site = Site(
                self._folder,
                variables,
                self._library,
                process,
                self._surroundings,
                part,
                StatementEntries(Path(options.folder)),
                self._results,
                options.run,
                options.key,
                digest_key(),
                StatementMoves(options),
            )

    def _end_part(self) -> None:
        if self._part:
            self._part = self._units.site = None
            self._process.settings.finish()
            variables, before = self._shell.user_ns, self._bound_before
            bound = [value for name, value in variables.items() if before.get(name) != id(value)]
            self._libraries.end_code(bound, self._manifest)
            self._libraries.finish(self._state, self._manifest)
            self._state.extend([self._manifest], {})

    def _run_line_magic(self, run: Any, magic_name: str, line: str, _stack_depth: int = 1) -> Any:
        if magic_name in SETTING_MAGICS and self._part:
            self._shell.settings += ((magic_name, self._shell.ipython.var_expand(line, _stack_depth)),)
        return run(magic_name, line, _stack_depth + 1)


def _may_be_timed(part: Part, manifest: Manifest) -> bool:
    """Whether a library may time the part's statements. A worker sees that by the clock, which it wraps."""
    sources = (span.source.replace("tqdm", "") for span in part.code_spans)  # A bar's time is only shown.
    names_one = manifest.uses_unknown_libraries and any(re.search(STOPWATCH_NAMES, each) for each in sources)
    return names_one or any(re.search(STOPWATCH_NAMES, module) for module in part.clocks.timed_modules)


def _is_this_python(python: str) -> bool:
    """Whether an interpreter is this one. Those of two virtual environments may be links to one file."""
    try:
        pairs = (python, sys.executable), (os.path.dirname(python), os.path.dirname(sys.executable))
        return all(os.path.samefile(*pair) for pair in pairs)
    except OSError:
        return False
