"""Stand-ins for the notebook's objects. A value is the objects that an expression may give."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

from kale_ext.analysis.dataflow.usage import Usage
from kale_ext.analysis.ir import ops

_WIDEST = 64
"""A value keeps only its newest objects, so that analysis stays linear. The run checks the rest."""

Kind = Literal["data", "container", "text", "library", "function", "class", "method"]


@dataclass(eq=False, slots=True)
class Object:
    kind: Kind = "data"
    text: str = ""
    """For text, a pattern with * for what is unknown; for a library object, its dotted path;
    for a function, class or method, its name."""
    package: str = ""
    """The library that made it."""
    holds: dict["Object", None] = field(default_factory=dict)
    members: dict[str, "Value"] | None = None
    classes: "Value" = ()
    """The notebook's classes that it is an instance or a subclass of."""
    follows: "Value" = ()
    """What it depends on without containing it, as a generator depends on its source."""
    closure: "Closure | None" = None
    draws: tuple[str, ...] = ()
    unsaveable: str | None = None
    file: str | None = None
    """The file that it writes to."""
    volatile: bool = False
    separable: bool = False
    """If it is unpacked, the parts share nothing."""
    changer: Usage | None = None

    def hold(self, value: Iterable["Object"]) -> None:
        """For an object that has just been made. `World.store` is for any other."""
        for held in value:
            if held is not self and held.kind != "text":
                self.holds[held] = None

    def member(self, name: str) -> "Value":
        if self.members and name in self.members:
            return self.members[name]
        if not self.classes:
            return ()
        # Each base once: by every path, diamonds on diamonds would take exponential time.
        found: list[Value] = []
        waiting, seen = list(reversed(self.classes)), set()
        while waiting:
            if (base := waiting.pop()) not in seen:
                seen.add(base)
                if base.members and name in base.members:
                    found.append(base.members[name])
                else:
                    waiting += reversed(base.classes)
        return union(*found)


Value = tuple[Object, ...]


@dataclass(eq=False, slots=True)
class Frame:
    parent: "Frame | None"
    names: dict[str, Value] = field(default_factory=dict)
    returned: Value = ()
    branches: int = 0
    may_have_returned: bool = False

    def find(self, name: str) -> Value:
        frame: Frame | None = self
        while frame and name not in frame.names:
            frame = frame.parent
        return frame.names[name] if frame else ()


@dataclass(eq=False, slots=True)
class Closure:
    code: ops.Function
    frame: Frame | None
    defaults: dict[str, Value]
    cell: str


def union(*values: Value) -> Value:
    if len(values) == 1:
        return values[0]
    joined = sum(values, ()) if len(values) < _WIDEST else tuple(chain.from_iterable(values))
    return joined if len(joined) < 2 else tuple(dict.fromkeys(joined))[-_WIDEST:]


def new(kind: Kind = "data", holding: Iterable[Object] = (), package: str = "") -> Value:
    made = Object(kind, "", package)
    if holding:
        made.hold(holding)
    return (made,)


def text(pattern: str) -> Value:
    return (Object("text", pattern),)


def pattern_of(value: Value) -> str:
    return value[0].text if len(value) == 1 and value[0].kind == "text" else "*"


def elements(value: Value) -> Value:
    """What indexing or iterating may give. An object whose inside is unknown stands for it too."""
    found: list[Object] = []
    for whole in value:
        if whole.kind == "library" or (whole.kind == "data" and not whole.volatile):
            found.append(whole)
        if not whole.holds:
            continue
        inside = tuple(whole.holds)[-_WIDEST:]
        # An iterator gives the items of what it was made from.
        found += elements(tuple(o for o in inside if not o.volatile)) if whole.volatile else ()
        found += (o for o in inside if not (whole.volatile and o.volatile))
    return tuple(found) if len(found) < 2 else union(tuple(found), ())


def reachable(value: Value, through_code: bool = True) -> Iterable[Object]:
    if len(value) == 1 and through_code and not (value[0].holds or value[0].classes or value[0].follows):
        return value  # By far the most common
    return _search(value, through_code)


def _search(value: Value, through_code: bool) -> Iterator[Object]:
    seen = set(value)
    pending = list(value)
    while pending:
        current = pending.pop()
        if not through_code and current.kind in ("function", "class", "library"):
            continue
        yield current
        for inner in (*current.holds, *current.classes, *current.follows):
            if inner not in seen:
                seen.add(inner)
                pending.append(inner)
