"""Takes slow statements from the statement cache. It has the hooks that a rewritten cell calls."""

import ast
import builtins
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from kale_ext.model.plan import Part
from kale_ext.model.restore import RestoreCell, RestoreTask
from kale_ext.model.traces import Traces
from kale_ext.store.statement_entries import StatementEntries
from kale_ext.util.file_times import renew_times
from kale_ext.worker.nondeterminism.kept_logs import logs_are_kept
from kale_ext.worker.restore.hash_order import HashOrder
from kale_ext.worker.restore.showing import Console
from kale_ext.worker.restore.statements import blank_lines
from kale_ext.worker.shell_state import ShellState
from kale_ext.worker.statement_cache.hashing import Deadline
from kale_ext.worker.statement_cache.lookup import Lookup, Site
from kale_ext.worker.statement_cache.refusal import RefusedError
from kale_ext.worker.statement_cache.units import HOOKS_NAME, Rewriter, Unit, is_called_from_function
from kale_ext.worker.statement_cache.unwatched import getpid, perf_counter

_MIN_LOOKUP_SECONDS = 0.5
"""Lookups that find nothing may take this long for each unit, or as long as the unit itself once took."""


class SlowUnits:
    """One per restore. Only the statements with a unit that has been slow are rewritten."""

    iter = iter
    """Called in the cell's own frame, where its errors belong."""

    def __init__(self, task: RestoreTask, shell: ShellState, hash_order: HashOrder, undo: ExitStack) -> None:
        self.site: Site | None = None
        """That of the running part. None if it reuses no statement."""
        self.line = 0
        """The line of the running statement."""
        self.reused_seconds: list[float] = []
        self._task = task
        self._shell = shell
        self._hash_order = hash_order
        self._console = Console(shell.ipython)
        folders = {options.folder for options in task.statement_caches.values()}
        self._slow_code = {code for each in folders for code in StatementEntries(Path(each)).slow_code()}
        self.has_entries = bool(self._slow_code)
        self._units: list[Unit] = []
        self._allowance: dict[Unit, float] = {}
        """How much time each slow unit's lookups may still take."""
        self._cell = task.cells[0]
        self._value: object = None
        self._quick_turns: Iterator[object] = iter(())
        self._pid = getpid()
        setattr(builtins, HOOKS_NAME, self)
        undo.callback(vars(builtins).pop, HOOKS_NAME, None)

    def rewrite(self, statements: list[ast.stmt], part: Part, cell: RestoreCell) -> list[ast.stmt]:
        """Some statements of a cell that is about to run, as they are to run."""
        self._cell = cell
        if part.id not in self._task.statement_caches:
            return statements
        return [self._rewritten(each, None) for each in statements]

    def rewrite_magic(self, tree: ast.Module) -> ast.Module:
        if is_called_from_function(self._shell.user_ns):
            return tree
        return ast.Module([self._rewritten(each, self.line) for each in tree.body], [])

    def _rewritten(self, statement: ast.stmt, line: int | None) -> ast.stmt:
        first = len(self._units)
        try:
            tree = Rewriter(self._units, self._cell.id, line).cell(ast.Module([statement], []))
            is_slow = any(unit.code in self._slow_code for unit in self._units[first:])
        except RecursionError:
            return statement
        return tree.body[0] if is_slow else statement

    # The hooks. `statement_cache/units.py` shows the calls.

    def enter(self, number: int) -> bool:
        """Whether the unit must run. If not, all that it would do has been done."""
        unit, site = self._units[number], self.site
        if unit.code not in self._slow_code or not site or getpid() != self._pid:
            return True
        if unit not in self._allowance:
            latest = site.entries.latest(unit.code)
            self._allowance[unit] = max(latest.seconds, _MIN_LOOKUP_SECONDS) if latest else 0.0
        if self._allowance[unit] <= 0 or not self._console.is_in_place() or self._is_measured(unit, site):
            return True
        began = perf_counter()
        seconds = self._reuse(unit, site)
        if seconds is None:
            self._allowance[unit] -= perf_counter() - began
            return True
        self.reused_seconds.append(seconds)
        return False

    def leave(self, number: int, value: object) -> object:
        return value

    def reused_value(self) -> object:
        value, self._value = self._value, None
        return value

    def turns(self, number: int, items: Iterator[object]) -> Iterator[object]:
        """The loop's items, if its body has a slow unit. Else they are left for `quick_turns`."""
        loop = self._units[number]
        if any(unit.code in self._slow_code and _is_inside(unit, loop) for unit in self._units[number:]):
            return items
        self._quick_turns = items
        return iter(())

    def quick_turns(self, number: int) -> Iterator[object]:
        items, self._quick_turns = self._quick_turns, iter(())
        return items

    def _is_measured(self, unit: Unit, site: Site) -> bool:
        """Whether a stopwatch whose reading is kept times the unit, which must then really run."""
        source = self._cell.source
        line = unit.line + blank_lines(source)
        slack = source.count("\\\n")  # IPython joins the lines of a magic.

        def is_in(stretches: tuple[tuple[str, int, int], ...]) -> bool:
            return any(cell == unit.cell and first - slack <= line <= last for cell, first, last in stretches)

        if is_in(site.part.measured):
            return True
        return is_in(site.part.clocks.logged) and logs_are_kept(site.variables, site.process.imports.is_own)

    def _reuse(self, unit: Unit, site: Site) -> float | None:
        """Put an earlier result in place, and return how long that took to make. None if there is none."""
        try:
            lookup = Lookup(unit, site, Deadline(self._allowance[unit]), looks_afresh=True)
        except Exception:  # Whatever has gone wrong, the notebook goes on without the cache.
            return None
        try:
            try:
                found = lookup.find(lambda entry: self._hash_order.allows_unit(unit, lookup.inputs, site))
            except Exception:
                return None
            if isinstance(found, RefusedError):
                return None
            entry, result = found
            lookup.put_back(entry, result, lambda traces: renew_outputs(traces, site.folder))
        finally:
            lookup.release()
        self._console.repeat(result.outputs)
        self._value = result.value
        return entry.seconds


def renew_outputs(traces: Traces, folder: Path) -> None:
    """Give the files that reused code has left the times that running the code now would give them."""
    renew_times([str(folder / name) for name in traces.renewable_outputs()])


def _is_inside(unit: Unit, loop: Unit) -> bool:
    return unit.parent is not None and (unit.parent is loop or _is_inside(unit.parent, loop))
