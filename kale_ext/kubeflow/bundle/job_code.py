"""The code that a job may run: its own cells, and the statements of shared cells that it comes to."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from kale_ext.model.code_references import CodeReferences
from kale_ext.model.plan import CodeSpan, Part, Plan, ReplayableStatement

Reader = Callable[[str], CodeReferences]


@dataclass(frozen=True, slots=True)
class Snippet:
    span: CodeSpan
    references: CodeReferences

    def line_of(self, word: str) -> int:
        lines = self.span.source.splitlines()
        return self.span.line + next((number for number, line in enumerate(lines) if word in line), 0)


class JobCode:
    def __init__(self, plan: Plan, read: Reader) -> None:
        self.read = read
        self.replayables = {
            replayable.id: Snippet(replayable.span, read(replayable.span.source))
            for replayable in plan.replayables
        }
        self._plan = plan
        self._binders: dict[str, list[ReplayableStatement]] = {}
        for replayable in plan.replayables:
            for name in replayable.binds:
                self._binders.setdefault(name, []).append(replayable)
        self.everything = [*self.replayables.values(), *(s for part in plan.parts for s in self.own(part))]

    def own(self, part: Part) -> list[Snippet]:
        return [Snippet(span, self.read(span.source)) for span in part.code_spans]

    def of(self, part: Part) -> list[Snippet]:
        own = self.own(part)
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


def _names(snippets: Iterable[Snippet]) -> list[str]:
    return [name for snippet in snippets for name in snippet.references.names]
