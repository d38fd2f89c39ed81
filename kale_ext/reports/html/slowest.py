"""The page's "Slowest statements" section."""

from kale_ext.model.report import Report, Statement

MIN_WEIGHT = 0.01
"""A statement is not marked as slow if it took less than this fraction of the slowest one's time."""
_MAX_STATEMENTS = 15


def slowest_section(report: Report) -> list[Statement]:
    """The statements to list, the slowest first."""
    return [statement for statement in report.statements[:_MAX_STATEMENTS] if statement.weight >= MIN_WEIGHT]
