"""What analysis gathers about one part."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kale_ext.analysis.dataflow.undo_log import UndoLog
from kale_ext.analysis.ir.cell import Facts, digest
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
    "shared",  # by way of code in a shared cell
]
CARRIES_VARIABLE: frozenset[Cause] = frozenset({"variable", "global", "maybe", "changed"})


class Link(NamedTuple):
    cause: Cause
    subject: str = ""
    detail: str = ""


@dataclass(eq=False, slots=True)
class Usage:
    id: str
    position: int
    kind: Literal["step", "setup", "metrics", "replayable"]
    step: str
    trail: UndoLog
    code_spans: list[CodeSpan] = field(default_factory=list)
    codes: list[Facts] = field(default_factory=list)
    links: dict["Usage", dict[Link, None]] = field(default_factory=dict)
    """The parts that it depends on, and why."""
    reads: set[str] = field(default_factory=set)
    saves: set[str] = field(default_factory=set)
    deletes: set[str] = field(default_factory=set)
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

    @property
    def code(self) -> str:
        return digest(*(facts.code for facts in self.codes if facts.statements), *self.futures)

    def link(self, source: "Usage", link: Link) -> None:
        if source is not self and source.kind != "replayable":
            if source in self.links:
                self.trail.put(self.links[source], link, None)
            else:
                self.trail.put(self.links, source, {link: None})

    def take(self, source: "Usage", link: Link) -> None:
        """Link to a part that must keep the link's subject for this one."""
        if source is not self:
            self.link(source, link)
            self.trail.add(source.saves, link.subject)
