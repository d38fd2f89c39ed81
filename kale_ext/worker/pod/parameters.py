"""Turns the values that Kubeflow hands to a task back into the Python values that were meant."""

import ast
import json
from collections.abc import Iterable, Mapping
from typing import Any

from kale_ext.masking.names import HIDDEN
from kale_ext.model.errors import UsageError
from kale_ext.model.pod import LITERAL_PREFIX, MAX_EXACT_INT, PodParameter

_TYPES: dict[str, type] = {kind.__name__: kind for kind in (bool, int, float, str, list, tuple, dict)}
_NOT_A_LITERAL = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError)


class _NamedFloats(ast.NodeTransformer):
    """Turns the names `nan` and `inf`, which `repr` writes and which are not literals, into constants."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(float(node.id)) if node.id in ("nan", "inf") else node


def literals_of(inputs: Iterable[PodParameter], given: Mapping[str, Any]) -> dict[str, str]:
    """The given parameters as Python literals.

    One that is left at its default keeps the notebook's own line.
    """
    return {
        each.name: ast.unparse(_parse(repr(_value(each, given[each.name]))))
        for each in inputs
        if each.name in given and given[each.name] != each.default
    }


def _parse(text: str) -> ast.Expression:
    tree: ast.Expression = _NamedFloats().visit(ast.parse(text.strip(), mode="eval"))
    return tree


def _value(parameter: PodParameter, sent: Any) -> Any:
    """The value that was sent, in the parameter's type. Raises UsageError if it does not fit."""
    if sent == HIDDEN:  # As when a run is copied from what `status` shows
        raise UsageError(f"The parameter '{parameter.name}' is {HIDDEN}. Give the run its real value.")
    value = _read(sent, parameter) if parameter.as_text else sent
    if not parameter.as_text and isinstance(sent, str) and sent.startswith(LITERAL_PREFIX):
        value = _read(sent.removeprefix(LITERAL_PREFIX), parameter)
    wanted = _TYPES.get(parameter.type)
    if wanted is None or (value is None and parameter.optional):
        return value
    is_whole = wanted is int and type(value) is float and value.is_integer()
    if is_whole or (wanted, type(value)) in ((float, int), (list, tuple), (tuple, list)):
        value = wanted(value)
    if type(value) is not wanted:
        shown = "the value given" if parameter.may_be_secret else repr(sent)
        raise UsageError(f"The parameter '{parameter.name}' is of type {parameter.type}, and {shown} is not.")
    if type(value) is int and not parameter.as_text and abs(value) > MAX_EXACT_INT:
        raise UsageError(
            f"The parameter '{parameter.name}' may have lost digits, as Kubeflow carries numbers as doubles. "
            "Make that value its default in the notebook, and compile again."
        )
    return value


def _read(text: str, parameter: PodParameter) -> Any:
    """The value of a parameter that travels as text: JSON, a Python literal, or else the text itself."""
    for reader in (json.loads, lambda text: ast.literal_eval(_parse(text))):
        try:
            value = reader(text)
        except _NOT_A_LITERAL:
            continue
        # For a string, quotes are optional, and 007 is text.
        if parameter.type != "str" or isinstance(value, str) or (value is None and parameter.optional):
            return value
    return text
