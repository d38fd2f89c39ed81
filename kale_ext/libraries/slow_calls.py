"""Guesses by its words whether code that has never run is slow. Only time depends on these guesses."""

import builtins
import re

SLOW_NAME = re.compile(r"fit|train|cross_val|search|optimi|minimi|predict|transform|simulat|solve|apply")
"""Matches within the names that slow calls often have, in lower case."""

_LOOP_OR_INPUT = re.compile(r"\b(for|while|sleep)\b|read|load|execute|query|sql|^\s*[!%]", re.MULTILINE)
_PLAIN_CALL = re.compile(r"(?<![.\w])([A-Za-z_]\w*)\(")


def may_be_slow(source: str) -> bool:
    """Whether code has such a name, a loop or a read, or calls a function that is no built-in or method."""
    calls_function = not all(hasattr(builtins, name) for name in _PLAIN_CALL.findall(source))
    return calls_function or bool(SLOW_NAME.search(source.lower()) or _LOOP_OR_INPUT.search(source))
