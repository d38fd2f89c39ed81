"""Which of the notebook's libraries a part is given. A pod leaves out those that it has no use for."""

import mmap
from base64 import b64decode
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from kale_ext.model.manifest import GENERATOR, PROCESS_STATE
from kale_ext.model.plan import ReplayableStatement
from kale_ext.model.pod import PackageIndex, PodJob, SharedPodConfig
from kale_ext.model.task import Task

_MAX_BYTES_SEARCHED = 200_000_000


class ImportFilter:
    def __init__(self, job: PodJob, shared: SharedPodConfig, package_index: PackageIndex) -> None:
        self.wanted = set(job.install)
        self.left_out: set[str] = set()
        self._optional, self._imports, self._package_index = (
            set(job.for_inputs),
            shared.imports,
            package_index,
        )

    def fit(self, task: Task) -> Task:
        """Adds to `wanted` what its inputs come from. An import that is left out still runs on demand."""
        self.wanted.update(list(self._for_inputs(task)))
        suppliers = self._package_index.suppliers
        above = tuple(path for path in task.part.imported_above if self.wanted.issuperset(suppliers(path)))
        replayables = tuple(map(self._standing_if_wanted, task.replayables))
        return replace(task, part=replace(task.part, imported_above=above), replayables=replayables)

    def _standing_if_wanted(self, replayable: ReplayableStatement) -> ReplayableStatement:
        pins = self._imports.get(replayable.id, ())
        if not pins or not self.wanted.isdisjoint(pins):
            return replayable
        self.left_out.update(pin.partition("=")[0] for pin in pins)
        return replace(replayable, always_replay=False)

    def _for_inputs(self, task: Task) -> Iterator[str]:
        """A pickle spells out the modules that it needs. One that this misses is installed on import."""
        open_ones = self._optional - self.wanted
        modules = {
            m: pins for m, pins in self._package_index.modules.items() if not open_ones.isdisjoint(pins)
        }
        view, part = task.state, task.part
        state = (name for name in view.names if name.startswith((PROCESS_STATE, GENERATOR)))
        for key in view.reach((*part.reads, *state, *(view.names if part.reads_all else ()))):
            yield from self._imports.get(key, ())
            if modules and key in view.segments and view.segments[key].blobs:
                pickled = blob_of(view.segments[key].blobs[0], task)
                for module in [m for m in modules if pickled.find(m.encode(), 0, _MAX_BYTES_SEARCHED) >= 0]:
                    yield from modules.pop(module)


def blob_of(digest: str, task: Task) -> bytes | mmap.mmap:
    """Without `store.blobs`, whose hash library this process may lack. Empty if it is not here."""
    if digest.startswith("="):
        return b64decode(digest[1:])
    for path in filter(Path.exists, (Path(folder, digest) for folder in task.blobs)):
        with path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return b""
