"""Finds the modules that a pod can import, and takes out of them what its code cannot reach.

It goes by names alone. Any attribute or word in a string that could mean a definition keeps that definition.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import partial

Function = ast.FunctionDef | ast.AsyncFunctionDef
_IMPORT_IN_TEXT = re.compile(r"from (kale_ext[\w.]*) import (\w+)")
_PLAIN_DECORATORS = ("dataclass", "cache", "contextmanager", "property", "staticmethod", "classmethod")
_PLAIN_CALLS = ("frozenset", "tuple", "dict", "compile", "TypeVar", "split", "escape", "join")


def reachable_code(
    read: Callable[[str], str | None],
    entry_points: Iterable[str],
    used_elsewhere: Container[str],
    bodies: Mapping[str, str],
) -> dict[str, ast.Module]:
    """By dotted name, the modules that `entry_points` lead to, without docstrings and functions' annotations.

    `read` gives a module's source, or None for a module that is to be left out. A library may call a method
    that none of our code names, so only methods in `used_elsewhere`, which our other code calls, can go.
    `bodies` replaces those of some functions and methods, each given by its whole dotted name.
    """
    return _Reach(read, used_elsewhere, bodies).follow(entry_points)


def last_name(node: ast.expr) -> str:
    """`c`, for `c`, `a.b.c` and `a.b.c()`."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def functions_of(tree: ast.Module) -> Iterator[tuple[str, Function]]:
    """A module's functions, and its classes' methods as `Class.method`."""
    for node in tree.body:
        if isinstance(node, Function):
            yield node.name, node
        elif isinstance(node, ast.ClassDef):
            yield from (
                (f"{node.name}.{each.name}", each) for each in node.body if isinstance(each, Function)
            )


def has_computed_member(owner: ast.ClassDef) -> bool:
    """Whether a class looks a member of its own up by a name in a string."""
    calls = (node for node in ast.walk(owner) if isinstance(node, ast.Call) and last_name(node) == "getattr")
    return any(last_name(call.args[0]) == "self" for call in calls)


class _Stripper(ast.NodeTransformer):
    """Removes docstrings, and the annotations that nothing reads. `json_codec` reads those of fields."""

    def __init__(self) -> None:
        self._fields: set[ast.AST] = set()

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.annotation = None
        return node

    def visit_FunctionDef(self, node: Function) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AsyncFunctionDef(self, node: Function) -> ast.AST:
        return self.visit_FunctionDef(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self._fields.update(node.body)
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        self.generic_visit(node)
        if node in self._fields or not node.value:
            return node
        return ast.copy_location(ast.Assign([node.target], node.value), node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        return node.args[1] if isinstance(node.func, ast.Name) and node.func.id == "cast" else node


class _Reach:
    """A search from the entry points. Each definition waits until reachable code names it."""

    def __init__(
        self, read: Callable[[str], str | None], used_elsewhere: Container[str], bodies: Mapping[str, str]
    ) -> None:
        self._bodies = bodies
        self._read, self._used_elsewhere = read, used_elsewhere
        self._modules: dict[str, ast.Module] = {}
        self._opened: set[str] = set()
        self._unreached: set[ast.AST] = set()
        self._waiting: dict[tuple[str, str], list[Callable[[], None]]] = defaultdict(list)
        """By module and name, what to do once it is named. An attribute or a word has no module."""
        self._named: set[tuple[str, str]] = set()
        self._to_do: list[Callable[[], None]] = []

    def follow(self, entry_points: Iterable[str]) -> dict[str, ast.Module]:
        for entry in entry_points:
            self._import(*entry.rsplit(".", 1))
        while self._to_do:
            self._to_do.pop()()
        for tree in self._modules.values():
            for node in ast.walk(tree):
                if isinstance(node, ast.ImportFrom | ast.Import):
                    node.names = [each for each in node.names if each not in self._unreached]
            for node in ast.walk(tree):
                if isinstance(body := getattr(node, "body", None), list):
                    body[:] = [n for n in body if n not in self._unreached and getattr(n, "names", True)]
                    if not body and node is not tree:
                        body.append(ast.Pass())
        return dict(sorted(self._modules.items()))

    def _import(self, module: str, name: str) -> None:
        """Do as `from module import name` does."""
        if module.partition(".")[0] == "kale_ext":
            self._open(module)
            self._open(f"{module}.{name}")
            self._name(module, name)

    def _open(self, module: str) -> None:
        if module in self._opened:
            return
        self._opened.add(module)
        if (source := self._read(module)) is None:
            return
        if "." in module:
            self._open(module.rpartition(".")[0])
        tree = ast.parse(source)
        in_use = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        for name, function in functions_of(tree):
            if body := self._bodies.get(f"{module}.{name}"):
                function.body = ast.parse(body).body
        self._modules[module] = _Stripper().visit(tree)
        for statement in tree.body:
            if isinstance(statement, ast.ImportFrom | ast.Import):
                origin = getattr(statement, "module", "")
                for alias in statement.names:
                    name = alias.asname or alias.name.partition(".")[0]
                    follow = partial(self._import, origin, alias.name)
                    # A module that is imported and never named is there for the import's effect.
                    self._wait(alias, [(module, name)] if name in in_use else [], follow)
            else:
                name = _defined_name(statement)
                keys = [(module, name), ("", name)] if name else []
                self._wait(statement, keys, partial(self._reach, module, statement))

    def _wait(self, node: ast.AST, keys: list[tuple[str, str]], follow: Callable[[], None]) -> None:
        def wake() -> None:
            if node in self._unreached:
                self._unreached.remove(node)
                follow()

        self._unreached.add(node)
        if not keys or self._named.intersection(keys):
            self._to_do.append(wake)
        for key in keys:
            self._waiting[key].append(wake)

    def _name(self, module: str, name: str) -> None:
        self._named.add((module, name))
        self._to_do += self._waiting.pop((module, name), ())

    def _reach(self, module: str, node: ast.AST) -> None:
        match node:
            case ast.Name():
                self._name(module, node.id)
            case ast.Attribute():
                self._name("", node.attr)
            case ast.ImportFrom(module=str(origin)):
                for alias in node.names:
                    self._import(origin, alias.name)
            case ast.Constant(value=str(text)):
                for origin, name in _IMPORT_IN_TEXT.findall(text):
                    self._import(origin, name)
                for word in re.findall(r"\w+", text):
                    self._name("", word)
        is_plain_class = isinstance(node, ast.ClassDef) and not node.bases and not has_computed_member(node)
        for child in ast.iter_child_nodes(node):
            name = _defined_name(child) if is_plain_class and isinstance(child, Function) else ""
            if name and name in self._used_elsewhere:
                self._wait(child, [("", name), (module, name)], partial(self._reach, module, child))
            else:
                self._reach(module, child)


def _defined_name(node: ast.AST) -> str:
    """The name that a statement defines, if the statement has no other effect. Else ""."""
    name = ""
    if isinstance(node, Function | ast.ClassDef):
        if all(last_name(each) in _PLAIN_DECORATORS for each in node.decorator_list):
            name = node.name
    elif isinstance(node, ast.Assign) and len(node.targets) == 1 and isinstance(node.targets[0], ast.Name):
        calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
        if all(last_name(call) in _PLAIN_CALLS for call in calls):
            name = node.targets[0].id
    return "" if name.startswith("__") else name
