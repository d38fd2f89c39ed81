"""The notebook's global names: which part bound each last, and which parts read it from there."""

import builtins
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from kale_ext.analysis.dataflow.abstract_values import AbstractObject, Value, reachable, union
from kale_ext.analysis.dataflow.usage import Cause, Link, PartUsage
from kale_ext.libraries.call_effects import ADDRESS
from kale_ext.model.manifest import LIBRARY

BUILTINS = frozenset(dir(builtins)) - {"_"} | {
    *("display", "get_ipython", "exit", "quit", "help", "copyright", "credits", "license"),
    *("__builtins__", "__builtin__", "__IPYTHON__", "__annotations__", "__class__", "__module__"),
    *("__qualname__", "_dh"),
}
_SEE_ALL_NAMES = frozenset({"eval", "exec", "globals"})
OUTPUT_HISTORY = re.compile(r"_{1,3}|_\d+|Out|_oh")
INPUT_HISTORY = re.compile(r"In|_ih|_i{1,3}|_i\d+")


@dataclass(eq=False, slots=True)
class Binding:
    """One assignment to a global name, or its deletion, by the part `owner`."""

    value: Value
    owner: PartUsage
    earlier: "Binding | None" = None
    """The binding of another part that stays in force if this one does not happen."""
    deleted: bool = False
    replayable: str | None = None
    """A reference to the value, if a replayable statement makes it."""
    parameters: frozenset[str] = frozenset()
    """The pipeline parameters that the value is computed from."""
    reader: PartUsage | None = None
    """The last part that read it."""
    earlier_linked: bool = False
    """Whether `owner` has been linked to the owner of `earlier`."""
    certain: bool = True
    """Whether `owner` binds or deletes the name on every path."""


