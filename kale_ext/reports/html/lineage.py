"""The page's "Lineage" section: what each metric and variable came from, and what depends on it."""

from dataclasses import dataclass

from kale_ext.model.report import Lineage, LineageSide, Report, Statement
from kale_ext.reports.html.formatting import shortened

_MAX_VALUES = 300
_MAX_NAMES = 20
_MAX_STATEMENTS = 30
_MAX_PARAMETER_LENGTH = 80


@dataclass(frozen=True, slots=True)
class NameList:
    label: str
    """The field of `LineageSide` that the names are from."""
    names: list[str]
    omitted: int


@dataclass(frozen=True, slots=True)
class LineagePanel:
    """The sources or the dependents of a value, cut down to the statements nearest to it."""

    name_lists: list[NameList]
    statements: list[Statement]
    omitted_statements: int
    is_empty: bool


@dataclass(frozen=True, slots=True)
class LineageEntry:
    value: Lineage
    sources: LineagePanel
    dependents: LineagePanel


@dataclass(frozen=True, slots=True)
class LineageSection:
    entries: list[LineageEntry]
    omitted: int


def lineage_section(report: Report) -> LineageSection | None:
    """The lineage of the first values, or None if the report has none."""
    if not report.lineage:
        return None
    statements = {statement.id: statement for statement in report.statements}
    entries = [
        LineageEntry(
            value,
            sources=_panel(value.sources, value.sources.statements[-_MAX_STATEMENTS:], statements),
            dependents=_panel(value.dependents, value.dependents.statements[:_MAX_STATEMENTS], statements),
        )
        for value in report.lineage[:_MAX_VALUES]
    ]
    return LineageSection(entries, omitted=len(report.lineage) - len(entries))


def _panel(related: LineageSide, nearest_ids: list[int], statements: dict[int, Statement]) -> LineagePanel:
    parameters = [
        shortened(f"{name}={value!r}", _MAX_PARAMETER_LENGTH) for name, value in related.parameters.items()
    ]
    names_by_label = {
        "steps": related.steps,
        "parameters": parameters,
        "files": related.files,
        "variables": related.variables,
        "metrics": related.metrics,
    }
    name_lists = [
        NameList(label, names[:_MAX_NAMES], omitted=max(len(names) - _MAX_NAMES, 0))
        for label, names in names_by_label.items()
        if names
    ]
    nearest = [statements[number] for number in nearest_ids if number in statements]
    return LineagePanel(
        name_lists,
        nearest,
        omitted_statements=len(related.statements) - len(nearest),
        is_empty=not nearest and not related.metrics,
    )
