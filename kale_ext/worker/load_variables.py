"""Loads the values that a run saved into the calling process."""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from types import ModuleType

from kale_ext.masking.names import is_masked
from kale_ext.model.errors import UsageError
from kale_ext.model.manifest import PROCESS_STATE
from kale_ext.model.plan import ReplayableStatement
from kale_ext.store.blobs import MissingBlobError
from kale_ext.store.variables import SavedVariables
from kale_ext.worker.cell_filenames import cell_filename
from kale_ext.worker.serialization.functions import remember_source
from kale_ext.worker.serialization.heap import Heap, MissingInputError
from kale_ext.worker.serialization.library_objects import LibraryObjects

_IMPORT_PATH = f"{PROCESS_STATE}import path"


def load_variables(
    saved: SavedVariables, names: Iterable[str], folder: str, into: ModuleType
) -> dict[str, object]:
    """Load saved variables, and return them by name. `folder` is the notebook's.

    The notebook's functions take `into` for their globals, and those that they read are put there.
    """
    saved.require_trust()
    loader = _Loader(saved, into)
    with _as_in_the_notebook(into, folder):
        if _IMPORT_PATH in saved.state.names:
            added: tuple[str, ...] = loader.load(_IMPORT_PATH)  # type: ignore[assignment]
            sys.path += (entry for entry in added if entry not in sys.path and "-packages" not in entry)
        values = {name: loader.load(name) for name in names}
        loader.load_globals()
    return values


@contextmanager
def _as_in_the_notebook(main: ModuleType, folder: str) -> Iterator[None]:
    """Make `main` the `__main__` module for a while, and let the modules in `folder` be imported."""
    previous_main = sys.modules["__main__"]
    previous_path = list(sys.path)
    sys.modules["__main__"] = main
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        sys.modules["__main__"] = previous_main
        sys.path[:] = previous_path


class _Loader:
    """Loads a run's values with no shell, and replays the statements of shared cells that they need."""

    def __init__(self, saved: SavedVariables, into: ModuleType) -> None:
        self._saved = saved
        self._globals = vars(into)
        self._replayables = {replayable.id: replayable for replayable in saved.snapshot.replayables}
        self._library = LibraryObjects()
        self._heap = Heap(self._library)
        self._heap.begin(saved.state, saved.blobs, lambda key: self._replay(self._replayables[key]))

    def load(self, name: str) -> object:
        """A variable's value. Raises UsageError with the reason if it cannot be had."""
        why_unloadable = "" if name == _IMPORT_PATH else self._saved.why_unloadable(name)
        if why_unloadable:
            raise UsageError(why_unloadable)
        try:
            return self._heap.load(self._saved.state.names[name])
        except MissingBlobError as error:
            raise UsageError(f"The saved value of '{name}' cannot be read: {error}.") from None
        except MissingInputError as error:
            if error.missing_input.kind == "large":
                raise UsageError(f"'{name}' was too large to save.") from None
            raise UsageError(
                f"'{name}' cannot be loaded here: it is {error.missing_input.detail}."
            ) from error.__cause__

    def load_globals(self) -> None:
        """Bind the globals that the loaded functions read, and then those that these read in turn."""
        tried: set[str] = set()
        while wanted := self._globals_read() - tried:
            tried |= wanted
            for name in sorted(wanted & self._saved.state.names.keys()):
                with suppress(UsageError):  # If the function is called after all, a NameError tells.
                    self._globals[name] = self.load(name)

    def _globals_read(self) -> set[str]:
        self._library.scan(sorted(self._library.unscanned()))
        return self._heap.take_fingerprints()

    def _replay(self, replayable: ReplayableStatement) -> list[object]:
        """Run a replayable statement, and return what it binds. The globals are left as they were."""
        if replayable.is_parameter:
            literal = (self._saved.snapshot.parameters or {}).get(replayable.binds[0], replayable.code)
            if is_masked(literal):
                raise UsageError(f"The secret parameter '{replayable.binds[0]}' is never stored.")
            return [eval(f"{replayable.convert}({literal})", {"nan": float("nan")})]
        used = {name: self._heap.load(target) for name, target in replayable.uses.items()}
        before = {name: self._globals[name] for name in (*used, *replayable.binds) if name in self._globals}
        span = replayable.span
        filename = cell_filename(span)
        remember_source(filename, span.line, span.source)
        futures = "".join(f"from __future__ import {feature}\n" for feature in replayable.futures)
        tree = ast.increment_lineno(ast.parse(span.source), span.line - 1)
        tree.body[:0] = ast.parse(futures).body
        self._globals.update(used)
        try:
            exec(compile(tree, filename, "exec", dont_inherit=True), self._globals)
            # Objects are numbered as in the step, which knew the library's own from the notebook's.
            self._library.scan(sorted(self._library.unscanned()))
            return [self._globals[name] for name in replayable.binds]
        finally:
            for name in (*used, *replayable.binds):
                self._globals.pop(name, None)
            self._globals.update(before)
