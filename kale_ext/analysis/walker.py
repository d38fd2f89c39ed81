"""Goes down the notebook once, cutting it into parts and recipes and following each."""

import ast
from collections.abc import Sequence
from itertools import takewhile
from operator import eq
from typing import Literal, Self

from kale_ext.analysis.dataflow.abstract_values import new
from kale_ext.analysis.dataflow.bindings import Binding
from kale_ext.analysis.dataflow.functions import Functions
from kale_ext.analysis.dataflow.state import AbstractState
from kale_ext.analysis.dataflow.undo_log import UndoLog
from kale_ext.analysis.dataflow.usage import Link, Usage
from kale_ext.analysis.ir import ops
from kale_ext.analysis.ir.cell import Facts, digest, facts_of
from kale_ext.analysis.parameters import declared_by, literal
from kale_ext.analysis.replayable import Replay
from kale_ext.model.document import SHARED_ROLES, Cell, Document
from kale_ext.model.manifest import reference
from kale_ext.model.plan import CodeSpan, Parameter, ReplayableStatement

_MAX_MARKS = 32
"""Each takes time in proportion to the notebook."""


class Walker:
    def __init__(self, resumable: bool = False) -> None:
        """A `resumable` walk may follow one document after another, and repeats only what differs."""
        self._resumable = resumable
        self._followed: list[tuple[Cell, int | None]] = []
        self._marks: dict[int, int] = {}
        """By the number of cells that had been followed."""
        self._premises: tuple[frozenset[str], bool] | None = None

    def _start(self, document: Document) -> None:
        self.world = AbstractState(document.own_modules, document.ordered_random, UndoLog(self._resumable))
        self.parts: list[Usage] = []
        self.replayables: list[ReplayableStatement] = []
        self.parameters: dict[str, Parameter] = {}
        self.computed: dict[str, tuple[str, ...]] = {}
        self.part_of: dict[str, Usage] = {}
        """By cell id, for cells in steps."""
        self.ends: dict[str, tuple[dict[str, Binding], dict[str, Binding]]] = {}
        """By a reference's cell id: all bindings, and the last ones in a step, where its notebook ends."""
        self._interpreter = Functions(self.world)
        self._open: Usage | None = None
        self._gate: Usage | None = None
        self._seen: dict[str, int] = {}
        self._futures: tuple[str, ...] = ()
        self._premises = document.own_modules, document.ordered_random
        self._marks = {}

    def follow(self, document: Document, cells: Sequence[Cell]) -> Self:
        """`cells` are the document's, in the order in which they take effect."""
        running = [cell for cell in document.cells if cell.role != "skip" and cell.source.strip()]
        counts = {cell.id: count for count, cell in enumerate(running, 1)}
        wanted = [(cell, counts.get(cell.id)) for cell in cells]
        start = self._go_back(document, wanted)
        self._counts, self._followed = counts, wanted
        world, spacing = self.world, max(len(cells) // _MAX_MARKS, 1)
        for index, cell in enumerate(cells[start:], start):
            if self._resumable and index % spacing == 0:
                state = self, world, world.names, world.surroundings, world.names.part
                self._marks[index] = world.trail.mark(*state)
            if cell.role in SHARED_ROLES:
                self._shared_cell(cell, facts_of(cell.source))
            elif cell.role == "notebook":
                self._close()
                self.ends[cell.id] = dict(world.names.bindings), dict(world.names.last_in_a_step)
            elif cell.role != "skip":
                self._whole_cell(cell, facts_of(cell.source))
        self._close()
        return self

    def _go_back(self, document: Document, wanted: list[tuple[Cell, int | None]]) -> int:
        """To the last mark above the first difference. Returns the number of cells that stay followed."""
        same = len(list(takewhile(bool, map(eq, self._followed, wanted))))
        start = max((index for index in self._marks if index <= same), default=0)
        if self._premises != (document.own_modules, document.ordered_random):
            start = 0
        if start in self._marks:  # Even to the very start: that frees the rest without the collector.
            self.world.trail.go_back(self._marks[start])
        if not start:
            self._start(document)
        return start

    @property
    def _position(self) -> int:
        return len(self.parts) + len(self.replayables)

    def _unique(self, name: str) -> str:
        self._seen[name] = self._seen.get(name, 0) + 1
        return name if self._seen[name] == 1 else f"{name} ({self._seen[name]})"

    def _part(self, kind: Literal["step", "setup", "metrics"], step: str) -> Usage:
        if self._open and self._open.step == step:
            return self._open
        self._close()
        part = self._open = Usage(self._unique(step), self._position, kind, step, self.world.trail)
        part.futures = self._futures
        self.parts.append(part)
        self.world.enter(part)
        if self._gate:
            part.link(self._gate, Link("process", "what the shared cells set up"))
        self.world.use_patches()
        return part

    def _close(self) -> None:
        self.world.surroundings.leave()
        # Setup code is there for its effects, seen or not, so all that is below waits for it.
        if (
            self._open
            and self._open.kind == "setup"
            and all(source is self._gate for source in self._open.links)
        ):
            self._gate = self._open
        self._open = None

    def _whole_cell(self, cell: Cell, facts: Facts) -> None:
        part = self._part("step", cell.step) if cell.step else self._part("metrics", "(metrics)")
        self.part_of[cell.id] = part
        part.code_spans.append(CodeSpan(cell.id, cell.source, self._counts.get(cell.id, 0)))
        part.codes.append(facts)
        self._follow(cell, facts, facts.statements)

    def _follow(self, cell: Cell, facts: Facts, statements: Sequence[ops.Op]) -> None:
        for statement in statements:
            value = self._interpreter.run_statement(statement, cell.id)
            if facts.shows_result and statement is facts.statements[-1] and self._open:
                self.world.names.results.append((self._counts[cell.id], self._open, value))
        if "__future__" in cell.source and not facts.error:
            imports = [
                s
                for s in facts.parsed.tree.body
                if isinstance(s, ast.ImportFrom) and s.module == "__future__"
            ]
            self._futures = tuple(
                sorted({*self._futures, *(alias.name for s in imports for alias in s.names)})
            )

    def _shared_cell(self, cell: Cell, facts: Facts) -> None:
        if facts.error:
            self._part("setup", "(setup)")
            self._follow(cell, facts, facts.statements)
            return
        first_once: int | None = None
        for index, (node, statement) in enumerate(zip(facts.parsed.tree.body, facts.statements, strict=True)):
            declared = declared_by(node, cell.id) if cell.role == "parameters" else []
            replay = Replay(statement, self.world)
            is_text = isinstance(statement, ops.Constant) and index < len(facts.statements) - 1
            if declared or (replay.possible and (replay.binds or replay.always_replay)):
                first_once = None
                self._add_parameters(cell, declared) if declared else self._add_replayable(
                    cell, facts, index, replay
                )
            elif not is_text:
                self._run_once(cell, facts, index if first_once is None else first_once, index)
                first_once = index if first_once is None else first_once
            if cell.role == "parameters" and not declared:
                self._note_computed(node)

    def _run_once(self, cell: Cell, facts: Facts, first: int, last: int) -> None:
        part = self._part("setup", "(setup)")
        line, source = facts.excerpt(first, last)
        if last > first:
            del part.code_spans[-1]
        part.code_spans.append(
            CodeSpan(cell.id, source, self._counts[cell.id], line, last == len(facts.statements) - 1)
        )
        part.codes.append(facts_of(facts.excerpt(last, last)[1]))
        self._follow(cell, facts, facts.statements[last : last + 1])

    def _enter_replayable(self) -> int:
        self._close()
        self.world.enter(Usage("", self._position, "replayable", "", self.world.trail))
        return self._position

    def _add_replayable(self, cell: Cell, facts: Facts, index: int, replay: Replay) -> None:
        position = self._enter_replayable()
        self._follow(cell, facts, facts.statements[index : index + 1])
        line, source = facts.excerpt(index, index)
        code = digest(ast.dump(facts.parsed.tree.body[index]), *self._futures)
        span = CodeSpan(cell.id, source, self._counts[cell.id], line, ends_cell=False)
        replayable_id = self._unique(f"={code}")
        binds = tuple(replay.binds)
        self._register(
            ReplayableStatement(
                replayable_id,
                position,
                span,
                code,
                binds,
                replay.uses,
                replay.always_replay,
                False,
                self._futures,
            )
        )

    def _add_parameters(self, cell: Cell, declared: list[Parameter]) -> None:
        for parameter in declared:
            position = self._enter_replayable()
            settable = parameter.name not in cell.fixed
            self.world.names.parameters_read = {parameter.name} if settable else set()
            # Its value is not followed, as a run may give it another.
            changeable = parameter.type in ("list", "dict", "NoneType")
            self.world.names.bind(parameter.name, new() if changeable else ())
            if settable and parameter.name not in cell.inherited:
                self.parameters[parameter.name] = parameter
                self.computed.pop(parameter.name, None)
            value = literal(parameter.default)
            span = CodeSpan(
                cell.id, f"{parameter.name} = {value}", self._counts[cell.id], parameter.line, False
            )
            replayable_id = self._unique(f"={parameter.name}")
            self._register(
                ReplayableStatement(
                    replayable_id, position, span, value, (parameter.name,), is_parameter=settable
                )
            )

    def _register(self, replayable: ReplayableStatement) -> None:
        self.replayables.append(replayable)
        for number, name in enumerate(replayable.binds):
            self.world.trail.assign(
                self.world.names.bindings[name], "replayable", reference(replayable.id, number)
            )

    def _note_computed(self, node: ast.stmt) -> None:
        for found in ast.walk(node) if isinstance(node, ast.Assign | ast.AnnAssign) else ():
            if (
                isinstance(found, ast.Name)
                and isinstance(found.ctx, ast.Store)
                and found.id not in self.parameters
            ):
                self.computed[found.id] = tuple(sorted(self.world.names.parameters_read))
