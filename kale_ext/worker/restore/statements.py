"""Gives a cell's statements, each with the part or the replayable statement that it belongs to."""

import ast
from collections import defaultdict
from typing import Any, NamedTuple

from kale_ext.model.plan import CodeSpan, Part, ReplayableStatement
from kale_ext.model.restore import RestoreCell, RestoreTask


class Piece(NamedTuple):
    """The statements of one code span. Their lines are those of the cell as the kernel has compiled it."""

    owner: Part | ReplayableStatement
    span: CodeSpan
    statements: list[ast.stmt]


class CellPieces:
    """Cuts the cells of a task as its plan does, and puts the parameters' values in."""

    def __init__(self, task: RestoreTask, ipython: Any) -> None:
        self._ipython = ipython
        self._parameters = task.parameters
        self._spans: defaultdict[str, list[tuple[Part | ReplayableStatement, CodeSpan]]] = defaultdict(list)
        owners: list[Part | ReplayableStatement] = [*task.parts, *task.replayables]
        for owner in sorted(owners, key=lambda each: each.position):
            for span in owner.code_spans if isinstance(owner, Part) else (owner.span,):
                self._spans[span.cell].append((owner, span))

    def of(self, cell: RestoreCell, tree: ast.Module) -> list[Piece]:
        """The pieces of a cell, which the kernel has parsed as `tree`."""
        return [
            Piece(owner, span, self._statements(owner, span, cell, tree))
            for owner, span in self._spans[cell.id]
        ]

    def _statements(
        self, owner: Part | ReplayableStatement, span: CodeSpan, cell: RestoreCell, tree: ast.Module
    ) -> list[ast.stmt]:
        if isinstance(owner, Part) and span.source == cell.source and not span.executed:
            return tree.body
        if isinstance(owner, ReplayableStatement) and owner.is_parameter:
            name = owner.binds[0]
            parsed = _with_nan(
                ast.parse(f"{name} = {owner.convert}({self._parameters.get(name, owner.code)})")
            )
        else:
            parsed = self._ipython.compile.ast_parse(
                self._ipython.transform_cell(span.executed or span.source)
            )
        offset = span.line - 1 + blank_lines(span.source) - blank_lines(cell.source)
        return ast.increment_lineno(parsed, offset).body


def blank_lines(source: str) -> int:
    """How many blank lines code begins with. IPython drops them."""
    return next((number for number, line in enumerate(source.splitlines()) if line.strip()), 0)


class _NanAsConstant(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        is_nan = node.id == "nan" and isinstance(node.ctx, ast.Load)
        return ast.copy_location(ast.Constant(float("nan")), node) if is_nan else node


def _with_nan(assignment: ast.Module) -> ast.Module:
    """A parameter's literal may hold the name `nan`, which the notebook need not define."""
    _NanAsConstant().visit(assignment)
    return assignment
