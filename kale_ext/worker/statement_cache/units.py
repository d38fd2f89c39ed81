"""Finds the units in a cell, and rewrites the cell so that each asks the cache before it runs.

With `H` for the hooks, `scores[k] = fit(k)` becomes

    scores[k] = H.leave(0, fit(k)) if H.enter(0) else H.reused_value()

so that the assignment itself always happens, and `scores` is no input. A `for` loop is a unit too, and has
its body twice: rewritten for slow turns, and as it was, so that quick turns go at full speed.

    if H.enter(0):
        for k in H.turns(0, iter(keys)):
            REWRITTEN BODY
        else:
            for k in H.quick_turns(0):
                BODY
        H.leave(0, None)

The user's code stays in its own frame, so its tracebacks, warnings and `globals()` are as in a kernel.
"""

import ast
import copy
import sys
from dataclasses import dataclass
from functools import cached_property
from types import FrameType
from typing import TypeVar

from kale_ext.libraries.slow_calls import SLOW_NAME
from kale_ext.store.blobs import digest_of
from kale_ext.util.syntax_depth import is_too_deep
from kale_ext.worker.statement_cache.names import names_bound, names_read
from kale_ext.worker.statement_cache.selections import Selections, selections_in_syntax

HOOKS_NAME = "<kale-ext>"
"""The built-in name of the hooks, which no code can spell."""

_MAX_SOURCE_CHARACTERS = 50
_MAY_BE_SLOW = (ast.Call, ast.ListComp, ast.SetComp, ast.DictComp, ast.MatMult, ast.Pow)
_LEFT_AS_IT_IS = (ast.Await, ast.AsyncFor, ast.AsyncWith, ast.Global, ast.Yield, ast.YieldFrom)
_Node = TypeVar("_Node", bound=ast.AST)


@dataclass(eq=False)
class Unit:
    """An expression or a loop that can be reused."""

    node: ast.expr | ast.For | ast.While
    cell: str
    line: int
    parent: "Unit | None"
    contexts: tuple[ast.expr, ...]
    """The context managers of the `with` statements around it."""

    @property
    def is_loop(self) -> bool:
        return isinstance(self.node, ast.stmt)

    @cached_property
    def code(self) -> str:
        """A digest of the code, without comments and layout."""
        return digest_of(ast.dump(self.node).encode(errors="replace"))[:16]

    @cached_property
    def source(self) -> str:
        """The start of the code, for a message."""
        text = (f"!{self.strings[0]}" if self._is_shell_line else ast.unparse(self.node)).partition("\n")[0]
        return text if len(text) <= _MAX_SOURCE_CHARACTERS else f"{text[: _MAX_SOURCE_CHARACTERS - 3]}..."

    @cached_property
    def reads(self) -> set[str]:
        return set() if self._is_shell_line else names_read(self.node)

    @cached_property
    def _is_shell_line(self) -> bool:
        """Whether this is `!command`. Its variables are in its text, as those of a query are."""
        match self.node:
            case ast.Call(
                ast.Attribute(ast.Call(ast.Name("get_ipython")), "system" | "getoutput"), [ast.Constant()]
            ):
                return True
        return False

    @cached_property
    def selections(self) -> Selections:
        return selections_in_syntax(self.node)

    @cached_property
    def binds(self) -> set[str]:
        return names_bound(self.node) if self.is_loop else set()

    @cached_property
    def words(self) -> set[str]:
        """The names and the attributes in the code."""
        found = (getattr(each, "attr", None) or getattr(each, "id", None) for each in ast.walk(self.node))
        return {"eval"} if self._is_shell_line else set(filter(None, found))

    @cached_property
    def strings(self) -> list[str]:
        constants = (each.value for each in ast.walk(self.node) if isinstance(each, ast.Constant))
        return [value for value in constants if isinstance(value, str)]

    @cached_property
    def imports(self) -> set[str]:
        """The modules that the code has an import statement for."""
        found: set[str] = set()
        for each in ast.walk(self.node):
            if isinstance(each, ast.Import):
                found.update(alias.name for alias in each.names)
            elif isinstance(each, ast.ImportFrom):
                found.add(each.module or "")
        return found

    @cached_property
    def has_slow_name(self) -> bool:
        """Whether a name in the code is one that slow calls often have. Only time depends on this guess."""
        return any(SLOW_NAME.search(word.lower()) for word in self.words)


