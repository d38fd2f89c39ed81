"""Finds the libraries whose own timings, such as scikit-learn's `fit_time`, reach a result of the notebook.

They do if the notebook names them, or writes out a whole table that has them:

    pd.DataFrame(search.cv_results_).to_csv("search.csv")
"""

import ast
import re
from collections.abc import Sequence

from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.libraries.nondeterminism import TIMED_TABLES, TIMINGS

_WRITER = re.compile(
    r"(?i).*(save|dump|write|export|upload|log_).*"
    r"|to_(csv|parquet|excel|json|pickle|feather|sql|hdf|html|latex|markdown)"
)


def timed_modules(sources: Sequence[str]) -> tuple[str, ...]:
    """The modules whose readings of the clock count as kept in a notebook with this code."""
    text = "\n".join(sources)
    found = {module for module, pattern in TIMINGS.items() if re.search(pattern, text)}
    for module, tables in TIMED_TABLES.items():
        if module not in found and any(name in text for name in tables):
            statements = (each for source in sources for each in lower_cell(source).nodes)
            if _is_written([node for each in statements for node in ast.walk(each)], set(tables)):
                found.add(module)
    return tuple(sorted(found))


def _is_written(nodes: list[ast.AST], names: set[str]) -> bool:
    """Whether a value with one of these names may be written out. `names` gains those that get the value."""
    size = 0
    while size != (size := len(names)):
        for node in nodes:
            match node:
                case ast.Call(function) if _writes(node) and _holds(node, names):
                    return True
                case ast.Call(ast.Attribute(holder, "append" | "extend" | "update" | "insert")):
                    names |= _variables_in(holder) if _holds(node, names) else set()
                case ast.Call(ast.Name(function), arguments) if any(
                    _holds(each, names) for each in arguments
                ):
                    called = (each for each in nodes if isinstance(each, ast.FunctionDef))
                    names |= {a.arg for each in called if each.name == function for a in each.args.args}
                case ast.Assign(targets, value) if _holds(value, names):
                    names.update(*map(_variables_in, targets))
                case (
                    ast.AugAssign(target, _, value)
                    | ast.AnnAssign(target, _, ast.expr() as value)
                    | ast.For(target, value)
                ) if _holds(value, names):
                    names |= _variables_in(target)
                case ast.FunctionDef(name):
                    results = (each for each in ast.walk(node) if isinstance(each, ast.Return))
                    names |= {name} if any(_holds(each, names) for each in results) else set()
                case ast.alias(name, str(other)) if name in names:
                    names.add(other)
    return False


def _writes(call: ast.Call) -> bool:
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
    return bool(_WRITER.fullmatch(str(name))) or any(each.arg == "file" for each in call.keywords)


def _holds(expression: ast.AST, names: set[str]) -> bool:
    """Whether an expression uses one of the names, other than to pick columns by their names."""
    pending = [expression]
    while pending:
        node = pending.pop()
        if (getattr(node, "id", None) or getattr(node, "attr", None)) in names:
            return True
        if not _picks_columns(node):
            pending += ast.iter_child_nodes(node)
    return False


def _picks_columns(node: ast.AST) -> bool:
    if not isinstance(node, ast.Subscript):
        return False
    keys = node.slice.elts if isinstance(node.slice, ast.List) else [node.slice]
    texts = [key.values[0] if isinstance(key, ast.JoinedStr) and key.values else key for key in keys]
    return all(re.search("test_|train_|param", str(getattr(each, "value", ""))) for each in texts)


def _variables_in(target: ast.expr) -> set[str]:
    """The variables that an assignment to this target binds or changes."""
    while isinstance(target, ast.Subscript | ast.Attribute | ast.Starred):
        target = target.value
    if isinstance(target, ast.Tuple | ast.List):
        return set[str]().union(*map(_variables_in, target.elts))
    return {target.id} if isinstance(target, ast.Name) else set()
