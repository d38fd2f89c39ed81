"""Which statements of a shared cell any process may repeat: imports, definitions and literals."""

from kale_ext.analysis.dataflow.bindings import BUILTINS
from kale_ext.analysis.dataflow.state import AbstractState
from kale_ext.analysis.ir import ops
from kale_ext.libraries.calls import function_effect
from kale_ext.libraries.known import known

_PLAIN_METACLASSES = {"abc.ABCMeta"}


class ReplayCheck:
    """Decides whether one statement is replayable, from the state before it is interpreted."""

    def __init__(self, statement: ops.Op, state: AbstractState) -> None:
        self._state = state
        self.binds: list[str] = []
        """The globals that the statement binds."""
        self.uses: dict[str, str] = {}
        """The globals that the statement reads, each with a reference to its value."""
        self.always_replay = False
        """Whether the statement sets something up, so that every later process must repeat it."""
        self.is_replayable = self._allows(statement)

    def _all(self, block: ops.Block) -> bool:
        return all(map(self._allows, block))

    def _allows(self, op: ops.Op) -> bool:
        """Whether an operation is safe to repeat. It also gathers `binds`, `uses` and `always_replay`."""
        match op:
            case ops.Constant():
                return True
            case ops.Then(block) | ops.Pack(block):
                return self._all(block)
            case ops.Bind(targets, value):
                names = [target for target in targets if isinstance(target, ops.Name)]
                self.binds += [name.id for name in names if not name.local and name.id not in self.binds]
                return len(names) == len(targets) and self._allows(value)
            case ops.Name(local=True):
                return True
            case ops.Name(name):
                if binding := self._state.names.bindings.get(name):
                    self.uses[name] = binding.replayable or ""
                is_there = bool(binding.replayable) if binding else name in BUILTINS or op.optional
                return is_there and not self._may_be_rebound(name)
            case ops.Import():
                self.always_replay = True
                return self._import_repeats(op)
            case ops.Effect("setting"):
                self.always_replay = True
                return not self._state.side_effects.import_state_changed
            case ops.Function():
                return self._all(tuple(default for _, default in op.defaults))
            case ops.Class(_, bases, keywords, body):
                plain = all(self._path(keyword) in _PLAIN_METACLASSES for keyword in keywords)
                self.always_replay |= any(map(self._may_register_subclasses, bases))
                return (
                    plain
                    and not any(map(self._has_subclass_hook, bases))
                    and self._all(bases + keywords + body)
                )
            case ops.Attribute(base):
                # What a notebook's object holds may have changed by the time of a replay.
                return self._path(op) is not None and self._allows(base)
            case ops.Item(base, index) if index:
                return self._is_type(base) and self._all((base, index))
            case ops.Combine("other", operands):
                return all(map(self._is_type, operands)) and self._all(operands)
            case ops.Call(function, arguments, keywords):
                return self._declares(function) and self._all((*arguments, *(value for _, value in keywords)))
        return False

    def _may_be_rebound(self, name: str) -> bool:
        binding = self._state.names.bindings.get(name)
        since = binding.owner.position if binding else -1
        return any(binder.position > since for binder, _ in self._state.names.wildcard_binders)

    def _import_repeats(self, statement: ops.Import) -> bool:
        """Whether an import would give the same in a new process."""
        state, package = self._state, statement.module.partition(".")[0]
        if statement.star or package in ("", "__main__") or state.is_own(package):
            return False
        return not state.side_effects.import_state_changed and package not in state.side_effects.patched

    def _declares(self, function: ops.Op) -> bool:
        """Whether calling `function` only defines something or makes a setting, as `dataclass` does."""
        match function:
            case ops.Call():
                return self._allows(function)
            case ops.Attribute(ops.Name(local=True), "setter" | "getter" | "deleter"):
                return True
        path = self._path(function)
        if path is None or self._state.is_own(path):
            return False
        is_setting = function_effect(path).configures == "setting"
        self.always_replay |= is_setting
        return (is_setting or function_effect(path).declarative) and self._allows(function)

    def _is_type(self, op: ops.Op) -> bool:
        binding = self._state.names.bindings.get(op.id) if isinstance(op, ops.Name) else None
        if binding:
            return all(o.kind in ("library", "class") for o in binding.value) and bool(binding.value)
        is_none = isinstance(op, ops.Constant) and op.value is None
        return is_none or isinstance(op, ops.Item) or self._path(op) is not None

    def _may_register_subclasses(self, base: ops.Op) -> bool:
        """Whether a base class comes from an unknown library, which may keep a list of its subclasses."""
        while isinstance(base, ops.Attribute | ops.Item):
            base = base.base
        binding = self._state.names.bindings.get(base.id) if isinstance(base, ops.Name) else None
        return binding is not None and any(o.package and not known(o.package) for o in binding.value)

    def _has_subclass_hook(self, base: ops.Op) -> bool:
        binding = self._state.names.bindings.get(base.id) if isinstance(base, ops.Name) else None
        return binding is not None and any(o.member("__init_subclass__") for o in binding.value)

    def _path(self, op: ops.Op) -> str | None:
        """The dotted path of the library object that an expression names, if it names one."""
        match op:
            case ops.Attribute(base, name) if path := self._path(base):
                return None if path.startswith(("os.environ", "sys.")) else f"{path}.{name}"
            case ops.Name(name, local=False) if name in self._state.names.bindings:
                binding = self._state.names.bindings[name]
                is_library = len(binding.value) == 1 and binding.value[0].kind == "library"
                return binding.value[0].text if is_library else None
            case ops.Name(name, local=False) if name in BUILTINS:
                return f"builtins.{name}"
        return None
