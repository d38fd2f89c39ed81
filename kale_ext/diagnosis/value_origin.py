"""Follows a bad value back from the line where it was refused to the statement that made it so."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from kale_ext.diagnosis.evidence.models import Evidence, ExecutedStatement, Incident, VariableSummary
from kale_ext.model.manifest import SUMMARIZED_TYPES

FLAWS: dict[str, Callable[[VariableSummary], bool]] = {
    "nan": lambda value: value.nan > 0,
    "empty": lambda value: bool(value.shape and 0 in value.shape) and value.type not in ("str", "dict"),
    "none": lambda value: value.type == "NoneType",
}
"""For each value of a rule's `trace`, whether a variable has that flaw."""
_MAKES_NAN = re.compile(
    r"(?i:\b(nan|inf)\b)|\bNone\b|\bNA\b|coerce| / "
    r"|\b(merge|join|concat|reindex|shift|diff|pct_change|rolling|map|where|mask|pivot|unstack|log\w*|sqrt)\("
)


@dataclass(frozen=True, slots=True)
class ValueOrigin:
    """Where a bad value was made, and how it reached the failing step."""

    statement: ExecutedStatement
    value: VariableSummary
    """The value as the statement's part left it."""
    handed_on_by: tuple[str, ...]
    """The steps between the origin and the failing step."""
    file: str = ""
    """The table from which the gaps were read, if any."""
    unchecked: tuple[str, ...] = ()
    """The part's inputs that could not be looked at, and may have had the flaw already."""


