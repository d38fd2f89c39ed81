"""Tells which code may depend on the hash seed, which decides the order of a set of strings.

A result that a run made with one order must not meet code that the kernel runs with another:

    model.fit(frame[list(set(frame) - {"y"})])      # reused
    model.predict(frame[list(set(frame) - {"y"})])  # runs

A set that is an input needs no care, as its order is in the key.
"""

import ast
import dis
import os
import sys
from collections.abc import Callable, Iterable
from types import CodeType

from kale_ext.model.manifest import Manifest
from kale_ext.model.restore import RestoreTask
from kale_ext.worker.library_state.usage import is_unknown
from kale_ext.worker.statement_cache.inputs import Inputs
from kale_ext.worker.statement_cache.lookup import Site
from kale_ext.worker.statement_cache.units import Unit

_NAMES = frozenset(
    {"set", "frozenset", "hash", "__hash__", "union", "intersection", "difference", "symmetric_difference"}
)
_VIEWS = frozenset({"keys", "items"})
_SET_OPERATORS = frozenset({"&", "|", "^", "-"})


class HashOrder:
    """Allows everything in a kernel that has the hash seed of the notebook's runs."""

    def __init__(self, task: RestoreTask) -> None:
        self._task = task
        seed = None if sys.flags.ignore_environment else os.environ.get("PYTHONHASHSEED")
        self._has_same_seed = seed == task.hash_seed
        self.has_refused = False

    def allows_unit(self, unit: Unit, inputs: Inputs, site: Site) -> bool:
        """Whether a unit with these inputs may be reused."""
        if self._has_same_seed:
            return True
        calls_unknown = any(is_unknown(package, site.process.imports) for package in inputs.packages)
        return self._allows(calls_unknown, [_compiled(ast.unparse(unit.node)), *inputs.code])

    def allows_part(self, manifest: Manifest, as_python: Callable[[str], str]) -> bool:
        """Whether a part may be loaded. It may call any function above it, and the user's own modules."""
        if self._has_same_seed:
            return True
        task, position = self._task, manifest.position
        spans = [each.span for each in task.replayables if each.position < position]
        spans += (span for part in task.parts if part.position <= position for span in part.code_spans)
        is_unseen = manifest.uses_unknown_libraries or bool(manifest.traces and manifest.traces.sources)
        return self._allows(is_unseen, (_compiled(as_python(span.source)) for span in spans))

    def _allows(self, has_unseen_code: bool, code: Iterable[CodeType]) -> bool:
        is_refused = has_unseen_code or any(map(_may_make_sets, code))
        self.has_refused |= is_refused
        return not is_refused


def _compiled(source: str) -> CodeType:
    code: CodeType = compile(source, "<restore>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return code


def _may_make_sets(code: CodeType) -> bool:
    has_views = not _VIEWS.isdisjoint(code.co_names)
    operators = _SET_OPERATORS if has_views else ()
    return (
        not _NAMES.isdisjoint(code.co_names)
        or any(each.opname == "BUILD_SET" or each.argrepr in operators for each in dis.get_instructions(code))
        or any(type(each) is frozenset for each in code.co_consts)
        or any(_may_make_sets(each) for each in code.co_consts if type(each) is CodeType)
    )
