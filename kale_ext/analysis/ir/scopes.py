"""Python's rules for which scope a name belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from kale_ext.analysis.ir.ops import Name

Kind = Literal["module", "function", "class", "comprehension"]


@dataclass(slots=True)
class Scope:
    """The names that one module, function, class body or comprehension binds and reads."""

    kind: Kind
    bound: set[str] = field(default_factory=set)
    globals: set[str] = field(default_factory=set)
    nonlocals: set[str] = field(default_factory=set)
    loads: list[Name] = field(default_factory=list)
    """The reads of names: all while the scope is open; after that, those that an outer scope must resolve."""
    writes: set[str] = field(default_factory=set)
    """The globals that the scope binds."""
    is_generator: bool = False
    keeps_state: bool = False


class Scopes:
    """The stack of scopes that are open while a cell is lowered."""

    def __init__(self) -> None:
        self.current = Scope("module")
        self._stack = [self.current]
        self.unbound_locals: set[tuple[str, int]] = set()
        """The name and line of each read of a function's local that stands above its first assignment."""

    @property
    def at_top(self) -> bool:
        return len(self._stack) == 1

    @contextmanager
    def open(self, kind: Kind) -> Iterator[Scope]:
        """Enter a nested scope. On leaving it, its reads are resolved as local or passed outward."""
        scope = self.current = Scope(kind)
        self._stack.append(scope)
        try:
            yield scope
        finally:
            self._stack.pop()
            self.current = self._stack[-1]
        # A function's locals are known only at its end: in `print(x); x = 1`, both are local.
        if kind != "class":
            for name in scope.loads:
                name.local = name.id in scope.bound
            scope.loads = [name for name in scope.loads if not name.local]
        self.current.writes |= scope.writes
        if not self.at_top:
            self.current.loads += scope.loads

    def load(self, name: str, line: int, optional: bool = False) -> Name:
        """Record a read of a name, and return its operation."""
        scope = self.current
        # A class body looks a name up as it runs: in `x = x`, the right side is a global.
        load = Name(name, line, optional, scope.kind == "class" and name in scope.bound)
        if not load.local and scope.kind != "module":
            scope.loads.append(load)
        return load

    def store(self, name: str, line: int, leaves_comprehension: bool = False) -> Name:
        """Record an assignment to a name, and return its target. `:=` is one that `leaves_comprehension`."""
        scope = self.current
        if leaves_comprehension:
            scope = next(s for s in reversed(self._stack) if s.kind != "comprehension")
        if scope.kind == "module" or name in scope.globals:
            self.current.writes.add(name)
            return Name(name, line)
        if name in scope.nonlocals:
            scope.keeps_state = True
        elif name not in scope.bound:
            scope.bound.add(name)
            if scope.kind == "function":
                self.unbound_locals.update((name, load.line) for load in scope.loads if load.id == name)
        return Name(name, line, local=True)
