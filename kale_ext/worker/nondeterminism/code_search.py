"""Finds the uses of the clock and of entropy that no wrapper sees, by the words in the code that may run."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

from kale_ext.libraries.nondeterminism import UNSEEN_DRAWS
from kale_ext.model.traces import Finding
from kale_ext.worker.nondeterminism.watch import FINDINGS
from kale_ext.worker.serialization.functions import globals_read_by

_QUOTED_WORD = re.compile(r"""["']((?i:now|today|random))["']|(\w+)""")
ADDRESSES = Finding("uses id(), whose result holds only in its own process")
TAKES_ADDRESSES = "id()"
"""The word for a use of the built-in `id`, as opposed to a column or an attribute of that name."""
_USES_ID = re.compile(r"""(?<![\w.'"])id\(|\b(map\(|key=)id\b""")
_MAX_TEXT_LENGTH = 10_000
_MAX_SETTINGS = 50


def words_in_source(source: str) -> set[str]:
    """The words in a text. The strings "now", "today" and "random" are words too, in double quotes."""
    words = {f'"{quoted.lower()}"' if quoted else word for quoted, word in _QUOTED_WORD.findall(source)}
    return words | {TAKES_ADDRESSES} if "id" in words and _USES_ID.search(source) else words


@cache
def words_in_code(code: CodeType) -> frozenset[str]:
    """The same for the names and the strings in a code object, and in the code nested in it."""
    words = frozenset(code.co_names).union(*map(_words_in_value, code.co_consts)) - {TAKES_ADDRESSES}
    return words | {TAKES_ADDRESSES} if "id" in words and "id" in globals_read_by(code) else words


def _words_in_value(value: object) -> Iterable[str]:
    if type(value) is CodeType:
        return words_in_code(value)
    if type(value) is tuple:
        return {word for each in value for word in _words_in_value(each)}
    return words_in_source(f'"{value}"') if type(value) is str and len(value) < _MAX_TEXT_LENGTH else ()


def reachable_words(
    words: Iterable[str], variables: Mapping[str, Any], is_own: Callable[[str], bool]
) -> set[str]:
    """These words, and those in all the user's functions and short strings that they may lead to."""
    found = set(words)
    namespaces = {id(variables): variables}
    size = 0
    while size != (size := len(found) + len(namespaces)):
        for namespace in list(namespaces.values()):
            for value in [namespace.get(word) for word in found if word in namespace]:
                found.update(f'"{text}"' for text in _strings_in(value) if text in ("now", "today", "random"))
                if type(value) is ModuleType and is_own(value.__name__):
                    namespaces[id(vars(value))] = vars(value)
                for function in _functions_in(value, is_own):
                    found.update(words_in_code(function.__code__), _words_in_value(function.__defaults__))
                    namespaces[id(function.__globals__)] = function.__globals__
    return found


def _strings_in(value: Any, depth: int = 2) -> Iterator[str]:
    """The short strings in a value or in a small container, such as a dict of settings, in lower case."""
    if type(value) is str and len(value) < _MAX_SETTINGS:
        yield value.lower()
    elif type(value) in (dict, list, tuple) and depth and len(value) < _MAX_SETTINGS:
        for item in list(value.values() if type(value) is dict else value):
            yield from _strings_in(item, depth - 1)


def _functions_in(value: Any, is_own: Callable[[str], bool]) -> Iterator[FunctionType]:
    """The user's functions among a value, what it wraps, and the methods of its class."""

    def is_users(module: object) -> bool:
        return module == "__main__" or (type(module) is str and is_own(module))

    classes = (value if issubclass(type(value), type) else type(value)).__mro__
    members = [member for each in classes if is_users(each.__module__) for member in vars(each).values()]
    for member in (value, *members):
        if type(member) in (staticmethod, classmethod, property):
            member = getattr(member, "__func__", None) or getattr(member, "fget", None)
        seen = []
        while type(member) is FunctionType and member not in seen:
            seen.append(member)
            member = vars(member).get("__wrapped__")
        yield from (function for function in seen if is_users(function.__globals__.get("__name__")))


def findings_in(words: set[str], fresh_names: Mapping[str, Finding]) -> Iterator[Finding]:
    """What code with these words may read. `fresh_names` are those of `OwnModules.fresh_names`."""
    yield from (fresh_names[name] for name in sorted(words.intersection(fresh_names)))
    if any(map(words.issuperset, UNSEEN_DRAWS)):
        yield FINDINGS["generator"]
    if TAKES_ADDRESSES in words:
        yield ADDRESSES
    if words >= {"dev", "urandom"}:
        yield FINDINGS["entropy"]
    if not words.isdisjoint(("datetime64", "M8")):  # numpy reads the clock in native code.
        if '"now"' in words:
            yield FINDINGS["clock"]
        if '"today"' in words:
            yield FINDINGS["date"]
