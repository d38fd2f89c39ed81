"""Goes down the notebook once, cutting it into parts and replayable statements, and interpreting each."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from operator import eq
from typing import Literal, Self

from kale_ext.analysis.dataflow.abstract_values import new, text
from kale_ext.analysis.dataflow.bindings import Binding
from kale_ext.analysis.dataflow.functions import CallInterpreter
from kale_ext.analysis.dataflow.state import AbstractState
from kale_ext.analysis.dataflow.undo_log import UndoLog
from kale_ext.analysis.dataflow.usage import Link, PartUsage
from kale_ext.analysis.ir import ops
from kale_ext.analysis.ir.cell import CellIR, digest, lower_cell, opaque_cell
from kale_ext.analysis.parameter_statements import Declaration, as_one_statement, declarations_in
from kale_ext.analysis.replayable import ReplayCheck
from kale_ext.model.document import SHARED_ROLES, Cell, Document, StepOptions
from kale_ext.model.manifest import reference
from kale_ext.model.plan import CodeSpan, Parameter, ReplayableStatement

_MAX_CHECKPOINTS = 32
"""About how many checkpoints a walk keeps. Each takes time in proportion to the notebook."""


def _independent_steps(document: Document) -> frozenset[str | None]:
    """The steps with `effects:independent`. None stands for the code outside the steps."""
    options: dict[str | None, StepOptions] = {None: document.defaults}
    options.update(document.options.items())
    return frozenset(step for step, own in options.items() if own.independent_effects)


def _settings_of(document: Document) -> tuple[object, ...]:
    return (
        document.own_modules,
        document.has_startup_code,
        document.ordered_random,
        _independent_steps(document),
    )


class Walker:
    """Walks a document's cells, and holds the results: `parts`, `replayables`, `parameters` and `state`.

    A `resumable` walker may walk one document after another, and repeats only what differs. A `cautious` one
    assumes more changes, for a caller that has no run to check the guess.
    """

    def __init__(self, resumable: bool = False, cautious: bool = False) -> None:
        self._cautious = cautious
        self._resumable = resumable
        self._walked: list[tuple[Cell, int | None]] = []
        """The cells of the last walk, each with its execution count."""
        self._checkpoints: dict[int, int] = {}
        """The undo log's checkpoints, by the number of cells that had been walked."""
        self._settings: tuple[object, ...] | None = None
        """What the last walk took from its document beside the cells. If it changes, no checkpoint holds."""

    def _start(self, document: Document) -> None:
        self.state = AbstractState(document.own_modules, document.ordered_random, UndoLog(self._resumable))
        self.state.has_unseen_names = document.has_startup_code
        self.state.is_cautious = self._cautious
        self.parts: list[PartUsage] = []
        self.replayables: list[ReplayableStatement] = []
        self.parameters: dict[str, Parameter] = {}
        self.computed: dict[str, tuple[str, ...]] = {}
        """The names that a parameters cell assigns without declaring them, with the parameters they read."""
        self._parameter_bindings: dict[str, Binding] = {}
        """The binding that each parameter's declaration made."""
        self.part_of: dict[str, PartUsage] = {}
        """The part of each cell in a step or of a metrics cell, by cell id."""
        self.reference_ends: dict[str, tuple[dict[str, Binding], dict[str, Binding]]] = {}
        """By a reference's cell id, the bindings where its notebook ends: all, and the last in a step."""
        self._interpreter = CallInterpreter(self.state)
        self._open: PartUsage | None = None
        """The part that the next code may join."""
        self._awaited_setup: PartUsage | None = None
        """The setup part that every later part waits for."""
        self._free_of_steps: set[PartUsage] = set()
        """The setup parts that wait for no step."""
        self._seen: dict[str, int] = {}
        """How often each id has been asked for."""
        self._futures: tuple[str, ...] = ()
        self._independent = _independent_steps(document)
        self._settings = _settings_of(document)
        self._checkpoints = {}

    def walk(self, document: Document, cells: Sequence[Cell]) -> Self:
        """Walk `cells`, which are the document's, in the order in which they take effect.

        A cell that leads too deep, as the last of thousands of subclasses does, is walked as opaque code.
        """
        opaque: set[str] = set()
        while too_deep := self._walk(document, cells, opaque):
            opaque.add(too_deep)
            self._forget()
        if opaque:
            self._forget()
        return self

    def _forget(self) -> None:
        """Make the next walk start at the top."""
        self._settings, self._checkpoints = None, {}

    def _walk(self, document: Document, cells: Sequence[Cell], opaque: set[str]) -> str | None:
        """Walk, with the cells of these ids as opaque code. Returns the id of one that is too deep."""
        running = [cell for cell in document.cells if cell.role != "skip" and cell.source.strip()]
        counts = {cell.id: count for count, cell in enumerate(running, 1)}
        wanted = [(cell, counts.get(cell.id)) for cell in cells]
        start = self._resume(document, wanted)
        self._counts = counts
        self._walked = wanted
        state = self.state
        spacing = max(len(cells) // _MAX_CHECKPOINTS, 1)
        for index, cell in enumerate(cells[start:], start):
            if self._resumable and index % spacing == 0:
                owners = self, state, state.names, state.side_effects, state.names.part
                self._checkpoints[index] = state.undo_log.checkpoint(*owners)
            try:
                self._walk_cell(cell, opaque_cell if cell.id in opaque else lower_cell)
            except RecursionError:
                if cell.id in opaque:
                    raise
                return cell.id
        self._close()
        return None

    def _walk_cell(self, cell: Cell, lower: Callable[[str], CellIR]) -> None:
        if cell.role in SHARED_ROLES:
            self._shared_cell(cell, lower(cell.source))
        elif cell.role == "notebook":
            self._close()
            names = self.state.names
            self.reference_ends[cell.id] = dict(names.bindings), dict(names.last_in_a_step)
        elif cell.role != "skip":
            self._whole_cell(cell, lower(cell.source))

    def _resume(self, document: Document, wanted: list[tuple[Cell, int | None]]) -> int:
        """Roll back to the last checkpoint above the first difference. Returns how many cells stay walked."""
        same = len(list(takewhile(bool, map(eq, self._walked, wanted))))
        start = max((index for index in self._checkpoints if index <= same), default=0)
        if self._settings != _settings_of(document):
            start = 0
        if start in self._checkpoints:  # Even to the very start: that frees the rest without the collector.
            self.state.undo_log.roll_back(self._checkpoints[start])
        if not start:
            self._start(document)
        return start

    @property
    def _position(self) -> int:
        return len(self.parts) + len(self.replayables)

    def _unique(self, name: str) -> str:
        """An id from a name: the name itself the first time, then "name (2)" and so on."""
        self._seen[name] = self._seen.get(name, 0) + 1
        return name if self._seen[name] == 1 else f"{name} ({self._seen[name]})"

    def _part(self, kind: Literal["step", "setup", "metrics"], step: str) -> PartUsage:
        """The open part if it belongs to `step`, or else a new one."""
        if self._open and self._open.step == step:
            return self._open
        self._close()
        part = self._open = PartUsage(self._unique(step), self._position, kind, step, self.state.undo_log)
        part.futures = self._futures
        part.independent_effects = (step if kind == "step" else None) in self._independent
        self.parts.append(part)
        self.state.enter(part)
        if self._awaited_setup:
            part.link(self._awaited_setup, Link("process", "what the shared cells set up"))
        self.state.use_patches()
        return part

    def _close(self, only_gives_values: bool = False) -> None:
        self.state.side_effects.leave()
        if self._open:
            self.state.undo_log.assign(self._open, "rebinds", self.state.names.certainly_bound())
        # Setup code is there for its effects, seen or not, so all that is below waits for it.
        if self._open and self._open.kind == "setup" and self._free_of_steps.issuperset(self._open.links):
            self._free_of_steps.add(self._open)
            if not only_gives_values:
                self._awaited_setup = self._open
        self._open = None

    def _whole_cell(self, cell: Cell, cell_ir: CellIR) -> None:
        part = self._part("step", cell.step) if cell.step else self._part("metrics", "(metrics)")
        self.part_of[cell.id] = part
        part.code_spans.append(
            CodeSpan(cell.id, cell.source, self._counts.get(cell.id, 0), may_raise=cell.may_raise)
        )
        part.cell_irs.append(cell_ir)
        self._interpret(cell, cell_ir, cell_ir.statements)

    def _interpret(self, cell: Cell, cell_ir: CellIR, statements: Sequence[ops.Op]) -> None:
        if cell.may_raise and cell_ir.error:
            return  # None of it runs.
        for statement in statements:
            value = self._interpreter.run_statement(statement, cell.id, cell.may_raise)
            if cell_ir.shows_result and statement is cell_ir.statements[-1] and self._open:
                self.state.names.results.append((self._counts[cell.id], self._open, value))
        if "__future__" in cell.source and not cell_ir.error:
            futures = set(self._futures)
            for node in cell_ir.parsed.tree.body:
                if isinstance(node, ast.ImportFrom) and node.module == "__future__":
                    futures.update(alias.name for alias in node.names)
            self._futures = tuple(sorted(futures))

    def _shared_cell(self, cell: Cell, cell_ir: CellIR) -> None:
        """Sort a shared cell's statements into parameters, replayable statements and setup code."""
        if cell_ir.error:
            part = self._part("setup", "(setup)")
            if cell.may_raise:
                part.code_spans.append(CodeSpan(cell.id, cell.source, self._counts[cell.id], may_raise=True))
            self._interpret(cell, cell_ir, cell_ir.statements)
            return
        setup_start: int | None = None
        for index, (node, statement) in enumerate(
            zip(cell_ir.parsed.tree.body, cell_ir.statements, strict=True)
        ):
            # An exception skips the rest of the cell, so all after a statement that may raise is one span.
            may_be_skipped = cell.may_raise and setup_start is not None
            is_declaring = cell.role == "parameters" and not may_be_skipped
            declared = self._declarations_in(node, cell, cell_ir) if is_declaring else []
            check = ReplayCheck(statement, self.state)
            is_text = isinstance(statement, ops.Constant) and index < len(cell_ir.statements) - 1
            if declared:
                setup_start = None
                self._add_parameters(cell, cell_ir, index, declared)
            elif check.is_replayable and (check.binds or check.always_replay) and not cell.may_raise:
                setup_start = None
                if isinstance(node, ast.Import | ast.ImportFrom) and len(node.names) > 1:
                    self._add_imports(cell, node)
                else:
                    self._add_replayable(cell, cell_ir, index, check)
            elif not is_text:
                if setup_start is None:
                    setup_start = index
                self._add_to_setup(cell, cell_ir, setup_start, index)
            if cell.role == "parameters" and not declared:
                self._note_computed(node)

    def _add_to_setup(self, cell: Cell, cell_ir: CellIR, first: int, last: int) -> None:
        """Add statement `last` to the setup part, in one code span with the statements from `first` on."""
        part = self._part("setup", "(setup)")
        line, source = cell_ir.excerpt(first, last)
        if last > first:
            del part.code_spans[-1]
        ends_cell = last == len(cell_ir.statements) - 1
        part.code_spans.append(
            CodeSpan(
                cell.id, source, self._counts[cell.id], line, ends_cell, cell.may_raise, digest(cell.source)
            )
        )
        part.cell_irs.append(lower_cell(cell_ir.excerpt(last, last)[1]))
        self._interpret(cell, cell_ir, cell_ir.statements[last : last + 1])

    def _enter_replayable(self) -> int:
        """Close the open part, start a replayable statement, and return its position."""
        self._close()
        self.state.enter(PartUsage("", self._position, "replayable", "", self.state.undo_log))
        return self._position

    def _add_replayable(
        self, cell: Cell, cell_ir: CellIR, index: int, check: ReplayCheck, split_from: str = ""
    ) -> None:
        position = self._enter_replayable()
        self._interpret(cell, cell_ir, cell_ir.statements[index : index + 1])
        line, source = cell_ir.excerpt(index, index)
        code = digest(ast.dump(cell_ir.parsed.tree.body[index]), *self._futures)
        span = CodeSpan(cell.id, source, self._counts[cell.id], line, False, cell_digest=digest(cell.source))
        replayable_id = self._unique(f"={code}")
        binds = tuple(check.binds)
        self._register(
            ReplayableStatement(
                replayable_id,
                position,
                span,
                code,
                binds,
                uses=check.uses,
                always_replay=check.always_replay,
                futures=self._futures,
                split_from=split_from,
            )
        )

    def _add_imports(self, cell: Cell, node: ast.Import | ast.ImportFrom) -> None:
        """Add an import as one statement for each name, so that a new name leaves the others' ids alone."""
        start = f"from {node.module} import" if isinstance(node, ast.ImportFrom) else "import"
        whole = digest(ast.dump(node), *self._futures)
        for alias in node.names:
            line = node.lineno if alias is node.names[0] else alias.lineno
            alone = lower_cell("\n" * (line - 1) + f"{start} {ast.unparse(alias)}")
            self._add_replayable(cell, alone, 0, ReplayCheck(alone.statements[0], self.state), whole)

    def _declarations_in(self, node: ast.stmt, cell: Cell, cell_ir: CellIR) -> list[Declaration]:
        types = {
            name: each.type
            for name, each in self.parameters.items()
            if self.state.names.bindings.get(name) is self._parameter_bindings.get(name)
            and each.type not in ("NoneType", "list", "tuple", "dict")
        }
        return declarations_in(node, cell, cell_ir.parsed.python, self.state, types)

    def _add_parameters(self, cell: Cell, cell_ir: CellIR, index: int, declared: list[Declaration]) -> None:
        """Add the parameters that the cell's statement `index` declares."""
        for each in declared:
            self._add_parameter(cell, each)
        if declared[0].executed:
            self._add_computed_defaults(cell, cell_ir, index, declared)
        for name in (each.parameter.name for each in declared):
            self._parameter_bindings[name] = self.state.names.bindings[name]

    def _add_parameter(self, cell: Cell, declared: Declaration) -> None:
        parameter, name = declared.parameter, declared.parameter.name
        position = self._enter_replayable()
        settable = name not in cell.fixed
        self.state.names.parameters_read = {name} if settable else set()
        # Its value is not tracked, as a run may give it another.
        changeable = parameter.type in ("list", "dict", "NoneType")
        self.state.names.bind(name, text("*") if parameter.type == "Path" else new() if changeable else ())
        if settable and name not in cell.inherited:
            self.parameters[name] = parameter
            self.computed.pop(name, None)
        source = declared.source and f"{name} = {declared.source}"
        convert = declared.convert
        if name in cell.inherited:  # The including notebook's annotation holds here too.
            outer = (each.convert for each in self.replayables if each.is_parameter and name in each.binds)
            convert = next(outer, convert)
        self._register(
            ReplayableStatement(
                self._unique(f"={name}"),
                position,
                CodeSpan(cell.id, source, self._counts[cell.id], parameter.line, False),
                declared.code,
                (name,),
                is_parameter=settable,
                convert=convert,
                secret_variable=parameter.secret_variable,
            )
        )

    def _add_computed_defaults(
        self, cell: Cell, cell_ir: CellIR, index: int, declared: list[Declaration]
    ) -> None:
        """Add the setup part that evaluates the defaults or converts the overrides, and does nothing else."""
        names, part = self.state.names, self._part("setup", "(setup)")
        for each in declared:
            names.read(each.parameter.name)
        self._add_to_setup(cell, cell_ir, index, index)
        executed, is_pure = as_one_statement(declared), all(each.is_pure for each in declared)
        part.code_spans[-1] = replace(part.code_spans[-1], executed=executed, is_pure=is_pure)
        followed = set(names.parameters_read)
        for name in (each.parameter.name for each in declared):
            names.parameters_read = {name, *followed}
            value = names.bindings[name].value
            names.bind(name, tuple(text("*")[0] if each.kind == "text" else each for each in value))
        self._close(only_gives_values=is_pure)

    def _register(self, replayable: ReplayableStatement) -> None:
        self.replayables.append(replayable)
        for number, name in enumerate(replayable.binds):
            self.state.undo_log.assign(
                self.state.names.bindings[name], "replayable", reference(replayable.id, number)
            )

    def _note_computed(self, node: ast.stmt) -> None:
        """Record the names that a statement of a parameters cell assigns without declaring them."""
        if not isinstance(node, ast.Assign | ast.AnnAssign):
            return
        for found in ast.walk(node):
            if (
                isinstance(found, ast.Name)
                and isinstance(found.ctx, ast.Store)
                and found.id not in self.parameters
            ):
                self.computed[found.id] = tuple(sorted(self.state.names.parameters_read))
