"""Collects the changes that the notebook makes to libraries, and leaves out those that imports make.

What a library does when it is imported is not the notebook's doing: the next process to import it gets the
same. So the libraries are looked at before and after each import, and what lies between is dropped.
"""

from collections.abc import Iterable
from time import perf_counter

from kale_ext.libraries.known import known
from kale_ext.worker.library_state.history import History
from kale_ext.worker.library_state.libraries import Changes, Libraries
from kale_ext.worker.tracing.imports import Imports

_MAX_LAZY_IMPORTS = 4
"""Around how many imports of known modules that one statement's calls make the libraries are compared.

What the further ones change, which is seldom anything that counts, is taken for the notebook's doing.
"""


class ChangeLog:
    """The changes since they were last taken. A look takes milliseconds, so it is put off where it can be."""

    def __init__(self, libraries: Libraries, imports: Imports) -> None:
        self._libraries = libraries
        self._imports = imports
        self.history = History()
        self.is_watching = False
        self.skips_unknown = False
        """Whether unknown libraries are looked at only in `stop`, as more changes to them decide nothing."""
        self._changes: Changes = {}
        self._has_run_code = False
        """Whether anything but a library's import may have run since the last look."""
        self._has_imported = False
        """Whether an import statement has changed the libraries since the last look."""
        self._statement_imports = ""
        """The package that the running statement imports, if it does nothing else."""
        self._is_whole_statement = False
        """Whether the running import is the one that the statement names."""
        self._is_code = False
        """Whether a statement runs that is no import."""
        self._lazy_imports = 0
        """How many known modules the running statement's calls have imported."""
        self._is_compared = True
        """Whether the libraries are compared around the running import."""
        self.import_seconds = 0.0
        """Between imports, how long libraries have taken to import so far."""
        imports.before_library.append(self._before_import)
        imports.after_library.append(self._after_import)

    def start(self, unknown: bool, setting_up: Iterable[str]) -> None:
        """Take the libraries' present state as unchanged. The arguments are those of `Libraries.watch`."""
        self._libraries.watch(unknown, setting_up)
        self._changes, self._statement_imports, self._lazy_imports = {}, "", 0
        self.is_watching, self._is_code = True, False
        self.skips_unknown = self._has_run_code = self._has_imported = False

    def begin_statement(self, imported_package: str, is_import: bool) -> None:
        """Note that a statement begins. `imported_package` is empty unless it only imports that package."""
        self._is_code = not is_import
        self._statement_imports, self._lazy_imports = imported_package, 0
        if not imported_package:
            self._drop_imported()

    def note_code(self) -> None:
        """Note that code has run, or is about to, which is no library's import."""
        self._has_run_code = True

    def take(self) -> Changes:
        """The changes since the last call."""
        self._look()
        changes, self._changes = self._changes, {}
        return changes

    def update_history(self, with_unknown: bool) -> None:
        """Look now, in the middle of a statement. The changes that are found stay to be taken."""
        if self.is_watching:
            skips_unknown, self.skips_unknown = self.skips_unknown, self.skips_unknown and not with_unknown
            self._look()
            self.skips_unknown = skips_unknown
            self.note_code()

    def take_earlier(self) -> Changes:
        """Between two statements, the changes since the last call. This needs no look after `take`."""
        return self.take() if self._has_run_code or self._changes else {}

    def stop(self) -> Changes:
        """Stop watching, and return the changes that were not yet taken."""
        if not self.is_watching:
            return {}
        has_just_imported = self._has_imported and not self.skips_unknown
        self._drop_imported()
        self.is_watching = self.skips_unknown = False
        return self.take_earlier() if has_just_imported else self.take()

    def clock(self) -> float:
        """The time in seconds, by a clock that stands still while libraries are imported."""
        return perf_counter() - self.import_seconds

    def _look(self) -> None:
        self._drop_imported()
        found = self._compare()
        self.history.add(found)
        self._libraries.watch_patches(found)
        for package, changes in found.items():
            self._changes.setdefault(package, []).extend(changes)
        self._has_run_code = False

    def _compare(self) -> Changes:
        return self._libraries.changes(only_known=self.skips_unknown)

    def _drop_imported(self) -> None:
        if self._has_imported:
            self._has_imported = False
            self._compare()

    def _before_import(self) -> None:
        self.import_seconds -= perf_counter()
        self._is_whole_statement = self._statement_imports == self._imports.importing
        is_lazy = self._is_code and known(self._imports.importing) is not None
        self._lazy_imports += is_lazy
        self._is_compared = not is_lazy or self._lazy_imports <= _MAX_LAZY_IMPORTS
        if self.is_watching and self._is_compared and (self._has_run_code or not self._is_whole_statement):
            self._look()

    def _after_import(self) -> None:
        if self.is_watching and not self._is_compared:
            self._libraries.add_new_modules()
        elif self.is_watching:
            self._has_imported = True
            # A run of import statements is dropped at once, after the last. Any other code goes on now.
            if not self._is_whole_statement:
                self._drop_imported()
                self._has_run_code = True
        self.import_seconds += perf_counter()
