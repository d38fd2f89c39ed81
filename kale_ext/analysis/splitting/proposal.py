"""Cuts a notebook into steps: at its headings, and where independent work begins."""

from dataclasses import dataclass, field, replace

from kale_ext.analysis.facts.cell import facts_of
from kale_ext.analysis.flow.usage import CARRIES_VARIABLE, Usage
from kale_ext.analysis.splitting.naming import Activity, activity_of, name_from_code, name_from_heading
from kale_ext.analysis.splitting.results import only_prints, propose_metrics
from kale_ext.analysis.splitting.shared_cells import propose_roles
from kale_ext.analysis.walk import Walk
from kale_ext.model.document import Cell, Document, Proposal, Role

_TAGS: dict[Role, str] = {
    "imports": "imports",
    "functions": "functions",
    "parameters": "pipeline-parameters",
    "metrics": "pipeline-metrics",
}


@dataclass(slots=True)
class _Step:
    heading: str | None
    cells: list[Cell] = field(default_factory=list)
    activities: set[Activity] = field(default_factory=set)


def propose(document: Document) -> Proposal:
    """Tags for the cells that are in no step and have none."""
    cells = [cell for cell in document.cells if cell.role != "skip"]
    free = {c.id for c in cells if not c.tagged and c.step is None and facts_of(c.source).statements}
    free -= {cell.id for cell in cells if cell.role == "metrics" and only_prints(cell)}
    roles = propose_roles(cells, free)
    if roles and "step" not in roles.values() and not any(cell.step for cell in cells):
        roles[list(roles)[-1]] = "step"

    metrics: list[str] = []
    if not document.metrics and not any(cell.role == "metrics" for cell in cells):
        metrics = propose_metrics([cell for cell in cells if roles.get(cell.id, cell.role) == "step"])
        last = next((cell for cell in reversed(cells) if cell.source.strip()), None)
        if last and last.id in free and (printed := only_prints(last)) and set(printed) <= set(metrics):
            roles[last.id] = "metrics"
            metrics = [name for name in metrics if name not in printed]

    steps = _cut(document, cells, roles)
    taken = {cell.step for cell in cells if cell.step}
    wanted = {cell: _TAGS[role] for cell, role in roles.items() if role != "step"}
    for step in steps:
        base = name = name_from_heading(step.heading or "") or name_from_code(step.cells)
        number = 1
        while name in taken:
            name = f"{base}_{(number := number + 1)}"
        taken.add(name)
        wanted |= {cell.id: f"step:{name}" for cell in step.cells}

    tags, above = {}, None
    for cell in cells:
        if cell.id in wanted and (wanted[cell.id] != above or roles[cell.id] != "step"):
            tags[cell.id] = wanted[cell.id]
        above = wanted.get(cell.id, None if cell.tagged else above)
    return Proposal(tags, tuple(metrics))


def _cut(document: Document, cells: list[Cell], roles: dict[str, Role]) -> list[_Step]:
    # With a step for each cell, the walk tells which cell needs which.
    apart = [
        replace(c, role=roles[c.id], step=f"({c.id})" if roles[c.id] == "step" else None)
        if c.id in roles
        else c
        for c in cells
    ]
    part_of = Walk(document, apart).part_of
    working = [cell for cell in cells if roles.get(cell.id) == "step"]
    uncuttable = _uncuttable([part_of[cell.id] for cell in working])
    has_headings = sum(cell.heading is not None for cell in cells[1:]) > 0

    steps: list[_Step] = []
    heading = None
    for cell in cells:
        # A heading above the first imports is the notebook's title, or is about those imports.
        heading = cell.heading or (heading if steps else None)
        if roles.get(cell.id) != "step":
            heading = None if cell.step else heading
            continue
        activity, part = activity_of(cell), part_of[cell.id]
        if not steps or (heading and part not in uncuttable):
            steps.append(_Step(heading if has_headings else None))
        elif part not in uncuttable and _starts_new_work(steps[-1], activity, has_headings):
            steps.append(_Step(None, _take_preparation(steps[-1], part, part_of, uncuttable)))
        steps[-1].cells.append(cell)
        steps[-1].activities.add(activity)
        heading = None
        if (
            len(steps) > 1
            and not steps[-1].heading
            and not _stands_alone(steps[-2], steps[-1], part_of, has_headings)
        ):
            steps[-2].cells += steps[-1].cells
            steps[-2].activities |= steps.pop().activities
    return steps


def _uncuttable(parts: list[Usage]) -> set[Usage]:
    """The parts that no step may start with: an unsaveable value, or `_`, passes just above them."""
    spans = [
        (source.position, part.position)
        for part in parts
        for source, links in part.links.items()
        if any(link.cause == "together" for link in links)
    ]
    joined = {part for part in parts if any(start < part.position <= end for start, end in spans)}
    return joined | {
        part for part in parts if any(name[:1] == "_" and name[1:].isdigit() for name in part.reads)
    }


def _starts_new_work(step: _Step, activity: Activity, has_headings: bool) -> bool:
    if has_headings:
        return activity == "train" and "train" in step.activities
    if activity in ("train", "load"):
        return step.activities != {"show"}
    if activity == "prepare":
        return not step.activities.isdisjoint({"load", "train"})
    return activity in ("evaluate", "save") and activity not in step.activities


def _take_preparation(
    step: _Step, part: Usage, part_of: dict[str, Usage], uncuttable: set[Usage]
) -> list[Cell]:
    """A model is often made in one cell and fitted in the next; they belong together."""
    last = step.cells[-1]
    links = part.links.get(part_of[last.id], {})
    makes_model = activity_of(last) == "prepare" and len({link.subject for link in links}) == 1
    if (
        len(step.cells) > 1
        and makes_model
        and "train" in step.activities
        and part_of[last.id] not in uncuttable
    ):
        return [step.cells.pop()]
    return []


def _stands_alone(above: _Step, step: _Step, part_of: dict[str, Usage], has_headings: bool) -> bool:
    """Whether a cut that no heading asks for is worth making."""
    inside = {part_of[cell.id] for cell in above.cells}
    sources = {
        source
        for cell in step.cells
        for source, links in part_of[cell.id].links.items()
        if any(link.cause in CARRIES_VARIABLE for link in links) and source.kind == "step"
    }
    trained = {part_of[cell.id] for cell in above.cells if activity_of(cell) == "train"}
    if has_headings:
        return sources.isdisjoint(trained)
    if "train" in above.activities and "train" not in step.activities:
        # Scoring one model is part of its branch; comparing several is not.
        fitted = {
            source
            for source in sources
            if any(
                activity_of(Cell(p.cell, p.source, "step")) in ("train", "evaluate") for p in source.pieces
            )
        }
        return not fitted or not fitted <= inside
    return True
