"""The memory of all the libraries in this process, of which a part watches those that it may change."""

import gc
import sys
from collections.abc import Callable, Iterable
from typing import Any, cast

from kale_ext.libraries.known import known
from kale_ext.worker.library_state.comparing import Change
from kale_ext.worker.library_state.hooks import Hooks
from kale_ext.worker.library_state.memory import PackageMemory
from kale_ext.worker.library_state.reachable import package_of, packages_behind, shape_of
from kale_ext.worker.library_state.usage import is_unknown
from kale_ext.worker.serialization.library_objects import ATOMS, LibraryObjects
from kale_ext.worker.tracing.imports import Imports

Changes = dict[str, list[Change]]
"""Changes by the package in which they were made."""

SHELL = "IPython"
_OF_CODE = frozenset({"__name__", "__module__"})
"""The attributes of a module have the first of these, and those of a class the second."""
# The worker, and the kernel's own machinery, change all the time.
_NEVER_WATCHED = frozenset(
    {"__main__", "__mp_main__", "kale_ext", "IPython", "ipykernel", "traitlets", "jupyter_client", "comm"}
    | {"tornado", "zmq", "debugpy", "prompt_toolkit", "pyinstrument"}
)


class Libraries:
    """Finds the changes that code makes to libraries.

    An unknown library is watched in depth, and any change counts. So is a known one in which the part may set
    something up. Of the other known ones, only modules, classes and their registries are watched, and only
    code that comes from elsewhere counts, or a plain setting that is replaced: the rest are caches.
    """

    def __init__(
        self, imports: Imports, library: LibraryObjects, shell: Any, is_handed_on: Callable[[object], bool]
    ) -> None:
        """`is_handed_on` tells whether changes to an object are saved as process state already."""
        self._imports = imports
        self.library_objects = library
        self._is_handed_on = is_handed_on
        self._deep: dict[str, PackageMemory] = {}
        self._shallow: dict[str, PackageMemory] = {}
        self._modules: dict[str, list[str]] = {}
        self._seen_modules: set[str] = set()
        self._setting_up: set[str] = set()
        self._watches_unknown = False
        self._hooks = Hooks(shell)
        self._patches: dict[str, PackageMemory] = {}
        """For each known package that is not watched in depth, what other code has put into it."""

    def watch(self, unknown: bool, setting_up: Iterable[str]) -> None:
        """Choose what `changes` looks at, and take the state that it has now as the starting point."""
        self._watches_unknown, self._setting_up = unknown, set(setting_up)
        self.changes()

    def add_new_modules(self) -> None:
        """Start to watch the modules that have been imported since the last look, and compare nothing."""
        for memory in self._watched():
            memory.add_modules(self._modules[memory.name])

    def changes(self, only_known: bool = False) -> Changes:
        """What has changed since the last look."""
        # A first look makes many containers, each of which would bring a full collection nearer.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return self._changes(only_known)
        finally:
            if was_collecting:
                gc.enable()

    def _changes(self, only_known: bool) -> Changes:
        found: Changes = {}
        for memory in self._watched():
            if only_known and known(memory.name) is None:
                continue
            changes = [change for change in memory.changes() if self._counts(change, memory)]
            memory.add_modules(self._modules[memory.name])
            if changes:
                found[memory.name] = changes
        for package, patches in self._patches.items():
            if changes := patches.changes():
                found.setdefault(package, []).extend(changes)
        added = self._hooks.added(with_abstract_classes=bool(self._setting_up))
        return found | {SHELL: added} if added else found

    def watch_patches(self, changes: Changes) -> None:
        """Watch in depth what these changes have put into known packages, such as a notebook's function."""
        for package in changes.keys() & {SHELL, *self._shallow} - self._setting_up:
            if package not in self._patches:
                self._patches[package] = PackageMemory("__main__", False, self.library_objects)
            for change in changes[package]:
                self._patches[package].add(change.new)

    def _watched(self) -> list[PackageMemory]:
        for name in sys.modules.keys() - self._seen_modules:
            self._seen_modules.add(name)
            self._modules.setdefault(name.partition(".")[0], []).append(name)
        watched = []
        for package in self._modules:
            is_known = known(package) is not None
            if package in _NEVER_WATCHED or self._imports.is_own(package):
                continue
            if is_known or (self._watches_unknown and is_unknown(package, self._imports)):
                is_shallow = is_known and package not in self._setting_up
                table = self._shallow if is_shallow else self._deep
                if package not in table:
                    table[package] = PackageMemory(package, is_shallow, self.library_objects)
                watched.append(table[package])
        return watched

    def _counts(self, change: Change, memory: PackageMemory) -> bool:
        # While a cell runs, the kernel has its own `input` and `getpass` in place.
        is_kernels = "ipykernel" in (package_of(change.old), package_of(change.new))
        if is_kernels or self._is_handed_on(change.holder):
            return False
        if not memory.is_shallow:
            return True
        if shape_of(change.old) in ("function", "class") and change.new is not None:
            return type(change.key) is str
        if shape_of(change.new) == "module":
            return False
        # A cache is filled, and a setting is replaced. Python's own modules also keep counts and flags.
        is_replaced = change.old is not None and type(change.old) in ATOMS and type(change.new) in ATOMS
        if is_replaced and type(change.key) is str and memory.name not in sys.stdlib_module_names:
            is_private = change.key.startswith("_") and not _OF_CODE.isdisjoint(
                cast(dict[str, object], change.holder)
            )
            return not is_private and self._watches_unknown
        # pandas wraps an accessor in an object of its own before it adds that to a class.
        is_class_attribute = type(change.holder) is dict and "__module__" in change.holder
        sources = packages_behind(change.new) if is_class_attribute else {package_of(change.new)}
        return any(map(self._is_foreign, sources - {"", memory.name}))

    def _is_foreign(self, package: str) -> bool:
        if package == "__main__" or package in self._setting_up:
            return True
        return self._imports.is_own(package) or is_unknown(package, self._imports)

    def opaque_among(self, packages: Iterable[str]) -> set[str]:
        """Those of these unknown packages that have state which cannot be seen, or that rest on one."""
        return {package for package in packages if self._is_opaque(package)}

    def _is_opaque(self, package: str) -> bool:
        pending, seen = [package], {package}
        while pending:
            name = pending.pop()
            memory = self._deep.get(name)
            if memory and is_unknown(name, self._imports):
                if memory.is_opaque:
                    return True
                pending += memory.dependencies - seen
                seen |= memory.dependencies
        return False

    def dependencies_of(self, package: str) -> set[str]:
        """The other packages that a package which is watched in depth refers to."""
        return self._deep[package].dependencies if package in self._deep else set()

    def owner_of(self, objects: list[object]) -> str | None:
        """A library that has one of these objects other than by a name, so that a copy would not do."""
        memories = [
            (name, each)
            for name, each in self._deep.items()
            if known(name) is None or name in self._setting_up
        ]
        memories += self._patches.items()
        if not memories:
            return None
        ids = {id(value) for value in objects if shape_of(value) in ("dict", "holder", "instance", "opaque")}
        ids = {each for each in ids if each not in self.library_objects.addresses}
        return next((name for name, memory in memories if memory.has_any(ids)), None)

    def callback_globals(self) -> set[str]:
        """The globals that are read by the notebook's functions which libraries have."""
        memories = (*self._deep.values(), *self._patches.values())
        return {name for memory in memories for name in memory.callback_globals}

    def let_go(self, changes: Changes) -> None:
        """Stop watching what the libraries have dropped in these changes, which are emptied."""
        for package in list(changes):
            removed = [change.old for change in changes.pop(package) if change.old is not None]
            if removed and package in self._deep:
                self._deep[package].let_go_of(removed)
