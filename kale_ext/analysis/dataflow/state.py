"""The notebook's state, as far as it can be known without running it."""

from collections.abc import Iterable
from dataclasses import dataclass

from kale_ext.analysis.dataflow.abstract_values import Object, Value, reachable
from kale_ext.analysis.dataflow.bindings import Names
from kale_ext.analysis.dataflow.side_effects import SideEffects, mentions_import_state
from kale_ext.analysis.dataflow.undo_log import UndoLog
from kale_ext.analysis.dataflow.usage import Usage
from kale_ext.libraries.call_effects import ENVIRONMENT, IMPORT_PATH

_KNOWN_STATE = {
    "os.environ": ENVIRONMENT,
    "sys.path": IMPORT_PATH,
    "pandas.options": "pandas' options",
    "matplotlib.rcParams": "matplotlib's settings",
    "matplotlib.pyplot.rcParams": "matplotlib's settings",
}


@dataclass(frozen=True, slots=True)
class Sighting:
    """A name or a piece of code at one place in the notebook."""

    subject: str
    part: Usage
    cell: str
    line: int
    certain: bool = True


class AbstractState:
    def __init__(self, own_modules: frozenset[str], ordered_random: bool, trail: UndoLog) -> None:
        self.trail = trail
        self.names = Names(Usage("", -1, "replayable", "", trail))
        self.surroundings = SideEffects(self.names, ordered_random)
        self.own_modules = set(own_modules)
        self.added_builtins: set[str] = set()
        self.cell = ""
        self.star_module: str | None = None
        self.undefined: list[Sighting] = []
        self.barriers: list[Sighting] = []
        self.limits: list[Sighting] = []
        self._library: dict[str, Value] = {}

    def enter(self, part: Usage) -> None:
        self.names.enter(part)
        if part.kind != "replayable":
            self.surroundings.enter(part)

    def library(self, path: str) -> Value:
        if path not in self._library:
            self._library[path] = (Object("library", path, package=path.partition(".")[0]),)
        return self._library[path]

    def is_own(self, module: str) -> bool:
        return module.partition(".")[0] in self.own_modules

    def change(self, value: Value, storing: Value = (), deeply: bool = False) -> None:
        if storing:
            self.names.use(storing, "")
        for changed in reachable(value, through_code=False) if deeply else value:
            if changed.kind == "library":
                self._patch(changed.text, storing)
            elif changed.kind != "text":
                self.trail.assign(changed, "changer", self.names.part)
        for changed in value if storing else ():
            if changed.kind not in ("library", "text"):
                self.store(changed, storing)

    def store(self, holder: Object, value: Iterable[Object]) -> None:
        """`Object.hold`, for an object that may not be new."""
        for held in value:
            if held is not holder and held.kind != "text" and held not in holder.holds:
                self.trail.put(holder.holds, held, None)

    def _patch(self, path: str, storing: Value) -> None:
        known = next(
            (state for start, state in _KNOWN_STATE.items() if f"{path}.".startswith(f"{start}.")), None
        )
        if known:
            self.surroundings.set_process_state(known)
        else:
            self.surroundings.set_process_state(path, affects_imports=mentions_import_state(path))
            self.names.part.patches.add(path)
            self.surroundings.patched.add(path.partition(".")[0])
        self.store(self.library("")[0], storing)

    def use_patches(self) -> None:
        """A function that was patched into a library may be called by anything."""
        self.names.use(tuple(self.library("")[0].holds), "")

    def see_everything(self, code: str, line: int, *, changes: bool, binds: bool) -> Value:
        everything = self.names.read_matching("*")
        self.names.part.reads_all = True
        if changes:
            for name, binding in list(self.names.bindings.items()):
                if name.isidentifier():
                    self.change(binding.value, deeply=True)
            self.barrier(code, line)
        if binds:
            self.may_bind_anything(code)
        return tuple(o for o in everything if o.kind in ("data", "container"))

    def may_bind_anything(self, code: str) -> None:
        if all(binder is not self.names.part for binder, _ in self.names.unseen_binders):
            self.names.unseen_binders.append((self.names.part, code))

    def note_limit(self, code: str, line: int) -> None:
        self.limits.append(Sighting(code, self.names.part, self.cell, line))

    def barrier(self, code: str, line: int) -> None:
        self.surroundings.barrier(code)
        self.barriers.append(Sighting(code, self.names.part, self.cell, line))
