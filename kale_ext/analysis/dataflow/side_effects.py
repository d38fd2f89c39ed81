"""What orders parts beside their variables: process state, random generators, files and barriers."""

import re
import weakref
from dataclasses import dataclass
from typing import Literal

from kale_ext.analysis.dataflow.bindings import GlobalNames
from kale_ext.analysis.dataflow.usage import Link, PartUsage
from kale_ext.libraries.call_effects import IMPORT_STATE
from kale_ext.model.manifest import GENERATOR, LIBRARY

Access = Literal["read", "write", "folder"]
EXTERNAL = "a database or web service"
"""The path under which every use of a database or the network is recorded, as if they were one file."""


@dataclass(frozen=True, slots=True)
class _FileUse:
    part: PartUsage
    pattern: str
    access: Access


class SideEffects:
    """Records the current part's side effects, and links it to the earlier parts that may conflict."""

    def __init__(self, names: GlobalNames, ordered_random: bool) -> None:
        self._names = names
        # Without a cycle, all that an analysis made is freed at once and not by the collector.
        weakly = weakref.proxy(self)
        names.on_write = lambda file: weakly.use_file(file, "write")
        self._ordered_random = ordered_random
        self._files: dict[_FileUse, None] = {}
        self._since_barrier: list[PartUsage] = []
        self._since_program: list[PartUsage] = []
        self._programs: dict[PartUsage, Link] = {}
        """The parts that run programs and that no later one of them waits for, each with the link to it."""
        self._setter: tuple[PartUsage, Link] | None = None
        """The last part that changed process state or was a barrier, and the link to it for later parts."""
        self.imports: dict[str, None] = {}
        """Libraries that parts import."""
        self.early_imports: dict[str, None] = {}
        """Libraries imported before the notebook changes anything that an import could depend on."""
        self.import_state_changed = False
        """Whether the same import could now give something else than at the notebook's start."""
        self.patched: set[str] = set()
        """The packages that the notebook has assigned into."""
        self.figures_stay_open = False
        """Whether the plotting backend is another than the inline one."""
        self._figure_is_open = False
        self.first_seed: PartUsage | None = None
        """The first part that seeds a global random generator."""

    def enter(self, part: PartUsage) -> None:
        part.imported_above = tuple(self.imports)
        self._since_barrier.append(part)
        self._since_program.append(part)
        if not part.independent_effects:
            for source, link in self._programs.items():
                part.link(source, link)
        if self._setter:
            part.link(*self._setter)

    def leave(self) -> None:
        """End the current part. A figure that it leaves open is process state."""
        if self._figure_is_open and self._names.part.kind != "replayable":
            self.set_process_state("pyplot's open figures")
        self._figure_is_open = False

    def plot(self, function: str, backend: str) -> None:
        """Record a call of a plotting function. `backend` counts only if the function chooses one."""
        if function in ("use", "switch_backend"):
            self.figures_stay_open = "inline" not in backend
        elif self.figures_stay_open and function not in ("show", "savefig"):
            self._figure_is_open = function != "close"

    def set_process_state(self, subject: str, affects_imports: bool = False) -> None:
        """Record that the current part changes process state, so that every later part waits for it."""
        if self._names.part.kind != "replayable" and not self._is_barrier():
            self._setter = self._names.part, Link("process", subject)
        if affects_imports or subject in IMPORT_STATE:
            self.import_state_changed = True

    def barrier(self, code: str) -> None:
        """Order the current part after every part above it, and before every part below."""
        part = self._names.part
        for earlier in self._since_barrier:
            part.link(earlier, Link("barrier", code, "here"))  # The detail says that the code is in `part`.
        self._since_barrier = [part]
        self._since_program = [part]
        self._programs = {}
        self._setter = part, Link("barrier", code)
        self.import_state_changed = True

    def run_program(self, code: str) -> None:
        """Record a shell command or the like: a barrier, but not to parts with `effects:independent`."""
        part = self._names.part
        if not part.independent_effects:
            for earlier in self._since_program:
                part.link(earlier, Link("barrier", code, "here", orders_effect=True))
            self._since_program = [part]
        self._programs = {**(self._programs if part.independent_effects else {}), part: Link("barrier", code)}
        self.import_state_changed = True

    def _is_barrier(self) -> bool:
        return bool(
            self._setter and self._setter[0] is self._names.part and self._setter[1].cause == "barrier"
        )

    def seed(self, generator: str) -> None:
        """Record the seeding of a global random generator, as the binding of a name that stands for it."""
        self.first_seed = self.first_seed or self._names.part
        self._names.bind(GENERATOR + generator, ())

    def draw(self, generator: str) -> None:
        """Record a draw from a global random generator.

        It orders parts only if the generator has been seeded.
        """
        name = GENERATOR + generator
        part = self._names.part
        binding = self._names.bindings.get(name)
        if binding and (binding.owner is not part or binding.earlier):
            self._names.read(name, "random")
            if self._ordered_random:
                self._names.bind(name, ())

    def _rewrite_module(self, package: str) -> None:
        """Keep a part that overwrites an imported module in the process that imported it.

        A kernel keeps the code that it imported; a new process would find the new file.
        """
        if imported := self._names.bindings.get(f" import {package}"):
            user, _ = self._names.configured.get(package, (imported.owner, ""))
            self._names.part.link(user, Link("together", LIBRARY + package, "the code of its earlier file"))
            self._names.configured[package] = self._names.part, "its earlier file"

    def use_file(self, pattern: str, access: Access, anew: bool = False) -> None:
        """Record a use of the files that match `pattern`, and link to earlier uses that may conflict.

        "folder" access only makes a folder. `anew` means that the file is written without a look at what was
        there.
        """
        part = self._names.part
        if pattern == EXTERNAL:
            part.note_outside_effect(f"uses {EXTERNAL}")
        elif access != "read":
            part.note_outside_effect("changes a file" if pattern == "*" else f"changes {pattern[:80]!r}")
        if anew and pattern not in part.files:
            part.overwrites.add(pattern)
        use = _FileUse(part, pattern, access)
        if use in self._files:
            return
        if pattern != EXTERNAL and access != "folder":
            part.files.add(pattern)
        if access == "write" and pattern.endswith(".py"):
            self._rewrite_module(package_of(pattern))
        if access != "folder":
            self._link_to_conflicts(part, pattern, access)
        self._files[use] = None

    def _link_to_conflicts(self, part: PartUsage, pattern: str, access: Access) -> None:
        for other in self._files:
            if other.part is part or (access == "read" and other.access == "read"):
                continue
            is_vague = _is_vague(pattern) or _is_vague(other.pattern)
            if is_vague and part.independent_effects:
                continue
            if other.access == "folder" and _FileUse(part, other.pattern, "folder") in self._files:
                continue
            if _may_overlap(pattern, other.pattern):
                clearer = min(pattern, other.pattern, key=lambda text: (text.count("*"), len(text)))
                is_effect = (access == "write" or pattern == EXTERNAL) and not part.independent_effects
                part.link(other.part, Link("file", clearer, other.access, orders_effect=is_effect))


