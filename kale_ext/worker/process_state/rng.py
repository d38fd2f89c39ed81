"""Hands on the state of the global random generators.

A generator is handed on once it is seeded. Until then each process has its own.
"""

import ctypes
import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any
from weakref import WeakSet
from zlib import crc32

from kale_ext.libraries.known import GENERATORS
from kale_ext.model.manifest import GENERATOR


@dataclass(frozen=True, slots=True)
class _Generator:
    """How to read and set one library's global generator. Each function is given the module."""

    module: str
    seeders: tuple[str, ...]
    """The functions that set its state; the first takes a number."""
    getter: str
    """The function that gives its state."""
    get: Callable[[Any], object]
    put: Callable[[Any, Any], object]
    randomize: Callable[[Any], object]
    aliases: tuple[str, ...] = ()
    """The other modules that have the seeding functions."""
    seed_getters: tuple[str, ...] = ()
    """The functions that give its seed."""


def _numpy_state(random: Any) -> object:
    kind, key, *rest = random.get_state()
    return kind, key.tobytes(), *rest


def _set_numpy_state(random: Any, state: Any) -> None:
    random.set_state((state[0], memoryview(state[1]).cast("I").tolist(), *state[2:]))


def _bytes_of(tensor: Any) -> bytes:
    return ctypes.string_at(tensor.data_ptr(), tensor.numel())


def _torch_state(torch: Any) -> object:
    on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else ()
    return torch.initial_seed(), *(_bytes_of(state) for state in (torch.get_rng_state(), *on_gpus))


def _set_torch_state(torch: Any, state: Any) -> None:
    seed, *states = state
    torch.manual_seed(seed)  # For a GPU that has not been used yet
    on_cpu, *on_gpus = (torch.tensor(list(one), dtype=torch.uint8, device="cpu") for one in states)
    torch.set_rng_state(on_cpu)
    if on_gpus and torch.cuda.is_available():
        torch.cuda.set_rng_state_all(on_gpus[: torch.cuda.device_count()])


_GENERATORS = {
    f"{GENERATOR}random": _Generator(
        "random",
        ("seed", "setstate"),
        "getstate",
        lambda m: m.getstate(),
        lambda m, s: m.setstate(s),
        lambda m: m.seed(),
    ),
    f"{GENERATOR}numpy": _Generator(
        "numpy.random", ("seed", "set_state"), "get_state", _numpy_state, _set_numpy_state, lambda m: m.seed()
    ),
    f"{GENERATOR}torch": _Generator(
        "torch",
        ("manual_seed", "set_rng_state", "seed"),
        "get_rng_state",
        _torch_state,
        _set_torch_state,
        lambda m: m.default_generator.seed(),
        ("torch.random",),
        ("initial_seed",),
    ),
}
NAMES = tuple(GENERATOR + name for name in GENERATORS)


@dataclass(eq=False)
class Mark:
    """The generators at one moment, and what has first been done to them since."""

    states: dict[str, object]
    """The state of each generator whose library was imported."""
    seeded: set[str] = field(default_factory=set)
    """The generators that were seeded since, before any draw, so that their `states` did not matter."""
    decided: set[str] = field(default_factory=set)
    """The generators that were seeded since, or whose state was taken or set, after a draw or not."""


