"""Arranges tasks in pipeline functions: one for the notebook, and one for each notebook that it includes."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from kale_ext.kubeflow.names import Identifiers, stem_of

_ARTIFACT = "Input[Artifact]"


@dataclass(frozen=True, slots=True)
class Block:
    """The lines of a pipeline function that make one task, with the variables that they use and define."""

    lines: tuple[str, ...]
    uses: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    include_path: tuple[str, ...] = ()
    """The names of the `notebook:` cells that lead to the task's notebook."""


class SubpipelineWriter:
    """Moves the blocks of each included notebook into a pipeline function, and calls that in their place."""

    def __init__(self, identifiers: Identifiers, annotations: Mapping[str, str], has_titles: bool) -> None:
        """`annotations` has the type of each variable that is not an artifact."""
        self.functions: list[str] = []
        """The source of each sub-pipeline that `body` has written, inner ones first."""
        self._identifiers = identifiers
        self._annotations = annotations
        self._has_titles = has_titles

    def body(self, blocks: list[Block], returned: frozenset[str] = frozenset(), depth: int = 0) -> list[str]:
        """The lines of a pipeline function at this `depth` of inclusion, which returns `returned`."""
        names = [block.include_path[depth] for block in blocks if len(block.include_path) > depth]
        for name in dict.fromkeys(names):
            inner = [block for block in blocks if block.include_path[depth : depth + 1] == (name,)]
            rest = [block for block in blocks if block not in inner]
            defined = [variable for block in inner for variable in block.defines]
            uses = tuple(dict.fromkeys(used for block in inner for used in block.uses if used not in defined))
            used_outside = returned | {used for block in rest for used in block.uses}
            gives = tuple(variable for variable in defined if variable in used_outside)
            # A notebook stays flat if a step from outside must run between two of its own.
            if _in_order([*rest, Block((), uses, gives)]):
                blocks = _in_order([*rest, self._add_subpipeline(name, inner, uses, gives, depth)])
        return [line for block in blocks for line in block.lines]

    def _add_subpipeline(
        self, name: str, inner: list[Block], uses: tuple[str, ...], gives: tuple[str, ...], depth: int
    ) -> Block:
        """Write the function for the `inner` blocks, and return the block that calls it."""
        function = self._identifiers.claim(stem_of(name), "_notebook")
        task = self._identifiers.claim(stem_of(name), "_task")
        outputs = self._identifiers.claim(stem_of(name), "_outputs")
        fields = ", ".join(f"({variable!r}, Artifact)" for variable in gives)
        returned = ", ".join(f"{variable}={variable}" for variable in gives)
        lines = [*self.body(inner, frozenset(gives), depth + 1), f"return {outputs}({returned})"]
        signature = ", ".join(f"{used}: {self._annotations.get(used, _ARTIFACT)}" for used in uses)
        head = f"{outputs} = NamedTuple('Outputs', [{fields}])\n\n\n"
        head += f"@dsl.pipeline\ndef {function}({signature}) -> {outputs}:\n"
        self.functions.append(head + "".join(f"    {line}\n" for line in lines))
        call = f"{task} = {function}({', '.join(f'{used}={used}' for used in uses)})"
        results = (f"{variable} = {task}.outputs[{variable!r}]" for variable in gives)
        title = [f"{task}.set_display_name({name!r})"] if self._has_titles else []
        return Block((call, *title, *results), uses, gives)


def _in_order(blocks: list[Block]) -> list[Block]:
    """The blocks, sorted so that each variable is defined before its use. Empty if they form a cycle."""
    definer = {variable: number for number, block in enumerate(blocks) for variable in block.defines}
    graph = {n: [definer[used] for used in block.uses if used in definer] for n, block in enumerate(blocks)}
    try:
        return [blocks[number] for number in TopologicalSorter(graph).static_order()]
    except CycleError:
        return []
