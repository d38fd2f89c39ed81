"""Finds the variables into which a part's code only stores, as `results["second"] = 2` does.

Such a part does not depend on what the dict holds. It runs with an empty dict in its place, whose items are
then put into the real one; see `Manifest.updates`.
"""

import ast
from collections.abc import Collection, Iterable

from kale_ext.model.plan import CodeSpan, ReplayableStatement

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.GeneratorExp)
_Item = tuple[str, str]
"""A variable, and the source of a key."""


def only_stored_into(names: Collection[str], spans: Iterable[CodeSpan]) -> list[str]:
    """Those of the names whose every use is a store by key, or a read of a key that was just stored."""
    finder = _OtherUses()
    stored: set[_Item] = set()
    for span in spans:
        try:
            after = finder.block(ast.parse(span.source).body, stored)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            if any(name in span.source for name in names):  # A magic, or deep code, may do anything.
                return []
            stored = set()
        else:
            stored = set() if span.may_raise else after
    return [name for name in names if name in finder.stored_into - finder.names]


def binds_plain_dict(replayable: ReplayableStatement) -> bool:
    """Whether a replayable statement is like `results = {}`."""
    try:
        match ast.parse(replayable.span.source).body:
            case [ast.Assign([ast.Name()], ast.Dict()) | ast.AnnAssign(ast.Name(), value=ast.Dict())]:
                return not replayable.is_parameter
    except (SyntaxError, RecursionError):
        pass
    return False


class _OtherUses:
    """Goes through statements in order, knowing which items have certainly been stored."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        """The names that are used in any other way."""
        self.stored_into: set[str] = set()

    def block(self, statements: list[ast.stmt], stored: set[_Item]) -> set[_Item]:
        """Look at a list of statements. Returns the items that are certainly stored after it."""
        for statement in statements:
            # A key that is a variable holds until any statement that may bind it, as a function may.
            nodes = list(ast.walk(statement))
            bound = {name for node in nodes if _may_bind(node) for name in _identifiers_in(node)}
            if any(isinstance(node, ast.Call) and getattr(node.func, "id", "") != "print" for node in nodes):
                stored = {item for item in stored if not item[1].isidentifier()}
            stored = {item for item in stored if item[1] not in bound}
            self._visit(statement, stored)
            if isinstance(statement, ast.Assign):
                items = filter(None, map(_item_of, statement.targets))
                stored = stored | {item for item in items if item[1] not in bound}
        return stored

    def _visit(self, node: ast.AST, stored: set[_Item]) -> None:
        match node:
            case ast.Subscript(ast.Name(name), key, ast.Store()):
                self.stored_into.add(name)
                self._visit(key, stored)
                return
            case ast.Subscript(ast.Name(), key, ast.Load()) if _item_of(node) in stored:
                self._visit(key, stored)
                return
            case ast.AugAssign(ast.Subscript(ast.Name(name)) as target) if _item_of(target) not in stored:
                self.names.add(name)
            case _ if isinstance(node, _SCOPES):  # It may run later, or have a variable of that name.
                self.names.update(text for inner in ast.walk(node) for text in _identifiers_in(inner))
                return
        self.names.update(_identifiers_in(node))
        for _, value in ast.iter_fields(node):
            children = value if isinstance(value, list) else [value]
            if children and isinstance(children[0], ast.stmt):
                self.block(children, stored)
            else:
                for child in children:
                    if isinstance(child, ast.AST):
                        self._visit(child, stored)


def _may_bind(node: ast.AST) -> bool:
    return not (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))


def _item_of(node: ast.AST) -> _Item | None:
    match node:
        case ast.Subscript(ast.Name(name), ast.Constant(key)):
            return name, repr(key)
        case ast.Subscript(ast.Name(name), ast.Name(key)):
            return name, key
    return None


def _identifiers_in(node: ast.AST) -> list[str]:
    """The variables that a node itself names, as a `Name`, a `def`, an import or a pattern does."""
    texts = (getattr(node, field, None) for field in ("id", "name", "asname", "rest"))
    return [text.partition(".")[0] for text in texts if isinstance(text, str)]
