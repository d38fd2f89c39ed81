"""Finds the variables of which code reads only some items or attributes, as `CONFIG["rate"]` does.

Such code does not depend on the rest, so an edit to a plot's title in `CONFIG` leaves a fit reusable.
"""

import ast
import functools
from collections import defaultdict
from types import CodeType, SimpleNamespace
from typing import Any, NamedTuple

from kale_ext.util.bytecode import instructions_of
from kale_ext.worker.serialization.instances import attributes_of

_NAMING = frozenset(
    {"LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_FROM_DICT_OR_GLOBALS"}
)


class Selection(NamedTuple):
    """An item with a constant key, or an attribute."""

    key: str
    is_item: bool

    def label(self, name: str) -> str:
        return f"{name}[{self.key!r}]" if self.is_item else f"{name}.{self.key}"

    def of(self, value: Any) -> tuple[object, ...] | None:
        """What is selected, or nothing if it is absent. None if selecting it may look at more."""
        kind: Any = type(value)
        if self.is_item:
            return None if kind is not dict else (value[self.key],) if self.key in value else ()
        if kind is type:
            found = vars(value).get(self.key, self)
            is_plain = (
                found is not self and not hasattr(type(found), "__get__") and not hasattr(type, self.key)
            )
            return (found,) if is_plain else None
        is_plain = kind is SimpleNamespace or kind.__getattribute__ is object.__getattribute__
        in_class = (vars(base)[self.key] for base in kind.__mro__ if self.key in vars(base))
        if is_plain and not any(hasattr(type(each), "__get__") for each in in_class):
            attributes = attributes_of(value)
            return (attributes[self.key],) if self.key in attributes else None
        return None


Selections = dict[str, list[Selection]]
"""For each variable that code uses in no other way, what it selects."""


def selections_in_syntax(node: ast.AST) -> Selections:
    found: defaultdict[str, set[Selection]] = defaultdict(set)
    selecting = set()
    for each in ast.walk(node):
        match each:
            case ast.Subscript(ast.Name() as name, ast.Constant(str(key)), ast.Load()) | ast.Call(
                ast.Attribute(ast.Name() as name, "get"), [ast.Constant(str(key)), *_]
            ):
                found[name.id].add(Selection(key, is_item=True))
                selecting.add(name)
            case ast.Attribute(ast.Name() as name, key, ast.Load()) if name not in selecting:
                found[name.id].add(Selection(key, is_item=False))
                selecting.add(name)
    others = {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and each not in selecting}
    return {name: sorted(selected) for name, selected in found.items() if name not in others}


@functools.cache
def selections_in_code(code: CodeType) -> Selections:
    """The same for the globals of a function."""
    found: defaultdict[str, set[Selection | None]] = defaultdict(set)
    pending = [code]
    for inner in pending:
        pending += (constant for constant in inner.co_consts if type(constant) is CodeType)
        instructions = instructions_of(inner)
        for index, each in enumerate(instructions):
            if each.opname in _NAMING:
                following = [(one.opname, one.argval) for one in instructions[index + 1 : index + 3]]
                found[each.argval].add(_selection_by(following) if each.opname == "LOAD_GLOBAL" else None)
    return {name: sorted(filter(None, selected)) for name, selected in found.items() if None not in selected}


def _selection_by(instructions: list[tuple[str, object]]) -> Selection | None:
    match instructions:
        case [("LOAD_CONST", str(key)), ("BINARY_SUBSCR", _)]:
            return Selection(key, is_item=True)
        case [("LOAD_ATTR", str(key)), *_]:
            return Selection(key, is_item=False)
    return None
