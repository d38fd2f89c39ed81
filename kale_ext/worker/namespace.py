"""The notebook's globals in this process: filling them for a part, and finding what it left there."""

import ast
import builtins
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from kale_ext.model.manifest import UNSAVED, Manifest, Need
from kale_ext.model.namespace_state import View
from kale_ext.model.plan import Recipe
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.store.blobs import Blobs, MissingBlobError
from kale_ext.worker.errors.failures import PartFailedError, failure_of
from kale_ext.worker.serialization.heap import Heap, NeedError
from kale_ext.worker.statement_timer import Stopwatch

if TYPE_CHECKING:
    from kale_ext.worker.shell import ZMQInteractiveShell

_RESULT = re.compile(r"_(\d+)")
_IPYTHONS = re.compile(r"__\w+__|_i{1,3}|_i\d+|_dh")
_IMPORT = re.compile(r"(?:import|from) +([\w.]+)")
_ABSENT = object()
_STAND_IN = object()


class Namespace:
    def __init__(self, shell: "ZMQInteractiveShell", heap: Heap, stopwatch: Stopwatch) -> None:
        self._shell, self._stopwatch = shell, stopwatch
        self._heap = heap
        self.globals: dict[str, object] = shell.user_ns
        self._given: dict[str, object] = {}
        """Each name's value when the part began, or, in a process that goes on, when the last one ended."""
        self._sources: dict[str, tuple[str, str | None]] = {}
        self._replayed: dict[str, list[object]] = {}

    def begin(self, task: Task, view: View, blobs: Blobs, manifest: Manifest) -> None:
        self._task, self._view, self._manifest = task, view, manifest
        self._recipes = {recipe.id: recipe for recipe in task.recipes}
        self._heap.begin(view, blobs, self._replay)
        # The others stay, as a thread of an earlier part may be using them.
        for name, source in list(self._sources.items()):
            if source != (view.names.get(name), view.writers.get(name)):
                self._unbind(name)

    def _unbind(self, name: str) -> None:
        for table in (self.globals, self._given, self._sources):
            table.pop(name, None)

    def run_standing_recipes(self) -> None:
        for recipe in self._task.recipes:
            if recipe.standing:
                self._replay(recipe.id)

    def _replay(self, key: str) -> list[object]:
        recipe = self._recipes[key]
        if recipe.is_parameter:
            literal = self._task.parameters.get(recipe.binds[0], recipe.code)
            return [
                eval(compile(ast.parse(literal, mode="eval"), "<parameter>", "eval"), {"nan": float("nan")})
            ]
        if key in self._replayed:
            return self._replayed[key]
        values = self._run_recipe(recipe)
        if recipe.standing:
            self._replayed[key] = values
        return values

    def _run_recipe(self, recipe: Recipe) -> list[object]:
        """With the names that it reads as they stood then; the namespace is left as it was."""
        used = {name: self._heap.load(target) for name, target in recipe.uses.items()}
        before = {name: self.globals.get(name, _ABSENT) for name in (*used, *recipe.binds)}
        settings, flags = self._shell.settings, self._shell.compile.flags
        self.globals.update(used)
        timer = self._stopwatch.timer(recipe.id, recipe.piece.cell)
        try:
            if not self._imports_at_once(recipe) and (
                error := self._shell.run_piece(recipe.piece, recipe.futures, timer)
            ):
                raise PartFailedError(failure_of(error, recipe.piece), error)
            return [self.globals[name] for name in recipe.binds]
        finally:
            self._shell.settings, self._shell.compile.flags = settings, flags
            for name, value in before.items():
                if value is _ABSENT:
                    self.globals.pop(name, None)
                else:
                    self.globals[name] = value

    def _imports_at_once(self, recipe: Recipe) -> bool:
        """For a module that is loaded, going through the shell would take a hundred times as long."""
        if (found := _IMPORT.match(recipe.piece.source)) and found[1] in sys.modules:
            with suppress(Exception):  # The shell tries again, and says where it fails.
                exec(recipe.piece.source, self.globals)
                return True
        return False

    def fetch(self, name: str) -> object:
        """The value of a name that is bound in the view."""
        target = self._manifest.read_names[name] = self._view.names[name]
        try:
            if target == UNSAVED:
                raise NeedError(Need("name", name, self._view.writers[name]))
            return self._heap.load(target)
        except NeedError as error:
            raise NeedError(replace(error.need, name=name)) from error.__cause__
        except MissingBlobError as error:
            message = f"The saved value of '{name}' cannot be read: {error}."
            if self._task.traced and error.part:  # Such an engine can run that part again.
                raise NeedError(Need("lost", name, error.part, message)) from None
            raise PartFailedError(Failure("handover", message)) from None

    def supply(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._view.names:
                self._manifest.read_names[name] = None
                continue
            value = self.fetch(name)
            if self._given.get(name, _ABSENT) is not value:
                self.globals[name] = self._given[name] = value
            self._sources[name] = self._view.names[name], self._view.writers.get(name)

    def supply_what_code_needs(self) -> None:
        """The globals of functions that analysis did not know to be inside the loaded values."""
        tried = set(self._manifest.read_names)
        while wanted := self._heap.take_fingerprints() - tried:
            tried |= wanted
            for name in sorted(wanted):
                try:
                    self.supply([name])
                except NeedError as error:
                    # If the function is called after all, a NameError tells, unless a builtin hides that.
                    del self._manifest.read_names[name]
                    if hasattr(builtins, name) or error.need.kind == "lost":
                        raise

    def watch_for_deletion(self, names: Iterable[str]) -> None:
        """A stand-in shows whether a name was deleted, without its value being loaded."""
        for name in names:
            if name not in self.globals:
                self.globals[name] = self._given[name] = _STAND_IN
                self._sources[name] = UNSAVED, None

    def supply_history(self, inputs: tuple[str, ...]) -> None:
        for count in sorted(
            int(found[1]) for name in self._manifest.read_names if (found := _RESULT.fullmatch(name))
        ):
            if f"_{count}" in self.globals:
                self._shell.remember_result(count, self.globals[f"_{count}"])
        if inputs:
            self.globals["In"][:] = ["", *inputs]  # type: ignore[index]
            self.globals.update({f"_i{count}": source for count, source in enumerate(inputs, 1)})
            self.globals.update(zip(("_i", "_ii", "_iii"), reversed(inputs), strict=False))

    def changes(self, keeps: set[str]) -> tuple[dict[str, object], list[str]]:
        """The names that the part bound, with their values, and those that it deleted."""
        hidden = self._shell.user_ns_hidden
        bound = {
            name: value
            for name, value in self.globals.items()
            if self._given.get(name, _ABSENT) is not value
            and hidden.get(name, _ABSENT) is not value
            and isinstance(name, str)
            and (name in keeps or not (_RESULT.fullmatch(name) or _IPYTHONS.fullmatch(name)))
        }
        return bound, [name for name in self._given if name not in self.globals]

    def settle(self, manifest: Manifest) -> None:
        for name, target in manifest.names.items():
            if target is None:
                self._unbind(name)
            elif name in self.globals:
                self._given[name], self._sources[name] = self.globals[name], (target, manifest.part)

    def release(self) -> None:
        self._given.clear()
        self.globals.clear()
