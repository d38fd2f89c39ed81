"""Finds out whether a result depends on where the notebook's folder is.

It does if the code asks for the working directory, or reaches a file of the folder by an absolute name.
Libraries often make a relative name absolute only to open it, and those that are known to do so do not count.
The evidence that needs no watching is looked for after a move, by `store/moves.py`.
"""

import importlib
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import reduce
from operator import or_
from types import FrameType
from typing import Any

from kale_ext.libraries.known import known
from kale_ext.model.traces import Traces, is_plain_folder
from kale_ext.util.file_state import ABSENT
from kale_ext.worker.tracing.audit_events import AuditEvents
from kale_ext.worker.tracing.audit_hook import listen
from kale_ext.worker.tracing.descriptors import path_of
from kale_ext.worker.tracing.imports import Imports
from kale_ext.worker.tracing.noise import is_installed
from kale_ext.worker.tracing.os_wrappers import replace_function
from kale_ext.worker.tracing.recorder import Recorder
from kale_ext.worker.tracing.routes import Route, Routes, is_on_the_way
from kale_ext.worker.tracing.sources import Sources
from kale_ext.worker.tracing.startup_reads import STARTUP_READS
from kale_ext.worker.tracing.status import Activity

_ASKED = "asks for the absolute path of its folder"
_ASK_FOR_LINK = ("lstat", "readlink")
_PATH_MODULES = ("os", "posixpath", "genericpath", "pathlib")
_ONLY_OPEN_OR_SHOW = tuple(
    f"{module}."
    for module in (
        *("inspect", "linecache", "traceback", "importlib", "pkgutil", "sysconfig", "zipfile", "tarfile"),
        *("multiprocessing", "joblib.externals.loky", "numpy.lib", "pandas", "PIL", "matplotlib"),
        *("pyarrow.fs", "pyarrow.util", "IPython.core.ultratb", "IPython.core.display", "ipykernel"),
    )
)
"""The modules that make a path absolute only to open it, to compare it, or to give it out whole."""
_NAMES_IN_EVENTS = {
    **dict.fromkeys(
        ("open", "os.listdir", "os.scandir", "os.truncate", "os.chmod", "os.utime"), ((0, None),)
    ),
    **dict.fromkeys(("os.remove", "os.rmdir"), ((0, 1),)),
    **dict.fromkeys(("os.rename", "os.link"), ((0, 2), (1, 3))),
    "os.mkdir": ((0, 2),),
    "os.symlink": ((1, 2),),
}
"""For each audit event, the index of each path among its arguments, and that of the path's descriptor."""


