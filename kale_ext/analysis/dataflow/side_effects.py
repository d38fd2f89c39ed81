"""What orders parts beside their variables: process state, random generators, files and barriers."""

import re
import weakref
from dataclasses import dataclass
from typing import Literal

from kale_ext.analysis.dataflow.bindings import Names
from kale_ext.analysis.dataflow.usage import Link, Usage
from kale_ext.libraries.call_effects import IMPORT_STATE
from kale_ext.model.manifest import GENERATOR, LIBRARY

Access = Literal["read", "write", "folder"]
OUTSIDE = "a database or web service"


@dataclass(frozen=True, slots=True)
class _FileUse:
    part: Usage
    pattern: str
    access: Access


class SideEffects:
    def __init__(self, names: Names, ordered_random: bool) -> None:
        self._names = names
        # Without a cycle, all that an analysis made is freed at once and not by the collector.
        weakly = weakref.proxy(self)
        names.on_write = lambda file: weakly.use_file(file, "write")
        self._ordered_random = ordered_random
        self._files: dict[_FileUse, None] = {}
        self._since_barrier: list[Usage] = []
        self._setter: tuple[Usage, Link] | None = None
        self.imports: dict[str, None] = {}
        """Libraries that parts import."""
        self.early_imports: dict[str, None] = {}
        self.imports_disturbed = False
        """Whether the same import could now give something else than at the notebook's start."""
        self.patched: set[str] = set()
        self.figures_stay_open = False
        """Whether the plotting backend is another than the inline one."""
        self._figure_is_open = False
        self.first_seed: Usage | None = None

    def enter(self, part: Usage) -> None:
        part.imported_above = tuple(self.imports)
        self._since_barrier.append(part)
        if self._setter:
            part.link(*self._setter)

    def leave(self) -> None:
        if self._figure_is_open and self._names.part.kind != "replayable":
            self.set_process_state("pyplot's open figures")
        self._figure_is_open = False

    def plot(self, function: str, backend: str) -> None:
        if function in ("use", "switch_backend"):
            self.figures_stay_open = "inline" not in backend
        elif self.figures_stay_open and function not in ("show", "savefig"):
            self._figure_is_open = function != "close"

    def set_process_state(self, subject: str, affects_imports: bool = False) -> None:
        """Record that the current part changes process state, so that every later part waits for it."""
        if self._names.part.kind != "replayable" and not self._is_barrier():
            self._setter = self._names.part, Link("process", subject)
        if affects_imports or subject in IMPORT_STATE:
            self.imports_disturbed = True

    def barrier(self, code: str) -> None:
        part = self._names.part
        for earlier in self._since_barrier:
            part.link(earlier, Link("barrier", code, "here"))
        self._since_barrier = [part]
        self._setter = part, Link("barrier", code)
        self.imports_disturbed = True

    def _is_barrier(self) -> bool:
        return bool(
            self._setter and self._setter[0] is self._names.part and self._setter[1].cause == "barrier"
        )

    def seed(self, generator: str) -> None:
        self.first_seed = self.first_seed or self._names.part
        self._names.bind(GENERATOR + generator, ())

    def draw(self, generator: str) -> None:
        name, part = GENERATOR + generator, self._names.part
        binding = self._names.bindings.get(name)
        if binding and (binding.owner is not part or binding.earlier):
            self._names.read(name, "random")
            if self._ordered_random:
                self._names.bind(name, ())

    def _rewrite_module(self, package: str) -> None:
        """A kernel keeps the code that it imported; a new process would find the new file."""
        if imported := self._names.bindings.get(f" import {package}"):
            user, _ = self._names.configured.get(package, (imported.owner, ""))
            self._names.part.link(user, Link("together", LIBRARY + package, "the code of its earlier file"))
            self._names.configured[package] = self._names.part, "its earlier file"

    def use_file(self, pattern: str, access: Access, anew: bool = False) -> None:
        part = self._names.part
        if anew and pattern not in part.files:
            part.overwrites.add(pattern)
        use = _FileUse(part, pattern, access)
        if use in self._files:
            return
        if pattern != OUTSIDE and access != "folder":
            part.files.add(pattern)
        if access == "write" and pattern.endswith(".py"):
            self._rewrite_module(package_of(pattern))
        for other in () if access == "folder" else self._files:
            if other.part is part or (access == "read" and other.access == "read"):
                continue
            if other.access == "folder" and _FileUse(part, other.pattern, "folder") in self._files:
                continue
            if _may_overlap(pattern, other.pattern):
                clearer = min(pattern, other.pattern, key=lambda text: (text.count("*"), len(text)))
                part.link(other.part, Link("file", clearer, other.access))
        self._files[use] = None


def mentions_import_state(code: str) -> bool:
    """Whether a dotted path or a magic that the user wrote seems to set what imports depend on."""
    return bool(re.search(r"environ|\bpath\b|directory", code))


def package_of(path: str) -> str:
    """The top-level name under which a Python file in the notebook's folder is imported."""
    return re.split(r"[/.]", path.removeprefix("./"))[0]


def _may_overlap(first: str, second: str) -> bool:
    """Whether two paths may be the same file, or one a folder that holds the other."""
    if OUTSIDE in (first, second):
        return first == second
    one, other = (
        [name for name in re.split(r"[/\\]", path) if name not in ("", ".")] for path in (first, second)
    )
    if not one or not other:
        return True
    return _may_equal(one[-1], other[-1]) or _may_hold(one[-1], other) or _may_hold(other[-1], one)


def _may_hold(name: str, path: list[str]) -> bool:
    return any(name == folder or ("." not in name and _may_equal(name, folder)) for folder in path[:-1])


def _may_equal(first: str, second: str) -> bool:
    if "*" not in first and "*" not in second:
        # numpy and matplotlib add an extension to a name that has none.
        return first == second or first.rpartition(".")[0] == second or second.rpartition(".")[0] == first
    one, other = first.split("*"), second.split("*")
    starts = one[0].startswith(other[0]) or other[0].startswith(one[0])
    return starts and (one[-1].endswith(other[-1]) or other[-1].endswith(one[-1]))
