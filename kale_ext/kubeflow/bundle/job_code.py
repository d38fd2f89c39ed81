"""The code that a job may run: its own cells, and the statements of shared cells that they use."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from kale_ext.model.code_references import CodeReferences
from kale_ext.model.plan import CodeSpan, Part, Plan, ReplayableStatement

ReferenceParser = Callable[[str], CodeReferences]
"""Finds what the source of a cell names."""


@dataclass(frozen=True, slots=True)
class Snippet:
    """A code span with what it names."""

    span: CodeSpan
    references: CodeReferences

    def line_of(self, word: str) -> int:
        """The number in the cell of the first line that has `word`, or else of the span's first line."""
        lines = self.span.source.splitlines()
        return self.span.line + next((number for number, line in enumerate(lines) if word in line), 0)


class JobCode:
    """The plan's code as snippets."""

    def __init__(self, plan: Plan, parse: ReferenceParser) -> None:
        self.parse = parse
        self.replayables = {
            replayable.id: Snippet(replayable.span, parse(replayable.span.source))
            for replayable in plan.replayables
        }
        self._plan = plan
        self._binders: dict[str, list[ReplayableStatement]] = {}
        for replayable in plan.replayables:
            for name in replayable.binds:
                self._binders.setdefault(name, []).append(replayable)
        self.all_snippets = list(self.replayables.values())
        for part in plan.parts:
            self.all_snippets += self.own_snippets(part)

    def own_snippets(self, part: Part) -> list[Snippet]:
        return [Snippet(span, self.parse(_with_joined_path(span))) for span in part.code_spans]

    def reachable_snippets(self, part: Part) -> list[Snippet]:
        """The replayable statements above a part that it may use, followed by the part's own code."""
        own = self.own_snippets(part)
        above = (replayable for replayable in self._plan.replayables if replayable.position < part.position)
        reached = {r.id for r in above if part.reads_all or (r.always_replay and not is_import(r))}
        pending = [*part.reads, *_names(own), *_names(self.replayables[key] for key in reached)]
        while pending:
            for replayable in self._binders.get(pending.pop(), ()):
                if replayable.position < part.position and replayable.id not in reached:
                    reached.add(replayable.id)
                    pending += self.replayables[replayable.id].references.names
        return [*(snippet for key, snippet in self.replayables.items() if key in reached), *own]


def is_import(replayable: ReplayableStatement) -> bool:
    return replayable.span.source.startswith(("import ", "from "))


def _with_joined_path(span: CodeSpan) -> str:
    """A span's source. A computed default, such as `Path("data") / "a.csv"`, also names "data/a.csv".

    Analysis does not follow that path to the call that opens it, as a run may set another.
    """
    if not span.executed:
        return span.source
    constants = [node for node in ast.walk(ast.parse(span.source)) if isinstance(node, ast.Constant)]
    constants.sort(key=lambda node: (node.lineno, node.col_offset))
    path = "/".join(node.value for node in constants if isinstance(node.value, str))
    return f"{span.source}\n[{path!r}]"


def _names(snippets: Iterable[Snippet]) -> list[str]:
    return [name for snippet in snippets for name in snippet.references.names]
