"""The notebook's global names: who bound each last, and who takes it from there."""

import builtins
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from kale_ext.analysis.dataflow.abstract_values import Object, Value, reachable, union
from kale_ext.analysis.dataflow.usage import Cause, Link, Usage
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
    value: Value
    owner: Usage
    earlier: "Binding | None" = None
    """The binding of another part that stays in force if this one does not happen."""
    deleted: bool = False
    replayable: str | None = None
    """A reference to the value, if a recipe makes it."""
    parameters: frozenset[str] = frozenset()
    reader: Usage | None = None
    """The last part that read it."""
    demanded: bool = False


class Names:
    def __init__(self, part: Usage) -> None:
        self.part = part
        self.trail = part.trail
        self.bindings: dict[str, Binding] = {}
        self.unseen_binders: list[tuple[Usage, str]] = []
        """Parts that may bind any name, each with the code that does it."""
        self.results: list[tuple[int, Usage, Value]] = []
        """The cells that end in an expression, by execution count."""
        self.configured: dict[str, tuple[Usage, str]] = {}
        """Libraries with state that only one process has: the last part to use each, and what set it."""
        self.on_write: Callable[[str], None] = lambda file: None
        """Told of each file that a handle from an earlier part may write to."""
        self.last_in_a_step: dict[str, Binding] = {}
        self.parameters_read: set[str] = set()
        self.parameters_follow = False
        """In shared cells, what is bound follows the parameters that its statement read."""
        self._journals: list[dict[str, Binding | None]] = []
        self._unbound_read: set[str] = set()
        self._used: set[Object] = set()

    def enter(self, part: Usage) -> None:
        self.part = part
        self.parameters_follow = part.kind in ("setup", "replayable")
        self._unbound_read.clear()
        self._used.clear()

    def is_bound(self, name: str) -> bool:
        return name in self.bindings and not self.bindings[name].deleted

    def read(self, name: str, cause: Cause = "variable", detail: str = "") -> Value | None:
        """None if the notebook has not bound the name."""
        binding, part = self.bindings.get(name), self.part
        if binding is None:
            if name not in self._unbound_read:
                self._unbound_read.add(name)
                part.reads.add(name)
                self._take_from_unseen(name, -1, "hidden" if name in BUILTINS else cause)
            return self._history(name)
        if binding.parameters:
            self.parameters_read |= binding.parameters
            part.parameters |= binding.parameters
        if binding.reader is not part:
            if binding.reader:
                self.trail.add(binding.reader.saves, name)  # It may have changed the value unforeseen.
            self.trail.assign(binding, "reader", part)
            if outer := (binding.earlier if binding.owner is part else binding):
                part.reads.add(name)
                part.take(outer.owner, Link(cause, name, detail))
                if outer.earlier:
                    self.demand_earlier(name, outer)
                if self.unseen_binders:
                    self._take_from_unseen(name, outer.owner.position, "hidden")
            if binding.value and cause != "hidden":
                self.use(binding.value, name if outer else "")
        return None if binding.deleted else binding.value

    def read_matching(self, pattern: str, only: Callable[[Value], bool] = lambda value: True) -> Value:
        found = [
            n
            for n, b in self.bindings.items()
            if fnmatchcase(n, pattern) and n.isidentifier() and only(b.value)
        ]
        for binder, code in self.unseen_binders:
            self.part.reads_all = True
            self.trail.assign(binder, "saves_all", True)
            self.part.link(binder, Link("barrier", code))
        return union(*(self.read(name) or () for name in found), ())

    def use(self, value: Value, name: str) -> None:
        """Depend on whatever changed the value last, and on the globals of the functions in it."""
        part = self.part
        if part.kind == "replayable":
            return
        for found in reachable(value):
            if found.changer and found.changer is not part and name:
                part.take(found.changer, Link("changed", name))
                if found.unsaveable:
                    part.link(found.changer, Link("together", name, found.unsaveable))
                    self.trail.assign(found, "changer", part)
                    self._resume(found)
                    if found.file:
                        self.on_write(found.file)
            if found.package in self.configured:
                user, call = self.configured[found.package]
                part.link(user, Link("together", f"{LIBRARY}{found.package}", f"what {call} set up"))
                self.configured[found.package] = part, call
            if found.volatile:
                self.trail.assign(found, "changer", part)
            if (found.closure or found.kind == "class") and found not in self._used:
                self._used.add(found)
                self._use_code(found)

    def _resume(self, running: Object) -> None:
        """A thread or a generator goes on in this part, and may change the globals of its code."""
        for closure in [o.closure for o in (*running.holds, *running.follows) if o.closure]:
            for name in closure.code.reads if closure.code.name != "<genexpr>" else ():
                for changed in self.read(name, "global", closure.code.name) or ():
                    if changed.kind in ("data", "container"):
                        self.trail.assign(changed, "changer", self.part)

    def _use_code(self, code: Object) -> None:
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
                self.maybe(lambda name=name: self.bind(name, (Object(),)))  # type: ignore[misc]

    def demand_earlier(self, name: str, binding: Binding) -> None:
        """A binding that may not happen is needed, and so is the one that it would replace."""
        while binding.earlier and not binding.demanded:
            self.trail.assign(binding, "demanded", True)
            binding.owner.take(binding.earlier.owner, Link("maybe", name))
            binding = binding.earlier

    def _take_from_unseen(self, name: str, after: int, cause: Cause) -> None:
        for binder, code in self.unseen_binders:
            if binder.position >= after and name.isidentifier():
                self.part.take(binder, Link(cause, name, code))

    def _history(self, name: str) -> Value | None:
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
        binding = Binding(value, self.part, None, deleted)
        if self.parameters_follow:
            binding.parameters = frozenset(self.parameters_read)
        return self._set(name, binding)

    def _set(self, name: str, binding: Binding) -> Binding:
        if self._journals:
            self._journals[-1].setdefault(name, self.bindings.get(name))
        self.bindings[name] = binding
        if self.part.kind == "step":
            self.last_in_a_step[name] = binding
        return binding

    def maybe(self, run: Callable[[], object]) -> None:
        if outcome := self.tentatively(run):
            self.merge([outcome, {}])

    def one_of(self, arms: Iterable[Callable[[], object]]) -> None:
        """Run each arm from the same bindings, and leave what any of them could have left."""
        self.merge([self.tentatively(arm) for arm in arms])

    def tentatively(self, run: Callable[[], object]) -> dict[str, Binding]:
        """What `run` binds, undone again."""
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
        for name in {name: None for outcome in outcomes for name in outcome}:
            merged, values = Binding((), self.part, deleted=True), []
            for outcome in outcomes:
                if found := outcome.get(name) or self.bindings.get(name):
                    values.append(found.value)
                    merged.earlier = merged.earlier or (found.earlier if found.owner is self.part else found)
                    merged.deleted &= found.deleted
                    merged.parameters |= found.parameters
            merged.value = union(*values, ())
            self._set(name, merged)
