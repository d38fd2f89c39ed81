"""The unseeded generators, other than the global ones, whose use shows only after they are made."""

import functools
import random
import sys
from collections.abc import Callable
from typing import Any

from kale_ext.libraries.known import known
from kale_ext.worker.tracing.imports import Imports


class NumpyEntropy(int):
    """The entropy for one of numpy's generators, which notes whether it outlives the call that asked for it.

    `RandomState(0)` first makes an unseeded generator, and then seeds it and drops the entropy.
    """

    call: tuple[int, int]
    on_dropped: Callable[[], object]

    def __del__(self) -> None:
        frame = sys._getframe().f_back
        if frame and (id(frame), frame.f_lasti) == self.call:
            self.on_dropped()

    def __reduce__(self) -> Any:
        return int, (int(self),)


class LibraryGenerators:
    """The unseeded `random.Random` objects that unknown libraries make on import, as Faker does."""

    def __init__(self, imports: Imports) -> None:
        self._imports = imports
        self._states: dict[int, tuple[random.Random, str, object]] = {}
        """By id, each generator with its library and the state in which it was last seen."""
        self._drawn: set[str] = set()

    def install(self) -> None:
        original = random.Random.seed

        @functools.wraps(original)
        def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            if self._states.get(id(generator)):
                self._compare()
                del self._states[id(generator)]
            original(generator, a, version)
            if a is None and self._imports.in_library:
                frame = sys._getframe(1)
                while frame.f_back and str(frame.f_globals.get("__name__")).startswith(
                    ("random", "kale_ext.")
                ):
                    frame = frame.f_back
                if not known(package := str(frame.f_globals.get("__name__")).partition(".")[0]):
                    self._states[id(generator)] = generator, package, random.Random.getstate(generator)

        random.Random.seed = seed  # type: ignore[method-assign, assignment]

    def take_drawn(self) -> list[str]:
        """The libraries whose generators were drawn from since the last call."""
        self._compare()
        drawn, self._drawn = self._drawn, set()
        return sorted(drawn)

    def _compare(self) -> None:
        for key, (generator, package, before) in list(self._states.items()):
            if (now := random.Random.getstate(generator)) != before:
                self._states[key] = generator, package, now
                self._drawn.add(package)
