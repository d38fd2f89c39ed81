"""Rewrites a loop's body for a prefetcher, in which every outside effect fails."""

import ast
from types import ModuleType

from kale_ext.worker.statement_cache.execution import Workplace
from kale_ext.worker.statement_cache.names import root_name


def tolerant(statements: list[ast.stmt], place: Workplace) -> list[ast.stmt]:
    """The statements, so that the prefetcher gets to the slow ones although its effects fail.

    An error ends only its own statement, and calls that only tell an unknown library something, such as
    `mlflow.log_metric(...)`, are left out. Whatever that makes wrong shows in the keys.
    """

    def is_left_out(expression: ast.expr) -> bool:
        module = place.variables.get(root_name(expression))
        return type(module) is ModuleType and place.surroundings.is_unknown(module.__name__.partition(".")[0])

    guarded: list[ast.stmt] = []
    inner: list[ast.stmt]
    for node in statements:
        if isinstance(node, ast.With):
            items = [item for item in node.items if not is_left_out(item.context_expr)]
            body = tolerant(node.body, place)
            inner = [ast.copy_location(ast.With(items, body), node)] if items else body
        elif isinstance(node, ast.If):
            blocks = (tolerant(block, place) for block in (node.body, node.orelse))
            inner = [ast.copy_location(ast.If(node.test, *blocks), node)]
        elif isinstance(node, ast.Expr) and isinstance(call := _without_hooks(node.value), ast.Call):
            arguments = ast.Tuple([*call.args, *(each.value for each in call.keywords)], ast.Load())
            inner = [ast.copy_location(ast.Expr(arguments), node) if is_left_out(call) else node]
        else:
            inner = [node]
        ignoring = ast.ExceptHandler(ast.Name("Exception", ast.Load()), None, [ast.Pass()])
        guarded.append(ast.copy_location(ast.Try(inner, [ignoring], [], []), node))
    return guarded


def _without_hooks(expression: ast.expr) -> ast.expr:
    """The expression inside a unit's calls to the hooks."""
    if isinstance(expression, ast.IfExp) and isinstance(expression.body, ast.Call) and expression.body.args:
        return expression.body.args[-1]
    return expression
