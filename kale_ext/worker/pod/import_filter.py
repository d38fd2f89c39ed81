"""Chooses which of the notebook's libraries a part is given.

A pod leaves out those that it has no use for.
"""

import mmap
from base64 import b64decode
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from kale_ext.model.manifest import GENERATOR, PROCESS_STATE, UNKNOWN_SET_UP
from kale_ext.model.plan import ReplayableStatement
from kale_ext.model.pod import PackageIndex, PodJob, SharedPodConfig
from kale_ext.model.task import Task

_MAX_BYTES_SEARCHED = 200_000_000


class ImportFilter:
    """Keeps a job from importing, and so from installing, the libraries that it does not use."""

    def __init__(self, job: PodJob, shared: SharedPodConfig, package_index: PackageIndex) -> None:
        self.wanted = set(job.install)
        """The requirements to install."""
        self.left_out: set[str] = set()
        """The packages whose imports were not replayed."""
        self._optional = set(job.for_inputs)
        self._imports = shared.imports
        self._package_index = package_index

    def apply(self, task: Task) -> Task:
        """The task without the imports that it has no use for; such an import still runs on demand.

        The requirements of the task's inputs are added to `wanted`.
        """
        self.wanted.update(list(self._for_inputs(task)))
        suppliers = self._package_index.suppliers
        above = tuple(path for path in task.part.imported_above if self.wanted.issuperset(suppliers(path)))
        replayables = tuple(map(self._on_demand_unless_wanted, task.replayables))
        return replace(task, part=replace(task.part, imported_above=above), replayables=replayables)

    def _on_demand_unless_wanted(self, replayable: ReplayableStatement) -> ReplayableStatement:
        pins = self._imports.get(replayable.id, ())
        if not pins or not self.wanted.isdisjoint(pins):
            return replayable
        self.left_out.update(pin.partition("=")[0] for pin in pins)
        return replace(replayable, always_replay=False)

    def _for_inputs(self, task: Task) -> Iterator[str]:
        """The requirements of the task's inputs.

        A pickle spells out the modules that it needs, and one that this misses is installed on import.
        """
        open_ones = self._optional - self.wanted
        modules = {
            m: pins for m, pins in self._package_index.modules.items() if not open_ones.isdisjoint(pins)
        }
        state, part = task.state, task.part
        process_state = (
            name for name in state.names if name.startswith((PROCESS_STATE, GENERATOR, UNKNOWN_SET_UP))
        )
        for key in state.reach((*part.reads, *process_state, *(state.names if part.reads_all else ()))):
            yield from self._imports.get(key, ())
            if modules and key in state.segments and state.segments[key].blobs:
                pickled = blob_of(state.segments[key].blobs[0], task)
                for module in [m for m in modules if pickled.find(m.encode(), 0, _MAX_BYTES_SEARCHED) >= 0]:
                    yield from modules.pop(module)


def blob_of(digest: str, task: Task) -> bytes | mmap.mmap:
    """A blob's bytes; empty if it is not here.

    `store.blobs` is not used, as this process may lack its hash library.
    """
    if digest.startswith("="):
        return b64decode(digest[1:])
    for path in filter(Path.exists, (Path(folder, digest) for folder in task.blobs)):
        with path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return b""
