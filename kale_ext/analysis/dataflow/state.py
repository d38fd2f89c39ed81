"""The notebook's state, as far as it can be known without running it."""

from collections.abc import Iterable
from dataclasses import dataclass

from kale_ext.analysis.dataflow.abstract_values import AbstractObject, Value, reachable
from kale_ext.analysis.dataflow.bindings import GlobalNames
from kale_ext.analysis.dataflow.library_setup import note_assignment
from kale_ext.analysis.dataflow.side_effects import SideEffects, mentions_import_state
from kale_ext.analysis.dataflow.undo_log import UndoLog
from kale_ext.analysis.dataflow.usage import PartUsage
from kale_ext.libraries.call_effects import ENVIRONMENT, IMPORT_PATH
from kale_ext.libraries.known import known

_KNOWN_STATE = {
    "os.environ": ENVIRONMENT,
    "sys.path": IMPORT_PATH,
    "pandas.options": "pandas' options",
    "matplotlib.rcParams": "matplotlib's settings",
    "matplotlib.pyplot.rcParams": "matplotlib's settings",
}
"""The library objects that hold process state, each with its name in messages."""


@dataclass(frozen=True, slots=True)
class Occurrence:
    """A name or some code at one place in the notebook, kept for a diagnostic."""

    subject: str
    part: PartUsage
    cell: str
    line: int
    certain: bool = True
    """Whether that place is sure to be reached."""


class AbstractState:
    """All that the interpreter knows at one point of the notebook: names, objects and side effects."""

    def __init__(self, own_modules: frozenset[str], ordered_random: bool, undo_log: UndoLog) -> None:
        self.undo_log = undo_log
        self.names = GlobalNames(PartUsage("", -1, "replayable", "", undo_log))
        self.side_effects = SideEffects(self.names, ordered_random)
        self.own_modules = set(own_modules)
        self.added_builtins: set[str] = set()
        self.has_unseen_names = False
        """Whether startup code or an extension may have bound names that no cell does."""
        self.logs_beyond_console = False
        """Whether `logging` may have a handler that writes a file or connects."""
        self.is_cautious = False
        """Whether to assume more changes. A library is then taken to pass any argument on to a callback, as
        `frame.pipe(f)` does, and the next two attributes are filled."""
        self.given_to_unknown_code: list[AbstractObject] = []
        """The objects that the user's own modules or unknown libraries were given, and may have kept."""
        self.last_unknown_user: PartUsage | None = None
        """The last part that called such code, or changed one of its objects or a library's."""
        self.cell = ""
        self.star_module: str | None = None
        """The module that an unknown name is taken to come from, after `from module import *`."""
        self.undefined: list[Occurrence] = []
        """The reads of names that nothing has bound."""
        self.barriers: list[Occurrence] = []
        """The code whose effects cannot be seen, such as shell commands."""
        self.identity_uses: list[Occurrence] = []
        """The code that depends on an object's address or lifetime: `id()`, `weakref`, `__del__`."""
        self._library: dict[str, Value] = {}

    def enter(self, part: PartUsage) -> None:
        """Make `part` the current part, to which all that follows is attributed."""
        self.names.enter(part)
        if part.kind != "replayable":
            self.side_effects.enter(part)

    def library(self, path: str) -> Value:
        """The one value that stands for the library object at a dotted path.

        The object at the empty path points to all that the notebook has stored into any library.
        """
        if path not in self._library:
            self._library[path] = (AbstractObject("library", path, package=path.partition(".")[0]),)
        return self._library[path]

    def is_own(self, module: str) -> bool:
        """Whether a module is the user's own, and not an installed library."""
        return module.partition(".")[0] in self.own_modules

    def is_unknown(self, package: str) -> bool:
        """Whether analysis knows nothing of a package's code. The notebook's own objects have no package."""
        return bool(package) and (self.is_own(package) or not known(package))

    def give_to_unknown_code(self, value: Value) -> None:
        """Record that the current part runs unknown code, or changes its objects, with `value` at hand."""
        self.given_to_unknown_code += value
        self.last_unknown_user = self.names.part

    def mutate(self, value: Value, storing: Value = (), deeply: bool = False) -> None:
        """Record that the current part mutates `value`, and stores `storing` in it."""
        if storing:
            self.names.use(storing, "")
        mutated = reachable(value, through_code=False) if deeply else value
        for changed in mutated:
            if self.is_cautious and (changed.kind == "library" or self.is_unknown(changed.package)):
                self.give_to_unknown_code((changed, *storing))
            if changed.kind == "library":
                self._patch(changed.text, storing)
            elif changed.kind != "text":
                self.undo_log.assign(changed, "last_mutator", self.names.part)
        if storing:
            for changed in value:
                if changed.kind not in ("library", "text"):
                    self.store(changed, storing)

    def store(self, holder: AbstractObject, value: Iterable[AbstractObject]) -> None:
        """Make `holder`, which may be an earlier part's, point to each object of `value`, undoably."""
        for target in value:
            if target is not holder and target.kind != "text" and target not in holder.points_to:
                self.undo_log.put(holder.points_to, target, None)

    def _patch(self, path: str, storing: Value) -> None:
        """Record a mutation of a library object, which is a change of process state."""
        known = next(
            (label for start, label in _KNOWN_STATE.items() if f"{path}.".startswith(f"{start}.")), None
        )
        if known:
            self.side_effects.set_process_state(known)
        else:
            self.side_effects.set_process_state(path, affects_imports=mentions_import_state(path))
            self.names.part.patches.add(path)
            if not self.is_own(path):
                note_assignment(self.names.part, path)
            self.side_effects.patched.add(path.partition(".")[0])
        self.store(self.library("")[0], storing)

    def use_patches(self) -> None:
        """Make the current part depend on what was patched into libraries, as anything may call it."""
        self.names.use(tuple(self.library("")[0].points_to), "")

    def access_all_globals(self, code: str, line: int, *, changes: bool, binds: bool) -> Value:
        """Record code that may read every global, such as `eval()`. Returns the data that it may give.

        With `changes` the code may mutate them all, and with `binds` it may bind any name.
        """
        everything = self.names.read_matching("*")
        self.names.part.reads_all = True
        if changes:
            for name, binding in list(self.names.bindings.items()):
                if name.isidentifier():
                    self.mutate(binding.value, deeply=True)
            self.barrier(code, line)
        if binds:
            self.may_bind_anything(code)
        return tuple(o for o in everything if o.kind in ("data", "container"))

    def may_bind_anything(self, code: str) -> None:
        """Record that the current part may bind any name, through `code`."""
        if all(binder is not self.names.part for binder, _ in self.names.wildcard_binders):
            self.names.wildcard_binders.append((self.names.part, code))

    def note_identity_use(self, code: str, line: int) -> None:
        self.identity_uses.append(Occurrence(code, self.names.part, self.cell, line))

    def run_program(self, code: str, line: int) -> None:
        """Record a shell command or the like, which may do anything outside Python."""
        self.side_effects.run_program(code)
        self.names.part.note_outside_effect(f"runs {code}")
        if not self.names.part.independent_effects:
            self.barriers.append(Occurrence(code, self.names.part, self.cell, line))

    def barrier(self, code: str, line: int) -> None:
        """Record code whose effects cannot be seen, so that no other part runs beside the current one."""
        self.side_effects.barrier(code)
        self.names.part.note_outside_effect(f"uses {code}")
        self.barriers.append(Occurrence(code, self.names.part, self.cell, line))
