"""Reads the instructions of a code object."""

import dis
import sys
from types import CodeType


def instructions_of(code: CodeType) -> list[dis.Instruction]:
    """Like `dis.get_instructions`, which fails on an integer that is too long to write in decimal."""
    try:
        return list(dis.get_instructions(code))
    except ValueError:
        limit = sys.get_int_max_str_digits()
        sys.set_int_max_str_digits(0)
        try:
            return list(dis.get_instructions(code))
        finally:
            sys.set_int_max_str_digits(limit)
