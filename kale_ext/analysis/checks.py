"""Diagnostics about code: syntax, undefined names, and what analysis cannot see through."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from kale_ext.analysis.dataflow.bindings import BUILTINS
from kale_ext.analysis.dataflow.functions import CallInterpreter
from kale_ext.analysis.dataflow.state import AbstractState, Occurrence
from kale_ext.analysis.dataflow.undo_log import UndoLog
from kale_ext.analysis.dataflow.usage import PartUsage
from kale_ext.analysis.edge_reasons import APART
from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.analysis.ir.parse import parse
from kale_ext.analysis.name_suggestions import fix_for_name
from kale_ext.model.diagnostic import Diagnostic, Fix, Severity, offer
from kale_ext.model.document import Cell

_MAX_HINTS = 50
"""The most undefined names that get a suggestion. Each search takes time in proportion to the notebook."""


def syntax_errors(cells: Sequence[Cell]) -> Iterator[Diagnostic]:
    for cell in cells:
        if cell.role == "skip" or cell.may_raise:
            continue
        if error := lower_cell(cell.source).error:
            line = min(error.lineno or 1, max(len(cell.source.splitlines()), 1))
            remedy = "Correct the line, or tag the cell 'skip'."
            yield Diagnostic("syntax-error", "error", f"Syntax error: {error.msg}.", remedy, cell.id, line)


@lru_cache(maxsize=8192)
def names_bound_by(source: str) -> frozenset[str]:
    """The globals that a cell may leave bound, if it is run on its own."""
    state = AbstractState(frozenset(), ordered_random=True, undo_log=UndoLog())
    state.enter(PartUsage("", 0, "step", "", state.undo_log))
    interpreter = CallInterpreter(state)
    with suppress(RecursionError):
        for statement in lower_cell(source).statements:
            interpreter.run_statement(statement, "")
    return frozenset(filter(state.names.is_bound, state.names.bindings))


def undefined_names(state: AbstractState, cells: Sequence[Cell], metrics: set[str]) -> Iterator[Diagnostic]:
    """One diagnostic for each undefined name in each cell.

    `metrics` are variables that are reported elsewhere.
    """
    first: dict[tuple[str, str], Occurrence] = {}
    for occurrence in sorted(state.undefined, key=lambda occurrence: not occurrence.certain):
        if occurrence.part.kind != "metrics" or occurrence.subject not in metrics:
            first.setdefault((occurrence.subject, occurrence.cell), occurrence)
    for number, ((name, cell_id), occurrence) in enumerate(first.items()):
        binders = [cell for cell in cells if name in cell.source and name in names_bound_by(cell.source)]
        running = [cell for cell in binders if cell.role != "skip"]
        code = "undefined-name"
        fix = None
        if (
            running
            and running[0].step
            and state.names.bindings.get(name)
            and _is_deleted(state, name, occurrence)
        ):
            message = f"'{name}' has been deleted by this point."
            remedy = "Remove the `del`, or assign it again."
        elif running:
            where = f"step '{running[0].step}'" if running[0].step else "a shared cell"
            message = f"'{name}' is not defined at this point, though {where} assigns it."
            remedy = "Cells run from top to bottom: move its definition above this use."
        elif binders:
            code = "defined-in-skipped-cell"
            message = f"'{name}' is defined only in a skipped cell."
            remedy = "Remove that cell's 'skip' tag, or move the definition into a step."
            place = [cell.id for cell in cells].index(cell_id)
            skipped = [cell for cell in cells[:place] if cell in binders]
            fix = Fix("Stop skipping that cell", "tag", skipped[-1].id, old="skip") if skipped else None
        else:
            message = f"'{name}' is not defined."
            known = (
                [*filter(str.isidentifier, state.names.bindings), *BUILTINS] if number < _MAX_HINTS else []
            )
            fix = fix_for_name(name, known, cell_id, occurrence.line)
            meant = fix.new if fix and fix.kind == "name" else None
            remedy = f"{offer(meant)}Define or import it above this line."
            if state.has_unseen_names:
                message = f"'{name}' is not defined, unless startup code or an extension defines it."
        severity: Severity = "error" if occurrence.certain else "warning"
        yield Diagnostic(code, severity, message, remedy, cell_id, occurrence.line, fix)


def _is_deleted(state: AbstractState, name: str, occurrence: Occurrence) -> bool:
    binding = state.names.bindings[name]
    return binding.deleted and binding.owner.position <= occurrence.part.position


def _first_in_each_cell(occurrences: list[Occurrence]) -> Iterable[Occurrence]:
    return {(found.cell, found.subject): found for found in reversed(occurrences)}.values()


def barriers(state: AbstractState) -> Iterator[Diagnostic]:
    """Notes on steps that run on their own, because what their code does cannot be seen."""
    in_steps = [found for found in state.barriers if found.part.kind == "step"]
    for occurrence in _first_in_each_cell(in_steps):
        step = occurrence.part.step
        message = (
            f"What {occurrence.subject} does cannot be seen, so step '{step}' waits its turn. "
            f"{APART} it runs on its own."
        )
        remedy = "For steps to run beside it, do the same in plain Python, or move it to an 'imports' cell."
        yield Diagnostic("opaque-code", "note", message, remedy, occurrence.cell, occurrence.line)


def identity_uses(state: AbstractState) -> Iterator[Diagnostic]:
    """Notes on code that depends on an object's address or lifetime, which differ from a kernel's."""
    for occurrence in _first_in_each_cell(state.identity_uses):
        if occurrence.subject == "id()":
            code = "address-differs"
            message = (
                f"{APART} id() gives another number for the same object in each process. "
                "Steps that hand such numbers on share one, where that can be seen."
            )
            remedy = "Compare objects with `is`, and do not hand these numbers on."
        else:
            code = "clean-up-deferred"
            message = (
                f"{occurrence.subject} depends on when an object is freed. "
                f"{APART} one that is handed on lives longer."
            )
            remedy = "Clean up with `with` or a call of your own."
        yield Diagnostic(code, "note", message, remedy, occurrence.cell, occurrence.line)


def pyflakes_warnings(cells: Sequence[Cell]) -> Iterator[Diagnostic]:
    """Warnings of code that pyflakes knows to fail if it is reached, beyond undefined names."""
    for cell in cells:
        if cell.role != "skip" and not cell.may_raise:
            for line, text in _flakes(cell.source):
                yield Diagnostic("fails-if-reached", "warning", text, "Correct the line.", cell.id, line)


@lru_cache(maxsize=8192)
def _flakes(source: str) -> tuple[tuple[int, str], ...]:
    """The line and message of each such fault in one cell."""
    # pyflakes takes longer than the rest of analysis, so it sees only cells that can have these faults.
    cell_ir = lower_cell(source)
    if cell_ir.error or not cell_ir.worth_linting:
        return ()
    from pyflakes import checker, messages

    try:
        # Parsed anew, as the checker annotates the tree.
        reported = checker.Checker(parse(cell_ir.parsed.python).tree, withDoctest=False).messages
    except RecursionError:
        return ()
    found: list[tuple[int, str]] = []
    for message in reported:
        kind = type(message).__name__
        text = message.message % message.message_args
        is_format = kind.startswith(("PercentFormat", "StringDotFormat")) and "Extra" not in kind
        if is_format or isinstance(message, messages.RaiseNotImplemented):
            found.append((message.lineno, f"This fails if it is reached: {text}."))
        elif isinstance(message, messages.UndefinedLocal | messages.UndefinedName):
            name = message.message_args[0]
            if (name, message.lineno) in cell_ir.unbound_locals:
                found.append(
                    (message.lineno, f"'{name}' is assigned in this function, so it is not the global.")
                )
    return tuple(dict.fromkeys(found))
