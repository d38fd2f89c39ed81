"""What the rest of the worker uses of tracing."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn, cast

from kale_ext.model.manifest import Manifest
from kale_ext.model.task import Task
from kale_ext.model.traces import PROCESS, WATCH_VARIABLE, Finding, Traces, is_in_packages
from kale_ext.util.process_tree import kill_process_tree
from kale_ext.worker.tracing import os_wrappers
from kale_ext.worker.tracing.audit_events import CHILD_PROCESS, AuditEvents
from kale_ext.worker.tracing.databases import Databases
from kale_ext.worker.tracing.descriptors import Channel, Descriptors, Usage, own_children, used_channels
from kale_ext.worker.tracing.env_vars import EnvVarReads
from kale_ext.worker.tracing.file_record import relative_to
from kale_ext.worker.tracing.folder_use import FolderUse  # Not in pods
from kale_ext.worker.tracing.gate import Gate
from kale_ext.worker.tracing.hidden_errors import HiddenErrors, has_no_room
from kale_ext.worker.tracing.imports import Imports
from kale_ext.worker.tracing.module_use import OwnModuleUse
from kale_ext.worker.tracing.native_io import NativeCalls, unwatched_known_packages
from kale_ext.worker.tracing.noise import Noise, is_installed, is_local_service
from kale_ext.worker.tracing.open_resources import OpenResources, may_clean_up
from kale_ext.worker.tracing.process_inputs import ProcessInputs
from kale_ext.worker.tracing.recorder import Recorder, Scope
from kale_ext.worker.tracing.sources import Sources
from kale_ext.worker.tracing.startup_reads import STARTUP_READS
from kale_ext.worker.tracing.status import Activity, Replay
from kale_ext.worker.tracing.windows import Windows

if sys.platform == "linux":
    from kale_ext.worker.tracing.monitor import MonitorConnection, fork_monitored


class Tracer:
    """Records each part of one worker process: `start` once, then `begin`, `before_code` and `finish`."""

    def __init__(self, notebook_folder: Path, imports: Imports) -> None:
        self.on_frame_access: list[Callable[[FrameType], None]] = []
        """Each is given the frame that calls `sys._getframe`, outside library imports and our own code."""
        self.on_traces: list[Callable[[Traces], None]] = []
        """Each may change the finished traces of a part or a window."""
        self.window_serial = 0
        """Whoever begins a new record within a part adds one, so that what was reported is reported again."""
        self.native_packages: list[str] = []
        """The unknown native packages that the part uses."""
        self._folder = os.path.realpath(notebook_folder)
        self._imports = imports
        self._status = imports.status
        self._noise = Noise(self._folder)
        self._watch = os.environ.get(WATCH_VARIABLE)
        self.environment = EnvVarReads(imports)
        self._sources = Sources(imports)
        self.own_module_use = self._sources.use
        self.environment.install()
        self._sources.install()
        imports.on_own_lookup.append(self._note_absent)
        self._monitor: MonitorConnection | None = None
        self._native: NativeCalls | None = None
        self._events: AuditEvents | None = None
        self.databases = Databases()
        self._process_inputs = ProcessInputs(self._folder, self._noise, imports)
        self._process_inputs.install()
        self._folder_use = FolderUse(self._folder, imports, self._sources)  # Not in pods
        os_wrappers.wrap_stat_functions(imports, self._status, self._note_look)

    def note_imported_files(self) -> None:
        """Take the state of the files that are imported so far. The forkserver does so for its children."""
        self._process_inputs.update()

    def start(self, replies: int) -> None:
        """Begin to watch this process. Call it before any thread is started, as it may return in a child.

        `replies` is the descriptor on which the executor is told of a held part.
        """
        self._status.unshare()
        make_recorder = partial(Recorder, self._folder, self._noise)
        if sys.platform == "linux" and self._watch != "audit":
            self._monitor = fork_monitored(replies, self._status, make_recorder, self._watch != "privileged")
        if self._monitor:
            self._recorder = cast(Recorder, self._monitor)
        else:
            self._recorder = make_recorder(self._status, Gate(replies, _abandon))
        self.hidden_errors = HiddenErrors()
        self.hidden_errors.install()
        self._descriptors = Descriptors()
        self._resources = OpenResources(self._imports)
        self.own_work = self._status.own_work
        self.windows = Windows(
            self._recorder,
            self.environment,
            self._open_channels,
            self._note_use,
            self._on_new_window,
            self._complete_window,
        )

    def _install_hooks(self) -> AuditEvents:
        events = AuditEvents(
            self._recorder, self._imports, self._status, self.databases, is_monitored=bool(self._monitor)
        )
        events.install(self.on_frame_access)
        self._folder_use.connect(self._recorder, events, bool(self._monitor))  # Not in pods
        if self._monitor:
            os_wrappers.defer_signals_in_file_calls()
            _announce_scripts(self._monitor.expect_script)
            self._imports.after_library.insert(0, partial(_announce_scripts, self._monitor.expect_script))
            self.databases.read = events.note_read
            self.databases.watch_new_modules()
            self._imports.before_library.append(self.databases.pass_over_old_modules)
            self._imports.after_library.insert(0, self.databases.watch_new_modules)
        else:
            self._native = NativeCalls(self._folder, self._recorder, events)
            self._native.watch_new_modules()
            self._imports.after_library.insert(0, self._native.watch_new_modules)
        return events

    def _note_look(self, function: str, given: Any, options: dict[str, Any], activity: int) -> None:
        if activity == Activity.IMPORTING:
            self._process_inputs.note_look(given, options.get("dir_fd"))
        elif self._events and not self._monitor:
            self._events.note_look(function, given, options, activity)
            self._folder_use.note_look(function, given, options.get("dir_fd"), activity)  # Not in pods

    def _note_absent(self, module: str, folders: Iterable[str]) -> None:
        with self._status.own_work():
            self._sources.note_absent(module, folders)

    def begin(self, task: Task) -> None:
        """Start a part. Call this before its inputs are loaded, as loading one may open a file."""
        self._events = self._events or self._install_hooks()  # They slow the warm-up down.
        self._events.is_in_code = self._events.has_started_program = False
        self._task = task
        self._sources.begin_part()
        self._folder_use.begin_part()  # Not in pods
        self.environment.of_default = None  # Not in pods
        self.hidden_errors.clear(keeps_lost_write=True)
        self._usage: Usage | None = None
        self._latest_usage: Usage = {}
        self._silent_effects = 0
        self._copies_before = self.environment.copies
        self._is_marked = False
        with self._status.own_work():
            store = tuple(os.path.join(os.path.abspath(folder), "") for folder in (*task.blobs, task.folder))
            search_path = (self._folder, *(os.path.abspath(entry) for entry in map(str, sys.path)))
            self._recorder.begin(
                Scope(
                    task.folder,
                    store,
                    task.hold,
                    task.traced or task.hold,
                    search_path,
                    task.claims,
                    task.announces_effect,
                )
            )
            if self._native:
                self._native.begin(task)
        self._events.is_recording = True

    @contextmanager
    def replaying(self, position: int) -> Iterator[None]:
        """The context of a replayed statement from this position. Its effects are not the part's."""
        before = self._status.replay
        self._status.replay = Replay.FINISHED if position < self._task.first_unfinished else Replay.UNFINISHED
        try:
            yield
        finally:
            self._status.replay = before

    def before_code(self, native: list[str]) -> None:
        """Call this just before the part's code. `native` has the unknown native packages that it uses."""
        assert self._events
        self._events.is_in_code = True
        self.native_packages = native
        part = self._task.part
        is_default = all(span.is_pure for span in part.code_spans)  # Not in pods
        self.environment.of_default = set() if is_default else None  # Not in pods
        with self._status.own_work():
            self._resources.begin()
            if not self._monitor:
                source = "\n".join(span.source for span in part.code_spans)
                native = [*native, *unwatched_known_packages(source, _values_of(part.reads))]
                if native:
                    self._recorder.run_unwatched(f"the native code of {native[0]}", Activity.RUNNING)
            elif self._monitor.has_ring():
                self._recorder.run_unwatched("io_uring", Activity.RUNNING)
            self._usage = self._latest_usage = self._open_channels()
            if self._task.hold and any(channel.kind != "reader" for channel in self._usage):
                self._recorder.hold()  # Nothing would tell us before it writes to one of them.
            for channel in self._usage if self._task.announces_effect else ():
                if channel.kind == "connection" or channel.is_in_place:
                    self._recorder.announce(f"an open connection to {channel.name}")

    def effect_count(self) -> int:
        """A number that grows with each effect of the part."""
        if self._latest_usage or self._status.effects:  # Else nothing is open that could be written to.
            with self._status.own_work():
                before, self._latest_usage = self._latest_usage, self._open_channels()
                used = used_channels(before, self._latest_usage)
                self._silent_effects += any(channel.kind != "reader" for channel in used)
        return self._status.effects + self._silent_effects

    def is_unrepeatable(self) -> bool:
        """Whether the part is known by now to have had an effect, or to give something else each time."""
        return self._is_marked or self.effect_count() > 0

    def _on_new_window(self) -> None:
        self.window_serial += 1
        if self._native:
            self._native.read_again()

    def _complete_window(self, traces: Traces, packages: set[str] | None) -> None:
        self._add_imports_and_variables(traces, self._sources.use.of_statement(packages))
        self._note_hidden_errors(traces)

    def _note_hidden_errors(self, traces: Traces) -> None:
        """Keep a result out of the cache if an error may have spoilt it without stopping the code."""
        if error := self.hidden_errors.found:
            traces.uncacheable_reason = f"went on after an error ({error.text})"
        elif has_no_room(os.path.join(self._folder, name) for name in traces.output_files):
            traces.uncacheable_reason = "wrote a file that may be cut off, as there was no room for more"
        else:
            return
        traces.may_be_spoilt = True

    def repeat(self, traces: Traces) -> None:
        """Add to the part's record what a reused statement did."""
        self._recorder.repeat(traces)
        self._folder_use.repeat(traces)
        self._sources.use.repeat(traces.unused_modules, self._imports.own_modules())
        self._process_inputs.add_recorded(traces)
        self._imports.looked_for.update(traces.modules)
        self.environment.looked_up.update(traces.variables)

    @property
    def monitor(self) -> "MonitorConnection | None":
        """The connection to the monitor, if system calls are watched. Only then can there be prefetchers."""
        return self._monitor

    def become_prefetcher(self, requests: int, answers: int, sink: int) -> None:
        """In a forked process that the monitor has adopted, record for it. See `Windows.sink`."""
        assert self._monitor
        assert self._events
        self._monitor.reconnect(requests, answers)
        self._events.pid = os.getpid()
        self.windows.sink = sink
        self.hidden_errors.unshare()

    def own_timers(self) -> list[str]:
        """The functions and classes that measure time, in those of the user's modules that are imported."""
        with self._status.own_work():
            return self._sources.timers()

    def mark_uncacheable(self, reason: str) -> None:
        """Keep the part out of the cache. The reason is a clause about it, such as "uses the network"."""
        self._is_marked = True
        with self._status.own_work():
            self._recorder.mark_uncacheable(reason)

    def mark_unrepeatable(self, finding: Finding) -> None:
        """Record a use of the clock or of entropy that may reach a result."""
        with self._status.own_work():
            self._recorder.mark_unrepeatable(finding)

    def take_recent_files(self) -> dict[str, bool]:
        """The paths used since the last call, and whether each was written."""
        if not self._status.has_recent_files:
            return {}
        with self._status.own_work():
            return self._recorder.take_recent_files() or {}

    def finish(self, task: Task, manifest: Manifest) -> None:
        """Fill `manifest.traces`, and set `manifest.keep_alive` if the part has left something behind.

        Call this after the part's values are saved, and also if it has failed.
        """
        assert self._events
        with self._status.own_work():
            if self._native:
                self._native.read_lazy_files(task, manifest.read_names)
                self._native.mark_lazy_values(task, manifest)
            is_left = self._usage is not None and self._check_what_is_open(self._usage, manifest)
            self._events.is_recording = False
            traces, has_temporary_files = self._recorder.finish()
            self.environment.note_copies(traces, self._copies_before)
            self._add_imports_and_variables(traces, self._sources.use)
            self._note_hidden_errors(traces)
        if has_temporary_files or is_left:
            left = (
                "a temporary file or folder"
                if has_temporary_files
                else "a connection, a thread or the like open"
            )
            traces.uncacheable_reason = traces.uncacheable_reason or f"leaves {left}"
            manifest.keep_alive = manifest.left_open = True
            manifest.left_names = [
                name for name in manifest.names if any(map(may_clean_up, _values_of([name])))
            ]
        manifest.traces = traces

    def _open_channels(self) -> Usage:
        children = self._monitor.running_programs() if self._monitor else own_children()
        return {
            channel: state
            for channel, state in self._descriptors.usage(children).items()
            if not (self._noise.ignores_writing(channel.name) or is_local_service(channel.name))
            and self._recorder.counts(channel.name)
        }

    def _check_what_is_open(self, before: Usage, manifest: Manifest) -> bool:
        """Record the use of what was open before the part, and tell whether the part has left more."""
        now = self._open_channels()
        for channel in used_channels(before, now):
            self._note_use(channel)
        idle = self.databases.take_idle_files()
        opened = {channel.kind for channel in now.keys() - before.keys() if channel.name not in idle}
        is_left = self._resources.is_any_left(self._task, _values_of([*manifest.read_names, *manifest.names]))
        # Without a monitor, a program cannot be told from the idle helpers that joblib keeps.
        may_be_program = self._monitor or (self._events and self._events.has_started_program)
        is_left = is_left or "writer" in opened or ("process" in opened and bool(may_be_program))
        if is_left or self._resources.has_new_threads():
            self._recorder.hold()  # It may act at any time from now on.
        return is_left

    def _note_use(self, channel: Channel) -> None:
        recorder, by = self._recorder, Activity.RUNNING
        if channel.kind == "reader":
            recorder.read(channel.name, "content", by)
        elif channel.kind == "writer":
            recorder.edit(channel.name, "content", True, by)
        elif channel.kind == "connection":
            recorder.connect(channel.name, by)
        elif not self._monitor:
            recorder.run_unwatched(CHILD_PROCESS, by)
        else:
            recorder.run_program(
                f"{PROCESS}{channel.name}" if channel.kind == "process" else channel.name, by
            )

    def _add_imports_and_variables(self, traces: Traces, use: OwnModuleUse) -> None:
        folder = os.path.join(self._folder, "")
        for path, state in STARTUP_READS.items():
            if (name := relative_to(folder, path)) not in traces.output_files:
                traces.input_files.setdefault(name, state)
        self._sources.fill(traces, folder, use)
        traces.variables += self.environment.of_default or ()  # Not in pods
        traces.variables = sorted(self.environment.looked_up.union(traces.variables))
        traces.modules = sorted(self._imports.looked_for - sys.stdlib_module_names - {"__main__"})
        traces.search_path = [
            os.path.abspath(entry) for entry in map(str, sys.path) if _holds_packages(entry)
        ]
        self._process_inputs.update(self._recorder.take_library_reads())
        self._process_inputs.fill(traces)
        self._folder_use.fill(traces, self.native_packages)  # Not in pods
        for listener in self.on_traces:
            listener(traces)


def _announce_scripts(expect: Callable[[str | None], None]) -> None:
    """Have `%%bash` and its like tell their text, which the monitor does not see in the pipe."""
    magics = getattr(sys.modules.get("IPython.core.magics.script"), "ScriptMagics", None)
    if magics and not hasattr(magics.shebang, "__wrapped__"):
        original = magics.shebang

        @wraps(original)
        def shebang(self: object, line: str, cell: str) -> object:
            expect(cell)
            try:
                return original(self, line, cell)
            finally:
                expect(None)

        magics.shebang = shebang


def _values_of(names: Iterable[str]) -> list[object]:
    """The values of those of the names that the notebook has bound."""
    variables = vars(sys.modules["__main__"])
    return [variables[name] for name in names if name in variables]


def _abandon(status: int) -> NoReturn:
    """End a worker that is held without a monitor."""
    if hasattr(os, "killpg") and os.getpgid(0) == os.getpid() and own_children():
        kill_process_tree(os.getpid())
    os._exit(status)


def _holds_packages(entry: str) -> bool:
    return is_in_packages(entry) or not is_installed(f"{entry}{os.sep}")