class Generators:
    """Notes which generators a part seeds or draws from."""

    def __init__(self, sees_seeding: bool = True) -> None:
        """Without `sees_seeding` no function is wrapped, and only `states` and `put` are of use."""
        self._sees_seeding = sees_seeding
        self.on_unseeded: Callable[[str], None] = lambda name: None
        """Is told of a draw from a generator that nobody seeded, and of seeding one at random."""
        self._modules: dict[str, Any] = {}
        self._start: dict[str, object] = {}
        self._seeded: set[str] = set()
        self._drew: set[str] = set()
        self._seeded_outside: set[str] = set()
        """The generators that were seeded outside any part, as by a startup file."""
        self._unseeded: dict[str, object] = {}
        """The generators that nobody seeded, each with the state in which it was last seen."""
        self._last_unseeded: dict[str, object] = {}
        """The state that each had when it was first seeded. Going back to it undoes the seeding."""
        self._marks: WeakSet[Mark] = WeakSet()
        self._is_muted = False

    def states(self) -> dict[str, object]:
        """The state of each generator whose library is imported, by name. States can be pickled."""
        return {name: self._state(name) for name in self._modules}

    def put(self, name: str, state: object, is_seeded: bool = False) -> None:
        """Set a generator's state. That counts as seeding it only with `is_seeded`."""
        import_module(_GENERATORS[name].module)
        if is_seeded:
            self._before_seeding(name)
            self._after_seeding(name)
        with self._muted():
            _GENERATORS[name].put(self._modules[name], state)
        if name in self._unseeded:
            self._unseeded[name] = state

    def is_seeded(self, name: str) -> bool:
        """Whether the generator's state follows from a seed, and not from the system's entropy."""
        return name in self._modules and name not in self._unseeded

    def mark(self) -> Mark:
        """The states now. The mark is kept up to date for as long as the caller holds it."""
        mark = Mark(self.states())
        self._marks.add(mark)
        return mark

    def randomize(self) -> None:
        """Seed each generator at random. Forked processes would all draw the same numbers."""
        with self._muted():
            for name, module in self._modules.items():
                _GENERATORS[name].randomize(module)
                self.note_randomized(name)

    def note_randomized(self, name: str) -> None:
        """Note that a generator has a random state, and that nothing has been drawn from it."""
        self._seeded.discard(name)
        self._unseeded[name] = self._state(name)

    def report_unseeded_draws(self, is_noise: bool = False) -> None:
        """Tell `on_unseeded` of the draws since the last call, or with `is_noise` only forget them."""
        for name, before in list(self._unseeded.items()):
            if (now := self._state(name)) != before:
                self._unseeded[name] = now
                if not is_noise:
                    self.on_unseeded(name)

    def _state(self, name: str) -> object:
        with self._muted():
            return _GENERATORS[name].get(self._modules[name])

    @contextmanager
    def _muted(self) -> Iterator[None]:
        """The context in which the seeding functions are called by us, or by one another."""
        before, self._is_muted = self._is_muted, True
        try:
            yield
        finally:
            self._is_muted = before

    def watch_new_modules(self) -> None:
        """Wrap the seeding functions of newly imported libraries.

        A generator's state alone does not tell a seed from a draw, so the calls are intercepted.
        """
        for name, generator in _GENERATORS.items():
            module = sys.modules.get(generator.module)
            if name not in self._modules and module and all(hasattr(module, s) for s in generator.seeders):
                self._modules[name] = module
                self._start[name] = self._unseeded[name] = generator.get(module)
                functions = (*generator.seeders, generator.getter, *generator.seed_getters)
                for function in functions if self._sees_seeding else ():
                    wrap = self._wrap_seeder if function in generator.seeders else self._wrap_getter
                    watched = wrap(name, getattr(module, function), function)
                    watched.__module__, watched.__qualname__ = generator.module, function
                    for owner in (module, *filter(None, map(sys.modules.get, generator.aliases))):
                        setattr(owner, function, watched)

    def _wrap_getter(self, name: str, getter: Callable[..., Any], attribute: str) -> Callable[..., Any]:
        """Code that takes the state depends on it, though it may seed the generator before any draw."""

        @functools.wraps(getter)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            if not self._is_muted:
                if name not in self._seeded:
                    self._drew.add(name)
                for mark in list(self._marks):
                    mark.decided.add(name)
                if attribute in _GENERATORS[name].seed_getters and name in self._unseeded:
                    self.on_unseeded(name)
            return getter(*arguments, **keywords)

        return watched

    def _wrap_seeder(self, name: str, seeder: Callable[..., Any], attribute: str) -> Callable[..., Any]:
        @functools.wraps(seeder)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            if self._is_muted:
                return seeder(*arguments, **keywords)
            self._before_seeding(name)
            with self._muted():
                result = seeder(*arguments, **keywords)
            if next(iter((*arguments, *keywords.values())), None) is None:
                self.on_unseeded(name)
            is_setter = attribute != _GENERATORS[name].seeders[0]
            if is_setter and self._state(name) == self._last_unseeded.get(name):
                self.note_randomized(name)
            else:
                self._after_seeding(name)
            return result

        return watched

    def _before_seeding(self, name: str) -> None:
        self._note_draws(name)
        if name in self._unseeded:
            self.report_unseeded_draws()
            self._last_unseeded[name] = self._unseeded[name]
        for mark in list(self._marks):
            if name not in mark.decided:
                mark.decided.add(name)
                if self._state(name) == mark.states.get(name, self._start[name]):
                    mark.seeded.add(name)

    def _after_seeding(self, name: str) -> None:
        self._seeded.add(name)
        self._unseeded.pop(name, None)

    def _note_draws(self, name: str) -> None:
        """Note if the part has drawn from the state that it began with."""
        if name not in self._seeded and self._state(name) != self._start[name]:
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
            with self._muted():
                if name in seeded and salt is None:
                    if generator.get(module) != seeded[name]:
                        generator.put(module, seeded[name])
                elif name in seeded and salt is not None:
                    getattr(module, generator.seeders[0])(crc32(repr(seeded[name]).encode(), salt))
            self._start[name] = self._state(name)
        unseeded = self._start.keys() - seeded.keys() - self._seeded_outside
        self._unseeded = {name: self._start[name] for name in unseeded}
        self._seeded = set()
        self._drew = set()

    def finish(self, handed_on: set[str]) -> tuple[set[str], dict[str, object]]:
        """The generators whose starting state mattered, and the states to hand on."""
        for name in self._modules:
            self._note_draws(name)
        changed = sorted(self._seeded | (self._drew & (handed_on | self._seeded_outside)))
        self._seeded = set()
        return self._drew, {name: self._state(name) for name in changed}
