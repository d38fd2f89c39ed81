"""Arithmetic for an amount, such as max(2*input.size_mb, 1000). The text is parsed, never executed."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from kale_ext.model.diagnostic import nearest
from kale_ext.resources.names import Kind
from kale_ext.resources.quantities import EXAMPLES, NUMBER, AmountError, is_number, read_quantity

INPUT_SIZES = {"input.size_mb": 10**6, "input.size_gb": 10**9}
"""The variables for the size of a step's input, each with the bytes that it counts in."""
VARIABLES = (*INPUT_SIZES, "attempt", "threads")

_MAX_DEPTH = 24
_OPERATORS: dict[type[ast.AST], Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,  # On floats, so that a tower of powers overflows at once.
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_VARIADIC_FUNCTIONS: dict[str, Any] = {"min": min, "max": max}
_UNARY_FUNCTIONS: dict[str, Any] = {"ceil": math.ceil, "floor": math.floor, "round": round, "int": int}
_QUANTITY = re.compile(rf"(?<![\w.]){NUMBER}(?: *[a-zA-Z]+(?: *{NUMBER} *[a-zA-Z]+)*)?")
_FOREIGN_CHARACTER = re.compile(r"[^\w .,+*/%()-]", re.ASCII)

_Formula = Callable[[Mapping[str, float]], float]


class Expression:
    """A parsed expression. Making one raises AmountError if the text is more than arithmetic.

    The expression counts in `unit`s of cores, bytes or seconds, and quantities in it are converted to those:
    with a unit of 10**6, "1GB + 500" is 1500.
    """

    def __init__(self, text: str, kind: Kind, unit: int) -> None:
        self.variables: set[str] = set()
        if foreign := _FOREIGN_CHARACTER.search(text):
            hint = " (a power is written **)" if foreign[0] == "^" else ""
            raise AmountError(f"holds {foreign[0]!r}, which no amount or expression does{hint}")
        malformed = AmountError(
            f"is not an amount such as {EXAMPLES[kind]}, nor an expression", has_examples=True
        )

        def as_number(found: re.Match[str]) -> str:
            quantity = read_quantity(found[0], kind)
            if quantity is None:
                raise malformed
            in_units = quantity if is_number(found[0]) else quantity / unit
            return f" {in_units:e} "

        try:
            tree = ast.parse(_QUANTITY.sub(as_number, text).strip(), mode="eval")
        except (SyntaxError, MemoryError, RecursionError):
            raise malformed from None
        self._formula = self._compile(tree.body, 1)

    def value(self, variables: Mapping[str, float]) -> float:
        """Evaluate the expression. Raises AmountError if it has no value."""
        try:
            return self._formula(variables)
        except ZeroDivisionError:
            raise AmountError("divides by zero") from None
        except OverflowError:
            raise AmountError("is too large") from None
        except ValueError:
            raise AmountError("has no value") from None

    def _compile(self, node: ast.expr, depth: int) -> _Formula:
        """Turn a node into a function of the variables, and note which variables it uses."""
        if depth > _MAX_DEPTH:
            raise AmountError(f"is nested more than {_MAX_DEPTH} deep")
        match node:
            case ast.Constant(float(number)):
                return lambda _: number
            case ast.Name() | ast.Attribute(ast.Name()):
                name = ast.unparse(node)
                if name not in VARIABLES:
                    raise _unknown_name(name, VARIABLES)
                self.variables.add(name)
                return lambda variables: variables[name]
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                function, operands = _OPERATORS[type(op)], [left, right]
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                function, operands = _OPERATORS[type(sign)], [operand]
            case ast.Call(ast.Name(called), operands, []):
                function = _function(called, len(operands))
            case _:
                raise AmountError("is more than arithmetic on numbers, variables and functions such as max")
        formulas = [self._compile(operand, depth + 1) for operand in operands]
        return lambda variables: float(function(*(formula(variables) for formula in formulas)))


def _function(name: str, arguments: int) -> Callable[..., float]:
    known: dict[str, Callable[..., float]] = _VARIADIC_FUNCTIONS | _UNARY_FUNCTIONS
    if name not in known:
        raise _unknown_name(name, tuple(known))
    if name in _VARIADIC_FUNCTIONS and arguments < 2:
        raise AmountError(f"must give {name}() two numbers or more")
    if name in _UNARY_FUNCTIONS and arguments != 1:
        raise AmountError(f"must give {name}() one number")
    return known[name]


def _unknown_name(name: str, known: tuple[str, ...]) -> AmountError:
    meant = nearest(name, known)
    hint = f" (did you mean '{meant}'?)" if meant else ""
    return AmountError(f"uses '{name}', which is none of {', '.join(known)}{hint}")
