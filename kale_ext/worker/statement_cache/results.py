"""The result of one execution of a unit: saving it as blobs, and loading it into the notebook again."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from kale_ext.masking.secrets import Secrets
from kale_ext.store.blobs import Blobs
from kale_ext.worker.outputs import Output
from kale_ext.worker.serialization.graphs import GraphSerializer
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.serialization.pickler import Location
from kale_ext.worker.serialization.stdlib import UnpicklableError
from kale_ext.worker.statement_cache.hashing import Deadline, TooSlowError
from kale_ext.worker.statement_cache.inputs import Inputs

_INPUTS, _PARTS = "inputs", "parts"
_SECONDS_PER_WRITTEN_BYTE = 2e-9


class Result(NamedTuple):
    """All that an execution gave."""

    value: object
    """The expression's value; None for a loop."""
    bound: dict[str, object]
    deleted: list[str]
    changes: list[tuple[object, object]]
    """Each input that changed in place, with what `in_place.Kind.fill` needs."""
    generators: dict[str, tuple[object, bool]]
    """The new state of each global generator that changed, and whether the unit seeded it."""
    outputs: list[Output]
    warnings: list[tuple[Any, ...]] | None
    """See `ShownWarnings.since`."""


class _Locations(Mapping[int, Location]):
    """Where the inputs' objects are. The pickler asks for every object, so this keeps the deadline too."""

    def __init__(self, inputs: Inputs, deadline: Deadline) -> None:
        self._numbers, self._parts = inputs.numbers, inputs.part_numbers
        self._deadline = deadline

    def get(self, key: int, default: Any = None) -> Any:
        self._deadline.check()
        return self[key] if key in self._numbers or key in self._parts else default

    def __getitem__(self, key: int) -> Location:
        return (_INPUTS, self._numbers[key]) if key in self._numbers else (_PARTS, self._parts[key])

    def __iter__(self) -> Iterator[int]:
        return iter(self._numbers.keys() | self._parts.keys())

    def __len__(self) -> int:
        return len(self._numbers) + len(self._parts.keys() - self._numbers.keys())


def _object_at(inputs: Inputs, location: Location) -> object:
    return (inputs.objects if location[0] == _INPUTS else inputs.parts)[location[1]]


class _BlobsInTime(Blobs):
    """Refuses a blob that cannot be written by a deadline."""

    def __init__(self, folders: Sequence[Path], secrets: Secrets, deadline: Deadline) -> None:
        super().__init__(folders, secrets)
        self._deadline = deadline

    def put(self, data: bytes | memoryview, may_hold_secret: bool = True) -> str:
        self._deadline.check(len(data) * _SECONDS_PER_WRITTEN_BYTE)
        return super().put(data, may_hold_secret)


class Results:
    """Saves and loads results. An object that is among the unit's inputs is saved as a pointer to it."""

    def __init__(
        self,
        library: LibraryObjects,
        folders: Sequence[Path],
        secrets: Secrets,
        owner_of: Callable[[list[object]], str | None],
    ) -> None:
        """`owner_of` names a library that has one of the given objects, so that a copy would not do."""
        self._library = library
        self._folders = folders
        self._secrets = secrets
        self._owner_of = owner_of

    def save(self, result: Result, inputs: Inputs, deadline: Deadline) -> list[str]:
        """The digests of the result's blobs. Raises UnpicklableError or TooSlowError."""
        serializer = GraphSerializer(self._library, _Locations(inputs, deadline))
        try:
            graph = serializer.write(
                list(result), "result", _BlobsInTime(self._folders, self._secrets, deadline)
            )
        except UnpicklableError as error:
            raise (TooSlowError() if isinstance(error.__cause__, TooSlowError) else error) from None
        if owner := self._owner_of(graph.objects):
            raise UnpicklableError(f"an object that the library {owner} has too")
        if inputs.views_a_frame(graph.objects):
            raise UnpicklableError("a view of a frame's memory")
        for value in graph.opaque:
            hidden = (_object_at(inputs, each) for each in serializer.trace(value).pointers - graph.pointers)
            if not all(map(callable, hidden)):
                raise UnpicklableError(f"a {type(value).__name__} whose pickle would copy an input")
        return list(graph.blobs)

    def load(self, digests: list[str], inputs: Inputs) -> Result:
        """Load a result, and change nothing yet. Any exception means that it cannot be had."""
        blobs = Blobs(self._folders, self._secrets)
        blobs.claim(digests)
        serializer = GraphSerializer(self._library, {})
        fields: Any = serializer.read(digests, blobs, partial(_object_at, inputs))[0]
        return Result(*fields)
