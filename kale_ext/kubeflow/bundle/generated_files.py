"""Tells the pipeline's own outputs, which an earlier run has left beside the notebook, from its inputs."""

import os
from collections.abc import Mapping
from pathlib import PurePosixPath

from kale_ext.kubeflow.bundle.job_code import JobCode
from kale_ext.model.plan import Part, Plan
from kale_ext.model.traces import Traces
from kale_ext.util.file_state import ABSENT


class GeneratedFiles:
    """The files that the pipeline writes before it reads them, going by its code and its last local run."""

    def __init__(self, plan: Plan, code: JobCode, traces: Mapping[str, Traces]) -> None:
        self._made_at: dict[str, float] = {}
        """By file, or folder with all in it, the position of the first part that surely makes it.

        It is -1 if a run has shown that the file need not be there.
        """
        inputs: set[str] = set()
        for part in plan.parts:
            of_part = traces.get(part.id, Traces())
            inputs.update(path for path, state in of_part.input_files.items() if ABSENT not in state)
            made = {
                path for path, state in of_part.output_files.items() if not state.startswith(("kind", ABSENT))
            }
            if not any(snippet.references.has_branches for snippet in code.reachable_snippets(part)):
                made.update(normalized(path) for path in part.overwrites if "*" not in path)
            for path in made - inputs:
                was_absent = ABSENT in of_part.input_files.get(path, "")
                self._made_at.setdefault(path, -1 if was_absent else part.position)

    def is_made(self, name: str) -> bool:
        """Whether any part makes this file, or a folder that it is in."""
        return any(str(path) in self._made_at for path in (name, *PurePosixPath(name).parents))

    def is_output(self, name: str, part: Part, is_opened: bool) -> bool:
        """Whether the pipeline makes this file, so that `part` needs no copy from the package.

        `is_opened` says that the part hands this very name to a call, which may read it in native code
        and leave no trace. Then the file counts only if an earlier part makes it.
        """
        paths = map(str, (name, *PurePosixPath(name).parents))
        positions = [self._made_at[path] for path in paths if path in self._made_at]
        if is_opened:
            return any(position < part.position for position in positions)
        return bool(positions)


def normalized(path: str) -> str:
    """The path in its shortest form, with forward slashes."""
    return os.path.normpath(path).replace(os.sep, "/")
