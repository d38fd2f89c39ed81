"""Follows each clock reading through source code, to tell whether it is only printed or is *kept*.

    began = time.time()
    print(f"{time.time() - began:.1f} s")    # a duration that is only printed: no value depends on it
    scores["seconds"] = time.time() - began  # kept

A reading is followed through variables, arithmetic, formatting, and the source's own functions. Any other use
keeps it, so a gap in the tables costs time and never correctness.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from kale_ext.model import clock_readings as tables
from kale_ext.model.clock_readings import (
    NO_READINGS,
    ClockAliases,
    Function,
    Reading,
    Readings,
    Scope,
    Site,
    dotted,
    in_form,
    own_nodes,
)


class ClockFlow:
    """Is given the pieces of a source in order, again and again until `size` stops growing."""

    def __init__(self, logs_are_kept: bool = False) -> None:
        self._logs_are_kept = logs_are_kept
        self.has_logs = False
        """Whether a reading is logged, so that `logs_are_kept` makes a difference."""
        self.clocks: dict[Site, str] = {}
        """The name of the clock that each site reads."""
        self.lines: dict[Site, range] = {}
        """The lines of each site's statement, less those of its body."""
        self.printed: set[Site] = set()
        self.kept: set[Site] = set()
        self.kept_together: set[tuple[Readings, int, int, str]] = set()
        """The readings of each kept value, with the source, line and outermost definition that keeps it."""
        self.definition_of: dict[Site, str] = {}
        """The outermost function or class that each site is in, if any."""
        self.module = Scope()
        self._aliases = ClockAliases()
        self._functions: dict[str, list[Function]] = defaultdict(list)
        self._ever: dict[tuple[object, str], set[Reading]] = defaultdict(set)
        """All that is ever in a variable, by its function and name. Attributes and results are there too."""
        self._class = ""
        self._prints_are_kept = self._is_print_replaced = False
        self._source, self._lines, self._definition = 0, range(0), ""

    def size(self) -> int:
        """A number that grows with what is known."""
        followed = sum(map(len, self._ever.values()))
        return followed + len(self._aliases.clocks) + len(self._functions) + len(self.kept_together)

    def walk(self, source: int, statements: list[ast.stmt], prints_are_kept: bool = False) -> None:
        """Follow the readings through the next piece of source."""
        self._source, self._prints_are_kept = source, prints_are_kept
        self._block(statements, self.module)
        self._definition = ""

    def keep(self, readings: Iterable[Reading]) -> None:
        """Note that a value with these readings is kept."""
        if readings := frozenset(readings):
            self.kept.update(reading.site for reading in readings)
            self.kept_together.add((readings, self._source, self._lines.start, self._definition))

    def printed_lines(self) -> set[tuple[int, int]]:
        """The source and line of each statement whose readings are all only printed."""
        lines = {site: {(site.source, line) for line in lines} for site, lines in self.lines.items()}
        stored = {each.site for (owner, _), found in self._ever.items() if owner == "." for each in found}
        kept = self.kept | (stored - self.printed)
        return set().union(*lines.values()).difference(*(lines[site] for site in kept))

    def _block(self, statements: list[ast.stmt], scope: Scope) -> None:
        for statement in statements:
            body = getattr(statement, "body", None)
            last = max(statement.lineno, body[0].lineno - 1) if body else statement.end_lineno or 0
            self._lines = range(statement.lineno, last + 1)
            self._definition = self._class or scope.definition()
            self._statement(statement, scope)

    def _branch(self, statements: list[ast.stmt], scope: Scope) -> None:
        """Walk code that may not run, or may stop half-way."""
        seen = dict(scope.variables)
        for statement in statements:
            self._block([statement], scope)
            for name, readings in scope.variables.items():
                seen[name] = seen.get(name, NO_READINGS) | readings
        scope.variables = seen

    def _statement(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.Assign(targets, value):
                self._aliases.note(targets[0], value)
                self._is_print_replaced |= dotted(targets[0]) in ("print", "builtins.print")
                for target in targets:
                    self._assign(target, value, scope)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, value, scope)
            case ast.AugAssign(ast.Name(name) as target, operator, value):
                self._assign(target, ast.BinOp(ast.Name(name, ast.Load()), operator, value), scope)
            case ast.Expr(value):
                readings = self._value(value, scope)
                self._print(readings)
                self._ever[None, "_"] |= readings
            case ast.Return(ast.expr() as value) if scope.function:
                self._return(self._value(value, scope), scope.function)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._define(node, scope)
            case ast.ClassDef(name):
                outer, self._class = self._class, self._class or scope.definition() or name
                self._block(node.body, replace(scope, variables=dict(scope.variables)))
                self._class = outer
            case ast.Import(aliases) | ast.ImportFrom(_, aliases):
                for alias in aliases:
                    self._aliases.note(ast.Name(alias.asname or alias.name), ast.Name(alias.name))
            case _:
                self._compound(node, scope)

    def _compound(self, node: ast.stmt, scope: Scope) -> None:
        """Walk any other statement. Its expressions keep their readings."""
        lines, were_kept = self._lines, self._prints_are_kept
        is_loop = isinstance(node, ast.For | ast.AsyncFor | ast.While)
        before = None
        while before is None or (is_loop and before != scope.variables):
            before, self._lines = dict(scope.variables), lines
            self._keep_children(node, scope)
            for item in getattr(node, "items", ()):
                self._prints_are_kept |= bool(re.search("redirect_|capture", ast.unparse(item)))
            for holder in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                self._branch(getattr(holder, "body", []), scope)
            self._branch(getattr(node, "orelse", []), scope)
            self._branch(getattr(node, "finalbody", []), scope)
        self._prints_are_kept = were_kept

    def _assign(self, target: ast.expr, value: ast.expr, scope: Scope) -> None:
        is_pairwise = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
        sources = getattr(value, "elts", []) if is_pairwise else []
        targets = getattr(target, "elts", [])
        if not sources or len(sources) != len(targets) or any(type(s) is ast.Starred for s in sources):
            targets, sources = [target], [value]
        for each, readings in zip(targets, [self._value(source, scope) for source in sources], strict=True):
            self._bind(each, readings, scope)

    def _bind(self, target: ast.expr, readings: Readings, scope: Scope) -> None:
        function = scope.function
        match target:
            case ast.Name(name) if name in scope.local_names or not (function or self._class):
                if readings:
                    scope.variables[name] = readings
                    self._ever[function, name] |= readings
                else:
                    scope.variables.pop(name, None)
            case ast.Tuple(elements):
                for element in elements:
                    self._bind(element, in_form("number", readings), scope)
            # A context manager's start time is its own affair. Other attributes are there to be read.
            case ast.Attribute(ast.Name("self"), name) if function and function.name == "__enter__":
                self._ever[".", name] |= readings
            case _:
                self.keep(readings)
                self._keep_children(target, scope)

    def _define(self, node: Function, scope: Scope) -> None:
        self._keep_children(node, scope)
        if not self._class and node not in self._functions[node.name]:
            self._functions[node.name].append(node)
        inside = list(ast.walk(node))
        parameters = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        names = {
            each.id for each in own_nodes(node) if type(each) is ast.Name and type(each.ctx) is ast.Store
        }
        names -= {
            name for each in inside if isinstance(each, ast.Global | ast.Nonlocal) for name in each.names
        }
        given = {name: frozenset(self._ever.get((node, f"={name}"), ())) for name in parameters}
        for name, readings in given.items():
            self._ever[node, name] |= readings
        self._block(node.body, Scope(node, scope, frozenset(names | parameters), given))

    def _return(self, readings: Readings, function: Function) -> None:
        if self._class or function.decorator_list or isinstance(function, ast.AsyncFunctionDef):
            self.keep(readings)
        else:
            self._ever["return", function.name] |= readings

    def keep_results(self) -> None:
        """Note that what each function returns is kept, by callers that the source does not show."""
        for (owner, name), readings in self._ever.items():
            self._definition = name
            self.keep(readings if owner == "return" else ())
        self._definition = ""

    def _print(self, readings: Readings, is_log: bool = False) -> None:
        self.printed.update(reading.site for reading in readings)
        self.has_logs |= is_log and bool(readings)
        if self._prints_are_kept or (is_log and self._logs_are_kept):
            self.keep(readings)
        elif not is_log:  # A reader takes a printed date for that of this run.
            for each in readings:
                self.keep(() if each.form == "duration" else in_form("text", frozenset({each})))

    def _read(self, name: str, scope: Scope) -> Readings:
        if tables.RESULT_NAME.fullmatch(name) and name not in scope.variables:
            return frozenset(self._ever.get((None, "_"), ()))
        if name in scope.local_names or not scope.function:
            return scope.variables.get(name, NO_READINGS)
        while scope.outer and name not in scope.local_names:
            scope = scope.outer
        return frozenset(self._ever.get((scope.function, name), ()))

    def _keep_children(self, node: ast.AST, scope: Scope) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self.keep(self._value(child, scope))
            elif not isinstance(child, ast.stmt):
                self._keep_children(child, scope)

    def _value(self, node: ast.expr, scope: Scope) -> Readings:
        """The readings in an expression's value."""
        match node:
            case ast.Name(name, ast.Load()):
                self.keep(self._ever.get(("return", name), ()))  # We do not see the calls of its result.
                return self._read(name, scope)
            case ast.Call():
                return self._call(node, scope)
            case ast.BinOp(left, operator, right):
                first, second = self._value(left, scope), self._value(right, scope)
                # A function is walked before it is known which readings its variables may have.
                may_be_reading = second or (scope.function and isinstance(right, ast.Name))
                is_duration = first and may_be_reading and isinstance(operator, ast.Sub)
                return in_form("duration" if is_duration else "number", first | second)
            case ast.JoinedStr(values):
                return in_form("text", self._values(values, scope))
            case ast.FormattedValue(value, _, specification):
                return self._values(filter(None, (value, specification)), scope)
            case ast.Tuple(values, ast.Load()):
                return self._values(values, scope)
            case ast.Attribute(value, name, ast.Load()):
                return in_form("number", self._value(value, scope)) | self._ever.get((".", name), NO_READINGS)
            case ast.Subscript(value, index, ast.Load()):
                self.keep(self._value(index, scope))
                return in_form("number", self._value(value, scope))
            case ast.Compare(left, _, others):
                self.keep(in_form("duration", self._values((left, *others), scope)))
            case ast.Constant(str(text)) if "@" in text:  # As in `frame.query("time > @began")`
                self.keep(
                    NO_READINGS.union(*(self._read(name, scope) for name in re.findall(r"@(\w+)", text)))
                )
            case ast.Lambda() | ast.GeneratorExp():  # These read their variables later.
                for name in (each.id for each in ast.walk(node) if isinstance(each, ast.Name)):
                    self.keep(self._ever.get((scope.function, name), ()))
                self._keep_children(node, scope)
            case _:
                self._keep_children(node, scope)
        return NO_READINGS

    def _values(self, nodes: Iterable[ast.expr], scope: Scope) -> Readings:
        return NO_READINGS.union(*(self._value(node, scope) for node in nodes))

    def _call(self, node: ast.Call, scope: Scope) -> Readings:
        path, here = dotted(node.func), Site(self._source, node.lineno, node.col_offset)
        base, _, name = path.rpartition(".")
        taken = None if scope.function else here
        if path in self._functions:
            self._pass_arguments(node, self._functions[path], scope)
            results = self._ever.get(("return", path), ())
            return frozenset(each._replace(taken=each.taken or taken) for each in results)
        is_method = isinstance(node.func, ast.Attribute)
        receiver = self._value(node.func.value if isinstance(node.func, ast.Attribute) else node.func, scope)
        arguments = self._values((*node.args, *(keyword.value for keyword in node.keywords)), scope)
        if not receiver and not arguments and (clock := self._aliases.clock_of(base, name, len(node.args))):
            self.clocks[here], self.lines[here] = clock, self._lines
            self.definition_of[here] = self._definition
            return frozenset(
                {Reading(here, taken, "text" if clock.endswith(("ftime", "ctime")) else "instant")}
            )
        files = [
            dotted(keyword.value) for keyword in node.keywords if keyword.arg in ("file", "stream", None)
        ]
        is_print = tables.PRINTS.fullmatch(path) and not (path == "print" and self._is_print_replaced)
        if is_print and set(files) <= {"sys.stdout", "sys.stderr"}:
            self._print(receiver | arguments, is_log=tables.LOGS.fullmatch(path) is not None)
        elif name in tables.TEXT_CALLS:
            return in_form("text", receiver | arguments)
        elif (
            name in tables.NUMBER_FUNCTIONS
            or path in ("time.gmtime", "time.localtime")
            or (is_method and receiver and name in tables.NUMBER_METHODS)
        ):
            return in_form("number", receiver | arguments)
        else:
            self.keep(receiver | arguments)
            self._keep_variables_named_at_run_time(node, path, scope)
        return NO_READINGS

    def _keep_variables_named_at_run_time(self, node: ast.Call, path: str, scope: Scope) -> None:
        names: Iterable[str] = ()
        if path in tables.READS_ANY_VARIABLE and not (path == "vars" and node.args):
            names = [*self.module.variables, *scope.variables]
        elif path.startswith("get_ipython()."):
            names = re.findall(r"\w+", " ".join(str(getattr(each, "value", "")) for each in node.args))
        for name in names:
            self.keep(self._read(name, scope))
            self.keep(self._ever.get(("return", name), ()))

    def _pass_arguments(self, call: ast.Call, functions: list[Function], scope: Scope) -> None:
        given: list[tuple[int | str | None, ast.expr]] = [*enumerate(call.args)]
        is_plain = not any(isinstance(each, ast.Starred) for each in call.args)
        for key, value in (*given, *((keyword.arg, keyword.value) for keyword in call.keywords)):
            readings = self._value(value, scope)
            for function in functions if readings else ():
                positional = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
                name = dict(enumerate(positional)).get(key) if isinstance(key, int) else key
                named = (*positional, *(each.arg for each in function.args.kwonlyargs))
                if is_plain and name in named and not function.decorator_list:
                    self._ever[function, f"={name}"] |= readings
                else:
                    self.keep(readings)
