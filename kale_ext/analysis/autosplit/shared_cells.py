"""Decides which untagged cells look like imports, functions or parameters."""

import ast
import re
from collections import Counter
from collections.abc import Sequence

from kale_ext.analysis.checks import names_bound_by
from kale_ext.analysis.dataflow.bindings import BUILTINS
from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.analysis.parameters import declared_by
from kale_ext.libraries.magics import SETTING_MAGICS
from kale_ext.model.document import SHARED_ROLES, Cell, Role

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SETS_UP = re.compile(
    r"\b(seed|manual_seed|set_seed|filterwarnings|simplefilter|set_option|set_printoptions|set_config|basicConfig"
    r"|style\.use|matplotlib\.use|sns\.set\w*|seaborn\.set\w*|plt\.rc|path\.(append|insert)|rcParams\.update)\("
    r"|^\S*\b(rcParams|environ)\[|^\w+\.options\."
)


def propose_roles(cells: Sequence[Cell], free: set[str]) -> dict[str, Role]:
    """A role for each cell whose id is in `free`."""
    binders = Counter(name for cell in cells for name in names_bound_by(cell.source))
    roles: dict[str, Role] = {}
    shared = set(BUILTINS)
    after_step = False
    for cell in cells:
        role = _role_of(cell, shared, binders, after_step) if cell.id in free else cell.role
        if role in SHARED_ROLES:
            shared |= names_bound_by(cell.source)
        else:
            shared -= names_bound_by(cell.source)
            after_step = True
        if cell.id in free:
            roles[cell.id] = role
    return roles


def _role_of(cell: Cell, shared: set[str], binders: Counter[str], after_step: bool) -> Role:
    """The role that a cell's statements suggest.

    `shared` are the names that the shared cells above bind, and `binders` counts the cells that bind each
    name.
    """
    cell_ir = lower_cell(cell.source)
    if cell_ir.error:
        return "step"
    known = shared | names_bound_by(cell.source)
    kinds = set()
    for statement in cell_ir.parsed.tree.body:
        if _is_import(statement):
            kinds.add("imports")
        elif isinstance(statement, _DEFINITIONS) and _read_at_definition(statement) <= known:
            kinds.add("functions")
        elif _is_constant(statement, binders, after_step):
            kinds.add("parameters")
        elif not after_step and _SETS_UP.search(ast.unparse(statement)) and _names_in(statement) <= known:
            kinds.add("imports")
        elif not (_is_text(statement) or ("parameters" in kinds and _is_formula(statement, known))):
            return "step"
    ranked: tuple[Role, ...] = ("parameters", "functions", "imports")
    return next((role for role in ranked if role in kinds), "step")


def _is_import(statement: ast.stmt) -> bool:
    match statement:
        case ast.Import() | ast.ImportFrom():
            return True
        case ast.Expr(ast.Call(ast.Attribute(attr="run_line_magic"), [ast.Constant(magic), _])):
            return magic in SETTING_MAGICS
        case ast.Try(body):
            return all(map(_is_import, body))
    return False


def _is_text(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _is_constant(statement: ast.stmt, binders: Counter[str], after_step: bool) -> bool:
    """Whether a statement sets a value to tune, rather than data or a variable's first value."""
    declared = declared_by(statement, "")
    for parameter in declared:
        is_collection = parameter.type in ("list", "tuple", "dict")
        is_setting = not is_collection or (
            bool(parameter.default) and (parameter.name.isupper() or not after_step)
        )
        if binders[parameter.name] > 1 or not is_setting or len(repr(parameter.default)) > 200:
            return False
    return bool(declared)


def _is_formula(statement: ast.stmt, known: set[str]) -> bool:
    """Whether a statement computes a value from `known` names, with operators or an f-string and no call."""
    if not isinstance(statement, ast.Assign) or not isinstance(statement.value, ast.BinOp | ast.JoinedStr):
        return False
    return _names_in(statement) <= known and not any(
        isinstance(node, ast.Call) for node in ast.walk(statement)
    )


def _names_in(node: ast.AST) -> set[str]:
    return {
        found.id
        for found in ast.walk(node)
        if isinstance(found, ast.Name) and isinstance(found.ctx, ast.Load)
    }


def _read_at_definition(node: ast.AST) -> set[str]:
    """The names that a definition reads when it is made, as opposed to when it is called."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return {name for child in (node.args, *node.decorator_list) for name in _names_in(child)}
    if isinstance(node, ast.ClassDef):
        members = {member.name for member in node.body if isinstance(member, _DEFINITIONS)}
        return {name for child in ast.iter_child_nodes(node) for name in _read_at_definition(child)} - members
    return _names_in(node)
