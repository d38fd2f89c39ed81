"""Decides whether an import that was added or removed above a part can change the part's result."""

import ast
import glob
import os
import sysconfig
from collections.abc import Callable, Iterator

from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.libraries.known import changed_by_import
from kale_ext.model.cache import CacheEntry
from kale_ext.model.manifest import Manifest
from kale_ext.model.plan import Part, Plan, ReplayableStatement
from kale_ext.store.cache_entries import CacheEntries

_SLOW_SECONDS = 0.5


class ImportChecker:
    """Compares the imports above a part with those of its entry.

    A new import that changes nothing must still be shown to work, so one part below it runs. An import
    in a part's own code needs no such test, as that part has changed.
    """

    def __init__(self, plan: Plan, entries: CacheEntries) -> None:
        """`plan` has the parts that are to run."""
        self._plan = plan
        self._entries = entries
        self._replayed = [
            (replayable.position, imports_of(replayable))
            for replayable in plan.replayables
            if replayable.always_replay
        ]
        self._testers: dict[str, str] = {}
        """By import, the id of the part that shows it to work."""

    def above(self, part: Part) -> list[str]:
        """The dotted paths that are imported in the part's process, whether the part uses them or not."""
        above = (path for position, paths in self._replayed if position < part.position for path in paths)
        return sorted({*above, *part.imported_above})

    def changing_libraries(self, part: Part) -> list[str]:
        """The imports above a part or in it that may change a library, as `import hvplot.pandas` does."""
        spans = (span for span in part.code_spans if "import" in span.source)
        nodes = (node for span in spans for top in lower_cell(span.source).nodes for node in ast.walk(top))
        own = (path for node in nodes for path in _paths_imported_by(node))
        return sorted(path for path in {*self.above(part), *own} if changed_by_import(path) != set())

    def changes(self, entry: CacheEntry, part: Part) -> Iterator[str]:
        """The reason for each difference in the imports that counts."""
        return import_changes(
            frozenset(self.above(part)),
            frozenset(entry.imports),
            entry.manifest,
            lambda path: path not in part.imported_above and self._tester_of(path) == part.id,
        )

    def _tester_of(self, path: str) -> str:
        """The part that has run with an import, or else the one that is to: the last, unless that is slow."""
        if path not in self._testers:
            below = [part for part in reversed(self._plan.parts) if path in self.above(part)]
            jobs = {part: job.parts for job in self._plan.jobs for part in job.parts}

            def cost(part: Part) -> float:
                entry = self._entries.latest(part.id)
                if not entry or path in entry.imports:
                    return 0.0
                mates = filter(None, map(self._entries.latest, jobs.get(part.id, ())))
                return max(sum(each.manifest.code_seconds for each in mates), _SLOW_SECONDS)

            self._testers[path] = min(below, key=cost).id
        return self._testers[path]


def import_changes(
    now: frozenset[str],
    then: frozenset[str],
    manifest: Manifest,
    must_test: Callable[[str], bool] = lambda path: False,
) -> Iterator[str]:
    """The reason for each difference in the imports above a part that may change its manifest's result."""
    for path in sorted(now ^ then):
        if path not in now:
            if _may_change(path, manifest) or not _is_still_loaded(path, now, manifest):
                yield f"the import of {path} was removed above it"
        elif _may_change(path, manifest) or must_test(path):
            yield f"the import of {path} was added above it"


def _may_change(path: str, manifest: Manifest) -> bool:
    """Whether an import may change a library that the manifest's part called."""
    changed = changed_by_import(path)
    if changed is None:
        return True
    return bool(changed) and (manifest.uses_unknown_libraries or not changed.isdisjoint(manifest.packages))


def _is_still_loaded(path: str, now: frozenset[str], manifest: Manifest) -> bool:
    """Whether a removed import took a name from a module that is still imported, and loaded nothing more.

    Other code may rely on a module that is no longer loaded, as in `import xml` and then `xml.dom`.
    """
    if any(other.startswith(f"{path}.") for other in now):
        return True
    module, _, name = path.rpartition(".")
    if not module or not any(f"{other}.".startswith(f"{module}.") for other in now):
        return False
    search_path = manifest.traces.search_path if manifest.traces else []
    stems = (os.path.join(top, *module.split(".")) for top in (sysconfig.get_path("stdlib"), *search_path))
    stem = next((stem for stem in stems if os.path.isdir(stem) or os.path.isfile(f"{stem}.py")), None)
    if stem is None:
        return False
    submodule = os.path.join(stem, name)
    return not (os.path.exists(submodule) or glob.glob(f"{glob.escape(submodule)}.*"))


def imports_of(replayable: ReplayableStatement) -> list[str]:
    """The dotted paths that a statement imports; none if it is no import."""
    try:
        statement = ast.parse(replayable.span.source).body[0]
    except (SyntaxError, IndexError):
        return []
    return _paths_imported_by(statement)


def _paths_imported_by(statement: ast.AST) -> list[str]:
    if isinstance(statement, ast.ImportFrom):
        return [f"{statement.module}.{alias.name}" for alias in statement.names]
    return [alias.name for alias in statement.names] if isinstance(statement, ast.Import) else []
