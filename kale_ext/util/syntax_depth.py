"""Tells which syntax trees are too deep for code that recurses. Python runs deeper ones than it can walk."""

import ast

_MAX_INTEGER_BITS = 14_000
"""Python will not write a longer integer in decimal, so `ast.dump` and `ast.unparse` fail on one."""


def is_too_deep(tree: ast.AST, max_depth: int = 100) -> bool:
    """Whether a tree has more than `max_depth` levels, or an integer that is too long to write.

    Each `elif`, and each further term of a sum, is a level. The default suits Python's usual recursion limit.
    """
    level = [tree]
    for _ in range(max_depth):
        if any(map(is_long_integer, level)):
            return True
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return False
    return True


def is_long_integer(node: ast.AST) -> bool:
    """Whether a node is an integer that Python will not write in decimal."""
    return (
        type(node) is ast.Constant and type(node.value) is int and node.value.bit_length() > _MAX_INTEGER_BITS
    )
