"""The stopwatches in one of the user's own modules that may time code outside that module."""

import ast
from typing import NamedTuple

from kale_ext.model.clock_flow import ClockFlow
from kale_ext.model.clock_readings import Function, Scope, own_nodes


class ModuleStopwatches(NamedTuple):
    """What one file does with its clock readings, as far as that file shows."""

    printed: set[int]
    """The lines whose readings are only printed."""
    starting: set[int]
    """The lines whose readings are kept while the module's caller goes on."""
    timers: set[str]
    """The functions and classes that store or return a reading, or compare one with a stored one."""
    since_import: set[str]
    """The functions and classes that keep the time since the module was imported."""


def stopwatches_in(statements: list[ast.stmt], logs_are_kept: bool = False) -> ModuleStopwatches:
    """Follow the readings through a module. What it returns, or leaves in its variables, counts as kept."""
    flow, size = ClockFlow(logs_are_kept), -1
    try:
        while size != (size := flow.size()):
            flow.module = Scope()
            flow.walk(0, statements)
    except RecursionError:
        return ModuleStopwatches(set(), set(), set(), set())
    flow.keep_results()
    for readings in flow.module.variables.values():
        flow.kept.update(each.site for each in readings)
    found = ModuleStopwatches({line for _, line in flow.printed_lines()}, set(), set(), set())
    pausing = {
        node.name for node in statements if isinstance(node, Function | ast.ClassDef) and _pauses(node)
    }
    for readings, _, _, definition in flow.kept_together:
        is_alone = len({each.site for each in readings}) == 1
        for each in readings:
            home = flow.definition_of[each.site]
            is_open = each.form == "instant" or (is_alone and each.form != "text")
            if is_open or (home in pausing and not is_alone):
                found.starting.update(flow.lines[each.site])
                found.timers.update(filter(None, (home, definition)))
            if definition and not home and not is_alone:
                found.since_import.add(definition)
    return found


def _pauses(definition: Function | ast.ClassDef) -> bool:
    """Whether a definition lets its caller go on between two of its lines, as a context manager does."""
    functions = [node for node in ast.walk(definition) if isinstance(node, Function)]
    return any(
        function.name == "__enter__" or any(isinstance(node, ast.Yield) for node in own_nodes(function))
        for function in functions
    )
