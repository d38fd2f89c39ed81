"""Works out the type of a parameter's default from its source, and its value if that is constant.

No notebook code runs here. What is not certain is `UNKNOWN`, and is then left to the kernel.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from kale_ext.analysis.dataflow.bindings import BUILTINS
from kale_ext.analysis.dataflow.state import AbstractState
from kale_ext.analysis.parameter_conversion import NOT_A_VALUE
from kale_ext.analysis.parameter_types import TEXT_TYPES, TYPES, UNKNOWN
from kale_ext.masking.names import is_secret

_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    **{kind.path: type(kind.example) for kind in TEXT_TYPES.values()},
    **{
        f"{kind.path}.fromisoformat": kind.example.fromisoformat
        for kind in TEXT_TYPES.values()
        if hasattr(kind.example, "fromisoformat")
    },
}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
}
_RESULTS = {
    path: kind
    for kind, paths in {
        "bool": "builtins.bool",
        "int": "builtins.int builtins.len",
        "float": "builtins.float",
        "str": "builtins.str os.getcwd str.lower str.upper str.strip str.format str.replace str.join "
        "date.isoformat date.strftime datetime.isoformat datetime.strftime",
        "date": "datetime.date datetime.date.today datetime.date.fromisoformat date.replace",
        "datetime": "datetime.datetime datetime.datetime.now datetime.datetime.today "
        "datetime.datetime.utcnow datetime.datetime.fromisoformat datetime.datetime.strptime",
        "time": "datetime.time",
        "timedelta": "datetime.timedelta",
        "Path": "pathlib.Path pathlib.Path.home pathlib.Path.cwd Path.resolve Path.expanduser Path.absolute "
        "Path.joinpath Path.with_suffix",
        "Decimal": "decimal.Decimal",
    }.items()
    for path in paths.split()
}
"""The type that a call gives: by the function's dotted path, or by "TYPE.METHOD" for a value's method."""
_ENVIRONMENT_LOOKUPS = ("os.getenv", "os.environ.get")


class NotConstantError(ValueError):
    """The value of an expression is known only when the notebook runs."""


class Defaults:
    """Reads expressions as they stand at one place in the notebook, with its imports and aliases."""

    def __init__(self, state: AbstractState, types: Mapping[str, str]) -> None:
        """`types` has the type of each name that is still bound to a parameter's value."""
        self._state = state
        self._types = types

    def constant(self, node: ast.expr) -> Any:
        """The value of a literal, of arithmetic on numbers, or of a call such as `date(2025, 1, 1)`."""
        with suppress(*NOT_A_VALUE):
            match node:
                case ast.Call(function, arguments, keywords) if self.path(function) in _CONSTRUCTORS:
                    named = {each.arg or "": self.constant(each.value) for each in keywords}
                    return _CONSTRUCTORS[self.path(function)](*map(self.constant, arguments), **named)
                case ast.BinOp(left, sign, right):
                    operands = self.constant(left), self.constant(right)
                    if all(type(each) in (int, float) for each in operands):
                        return _ARITHMETIC[type(sign)](*operands)
                case _:
                    return ast.literal_eval(node)
        raise NotConstantError

    def type_of(self, node: ast.expr) -> str:
        """The name of an expression's type. A variable of the environment is "str", set or not."""
        match node:
            case ast.Constant(value) if type(value) in (bool, int, float, str):
                return type(value).__name__
            case ast.JoinedStr():
                return "str"
            case ast.Name(name):
                return self._types.get(name, UNKNOWN)
            case ast.UnaryOp(ast.Not()):
                return "bool"
            case ast.UnaryOp(ast.USub(), operand) if self.type_of(operand) in ("int", "float"):
                return self.type_of(operand)
            case ast.Compare(left) if self.type_of(left) == "str":
                return "bool"
            case ast.BinOp(left, sign, right):
                return _combined(self.type_of(left), sign, self.type_of(right))
            case ast.IfExp(_, first, second) | ast.BoolOp(_, [first, second]):
                kind = self.type_of(first)
                return kind if kind == self.type_of(second) else UNKNOWN
            case ast.Subscript(mapping) if self.path(mapping) == "os.environ":
                return "str"
            case ast.Call(function) if self.path(function) in _ENVIRONMENT_LOOKUPS:
                fallback = _fallback(node)
                return "str" if fallback is None or self.type_of(fallback) == "str" else UNKNOWN
            case ast.Call(ast.Attribute(receiver, method)) if (kind := self.type_of(receiver)) != UNKNOWN:
                is_day = (kind, method) == ("datetime", "date")
                return "date" if is_day else _RESULTS.get(f"{kind}.{method}", UNKNOWN)
            case ast.Call(function):
                return _RESULTS.get(self.path(function), UNKNOWN)
        return UNKNOWN

    def is_pure(self, node: ast.expr) -> bool:
        """Whether all that an expression calls is in this module's tables, and so only gives a value."""
        calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
        return all(self.type_of(each) != UNKNOWN for each in calls)

    def may_be_none(self, node: ast.expr) -> bool:
        """Whether an expression looks up a variable of the environment, and has no fallback."""
        is_lookup = isinstance(node, ast.Call) and self.path(node.func) in _ENVIRONMENT_LOOKUPS
        return isinstance(node, ast.Call) and is_lookup and _fallback(node) is None

    def secret_variable(self, node: ast.expr) -> str:
        """The first variable of the environment with a secret name that an expression looks up."""
        for inner in ast.walk(node):
            match inner:
                case ast.Subscript(source, ast.Constant(str(name))) | ast.Call(
                    source, [ast.Constant(str(name)), *_]
                ):
                    if self.path(source) in ("os.environ", *_ENVIRONMENT_LOOKUPS) and is_secret(name):
                        return name
        return ""

    def annotated(self, node: ast.expr | None) -> str:
        """The type that an annotation names, apart from None."""
        match node:
            case ast.Constant(str(text)):
                with suppress(*NOT_A_VALUE):
                    return self.annotated(ast.parse(text, mode="eval").body)
            case ast.BinOp(left, ast.BitOr(), ast.Constant(None)) | ast.BinOp(
                ast.Constant(None), ast.BitOr(), left
            ):
                return self.annotated(left)
            case ast.Subscript(outer, inner) if self.path(outer) == "typing.Optional":
                return self.annotated(inner)
            case ast.Subscript(outer, inner) if self.path(outer) in ("builtins.list", "typing.List"):
                kind = f"list[{self.annotated(inner)}]"
                return kind if kind in TYPES else "list"
            case ast.Name() | ast.Attribute() if path := self.path(node):
                return next((name for name, kind in TYPES.items() if kind.path == path), UNKNOWN)
        return UNKNOWN

    def path(self, node: ast.expr) -> str:
        """The dotted path of the library object that an expression certainly names, or ""."""
        state, names = self._state, self._state.names
        if isinstance(node, ast.Attribute):
            base = self.path(node.value)
            return base and f"{base}.{node.attr}"
        if not isinstance(node, ast.Name):
            return ""
        binding = names.bindings.get(node.id)
        since = binding.owner.position if binding else -1
        if any(binder.position >= since for binder, _ in names.wildcard_binders):
            return ""
        if binding is None:
            return f"builtins.{node.id}" if node.id in BUILTINS and not state.has_unseen_names else ""
        if len(binding.value) != 1 or binding.value[0].kind != "library" or binding.earlier:
            return ""
        path = binding.value[0].text
        return "" if state.is_own(path) or path.partition(".")[0] in state.side_effects.patched else path


def _fallback(lookup: ast.Call) -> ast.expr | None:
    """What `os.getenv` gives for a variable that is not set, unless that is None."""
    given = [*lookup.args[1:], *(each.value for each in lookup.keywords if each.arg != "key")]
    return next((each for each in given if not (isinstance(each, ast.Constant) and each.value is None)), None)


def _combined(left: str, sign: ast.operator, right: str) -> str:
    """The type of `left SIGN right`."""
    if {left, right} <= {"int", "float"} and type(sign) in _ARITHMETIC:
        return "float" if "float" in (left, right) or isinstance(sign, ast.Div) else "int"
    match left, sign, right:
        case ("date" | "datetime" | "timedelta", ast.Add() | ast.Sub(), "timedelta") | (
            "str",
            ast.Add(),
            "str",
        ):
            return left
        case "Path", ast.Div(), "str" | "Path":
            return "Path"
    return UNKNOWN
