"""Writes and reads the object graph of one segment, and takes its fingerprint to tell if it changed."""

import io
import math
import mmap
import pickle
import sys
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pickle import PickleBuffer
from types import CodeType
from typing import Any

from kale_ext.masking.secrets import DerivedSecretError
from kale_ext.store.blobs import Blobs, digest_of
from kale_ext.util.xxh import xxh3_128
from kale_ext.worker.serialization import sets
from kale_ext.worker.serialization.classes import is_written_in_python
from kale_ext.worker.serialization.comparison import Comparison
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.serialization.packages import packages_of, top_level
from kale_ext.worker.serialization.pickler import GraphPickler, Location, Sink, has_identity
from kale_ext.worker.serialization.process_ties import tie_to_process
from kale_ext.worker.serialization.references import is_module_dict, referents, unsaved_state
from kale_ext.worker.serialization.saving_cost import (
    HASHED_BYTES_PER_SECOND,
    WRITTEN_BYTES_PER_SECOND,
    Deadline,
    TooCostlyError,
)
from kale_ext.worker.serialization.stdlib import UnpicklableError, name_of
from kale_ext.worker.serialization.trial_process import ask_in_child
from kale_ext.worker.serialization.unpickler import GraphUnpickler

_MIN_OWN_BLOB_BYTES = 1 << 20
_MAX_TRIAL_SECONDS = 10
"""How long a trial load may take. It gets a second more for each `_TRIAL_BYTES_PER_SECOND`."""
_TRIAL_BYTES_PER_SECOND = 20 << 20
_MAX_MAPPED = 200
"""How many buffers are mapped into memory; later ones are read. Each mapping keeps a file open."""


@dataclass(slots=True)
class Graph:
    """What one pass over a segment's objects found."""

    objects: list[object]
    """Each at the index that is its number, the root first. None stands for a temporary object."""
    pointers: set[Location]
    """The objects of other segments that it refers to."""
    names: set[str]
    """The notebook's globals that its functions and classes refer to."""
    blobs: tuple[str, ...] = ()
    """The digests of the pickle and then of each large buffer."""
    size: int = 0
    has_secret: bool = False
    fingerprint: bytes = b""
    """From `write`, what `fingerprint([root], segment)` gives once the objects are located in the segment,
    or empty if only that call can tell."""
    opaque: list[object] = field(default_factory=list)
    """The objects that pickle themselves in a way of their own, which may copy what they share."""
    packages: set[str] = field(default_factory=set)
    """The top-level packages of its types, functions, modules and libraries' objects, and those that its
    notebook functions import. What it only points to in other segments does not count."""

    @property
    def needs(self) -> set[str]:
        """The other segments that it points into."""
        return {segment for segment, _ in self.pointers}


class _Hasher:
    """A file that keeps only the hash of what is written to it."""

    def __init__(self) -> None:
        self.hash = xxh3_128()

    def write(self, data: Any) -> None:
        self.hash.update(data)


class _TimedSink:
    """A file that ends the pickling once a deadline has passed."""

    def __init__(self, sink: Sink, deadline: Deadline) -> None:
        self._sink = sink
        self._deadline = deadline

    def write(self, data: Any) -> object:
        self._deadline.count(memoryview(data).nbytes)
        return self._sink.write(data)


