"""Lays tasks out in pipeline functions: one for the notebook, and one for each notebook that it refers to."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from kale_ext.kubeflow.names import Identifiers, stem_of

ARTIFACT = "Input[Artifact]"


@dataclass(frozen=True, slots=True)
class Block:
    """Lines of a pipeline function."""

    lines: tuple[str, ...]
    uses: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    path: tuple[str, ...] = ()
    """The names of the references that lead to its notebook."""


class Nester:
    def __init__(self, identifiers: Identifiers, annotations: Mapping[str, str], has_titles: bool) -> None:
        """`annotations` are for the variables that are not artifacts."""
        self.functions: list[str] = []
        self._identifiers, self._annotations, self._has_titles = identifiers, annotations, has_titles

    def body(self, blocks: list[Block], needed: frozenset[str] = frozenset(), depth: int = 0) -> list[str]:
        for name in dict.fromkeys(block.path[depth] for block in blocks if len(block.path) > depth):
            inner = [block for block in blocks if block.path[depth : depth + 1] == (name,)]
            rest = [block for block in blocks if block not in inner]
            defined = [variable for block in inner for variable in block.defines]
            uses = tuple(dict.fromkeys(used for block in inner for used in block.uses if used not in defined))
            wanted = needed | {used for block in rest for used in block.uses}
            gives = tuple(variable for variable in defined if variable in wanted)
            # If another step must run between two of its own, it cannot start and end as one.
            if _in_order([*rest, Block((), uses, gives)]):
                blocks = _in_order([*rest, self._nested(name, inner, uses, gives, depth)])
        return [line for block in blocks for line in block.lines]

    def _nested(
        self, name: str, inner: list[Block], uses: tuple[str, ...], gives: tuple[str, ...], depth: int
    ) -> Block:
        function = self._identifiers.claim(stem_of(name), "_notebook")
        task = self._identifiers.claim(stem_of(name), "_task")
        outputs = self._identifiers.claim(stem_of(name), "_outputs")
        fields = ", ".join(f"({variable!r}, Artifact)" for variable in gives)
        returned = ", ".join(f"{variable}={variable}" for variable in gives)
        lines = [*self.body(inner, frozenset(gives), depth + 1), f"return {outputs}({returned})"]
        signature = ", ".join(f"{used}: {self._annotations.get(used, ARTIFACT)}" for used in uses)
        head = f"{outputs} = NamedTuple('Outputs', [{fields}])\n\n\n"
        head += f"@dsl.pipeline\ndef {function}({signature}) -> {outputs}:\n"
        self.functions.append(head + "".join(f"    {line}\n" for line in lines))
        call = f"{task} = {function}({', '.join(f'{used}={used}' for used in uses)})"
        results = (f"{variable} = {task}.outputs[{variable!r}]" for variable in gives)
        title = [f"{task}.set_display_name({name!r})"] if self._has_titles else []
        return Block((call, *title, *results), uses, gives)


def _in_order(blocks: list[Block]) -> list[Block]:
    """Empty if there is no such order."""
    definer = {variable: number for number, block in enumerate(blocks) for variable in block.defines}
    graph = {n: [definer[used] for used in block.uses if used in definer] for n, block in enumerate(blocks)}
    try:
        return [blocks[number] for number in TopologicalSorter(graph).static_order()]
    except CycleError:
        return []