class OriginFinder:
    """Answers where the values and files of an incident's failing statement came from."""

    def __init__(self, evidence: Evidence, incident: Incident) -> None:
        self._evidence, self._incident = evidence, incident
        self._by_id = {statement.id: statement for statement in evidence.statements}
        own = [statement for statement in evidence.statements if statement.step == incident.step]
        self._failing = own[-1] if own and incident.cell else None
        self._values = {(value.part, value.name): value for value in (*evidence.values, *incident.earlier)}

    def place(self, statement: ExecutedStatement) -> str:
        return self._evidence.place(statement.cell, statement.line)

    def step_of(self, part: str) -> str:
        return next((each.step for each in self._by_id.values() if each.part == part), part)

    def last_change(self, name: str) -> ExecutedStatement | None:
        """The last statement that made or changed a variable of the failing statement."""
        makers = self._makers(self._failing, name) if self._failing else []
        return makers[-1] if makers else None

    def last_with_columns(self, name: str, columns: list[str]) -> VariableSummary | None:
        """The nearest frame that `name` was made from and that still had the columns."""
        for statement in reversed(self._closure(filter(None, [self.last_change(name)]), None)):
            for value in self._incident.earlier:
                if value.part == statement.part and set(columns) <= set(value.columns or ()):
                    return value
        return None

    def file_writer(self) -> tuple[str, ExecutedStatement] | None:
        """A file that the failing statement read, and the last statement before it to write that."""
        failing = self._failing
        if not failing:
            return None
        for statement in reversed(self._by_id.values()):
            for path in statement.files_written:
                if statement.id < failing.id and path in failing.files_read:
                    return path, statement
        return None

    def origin(self, flaw: str, text: str) -> ValueOrigin | None:
        """Where the failing statement's flawed value was made; None if that cannot be told.

        `text` is the exception's, which may say which of several values it is about.
        """
        flawed = [value for value in self._incident.variables if FLAWS[flaw](value)]
        flawed.sort(key=lambda value: not re.search(rf"(?i)Input {re.escape(value.name[:1])}\b", text))
        value = next((value for value in flawed if self.last_change(value.name)), None)
        if not self._failing or (not value and flaw == "none"):
            return None
        makers = self._makers(self._failing, value.name) if value else [self._failing]
        columns = set(value.nan_columns) if value else set()
        columns = {name for name in columns if _mentions(self._source(self._failing), name)} or columns
        handed_on_by: list[str] = []
        while True:
            inside = self._closure(makers, makers[-1].part) if flaw != "none" else makers[-1:]
            if not (earlier := self._flawed_input(inside, flaw, columns)):
                break
            handed_on_by.insert(0, makers[-1].step)
            makers, value, columns = earlier
        if not value:
            return None
        statement, file = self._likeliest(inside, makers, columns) if flaw == "nan" else (makers[-1], "")
        passed = (
            step for step in dict.fromkeys(handed_on_by) if step not in (statement.step, self._incident.step)
        )
        value = replace(value, nan_columns=[name for name in value.nan_columns if name in columns])
        return ValueOrigin(
            statement, value, tuple(passed), file, self._unchecked_inputs(inside) if flaw == "nan" else ()
        )

    def _unchecked_inputs(self, inside: list[ExecutedStatement]) -> tuple[str, ...]:
        seen = {(value.part, value.name) for value in self._incident.earlier}
        inputs = {
            (makers[-1].part, name)
            for statement in inside
            for name in statement.takes
            if (makers := self._makers(statement, name)) and makers[-1].part != statement.part
        }
        unchecked = (self._values[key] for key in sorted(inputs - seen) if key in self._values)
        return tuple(value.name for value in unchecked if value.type in SUMMARIZED_TYPES)

    def _makers(self, statement: ExecutedStatement, name: str) -> list[ExecutedStatement]:
        """The statements that made or changed the value that `statement` uses under `name`, in order."""
        numbers = sorted(statement.takes.get(name, ()))
        return [self._by_id[number] for number in numbers if number in self._by_id and number < statement.id]

    def _closure(self, statements: Iterable[ExecutedStatement], part: str | None) -> list[ExecutedStatement]:
        """The statements and all that they depend on, in order; with `part`, only within that part."""
        found: dict[int, ExecutedStatement] = {}
        pending = list(statements)
        while pending:
            statement = pending.pop()
            if statement.id not in found and part in (None, statement.part):
                found[statement.id] = statement
                pending += (maker for name in statement.takes for maker in self._makers(statement, name))
        return [found[number] for number in sorted(found)]

    def _flawed_input(
        self, inside: list[ExecutedStatement], flaw: str, columns: set[str]
    ) -> tuple[list[ExecutedStatement], VariableSummary, set[str]] | None:
        """An input from another part that had the flaw already, with its makers and flawed columns."""
        source = "\n".join(map(self._source, inside))
        for statement in inside:
            for name in statement.takes:
                makers = self._makers(statement, name)
                value = self._values.get((makers[-1].part, name)) if makers else None
                if not value or value.part == statement.part or not FLAWS[flaw](value):
                    continue
                own = set(value.nan_columns)
                named = {column for column in own if _mentions(source, column)}
                if columns and value.columns and not columns & own and not named:
                    continue  # Its gaps are in other columns.
                return makers, value, columns & own or named or own
        return None

    def _likeliest(
        self, inside: list[ExecutedStatement], makers: list[ExecutedStatement], columns: set[str]
    ) -> tuple[ExecutedStatement, str]:
        """The statement that most likely made the NaN, and the file that it came from, if any.

        Values are seen only between parts, so within one this goes by files, warnings and the source.
        """
        for statement in inside:
            for path in statement.files_read:
                gaps = set(self._evidence.gaps.get(path, ()))
                if gaps & columns or (gaps and not columns):
                    return statement, path
        log = self._evidence.logs.get(makers[-1].step, {}).get("stderr", "")
        warned = (each for each in inside if f"<cell {each.cell}>:{each.line}: RuntimeWarning" in log)
        able = [each for each in inside if _MAKES_NAN.search(self._source(each))]
        naming = (each for each in able if any(_mentions(self._source(each), column) for column in columns))
        reading = (each for each in inside if each.files_read and not able)
        return next(iter([*warned, *naming, *able, *reading, makers[-1]])), ""

    def _source(self, statement: ExecutedStatement) -> str:
        return self._evidence.lines(statement.cell, statement.line, statement.end_line)


def _mentions(source: str, column: str) -> bool:
    return re.search(rf"""["'.]{re.escape(column)}\b""", source) is not None
