"""The plan: what analysis makes of a notebook, and what every engine runs.

Users see *steps*, which they tagged, and the *edges* between them. Engines see:

- *parts*: code that stands together in the notebook and runs as one. A step is one part, unless its tag
  comes again further down, which *resumes* it. Code outside the steps makes parts too.
- *jobs*: the parts that share a process, or a pod.
- *replayable statements*: the imports, definitions and literals of the shared cells. Their results are
  never saved, as any process can run them again.

A plan is a good guess at what each part needs. `namespace_state.py` has the check that catches a wrong one.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from kale_ext.masking.names import HIDDEN, is_masked, secrets_in_literal
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.document import StepOptions
from kale_ext.model.run import PartKind
from kale_ext.util.json_codec import stored_as

_TITLES_OUTSIDE_STEPS = {"(setup)": "the code in the shared cells", "(metrics)": "the metrics cell"}


@dataclass(frozen=True, slots=True)
class CodeSpan:
    """A cell's source, or some of its top-level statements."""

    cell: str
    """The id of the cell."""
    source: str
    count: int = 0
    """The cell's execution count under Run All."""
    line: int = 1
    """The line of the cell at which `source` starts, counted from 1."""
    ends_cell: bool = True
    """Whether the span has the cell's last statement, whose value a kernel would display."""
    may_raise: bool = False
    """Whether the cell is tagged `raises-exception`, so that the run goes on after an exception in it."""
    cell_digest: str = ""
    """A hash of the whole cell's source, if `source` is only some of it."""
    executed: str = ""
    """What runs in place of `source`, if that gives a parameter a computed default."""
    is_pure: bool = False
    """Whether that default calls nothing that could keep a value or set something up."""

    @property
    def has_code(self) -> bool:
        """Whether the source has more than comments and blank lines."""
        return any(line.strip() and not line.lstrip().startswith("#") for line in self.source.splitlines())


@dataclass(frozen=True, slots=True)
class ReplayableStatement:
    """An import, definition or literal in a shared cell, which any process may run again."""

    id: str
    """Also the id of the segment that stands for the statement's values."""
    position: int
    """The place in notebook order. Replayable statements and parts are numbered together."""
    span: CodeSpan = field(metadata=stored_as("piece"))
    code: str
    """A digest of the statement, without comments and layout."""
    binds: tuple[str, ...] = ()
    """The names that the statement binds. The nth is object n of the statement's segment."""
    uses: dict[str, str] = field(default_factory=dict)
    """The names that the statement itself reads, each with a reference to its value."""
    always_replay: bool = field(default=False, metadata=stored_as("standing"))
    """Whether every later process runs it, needed or not, as it sets something up: imports, `%load_ext`."""
    is_parameter: bool = False
    """Whether the statement gives a parameter its default, which a run may override."""
    futures: tuple[str, ...] = ()
    """The `from __future__` features that are in force."""
    split_from: str = ""
    """For one name of an import that has several, the `code` of the whole statement."""
    convert: str = ""
    """For a parameter whose literal is the text of a date or the like, the source of what makes the value."""
    secret_variable: str = ""
    """As in `Parameter`."""


def parameter_literals(
    replayables: Iterable[ReplayableStatement], overrides: dict[str, str]
) -> list[tuple[str, str]]:
    """Each parameter's name with its default, and then with its override. All are Python literals.

    The name tells whether the literal is a secret, so an override has that of its `secret_variable`.
    """
    parameters = [each for each in replayables if each.is_parameter]
    secret_as = {each.binds[0]: each.secret_variable for each in parameters}
    given = ((secret_as.get(name) or name, literal) for name, literal in overrides.items())
    return [*((each.binds[0], each.code) for each in parameters), *given]


