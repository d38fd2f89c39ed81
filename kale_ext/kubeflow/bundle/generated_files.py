"""Tells the pipeline's own outputs, which an earlier run has left beside the notebook, from its inputs."""

import os
from collections.abc import Mapping
from pathlib import PurePosixPath

from kale_ext.kubeflow.bundle.job_code import JobCode
from kale_ext.model.plan import Part, Plan
from kale_ext.model.traces import Traces
from kale_ext.util.file_state import ABSENT


class GeneratedFiles:
    def __init__(self, plan: Plan, code: JobCode, traces: Mapping[str, Traces]) -> None:
        self._made_at: dict[str, float] = {}
        """Each file, or folder with all in it, and the position of the first part that surely makes it."""
        taken: set[str] = set()
        for part in plan.parts:
            seen = traces.get(part.id, Traces())
            taken.update(path for path, state in seen.input_files.items() if ABSENT not in state)
            made = {
                path for path, state in seen.output_files.items() if not state.startswith(("kind", ABSENT))
            }
            if not any(snippet.references.has_branches for snippet in code.of(part)):
                made.update(normal(path) for path in part.overwrites if "*" not in path)
            for path in made - taken:
                was_absent = ABSENT in seen.input_files.get(path, "")
                self._made_at.setdefault(path, -1 if was_absent else part.position)

    def holds(self, name: str, part: Part, is_opened: bool) -> bool:
        """`is_opened` says that the part hands this very name to a call, which may read it in native code."""
        places = (self._made_at.get(str(path)) for path in (name, *PurePosixPath(name).parents))
        return any(place is not None and (place < part.position or not is_opened) for place in places)


def normal(path: str) -> str:
    return os.path.normpath(path).replace(os.sep, "/")
