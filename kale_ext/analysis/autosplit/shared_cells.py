"""Decides which untagged cells look like imports, functions or parameters."""

import ast
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from kale_ext.analysis.autosplit.setup_code import Kind, kind_of, kind_of_calling
from kale_ext.analysis.checks import names_bound_by
from kale_ext.analysis.dataflow.bindings import BUILTINS
from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.analysis.parameters import declared_by
from kale_ext.libraries.magics import SETTING_MAGICS
from kale_ext.model.document import SHARED_ROLES, Cell, Role
from kale_ext.model.plan import Parameter

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MAX_LITERAL = 200
"""The most characters of a literal that is proposed as a parameter. A longer one is data."""


def propose_roles(cells: Sequence[Cell], free: set[str]) -> dict[str, Role]:
    """A role for each cell whose id is in `free`."""
    above = _CodeAbove(Counter(name for cell in cells for name in names_bound_by(cell.source)))
    roles: dict[str, Role] = {}
    for cell in cells:
        if cell.id in free:
            roles[cell.id] = _role_of(cell, above)
        above.add(cell, roles.get(cell.id, cell.role))
    return roles


@dataclass(slots=True)
class _CodeAbove:
    """What the cells above have bound."""

    binders: Counter[str]
    """For each name, how many cells of the whole notebook bind it."""
    shared: set[str] = field(default_factory=lambda: set(BUILTINS))
    """The names that shared cells were the last to bind."""
    functions: dict[str, Kind] = field(default_factory=dict)
    """What calling each function does, of those that untagged cells define."""
    has_data: bool = False
    """Whether a step has bound a variable. Until then, the notebook is still being set up."""

    def add(self, cell: Cell, role: Role) -> None:
        names = names_bound_by(cell.source)
        if role in SHARED_ROLES:
            self.shared |= names
        else:
            self.shared -= names
            self.has_data |= any(name[:1].isalpha() for name in names)


def _role_of(cell: Cell, above: _CodeAbove) -> Role:
    """The role that a cell's statements suggest. The functions that it defines are added to `above`."""
    known = above.shared | names_bound_by(cell.source)
    kinds: Counter[str] = Counter()
    for statement in lower_cell(cell.source).nodes:
        if _is_import(statement):
            kinds["imports"] += 1
        elif isinstance(statement, _DEFINITIONS):
            if above.has_data and not _read_at_definition(statement) <= known:
                return "step"
            if isinstance(statement, ast.FunctionDef):
                above.functions[statement.name] = kind_of_calling(statement, above.functions)
            kinds["functions"] += 1
        elif declared := declared_by(statement, ""):
            kinds["parameters" if all(_is_for_tuning(each, above) for each in declared) else "literals"] += 1
        elif not _is_text(statement):
            kind = kind_of(statement, above.functions)
            if kind == "work" or (above.has_data and not _names_in(statement) <= known):
                return "step"
            kinds[kind] += 1
    # Every literal of a parameters cell is a parameter, so most must deserve it.
    has_parameters = kinds["parameters"] > kinds["literals"]
    if above.has_data and (kinds["literals"] or (not has_parameters and kinds["setup"] + kinds["quick"])):
        return "step"
    if has_parameters:
        return "parameters"
    if kinds["imports"] and (kinds["setup"] or not kinds["functions"]):
        return "imports"
    return "functions" if kinds["functions"] else "imports" if kinds["setup"] else "step"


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


def _is_for_tuning(parameter: Parameter, above: _CodeAbove) -> bool:
    """Whether a literal is a value to tune, rather than data or a variable's first value."""
    is_setting = parameter.type not in ("list", "tuple", "dict") or (
        bool(parameter.default) and (parameter.name.isupper() or not above.has_data)
    )
    return is_setting and above.binders[parameter.name] == 1 and len(repr(parameter.default)) <= _MAX_LITERAL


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
