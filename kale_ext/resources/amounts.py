"""Reads what was written for one resource: a quantity, an expression or a text."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from kale_ext.resources.expressions import INPUT_SIZES, Expression
from kale_ext.resources.names import CPU, kind_of, resource_of, unit_in
from kale_ext.resources.quantities import EXAMPLES, AmountError, is_number, read_quantity

MEGABYTE = 10**6
_MAX_CHARACTERS = 300
_MAX_AMOUNT = 10**24
_WORD = re.compile(r"(?!(attempt|threads|input)\b)[A-Za-z/][\w./:@-]*")
_QUOTED = re.compile(r"""(['"])(.+)\1""")


@dataclass(frozen=True, slots=True)
class Amount:
    """One resource with what was written for it, as in `limit:memory:2Gi*attempt`."""

    resource: str
    written: str
    given: float | str | Expression
    """The parsed form: a number of cores, bytes or seconds; a text, such as a folder; or an expression."""
    unit: int = 1
    """What the expression counts in, such as 10**6 for megabytes."""

    @property
    def variables(self) -> set[str]:
        """The variables that the expression uses. Empty for a constant."""
        return self.given.variables if isinstance(self.given, Expression) else set()

    @property
    def follows_input(self) -> bool:
        """Whether the amount depends on the size of the step's input."""
        return not self.variables.isdisjoint(INPUT_SIZES)

    def value(self, input_bytes: int = 0, attempt: int = 1, threads: int = 1) -> float | str:
        """The amount in these circumstances. Raises AmountError if the expression has no value in them."""
        if not isinstance(self.given, Expression):
            return self.given
        sizes = {name: input_bytes / size for name, size in INPUT_SIZES.items()}
        value = self.given.value(sizes | {"attempt": attempt, "threads": threads})
        # The last digits of a float are dropped, as they would round 2Gi*attempt up by a byte.
        return _rounded(self.resource, Decimal(f"{value * self.unit:.15g}"))


@lru_cache(maxsize=1024)
def read_amount(name: str, text: str, on_command_line: bool = False) -> Amount:
    """Parse the text that was written for the resource `name`, in any of its spellings.

    Raises AmountError, also for an expression that could never give an amount. With `on_command_line`, a
    small size without a unit means megabytes.
    """
    text = text.strip()
    resource = resource_of(name)
    kind = kind_of(resource)
    unit = unit_in(name)
    if not text or not text.isprintable():
        raise AmountError(f"is not an amount such as {EXAMPLES[kind]}", has_examples=True)
    quoted = _QUOTED.fullmatch(text)
    if kind == "text" or (kind == "count" and (quoted or _WORD.fullmatch(text))):
        return Amount(resource, text, quoted[2] if quoted else text)
    if len(text) > _MAX_CHARACTERS:
        raise AmountError(f"is longer than {_MAX_CHARACTERS} characters")
    if (quantity := read_quantity(text, kind)) is not None:
        if kind == "devices" and quantity != quantity.to_integral_value():
            raise AmountError("is not a whole number")
        if kind == "size" and is_number(text):
            # Kubernetes means bytes, and nobody who types memory=4000 does.
            quantity *= unit or (MEGABYTE if on_command_line and quantity < MEGABYTE else 1)
        return Amount(resource, text, _rounded(resource, quantity))
    if _WORD.fullmatch(text) and text.isalpha():
        raise AmountError(f"is not an amount such as {EXAMPLES[kind]}", has_examples=True)
    unit = unit or (MEGABYTE if kind == "size" else 1)
    amount = Amount(resource, text, Expression(text, kind, unit), unit)
    if resource == CPU and "threads" in amount.variables:
        raise AmountError("uses 'threads', which itself follows from the cpu limit")
    _check_can_be_evaluated(amount)
    return amount


def _check_can_be_evaluated(amount: Amount) -> None:
    """Raise AmountError if the expression has no value for a large, a huge or an empty input."""
    for input_bytes, threads in ((10**9, 1), (10**13, 256)):
        with suppress(AmountError):
            amount.value(input_bytes, 1, threads)
            return
    amount.value()


def _rounded(resource: str, amount: Decimal) -> float:
    """Round up to whole bytes and devices, and to thousandths of all else."""
    if amount.is_nan() or amount > _MAX_AMOUNT:
        raise AmountError("is too large")
    if amount < 0:
        raise AmountError("is negative")
    if kind_of(resource) in ("size", "devices") or amount == int(amount):
        return math.ceil(amount)
    return math.ceil(amount * 1000) / 1000
