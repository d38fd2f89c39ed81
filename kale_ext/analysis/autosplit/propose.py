"""Cuts a notebook into steps: at its headings, and where independent work begins."""

import ast
from dataclasses import dataclass, field, replace
from itertools import pairwise

from kale_ext.analysis.autosplit.metrics import only_prints, propose_metrics
from kale_ext.analysis.autosplit.naming import (
    Activity,
    activity_of,
    is_about_setup,
    makes_model_for,
    name_from_code,
    name_from_heading,
)
from kale_ext.analysis.autosplit.shared_cells import propose_roles
from kale_ext.analysis.dataflow.usage import CARRIES_VARIABLE, PartUsage
from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.analysis.ir.deep_code import recursion_guard
from kale_ext.analysis.walker import Walker
from kale_ext.model.document import Cell, Document, Proposal, Role

_TAGS: dict[Role, str] = {
    "imports": "imports",
    "functions": "functions",
    "parameters": "pipeline-parameters",
    "metrics": "pipeline-metrics",
}


@dataclass(slots=True)
class _ProposedStep:
    heading: str | None
    cells: list[Cell] = field(default_factory=list)
    parts: dict[PartUsage, Activity] = field(default_factory=dict)

    @property
    def activities(self) -> set[Activity]:
        return set(self.parts.values())


@recursion_guard()
def propose(document: Document) -> Proposal:
    """Propose tags for the cells that are in no step and have none, and metrics if the notebook has none."""
    cells = [cell for cell in document.cells if cell.role != "skip"]
    own = [cell for cell in cells if not cell.scope]
    free = {c.id for c in own if not c.tagged and c.step is None and lower_cell(c.source).statements}
    free -= {cell.id for cell in cells if cell.role == "metrics" and only_prints(cell)}
    roles = propose_roles(cells, free)
    if roles and "step" not in roles.values() and not any(cell.step for cell in cells):
        roles[list(roles)[-1]] = "step"

    metrics: list[str] = []
    if not document.metrics and not any(cell.role == "metrics" for cell in own):
        metrics = propose_metrics([cell for cell in own if roles.get(cell.id, cell.role) == "step"])
        last = next((cell for cell in reversed(cells) if cell.source.strip()), None)
        printed = only_prints(last) if last and last.id in free else []
        if last and printed and set(printed) <= set(metrics):
            roles[last.id] = "metrics"
            metrics = [name for name in metrics if name not in printed]

    steps = _cut(document, cells, roles)
    taken = {cell.step for cell in document.own_cells() if cell.step}
    wanted = {cell: _TAGS[role] for cell, role in roles.items() if role != "step"}
    headings = [step.heading for step in steps if step.heading]
    for index, step in enumerate(steps):
        after_models = index > 1 and all("train" in above.activities for above in steps[index - 2 : index])
        base = name_from_heading(step.heading or "", headings) or name_from_code(step.cells, after_models)
        name = base
        number = 1
        while name in taken:
            number += 1
            name = f"{base}_{number}"
        taken.add(name)
        wanted |= {cell.id: f"step:{name}" for cell in step.cells}

    tags = {}
    above = None
    for cell in cells:
        if cell.id in wanted and (wanted[cell.id] != above or roles[cell.id] != "step"):
            tags[cell.id] = wanted[cell.id]
        above = wanted.get(cell.id, None if cell.tagged else above)
    return Proposal(tags, tuple(metrics))


def _cut(document: Document, cells: list[Cell], roles: dict[str, Role]) -> list[_ProposedStep]:
    """Group the cells whose proposed role is "step" into steps."""
    # With a step for each cell, the walk tells which cell needs which.
    apart = [
        replace(c, role=roles[c.id], step=f"({c.id})" if roles[c.id] == "step" else None)
        if c.id in roles
        else c
        for c in cells
    ]
    walker = Walker().walk(document, apart)
    part_of = walker.part_of
    setups = [part for part in walker.parts if part.kind == "setup"]
    working = [cell for cell in cells if roles.get(cell.id) == "step"]
    uncuttable = {part_of[cell.id] for cell in working if _reads_earlier_output(part_of[cell.id])}
    has_headings = any(cell.heading is not None for cell in cells[1:])

    activities = {cell.id: activity_of(cell) for cell in working}
    for cell, following in pairwise(working):
        # A model is often made in one cell and fitted in the next; they belong together.
        if activities[cell.id] == "prepare" and not following.heading and makes_model_for(cell, following):
            activities[cell.id] = "train"
            uncuttable.add(part_of[following.id])
    doing = {part_of[cell]: activity for cell, activity in activities.items()}

    steps: list[_ProposedStep] = []
    heading = None
    for cell in cells:
        heading = cell.heading or heading
        if cell is cells[0] and (roles.get(cell.id) != "step" or _has_imports(cell)):
            heading = None  # It is the notebook's title.
        if roles.get(cell.id) != "step":
            if cell.step or (heading and not steps and is_about_setup(heading)):
                heading = None
            continue
        part = part_of[cell.id]
        if not steps or (
            part not in uncuttable
            and (
                heading
                or _starts_new_work(steps[-1], part, doing, has_headings)
                or any(_waits_for(setup, steps[-1]) for setup in setups if setup.position < part.position)
            )
        ):
            steps.append(_ProposedStep(heading if has_headings else None))
        steps[-1].cells.append(cell)
        steps[-1].parts[part] = doing[part]
        heading = None
    return steps


def _has_imports(cell: Cell) -> bool:
    return any(isinstance(node, ast.Import | ast.ImportFrom) for node in lower_cell(cell.source).nodes)


def _reads_earlier_output(part: PartUsage) -> bool:
    """Whether a part reads `_` or the like, and so belongs with the cell above it."""
    return any(name[:1] == "_" and name[1:].isdigit() for name in part.reads)


def _waits_for(setup: PartUsage, step: _ProposedStep) -> bool:
    """Whether set-up code must run after a step's cells so far, which the next cell then cannot join."""
    return not step.parts.keys().isdisjoint(setup.links)


def _starts_new_work(
    step: _ProposedStep, part: PartUsage, doing: dict[PartUsage, Activity], has_headings: bool
) -> bool:
    """Whether to make a cut that no heading asks for."""
    activity = doing[part]
    sources = {
        source
        for source, links in part.links.items()
        if source in doing and any(link.cause in CARRIES_VARIABLE for link in links)
    }
    if has_headings:
        return activity == "train" and "train" in step.activities and sources.isdisjoint(step.parts)
    if "train" in step.activities:
        # Scoring one model is part of its branch; comparing several is not.
        fitted = {source for source in sources if doing[source] in ("train", "evaluate")}
        return not fitted <= step.parts.keys() or (not fitted and activity in ("train", "load", "prepare"))
    if activity in ("train", "load"):
        return step.activities != {"show"}
    if activity == "prepare":
        return "load" in step.activities
    return activity in ("evaluate", "save") and activity not in step.activities
