"""Reads and writes sizes, times and counts as people write them."""

import re
from decimal import Decimal

from kale_ext.model.errors import UsageError
from kale_ext.resources.names import Kind, kind_of
from kale_ext.util.byte_size import format_size

# Possessive, so that the "e" of 1e9 is never taken for exabytes.
NUMBER = r"(?:[0-9]++(?:_[0-9]++)*+\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]{1,3}+)?+"
EXAMPLES: dict[Kind, str] = {
    "cores": "2, 0.5 or 500m",
    "size": "512Mi, 500MB or 4G",
    "time": "90s, 1h30m or 1:30:00",
    "devices": "1 or 2",
    "count": "1 or 2",
    "text": "/scratch",
}
"""Well-formed amounts of each kind, for messages."""

_TERM = re.compile(rf"({NUMBER}) *([a-zA-Z]*) *")
_CLOCK = re.compile(r"(?:([0-9]+)-(?=.*:.*:))?([0-9]+)(?::([0-5][0-9]))?:([0-5][0-9])")
_SIZES = dict.fromkeys(("b", "byte", "bytes"), Decimal(1)) | {
    f"{prefix}{binary}{ending}": Decimal(1024 if binary else 1000) ** power
    for power, prefix in enumerate("kmgtpe", 1)
    for binary in ("", "i")
    for ending in ("", "b")
}
_TIMES = {
    unit: Decimal(seconds)
    for units, seconds in {
        "ms": "0.001",
        "s sec secs second seconds": "1",
        "m min mins minute minutes": "60",
        "h hr hrs hour hours": "3600",
        "d day days": "86400",
        "w week weeks": "604800",
    }.items()
    for unit in units.split()
}
_UNITS: dict[Kind, dict[str, Decimal]] = {
    "cores": {"m": Decimal("0.001")} | dict.fromkeys(("core", "cores", "cpu", "cpus"), Decimal(1)),
    "size": _SIZES,
    "time": _TIMES,
    "count": _SIZES,  # As for gpu_memory:8Gi
}


class AmountError(UsageError):
    """An amount cannot be used. The message continues a sentence whose subject is the amount."""

    def __init__(self, message: str, *, has_examples: bool = False) -> None:
        super().__init__(message)
        self.has_examples = has_examples
        """Whether the message shows well-formed amounts, so that a remedy need not."""


def is_number(text: str) -> bool:
    """Whether the text is a number without a sign or a unit."""
    return re.fullmatch(NUMBER, text) is not None


def read_quantity(text: str, kind: Kind) -> Decimal | None:
    """Parse a quantity into cores, bytes or seconds, which a bare number means too.

    Returns None if the text is no quantity of this kind.
    """
    if is_number(text):
        return Decimal(text)
    clock = _CLOCK.fullmatch(text) if kind == "time" else None
    if clock:
        days, first, middle, seconds = clock.groups()
        hours, minutes = (first, middle) if middle else (0, first)
        return ((Decimal(days or 0) * 24 + Decimal(hours)) * 60 + Decimal(minutes)) * 60 + Decimal(seconds)
    units = _UNITS.get(kind, {})
    terms = [(number, unit.lower()) for number, unit in _TERM.findall(text)]
    if not terms or _TERM.sub("", text) or any(unit not in units for _, unit in terms):
        return None
    if len(terms) > 1 and kind != "time":
        return None
    return sum((Decimal(number) * units[unit] for number, unit in terms), Decimal(0))


def seconds_in(duration: str) -> float:
    """The length of a duration that has units, such as "90s" or "1h30m". Zero for any other text."""
    return 0.0 if is_number(duration) else float(read_quantity(duration, "time") or 0)


def format_amount(resource: str, amount: float) -> str:
    """An amount of a resource as a message shows it, such as "2Gi", "1h30m" or "0.5"."""
    match kind_of(resource):
        case "size":
            return format_size(amount, binary_if_exact=True)
        case "time" if amount >= 60:
            minutes, seconds = divmod(round(amount), 60)
            terms = zip((*divmod(minutes, 60), seconds), "hms", strict=True)
            return "".join(f"{count}{unit}" for count, unit in terms if count)
        case "time":
            return f"{round(amount, 3):g}s"
        case _:
            return f"{round(amount, 3):.15g}"
