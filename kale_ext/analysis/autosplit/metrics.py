"""The variables that look like a notebook's numeric results."""

import ast
import re
from collections.abc import Sequence

from kale_ext.analysis.checks import names_bound_by
from kale_ext.analysis.ir.cell import facts_of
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
    """`cells` are those in steps. A variable counts if its last assignment plainly gives one number."""
    found: dict[str, None] = {}
    for cell in cells:
        facts = facts_of(cell.source)
        for name in names_bound_by(cell.source) if facts.error else ():
            found.pop(name, None)
        for statement in () if facts.error else facts.parsed.tree.body:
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
    """The names, if the cell is written as a metrics cell is."""
    names = []
    facts = facts_of(cell.source)
    for statement in () if facts.error else facts.parsed.tree.body:
        match statement:
            case ast.Expr(ast.Name(name)) | ast.Expr(ast.Call(ast.Name("print"), [ast.Name(name)])):
                names.append(name)
            case _:
                return []
    return names