class GraphSerializer:
    """Saves, loads and fingerprints object graphs.

    `located` tells, by `id`, which objects live in a segment already. Those are written as pointers.
    """

    def __init__(self, library: LibraryObjects, located: Mapping[int, Location]) -> None:
        self._library = library
        self._located = located
        self._mapped = 0
        self.just_mapped: dict[object, str] = {}
        """Buffers whose digests loading has checked. Empty it before any code can write to them."""

    def write(self, root: object, segment: str, blobs: Blobs, max_seconds: float = math.inf) -> Graph:
        """Save all that `root` reaches as blobs. Raises UnpicklableError unless it would come back as it is.

        The first blob is three pickles: the root; the list of objects, with what pickle loses of instances'
        dicts and of sets; and which of the objects were temporary. Raises TooCostlyError, before any blob is
        written, if saving would clearly take more than `max_seconds`.
        """
        stream = io.BytesIO()
        buffers: list[PickleBuffer] = []
        deadline = Deadline(max_seconds, WRITTEN_BYTES_PER_SECOND)
        pickler = self._pickler(stream, buffers.append, segment, True, deadline)
        objects = pickler.objects
        pickler.numbers[id(root)] = 0
        objects.append(root)
        self._library.scan_class(type(root))
        if id(root) in self._library.addresses:
            del pickler.numbers[id(root)]
        _dump(pickler, root)
        if tie := tie_to_process(objects, pickler.numbers, self._located):
            raise UnpicklableError(tie)
        hashed = xxh3_128(stream.getbuffer())
        count = len(objects)
        # Written again, each object is only a pointer into the memo. This gives the reader the list.
        pickler.dump((tuple(objects[1:]), tuple(self._with_shared_dict(pickler)), sets.layouts(objects)))
        graph = _graph_of(pickler)
        graph.packages |= packages_of(root)  # The pickler passes over it, as it has a number already.
        graph.size = stream.tell() + sum(buffer.raw().nbytes for buffer in buffers)
        is_doubtful = bool(pickler.doubtful)
        if is_doubtful:
            self._try_loading(pickler, stream, buffers, graph.size)
        masked_before = blobs.secrets.uses
        large = [_put(blobs, buffer.raw(), _may_hold_secret(buffer, blobs)) for buffer in buffers]
        buffers.clear()
        del pickler
        dropped = _drop_temporaries(objects, 1)
        pickle.dump(dropped, stream)
        graph.blobs = (_put(blobs, stream.getbuffer(), True), *large)
        graph.has_secret = blobs.secrets.uses != masked_before
        if not (is_doubtful or graph.opaque or graph.has_secret) and id(root) not in self._library.addresses:
            is_located = has_identity(root) or (type(root) in (tuple, frozenset) and root)
            kept = [number for number in range(0 if is_located else 1, count) if not dropped[number]]
            graph.fingerprint = _finish_hash(hashed, large, kept)
        return graph

    def _pickler(
        self,
        sink: Sink,
        on_large: Callable[[PickleBuffer], None],
        segment: str,
        saving: bool,
        deadline: Deadline,
    ) -> GraphPickler:
        """A pickler that hands large buffers to `on_large`, and writes all else to `sink`."""

        def in_band(buffer: PickleBuffer) -> bool:
            is_large = buffer.raw().nbytes >= _MIN_OWN_BLOB_BYTES
            if is_large:
                deadline.count(buffer.raw().nbytes)
                on_large(buffer)
            return not is_large

        return GraphPickler(
            _TimedSink(sink, deadline), in_band, self._located, self._library, segment, saving
        )

    def _try_loading(
        self, pickler: GraphPickler, stream: io.BytesIO, buffers: Sequence[PickleBuffer], size: int
    ) -> None:
        """Load the pickle in a child process. Raises UnpicklableError unless the doubtful objects match."""
        originals, doubtful = pickler.objects, list(pickler.doubtful)

        def first_changed() -> str:
            stream.seek(0)
            raw = [buffer.raw() for buffer in buffers]
            copies, replaced = GraphUnpickler(
                stream, raw, pickler.pointers.__getitem__, self._library
            ).objects()
            known = {
                id(one): replaced.get(id(other), other) for one, other in zip(originals, copies, strict=True)
            }
            known |= {id(value): value for value in pickler.pointers.values()}
            comparison = Comparison(
                known, self._pickler(io.BytesIO(), print, "", False, Deadline()).reduction
            )
            changed = (n for n in doubtful if not comparison.is_same(originals[n], copies[n]))
            return next((name_of(type(originals[number])) for number in changed), "")

        changed = ask_in_child(first_changed, _MAX_TRIAL_SECONDS + size // _TRIAL_BYTES_PER_SECOND)
        if changed is None:
            raise UnpicklableError(
                f"{name_of(type(originals[doubtful[0]]))} that could not be loaded on trial"
            )
        if changed:
            raise UnpicklableError(f"{changed}, which pickling changes")

    def _with_shared_dict(self, pickler: GraphPickler) -> Iterable[tuple[object, object]]:
        """The instances whose `__dict__` is an object of the graph too, each with that dict.

        Loading copies an instance's `__dict__`, though `vars(x)` may have a name of its own.
        """
        for value in pickler.objects:
            if (
                type(value).__dictoffset__
                and is_written_in_python(type(value))
                and not isinstance(value, type)
            ):
                attributes = object.__getattribute__(value, "__dict__")
                if id(attributes) in pickler.numbers or id(attributes) in self._located:
                    yield value, attributes

    def read(
        self, digests: Sequence[str], blobs: Blobs, locate: Callable[[Location], object]
    ) -> list[object]:
        """Load the objects that `write` saved, by number. `locate` finds those of other segments."""
        buffers = [self._buffer(digest, blobs) for digest in digests[1:]]
        unpickler = GraphUnpickler(io.BytesIO(blobs.read(digests[0])), buffers, locate, self._library)
        objects, replaced = unpickler.objects()
        dropped = unpickler.load()
        return [None if gone else replaced.get(id(o), o) for o, gone in zip(objects, dropped, strict=True)]

    def _buffer(self, digest: str, blobs: Blobs) -> object:
        self._mapped += 1
        if self._mapped > _MAX_MAPPED:
            return bytearray(blobs.read(digest))
        mapped = blobs.map(digest)
        if isinstance(mapped, mmap.mmap):
            self.just_mapped[mapped] = digest
        return mapped

    def _digest(self, buffer: PickleBuffer) -> str:
        raw = buffer.raw()
        owner: object = raw.obj
        while (base := getattr(owner, "base", None)) is not None:
            owner = base
        is_whole = isinstance(owner, mmap.mmap) and owner in self.just_mapped and len(owner) == raw.nbytes
        return self.just_mapped[owner] if is_whole else digest_of(raw)

    def fingerprint(self, roots: Sequence[object], segment: str, max_seconds: float = math.inf) -> Graph:
        """Go through the graph as `write` does, and only hash it. The hashes compare within one process."""
        deadline = Deadline(max_seconds, HASHED_BYTES_PER_SECOND)
        hasher = _Hasher()
        large: list[str] = []
        pickler = self._pickler(
            hasher, lambda buffer: large.append(self._digest(buffer)), segment, False, deadline
        )
        try:
            for root in roots:
                _dump(pickler, root)
        except UnpicklableError as error:
            hasher.write(f"{error} {[list(map(id, _attributes(root))) for root in roots]}".encode())
        hasher.write(tie_to_process(pickler.objects, pickler.numbers, self._located).encode())
        doubtful = [pickler.objects[number] for number in pickler.doubtful]
        hasher.write(
            array("q", unsaved_state(doubtful, pickler.numbers, self._located, self._library.addresses))
        )
        graph = _graph_of(pickler)
        graph.fingerprint = _finish_hash(hasher.hash, large, pickler.met_again)
        return graph

    def enumerate(self, roots: Sequence[object], segment: str) -> Graph:
        """Number the objects of values that every process makes alike, the roots first."""
        graph = self.fingerprint(roots, segment)
        graph.objects[:0] = roots
        _drop_temporaries(graph.objects, len(roots))
        return graph

    def trace(self, root: object) -> Graph:
        """Find what a value that cannot be pickled refers to, as the garbage collector sees it."""
        graph = Graph([root], set(), set(), packages=set(packages_of(root)))
        seen, pending = {id(root)}, [root]
        while pending:
            for found in referents(pending.pop(), graph.names, graph.packages):
                if id(found) in seen or is_module_dict(found):
                    continue
                seen.add(id(found))
                if address := self._library.addresses.get(id(found)):
                    if type(address) is tuple:
                        graph.packages |= top_level(address[0]) | packages_of(found)
                    continue
                if location := self._located.get(id(found)):
                    graph.pointers.add(location)
                    continue
                graph.packages |= packages_of(found)
                if has_identity(found):
                    graph.objects.append(found)
                    pending.append(found)
                elif isinstance(found, tuple | frozenset | CodeType) or hasattr(type(found), "__self__"):
                    pending.append(found)
        return graph


def _graph_of(pickler: GraphPickler) -> Graph:
    return Graph(
        pickler.objects,
        set(pickler.pointers),
        pickler.names,
        opaque=pickler.opaque,
        packages=pickler.packages,
    )


def _finish_hash(hashed: xxh3_128, large: Sequence[str], numbers: Sequence[int]) -> bytes:
    """A fingerprint, from the hash of a pickle, its large buffers' digests and its known objects' numbers."""
    hashed.update("".join(large).encode())
    hashed.update(array("q", numbers))
    return hashed.digest()


def _may_hold_secret(buffer: PickleBuffer, blobs: Blobs) -> bool:
    is_numbers = memoryview(buffer).format[-1] in "?hHiIlLqQefdg"
    return bool(blobs.secrets) and not is_numbers and blobs.secrets.may_be_in_array(buffer.raw())


def _put(blobs: Blobs, data: memoryview, may_hold_secret: bool) -> str:
    try:
        return blobs.put(data, may_hold_secret)
    except DerivedSecretError as error:
        raise UnpicklableError(str(error)) from None


def _dump(pickler: GraphPickler, root: object) -> None:
    """Pickle `root`, and turn any refusal into an UnpicklableError that names the object."""
    try:
        pickler.dump(root)
    except (UnpicklableError, TooCostlyError, MemoryError):
        raise
    except Exception as error:  # Any `__reduce__` of any library may have run.
        if isinstance(error, RecursionError) or isinstance(error.__cause__, RecursionError):
            raise UnpicklableError("a very deeply nested object") from None
        culprit = type(pickler.objects[-1] if pickler.objects else root)
        raise UnpicklableError(name_of(culprit)) from error


def _drop_temporaries(objects: list[object], start: int) -> bytes:
    """Forget what existed only to be pickled, such as the state that `__getstate__` builds.

    Returns a byte for each object, which is 1 if it was dropped.
    """
    dropped = bytearray(len(objects))
    probe = [object()]
    unshared = sys.getrefcount(probe[0])
    # Mostly a holder comes before what it holds. The second round is for the others.
    for number in chain(range(start, len(objects)), range(len(objects) - 1, start - 1, -1)):
        if sys.getrefcount(objects[number]) == unshared:
            objects[number] = None
            dropped[number] = 1
    return bytes(dropped)


def _attributes(value: object) -> list[object]:
    return [item for name, item in getattr(value, "__dict__", {}).items() if name != "__slotnames__"]