def mentions_import_state(code: str) -> bool:
    """Whether a dotted path or a magic that the user wrote seems to set what imports depend on."""
    return bool(re.search(r"environ|\bpath\b|directory", code))


def package_of(path: str) -> str:
    """The top-level name under which a Python file in the notebook's folder is imported."""
    return re.split(r"[/.]", path.removeprefix("./"))[0]


def _is_vague(pattern: str) -> bool:
    """Whether a pattern stands for a service, or for a file whose name only a run can know."""
    return pattern == EXTERNAL or "*" in pattern


def _may_overlap(first: str, second: str) -> bool:
    """Whether two paths may be the same file, or one a folder that holds the other."""
    if EXTERNAL in (first, second):
        return first == second
    one, other = (
        [name for name in re.split(r"[/\\]", path) if name not in ("", ".")] for path in (first, second)
    )
    if not one or not other:
        return True
    return _may_equal(one[-1], other[-1]) or _may_hold(one[-1], other) or _may_hold(other[-1], one)


def _may_hold(name: str, path: list[str]) -> bool:
    """Whether `name` may be one of the folders in `path`."""
    return any(name == folder or ("." not in name and _may_equal(name, folder)) for folder in path[:-1])


def _may_equal(first: str, second: str) -> bool:
    """Whether two patterns may match one file name."""
    if "*" not in first and "*" not in second:
        # numpy and matplotlib add an extension to a name that has none.
        return first == second or first.rpartition(".")[0] == second or second.rpartition(".")[0] == first
    one, other = first.split("*"), second.split("*")
    starts = one[0].startswith(other[0]) or other[0].startswith(one[0])
    return starts and (one[-1].endswith(other[-1]) or other[-1].endswith(one[-1]))
