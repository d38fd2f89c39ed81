"""The abstract interpreter's definitions and calls. A call of the notebook's own function runs its body."""

import re
from collections.abc import Callable
from functools import partial

from kale_ext.analysis.dataflow.abstract_values import (
    AbstractObject,
    Closure,
    Frame,
    Value,
    elements,
    new,
    pattern_of,
    text,
    union,
)
from kale_ext.analysis.dataflow.interpreter import Interpreter
from kale_ext.analysis.dataflow.library_calls import CallArguments, call_library, read_names_in_texts
from kale_ext.analysis.dataflow.library_setup import note_function_call, note_method_call
from kale_ext.analysis.dataflow.outside_effects import OutsideEffects
from kale_ext.analysis.dataflow.reachability import Reachability
from kale_ext.analysis.dataflow.state import AbstractState
from kale_ext.analysis.ir import ops
from kale_ext.libraries.call_effects import COROUTINE, OPEN_FILE, OPEN_STORE, CallEffect
from kale_ext.libraries.calls import (
    SEEDS_ALL,
    UNKNOWN,
    changes_receiver,
    function_effect,
    method_effect,
)
from kale_ext.libraries.known import known

# Beyond these, a call of the notebook's own function counts as an unknown call.
_MAX_CALL_DEPTH = 8
_MAX_CALLS_PER_STATEMENT = 200
_NO_KEYWORDS: frozenset[str] = frozenset()


