"""A notebook's code cells, with what their tags say."""

from dataclasses import dataclass, field, replace
from typing import Literal

from kale_ext.model.diagnostic import Diagnostic

# "preamble" is code above the first tag. A "notebook" cell has no code, and follows the cells it stands for.
Role = Literal["step", "imports", "functions", "parameters", "preamble", "metrics", "skip", "notebook"]
SHARED_ROLES: frozenset[Role] = frozenset({"imports", "functions", "parameters", "preamble"})


@dataclass(frozen=True, slots=True)
class Secret:
    name: str
    key: str
    variable: str


@dataclass(frozen=True, slots=True)
class StepOptions:
    """What a step's tags ask for. None means that they do not say."""

    limits: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    secrets: tuple[Secret, ...] = ()
    image: str | None = None
    cache: bool | None = None
    report: bool | None = None
    retries: int | None = None
    group: str | None = None
    inherited_limits: tuple[str, ...] = field(default=(), compare=False)
    """The keys of `limits` that come from the notebook's defaults, and so yield to a run's."""

    def over(self, base: "StepOptions") -> "StepOptions":
        """These options, with `base` filling in what they leave open."""
        return StepOptions(
            limits=base.limits | self.limits,
            labels=base.labels | self.labels,
            annotations=base.annotations | self.annotations,
            secrets=tuple({s.variable: s for s in (*base.secrets, *self.secrets)}.values()),
            image=self.image or base.image,
            cache=base.cache if self.cache is None else self.cache,
            report=base.report if self.report is None else self.report,
            retries=base.retries if self.retries is None else self.retries,
            group=self.group or base.group,
            inherited_limits=(
                *self.inherited_limits,
                *(name for name in base.inherited_limits if name not in self.limits),
            ),
        )


@dataclass(frozen=True, slots=True)
class Cell:
    id: str
    source: str
    role: Role
    step: str | None = None
    tagged: bool = False
    """False when the cell only joins the tagged cell above it."""
    prev: tuple[str, ...] = ()
    heading: str | None = None
    """The last Markdown heading between this cell and the code cell above it."""
    scope: str = ""
    """The name of the reference that brought the cell in, if one did."""
    inherited: frozenset[str] = frozenset()
    """Its parameters that a notebook further out declares too."""
    fixed: frozenset[str] = frozenset()
    """Its parameters that a run cannot set."""


def is_within(name: str, scope: str) -> bool:
    """Whether a scope or a step is that reference's, or lies further inside it."""
    return not scope or f"{name}/".startswith(f"{scope}/")


@dataclass(frozen=True, slots=True)
class Reference:
    """A `notebook:` cell."""

    name: str
    """NAME, or OUTER/NAME in a notebook that is itself referred to."""
    cell: str
    path: str
    """As written: relative to the notebook that holds the cell."""
    options: StepOptions
    """What the cell's own tags ask for."""
    defaults: StepOptions = field(default_factory=StepOptions)
    """For the referenced notebook's code outside its steps."""
    metrics: tuple[str, ...] = ()
    """Those that its settings name."""
    broken: bool = False
    """Whether its cells are missing. A diagnostic says why."""


@dataclass(frozen=True, slots=True)
class Place:
    """Where a cell of a referenced notebook comes from."""

    notebook: str
    """Relative to the folder of the notebook that is run."""
    cell: str
    number: int
    reference: str
    """The id of the cell, in the notebook that is run, that leads to it."""


@dataclass(frozen=True, slots=True)
class Document:
    cells: tuple[Cell, ...]
    options: dict[str, StepOptions] = field(default_factory=dict)
    """By step, with the notebook's defaults filled in."""
    defaults: StepOptions = field(default_factory=StepOptions)
    diagnostics: tuple[Diagnostic, ...] = ()
    own_modules: frozenset[str] = frozenset()
    """The names that can be imported from the notebook's folder."""
    ordered_random: bool = True
    """Whether steps that may draw from a seeded global generator run in notebook order."""
    metrics: tuple[str, ...] = ()
    """Variables that the settings name as metrics, beside those in a metrics cell."""
    references: tuple[Reference, ...] = ()
    places: dict[str, Place] = field(default_factory=dict)
    """By id, for the cells of referenced notebooks."""

    def own_cells(self) -> list[Cell]:
        """Those in the notebook's own file. Here a reference has its name as its step."""
        names = {reference.cell: reference.name for reference in self.references}
        own = (cell for cell in self.cells if not cell.scope)
        return [replace(cell, step=names[cell.id]) if cell.id in names else cell for cell in own]

    def defaults_at(self, cell: str) -> StepOptions:
        """For code outside the steps."""
        scope = next(known.scope for known in self.cells if known.id == cell) if cell in self.places else ""
        return next((r.defaults for r in self.references if scope and r.name == scope), self.defaults)


@dataclass(frozen=True, slots=True)
class Proposal:
    tags: dict[str, str]
    """The tag to add, by cell id."""
    metrics: tuple[str, ...]
