"""Finds the notebook's code that a stopwatch in one of the user's own modules times across steps.

    watch = tools.Stopwatch()    # in one step
    model.fit(X, y)              # in the next, which must really run
    seconds = watch.stop()       # in a third

Analysis reads no modules, so it cannot know. Within one step, the worker sees the stopwatch start.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.model.clock_readings import CLOCKS, Function, dotted
from kale_ext.model.module_stopwatches import stopwatches_in
from kale_ext.model.plan import Part, Plan
from kale_ext.model.traces import Traces, is_in_packages

_CALLS_A_CLOCK = re.compile(rf"\b({'|'.join(sorted(CLOCKS))})(\(| as )")
_IMPORT = re.compile(r"^\s*(?:from|import) +(.+)", re.MULTILINE)

Stretch = tuple[str, int, int]
"""As in `Part.measured`."""


class TimedByModules:
    """Knows the modules that the notebook imports by name, and those that its steps were seen to import."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self._folder = folder
        pieces = [(each.position, "", each.span) for each in plan.replayables]
        pieces += [(part.position, part.id, span) for part in plan.parts for span in part.code_spans]
        self._spans = [(owner, span) for _, owner, span in sorted(pieces, key=lambda piece: piece[0])]
        imports = (line for _, span in self._spans for line in _IMPORT.findall(span.source))
        self._imported = set(re.findall(r"\w[\w.]*", " ".join(line.split(" import ")[0] for line in imports)))
        self._searched: set[str] = set()
        self._sources: dict[Path, str] = {}
        self._stretches: dict[str, list[Stretch]] | None = None

    def note(self, traces: Traces) -> None:
        """Learn where the user's modules are from what a part has imported, in this run or an earlier one."""
        paths = {self._folder / name for name in traces.input_files if name.endswith(".py")}
        for folder in {".", *traces.search_path} - self._searched:
            self._searched.add(folder)
            if not is_in_packages(folder) and not Path(folder).name.startswith(("python3", "lib-", "Lib")):
                paths |= {self._folder / folder / f"{name.replace('.', '/')}.py" for name in self._imported}
        for path in paths - self._sources.keys():
            try:
                self._sources[path] = path.read_text(encoding="utf-8", errors="replace")
                self._stretches = None
            except OSError:
                self._sources[path] = ""

    def stretches_in(self, part: Part) -> tuple[Stretch, ...]:
        """The lines of a part that lie between two uses of such a stopwatch in different parts."""
        if self._stretches is None:
            self._stretches = self._find_stretches()
        return tuple(self._stretches.get(part.id, ()))

    def is_timed_from_above(self, part: Part) -> bool:
        """Whether such a stopwatch is running when a part begins."""
        return bool(self.stretches_in(part)) and part.id != next(iter(self._stretches or ()))

    def _find_stretches(self) -> dict[str, list[Stretch]]:
        timers, since_import = self._timers()
        uses = list(self._uses_of(timers | since_import))
        if any(self._uses_of(since_import)):
            uses.insert(0, (0, 1, 1))
        if len({self._spans[number][0] for number, _, _ in uses}) < 2:
            return {}
        (first, first_line, _), (last, _, last_line) = uses[0], uses[-1]
        found: dict[str, list[Stretch]] = {}
        for number, (owner, span) in enumerate(self._spans[first : last + 1], first):
            if owner and span.has_code:
                start = first_line if number == first else 1
                end = last_line if number == last else len(span.source.splitlines())
                found.setdefault(owner, []).append((span.cell, span.line + start - 1, span.line + end - 1))
        return found

    def _timers(self) -> tuple[set[str], set[str]]:
        """The names in all the modules that lead to a stopwatch, and to one that an import has started."""
        timers: set[str] = set()
        since_import: set[str] = set()
        for source in filter(_CALLS_A_CLOCK.search, self._sources.values()):
            found = stopwatches_in(_parse(source))
            timers |= found.timers
            since_import |= found.since_import
        for names in (timers, since_import):
            size = 0
            while size != (size := len(names)):
                for source in filter(re.compile(rf"\b({'|'.join(names)})\b").search, self._sources.values()):
                    scope = _Scope(names, self._module_names(), set(names))
                    for statement in _parse(source):
                        scope.follow(statement)
                    names |= scope.timers
        return timers, since_import

    def _module_names(self) -> set[str]:
        paths = (path for path, source in self._sources.items() if source)
        return {name for path in paths for name in (path.stem, path.parent.name)}

    def _uses_of(self, timers: set[str]) -> Iterator[tuple[int, int, int]]:
        """The number of the span, and the first and last line, of each statement that uses a timer."""
        scope = _Scope(timers, self._module_names())
        for number, (_, span) in enumerate(self._spans if timers else ()):
            for statement in lower_cell(span.source).nodes:
                if scope.follow(statement):
                    yield number, statement.lineno, statement.end_lineno or statement.lineno


@dataclass(slots=True)
class _Scope:
    """The names by which the notebook, or one module, knows the modules' timers."""

    exported: set[str]
    """The timers' names in their modules."""
    modules: set[str]
    timers: set[str] = field(default_factory=set)
    """The variables that hold a timer, or what one has returned."""

    def follow(self, statement: ast.stmt) -> bool:
        """Whether the next statement uses a timer. A `with` or a decorator ends its own measurement."""
        nodes = list(ast.walk(statement))
        for alias in (node for node in nodes if isinstance(node, ast.alias)):
            name = alias.name.rpartition(".")[2]
            self.modules |= {alias.asname or name} if name in self.modules else set()
            self.timers |= {alias.asname or name} if name in self.exported else set()
            self.timers |= self.exported if name == "*" else set()
        closed = [node.context_expr for node in nodes if isinstance(node, ast.withitem)]
        closed += [each for node in nodes if isinstance(node, Function) for each in node.decorator_list]
        passed_over = {inner for node in closed for inner in ast.walk(node)}
        is_use = any(self._is_timer(node) for node in nodes if node not in passed_over)
        if isinstance(statement, Function | ast.ClassDef):
            self.timers |= {statement.name} if is_use else set()
            return False
        for node in (each for each in nodes if isinstance(each, ast.Assign)):
            targets = {dotted(each).partition(".")[0] for each in node.targets}
            if self._is_timer(getattr(node.value, "func", node.value)):
                self.timers |= targets - {"?"}
            elif node is statement:
                self.timers -= {each.id for each in node.targets if isinstance(each, ast.Name)}
        return is_use

    def _is_timer(self, node: ast.AST) -> bool:
        match node:
            case ast.Name(name, ast.Load()):
                return name in self.timers
            case ast.Attribute(owner, name):
                return name in self.exported and dotted(owner).rpartition(".")[2] in self.modules
        return False


def _parse(source: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError):
        return []
