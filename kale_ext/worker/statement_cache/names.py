"""Tells, by its syntax, which globals a piece of a cell reads and binds."""

import ast
from collections.abc import Iterable

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def names_read(node: ast.AST) -> set[str]:
    """The globals whose earlier values the code may read. A name that it binds first is not among them."""
    return _reads_in_order([node], set()) if isinstance(node, ast.stmt) else _reads(node)


def names_bound(node: ast.AST) -> set[str]:
    """The globals that the code may bind or delete. There may be more names than it can."""
    bound = set()
    for each in ast.walk(node):
        if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load):
            bound.add(each.id)
        elif isinstance(each, ast.alias):
            bound.add(each.asname or each.name.partition(".")[0])
        elif isinstance(each, (*_DEFINITIONS, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)) and each.name:
            bound.add(each.name)
        elif isinstance(each, ast.MatchMapping) and each.rest:
            bound.add(each.rest)
    return bound


def root_name(expression: ast.expr) -> str:
    """The name with which an expression such as `a.b(c).d` starts. Empty if there is none."""
    while isinstance(expression, ast.Call | ast.Attribute | ast.Subscript):
        expression = expression.func if isinstance(expression, ast.Call) else expression.value
    return expression.id if isinstance(expression, ast.Name) else ""


def _reads_in_order(statements: Iterable[ast.stmt], bound: set[str]) -> set[str]:
    """What the statements read, less what is certainly `bound`. Their own bindings are added to that."""
    read: set[str] = set()
    for statement in statements:
        if isinstance(statement, ast.For):
            read |= (_reads(statement.iter) | _reads(statement.target)) - bound
            read |= _reads_in_order(statement.body, bound | _targets(statement.target))
            read |= _reads_in_order(statement.orelse, set(bound))
        elif isinstance(statement, ast.If | ast.While):
            read |= _reads(statement.test) - bound
            read |= _reads_in_order(statement.body, set(bound))
            read |= _reads_in_order(statement.orelse, set(bound))
        elif isinstance(statement, ast.With):
            for item in statement.items:
                read |= _reads(item) - bound
                bound |= _targets(item.optional_vars)
            read |= _reads_in_order(statement.body, set(bound))  # The context may swallow an error.
        else:
            read |= _reads(statement) - bound
            if isinstance(statement, ast.Assign):
                bound.update(*map(_targets, statement.targets))
    return read


def _reads(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Store) else {node.id}
    if isinstance(node, _COMPREHENSIONS):
        own = set().union(*(_targets(loop.target) for loop in node.generators))
        return _reads_below(node) - own | _reads(node.generators[0].iter)
    if isinstance(node, ast.Lambda):
        own = {each.arg for each in ast.iter_child_nodes(node.args) if isinstance(each, ast.arg)}
        return _reads(node.body) - own | _reads(node.args)
    return _reads_below(node) | (_targets(node.target) if isinstance(node, ast.AugAssign) else set())


def _reads_below(node: ast.AST) -> set[str]:
    return set().union(*map(_reads, ast.iter_child_nodes(node)))


def _targets(target: ast.expr | None) -> set[str]:
    """The names that an assignment to this target binds."""
    if isinstance(target, ast.Tuple | ast.List):
        return set().union(*map(_targets, target.elts))
    if isinstance(target, ast.Starred):
        return _targets(target.value)
    return {target.id} if isinstance(target, ast.Name) else set()
