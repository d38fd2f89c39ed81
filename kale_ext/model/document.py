"""A notebook's code cells, with what their tags say: the input of analysis.

A `notebook:` cell is a *reference*: it includes another notebook. In a document, the included cells stand
just above their reference, and the names of their steps begin with the reference's name, as in "train/fit".
"""

from dataclasses import dataclass, field, fields, replace
from typing import Literal

from kale_ext.model.diagnostic import Diagnostic

Role = Literal["step", "imports", "functions", "parameters", "preamble", "metrics", "skip", "notebook"]
"""What a cell is for, as its tag says, or the tag of the cell that it joins.

A "preamble" cell is above the first tag. A "notebook" cell is a reference: it has no code, and follows the
cells that it includes.
"""
SHARED_ROLES: frozenset[Role] = frozenset({"imports", "functions", "parameters", "preamble"})
"""The roles of the *shared cells*, whose code belongs to no step and serves every step below."""


@dataclass(frozen=True, slots=True)
class Secret:
    """A `secret:NAME:KEY:ENV` tag: one key of a Kubernetes secret, as an environment variable."""

    name: str
    key: str
    variable: str


@dataclass(frozen=True, slots=True)
class StepOptions:
    """What a step's tags ask for. None means that the tags do not say."""

    limits: dict[str, str] = field(default_factory=dict)
    """The amount of each resource as it was written, such as {"memory": "2Gi"}."""
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    secrets: tuple[Secret, ...] = ()
    image: str | None = None
    cache: bool | None = None
    cache_age: str | None = field(default=None, kw_only=True)
    """With `cache`, for how long a result that cannot be vouched for is reused, as written, such as "1h"."""
    report: bool | None = None
    retries: int | None = None
    group: str | None = None
    """The steps of one group run as one job."""
    independent_effects: bool | None = None
    """Whether the step's writes and connections need not wait for the steps above it."""
    inherited_limits: tuple[str, ...] = field(default=(), compare=False)
    """The keys of `limits` that come from the notebook's defaults, and so yield to a run's defaults."""

    def with_defaults_from(self, base: "StepOptions") -> "StepOptions":
        """These options, with `base` filling in what they leave open."""
        secrets_by_variable = {secret.variable: secret for secret in (*base.secrets, *self.secrets)}
        # An option with a single value is this one's, if it has one. The collections are merged.
        values = {}
        for name in _OPTION_NAMES:
            own = getattr(self, name)
            values[name] = getattr(base, name) if own is None else own
        values.update(
            cache_age=(base if self.cache is None else self).cache_age,
            limits=base.limits | self.limits,
            labels=base.labels | self.labels,
            annotations=base.annotations | self.annotations,
            secrets=tuple(secrets_by_variable.values()),
            inherited_limits=(
                *self.inherited_limits,
                *(name for name in base.inherited_limits if name not in self.limits),
            ),
        )
        return StepOptions(**values)


_OPTION_NAMES = tuple(each.name for each in fields(StepOptions))


@dataclass(frozen=True, slots=True)
class Cell:
    """A code cell, with the role and the step that the tags give it."""

    id: str
    source: str
    role: Role
    step: str | None = None
    """The name of the step that the cell is in, if its role is "step"."""
    tagged: bool = False
    """Whether the cell has a role tag of its own. If not, it joins the tagged cell above it."""
    prev: tuple[str, ...] = ()
    """The steps that the cell's `prev:` tags name, which must run first."""
    heading: str | None = None
    """The last Markdown heading between this cell and the code cell above it."""
    scope: str = ""
    """The name of the reference that included the cell. Empty for the notebook's own cells."""
    inherited: frozenset[str] = frozenset()
    """The cell's parameters that an including notebook declares too."""
    fixed: frozenset[str] = frozenset()
    """The cell's parameters that a run cannot set."""
    has_only_literals: bool = field(default=False, kw_only=True)
    """Whether a default that is no literal counts as ordinary code, and not as a parameter."""
    may_raise: bool = False
    """Whether the cell is tagged `raises-exception`, so that the run goes on after an exception in it."""


def is_within(name: str, scope: str) -> bool:
    """Whether a step or a scope lies in `scope`, at any depth. Everything lies in the scope ""."""
    return not scope or f"{name}/".startswith(f"{scope}/")


@dataclass(frozen=True, slots=True)
class Reference:
    """A `notebook:` cell, which includes another notebook."""

    name: str
    """NAME, or OUTER/NAME in a notebook that is itself included."""
    cell: str
    """The id of the `notebook:` cell."""
    path: str
    """The included notebook's path as it was written: relative to the notebook that holds the cell."""
    options: StepOptions
    """What the cell's own tags ask for."""
    defaults: StepOptions = field(default_factory=StepOptions)
    """The options for the included notebook's code outside its steps."""
    metrics: tuple[str, ...] = ()
    """The variables that the included notebook's settings name as metrics."""
    broken: bool = False
    """Whether the included notebook's cells are missing. A diagnostic says why."""


@dataclass(frozen=True, slots=True)
class Place:
    """Where an included cell comes from, so that a message can point to it."""

    notebook: str
    """The included notebook's path, relative to the folder of the notebook that is run."""
    cell: str
    """The cell's id in that notebook."""
    number: int
    """The cell's number in that notebook, counted from 1."""
    reference: str
    """The id of the `notebook:` cell, in the notebook that is run, that leads to the included cell."""


@dataclass(frozen=True, slots=True)
class Document:
    """A notebook as analysis reads it: its code cells in order, with their tags and settings applied."""

    cells: tuple[Cell, ...]
    options: dict[str, StepOptions] = field(default_factory=dict)
    """Each step's options, by the step's name, with the notebook's defaults filled in."""
    defaults: StepOptions = field(default_factory=StepOptions)
    """The options that the notebook's settings give to all its code."""
    diagnostics: tuple[Diagnostic, ...] = ()
    """The problems in the tags, the settings and the references. Analysis adds those in the code."""
    own_modules: frozenset[str] = frozenset()
    """The top-level modules that are the user's: those beside the notebook, and the project's packages."""
    has_startup_code: bool = False
    """Whether the kernel runs code of the user's when it starts, which may bind any name."""
    ordered_random: bool = True
    """Whether steps that may draw from a seeded global generator run in notebook order."""
    metrics: tuple[str, ...] = ()
    """Variables that the settings name as metrics, beside those in a metrics cell."""
    references: tuple[Reference, ...] = ()
    places: dict[str, Place] = field(default_factory=dict)
    """Where each included cell comes from, by its id in `cells`."""

    def own_cells(self) -> list[Cell]:
        """The cells of the notebook's own file. Here a reference's cell has its name as its step."""
        names = {reference.cell: reference.name for reference in self.references}
        own = (cell for cell in self.cells if not cell.scope)
        return [replace(cell, step=names[cell.id]) if cell.id in names else cell for cell in own]

    def defaults_at(self, cell: str) -> StepOptions:
        """The options for a cell outside the steps: the defaults of the notebook that it comes from."""
        if cell not in self.places:
            return self.defaults
        scope = next(known.scope for known in self.cells if known.id == cell)
        return next((r.defaults for r in self.references if scope and r.name == scope), self.defaults)


@dataclass(frozen=True, slots=True)
class Proposal:
    """Step tags and metrics that analysis proposes for cells that are in no step."""

    tags: dict[str, str]
    """The tag to add, by cell id."""
    metrics: tuple[str, ...]
    """The variables to name as metrics in the settings."""
