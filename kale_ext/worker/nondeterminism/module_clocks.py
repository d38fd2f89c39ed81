"""What the user's own modules do with clock readings, and what they read when they are imported."""

import ast
import re
import sys
import tokenize
import warnings
from collections.abc import Iterable

from kale_ext.model.module_stopwatches import ModuleStopwatches, stopwatches_in
from kale_ext.model.traces import Finding
from kale_ext.worker.tracing.imports import Imports


class OwnModules:
    """Reads a module's source only once it has used the clock or entropy."""

    def __init__(self, imports: Imports) -> None:
        self._imports = imports
        self._statements: dict[str, list[ast.stmt]] = {}
        self._stopwatches: dict[tuple[str, bool], ModuleStopwatches] = {}
        self.at_import: dict[tuple[str, int], Finding] = {}
        """By module and line, what was found during an import that no part's code made."""

    def stopwatches(self, path: str, logs_are_kept: bool = False) -> ModuleStopwatches:
        """What a file does with its readings."""
        if (key := (path, logs_are_kept)) not in self._stopwatches:
            self._stopwatches[key] = stopwatches_in(self._statements_of(path), logs_are_kept)
        return self._stopwatches[key]

    def fresh_names(self, replayed: Iterable[tuple[str, Iterable[str]]]) -> dict[str, Finding]:
        """The names that may hold or give a value of `at_import`, in any own module and in the notebook.

        `replayed` has the source of each replayable statement, with the names that it binds.
        """
        fresh: dict[str, Finding] = {}
        if not self.at_import:
            return fresh
        for (module, line), finding in sorted(self.at_import.items(), key=lambda item: item[1]):
            # A statement that binds nothing may have left its value anywhere in the module.
            names = self._set_at(module, line) or set().union(
                *map(_names_set_by, self._statements_in(module))
            )
            fresh |= dict.fromkeys(names, finding)
        definitions = [(set(re.findall(r"\w+", source)), set(binds)) for source, binds in replayed]
        # `from config import RUN_ID, RATE` makes nothing of the one for the other.
        definitions = [(words, binds) for words, binds in definitions if binds.isdisjoint(fresh)]
        for module in self._imports.own_modules():
            definitions += [(_words(node), _names_set_by(node)) for node in self._statements_in(module)]
        before = None
        while before != (before := dict(fresh)):
            for words, names in definitions:
                if not words.isdisjoint(fresh):  # Any other finding is greater than one of the date.
                    fresh |= dict.fromkeys(names, max(fresh[name] for name in (words | names) & fresh.keys()))
        return fresh

    def _set_at(self, module: str, line: int) -> set[str]:
        nodes = (
            node for node in self._statements_in(module) if node.lineno <= line <= (node.end_lineno or 0)
        )
        return set().union(*map(_names_set_by, nodes))

    def _statements_in(self, module: str) -> list[ast.stmt]:
        path = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
        return self._statements_of(path) if isinstance(path, str) else []

    def _statements_of(self, path: str) -> list[ast.stmt]:
        if path not in self._statements:
            try:
                with self._imports.status.own_work(), tokenize.open(path) as file:
                    source = file.read()
                with warnings.catch_warnings(action="ignore"):
                    self._statements[path] = ast.parse(source).body
            except (OSError, SyntaxError, ValueError, RecursionError):
                self._statements[path] = []
        return self._statements[path]


def _words(node: ast.stmt) -> set[str]:
    """The variables and attributes that a statement names."""
    fields = ("id", "attr", "name")
    return {word for each in ast.walk(node) for name in fields if (word := getattr(each, name, None))}


def _names_set_by(node: ast.stmt) -> set[str]:
    """The names that a statement binds, or whose values it assigns into."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {node.name}
    names = set()
    for each in ast.walk(node):
        if isinstance(each, ast.alias) and each.asname:
            names.add(each.asname)
        elif isinstance(getattr(each, "ctx", None), ast.Store):
            names.update(inner.id for inner in ast.walk(each) if isinstance(inner, ast.Name))
    return names
