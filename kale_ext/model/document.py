"""A notebook's code cells, with what their tags say."""

from dataclasses import dataclass, field
from typing import Literal

from kale_ext.model.diagnostic import Diagnostic

# "preamble" is code above the first tag.
Role = Literal["step", "imports", "functions", "parameters", "preamble", "metrics", "skip"]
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


@dataclass(frozen=True, slots=True)
class Proposal:
    tags: dict[str, str]
    """The tag to add, by cell id."""
    metrics: tuple[str, ...]