def stored_parameters(
    replayables: Iterable[ReplayableStatement], overrides: dict[str, str], digest: Callable[[str], str]
) -> dict[str, str]:
    """The overrides as manifests and snapshots have them. Each secret parameter is there, as a digest."""
    stored = dict(overrides)
    literals = parameter_literals(replayables, overrides)
    defaults = literals[: len(literals) - len(overrides)]
    for name, (judged_as, literal) in zip(
        [*(name for name, _ in defaults), *overrides], literals, strict=True
    ):
        if not any(secrets_in_literal(judged_as, literal)):
            continue
        values = overrides.get(name) or "\n".join(literal for each, literal in literals if each == name)
        stored[name] = values if is_masked(values) else f"{HIDDEN} {digest(values)}"
    return stored


def as_written(replayables: Iterable[ReplayableStatement]) -> list[ReplayableStatement]:
    """One statement for each in the notebook: the `code` and `binds` of a split import are joined again."""
    written: list[ReplayableStatement] = []
    for each in replayables:
        last = written[-1] if written else None
        if (
            last
            and each.split_from
            and (last.split_from, last.span.cell) == (each.split_from, each.span.cell)
        ):
            written[-1] = replace(last, binds=tuple(dict.fromkeys((*last.binds, *each.binds))))
        else:
            written.append(replace(each, code=each.split_from) if each.split_from else each)
    return written


@dataclass(frozen=True, slots=True)
class ClockUse:
    """What analysis has found of the clock readings that concern a part; see `clock_flow.py`."""

    printed: tuple[tuple[str, int], ...] = ()
    """The cell and line of each statement in the notebook whose readings are only printed.

    One in a function is also there as "def NAME", with its distance from the function's first line.
    """
    stopwatches: dict[str, str] = field(default_factory=dict)
    """The part's inputs that hold such a reading, each with the name of its clock."""
    timed_modules: tuple[str, ...] = ()
    """The libraries' modules whose own timings the notebook uses, so that their readings are kept."""
    kept_definitions: tuple[str, ...] = ()
    """The functions and classes, down to the part, with a reading that only other code keeps."""
    logged: tuple[tuple[str, int, int], ...] = ()
    """What `Part.measured` is if the log goes to a file, which only the run can tell."""
    digest: str = ""
    """Changes when code elsewhere begins to keep one of the part's readings, or to time the part."""
    is_timed_from_above: bool = False
    """Whether a kept stopwatch is running when the part begins."""


@dataclass(frozen=True, slots=True)
class Part:
    """Code that stands together in the notebook and runs as one: the unit of scheduling and caching.

    A part is a step, one stretch of a resumed step, the code of shared cells that must run only once, or the
    metrics cell.
    """

    id: str
    position: int
    """The place in notebook order. Replayable statements and parts are numbered together."""
    kind: PartKind
    step: str
    """The name in the step's tag. Outside the steps it is "(setup)" or "(metrics)"; decide by `kind`."""
    code_spans: tuple[CodeSpan, ...] = field(metadata=stored_as("pieces"))
    code: str = ""
    """A digest of the code spans, without comments and layout."""
    after: tuple[str, ...] = ()
    """The id of every part that this one takes something from or must wait for."""
    effects_after: tuple[str, ...] = ()
    """Those of `after` that only the part's outside effects must wait for, so that it may run ahead."""
    reads: tuple[str, ...] = ()
    """The names to load before the part runs."""
    saves: tuple[str, ...] = field(default=(), metadata=stored_as("keeps"))
    """The names that later parts may read after this one has bound or changed them."""
    deletes: tuple[str, ...] = ()
    """The names that the part may delete without having read them."""
    rebinds: tuple[str, ...] = ()
    """The names that the part certainly binds anew or deletes, so that their earlier values may be freed."""
    sets_up: tuple[str, ...] = ()
    """The known packages in which the part may set something up, and which the worker must so watch."""
    sets_natively: tuple[str, ...] = ()
    """The dotted paths of the calls that seem, by their names, to set what no accessor hands on."""
    reads_all: bool = False
    """Whether the part may read any name, so that `reads` is not enough."""
    saves_all: bool = field(default=False, metadata=stored_as("keeps_all"))
    """Whether a later part may read any name, so that `saves` is not enough."""
    metrics: dict[str, str] = field(default_factory=dict)
    """The variable of each metric that is measured after this part, by the metric's name."""
    imported_above: tuple[str, ...] = ()
    """Libraries that earlier parts import. Importing one can register things that this part uses."""
    patches: tuple[str, ...] = ()
    """Dotted paths of the library objects that this part assigns into."""
    futures: tuple[str, ...] = ()
    """The `from __future__` features that are in force."""
    inputs_above: tuple[str, ...] = ()
    """The source of the cells above, if the part reads IPython's input history."""
    files: tuple[str, ...] = ()
    """The paths that the part's calls are given, with "*" for what only a run can know."""
    overwrites: tuple[str, ...] = ()
    """The paths in `files` that the part writes anew, without a look at what was there."""
    measured: tuple[tuple[str, int, int], ...] = ()
    """The stretches over which a kept stopwatch or a deadline runs, and which must so really run.

    Each is a cell's id, with the first and the last line.
    """
    clocks: ClockUse = field(default_factory=ClockUse)


