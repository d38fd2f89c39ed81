"""What analysis gathers about one part: what it reads and saves, and its links to the parts it depends on."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kale_ext.analysis.dataflow.undo_log import UndoLog
from kale_ext.analysis.ir.cell import CellIR, digest, lower_cell
from kale_ext.model.plan import CodeSpan

Cause = Literal[
    "declared",
    "variable",
    "global",  # read by a function that the part uses
    "maybe",  # bound only sometimes, so the earlier value may live on
    "changed",
    "hidden",  # needed, but not for the user's eyes: the name of an instance's class, say
    "together",
    "random",
    "process",
    "file",
    "barrier",
    "learned",
    "resumed",
    "reference",  # a step and a referenced notebook keep their order
    "effects",  # in pods, which cannot be held before their outside effects
    "unseen",  # in pods: a file is read below code that may have written any
    "shared",  # by way of code in a shared cell
]
CARRIES_VARIABLE: frozenset[Cause] = frozenset({"variable", "global", "maybe", "changed"})
"""The causes that pass a variable along a link, and do not only order two parts."""


class Link(NamedTuple):
    """One reason why a part depends on another."""

    cause: Cause
    subject: str = ""
    """The variable, file, process state or code that the link is about."""
    detail: str = ""
    """More for `edge_reasons.explain` to say; the meaning depends on the cause."""
    orders_effect: bool = False
    """Whether the link only makes an outside effect of the later part wait, as holding the part does too."""


@dataclass(eq=False, slots=True)
class PartUsage:
    """A part while it is analysed. The planner turns it into a `model.plan.Part`, which describes the fields.

    A replayable statement has one too while it is interpreted, but nothing links to it.
    """

    id: str
    position: int
    kind: Literal["step", "setup", "metrics", "replayable"]
    step: str
    undo_log: UndoLog
    code_spans: list[CodeSpan] = field(default_factory=list)
    cell_irs: list[CellIR] = field(default_factory=list)
    links: dict["PartUsage", dict[Link, None]] = field(default_factory=dict)
    """The parts that it depends on, and why."""
    reads: set[str] = field(default_factory=set)
    saves: set[str] = field(default_factory=set)
    deletes: set[str] = field(default_factory=set)
    rebinds: frozenset[str] = frozenset()
    sets_up: set[str] = field(default_factory=set)
    sets_natively: set[str] = field(default_factory=set)
    parameters: set[str] = field(default_factory=set)
    metrics: dict[str, str] = field(default_factory=dict)
    patches: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    overwrites: set[str] = field(default_factory=set)
    imported_above: tuple[str, ...] = ()
    futures: tuple[str, ...] = ()
    reads_all: bool = False
    saves_all: bool = False
    reads_inputs: bool = False
    independent_effects: bool = False
    """Whether the user vouches that the part's outside effects need no order."""
    outside_effect: str = ""
    """The part's first action that may have an outside effect, as in "calls mlflow.log_param()"."""
    unseen_effect: str = ""
    """The first such thing of which analysis cannot tell what files it changes."""
    unseeded_call: str = ""
    """The part's first call into a known library that may draw random numbers without a seed."""

    def __repr__(self) -> str:
        """Short, as networkx writes its nodes into the exceptions by which it says that there is no path."""
        return f"PartUsage({self.id!r})"

    @property
    def code_digest(self) -> str:
        """A digest of the part's code, without comments and layout."""
        code = (cell_ir.code_digest for cell_ir in self.cell_irs if cell_ir.statements)
        spans = enumerate(span for span in self.code_spans if span.has_code)
        may_raise = (
            f"{n} may raise: {lower_cell(span.source).code_digest}" for n, span in spans if span.may_raise
        )
        executed = (lower_cell(span.executed).code_digest for span in self.code_spans if span.executed)
        return digest(*code, *self.futures, *may_raise, *executed)

    def note_outside_effect(self, action: str) -> None:
        """Record an action of the current part that may write, remove, connect or start a program."""
        self.outside_effect = self.outside_effect or action

    def link(self, source: "PartUsage", link: Link) -> None:
        """Record that this part depends on `source`."""
        if source is not self and source.kind != "replayable":
            if source in self.links:
                self.undo_log.put(self.links[source], link, None)
            else:
                self.undo_log.put(self.links, source, {link: None})

    def take(self, source: "PartUsage", link: Link) -> None:
        """Link to a part that must save the link's subject for this one."""
        if source is not self:
            self.link(source, link)
            self.undo_log.add(source.saves, link.subject)
