"""Python's rules for which scope a name belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from kale_ext.analysis.ir.ops import Name

Kind = Literal["module", "function", "class", "comprehension"]


@dataclass(slots=True)
class Scope:
    kind: Kind
    bound: set[str] = field(default_factory=set)
    globals: set[str] = field(default_factory=set)
    nonlocals: set[str] = field(default_factory=set)
    loads: list[Name] = field(default_factory=list)
    """While the scope is open, all its reads; after that, those that it does not answer itself."""
    writes: set[str] = field(default_factory=set)
    is_generator: bool = False
    keeps_state: bool = False


class Scopes:
    def __init__(self) -> None:
        self.current = Scope("module")
        self._stack = [self.current]
        self.unbound_locals: set[tuple[str, int]] = set()

    @property
    def at_top(self) -> bool:
        return len(self._stack) == 1

    @contextmanager
    def open(self, kind: Kind) -> Iterator[Scope]:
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
        scope = self.current
        # A class body looks a name up as it runs: in `x = x`, the right side is a global.
        load = Name(name, line, optional, scope.kind == "class" and name in scope.bound)
        if not load.local and scope.kind != "module":
            scope.loads.append(load)
        return load

    def store(self, name: str, line: int, leaves_comprehension: bool = False) -> Name:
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