class FolderUse:
    """Fills `Traces.uses_folder` and `Traces.nearby`. One per process."""

    def __init__(self, notebook_folder: str, imports: Imports, sources: Sources) -> None:
        self._folder = notebook_folder
        self._inside = os.path.join(notebook_folder, "")
        self._imports = imports
        self._sources = sources
        self._events: AuditEvents | None = None
        self._lasting = "runs on Windows, where its use of paths cannot be seen" if os.name == "nt" else ""
        """A use that may reach all the code that this process runs from now on."""
        self._repeated: dict[str, Route] = {}
        """The routes of the paths that the part's reused statements have used."""
        self._searched: set[tuple[str, str]] = set()
        """Each entry that `sys.path` has had, after the working directory of that time."""
        # Python has made these absolute.
        given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        self._relative_entries = {os.path.abspath(each): each for each in given if not os.path.isabs(each)}
        self._getcwd = os.getcwd
        for name in ("getcwd", "getcwdb"):
            replace_function(os, name, self._watched(getattr(os, name)))
        bootstrap: Any = importlib._bootstrap
        bootstrap._module_repr = self._watched_repr(bootstrap._module_repr)
        listen(["import"], lambda *_: self._note_search_path())

    def connect(self, recorder: Recorder, events: AuditEvents, is_monitored: bool) -> None:
        """Begin to tell the recorder. Unless the process `is_monitored`, it learns every name from here."""
        self._recorder, self._events = recorder, events
        listen(["sqlite3.connect"], lambda _, arguments: events.tell(self._note_database, arguments[0]))
        listen(["os.chdir"], self._on_chdir)
        if not is_monitored:
            listen(_NAMES_IN_EVENTS, lambda event, arguments: events.tell(self._note_event, event, arguments))

    def begin_part(self) -> None:
        self._repeated = {}

    def note_look(self, function: str, given: Any, descriptor: int | None, activity: int) -> None:
        """Note a call such as `os.stat`, in a process that is not monitored."""
        assert self._events
        self._events.tell(lambda _: self._note_name(given, descriptor, activity, function in _ASK_FOR_LINK))

    def _note_name(self, given: Any, descriptor: int | None, by: int, asks_for_link: bool = False) -> None:
        """Tell the recorder of a path as a function of `os` was given it."""
        if not isinstance(given, int):
            start = self._getcwd() if descriptor is None or descriptor < 0 else path_of(descriptor)
            name = os.fsdecode(os.curdir if given is None else given)
            self._recorder.note_name(start, name, is_on_the_way(name, asks_for_link, by))

    def _note_event(self, event: str, arguments: tuple[Any, ...], by: int) -> None:
        for path, descriptor in _NAMES_IN_EVENTS[event]:
            self._note_name(arguments[path], None if descriptor is None else arguments[descriptor], by)

    def _note_database(self, given: Any, by: int) -> None:
        """SQLite makes the name absolute in native code, and uses that for as long as it is connected."""
        name = os.fsdecode(given)
        name = name[5:].partition("?")[0] if name.startswith("file:") else name
        for suffix in () if os.path.isabs(name) else ("", "-journal", "-wal", "-shm"):
            self._recorder.note_expanded(self._getcwd(), name + suffix, True)

    def _note_search_path(self) -> None:
        with suppress(OSError):
            directory = self._getcwd()
            self._searched.update((directory, str(entry)) for entry in sys.path)

    def _on_chdir(self, event: str, arguments: tuple[Any, ...]) -> None:
        """The working directory is handed on relative to the folder, which is right for a plain name only."""
        if self._imports.status.activity() != Activity.OWN_WORK and not _is_ours(sys._getframe(2)):
            with self._imports.status.own_work(), suppress(OSError, TypeError, ValueError):
                name = os.sep if isinstance(arguments[0], int) else os.fsdecode(arguments[0])
                directory = self._getcwd()
                real, route = Routes(self._folder).follow(directory, name, Route.RELATIVE)
                is_plain = real == os.path.normpath(os.path.join(directory, name))
                if os.path.isabs(name) or route != Route.RELATIVE or not is_plain:
                    self._lasting = self._lasting or "changes to a folder by its absolute path, or by a link"

    def _watched(self, original: Callable[[], Any]) -> Callable[[], Any]:
        def getcwd() -> Any:
            directory = original()
            if self._imports.status.activity() != Activity.OWN_WORK:
                self._on_getcwd(os.fsdecode(directory))
            return directory

        return getcwd

    def _watched_repr(self, original: Callable[[Any], str]) -> Callable[[Any], str]:
        """Wrap the function behind a module's `repr`, which has the absolute path of its file."""

        def _module_repr(module: Any) -> str:
            imports = self._imports
            is_own = imports.is_own(str(getattr(module, "__name__", "")))
            if is_own and imports.status.activity() != Activity.OWN_WORK:
                self._use("shows one of your modules with its absolute path")
            return original(module)

        return _module_repr

    def _on_getcwd(self, directory: str) -> None:
        frame: FrameType | None = sys._getframe(2)
        name = None
        while frame and _module_of(frame).partition(".")[0] in _PATH_MODULES:
            given = (frame.f_locals.get(each) for each in ("filename", "path", "self"))
            name = next((each for each in given if isinstance(each, str | bytes | os.PathLike)), name)
            frame = frame.f_back
        if not frame or _is_ours(frame):
            return
        module, imports = _module_of(frame), self._imports
        package = module.partition(".")[0]
        is_users = package == "__main__" or imports.is_own(package)
        is_import = imports.in_library and known(imports.importing) and not is_users
        if is_import or (not is_users and f"{module}.".startswith(_ONLY_OPEN_OR_SHOW)):
            if self._events and name is not None:
                self._events.tell(lambda _: self._recorder.note_expanded(directory, os.fsdecode(name), False))
            return
        reason = _ASKED if is_users else f"lets {package} ask for the absolute path of its folder"
        # An unknown library may keep the path where nothing sees it.
        self._use(reason, is_lasting=not (is_users or known(package)))

    def _use(self, reason: str, is_lasting: bool = False) -> None:
        """Note a use of the folder's path. One by a shared cell or by an import is no step's own."""
        if is_lasting or self._imports.status.replay or self._imports.in_library or not self._events:
            self._lasting = self._lasting or reason
        else:
            self._events.tell(lambda _: self._recorder.use_folder(reason))

    def repeat(self, traces: Traces) -> None:
        """Take in what a reused statement has used."""
        if traces.uses_folder:
            self._recorder.use_folder(traces.uses_folder)
        for name in (*traces.input_files, *traces.output_files):
            is_fixed = os.path.isabs(name) and name not in traces.nearby
            path = self._absolute(name)
            route = Route.ABSOLUTE if is_fixed else Route.RELATIVE
            self._repeated[path] = self._repeated.get(path, Route.UNKNOWN) | route

    def fill(self, traces: Traces, native_packages: list[str]) -> None:
        """Complete the traces of a part or a window. `native_packages` are the unknown ones that it uses."""
        traces.folder = self._folder
        reason = traces.uses_folder or self._lasting
        if traces.programs or traces.unwatched or native_packages:
            what = (
                *traces.programs,
                traces.unwatched or f"the native code of {min(native_packages or [''])}",
            )
            reason = reason or f"runs {what[0]}, which may ask for the absolute path of its folder"
        if any(not path.endswith((".py", ".ipy", "_config.json")) for path in STARTUP_READS):
            reason = reason or "depends on a file that IPython's startup code reads"
        traces.nearby = []
        states = traces.library_settings | traces.input_files | traces.output_files
        for path, route in self._routes_in(traces, states).items():
            is_inside = f"{path}{os.sep}".startswith(self._inside)
            name = path.removeprefix(self._inside)
            is_harmless = (states.get(name) == ABSENT and is_inside) or name in traces.library_settings
            if not path:
                reason = reason or (_ASKED if route else "")
            elif route & Route.ABSOLUTE and (is_inside or route & Route.RELATIVE):
                reason = reason or f"uses {name} by an absolute path"
            elif not route and not is_harmless and path not in STARTUP_READS:
                reason = reason or f"uses {name} in a way that was not seen"
            elif route & Route.RELATIVE and not is_inside:
                traces.nearby.append(path)
        traces.uses_folder = reason

    def _routes_in(self, traces: Traces, names: Iterable[str]) -> dict[str, Route]:
        """By absolute path, the route of each file that was used, and of each folder that was searched."""
        paths = ["", *map(self._absolute, names)]
        routes = dict(zip(paths, self._recorder.routes_of(paths) or (), strict=False))
        for path in routes.keys() & self._repeated.keys():
            routes[path] |= self._repeated[path]
        for name, state in list(traces.input_files.items()):
            if routes.get(path := self._absolute(name)) == Route.SEARCHED and is_plain_folder(state):
                del traces.input_files[name], routes[path]  # The files that were reached through it count.
        # The loader gives every module's file an absolute name, so the entry of `sys.path` decides.
        self._note_search_path()
        entries = self._search_routes()
        for folder, route in entries.items():
            routes[folder] = routes.get(folder, Route.UNKNOWN) | route
        searched = {path for path, route in routes.items() if route == Route.SEARCHED}
        imported = {*self._sources.states, *self._sources.absent}
        for file in imported | searched - traces.library_settings.keys():
            above = (route for folder, route in entries.items() if file.startswith(os.path.join(folder, "")))
            route = reduce(or_, above, Route.UNKNOWN)
            if route or file in imported:
                real = os.path.realpath(file)
                is_clear = route == Route.ABSOLUTE or (route and real == file)
                routes[file] = routes[real] = route if is_clear else Route.BOTH
        return routes

    def _search_routes(self) -> dict[str, Route]:
        """The route of each folder that has been on `sys.path`, but for those of installed packages."""
        routes: dict[str, Route] = {}
        for directory, given in self._searched:
            entry = self._relative_entries.get(given, given)
            start = directory if entry == given else self._folder
            folder = os.path.normpath(os.path.join(start, entry))
            if not is_installed(folder + os.sep):
                first = Route.ABSOLUTE if os.path.isabs(entry) else Route.RELATIVE
                _, route = Routes(self._folder).follow(start, entry, first)
                routes[folder] = routes.get(folder, Route.UNKNOWN) | route
        return routes

    def _absolute(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._folder, name))


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "__main__"))


def _is_ours(frame: FrameType) -> bool:
    return _module_of(frame).startswith("kale_ext.")