@dataclass(frozen=True, slots=True)
class Job:
    """The parts that share a process, or a pod, and run there one after another.

    Parts share a job when their steps are in one `group:`, or when they share a value that cannot be saved.
    """

    name: str
    parts: tuple[str, ...]
    """The ids of the parts, in the order in which they run."""
    after: tuple[str, ...]
    """The names of the jobs that must run first."""
    options: StepOptions
    """The options of the job's steps, merged."""
    bound_parts: tuple[tuple[str, ...], ...] = ()
    """The job's parts, divided into the sets that must share a process even in a run with a main line.

    A pod also needs the parts that run between those, and those that share what may prove unsaveable.
    Empty for a job of one part.
    """


@dataclass(frozen=True, slots=True)
class Step:
    """A step as the user sees it: the cells under one `step:` tag, and what they take and give."""

    name: str
    cells: tuple[str, ...]
    """The ids of the step's cells."""
    ins: tuple[str, ...]
    """The variables that the step takes from other steps."""
    outs: tuple[str, ...]
    """The variables that other steps take from this one."""
    parameters: tuple[str, ...]
    """The parameters that the step reads."""
    metrics: tuple[str, ...]
    """The metrics that are measured after the step."""
    job: str
    """The name of the job that runs the step."""
    parts: tuple[str, ...]
    """The ids of the step's parts."""


@dataclass(frozen=True, slots=True)
class Edge:
    """An arrow in the graph that users see: the step `target` runs after the step `source`.

    Edges explain the plan. Engines go by `Part.after`.
    """

    source: str
    target: str
    variables: tuple[str, ...]
    """The variables that pass along the edge. Empty if the edge only orders the steps."""
    declared: bool
    """Whether a `prev:` tag asks for the edge."""
    reason: str
    """Why the edge is there, in words."""
    remedy: str
    """How to remove the edge."""
    causes: tuple[str, ...] = ()
    """Codes for what `reason` says in words, such as "variable", "changed" or "file"."""


@dataclass(frozen=True, slots=True)
class Parameter:
    """A variable of a parameters cell, whose value a run may override."""

    name: str
    type: str
    """The name of the type: int, float, str, bool, list, tuple, dict, NoneType, date, datetime, time,
    timedelta, Path or Decimal. It is "object" if only the evaluated default can tell."""
    default: Any
    """A date, a path or the like is given as its text. None for a computed default."""
    cell: str
    line: int
    optional: bool = False
    """Whether None is allowed too."""
    computed: str = ""
    """The source of the default, if each run evaluates it."""
    secret_variable: str = ""
    """A secret variable of the environment that the default reads. An override is then a secret too."""


