"""The abstract interpreter's core: names, containers and control flow."""

import re
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any, ClassVar

from kale_ext.analysis.dataflow.abstract_values import (
    AbstractObject,
    Frame,
    Value,
    elements,
    new,
    pattern_of,
    reachable,
    text,
    union,
)
from kale_ext.analysis.dataflow.bindings import BUILTINS
from kale_ext.analysis.dataflow.import_effects import apply_import, apply_magic
from kale_ext.analysis.dataflow.reachability import Reachability
from kale_ext.analysis.dataflow.state import AbstractState, Occurrence
from kale_ext.analysis.ir import ops
from kale_ext.libraries.call_effects import COROUTINE
from kale_ext.libraries.calls import PLAIN_ATTRIBUTES, changes_receiver

_MAX_TEXT_LENGTH = 10_000


def _selects_a_copy(whole: AbstractObject, key: AbstractObject) -> bool:
    """Whether `whole[key]` is a copy, as `frame[mask]`, `frame[columns]` and `array[mask]` are."""
    is_mask = key.kind == "data" and key.package in ("numpy", "pandas")
    by_package = {"numpy": is_mask, "pandas": is_mask or key.kind == "container"}
    return whole.kind == "data" and by_package.get(whole.package, False)


def _result_of(awaited: Value) -> Value:
    """What awaiting a value gives: for a coroutine what it returns, or a list of that, as from `gather`."""
    coroutines = [o for o in reachable(awaited, through_code=False) if o.unpicklable == COROUTINE]
    if not any(o in coroutines for o in awaited):
        return awaited
    returned = tuple(o for coroutine in coroutines for o in coroutine.points_to if o not in coroutines)
    return union(returned, new("container", returned))


class Branching:
    """A context manager for code that may not run: it lowers the interpreter's reachability meanwhile.

    It is a class because `contextmanager` takes three times as long.
    """

    def __init__(self, interpreter: "Interpreter", reachability: Reachability) -> None:
        self._interpreter = interpreter
        self._reachability = reachability
        self._before = interpreter.reachability
        self._frame = interpreter.frame

    def __enter__(self) -> None:
        self._interpreter.reachability = min(self._before, self._reachability)
        if self._frame:
            self._frame.branches += 1

    def __exit__(self, *_: object) -> None:
        self._interpreter.reachability = self._before
        if self._frame:
            self._frame.branches -= 1


