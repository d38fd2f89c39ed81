"""Tells whether a run that did not reach its end has left a variable as the whole notebook would."""

import ast
import re

from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Part, title_of
from kale_ext.store.variables import SavedVariables


class UnfinishedRunError(UsageError):
    """A run has failed, or is still going on, and so lacks what was asked for."""


def check_is_final(saved: SavedVariables, name: str) -> None:
    """Raise UnfinishedRunError if a part that has not finished may bind or change the variable."""
    record, finished = saved.record, {manifest.part for manifest in saved.manifests}
    if record.status == "running":
        raise UnfinishedRunError(
            f"Run {record.id} is still running. Wait for it, or name another with --run."
        )
    for part in saved.snapshot.parts:
        if part.id not in finished and _may_set(part, name):
            ending = {"failed": "failed", "cancelled": "was cancelled"}.get(record.status, "ended early")
            remedy = "Run again, or name another run with --run."
            if step := saved.steps.get(saved.state.writers.get(name, "")):
                remedy += f" For the unfinished value, pass --step {step}."
            raise UnfinishedRunError(
                f"Run {record.id} {ending}, and {title_of(part.step)}, which may set '{name}', "
                f"did not finish. {remedy}"
            )


def _may_set(part: Part, name: str) -> bool:
    """Whether analysis or the code's form says so. Analysis lists only the changes that later parts see."""
    if name in (*part.rebinds, *part.deletes, *part.saves):
        return True
    for span in part.code_spans:
        try:
            nodes = ast.walk(ast.parse(span.source))
        except (SyntaxError, ValueError, RecursionError):  # As for a cell with a magic
            if re.search(rf"(?<!\w){name}(?!\w)", span.source):
                return True
        else:
            if any(_root_of(_changed_by(node)) == name for node in nodes):
                return True
    return False


_CHANGING_METHOD = re.compile(
    r"(append|extend|insert|add|update|setdefault|pop|remove|discard|clear|fill|resize|set|(partial_)?fit)"
    r"(left|item|_\w+)?|sort|reverse|\w+_"
)


def _changed_by(node: ast.AST) -> ast.AST | None:
    """The expression that a node assigns to, or on which it calls a method that changes an object."""
    match node:
        case ast.Name(ctx=ctx) | ast.Subscript(ctx=ctx) | ast.Attribute(ctx=ctx) if type(ctx) is not ast.Load:
            return node
        case ast.Call(ast.Attribute(owner, method), keywords=keywords):
            if _CHANGING_METHOD.fullmatch(method) or any(each.arg == "inplace" for each in keywords):
                return owner
    return None


def _root_of(node: ast.AST | None) -> str | None:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None
