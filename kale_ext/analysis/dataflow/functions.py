"""Runs operations on stand-ins: definitions and calls. The notebook's own functions are followed into."""

import re
from collections.abc import Callable
from functools import partial

from kale_ext.analysis.dataflow.abstract_values import (
    Closure,
    Frame,
    Object,
    Value,
    elements,
    new,
    pattern_of,
    text,
    union,
)
from kale_ext.analysis.dataflow.interpreter import Interpreter
from kale_ext.analysis.dataflow.library_calls import Given, call_library
from kale_ext.analysis.dataflow.reachability import Reach
from kale_ext.analysis.dataflow.state import AbstractState
from kale_ext.analysis.ir import ops
from kale_ext.libraries.call_effects import OPEN_FILE, CallEffect
from kale_ext.libraries.table import (
    SEEDS_ALL,
    UNKNOWN,
    changes_receiver,
    function_behaviour,
    method_behaviour,
)

# Beyond these, a call of the notebook's own function counts as an unknown call.
_DEEPEST = 8
_CALLS_PER_STATEMENT = 200
_NO_KEYWORDS: frozenset[str] = frozenset()


class Functions(Interpreter):
    def __init__(self, world: AbstractState) -> None:
        super().__init__(world)
        self._running: list[Object] = []
        self._calls_left = 0

    def run_statement(self, op: ops.Op, cell: str) -> Value:
        self.world.cell = cell
        self.names.parameters_read.clear()
        self._calls_left = _CALLS_PER_STATEMENT
        return self.run(op)

    def _run_inside(self, frame: Frame, cell: str, run: Callable[[], object]) -> Frame:
        before = self.frame, self.world.cell
        self.frame, self.world.cell = frame, cell
        run()
        self.frame, self.world.cell = before
        return frame

    def _on_Function(self, op: ops.Function) -> Value:
        defaults = {name: self.run(default) for name, default in op.defaults}
        function = Object("function", op.name, closure=Closure(op, self.frame, defaults, self.world.cell))
        function.hold(union(*defaults.values(), ()))
        if self.frame:
            function.hold(o for name in op.loads if name.local for o in self.frame.find(name.id))
        function.volatile = op.keeps_state
        return (function,)

    def _on_Class(self, op: ops.Class) -> Value:
        bases = union(*map(self.run, (*op.bases, *op.keywords)), ())
        body = self._run_inside(Frame(self.frame), self.world.cell, lambda: self.run_block(op.body))
        made = Object(
            "class", op.name, members=body.names, classes=tuple(o for o in bases if o.kind == "class")
        )
        made.package = next((o.package for o in bases if o.package and o.package != "builtins"), "")
        if "__del__" in body.names:
            self.world.note_limit(f"{op.name}.__del__", op.line)
        made.hold(o for value in body.names.values() for o in value)
        for hook in (*(b.member("__init_subclass__") for b in made.classes), *map(self.run, op.keywords)):
            self._call_back(hook, (made,), 1)
        return (made,)

    def _on_Comprehension(self, op: ops.Comprehension) -> Value:
        frame = self._run_inside(Frame(self.frame), self.world.cell, lambda: self.run_block(op.body))
        return new("container", frame.returned)

    def _on_Call(self, op: ops.Call) -> Value:
        callee = op.function
        subject = self.run(callee.base if isinstance(callee, ops.Attribute) else callee)
        positional = self.run_each(op.arguments)
        given = Given(positional, {}, op.line, _NO_KEYWORDS, op.spread)
        if op.keywords:
            given.keywords = {name: self.run(value) for name, value in op.keywords}
            given.switched_on = frozenset([name for name, value in op.keywords if not _is_off(value)])
        if isinstance(callee, ops.Attribute):
            return self._call_method(subject, callee.name, given)
        if isinstance(callee, ops.Name) and callee.id in ("vars", "dir") and not positional:
            return self.world.see_everything(
                f"{callee.id}()", op.line, changes=True, binds=callee.id == "vars"
            )
        return self._call(subject, given)

    def _call(self, callees: Value, given: Given) -> Value:
        if len(callees) <= 1:
            return self._call_one(callees[0], given) if callees else self._library(UNKNOWN, given, "", "")
        results: list[Value] = []
        with self.branching(Reach.POSSIBLE):
            self.names.one_of(
                [partial(lambda c: results.append(self._call_one(c, given)), c) for c in callees]
            )
        return union(*results)

    def _call_one(self, callee: Object, given: Given) -> Value:
        if callee.closure:
            return self._follow(callee, callee.closure, given)
        match callee.kind:
            case "library":
                behaviour = function_behaviour(callee.text)
                if self.world.is_own(callee.text):
                    behaviour = SEEDS_ALL if behaviour.seeds else UNKNOWN
                return self._library(behaviour, given, callee.text, callee.package)
            case "class":
                instance = Object(members={}, classes=(callee,), package=callee.package and "subclass")
                if initializer := callee.member("__init__"):
                    self._call(initializer, given.after((instance,)))
                else:
                    instance.hold(given.all)
                return (instance,)
            case "method":
                return self._call_method(tuple(callee.holds), callee.text, given)
        if own := callee.member("__call__") or callee.member("forward"):
            self.world.change((callee,) if callee.package else (), deeply=True)
            return self._call(own, given.after((callee,)))
        if callee.package in ("functools", "dataclasses", "contextlib", "typing"):
            return self._call_wrapper(callee, given)
        return self._library(UNKNOWN, given.after((callee,)), "", callee.package)

    def _call_wrapper(self, wrapper: Object, given: Given) -> Value:
        """`partial(f, a)(b)` calls f; `lru_cache(8)(f)` wraps it."""
        if wrapped := tuple(o for o in wrapper.holds if o.kind in ("function", "class", "method", "library")):
            extra = tuple(o for o in wrapper.holds if o not in wrapped)
            return self._call(
                wrapped, Given((given.all, extra), {}, given.line, spread=True) if extra else given
            )
        if wrapper.volatile:
            self.world.store(wrapper, given.all)
            return (wrapper,)
        return given.at(0)

    def _call_method(self, receivers: Value, name: str, given: Given) -> Value:
        if name in ("close", "__exit__"):
            for file in (o for o in receivers if o.unsaveable == OPEN_FILE):
                self.world.trail.assign(file, "unsaveable", None)  # A closed file can be saved.
        if name == "__exit__":
            return ()
        results: list[Value] = []
        by_package: dict[str, list[Object]] = {} if receivers else {"": []}
        for receiver in receivers:
            if receiver.kind == "library" and not self._is_library_container(receiver, name):
                results.append(self._call(self.attribute((receiver,), name), given))
            elif (receiver.members or receiver.classes) and (members := receiver.member(name)):
                results += [self._call((m,), self._with_self(m, receiver, given)) for m in members]
            else:
                by_package.setdefault(receiver.package, []).append(receiver)
        for package, group in by_package.items():
            behaviour = method_behaviour(name, package)
            if name == "format" and group:
                results.append(text(re.sub(r"\{[^{}]*\}", "*", pattern_of(tuple(group)))))
            elif behaviour is UNKNOWN and all(o.kind == "text" or o.volatile for o in group):
                # Text cannot change; a file or a generator counts as changed by any use.
                results.append(self._library(CallEffect(), given, name, ""))
            else:
                results.append(self._library(behaviour, given.after(tuple(group)), name, package))
        return union(*results, ())

    def _is_library_container(self, receiver: Object, method: str) -> bool:
        """`sys.path.append(x)` changes an object of the library; `np.append(a, x)` is a function."""
        if not changes_receiver(method) or "." not in receiver.text:
            return False
        owner = receiver.text.rpartition(".")[2]
        return receiver.package not in ("numpy", "torch", "scipy", "builtins") or owner.isupper()

    @staticmethod
    def _with_self(member: Object, receiver: Object, given: Given) -> Given:
        first = member.closure.code.parameters[:1] if member.closure else ()
        if first == ("cls",):
            return given.after((receiver,) if receiver.kind == "class" else receiver.classes)
        is_method = member.closure and member.closure.frame and receiver.kind != "class"
        takes_self = (
            is_method and member.closure and len(member.closure.code.parameters) > len(given.positional)
        )
        return given.after((receiver,)) if takes_self or (is_method and first == ("self",)) else given

    def _library(self, behaviour: CallEffect, given: Given, name: str, package: str) -> Value:
        result = call_library(self.world, behaviour, given, name, package)
        if behaviour.calls and (callbacks := given.callbacks()):
            data = tuple(o for o in given.all if o.kind == "container")
            returned = self._call_back(callbacks, elements(data), given.line)
            for made in result[-1:] if behaviour.result in ("holder", "anything") else ():
                self.world.store(made, (o for o in returned if not o.unsaveable))
        return result

    def _call_back(self, callbacks: Value, arguments: Value, line: int) -> Value:
        returned: list[Value] = []
        self.names.use(callbacks, "")
        if self._calls_left > 0:
            self._calls_left -= 1
            with self.branching(
                Reach.UNKNOWN if any(c.text != "<lambda>" for c in callbacks) else Reach.POSSIBLE
            ):
                given = Given((arguments,), {}, line, spread=True)
                self.names.maybe(lambda: returned.append(self._call(callbacks, given)) if callbacks else None)
        return union(*returned, ())

    def _follow(self, function: Object, closure: Closure, given: Given) -> Value:
        code = closure.code
        self.names.use((function,), "")
        if function in self._running:
            return new(holding=given.all)
        if len(self._running) >= _DEEPEST or self._calls_left <= 0:
            return call_library(self.world, UNKNOWN, given, code.name, "")
        self._calls_left -= 1
        self._running.append(function)
        frame = Frame(closure.frame, _parameters(closure, given))
        self._run_inside(frame, closure.cell, lambda: self._run_body(code))
        self._running.pop()
        if not code.is_generator:
            return frame.returned
        generator = Object(unsaveable="a generator", volatile=True, changer=self.names.part)
        generator.hold(new("container", frame.returned))
        generator.follows = (function, *given.all)
        return (generator,)

    def _run_body(self, code: ops.Function) -> None:
        if code.is_generator:
            # It may run later, when more names are bound.
            with self.branching(Reach.POSSIBLE if code.name == "<genexpr>" else Reach.UNKNOWN):
                self.names.maybe(partial(self.run_block, code.body))
        elif code.writes:
            self.names.maybe(partial(self.run_block, code.body))
        else:
            self.run_block(code.body)


def _is_off(value: ops.Op) -> bool:
    return isinstance(value, ops.Constant) and (value.value is None or value.value is False)


def _parameters(closure: Closure, given: Given) -> dict[str, Value]:
    names: dict[str, Value] = {}
    for index, name in enumerate(closure.code.parameters):
        default = closure.defaults.get(name, ())
        if name.startswith("*"):
            names[name[1:]] = new("container", given.all)
        elif given.spread:
            names[name] = union(given.all, default)
        else:
            names[name] = (
                given.at(index) if index < len(given.positional) else given.keywords.get(name, default)
            )
    return names