class GlobalNames:
    """The current binding of each global name.

    Reading a name links the current part to what it depends on.
    """

    def __init__(self, part: PartUsage) -> None:
        self.part = part
        """The current part."""
        self.undo_log = part.undo_log
        self.bindings: dict[str, Binding] = {}
        self.wildcard_binders: list[tuple[PartUsage, str]] = []
        """Parts that may bind any name, each with the code that does it."""
        self.results: list[tuple[int, PartUsage, Value]] = []
        """The cells that end in an expression, by execution count."""
        self.configured: dict[str, tuple[PartUsage, str]] = {}
        """Libraries with state that only one process has: the last part to use each, and what set it."""
        self.on_write: Callable[[str], None] = lambda file: None
        """Called with each file that a handle from an earlier part may write to."""
        self.last_in_a_step: dict[str, Binding] = {}
        """The last binding of each name that a step made, whatever other code has bound since."""
        self.parameters_read: set[str] = set()
        """The pipeline parameters that the current statement has read."""
        self.tracks_parameters = False
        """Whether a new binding depends on the parameters that its statement read, as in shared cells."""
        self.guards = 0
        """How many `with` blocks are open. Each may swallow an exception, and so cut its body short."""
        self._bound_here: set[str] = set()
        self._journals: list[dict[str, Binding | None]] = []
        """For each open `run_isolated`, the bindings that it has replaced."""
        self._unbound_read: set[str] = set()
        self._used: set[AbstractObject] = set()

    def enter(self, part: PartUsage) -> None:
        self.part = part
        self.tracks_parameters = part.kind in ("setup", "replayable")
        self._bound_here.clear()
        self._unbound_read.clear()
        self._used.clear()

    def is_bound(self, name: str) -> bool:
        return name in self.bindings and not self.bindings[name].deleted

    def certainly_bound(self) -> frozenset[str]:
        """The variables that the current part has bound or deleted on every path."""
        return frozenset(name for name in self._bound_here if name.isidentifier() and self._is_certain(name))

    def _is_certain(self, name: str) -> bool:
        binding = self.bindings.get(name)
        return binding is not None and binding.owner is self.part and binding.certain

    def read(self, name: str, cause: Cause = "variable", detail: str = "") -> Value | None:
        """Read a global in the current part, and link to its source.

        Returns None if the name is not bound.
        """
        binding = self.bindings.get(name)
        part = self.part
        if binding is None:
            if name not in self._unbound_read:
                self._unbound_read.add(name)
                part.reads.add(name)
                self._take_from_wildcards(name, -1, "hidden" if name in BUILTINS else cause)
            return self._history(name)
        if binding.parameters:
            self.parameters_read |= binding.parameters
            part.parameters |= binding.parameters
        if binding.reader is not part:
            if binding.reader:
                self.undo_log.add(binding.reader.saves, name)  # It may have changed the value unforeseen.
            self.undo_log.assign(binding, "reader", part)
            if outer := (binding.earlier if binding.owner is part else binding):
                part.reads.add(name)
                part.take(outer.owner, Link(cause, name, detail))
                if outer.earlier:
                    self.link_earlier(name, outer)
                if self.wildcard_binders:
                    self._take_from_wildcards(name, outer.owner.position, "hidden")
            if binding.value and cause != "hidden":
                self.use(binding.value, name if outer else "")
        return None if binding.deleted else binding.value

    def read_matching(self, pattern: str, only: Callable[[Value], bool] = lambda value: True) -> Value:
        """Read every global whose name matches a glob pattern, and whose value `only` accepts."""
        found = [
            name
            for name, binding in self.bindings.items()
            if fnmatchcase(name, pattern) and name.isidentifier() and only(binding.value)
        ]
        for binder, code in self.wildcard_binders:
            self.part.reads_all = True
            self.undo_log.assign(binder, "saves_all", True)
            self.part.link(binder, Link("barrier", code))
        return union(*(self.read(name) or () for name in found), ())

    def use(self, value: Value, name: str) -> None:
        """Link the current part to the value's last mutators, and read the globals of its functions.

        `name` is the global through which the value came from another part, or "" if there is none.
        """
        part = self.part
        if part.kind == "replayable":
            return
        for found in reachable(value):
            if found.last_mutator and found.last_mutator is not part and name:
                part.take(found.last_mutator, Link("changed", name))
                if found.unpicklable:
                    part.link(found.last_mutator, Link("together", name, found.unpicklable))
                    self.undo_log.assign(found, "last_mutator", part)
                    self._resume(found)
                    if found.unpicklable == ADDRESS:
                        self._keep_addresses(found.depends_on, name)
                    if found.file:
                        self.on_write(found.file)
            if found.package in self.configured:
                user, call = self.configured[found.package]
                part.link(user, Link("together", f"{LIBRARY}{found.package}", f"what {call} set up"))
                self.configured[found.package] = part, call
            if found.stateful:
                self.undo_log.assign(found, "last_mutator", part)
            if (found.closure or found.kind == "class") and found not in self._used:
                self._used.add(found)
                self._use_code(found)

    def _keep_addresses(self, objects: Value, name: str) -> None:
        """Share a process with the parts that changed objects whose addresses `name` holds."""
        for changer in (o.last_mutator for o in objects if o.last_mutator):
            self.part.link(changer, Link("together", name, ADDRESS))

    def _resume(self, running: AbstractObject) -> None:
        """Record that a thread or a generator goes on in this part, and may mutate its code's globals."""
        for closure in [o.closure for o in (*running.points_to, *running.depends_on) if o.closure]:
            if closure.code.name == "<genexpr>":
                continue
            for name in closure.code.reads:
                for changed in self.read(name, "global", closure.code.name) or ():
                    if changed.kind in ("data", "container"):
                        self.undo_log.assign(changed, "last_mutator", self.part)

    def _use_code(self, code: AbstractObject) -> None:
        """Depend on the definition of a function or class, and on the globals that a function uses."""
        # pickle finds a class or function by its name in `__main__`.
        named = self.bindings.get(code.text)
        if named and named.reader is not self.part and code in named.value:
            self.part.reads.add(code.text)
            self.part.take(named.owner, Link("hidden", code.text))
        if code.closure:
            for name in code.closure.code.reads:
                self.read(name, "global", code.text)
            # It may be called where no call is written, as `__repr__` is.
            if not all(map(self.is_bound, _SEE_ALL_NAMES.intersection(code.closure.code.reads))):
                self.part.reads_all = True
                self.read_matching("*")
            for name in sorted(code.closure.code.writes):
                self.run_optionally(lambda name=name: self.bind(name, (AbstractObject(),)))  # type: ignore[misc]

    def link_earlier(self, name: str, binding: Binding) -> None:
        """Link a binding that may not happen to those that it would replace, as they are needed too."""
        while binding.earlier and not binding.earlier_linked:
            self.undo_log.assign(binding, "earlier_linked", True)
            binding.owner.take(binding.earlier.owner, Link("maybe", name))
            binding = binding.earlier

    def _take_from_wildcards(self, name: str, after: int, cause: Cause) -> None:
        """Link to each part, from position `after` on, that may have bound the name without naming it."""
        for binder, code in self.wildcard_binders:
            if binder.position >= after and name.isidentifier():
                self.part.take(binder, Link(cause, name, code))

    def _history(self, name: str) -> Value | None:
        """Read one of IPython's history variables, such as `_` or `In`. Returns None for any other name."""
        if name[0] not in "_IO":
            return None
        if INPUT_HISTORY.fullmatch(name):
            self.part.reads_inputs = True
            return ()
        if not OUTPUT_HISTORY.fullmatch(name):
            return None
        # Whether a cell had a result shows only when it runs, so `_` may be any of them.
        results = [r for r in self.results if not name[1:].isdigit() or name == f"_{r[0]}"]
        for count, owner, value in results:
            if owner is not self.part:
                self.part.reads.add(f"_{count}")
                self.part.take(owner, Link("hidden", f"_{count}"))
                self.use(value, f"_{count}")
        return union(*(value for _, _, value in results), ())

    def bind(self, name: str, value: Value, deleted: bool = False) -> Binding:
        binding = Binding(value, self.part, None, deleted, certain=not self.guards or self._is_certain(name))
        self._bound_here.add(name)
        if self.tracks_parameters:
            binding.parameters = frozenset(self.parameters_read)
        return self._set(name, binding)

    def _set(self, name: str, binding: Binding) -> Binding:
        if self._journals:
            self._journals[-1].setdefault(name, self.bindings.get(name))
        self.bindings[name] = binding
        if self.part.kind == "step":
            self.last_in_a_step[name] = binding
        return binding

    def run_optionally(self, run: Callable[[], object]) -> None:
        """Call `run` for code that may not run: each name that it binds may also keep its earlier value."""
        if outcome := self.run_isolated(run):
            self.merge([outcome, {}])

    def run_alternatives(self, arms: Iterable[Callable[[], object]]) -> None:
        """Run each arm from the same bindings, and leave what any of them could have left."""
        self.merge([self.run_isolated(arm) for arm in arms])

    def run_isolated(self, run: Callable[[], object]) -> dict[str, Binding]:
        """Call `run`, undo the bindings that it made, and return them."""
        self._journals.append({})
        try:
            run()
        finally:
            journal = self._journals.pop()
        outcome = {}
        for name, before in journal.items():
            outcome[name] = self.bindings[name]
            if before:
                self.bindings[name] = before
            else:
                del self.bindings[name]
        return outcome

    def merge(self, outcomes: list[dict[str, Binding]]) -> None:
        """Join branches: bind each name to any value that it has in one of their `outcomes`."""
        for name in {name: None for outcome in outcomes for name in outcome}:
            merged = Binding((), self.part, deleted=True)
            values = []
            for outcome in outcomes:
                found = outcome.get(name) or self.bindings.get(name)
                merged.certain &= found is not None and found.owner is self.part and found.certain
                if found:
                    values.append(found.value)
                    merged.earlier = merged.earlier or (found.earlier if found.owner is self.part else found)
                    merged.deleted &= found.deleted
                    merged.parameters |= found.parameters
            merged.value = union(*values, ())
            self._set(name, merged)
