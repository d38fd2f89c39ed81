"""Dataflow analysis of single statements: each is interpreted as if it were a step."""

import ast
from collections.abc import Container
from dataclasses import dataclass, replace
from io import StringIO

from kale_ext.analysis.dataflow.abstract_values import new
from kale_ext.analysis.dataflow.bindings import BUILTINS
from kale_ext.analysis.dataflow.functions import CallInterpreter
from kale_ext.analysis.dataflow.state import AbstractState
from kale_ext.analysis.dataflow.undo_log import UndoLog
from kale_ext.analysis.dataflow.usage import CARRIES_VARIABLE, Link, PartUsage
from kale_ext.analysis.ir import ops
from kale_ext.analysis.ir.cell import CellIR, lower_cell
from kale_ext.model.history import PlanSnapshot
from kale_ext.model.plan import CodeSpan, Part, ReplayableStatement, as_written
from kale_ext.model.report import Statement, StatementFlow


@dataclass(frozen=True, slots=True)
class _LoweredStatement:
    flow: StatementFlow
    operation: ops.Op


class StatementGraph:
    """The top-level statements of a past run's notebook, and the dependencies between them."""

    def __init__(self, snapshot: PlanSnapshot) -> None:
        self._modules = frozenset(snapshot.own_modules)
        self._statements = _statements_of(snapshot)

    def unfollowed(self) -> list[StatementFlow]:
        """All the statements, without their dependencies. Nothing is interpreted."""
        return [found.flow for found in self._statements]

    def analyse(
        self, end: int | None = None, ran: Container[int] | None = None
    ) -> tuple[list[StatementFlow], dict[str, list[int]]]:
        """Interpret the first `end` statements.

        Returns those statements with their dependencies, and for each variable the statements that bound it
        or mutated it last. A deleted variable has none. With `ran`, the statements that are not in it have no
        effect.
        """
        state = AbstractState(self._modules, True, UndoLog(False))
        interpreter = CallInterpreter(state)
        flows = []
        for number, found in enumerate(self._statements[:end]):
            if ran is not None and number not in ran:
                flows.append(found.flow)
                continue
            usage = PartUsage("", number, "step", "", state.undo_log)
            state.enter(usage)
            if found.flow.parameters:
                for name in found.flow.parameters:
                    state.names.bind(name, new() if _may_change(found.operation) else ())
            else:
                interpreter.run_statement(found.operation, found.flow.statement.cell)
            takes = {source: names for source, names in _taken_by(usage).items() if source < number}
            flows.append(replace(found.flow, takes=takes))
        return flows, _writers_in(state)


def _writers_in(state: AbstractState) -> dict[str, list[int]]:
    """For each variable that is not a library's object, the statements that a read of it would depend on."""
    writers: dict[str, list[int]] = {}
    for name in list(filter(str.isidentifier, state.names.bindings)):
        if not state.names.is_bound(name):
            writers[name] = []
        elif not any(each.kind == "library" for each in state.names.bindings[name].value):
            probe = PartUsage("", -1, "step", "", state.undo_log)
            state.names.enter(probe)
            state.names.read(name)
            writers[name] = sorted(_taken_by(probe))
    return writers


def _may_change(operation: ops.Op) -> bool:
    """Whether a parameter's declaration gives it a container, which may be mutated."""
    return isinstance(operation, ops.Bind) and isinstance(operation.value, ops.Pack)


def _taken_by(usage: PartUsage) -> dict[int, tuple[str, ...]]:
    """The statements that one takes values from, each with the names that it takes.

    Mere order, as after a shell command, is left out, and so are files: the run knows those better.
    """

    def carries(link: Link) -> bool:
        is_hidden_name = link.cause == "hidden" and link.subject not in BUILTINS
        return link.cause in CARRIES_VARIABLE or link.cause == "random" or is_hidden_name

    taken = {
        source.position: tuple(link.subject for link in filter(carries, links))
        for source, links in usage.links.items()
    }
    return {source: names for source, names in taken.items() if names and source >= 0}