@dataclass(frozen=True, slots=True)
class LearnedDependency:
    """A dependency between two parts that a run found and analysis had missed.

    It is stored, and later plans take it in for as long as the code of both parts stays the same.

    - "order": `target` must run after `source`.
    - "together": the two must share a process.
    - "name": `source` must save the variable `subject`, and `target` must load it.
    - "library": `target` needs the state in which `source` left a library. Only pods need to know that
      beforehand, and must then be one.
    """

    kind: Literal["order", "together", "name", "library"]
    source: str
    target: str
    subject: str
    """The variable, file or other thing that the two parts share."""
    reason: str
    codes: tuple[str, ...]
    """`Part.code` of the source and of the target, when the dependency was found."""


@dataclass(frozen=True, slots=True)
class Plan:
    """All that analysis has worked out about a notebook. Only a plan without errors can run."""

    steps: tuple[Step, ...]
    edges: tuple[Edge, ...]
    diagnostics: tuple[Diagnostic, ...]
    parameters: tuple[Parameter, ...]
    computed: dict[str, tuple[str, ...]]
    """The names that a parameters cell assigns and that cannot be set, with the parameters they follow."""
    metrics: dict[str, str]
    """The variable of each metric, by the metric's name."""
    parts: tuple[Part, ...]
    replayables: tuple[ReplayableStatement, ...]
    jobs: tuple[Job, ...]
    """The jobs, in an order in which they can run."""
    early_imports: tuple[str, ...]
    """Libraries imported before the notebook changes anything that an import could depend on."""
    ordered_random: bool = True
    """Whether steps that may draw from a seeded global generator run in notebook order."""
    learned_dependencies: tuple[LearnedDependency, ...] = ()
    """The learned dependencies that still hold, and that the plan has taken in."""
    options: dict[str, StepOptions] = field(default_factory=dict)
    """Each step's options, by the step's name, with the notebook's defaults filled in."""
    defaults: StepOptions = field(default_factory=StepOptions)
    """The options for the code outside the steps."""
    metric_ends: dict[str, str] = field(default_factory=dict)
    """For each metric of an included notebook, the id of the reference's cell, where it is measured."""
    alive_together: frozenset[tuple[str, str]] = frozenset()
    """Each earlier and later part that must be alive together, as they share an unpicklable value."""

    effect_edges: tuple[Edge, ...] = ()
    """The edges that only pods need, into the parts that may have outside effects. They name parts.

    `Part.after` and the jobs have them only in a plan that was made for pods.
    """
    unseen_effects: tuple[str, ...] = ()
    """The parts that may have outside effects which analysis cannot name, less `effects:independent` ones."""
    outside_effects: dict[str, str] = field(default_factory=dict)
    """By part, its first action that may have an outside effect, as a clause such as "calls os.remove()"."""
    unseeded_calls: dict[str, str] = field(default_factory=dict)
    """By part, its first call into a known library that may draw random numbers without a seed."""

    def parts_outside_steps(self) -> dict[str, tuple[str, ...]]:
        """The ids of the parts that are in no step, under "(setup)" and "(metrics)"."""
        outside: dict[str, tuple[str, ...]] = {}
        for part in self.parts:
            if part.kind != "step":
                outside[part.step] = (*outside.get(part.step, ()), part.id)
        return outside

    def secret_variables(self) -> tuple[str, ...]:
        """The environment variables of all `secret:` tags."""
        return tuple(
            sorted(
                {
                    each.variable
                    for options in (self.defaults, *self.options.values())
                    for each in options.secrets
                }
            )
        )

    def options_of(self, part: Part) -> StepOptions:
        """The options of the part's step, or the notebook's defaults for a part outside the steps."""
        return self.options[part.step] if part.kind == "step" else self.defaults

    @property
    def has_errors(self) -> bool:
        return any(d.severity == "error" for d in self.diagnostics)


def title_of(step: str) -> str:
    """How a message names a step, or the code outside the steps."""
    return _TITLES_OUTSIDE_STEPS.get(step, f"step '{step}'")
