"""Which blobs go into a task's output.

A task sees only the outputs of the jobs that it directly waits for. The plan links a reader to the last
job that binds a name and to the last that may change its value. So a job passes on what it made or may
have changed, with all that this points into; a big value that it only read stays where it is.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from kale_ext.model.manifest import GENERATOR, PROCESS_STATE, UNKNOWN_SET_UP, Manifest, reference
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part
from kale_ext.model.pod import PodJob
from kale_ext.worker.pod.upstream_results import UpstreamResults

# Small values go along in case a later step reads them unforeseen. Each file costs an upload.
_MAX_SPARE_BYTES = 1_000_000
_MAX_SPARE_FILES = 64


class BlobTransfer:
    """The blobs of one task: those in its inputs, and those in its output."""

    def __init__(self, inputs: Sequence[Path], output: Path) -> None:
        self._own = output / "blobs"
        shutil.rmtree(output, ignore_errors=True)  # What a failed try left
        self._own.mkdir(parents=True)
        self._received = {path.name: path for folder in inputs for path in folder.glob("blobs/*")}
        self.folders = tuple(str(folder / "blobs") for folder in (output, *inputs))
        """Where the worker looks for blobs. It writes to the first."""

    def pass_on(self, upstream: UpstreamResults, job: PodJob) -> None:
        """Add to the output the received blobs that later jobs need, and small ones that they might."""
        needed: set[str] = set()
        spare: set[str] = set()
        inherited = upstream.relayed
        upstream.relayed = set()
        for part in job.parts:
            manifest = upstream.results[part.id].manifest
            state = upstream.state_above(part.position + 1)
            reachable = set(state.reach(state.names))
            upstream.relayed |= (inherited & reachable) | _changed_unforeseen(part, manifest, state, job)
            process_state = [
                name for name in state.names if name.startswith((PROCESS_STATE, GENERATOR, UNKNOWN_SET_UP))
            ]
            names = [*manifest.names, *job.gives, *process_state, *(state.names if part.saves_all else ())]
            roots = {*state.reach(names), *manifest.segments, *manifest.moves, *upstream.relayed}
            needed.update(_blobs(_closure(roots, state), state))
            spare.update(_blobs(reachable, state))
        for digest in (*(needed & self._received.keys()), *self._smallest(spare - needed)):
            link_or_copy(self._received[digest], self._own / digest)

    def _smallest(self, digests: set[str]) -> Iterator[str]:
        sizes = sorted(
            (self._received[digest].stat().st_size, digest) for digest in digests & self._received.keys()
        )
        room = _MAX_SPARE_BYTES
        for size, digest in sizes[:_MAX_SPARE_FILES]:
            room -= size
            if room >= 0:
                yield digest


def link_or_copy(source: Path, target: Path) -> None:
    if not target.exists():
        try:
            os.link(source, target)
        except OSError:
            shutil.copyfile(source, target)


def _changed_unforeseen(part: Part, manifest: Manifest, state: NamespaceState, job: PodJob) -> set[str]:
    """The segments that the part changed although the plan has it only read them."""
    only_read = (name for name in part.saves if name not in job.gives)
    return {key for key in state.reach(only_read) if key in manifest.segments or key in manifest.moves}


def _closure(segments: Iterable[str], state: NamespaceState) -> Iterator[str]:
    """The segments, and all those that they point into."""
    starts = {key: reference(key, 0) for key in segments}
    return NamespaceState(names=starts, segments=state.segments, moves=state.moves).reach(starts)


def _blobs(segments: Iterable[str], state: NamespaceState) -> Iterator[str]:
    for key in segments:
        if move := state.moves.get(key):
            yield move.table or ""
        elif key in state.segments:
            yield from state.segments[key].blobs
