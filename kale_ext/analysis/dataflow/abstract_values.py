"""Abstract values, which stand for the notebook's objects during analysis, and the pointers between them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

from kale_ext.analysis.dataflow.usage import PartUsage
from kale_ext.analysis.ir import ops

_MAX_OBJECTS = 64
"""The most objects in a value.

It keeps its newest, so that analysis stays linear; the run checks the rest.
"""

Kind = Literal["data", "container", "text", "library", "function", "class", "method"]


@dataclass(eq=False, slots=True)
class AbstractObject:
    """What analysis knows of one object that the notebook may make."""

    kind: Kind = "data"
    text: str = ""
    """For text, a pattern with * for what is unknown; for a library object, its dotted path;
    for a function, class or method, its name."""
    package: str = ""
    """The library that made it."""
    points_to: dict["AbstractObject", None] = field(default_factory=dict)
    """The objects that it may contain or refer to, as an ordered set."""
    members: dict[str, "Value"] | None = None
    """The attributes, by name, of one of the notebook's classes or of an instance of one."""
    classes: "Value" = ()
    """The notebook's classes that it is an instance or a subclass of."""
    depends_on: "Value" = ()
    """What it depends on without containing it, as a generator depends on its source."""
    closure: "Closure | None" = None
    draws: tuple[str, ...] = ()
    """The global random generators that it may draw from later, as an estimator does when fitted."""
    unpicklable: str | None = None
    """What it is, as messages name it, if it cannot be pickled."""
    file: str | None = None
    """The file that it writes to."""
    stateful: bool = False
    """Whether any use may mutate it, as with an iterator."""
    separable: bool = False
    """Whether the values that it is unpacked into share nothing."""
    last_mutator: PartUsage | None = None
    """The last part that may have mutated it."""

    def point_to(self, value: Iterable["AbstractObject"]) -> None:
        """Point to each object of `value`.

        Only for an object that has just been made: for any other, `AbstractState.store` records the change in
        the undo log.
        """
        for target in value:
            if target is not self and target.kind != "text":
                self.points_to[target] = None

    def member(self, name: str) -> "Value":
        """The value of an attribute, on the object itself or on the notebook's classes above it."""
        if self.members and name in self.members:
            return self.members[name]
        if not self.classes:
            return ()
        # Each base once: by every path, diamonds on diamonds would take exponential time.
        found: list[Value] = []
        waiting = list(reversed(self.classes))
        seen = set()
        while waiting:
            base = waiting.pop()
            if base not in seen:
                seen.add(base)
                if base.members and name in base.members:
                    found.append(base.members[name])
                else:
                    waiting += reversed(base.classes)
        return union(*found)


Value = tuple[AbstractObject, ...]
"""An abstract value: the objects that an expression may give. It is empty for a number or the like."""


@dataclass(eq=False, slots=True)
class Frame:
    """The local names of one call, class body or comprehension."""

    parent: "Frame | None"
    names: dict[str, Value] = field(default_factory=dict)
    returned: Value = ()
    branches: int = 0
    """How many branches or loops are open. Inside one, an assignment adds to a name's value."""
    may_have_returned: bool = False

    def find(self, name: str) -> Value:
        frame: Frame | None = self
        while frame and name not in frame.names:
            frame = frame.parent
        return frame.names[name] if frame else ()


@dataclass(eq=False, slots=True)
class Closure:
    """One of the notebook's functions, with the frame and the cell in which it was defined."""

    code: ops.Function
    frame: Frame | None
    defaults: dict[str, Value]
    cell: str


def union(*values: Value) -> Value:
    """A value that may be any of `values`."""
    if len(values) == 1:
        return values[0]
    joined = sum(values, ()) if len(values) < _MAX_OBJECTS else tuple(chain.from_iterable(values))
    return joined if len(joined) < 2 else tuple(dict.fromkeys(joined))[-_MAX_OBJECTS:]


def new(kind: Kind = "data", holding: Iterable[AbstractObject] = (), package: str = "") -> Value:
    """A value of one new object, which points to the objects in `holding`."""
    made = AbstractObject(kind, "", package)
    if holding:
        made.point_to(holding)
    return (made,)


def text(pattern: str) -> Value:
    """The value of a string that matches `pattern`, in which * stands for what is unknown."""
    return (AbstractObject("text", pattern),)


def pattern_of(value: Value) -> str:
    """The pattern of a value that is one string; "*" for any other value."""
    return value[0].text if len(value) == 1 and value[0].kind == "text" else "*"


def elements(value: Value) -> Value:
    """What indexing or iterating may give. An object whose inside is unknown stands for it too."""
    found: list[AbstractObject] = []
    for whole in value:
        if whole.kind == "library" or (whole.kind == "data" and not whole.stateful):
            found.append(whole)
        if not whole.points_to:
            continue
        inside = tuple(whole.points_to)[-_MAX_OBJECTS:]
        if whole.stateful:  # An iterator gives the items of what it was made from.
            found += elements(tuple(o for o in inside if not o.stateful))
        found += (o for o in inside if not (whole.stateful and o.stateful))
    return tuple(found) if len(found) < 2 else union(tuple(found), ())


def reachable(value: Value, through_code: bool = True) -> Iterable[AbstractObject]:
    """The value's objects and all that they lead to.

    Without `through_code`, functions, classes and library objects are left out.
    """
    if (
        len(value) == 1
        and through_code
        and not (value[0].points_to or value[0].classes or value[0].depends_on)
    ):
        return value  # By far the most common
    return _search(value, through_code)


def _search(value: Value, through_code: bool) -> Iterator[AbstractObject]:
    seen = set(value)
    pending = list(value)
    while pending:
        current = pending.pop()
        if not through_code and current.kind in ("function", "class", "library"):
            continue
        yield current
        for inner in (*current.points_to, *current.classes, *current.depends_on):
            if inner not in seen:
                seen.add(inner)
                pending.append(inner)
