"""The operations that a cell is reduced to: only what bears on names, objects and effects."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal


class Op:
    __slots__ = ()


Block = tuple[Op, ...]


@dataclass(slots=True)
class Name(Op):
    id: str
    line: int
    optional: bool = False
    """Being unbound is no fault, as for a name in a shell command."""
    local: bool = False


@dataclass(slots=True)
class Constant(Op):
    value: object = None


@dataclass(slots=True)
class Attribute(Op):
    base: Op
    name: str


@dataclass(slots=True)
class Item(Op):
    base: Op
    index: Op | None = None
    """None for each item in turn."""


@dataclass(slots=True)
class Pack(Op):
    """A new container; as a target, unpacking."""

    items: Block


@dataclass(slots=True)
class Combine(Op):
    """A new value computed from others. Text is followed through "+", "/" and "%", for file names."""

    operator: Literal["+", "/", "%", "other", "test"]
    operands: Block


@dataclass(slots=True)
class Either(Op):
    """Runs them all, and gives any of their values."""

    options: Block


@dataclass(slots=True)
class Then(Op):
    """Runs them all, and gives the last value."""

    ops: Block


@dataclass(slots=True)
class Call(Op):
    function: Op
    arguments: Block
    keywords: tuple[tuple[str, Op], ...]
    line: int
    spread: bool = False
    """Has * or ** arguments, so positions mean nothing."""


@dataclass
class Function(Op):
    name: str
    parameters: tuple[str, ...]
    defaults: tuple[tuple[str, Op], ...]
    body: Block
    loads: list[Name]
    """The names that it, or a function inside it, takes from outside."""
    writes: frozenset[str] = frozenset()
    is_generator: bool = False
    keeps_state: bool = False
    """Assigns to a `nonlocal`."""

    @cached_property
    def reads(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name.id for name in self.loads if not name.local))


@dataclass(slots=True)
class Class(Op):
    name: str
    bases: Block
    keywords: Block
    body: Block
    line: int


@dataclass(slots=True)
class Comprehension(Op):
    body: Block
    """Runs in a scope of its own, and returns each element."""


@dataclass(slots=True)
class Bind(Op):
    targets: Block
    value: Op


@dataclass(slots=True)
class Update(Op):
    """`x += y`: changes the object if it can be changed, and binds again."""

    target: Op
    old: Op
    value: Op


@dataclass(slots=True)
class Delete(Op):
    target: Op


@dataclass(slots=True)
class Import(Op):
    module: str
    path: str
    """What the import gives: "os" for `import os.path`, "os.path" for `from os import path`."""
    line: int
    star: bool = False


@dataclass(slots=True)
class Branch(Op):
    """One of the arms runs."""

    arms: tuple[Block, ...]


@dataclass(slots=True)
class Loop(Op):
    body: Block


@dataclass(slots=True)
class Try(Op):
    body: Block
    handlers: tuple[Block, ...]
    otherwise: Block
    catches_names: bool


@dataclass(slots=True)
class Return(Op):
    value: Op


@dataclass(slots=True)
class IfBound(Op):
    """A line such as `cd /tmp`, which is a magic unless its first word is a variable."""

    name: str
    bound: Block
    unbound: Block


@dataclass(slots=True)
class Effect(Op):
    """Something that a magic does, beyond the Python in it."""

    kind: Literal["shell", "opaque", "inspect", "process", "setting", "write"]
    subject: str
    line: int


NOTHING = Constant()