class CallInterpreter(Interpreter):
    """The complete interpreter: `Interpreter`, with functions, classes and calls."""

    def __init__(self, state: AbstractState) -> None:
        super().__init__(state)
        self._running: list[AbstractObject] = []
        """The call stack: the notebook's functions whose bodies are being interpreted."""
        self._calls_left = 0
        self._effects = OutsideEffects(state)

    def run_statement(self, op: ops.Op, cell: str, may_raise: bool = False) -> Value:
        """Interpret one top-level statement of the cell with the id `cell`, in the current part.

        With `may_raise` it may fail or be skipped, and the run goes on.
        """
        self.state.cell = cell
        self.names.parameters_read.clear()
        self._calls_left = _MAX_CALLS_PER_STATEMENT
        if not may_raise:
            return self.run(op)
        values: list[Value] = []
        with self.branching(Reachability.UNKNOWN):
            self.names.run_optionally(partial(self._collect, (op,), values))
        return values[0]

    def _run_inside(self, frame: Frame, cell: str, run: Callable[[], object]) -> Frame:
        """Call `run` with `frame` and `cell` as the current ones, and return the frame."""
        before = self.frame, self.state.cell
        self.frame, self.state.cell = frame, cell
        run()
        self.frame, self.state.cell = before
        return frame

    def _on_Function(self, op: ops.Function) -> Value:
        defaults = {name: self.run(default) for name, default in op.defaults}
        function = AbstractObject(
            "function", op.name, closure=Closure(op, self.frame, defaults, self.state.cell)
        )
        function.point_to(union(*defaults.values(), ()))
        if self.frame:
            function.point_to(o for name in op.loads if name.local for o in self.frame.find(name.id))
        function.stateful = op.keeps_state
        return (function,)

    def _on_Class(self, op: ops.Class) -> Value:
        bases = union(*map(self.run, (*op.bases, *op.keywords)), ())
        body = self._run_inside(Frame(self.frame), self.state.cell, lambda: self.run_block(op.body))
        made = AbstractObject(
            "class", op.name, members=body.names, classes=tuple(o for o in bases if o.kind == "class")
        )
        packages = [o.package for o in bases if o.package and o.package != "builtins"]
        made.package = next((package for package in packages if not known(package)), next(iter(packages), ""))
        if "__del__" in body.names:
            self.state.note_identity_use(f"{op.name}.__del__", op.line)
        made.point_to(o for value in body.names.values() for o in value)
        for hook in (*(b.member("__init_subclass__") for b in made.classes), *map(self.run, op.keywords)):
            self._call_back(hook, (made,), 1)
        return (made,)

    def _on_Comprehension(self, op: ops.Comprehension) -> Value:
        frame = self._run_inside(Frame(self.frame), self.state.cell, lambda: self.run_block(op.body))
        return new("container", frame.returned)

    def _on_Call(self, op: ops.Call) -> Value:
        callee = op.function
        subject = self.run(callee.base if isinstance(callee, ops.Attribute) else callee)
        positional = self.run_each(op.arguments)
        args = CallArguments(positional, {}, op.line, _NO_KEYWORDS, op.has_star_args, op.use, op.awaited)
        if op.keywords:
            args.keywords = {name: self.run(value) for name, value in op.keywords}
            args.enabled_keywords = frozenset([name for name, value in op.keywords if not _is_off(value)])
        if isinstance(callee, ops.Attribute):
            return self._call_method(subject, callee.name, args)
        if isinstance(callee, ops.Name) and callee.id in ("vars", "dir") and not positional:
            return self.state.access_all_globals(
                f"{callee.id}()", op.line, changes=True, binds=callee.id == "vars"
            )
        return self._call(subject, args)

    def _call(self, callees: Value, args: CallArguments) -> Value:
        """Call each object that the callee may be, as alternatives."""
        if len(callees) <= 1:
            return self._call_one(callees[0], args) if callees else self._library(UNKNOWN, args, "", "")
        results: list[Value] = []
        with self.branching(Reachability.POSSIBLE):
            self.names.run_alternatives(
                [partial(lambda c: results.append(self._call_one(c, args)), c) for c in callees]
            )
        return union(*results)

    def _call_one(self, callee: AbstractObject, args: CallArguments) -> Value:
        if callee.closure:
            return self._call_own_function(callee, callee.closure, args)
        match callee.kind:
            case "library":
                effect = function_effect(callee.text)
                if self.state.is_own(callee.text):
                    effect = SEEDS_ALL if effect.seeds else UNKNOWN
                else:
                    note_function_call(self.names.part, callee.text, args.use)
                    if not known(callee.package):
                        read_names_in_texts(self.state, args)
                self._effects.function_call(callee.text, args)
                return self._library(effect, args, callee.text, callee.package)
            case "class":
                self._effects.instantiation(callee)
                instance = AbstractObject(
                    members={}, classes=(callee,), package=callee.package and "subclass"
                )
                if initializer := callee.member("__init__"):
                    self._call(initializer, args.with_first((instance,)))
                else:
                    instance.point_to(args.all)
                return (instance,)
            case "method":
                return self._call_method(tuple(callee.points_to), callee.text, args)
        if own := callee.member("__call__") or callee.member("forward"):
            self.state.mutate((callee,) if callee.package else (), deeply=True)
            return self._call(own, args.with_first((callee,)))
        if callee.package in ("functools", "dataclasses", "contextlib", "typing"):
            return self._call_wrapper(callee, args)
        self._effects.method_call((callee,), "__call__", args)
        return self._library(UNKNOWN, args.with_first((callee,)), "", callee.package)

    def _call_wrapper(self, wrapper: AbstractObject, args: CallArguments) -> Value:
        """Call a wrapper that `functools` or the like has made.

        `partial(f, a)(b)` calls f; `lru_cache(8)(f)` wraps it.
        """
        wrapped = tuple(o for o in wrapper.points_to if o.kind in ("function", "class", "method", "library"))
        if wrapped:
            extra = tuple(o for o in wrapper.points_to if o not in wrapped)
            if extra:
                args = CallArguments((args.all, extra), {}, args.line, has_star_args=True)
            return self._call(wrapped, args)
        if wrapper.stateful:
            self.state.store(wrapper, args.all)
            return (wrapper,)
        return args.at(0)

    def _call_method(self, receivers: Value, name: str, args: CallArguments) -> Value:
        if name in ("close", "__exit__"):
            for file in (o for o in receivers if o.unpicklable in (OPEN_FILE, OPEN_STORE)):
                self.state.undo_log.assign(file, "unpicklable", None)  # A closed file can be saved.
        if name == "__exit__":
            return ()
        results: list[Value] = []
        by_package: dict[str, list[AbstractObject]] = {} if receivers else {"": []}
        for receiver in receivers:
            if receiver.kind == "library" and not self._is_library_container(receiver, name):
                results.append(self._call(self.attribute((receiver,), name), args))
                continue
            members = receiver.member(name) if receiver.members or receiver.classes else ()
            if members:
                results += [self._call((m,), self._with_self(m, receiver, args)) for m in members]
            else:
                by_package.setdefault(receiver.package, []).append(receiver)
        for package, group in by_package.items():
            effect = method_effect(name, package)
            note_method_call(self.names.part, name, package)
            self._effects.method_call(tuple(group), name, args)
            if package not in ("", "subclass") and not known(package) and not self.state.is_own(package):
                read_names_in_texts(self.state, args)
            if name == "strip" and group and not args.positional and all(o.kind == "text" for o in group):
                results += [text(o.text.strip()) for o in group]
            elif name == "format" and group:
                results.append(text(re.sub(r"\{[^{}]*\}", "*", pattern_of(tuple(group)))))
            elif effect is UNKNOWN and all(o.kind == "text" or o.stateful for o in group):
                # Text cannot change; a file or a generator counts as changed by any use.
                results.append(self._library(CallEffect(), args, name, ""))
            else:
                results.append(self._library(effect, args.with_first(tuple(group)), name, package))
        return union(*results, ())

    def _is_library_container(self, receiver: AbstractObject, method: str) -> bool:
        """Whether a call mutates a library's object: `sys.path.append(x)`, but not `np.append(a, x)`."""
        if not changes_receiver(method) or "." not in receiver.text:
            return False
        owner = receiver.text.rpartition(".")[2]
        return receiver.package not in ("numpy", "torch", "scipy", "builtins") or owner.isupper()

    @staticmethod
    def _with_self(member: AbstractObject, receiver: AbstractObject, args: CallArguments) -> CallArguments:
        """The arguments of a call of `member`, with `self` or `cls` in front if it takes one."""
        first = member.closure.code.parameters[:1] if member.closure else ()
        if first == ("cls",):
            return args.with_first((receiver,) if receiver.kind == "class" else receiver.classes)
        is_method = member.closure and member.closure.frame and receiver.kind != "class"
        takes_self = (
            is_method and member.closure and len(member.closure.code.parameters) > len(args.positional)
        )
        return args.with_first((receiver,)) if takes_self or (is_method and first == ("self",)) else args

    def _library(self, effect: CallEffect, args: CallArguments, name: str, package: str) -> Value:
        """Call into a library, which may in turn call the functions that it is given."""
        if self.state.is_cautious:
            # As in `rows.apply(helper.add)`
            passed = (o.package for o in args.all if o.kind == "library")
            if any(map(self.state.is_unknown, (package, *passed))):
                self.state.give_to_unknown_code(args.all)
        result = call_library(self.state, effect, args, name, package)
        callbacks = args.callbacks() if effect.calls else ()
        if callbacks:
            kinds = ("container", "data") if self.state.is_cautious else ("container",)
            data = tuple(o for o in args.all if o.kind in kinds)
            returned = self._call_back(callbacks, elements(data), args.line)
            if result and effect.result in ("holder", "anything"):
                self.state.store(result[-1], (o for o in returned if not o.unpicklable))
        return result

    def _call_back(self, callbacks: Value, arguments: Value, line: int) -> Value:
        """Interpret the calls that other code may make of `callbacks`, and return what they give."""
        returned: list[Value] = []
        self.names.use(callbacks, "")
        if self._calls_left > 0:
            self._calls_left -= 1
            if callbacks:
                only_lambdas = all(callback.text == "<lambda>" for callback in callbacks)
                args = CallArguments((arguments,), {}, line, has_star_args=True)
                with self.branching(Reachability.POSSIBLE if only_lambdas else Reachability.UNKNOWN):
                    self.names.run_optionally(lambda: returned.append(self._call(callbacks, args)))
        return union(*returned, ())

    def _call_own_function(self, function: AbstractObject, closure: Closure, args: CallArguments) -> Value:
        """Interpret the body of one of the notebook's functions, and return what it gives."""
        code = closure.code
        self.names.use((function,), "")
        if function in self._running:
            return new(holding=args.all)
        if len(self._running) >= _MAX_CALL_DEPTH or self._calls_left <= 0:
            self._effects.unfollowed((function,))
            return call_library(self.state, UNKNOWN, args, code.name, "")
        self._calls_left -= 1
        self._running.append(function)
        is_deferred = code.is_generator or (code.is_async and not args.awaited)
        frame = Frame(closure.frame, _parameters(closure, args))
        self._run_inside(frame, closure.cell, lambda: self._run_body(code, is_deferred))
        self._running.pop()
        if not is_deferred:
            return frame.returned
        kind = "a generator" if code.is_generator else COROUTINE
        deferred = AbstractObject(unpicklable=kind, stateful=True, last_mutator=self.names.part)
        deferred.point_to(new("container", frame.returned) if code.is_generator else frame.returned)
        deferred.depends_on = (function, *args.all)
        return (deferred,)

    def _run_body(self, code: ops.Function, is_deferred: bool) -> None:
        if is_deferred:
            # It may run later, when more names are bound.
            with self.branching(Reachability.POSSIBLE if code.name == "<genexpr>" else Reachability.UNKNOWN):
                self.names.run_optionally(partial(self.run_block, code.body))
        elif code.writes:
            self.names.run_optionally(partial(self.run_block, code.body))
        else:
            self.run_block(code.body)


def _is_off(value: ops.Op) -> bool:
    """Whether an argument is the literal None or False."""
    return isinstance(value, ops.Constant) and (value.value is None or value.value is False)


def _parameters(closure: Closure, args: CallArguments) -> dict[str, Value]:
    """The value of each of a function's parameters in one call."""
    names: dict[str, Value] = {}
    for index, name in enumerate(closure.code.parameters):
        default = closure.defaults.get(name, ())
        if name.startswith("*"):
            names[name[1:]] = new("container", args.all)
        elif args.has_star_args:
            names[name] = union(args.all, default)
        elif index < len(args.positional):
            names[name] = args.at(index)
        else:
            names[name] = args.keywords.get(name, default)
    return names
