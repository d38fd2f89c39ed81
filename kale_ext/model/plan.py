"""What analysis makes of a notebook.

Users see *steps* and *edges*. Engines see *parts*, runs of code that follow each other in the
notebook, and *jobs*, the parts that share a process. A step is one part unless it is resumed.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.document import StepOptions
from kale_ext.model.run import PartKind
from kale_ext.util.json_codec import stored_as


@dataclass(frozen=True, slots=True)
class CodeSpan:
    """A cell, or some top-level statements of one."""

    cell: str
    source: str
    count: int = 0
    """The cell's execution count under Run All."""
    line: int = 1
    ends_cell: bool = True

    @property
    def has_code(self) -> bool:
        return any(line.strip() and not line.lstrip().startswith("#") for line in self.source.splitlines())


@dataclass(frozen=True, slots=True)
class ReplayableStatement:
    """An import, definition or literal in a shared cell, which any process may repeat."""

    id: str
    position: int
    """Recipes and parts are numbered together, in notebook order."""
    span: CodeSpan = field(metadata=stored_as("piece"))
    code: str
    """A digest of the statement, without comments and layout."""
    binds: tuple[str, ...] = ()
    uses: dict[str, str] = field(default_factory=dict)
    """The names that the statement itself reads, each with a reference to its value."""
    always_replay: bool = field(default=False, metadata=stored_as("standing"))
    """Repeated in every later process, needed or not, as it sets something up: imports, `%load_ext`."""
    is_parameter: bool = False
    futures: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Part:
    id: str
    position: int
    kind: PartKind
    step: str
    """The name in the step's tag; else "(setup)" or "(metrics)"."""
    code_spans: tuple[CodeSpan, ...] = field(metadata=stored_as("pieces"))
    code: str = ""
    """A digest of the pieces, without comments and layout."""
    after: tuple[str, ...] = ()
    """Every part that this one takes something from or must wait for."""
    reads: tuple[str, ...] = ()
    saves: tuple[str, ...] = field(default=(), metadata=stored_as("keeps"))
    """The names that later parts may read after this one has bound or changed them."""
    deletes: tuple[str, ...] = ()
    """The names that it may delete without having read them."""
    reads_all: bool = False
    saves_all: bool = field(default=False, metadata=stored_as("keeps_all"))
    metrics: dict[str, str] = field(default_factory=dict)
    """Metric name to variable."""
    imported_above: tuple[str, ...] = ()
    """Libraries that earlier parts import. Importing one can register things that this part uses."""
    patches: tuple[str, ...] = ()
    """Dotted paths of the library objects that this part assigns into."""
    futures: tuple[str, ...] = ()
    inputs_above: tuple[str, ...] = ()
    """The source of the cells above, if the part reads IPython's input history."""
    files: tuple[str, ...] = ()
    """The paths that its calls are given, with "*" for what only a run can know."""
    overwrites: tuple[str, ...] = ()
    """Those of `files` that it writes anew, without a look at what was there."""


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    parts: tuple[str, ...]
    after: tuple[str, ...]
    options: StepOptions


@dataclass(frozen=True, slots=True)
class Step:
    name: str
    cells: tuple[str, ...]
    ins: tuple[str, ...]
    outs: tuple[str, ...]
    parameters: tuple[str, ...]
    metrics: tuple[str, ...]
    job: str
    parts: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Edge:
    source: str
    target: str
    variables: tuple[str, ...]
    declared: bool
    reason: str
    remedy: str
    """How to remove the edge."""
    causes: tuple[str, ...] = ()
    """Codes for what `reason` says in words, such as "variable", "changed" or "file"."""


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    type: str
    """int, float, str, bool, list, tuple, dict or NoneType."""
    default: Any
    cell: str
    line: int
    optional: bool = False


@dataclass(frozen=True, slots=True)
class LearnedDependency:
    """Something that a run found out and analysis had not: kept while both parts stay as they are."""

    kind: Literal["order", "together", "name"]
    source: str
    target: str
    subject: str
    reason: str
    codes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Plan:
    steps: tuple[Step, ...]
    edges: tuple[Edge, ...]
    diagnostics: tuple[Diagnostic, ...]
    parameters: tuple[Parameter, ...]
    computed: dict[str, tuple[str, ...]]
    """Names that a parameters cell computes, with the parameters they follow."""
    metrics: dict[str, str]
    parts: tuple[Part, ...]
    replayables: tuple[ReplayableStatement, ...]
    jobs: tuple[Job, ...]
    """In an order in which they can run."""
    early_imports: tuple[str, ...]
    """Libraries imported before the notebook changes anything that an import could depend on."""
    ordered_random: bool = True
    learned_dependencies: tuple[LearnedDependency, ...] = ()
    """Those that still hold, and that the plan has taken in."""
    options: dict[str, StepOptions] = field(default_factory=dict)
    """By step, with the notebook's defaults filled in."""
    defaults: StepOptions = field(default_factory=StepOptions)
    metric_ends: dict[str, str] = field(default_factory=dict)
    """For each metric of a referenced notebook, the reference's cell: it is measured there."""
    ties: frozenset[tuple[str, str]] = frozenset()
    """Each earlier and later part that must be alive together, as they share what cannot be saved."""

    def parts_outside_steps(self) -> dict[str, tuple[str, ...]]:
        """Under "(setup)" and "(metrics)"."""
        outside: dict[str, tuple[str, ...]] = {}
        for part in self.parts:
            if part.kind != "step":
                outside[part.step] = (*outside.get(part.step, ()), part.id)
        return outside

    def options_of(self, part: Part) -> StepOptions:
        return self.options[part.step] if part.kind == "step" else self.defaults

    @property
    def has_errors(self) -> bool:
        return any(d.severity == "error" for d in self.diagnostics)


def title_of(step: str) -> str:
    """A step, or the code outside the steps, as a message names it."""
    return {"(setup)": "the code in the shared cells", "(metrics)": "the metrics cell"}.get(
        step, f"step '{step}'"
    )
