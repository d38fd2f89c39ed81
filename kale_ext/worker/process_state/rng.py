"""Hands on the state of the global random generators.

A generator is handed on once it is seeded. Until then each process has its own.
"""

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any
from zlib import crc32

from kale_ext.libraries.known import GENERATORS
from kale_ext.model.manifest import GENERATOR


@dataclass(frozen=True, slots=True)
class _Generator:
    """How to read and set one library's global generator. Each function is given the module."""

    module: str
    seeders: tuple[str, ...]
    """The functions that set its state; the first takes a number."""
    get: Callable[[Any], object]
    put: Callable[[Any, Any], object]
    randomize: Callable[[Any], object]


def _numpy_state(random: Any) -> object:
    kind, key, *rest = random.get_state()
    return kind, key.tobytes(), *rest


def _set_numpy_state(random: Any, state: Any) -> None:
    random.set_state((state[0], memoryview(state[1]).cast("I").tolist(), *state[2:]))


def _torch_state(torch: Any) -> object:
    on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else ()
    return torch.initial_seed(), *(bytes(state.tolist()) for state in (torch.get_rng_state(), *on_gpus))


def _set_torch_state(torch: Any, state: Any) -> None:
    seed, *states = state
    torch.manual_seed(seed)  # For a GPU that has not been used yet
    on_cpu, *on_gpus = (torch.tensor(list(one), dtype=torch.uint8, device="cpu") for one in states)
    torch.set_rng_state(on_cpu)
    if on_gpus and torch.cuda.is_available():
        torch.cuda.set_rng_state_all(on_gpus[: torch.cuda.device_count()])


_GENERATORS = {
    f"{GENERATOR}random": _Generator(
        "random", ("seed", "setstate"), lambda m: m.getstate(), lambda m, s: m.setstate(s), lambda m: m.seed()
    ),
    f"{GENERATOR}numpy": _Generator(
        "numpy.random", ("seed", "set_state"), _numpy_state, _set_numpy_state, lambda m: m.seed()
    ),
    f"{GENERATOR}torch": _Generator(
        "torch",
        ("manual_seed", "set_rng_state"),
        _torch_state,
        _set_torch_state,
        lambda m: m.default_generator.seed(),
    ),
}
NAMES = tuple(GENERATOR + name for name in GENERATORS)


class Generators:
    """Notes which generators a part seeds or draws from."""

    def __init__(self) -> None:
        self._modules: dict[str, Any] = {}
        self._start: dict[str, object] = {}
        self._seeded: set[str] = set()
        self._drew: set[str] = set()
        self._seeded_outside: set[str] = set()
        """The generators that were seeded outside any part, as by a startup file."""

    def randomize(self) -> None:
        """Seed each generator at random. Forked processes would all draw the same numbers."""
        for name, module in self._modules.items():
            _GENERATORS[name].randomize(module)
        self._seeded = set()

    def watch_new_modules(self) -> None:
        """Wrap the seeding functions of newly imported libraries.

        A generator's state alone does not tell a seed from a draw, so the calls are intercepted.
        """
        for name, generator in _GENERATORS.items():
            module = sys.modules.get(generator.module)
            if name not in self._modules and module and all(hasattr(module, s) for s in generator.seeders):
                self._modules[name] = module
                self._start[name] = generator.get(module)
                for seeder in generator.seeders:
                    setattr(module, seeder, self._wrap_seeder(name, getattr(module, seeder), seeder))

    def _wrap_seeder(self, name: str, seeder: Callable[..., Any], attribute: str) -> Callable[..., Any]:
        @functools.wraps(seeder)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            self._note_draws(name)
            self._seeded.add(name)
            return seeder(*arguments, **keywords)

        watched.__module__, watched.__qualname__ = _GENERATORS[name].module, attribute
        return watched

    def _note_draws(self, name: str) -> None:
        """Note if the part has drawn from the state that it began with."""
        if name not in self._seeded and _GENERATORS[name].get(self._modules[name]) != self._start[name]:
            self._drew.add(name)

    def start(self, seeded: dict[str, object], salt: int | None) -> None:
        """Set each generator for a new part: to its `seeded` state, unless it is in that already.

        With a `salt`, a seeded generator gives this part numbers of its own.
        """
        for name in seeded:
            import_module(_GENERATORS[name].module)
        self._seeded_outside |= self._seeded
        for name, module in self._modules.items():
            generator = _GENERATORS[name]
            if name in seeded and salt is None:
                if generator.get(module) != seeded[name]:
                    generator.put(module, seeded[name])
            elif name in seeded and salt is not None:
                getattr(module, generator.seeders[0])(crc32(repr(seeded[name]).encode(), salt))
            self._start[name] = generator.get(module)
        self._seeded = set()
        self._drew = set()

    def finish(self, handed_on: set[str]) -> tuple[set[str], dict[str, object]]:
        """The generators whose starting state mattered, and the states to hand on."""
        for name in self._modules:
            self._note_draws(name)
        changed = sorted(self._seeded | (self._drew & (handed_on | self._seeded_outside)))
        self._seeded = set()
        return self._drew, {name: _GENERATORS[name].get(self._modules[name]) for name in changed}