class Rewriter:
    """Rewrites one cell. It adds to `units`, where a unit's index is its number, and changes no node."""

    def __init__(self, units: list[Unit], cell: str, line: int | None) -> None:
        """`line` is that of the magic, such as `%%time`, if the code is a magic's."""
        self._units = units
        self._cell = cell
        self._line = line

    def cell(self, tree: ast.Module) -> ast.Module:
        """The cell, with as many top-level statements as before."""
        rewritten = copy.copy(tree)
        rewritten.body = [
            each
            if _has(each, _LEFT_AS_IT_IS) or is_too_deep(each)
            else ast.fix_missing_locations(self._statement(each, None, ()))
            for each in tree.body
        ]
        return rewritten

    def body_of(self, loop: Unit) -> list[ast.stmt]:
        """A loop's body, to be run outside the loop."""
        assert isinstance(loop.node, ast.For)
        return [self._statement(each, None, loop.contexts) for each in loop.node.body]

    def _statement(self, node: ast.stmt, parent: Unit | None, contexts: tuple[ast.expr, ...]) -> ast.stmt:
        if isinstance(node, ast.For | ast.While):
            return self._loop(node, parent, contexts)
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr) and node.value:
            return _with(node, value=self._expression(node.value, parent, contexts, may_descend=True))
        if isinstance(node, ast.With):
            contexts = (*contexts, *(item.context_expr for item in node.items))
        if isinstance(node, ast.With | ast.If | ast.Try):
            blocks = {
                name: [self._statement(each, parent, contexts) for each in getattr(node, name)]
                for name in ("body", "orelse")
                if hasattr(node, name)
            }
            return _with(node, **blocks)
        return node

    def _add(
        self, node: ast.expr | ast.For | ast.While, parent: Unit | None, contexts: tuple[ast.expr, ...]
    ) -> ast.Constant:
        self._units.append(Unit(node, self._cell, self._line or node.lineno, parent, contexts))
        return ast.Constant(len(self._units) - 1)

    def _loop(
        self, node: ast.For | ast.While, parent: Unit | None, contexts: tuple[ast.expr, ...]
    ) -> ast.stmt:
        if not _has(node, (ast.Call, ast.BinOp, ast.AugAssign)) or any(
            _has(each, (ast.Break, ast.Continue)) for each in node.orelse
        ):
            return node
        number = self._add(node, parent, contexts)
        unit, first_inside = self._units[-1], len(self._units)
        if isinstance(node, ast.For):
            body = [self._statement(each, unit, contexts) for each in node.body]
            if len(self._units) > first_inside:
                rest = _with(node, iter=_call(node.iter, "quick_turns", number))
                turns = _call(node.iter, "turns", number, _call(node, "iter", node.iter))
                node = _with(node, iter=turns, body=body, orelse=[rest])
        leave = ast.copy_location(ast.Expr(_call(node, "leave", number, ast.Constant(None))), node)
        return ast.copy_location(ast.If(_call(node, "enter", number), [node, leave], []), node)

    def _expression(
        self, node: ast.expr, parent: Unit | None, contexts: tuple[ast.expr, ...], may_descend: bool
    ) -> ast.expr:
        """With `may_descend`, a call's arguments are units too, as the `fit(k)` in `print(fit(k))` is."""
        if not _has(node, _MAY_BE_SLOW) or _has(node, (ast.NamedExpr,)):
            return node

        def each_of(items: list[ast.expr]) -> list[ast.expr]:
            return [self._expression(item, parent, contexts, may_descend) for item in items]

        if isinstance(node, ast.Tuple | ast.List):
            return _with(node, elts=each_of(node.elts))
        if isinstance(node, ast.Dict | ast.JoinedStr):
            return _with(node, values=each_of(node.values))
        if isinstance(node, ast.Starred | ast.FormattedValue):
            return _with(node, value=each_of([node.value])[0])
        if isinstance(node, ast.Lambda | ast.GeneratorExp):
            return node
        number = self._add(node, parent, contexts)
        if may_descend and isinstance(node, ast.Call):
            parent, may_descend = self._units[-1], False
            keywords = [_with(each, value=each_of([each.value])[0]) for each in node.keywords]
            node = _with(node, args=each_of(node.args), keywords=keywords)
        asked = ast.IfExp(
            _call(node, "enter", number), _call(node, "leave", number, node), _call(node, "reused_value")
        )
        return ast.copy_location(asked, node)


def is_called_from_function(variables: dict[str, object]) -> bool:
    """Whether the running magic was called from a function, and not by a cell with these globals."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals is not variables:
        frame = frame.f_back
    return frame is None or frame.f_code.co_name != "<module>"


def _has(node: ast.AST, kinds: tuple[type, ...]) -> bool:
    return any(isinstance(each, kinds) for each in ast.walk(node))


def _with(node: _Node, **fields: object) -> _Node:
    """A copy of a node, with other values in these fields."""
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _call(place: ast.AST, hook: str, *arguments: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(HOOKS_NAME, ast.Load()), hook, ast.Load())
    return ast.copy_location(ast.Call(function, list(arguments), []), place)
