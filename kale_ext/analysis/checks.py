"""Diagnostics about code: syntax, undefined names, and what analysis cannot see through."""

import ast
from collections.abc import Iterator, Sequence
from functools import lru_cache

from kale_ext.analysis.dataflow.bindings import BUILTINS
from kale_ext.analysis.dataflow.functions import Functions
from kale_ext.analysis.dataflow.state import AbstractState, Sighting
from kale_ext.analysis.dataflow.undo_log import UndoLog
from kale_ext.analysis.dataflow.usage import Usage
from kale_ext.analysis.ir.cell import facts_of
from kale_ext.analysis.name_suggestions import fix_for_name
from kale_ext.model.diagnostic import Diagnostic, Fix, Severity, offer
from kale_ext.model.document import Cell

_MAX_HINTS = 50
"""Looking for a near name takes time in proportion to the notebook."""


def syntax_errors(cells: Sequence[Cell]) -> Iterator[Diagnostic]:
    for cell in cells:
        if cell.role != "skip" and (error := facts_of(cell.source).error):
            line = min(error.lineno or 1, max(len(cell.source.splitlines()), 1))
            remedy = "Correct the line, or tag the cell 'skip'."
            yield Diagnostic("syntax-error", "error", f"Syntax error: {error.msg}.", remedy, cell.id, line)


@lru_cache(maxsize=8192)
def names_bound_by(source: str) -> frozenset[str]:
    world = AbstractState(frozenset(), ordered_random=True, trail=UndoLog())
    world.enter(Usage("", 0, "step", "", world.trail))
    interpreter = Functions(world)
    for statement in facts_of(source).statements:
        interpreter.run_statement(statement, "")
    return frozenset(filter(world.names.is_bound, world.names.bindings))


def undefined_names(world: AbstractState, cells: Sequence[Cell], metrics: set[str]) -> Iterator[Diagnostic]:
    first: dict[tuple[str, str], Sighting] = {}
    for sighting in sorted(world.undefined, key=lambda sighting: not sighting.certain):
        if sighting.part.kind != "metrics" or sighting.subject not in metrics:
            first.setdefault((sighting.subject, sighting.cell), sighting)
    for number, ((name, cell_id), sighting) in enumerate(first.items()):
        binders = [cell for cell in cells if name in cell.source and name in names_bound_by(cell.source)]
        running = [cell for cell in binders if cell.role != "skip"]
        code, message, fix = "undefined-name", f"'{name}' is not defined.", None
        if (
            running
            and running[0].step
            and world.names.bindings.get(name)
            and _is_deleted(world, name, sighting)
        ):
            message, remedy = (
                f"'{name}' has been deleted by this point.",
                "Remove the `del`, or assign it again.",
            )
        elif running:
            where = f"step '{running[0].step}'" if running[0].step else "a shared cell"
            message = f"'{name}' is not defined at this point, though {where} assigns it."
            remedy = "Cells run from top to bottom: move its definition above this use."
        elif binders:
            code, message = "defined-in-skipped-cell", f"'{name}' is defined only in a skipped cell."
            remedy = "Remove that cell's 'skip' tag, or move the definition into a step."
            place = [cell.id for cell in cells].index(cell_id)
            skipped = [cell for cell in cells[:place] if cell in binders]
            fix = Fix("Stop skipping that cell", "tag", skipped[-1].id, old="skip") if skipped else None
        else:
            known = (
                [*filter(str.isidentifier, world.names.bindings), *BUILTINS] if number < _MAX_HINTS else []
            )
            fix = fix_for_name(name, known, cell_id, sighting.line)
            meant = fix.new if fix and fix.kind == "name" else None
            remedy = f"{offer(meant)}Define or import it above this line."
        severity: Severity = "error" if sighting.certain else "warning"
        yield Diagnostic(code, severity, message, remedy, cell_id, sighting.line, fix)


def _is_deleted(world: AbstractState, name: str, sighting: Sighting) -> bool:
    binding = world.names.bindings[name]
    return binding.deleted and binding.owner.position <= sighting.part.position


def barriers(world: AbstractState) -> Iterator[Diagnostic]:
    for sighting in {
        (s.cell, s.subject): s for s in reversed(world.barriers) if s.part.kind == "step"
    }.values():
        message = (
            f"What {sighting.subject} does cannot be seen, so step '{sighting.part.step}' runs on its own."
        )
        remedy = "For steps to run beside it, do the same in plain Python, or move it to an 'imports' cell."
        yield Diagnostic("opaque-code", "note", message, remedy, sighting.cell, sighting.line)


def limits(world: AbstractState) -> Iterator[Diagnostic]:
    for sighting in {(s.cell, s.subject): s for s in reversed(world.limits)}.values():
        if sighting.subject == "id()":
            code, message = "address-differs", "id() gives another number for the same object in each step."
            remedy = "Compare objects with `is`, and do not hand these numbers on."
        else:
            code = "clean-up-deferred"
            message = (
                f"{sighting.subject} depends on when an object is freed; one that is handed on lives longer."
            )
            remedy = "Clean up with `with` or a call of your own."
        yield Diagnostic(code, "note", message, remedy, sighting.cell, sighting.line)


def sure_faults(cells: Sequence[Cell]) -> Iterator[Diagnostic]:
    """What pyflakes knows to fail if it is reached, beyond undefined names."""
    for cell in cells:
        if cell.role != "skip":
            for line, text in _flakes(cell.source):
                yield Diagnostic("fails-if-reached", "warning", text, "Correct the line.", cell.id, line)


@lru_cache(maxsize=8192)
def _flakes(source: str) -> tuple[tuple[int, str], ...]:
    # pyflakes takes longer than the rest of analysis, so it sees only cells that can have these faults.
    facts = facts_of(source)
    if facts.error or not facts.worth_linting:
        return ()
    from pyflakes import checker, messages

    tree = ast.parse(facts.parsed.python)  # Its checker annotates the tree.
    found: list[tuple[int, str]] = []
    for message in checker.Checker(tree, withDoctest=False).messages:
        kind = type(message).__name__
        text = message.message % message.message_args
        is_format = kind.startswith(("PercentFormat", "StringDotFormat")) and "Extra" not in kind
        if is_format or isinstance(message, messages.RaiseNotImplemented):
            found.append((message.lineno, f"This fails if it is reached: {text}."))
        elif isinstance(message, messages.UndefinedLocal | messages.UndefinedName):
            name = message.message_args[0]
            if (name, message.lineno) in facts.unbound_locals:
                found.append(
                    (message.lineno, f"'{name}' is assigned in this function, so it is not the global.")
                )
    return tuple(dict.fromkeys(found))
