"""The lineage of each metric and variable."""

from collections.abc import Sequence

from kale_ext.model.report import Lineage, Related, Report
from kale_ext.reports.html.anchors import Links, first_line
from kale_ext.reports.html.formatting import Markup, facts, shortened, size, tag, with_code

_MAX_VALUES = 300
_MAX_NAMES = 20
_MAX_STATEMENTS = 30


def origins(report: Report, links: Links) -> list[Markup | None]:
    if not report.lineage:
        return []
    titles = tag(
        "div.value.quiet", (tag("span", each) for each in ("name", "type", "shape", "stored", "step"))
    )
    further = len(report.lineage) - _MAX_VALUES
    return [
        titles,
        *(_entry(each, number, links) for number, each in enumerate(report.lineage[:_MAX_VALUES])),
        tag("p.quiet", with_code(f"`kale-ext lineage` gives the other {further}.")) if further > 0 else None,
    ]


def _entry(lineage: Lineage, number: int, links: Links) -> Markup:
    summary = tag(
        "summary.value",
        tag("span", tag("code", lineage.name), lineage.kind == "metric" and tag("span.quiet", " metric")),
        tag("span", lineage.type),
        tag("span", " \N{MULTIPLICATION SIGN} ".join(map(str, lineage.shape or ()))),
        tag("span", tag("span.quiet", "no") if lineage.size is None else size(lineage.size)),
        tag("span", lineage.step),
    )
    sources, dependents = lineage.sources, lineage.dependents
    sides = (
        _side("It came from", sources, sources.statements[-_MAX_STATEMENTS:], links),
        _side("What depends on it", dependents, dependents.statements[:_MAX_STATEMENTS], links),
    )
    # The anchor is inside, as a browser opens a closed entry for that.
    return tag("details.lineage", summary, tag("div.columns", sides, id=f"value-{number}"))


def _side(title: str, related: Related, nearest: list[int], links: Links) -> Markup:
    groups: dict[str, Sequence[object]] = {
        "steps": [links.step(name) for name in related.steps],
        "parameters": [shortened(f"{name}={value!r}", 80) for name, value in related.parameters.items()],
        "files": related.files,
        "variables": related.variables,
        "metrics": related.metrics,
    }
    statements = [links.statements[number] for number in nearest if number in links.statements]
    further = len(related.statements) - len(statements)
    return tag(
        "div",
        tag("h4", title),
        facts((label, _listed(names)) for label, names in groups.items() if names),
        facts((links.place(each.cell, each.line), first_line(each)) for each in statements),
        further > 0 and tag("p.quiet", f"And {further} further off."),
        not statements and not related.metrics and tag("p.quiet", "Nothing."),
    )


def _listed(names: Sequence[object]) -> list[object]:
    shown: list[object] = [(", " * bool(at), name) for at, name in enumerate(names[:_MAX_NAMES])]
    return [*shown, len(names) > _MAX_NAMES and f" and {len(names) - _MAX_NAMES} more"]
