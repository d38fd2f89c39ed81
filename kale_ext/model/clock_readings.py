"""The records with which `clock_flow.py` follows clock readings, and its tables of calls."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

_STOPWATCHES = "time perf_counter monotonic process_time thread_time"
_CALENDARS = "now utcnow today"
CLOCKS = frozenset(
    {*(name + unit for name in _STOPWATCHES.split() for unit in ("", "_ns")), "default_timer"}
    | {*_CALENDARS.split(), "localtime", "gmtime", "ctime", "asctime", "strftime"}
)
MAY_READ_A_CLOCK = re.compile(rf"\b({'|'.join(sorted(CLOCKS))}|os\.times)\b")
"""Source that this does not match has no reading."""

NUMBER_FUNCTIONS = frozenset({"round", "int", "float", "abs", "min", "max", "divmod", "timedelta"})
NUMBER_METHODS = frozenset({"total_seconds", "timestamp", "replace", "split", "date", "time", "astimezone"})
TEXT_CALLS = frozenset({"str", "repr", "format", "strftime", "isoformat", "ljust", "rjust", "ctime"})
LOGS = re.compile(
    r".*\.set_(postfix|description)\w*"
    r"|(?i:(.*[._])?log(ger|ging)?)\.(debug|info|warning|error|exception|critical|success)"
)
PRINTS = re.compile(
    rf"print|display|(pprint\.)?pprint|sys\.std(out|err)\.write|(tqdm\.)+write|{LOGS.pattern}"
)
READS_ANY_VARIABLE = frozenset({"globals", "locals", "vars", "eval", "exec"})
RESULT_NAME = re.compile(r"_{1,3}|_\d+|Out")

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Site(NamedTuple):
    """A call that reads a clock."""

    source: int
    """The number of the piece of source."""
    line: int
    column: int


class Reading(NamedTuple):
    """What a value has of one clock reading."""

    site: Site
    taken: Site | None
    """The call outside all functions in which it was taken. None while that is not known."""
    form: Literal["instant", "number", "duration", "text"] = "instant"
    """"instant" is the clock's own value, and "number" is computed from just one."""


Readings = frozenset[Reading]
NO_READINGS: Readings = frozenset()


@dataclass(slots=True)
class Scope:
    """The variables of the module, or of one function, at one point in the code."""

    function: Function | None = None
    outer: "Scope | None" = None
    local_names: frozenset[str] = frozenset()
    variables: dict[str, Readings] = field(default_factory=dict)

    def definition(self) -> str:
        """The name of the outermost function, or empty outside all functions."""
        return (self.outer.definition() or self.function.name) if self.function and self.outer else ""


class ClockAliases:
    """The names under which a source knows the clocks."""

    def __init__(self) -> None:
        self.clocks = {name: name for name in CLOCKS}
        self._time_modules = {"time"}

    def note(self, target: ast.expr, value: ast.expr) -> None:
        """Note an assignment or an import."""
        name = getattr(value, "attr", None) or getattr(value, "id", None)
        if isinstance(target, ast.Name) and name in self.clocks:
            self.clocks.setdefault(target.id, self.clocks[name])
            if name == "time":
                self._time_modules.add(target.id)

    def clock_of(self, base: str, name: str, argument_count: int) -> str | None:
        """The clock that a call reads, by the function's name and what stands before its dot."""
        if (base, name) == ("os", "times"):
            return name
        clock = self.clocks.get(name)
        if clock in _CALENDARS.split() or clock == "default_timer":
            return clock
        is_of_time = not base or base in self._time_modules
        return clock if is_of_time and argument_count == (clock == "strftime") else None


def in_form(form: Literal["number", "duration", "text"], readings: Readings) -> Readings:
    """The readings of a value that is computed from these. A duration stays one, and so does a text."""
    return frozenset(r._replace(form=form) if r.form in ("instant", "number") else r for r in readings)


def dotted(node: ast.expr) -> str:
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(value, name):
            return f"{dotted(value)}.{name}"
        case ast.Call(function):
            return f"{dotted(function)}()"
    return "?"


def own_nodes(node: ast.AST) -> Iterable[ast.AST]:
    """The nodes in a function, less those with variables of their own."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, Function | ast.Lambda | ast.ClassDef | ast.comprehension):
            yield child
            yield from own_nodes(child)
