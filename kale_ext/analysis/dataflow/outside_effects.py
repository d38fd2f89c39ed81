"""Finds the calls that may write, remove, connect or start a program where analysis does not see it.

Only pods need this: a local run holds a part at the system call. What analysis does see, such as a file that
is opened for writing, is noted where it is recorded.
"""

import re
from collections.abc import Iterator
from dataclasses import fields

from kale_ext.analysis.dataflow.abstract_values import AbstractObject, Value, elements, reachable
from kale_ext.analysis.dataflow.bindings import BUILTINS
from kale_ext.analysis.dataflow.library_calls import CallArguments
from kale_ext.analysis.dataflow.state import AbstractState
from kale_ext.analysis.ir import ops
from kale_ext.libraries import outside_effects as names
from kale_ext.libraries.calls import function_effect, method_effect


class OutsideEffects:
    """Notes on the current part the first call that may have an outside effect."""

    def __init__(self, state: AbstractState) -> None:
        self._state = state

    def function_call(self, path: str, args: CallArguments) -> None:
        """Judge a call of the function at a dotted path, in a library or a module of the user's."""
        if path.startswith("logging."):
            to_file = "filename" in args.enabled_keywords or any(o.file for o in args.all)
            self._state.logs_beyond_console |= to_file or names.is_log_destination(path)
        if self._function_may_act(path):
            self._note(f"calls {path}()")
        elif function_effect(path).calls:
            self._callbacks(args, path.partition(".")[0])

    def method_call(self, receivers: Value, name: str, args: CallArguments) -> None:
        """Judge a call of a method that the notebook does not define."""
        for receiver in receivers:
            if self._method_may_act(receiver, name, args):
                origin = _origin(receiver)
                owner = f"an object from {origin}" if origin else "an object of unknown origin"
                self._note(f"calls {owner}" if name == "__call__" else f"calls .{name}() of {owner}")
        if receivers and method_effect(name, receivers[0].package).calls:
            self._callbacks(args, _origin(receivers[0]) or "builtins")
            # A model calls the methods of its components, which may be the notebook's.
            if name.startswith(("fit", "__call__")):
                self._methods_of(tuple(reachable(receivers, through_code=False)))

    def instantiation(self, made: AbstractObject) -> None:
        """Judge the making of an instance of one of the notebook's classes."""
        if made.package == "logging":
            self._state.logs_beyond_console = True
        elif made.package and self._package_may_act(made.package):
            self._note(f"makes a {made.text}, whose base class is from {made.package}")
        # Python calls these where no call is written.
        special = (value for name, value in _members(made) if name.startswith("__") and name != "__init__")
        self.unfollowed(tuple(o for value in special for o in value))

    def unfollowed(self, functions: Value) -> None:
        """Judge functions of the notebook's that may run but are not interpreted, by the calls in them."""
        pending, seen = list(functions), set(functions)
        while pending and not self._state.names.part.unseen_effect:
            closure = pending.pop().closure
            if closure is None:
                continue
            if any(map(self._seems_to_act, _operations(closure.code.body))):
                self._note(f"may call {closure.code.name}()")
            for name in closure.code.reads:
                binding = self._state.names.bindings.get(name)
                used = [o for o in binding.value if o not in seen] if binding else []
                seen.update(used)
                pending += used

    def _note(self, action: str) -> None:
        part = self._state.names.part
        part.note_outside_effect(action)
        part.unseen_effect = part.unseen_effect or action

    def _package_may_act(self, package: str) -> bool:
        if package == "logging":
            return self._state.logs_beyond_console
        return self._state.is_own(package) or names.package_may_act(package)

    def _function_may_act(self, path: str) -> bool:
        return self._package_may_act(path.partition(".")[0]) or names.function_may_act(path)

    def _method_may_act(self, receiver: AbstractObject, name: str, args: CallArguments) -> bool:
        origin = _origin(receiver)
        if origin and self._package_may_act(origin):
            return True
        if names.method_may_act(name):
            return origin not in ("io", "sys")
        if name in ("rename", "replace") and origin in ("", "pathlib"):
            return len(args.positional) == 1  # A path's. That of a string takes two.
        is_unknown = (
            (not origin or origin in names.LOADERS) and receiver.kind == "data" and not receiver.classes
        )
        # `Parallel(...)(jobs)` is joblib's own, and its jobs are judged as callbacks.
        return is_unknown and not names.is_common_method(name) and (origin, name) != ("joblib", "__call__")

    def _callbacks(self, args: CallArguments, package: str) -> None:
        """Judge what a library is given to call, beside the notebook's functions, which are interpreted."""
        for value in (*args.positional, *args.keywords.values()):
            for given in value:
                if given.kind == "library":
                    if self._function_may_act(given.text) or names.is_listed_as_acting(given.text):
                        self._note(f"may call {given.text}()")
                elif package != "builtins" and (given.classes or given.kind == "container"):
                    self._methods_of((given, *elements((given,))))

    def _methods_of(self, instances: Value) -> None:
        for instance in instances:
            if instance.classes:
                self.unfollowed(tuple(o for _, value in _members(instance) for o in value))

    def _seems_to_act(self, op: ops.Op) -> bool:
        """Whether an operation seems to act outside, by its text and the present globals alone."""
        match op:
            case ops.Effect(kind):
                return kind in ("shell", "opaque", "write")
            case ops.Import(module):
                return self._package_may_act(module.partition(".")[0])
            case ops.Call(function, arguments, keywords):
                if (path := self._path(function)) is not None:
                    effect, acts = function_effect(path), self._function_may_act(path)
                elif isinstance(function, ops.Attribute):
                    effect, acts = method_effect(function.name, ""), names.method_may_act(function.name)
                else:
                    return False
                modes = [*arguments[1 if path else 0 :], *(value for key, value in keywords if key == "mode")]
                writes = effect.file == "open" and not all(map(_is_read_mode, modes[:1]))
                changes_files = writes or effect.file in ("write", "move", "folder")
                return acts or changes_files or bool(effect.external) or effect.accesses == "shell"
        return False

    def _path(self, op: ops.Op) -> str | None:
        """The dotted path of what an expression names in a library, or in an object that may act outside."""
        match op:
            case ops.Attribute(base, name) if path := self._path(base):
                return f"{path}.{name}"
            case ops.Name(name, local=False) if binding := self._state.names.bindings.get(name):
                for found in binding.value:
                    if found.kind == "library":
                        return found.text
                    if (origin := _origin(found)) and self._package_may_act(origin):
                        return origin
            case ops.Name(name, local=False) if name in BUILTINS:
                return f"builtins.{name}"
        return None


def _origin(made: AbstractObject) -> str:
    """The package that an object's inherited methods come from; "" if none is known."""
    if made.package != "subclass":
        return made.package
    # What an inherited method gives, as `Net().to("cpu")` does, holds the instance.
    return next((o.package for o in reachable((made,)) if o.kind == "class" and o.package), "")


def _members(owner: AbstractObject) -> Iterator[tuple[str, Value]]:
    """The attributes of an instance or a class, with those of the notebook's classes above it."""
    owners = [owner]
    for each in owners:
        yield from (each.members or {}).items()
        owners += [base for base in each.classes if base not in owners]


def _is_read_mode(mode: ops.Op) -> bool:
    return isinstance(mode, ops.Constant) and not re.search("[wax+]", str(mode.value))


def _operations(block: ops.Block) -> Iterator[ops.Op]:
    """Every operation in a block, at any depth."""
    pending: list[object] = [block]
    while pending:
        found = pending.pop()
        if isinstance(found, tuple):
            pending += found
        elif isinstance(found, ops.Op):
            yield found
            pending += (getattr(found, field.name) for field in fields(found))  # type: ignore[arg-type]
