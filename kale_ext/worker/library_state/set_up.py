"""Statements that set something up in a library, such as `tqdm.pandas()`, and how to repeat one.

A repeated statement is checked: it must change the library as it did the first time. One that draws a random
name, say, does not, and the part that needs it then runs in the process where the statement first ran.
"""

import ast
import builtins
import gc
import marshal
from collections.abc import Iterable, Mapping
from types import FunctionType, ModuleType
from typing import Any, TypedDict

from kale_ext.store.blobs import digest_of
from kale_ext.worker.library_state.comparing import Change
from kale_ext.worker.library_state.reachable import attributes_of, shape_of
from kale_ext.worker.library_state.usage import names_read_by
from kale_ext.worker.serialization.functions import digest_of_code, globals_read_by
from kale_ext.worker.serialization.library_objects import ATOMS, LibraryObjects, is_importable
from kale_ext.worker.serialization.pickler import has_identity

_MAX_INPUT_BYTES = 1 << 16
_MAX_DESCRIBED = 2000
"""How many objects of one change go into its digest."""
_ABSENT = object()


class SetUp(TypedDict):
    """A statement that changed a library. It is saved with the process state, so it is a plain dict."""

    source: str
    inputs: dict[str, object]
    """The globals that the statement reads, as they were."""
    callback_globals: list[str]
    """The modules that are read by the notebook's functions which the library now has."""
    sets_up: list[str]
    """The known packages that were watched in depth."""
    patchers: list[str]
    """The unknown packages that it called, if it changed a known one, which may now call them."""
    changes: list[str]
    """A digest of each change."""
    changes_known: bool
    """Whether it changed a known library. If not, it matters only to the parts that use an unknown one."""


def inputs_of(
    statement: ast.stmt, variables: Mapping[str, Any], library: LibraryObjects
) -> dict[str, object] | None:
    """A copy of the globals that a statement reads, also through the notebook's functions.

    None if one of them is more than a module, a function, a library's own object or a little plain data.
    """
    inputs: dict[str, object] = {}
    pending = names_read_by(statement) - {"get_ipython"}
    while pending:
        name = pending.pop()
        value = variables.get(name, _ABSENT)
        if value is _ABSENT or name in inputs or value is vars(builtins).get(name, _ABSENT):
            continue
        if type(value) is FunctionType and not is_importable(value):
            if value.__closure__:
                return None
            pending |= globals_read_by(value.__code__)
        elif type(value) is tuple or (has_identity(value) and id(value) not in library.addresses):
            value = _copy_of_plain(value)
        if value is _ABSENT:
            return None
        inputs[name] = value
    return inputs


def _copy_of_plain(value: Any) -> object:
    if type(value) not in (list, tuple, dict, set) or len(value) > _MAX_INPUT_BYTES:
        return _ABSENT
    try:
        data = marshal.dumps(value)
    except ValueError:
        return _ABSENT
    return marshal.loads(data) if len(data) <= _MAX_INPUT_BYTES else _ABSENT


def repeat(set_up: SetUp, variables: dict[str, Any], library: LibraryObjects) -> None:
    """Run the statement again, and leave the globals as they were."""
    tree = ast.parse(set_up["source"])
    before = dict(variables)
    for name, value in set_up["inputs"].items():
        # The statement may change its input, and must do so if that is the library's own.
        copy = _ABSENT if id(value) in library.addresses else _copy_of_plain(value)
        variables[name] = value if copy is _ABSENT else copy
    try:
        exec(compile(tree, "<library set-up>", "exec", dont_inherit=True), variables)
    finally:
        for name in variables.keys() - before.keys():
            del variables[name]
        variables.update(before)


def needs_only_modules(names: Iterable[str], variables: Mapping[str, Any]) -> bool:
    """Whether these globals, which a library's callback reads, are the same in every process."""
    values = (variables[name] for name in names if name in variables)
    return all(isinstance(value, ModuleType) or is_importable(value) for value in values)


def digests_of(changes: Iterable[Change]) -> list[str] | None:
    """A digest of each change, the same in any process that makes it. None if one is too large for that."""
    digests = set()
    for change in changes:
        words = _describe((change.key, change.new))
        if len(words) >= _MAX_DESCRIBED:
            return None
        digests.add(digest_of(" ".join(words).encode(errors="replace"))[:16])
    return sorted(digests)


def _describe(root: object) -> list[str]:
    words: list[str] = []
    pending: list[Any] = [root]
    seen: set[int] = set()
    while pending and len(words) < _MAX_DESCRIBED:
        value = pending.pop()
        shape = shape_of(value)
        if type(value) in ATOMS:
            words.append(repr(value))
        elif shape in ("module", "class", "function"):
            words.append(str(getattr(value, "__qualname__" if shape != "module" else "__name__", "")))
            if shape == "function" and id(value) not in seen:
                seen.add(id(value))
                pending += (value.__defaults__, *_closure_of(value))
                if not is_importable(value):
                    words.append(digest_of_code(value.__code__).hex())
        elif id(value) not in seen:
            seen.add(id(value))
            words.append(
                type(value).__qualname__ if has_identity(value) or shape == "frozen" else repr(value)
            )
            pending += _members_of(value) if shape not in ("leaf", "weak") else ()
    return words


def _closure_of(function: FunctionType) -> list[object]:
    return gc.get_referents(*(function.__closure__ or ()))


def _members_of(value: Any) -> list[object]:
    if issubclass(type(value), dict):
        return [*dict.keys(value), *dict.values(value)]
    if issubclass(type(value), set | frozenset):  # The order of other members goes by their addresses.
        return [*sorted(repr(each) for each in value if type(each) in ATOMS)]
    attributes_of(value)
    return gc.get_referents(value)