class Interpreter:
    """Evaluates operations to abstract values, with a method `_on_X` for each operation X.

    The subclass `CallInterpreter` has the methods for definitions and calls.
    """

    _methods: ClassVar[dict[type, Callable[[Any, Any], Value]]]

    def __init__(self, state: AbstractState) -> None:
        self.state = state
        self.names = state.names
        self.frame: Frame | None = None
        """The local names of the code being interpreted; None at a cell's top level."""
        self.reachability = Reachability.CERTAIN
        self._loops = 0

    def __init_subclass__(cls) -> None:
        cls._methods = {kind: getattr(cls, f"_on_{kind.__name__}") for kind in ops.Op.__subclasses__()}

    def run(self, op: ops.Op) -> Value:
        return self._methods[type(op)](self, op)

    def run_block(self, block: ops.Block) -> Value:
        """Run the operations in order, and return the last one's value."""
        value: Value = ()
        methods = self._methods
        for op in block:
            value = methods[type(op)](self, op)
        return value

    def run_each(self, block: ops.Block) -> tuple[Value, ...]:
        """Run the operations in order, and return the value of each."""
        values = []
        methods = self._methods
        for op in block:
            values.append(methods[type(op)](self, op))
        return tuple(values)

    def branching(self, reachability: Reachability) -> Branching:
        return Branching(self, reachability)

    def _on_Name(self, op: ops.Name) -> Value:
        if op.local:
            return self.frame.find(op.id) if self.frame else ()
        if (value := self.names.read(op.id)) is not None:
            return value
        if op.id in BUILTINS or op.id in self.state.added_builtins:
            return self.state.library(f"builtins.{op.id}")
        if self.names.wildcard_binders:
            return (
                self.state.library(f"{self.state.star_module}.{op.id}") if self.state.star_module else new()
            )
        if self.reachability and not op.optional:
            certain = self.reachability == Reachability.CERTAIN and not (
                self.frame and self.frame.may_have_returned
            )
            certain = certain and not self.state.has_unseen_names
            self.state.undefined.append(Occurrence(op.id, self.names.part, self.state.cell, op.line, certain))
        return new()

    def _on_Constant(self, op: ops.Constant) -> Value:
        return (AbstractObject("text", op.value[:_MAX_TEXT_LENGTH]),) if isinstance(op.value, str) else ()

    def _on_Attribute(self, op: ops.Attribute) -> Value:
        return self.attribute(self.run(op.base), op.name)

    def attribute(self, base: Value, name: str) -> Value:
        """The value of `base.name`."""
        found: list[Value] = []
        for owner in base:
            if owner.kind == "library":
                path = f"{owner.text}.{name}"
                found.append(self.state.library(path) if path.count(".") < 8 else (owner,))
            elif members := owner.member(name):
                found += [self.bound(owner, name) if m.kind == "function" else (m,) for m in members]
            elif changes_receiver(name):
                found.append(self.bound(owner, name))
            elif name not in PLAIN_ATTRIBUTES and owner.kind != "text" and not owner.unpicklable:
                found.append((owner, *elements((owner,))))
        return union(*found, ())

    def bound(self, owner: AbstractObject, name: str) -> Value:
        """The value of the bound method `owner.name`."""
        (method,) = new("method", (owner,))
        method.text = name
        return (method,)

    def _on_Item(self, op: ops.Item) -> Value:
        if isinstance(op.base, ops.Call) and op.index and self._gives_namespace(op.base):
            return self.names.read_matching(pattern_of(self.run(op.index))) or new()
        base = self.run(op.base)
        index = self.run(op.index) if op.index else ()
        if base == self.state.library("sys.modules") and pattern_of(index) in ("*", "__main__"):
            return self.state.access_all_globals("sys.modules", 1, changes=True, binds=True)
        may_select = base and index and index[0].kind != "text"
        if may_select and all(_selects_a_copy(whole, key) for whole in base for key in index):
            return new(package=base[0].package)
        if isinstance(op.index, ops.Combine) and all(o.kind == "container" for o in base):
            return union(elements(base), new("container", elements(base)))  # Perhaps a slice
        return elements(base)

    def _gives_namespace(self, call: ops.Call) -> bool:
        """Whether the call is `globals()`, `locals()` or `vars()`."""
        name = call.function.id if isinstance(call.function, ops.Name) and not call.arguments else ""
        return name in ("globals", "locals", "vars") and not self.names.is_bound(name)

    def _on_Pack(self, op: ops.Pack) -> Value:
        return new("container", chain.from_iterable(self.run_each(op.items)))

    def _on_Combine(self, op: ops.Combine) -> Value:
        values = self.run_each(op.operands)
        objects = tuple(chain.from_iterable(values))
        if not objects:
            return ()
        has_text = False
        package = ""
        containers: list[AbstractObject] = []
        remembered = []
        for operand in objects:
            if operand.kind == "data":
                package = package or operand.package
            elif operand.kind == "container":
                containers.append(operand)
            elif operand.kind == "text":
                has_text = True
            if operand.package == "torch" or operand.classes:
                remembered.append(operand)
        if has_text and op.operator in ("+", "/", "%"):
            patterns = [pattern_of(value) for value in values]
            if op.operator == "%":
                return text(re.sub(r"%[^a-zA-Z]*[a-zA-Z]", "*", patterns[0]))
            separator = "" if op.operator == "+" else "/"
            return text(separator.join(patterns)[-_MAX_TEXT_LENGTH:])
        if op.operator == "test":
            return new(package=package) if package else ()
        # Adding lists copies references; a tensor remembers what it was computed from.
        inside = [*elements(tuple(containers)), *remembered] if containers else remembered
        return new("container" if containers and not package else "data", inside, package)

    def _on_Either(self, op: ops.Either) -> Value:
        return union(*self.run_each(op.options), ())

    def _on_Then(self, op: ops.Then) -> Value:
        self.names.guards += op.guarded
        value = self.run_block(op.ops)
        self.names.guards -= op.guarded
        return value

    def _on_Await(self, op: ops.Await) -> Value:
        return _result_of(self.run(op.value))

    def _on_Bind(self, op: ops.Bind) -> Value:
        if isinstance(op.value, ops.Pack) and len(op.targets) == 1 and isinstance(op.targets[0], ops.Pack):
            targets, items = op.targets[0].items, op.value.items
            starred = any(isinstance(item, ops.Item) and item.index is None for item in (*targets, *items))
            if len(targets) == len(items) and not starred:
                for target, value in zip(targets, [self.run(item) for item in items], strict=True):
                    self.assign(target, value)
                return ()
        value = self.run(op.value)
        for target in op.targets:
            if (
                isinstance(target, ops.Pack)
                and isinstance(op.value, ops.Call)
                and value
                and value[0].separable
            ):
                for item in target.items:
                    self.assign(item, union(new(package=value[0].package), value[1:]))
            else:
                self.assign(target, value)
        return value

    def assign(self, target: ops.Op, value: Value) -> None:
        if not isinstance(target, ops.Name):
            self._assign_into(target, value)
        elif target.local and self.frame:
            before = self.frame.names.get(target.id, ()) if self.frame.branches else ()
            self.frame.names[target.id] = union(before, value)
        else:
            self.names.bind(target.id, value)

    def _assign_into(self, target: ops.Op, value: Value) -> None:
        """Assign to a target that is no plain name: unpack, or store into an item or an attribute."""
        match target:
            case ops.Pack(items):
                handles = tuple(
                    o for o in value if o.unpicklable and not o.points_to
                )  # The two ends of a pipe
                for item in items:
                    self.assign(item, union(elements(value), handles))
            case ops.Item(ops.Pack((starred,)), None):
                self.assign(starred, new("container", value))
            case ops.Item(base, index):
                owner = self.run(base)
                keys = self.run(index) if index else ()
                # An array or a frame copies what is assigned into it.
                copies = all(o.package in ("numpy", "pandas", "torch") for o in owner)
                self.state.mutate(owner, () if copies else union(value, keys))
            case ops.Attribute(base, name):
                owners = self.run(base)
                self.state.mutate(owners, value)
                for holder in owners:
                    if holder.text == "builtins":
                        self.state.added_builtins.add(name)
                    if holder.text in self.names.part.patches:
                        self.names.part.patches.add(f"{holder.text}:{name}")
                    if holder.members is not None:
                        member = union(holder.members.get(name, ()), value)
                        self.state.undo_log.put(holder.members, name, member)

    def _on_Update(self, op: ops.Update) -> Value:
        old, value = self.run(op.old), self.run(op.value)
        if len(old) == len(value) == 1 and old[0].kind == value[0].kind == "text":  # Perhaps in a loop
            self.assign(op.target, text(f"{old[0].text}*{value[0].text}"[-_MAX_TEXT_LENGTH:]))
            return ()
        changeable = tuple(o for o in old if o.kind in ("data", "container"))
        stored = elements(value) if any(o.kind == "container" for o in old) else ()
        self.state.mutate(changeable, stored)
        self.assign(op.target, changeable or (new() if any(o.kind != "text" for o in value) else ()))
        return ()

    def _on_Delete(self, op: ops.Delete) -> Value:
        if isinstance(op.target, ops.Name) and not op.target.local:
            self.names.bind(op.target.id, (), deleted=True)
            self.names.part.deletes.add(op.target.id)
        else:
            self.assign(op.target, ())
        return ()

    def _on_Branch(self, op: ops.Branch) -> Value:
        values: list[Value] = []
        with self.branching(Reachability.POSSIBLE):
            self.names.run_alternatives([partial(self._collect, arm, values) for arm in op.arms])
        return union(*values, ())

    def _collect(self, block: ops.Block, values: list[Value]) -> None:
        values.append(self.run_block(block))

    def _on_Loop(self, op: ops.Loop) -> Value:
        undefined = self.state.undefined
        start = len(undefined)
        self._loops += 1
        with self.branching(Reachability.CERTAIN):
            self.names.run_optionally(partial(self.run_block, op.body))
            # The second time round, a name may hold what the first left in it.
            undefined[start:] = [
                u for u in undefined[start:] if u.certain or not self.names.is_bound(u.subject)
            ]
            if self._loops == 1 and len(op.body) > 2:
                with self.branching(Reachability.UNKNOWN):
                    self.names.run_optionally(partial(self.run_block, op.body))
        self._loops -= 1
        return ()

    def _on_Try(self, op: ops.Try) -> Value:
        names = self.names
        with self.branching(Reachability.UNKNOWN if op.catches_names else Reachability.CERTAIN):
            finished = names.run_isolated(partial(self.run_block, op.body))

        def resume(outcomes: list[dict[str, Any]], block: ops.Block) -> None:
            names.merge(outcomes)
            self.run_block(block)

        handlers = [partial(resume, [finished, {}], handler) for handler in op.handlers]
        with self.branching(Reachability.POSSIBLE):
            names.run_alternatives([partial(resume, [finished], op.otherwise), *handlers])
        return ()

    def _on_Return(self, op: ops.Return) -> Value:
        value = self.run(op.value)
        if self.frame:
            self.frame.returned = union(self.frame.returned, value)
            self.frame.may_have_returned = True
        return ()

    def _on_IfBound(self, op: ops.IfBound) -> Value:
        return self.run_block(op.bound if self.names.is_bound(op.name) else op.unbound)

    def _on_Import(self, op: ops.Import) -> Value:
        return apply_import(
            self.state, op, is_certain=self.frame is None and self.reachability == Reachability.CERTAIN
        )

    def _on_Effect(self, op: ops.Effect) -> Value:
        return apply_magic(self.state, op)
