"""Takes the values out of papermill's `injected-parameters` cell, so that they become a run's parameters.

A run stores its notebook's code as it is. A parameter that is a secret is stored only as a digest.
"""

import ast
import math
from contextlib import suppress
from typing import Any

_NOT_A_LITERAL = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError)
_TYPES = (bool, int, float, str, list, tuple, dict, type(None))
_SPECIAL_FLOATS = {"float('nan')": math.nan, "float('inf')": math.inf, "float('-inf')": -math.inf}


def split_values(source: str) -> tuple[str, dict[str, Any]] | None:
    """The cell's code with an empty value of the same type for each name, and the names' real values.

    None if the cell does more than give literals to names.
    """
    values: dict[str, Any] = {}
    with suppress(*_NOT_A_LITERAL):
        for statement in ast.parse(source).body:
            match statement:
                case ast.Assign([ast.Name(name)], expression):
                    values[name] = ast.literal_eval(_SpecialFloats().visit(expression))
                case _:
                    return None
        if all(type(value) in _TYPES for value in values.values()):
            lines = [f"{name} = {type(value)()!r}" for name, value in values.items()]
            return "\n".join(lines) if lines else source, values
    return None


class _SpecialFloats(ast.NodeTransformer):
    """Replaces the calls by which papermill writes the floats that have no literal."""

    def visit_Call(self, node: ast.Call) -> ast.expr:
        value = _SPECIAL_FLOATS.get(ast.unparse(node))
        return node if value is None else ast.Constant(value)