def _statements_of(snapshot: PlanSnapshot) -> list[_LoweredStatement]:
    """Every statement of the parts and replayable statements, in the order of Run All."""
    owners: list[ReplayableStatement | Part] = [*as_written(snapshot.replayables), *snapshot.parts]
    claimed: dict[str, int] = {}  # By cell, how many of its statements have been found
    found: list[_LoweredStatement] = []
    for owner in sorted(owners, key=lambda owner: owner.position):
        is_replayable = isinstance(owner, ReplayableStatement)
        if isinstance(owner, ReplayableStatement):
            if owner.is_parameter and not owner.span.source:
                continue  # The part below has the statement of a computed default.
            step = "(setup)"
            declared = owner.binds if owner.is_parameter else ()
            code_spans = [owner.span]
        else:
            step = owner.step
            declared = ()
            code_spans = [span for span in owner.code_spans if span.has_code]
        for number, span in enumerate(code_spans):
            cell_ir = lower_cell(snapshot.cells.get(span.cell, ""))
            if cell_ir.error:
                continue
            if declared and found and _also_binds(cell_ir, claimed.get(span.cell, 0), declared[0]):
                last = found.pop()
                found.append(
                    replace(last, flow=replace(last.flow, parameters=last.flow.parameters + declared))
                )
                continue
            for index, place in enumerate(_places_of(span, cell_ir, claimed.get(span.cell, 0))):
                claimed[span.cell] = place + 1
                statement = Statement(
                    len(found), step, span.cell, *_extent(cell_ir, place), repeated=is_replayable
                )
                at = (owner.id if is_replayable else number, index)
                found.append(
                    _LoweredStatement(
                        StatementFlow(statement, owner.id, at, {}, declared), cell_ir.statements[place]
                    )
                )
    return found


def _also_binds(cell_ir: CellIR, claimed: int, name: str) -> bool:
    """Whether the cell's last statement so far binds `name` too, as `a, b = 1, 2` declares two parameters."""
    nodes = ast.walk(cell_ir.parsed.tree.body[claimed - 1]) if claimed else ()
    return any(isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store) and n.id == name for n in nodes)


def _places_of(span: CodeSpan, cell_ir: CellIR, claimed: int) -> range:
    """The indexes of a code span's statements among those of its cell."""
    body = cell_ir.parsed.tree.body
    later = (n for n in range(claimed, len(body)) if (body[n].end_lineno or 0) >= span.line)
    first = next(later, len(body))
    return range(first, min(first + len(lower_cell(span.source).statements), len(body)))


def _extent(cell_ir: CellIR, place: int) -> tuple[int, int, int, int, str]:
    """A statement's line, column, end line, end column and text. A magic is as written, not as translated."""
    body = cell_ir.parsed.tree.body
    written = StringIO(cell_ir.source, newline="").readlines()
    node = body[place]
    line = cell_ir.excerpt(place, place)[0] if getattr(node, "decorator_list", None) else node.lineno
    end = min(node.end_lineno or line, len(written))
    line = min(line, len(written))
    lines = [text.rstrip("\r\n") for text in written[line - 1 : end]]
    translated = StringIO(cell_ir.parsed.python, newline="").readlines()
    if lines == [text.rstrip("\r\n") for text in translated[line - 1 : end]]:
        column = _column(lines[0], node.col_offset if line == node.lineno else 0)
        end_column = _column(lines[-1], node.end_col_offset or 0)
    else:
        while lines[-1].endswith("\\") and line + len(lines) <= len(written):
            lines.append(written[line + len(lines) - 1].rstrip("\r\n"))
        if len(body) == 1:
            lines = "".join(written[line - 1 :]).rstrip().splitlines() or [""]
        column = 0
        end = line + len(lines) - 1
        end_column = len(lines[-1])
    lines[-1] = lines[-1][:end_column]
    return line, column, end, end_column, "\n".join(lines)[column:]


def _column(text: str, offset: int) -> int:
    """The column, in characters, of an offset in bytes, which is what the syntax tree gives."""
    return len(text.encode(errors="replace")[:offset].decode(errors="ignore"))
