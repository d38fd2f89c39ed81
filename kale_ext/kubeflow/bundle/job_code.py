"""The code that a job may run: its own cells, and the statements of shared cells that it comes to."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from kale_ext.model.code_references import Mentions
from kale_ext.model.plan import Part, Piece, Plan, Recipe

Reader = Callable[[str], Mentions]


@dataclass(frozen=True, slots=True)
class Snippet:
    piece: Piece
    mentions: Mentions

    def line_of(self, word: str) -> int:
        lines = self.piece.source.splitlines()
        return self.piece.line + next((number for number, line in enumerate(lines) if word in line), 0)


class Code:
    def __init__(self, plan: Plan, read: Reader) -> None:
        self.read = read
        self.recipes = {
            recipe.id: Snippet(recipe.piece, read(recipe.piece.source)) for recipe in plan.recipes
        }
        self._plan = plan
        self._binders: dict[str, list[Recipe]] = {}
        for recipe in plan.recipes:
            for name in recipe.binds:
                self._binders.setdefault(name, []).append(recipe)
        self.everything = [*self.recipes.values(), *(s for part in plan.parts for s in self.own(part))]

    def own(self, part: Part) -> list[Snippet]:
        return [Snippet(piece, self.read(piece.source)) for piece in part.pieces]

    def of(self, part: Part) -> list[Snippet]:
        own = self.own(part)
        above = (recipe for recipe in self._plan.recipes if recipe.position < part.position)
        reached = {r.id for r in above if part.reads_all or (r.standing and not is_import(r))}
        pending = [*part.reads, *_names(own), *_names(self.recipes[key] for key in reached)]
        while pending:
            for recipe in self._binders.get(pending.pop(), ()):
                if recipe.position < part.position and recipe.id not in reached:
                    reached.add(recipe.id)
                    pending += self.recipes[recipe.id].mentions.names
        return [*(snippet for key, snippet in self.recipes.items() if key in reached), *own]


def is_import(recipe: Recipe) -> bool:
    return recipe.piece.source.startswith(("import ", "from "))


def _names(snippets: Iterable[Snippet]) -> list[str]:
    return [name for snippet in snippets for name in snippet.mentions.names]
