"""The variables that look like a notebook's numeric results."""

import ast
import re
from collections.abc import Sequence

from kale_ext.analysis.checks import names_bound_by
from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.analysis.metrics import metric_name
from kale_ext.model.document import Cell

_SCORES = re.compile(r"(?!cross_val|permutation)\w+_(score|error|loss)|score|auc|matthews_corrcoef")
_TO_ONE_NUMBER = frozenset({"float", "item"})
_REDUCES = frozenset({"mean", "median", "std", "sum", "max", "min"})
_KEEPS_A_NUMBER = frozenset({"round", "abs", "sqrt", "log", "exp"})
_SOUNDS_LIKE_A_RESULT = re.compile(
    r"(^|_)(acc|accuracy|score|loss|error|err|rmse|mse|mae|mape|auc|f1|r2|precision|recall|inertia|silhouette"
    r"|metric|result|rate)(\d*$|_)",
    re.IGNORECASE,
)


def propose_metrics(cells: Sequence[Cell]) -> list[str]:
    """The variables whose last assignment plainly gives one number. `cells` are those in steps."""
    found: dict[str, None] = {}
    for cell in cells:
        cell_ir = lower_cell(cell.source)
        if cell_ir.error:
            for name in names_bound_by(cell.source):
                found.pop(name, None)
        for statement in cell_ir.nodes:
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    if _is_number(value, found, bool(_SOUNDS_LIKE_A_RESULT.search(name))):
                        found[name] = None
                        continue
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                    found.pop(node.id, None)
    return list({metric_name(name): name for name in found if not name.startswith("_")}.values())


def _is_number(node: ast.expr, known: dict[str, None], named_as_result: bool) -> bool:
    """Whether an expression plainly gives one measured number. `known` are the variables that hold one."""
    match node:
        case ast.Name(name):
            return name in known
        case ast.Attribute(attr="best_score_" | "inertia_" | "oob_score_"):
            return True
        case ast.UnaryOp(operand=operand):
            return _is_number(operand, known, named_as_result)
        case ast.BinOp(left, _, right):
            measured = [side for side in (left, right) if not _is_count(side)]
            return bool(measured) and all(_is_number(side, known, named_as_result) for side in measured)
        case ast.Call(ast.Name(called) | ast.Attribute(attr=called), arguments, keywords):
            if any(k.arg in ("axis", "multioutput") or ast.unparse(k) == "average=None" for k in keywords):
                return False
            if called in _KEEPS_A_NUMBER and arguments:
                return _is_number(arguments[0], known, named_as_result)
            if called in _REDUCES and "cross_val_score" in ast.unparse(node):
                return True
            return bool(_SCORES.fullmatch(called)) or (
                named_as_result and called in _TO_ONE_NUMBER | _REDUCES
            )
    return False


def _is_count(node: ast.expr) -> bool:
    match node:
        case ast.Constant(int() | float()) | ast.Call(ast.Name("len")):
            return True
    return False


def only_prints(cell: Cell) -> list[str]:
    """The variables that a cell prints, if it does nothing else, as a metrics cell does; else none."""
    names = []
    for statement in lower_cell(cell.source).nodes:
        match statement:
            case ast.Expr(ast.Name(name)) | ast.Expr(ast.Call(ast.Name("print"), [ast.Name(name)])):
                names.append(name)
            case _:
                return []
    return names
