"""The flow analysis at the grain of single statements: each is followed as if it were a step."""

import ast
from collections.abc import Container
from dataclasses import dataclass, replace
from io import StringIO

from kale_ext.analysis.dataflow.abstract_values import new
from kale_ext.analysis.dataflow.bindings import BUILTINS
from kale_ext.analysis.dataflow.functions import Functions
from kale_ext.analysis.dataflow.state import AbstractState
from kale_ext.analysis.dataflow.undo_log import UndoLog
from kale_ext.analysis.dataflow.usage import CARRIES_VARIABLE, Link, Usage
from kale_ext.analysis.ir import ops
from kale_ext.analysis.ir.cell import Facts, facts_of
from kale_ext.model.history import PlanSnapshot
from kale_ext.model.plan import CodeSpan, Part, ReplayableStatement
from kale_ext.model.report import Flow, Statement


@dataclass(frozen=True, slots=True)
class _Found:
    flow: Flow
    operation: ops.Op


class StatementGraph:
    def __init__(self, snapshot: PlanSnapshot) -> None:
        self._modules = frozenset(snapshot.own_modules)
        self._found = _statements_of(snapshot)

    def unfollowed(self) -> list[Flow]:
        """All the statements, without what they take."""
        return [found.flow for found in self._found]

    def follow(
        self, end: int | None = None, ran: Container[int] | None = None
    ) -> tuple[list[Flow], dict[str, list[int]]]:
        """The first `end` statements, and for each variable then those that bound it or changed it last.

        With `ran`, the other statements have no effect. A deleted variable has no statements.
        """
        world = AbstractState(self._modules, True, UndoLog(False))
        interpreter, flows = Functions(world), []
        for number, found in enumerate(self._found[:end]):
            if ran is not None and number not in ran:
                flows.append(found.flow)
                continue
            world.enter(usage := Usage("", number, "step", "", world.trail))
            if found.flow.parameters:
                for name in found.flow.parameters:
                    world.names.bind(name, new() if _may_change(found.operation) else ())
            else:
                interpreter.run_statement(found.operation, found.flow.statement.cell)
            takes = {source: names for source, names in _taken_by(usage).items() if source < number}
            flows.append(replace(found.flow, takes=takes))
        return flows, _makers_in(world)


def _makers_in(world: AbstractState) -> dict[str, list[int]]:
    makers: dict[str, list[int]] = {}
    for name in list(filter(str.isidentifier, world.names.bindings)):
        if not world.names.is_bound(name):
            makers[name] = []
        elif not any(each.kind == "library" for each in world.names.bindings[name].value):
            world.names.enter(probe := Usage("", -1, "step", "", world.trail))
            world.names.read(name)
            makers[name] = sorted(_taken_by(probe))
    return makers


def _may_change(operation: ops.Op) -> bool:
    return isinstance(operation, ops.Bind) and isinstance(operation.value, ops.Pack)


def _taken_by(usage: Usage) -> dict[int, tuple[str, ...]]:
    """Mere order, as after a shell command, is left out, and so are files: the run knows those better."""

    def carries(link: Link) -> bool:
        is_hidden_name = link.cause == "hidden" and link.subject not in BUILTINS
        return link.cause in CARRIES_VARIABLE or link.cause == "random" or is_hidden_name

    taken = {
        source.position: tuple(link.subject for link in filter(carries, links))
        for source, links in usage.links.items()
    }
    return {source: names for source, names in taken.items() if names and source >= 0}


def _statements_of(snapshot: PlanSnapshot) -> list[_Found]:
    owners: list[ReplayableStatement | Part] = [*snapshot.replayables, *snapshot.parts]
    claimed: dict[str, int] = {}
    found: list[_Found] = []
    for owner in sorted(owners, key=lambda owner: owner.position):
        is_replayable, step = (
            isinstance(owner, ReplayableStatement),
            owner.step if isinstance(owner, Part) else "(setup)",
        )
        declared = owner.binds if isinstance(owner, ReplayableStatement) and owner.is_parameter else ()
        code_spans = (
            [owner.span]
            if isinstance(owner, ReplayableStatement)
            else [p for p in owner.code_spans if p.has_code]
        )
        for number, span in enumerate(code_spans):
            if (facts := facts_of(snapshot.cells.get(span.cell, ""))).error:
                continue
            if declared and found and _also_binds(facts, claimed.get(span.cell, 0), declared[0]):
                last = found.pop()
                found.append(
                    replace(last, flow=replace(last.flow, parameters=last.flow.parameters + declared))
                )
                continue
            for index, place in enumerate(_places_of(span, facts, claimed.get(span.cell, 0))):
                claimed[span.cell] = place + 1
                statement = Statement(
                    len(found), step, span.cell, *_extent(facts, place), repeated=is_replayable
                )
                at = (owner.id if is_replayable else number, index)
                found.append(_Found(Flow(statement, owner.id, at, {}, declared), facts.statements[place]))
    return found


def _also_binds(facts: Facts, claimed: int, name: str) -> bool:
    """Whether the cell's last statement so far does, as `a, b = 1, 2` declares two parameters."""
    nodes = ast.walk(facts.parsed.tree.body[claimed - 1]) if claimed else ()
    return any(isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store) and n.id == name for n in nodes)


def _places_of(span: CodeSpan, facts: Facts, claimed: int) -> range:
    """Among the statements of its cell."""
    body = facts.parsed.tree.body
    later = (n for n in range(claimed, len(body)) if (body[n].end_lineno or 0) >= span.line)
    first = next(later, len(body))
    return range(first, min(first + len(facts_of(span.source).statements), len(body)))


def _extent(facts: Facts, place: int) -> tuple[int, int, int, int, str]:
    """A magic is told as it was written, not as it is translated."""
    body, written = facts.parsed.tree.body, StringIO(facts.source, newline="").readlines()
    node = body[place]
    line = facts.excerpt(place, place)[0] if getattr(node, "decorator_list", None) else node.lineno
    line, end = min(line, len(written)), min(node.end_lineno or line, len(written))
    lines = [text.rstrip("\r\n") for text in written[line - 1 : end]]
    if lines == [
        text.rstrip("\r\n") for text in StringIO(facts.parsed.python, "").readlines()[line - 1 : end]
    ]:
        column = _column(lines[0], node.col_offset if line == node.lineno else 0)
        end_column = _column(lines[-1], node.end_col_offset or 0)
    else:
        while lines[-1].endswith("\\") and line + len(lines) <= len(written):
            lines.append(written[line + len(lines) - 1].rstrip("\r\n"))
        if len(body) == 1:
            lines = "".join(written[line - 1 :]).rstrip().splitlines() or [""]
        column, end, end_column = 0, line + len(lines) - 1, len(lines[-1])
    lines[-1] = lines[-1][:end_column]
    return line, column, end, end_column, "\n".join(lines)[column:]


def _column(text: str, offset: int) -> int:
    """Python counts bytes."""
    return len(text.encode(errors="replace")[:offset].decode(errors="ignore"))
