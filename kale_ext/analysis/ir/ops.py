"""The operations that a cell is reduced to: only what bears on names, objects and effects."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal


class Op:
    """An operation. The interpreter evaluates each to an abstract value."""

    __slots__ = ()


Block = tuple[Op, ...]
CallUse = Literal["value", "statement", "context"]
"""What a call is made for.

A "statement" is made for what it does: its result is dropped, or it applies a decorator. A "context" makes a
context manager or a decorator.
"""


@dataclass(slots=True)
class Name(Op):
    """A variable: read, or bound if it is the target of a `Bind`."""

    id: str
    line: int
    optional: bool = False
    """Whether it is no error for the name to be unbound, as for a name in a shell command."""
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
    """A subscript, `base[index]`, or iteration over `base`."""

    base: Op
    index: Op | None = None
    """The subscript, or None for each item in turn."""


@dataclass(slots=True)
class Pack(Op):
    """A new container of `items`; as an assignment's target, unpacking into them."""

    items: Block


@dataclass(slots=True)
class Combine(Op):
    """A new value computed from others.

    Strings are tracked through "+", "/" and "%", for file names. "test" gives a result that shares nothing
    with its operands, as a comparison does.
    """

    operator: Literal["+", "/", "%", "other", "test"]
    operands: Block


@dataclass(slots=True)
class Either(Op):
    """Runs all the options, and gives any of their values."""

    options: Block


@dataclass(slots=True)
class Then(Op):
    """Runs the operations in order, and gives the last value."""

    ops: Block
    guarded: bool = False
    """Whether they are the body of a `with`, which may swallow an exception."""


@dataclass(slots=True)
class Call(Op):
    function: Op
    arguments: Block
    keywords: tuple[tuple[str, Op], ...]
    line: int
    has_star_args: bool = False
    """Whether the call has * or ** arguments, so that positions mean nothing."""
    use: CallUse = "value"
    awaited: bool = False
    """Whether `await` stands right before it, so that a coroutine's body runs at once."""


@dataclass(slots=True)
class Await(Op):
    value: Op


@dataclass
class Function(Op):
    """A `def`, a lambda or a generator expression."""

    name: str
    parameters: tuple[str, ...]
    defaults: tuple[tuple[str, Op], ...]
    body: Block
    loads: list[Name]
    """The reads of names that the function, or one inside it, takes from an outer scope."""
    writes: frozenset[str] = frozenset()
    """The globals that the function binds."""
    is_generator: bool = False
    keeps_state: bool = False
    """Whether the function assigns to a `nonlocal`."""
    is_async: bool = False

    @cached_property
    def reads(self) -> tuple[str, ...]:
        """The globals that the function reads."""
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
    """A list, set or dict comprehension."""

    body: Block
    """The loops, which run in a scope of their own and `Return` each element."""


@dataclass(slots=True)
class Bind(Op):
    """An assignment of one value to each of the targets."""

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
    """The dotted path of the result: "os" for `import os.path`, "os.path" for `from os import path`."""
    line: int
    star: bool = False


@dataclass(slots=True)
class Branch(Op):
    """A choice: exactly one of the arms runs."""

    arms: tuple[Block, ...]


@dataclass(slots=True)
class Loop(Op):
    """A body that runs any number of times, perhaps never."""

    body: Block


@dataclass(slots=True)
class Try(Op):
    """A `try` statement without its `finally`, or a `with` that suppresses exceptions."""

    body: Block
    handlers: tuple[Block, ...]
    otherwise: Block
    catches_names: bool
    """Whether a handler would catch a NameError."""


@dataclass(slots=True)
class Return(Op):
    """A `return` or a `yield`."""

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
