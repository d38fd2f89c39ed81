"""The one record of what a part does outside its process."""

import errno
import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from kale_ext.model.task import ClaimOptions
from kale_ext.model.traces import TODAY, Finding, Traces
from kale_ext.store.attempt import Attempt
from kale_ext.util.file_state import Aspect, aspects_of
from kale_ext.util.file_times import renew_times
from kale_ext.worker.tracing.descriptors import is_in_place
from kale_ext.worker.tracing.file_record import FileRecord
from kale_ext.worker.tracing.gate import Gate, append_path
from kale_ext.worker.tracing.library_reads import LibraryReads
from kale_ext.worker.tracing.locations import Locations
from kale_ext.worker.tracing.noise import Noise, is_local_service
from kale_ext.worker.tracing.routes import Routes  # Not in pods
from kale_ext.worker.tracing.status import Activity, Replay, SharedStatus
from kale_ext.worker.tracing.windows import OpenWindows

if TYPE_CHECKING:
    from kale_ext.worker.tracing.claimant import Claimant

NETWORK = "uses the network"
DATABASE = "uses a database that cannot be watched"

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)
_AS_TEMPFILE_OPENS = os.O_RDWR | os.O_CREAT | os.O_EXCL | _NO_FOLLOW
_ONLY_PATH = getattr(os, "O_PATH", 0)
_ASPECTS_ASKED: dict[int, Aspect] = {Activity.CHECKING_EXISTENCE: "kind", Activity.ASKING_STATUS: "stat"}


@dataclass(frozen=True, slots=True)
class Scope:
    """What the recorder needs of a task."""

    attempt: str
    store: tuple[str, ...]
    """Our own folders, each ending in a separator."""
    hold: bool
    hashed: bool
    search_path: tuple[str, ...]
    claims: ClaimOptions | None = None
    announces_effect: bool = False


class Recorder:
    """Is told of each call before it happens, and does not return from an effect while the part is held.

    Paths are absolute, and `by` is the `Activity` of the thread that calls. A call that is bound to change
    nothing, such as making a folder that exists, only reads.
    """

    def __init__(self, notebook_folder: str, noise: Noise, status: SharedStatus, gate: Gate) -> None:
        self._folder = notebook_folder
        self._noise = noise
        self._status = status
        self._gate = gate
        self._locations = Locations(noise, lambda link: self._files.read(link, "link"))
        self.counts = self._locations.counts
        self._library_reads = LibraryReads()
        self.take_library_reads = self._library_reads.take
        self.counts_reading = self._locations.to_read
        self.failure = 0
        """The error number of the latest call that was bound to fail."""
        self.begin(Scope("", (), hold=False, hashed=False, search_path=()))
        self.is_recording = False

    def begin(self, scope: Scope) -> None:
        self.scope = scope
        self._attempt = Attempt(Path(scope.attempt))
        self._noise.store = scope.store
        self.must_hold, self._must_announce = scope.hold, scope.announces_effect
        new_record = partial(FileRecord, self._folder, scope.hashed)
        self._windows = OpenWindows(new_record(), new_record)
        self._files = cast(FileRecord, self._windows)
        self._traces = Traces()
        self._routes = Routes(self._folder)  # Not in pods
        self.routes_of = self._routes.of  # Not in pods
        self._locations.temporary = set()
        self._recent: dict[str, bool] = {}
        self._may_exist: set[str] = set()
        self._locations.forget_links()
        self._status.effects = 0
        self._claimant: Claimant | None = None
        if scope.claims:
            from kale_ext.worker.tracing import claimant

            self._claimant = claimant.Claimant(scope.claims, self._wait_for_other_trial)
        self.is_recording = True

    def finish(self) -> tuple[Traces, bool]:
        """Stop recording. Returns the traces, and whether the user's code has left a temporary file."""
        self.is_recording = self.must_hold = False
        self._claimant = None
        self._locations.private = set(filter(os.path.lexists, self._locations.private))
        return self._so_far(), any(map(os.path.lexists, self._locations.temporary))

    def _so_far(self) -> Traces:
        traces = replace(self._traces)
        self._files.fill(traces)
        return traces

    def take_recent_files(self) -> dict[str, bool]:
        """The paths used since the last call, and whether each was written."""
        recent, self._recent = self._recent, {}
        self._status.has_recent_files = False
        return {self._files.relative(path) or f".{os.sep}": is_written for path, is_written in recent.items()}

    def hold(self) -> None:
        """Wait for the part's turn, if it runs ahead."""
        if self.must_hold and self._status.replay != Replay.FINISHED:
            self._gate.wait(self._attempt, self._so_far())
            self.must_hold = False
            self._locations.forget_links()

    def _is_parts_own(self, by: int) -> bool:
        """Whether a call comes from the part's code, and not from an import or a repeated statement."""
        return by != Activity.IMPORTING and self._status.replay == Replay.NONE

    def _claims(self, by: int) -> "Claimant | None":
        """What claims the things that a call uses, if the call is a trial's own."""
        return self._claimant if self._is_parts_own(by) else None

    def _wait_for_other_trial(self) -> None:
        if self.must_hold:
            return self.hold()
        self._attempt.release_file.unlink(missing_ok=True)
        self._gate.wait(self._attempt, Traces())
        return self._locations.forget_links()

    def _effect(self, by: int) -> bool:
        """Hold the part before an effect, and tell whether the effect is the part's own."""
        self.hold()
        is_own = self._is_parts_own(by)
        self._status.effects += is_own
        return is_own

    def announce(self, effect: str) -> None:
        """Before the part's first effect that must not happen twice, wait until the executor knows of it.

        That of an import counts too, as the part may go on to use a connection that the import has made.
        """
        self.hold()
        if self._must_announce and self._status.replay == Replay.NONE:
            self._must_announce = False
            self._attempt.effect_file.write_bytes(os.fsencode(effect))
            self._attempt.release_file.unlink(missing_ok=True)
            self._gate.wait(self._attempt, Traces())

    def _announce_change(self, path: str) -> None:
        """Announce a change to what the part has read, as a second run would start from the changed file."""
        if self._must_announce and self._files.depends_on(path):
            self.announce(f"changed {self._files.relative(path)} after reading it or its folder")

    def mark_uncacheable(self, reason: str) -> None:
        self._traces.uncacheable_reason = self._traces.uncacheable_reason or reason
        self._windows.mark_uncacheable(reason)

    def use_folder(self, reason: str) -> None:
        """Note that the result may depend on the absolute path of the notebook's folder."""
        self._traces.uses_folder = self._traces.uses_folder or reason
        self._windows.use_folder(reason)

    def note_name(self, directory: str, name: str, is_search: bool) -> None:
        """Note a path as a call was given it. See `Routes.note`."""
        if name and (
            name.startswith("/proc/") or not self._noise.ignores_reading(os.path.join(directory, name))
        ):
            self._routes.note(directory, name, self._status.statement, is_search)

    def note_expanded(self, directory: str, name: str, is_kept: bool) -> None:
        """Note a relative name that a library makes absolute. If it `is_kept`, later code uses that too."""
        self._routes.note_expanded(directory, name, "" if is_kept else self._status.statement)

    def open_window(self) -> None:
        self._windows.open_window(self._locations.temporary)
        if self._traces.unwatched:
            self._windows.mark_uncacheable(f"may run {self._traces.unwatched}, which cannot be watched")

    def close_window(self) -> Traces:
        return self._windows.close_window(self._locations.temporary)

    def drop_window(self) -> None:
        self._windows.drop_window()

    def is_window_repeatable(self) -> bool:
        return self._windows.is_repeatable_so_far()

    def repeat(self, traces: Traces) -> None:
        """Note the files of a statement that is reused, as if it had read and written them now."""
        for path, states in traces.program_files.items():
            for aspect in aspects_of(states):
                self._files.read_for_program(path, aspect)
        for name, states in traces.input_files.items():
            # The part's record has the user's modules anyway, and there a comment does not count.
            for aspect in () if name in traces.sources else aspects_of(states):
                path = os.path.join(self._folder, name)
                if self._claimant and aspect not in ("kind", "link"):
                    self._claimant.read(path)
                self._files.read(path, aspect)
                self._note_recent(path, False)
        for name, states in traces.output_files.items():
            self._effect(Activity.RUNNING)
            if name in traces.probed_outputs:
                self._files.read(os.path.join(self._folder, name), "kind", probe=True)
            self._files.write(path := os.path.join(self._folder, name), aspects_of(states)[0])
            self._note_recent(path, True)
        renew_times([os.path.join(self._folder, name) for name in traces.renewable_outputs()])

    def mark_unrepeatable(self, finding: Finding) -> None:
        """Note a use of the clock or of entropy that may reach a result."""
        if not finding.reason:
            self._traces.variables = sorted({*self._traces.variables, TODAY})
            self._windows.read_variable(TODAY)
            return
        reason = f"{finding.reason} ({finding.place or self._status.statement})"
        self.mark_uncacheable(reason)
        if finding.remedy and not self._traces.missing_seed:
            self._traces.missing_seed = f"{reason}: {finding.remedy}"

    def connect(self, address: str, by: int) -> None:
        """Note a connection, a datagram or a listening socket. The address of a Unix socket is its path."""
        if self.counts(address) and not is_local_service(address):
            if claims := self._claims(by):
                self.hold()
                claims.connect(address)
            self.announce(f"connected to {address}")
            self._note_outside(self._traces.connections, address, NETWORK, by)

    def run_program(self, name: str, by: int, is_safe: bool = False) -> None:
        """Note a program that is started, or another process that is given work or a signal.

        One that `is_safe` can be reused on what is recorded of it.
        """
        reason = "" if is_safe else f"runs a program whose result may differ each time ({name})"
        self._note_outside(self._traces.programs, name, reason, by)

    def read_for_program(self, given: str, aspect: Aspect, by: int) -> None:
        """Note a path that a safe program uses, if it is one of those that `read` leaves out as noise."""
        paths = (given, os.path.realpath(given))
        if by != Activity.IMPORTING and any(map(self._noise.ignores_reading, paths)):
            self._files.read_for_program(given, aspect)

    def _note_outside(self, noted: list[str], name: str, reason: str, by: int) -> None:
        if self._effect(by):
            self.mark_uncacheable(reason)
            if name not in noted:
                noted.append(name)

    def run_unwatched(self, what: str, by: int) -> None:
        """Note code whose calls cannot be seen, and which may therefore do anything."""
        if self._effect(by):
            if self._claimant:
                self._claimant.run_unwatched()
            self.announce(f"run {what}")
            self._traces.unwatched = self._traces.unwatched or what
            self.mark_uncacheable(f"runs {what}, which cannot be watched")

    def make_temporary(self, given: str, by_user: bool, by: int) -> None:
        """Note a name that `tempfile` is about to create. Only the user's must be gone at the end."""
        if path := self._locations.to_write(given, follow=False):
            if not self._noise.is_temporary_folder(os.path.dirname(path)):
                self.hold()  # A step above may list that folder.
            self._add_temporary(
                self._locations.temporary
                if by_user and by != Activity.IMPORTING
                else self._locations.private,
                path,
            )

    def _add_temporary(self, paths: set[str], path: str) -> None:
        paths.add(path)
        if self.must_hold:
            append_path(self._attempt.temporary_list, path)

    def _exists(self, path: str) -> bool:
        """Whether a path exists. If not, the call that needs it is bound to fail."""
        try:
            os.lstat(path)
        except OSError as error:
            self.failure = error.errno or 0
            return False
        return True

    def _note_recent(self, path: str, is_written: bool) -> None:
        if self.must_hold and path not in self._recent:
            append_path(self._attempt.read_list, self._files.relative(path))
        self._recent[path] = is_written or self._recent.get(path, False)
        self._status.has_recent_files = True

    def read(self, given: str, aspect: Aspect, by: int) -> None:
        """Note that a path is read. The "content" of a folder is its listing."""
        if not (path := self._locations.to_read(given)):
            self._library_reads.add_installed(given, may_list=by != Activity.IMPORTING)
            return
        if claims := self._claims(by):
            claims.read(path, "look" if aspect in ("kind", "link", "stat") else "read")
        if aspect in ("content", "listing") and os.path.isdir(path):
            if by != Activity.IMPORTING:
                self._files.read(path, "listing")
                self._note_recent(os.path.join(path, ""), False)
            return
        self._files.read(path, aspect)
        if by != Activity.IMPORTING:
            self._note_recent(path, False)
        elif not path.endswith(".py"):
            self._library_reads.add_at_import(path, aspect)

    def look(self, given: str, aspect: Aspect, follow: bool, by: int) -> None:
        """Note a call such as `stat`. `aspect` is what counts if the user's code did not ask."""
        if by in _ASPECTS_ASKED:
            self._library_reads.add_installed(given)
        if by != Activity.IMPORTING and (path := self._locations.to_read(given, follow)):
            probe = by not in _ASPECTS_ASKED
            if not probe and (claims := self._claims(by)):
                claims.read(path, "look")
            if not follow:
                self._files.read(path, "link", probe)
            self._files.read(path, _ASPECTS_ASKED.get(by, aspect), probe)
            if follow and not probe:
                self._note_recent(path, False)

    def open(self, given: str, flags: int, by: int) -> None:
        if flags & _ONLY_PATH:
            return self.look(given, "kind", not flags & _NO_FOLLOW, by)
        if not flags & _WRITES:
            return self.read(given, "content", by)
        path = self._locations.to_write(given)
        if not path or os.path.isdir(path):  # A folder is opened for writing to get a file without a name.
            return None
        is_scratch = flags & os.O_EXCL and self._noise.is_scratch(path, not ~flags & _AS_TEMPFILE_OPENS)
        if not is_scratch and (claims := self._claims(by)):
            self.hold()
            in_place = not flags & (os.O_TRUNC | os.O_EXCL)
            claims.change(path, ("update" if flags & os.O_RDWR else "append") if in_place else "write")
        if not flags & os.O_CREAT and not self._exists(path):
            self._files.read(path, "kind", probe=True)
        elif flags & os.O_CREAT and flags & os.O_EXCL and os.path.lexists(path):
            self.failure = errno.EEXIST
            self._files.read(path, "kind")
        elif is_scratch:
            self._add_temporary(self._locations.private, path)
        else:
            self._open_for_writing(path, flags, by)
        return None

    def _open_for_writing(self, path: str, flags: int, by: int) -> None:
        if is_in_place(flags) and not flags & (os.O_TRUNC | os.O_EXCL):
            self.announce(f"opened {self._files.relative(path)} to change it in place")
        if self._effect(by):
            self._announce_change(path)
            self._note_recent(path, True)
            self._note_preconditions(
                path, must_be_absent=bool(flags & os.O_EXCL) and path not in self._may_exist
            )
            if flags & (os.O_TRUNC | os.O_EXCL):
                self._files.write(path)
            else:
                self._files.update(path)
            if flags & os.O_RDWR:
                self._files.read(path, "content")

    def lock(self, given: str, by: int) -> None:
        """Note that a file is locked. That leaves nothing behind, but a step above may need the file."""
        if by != Activity.IMPORTING and self._locations.to_read(given):
            self.hold()

    def create(self, given: str, aspect: Aspect, by: int) -> None:
        """Note a new folder, link or special file. Making one fails if the name is taken."""
        if not (path := self._locations.to_write(given, follow=False)):
            return
        if claims := self._claims(by):
            # What is in a scratch folder is not claimed, and a fixed name may look like one's.
            is_scratch = self._noise.is_scratch(path, False)
            if not is_scratch and not os.path.lexists(path):
                self.hold()
            claims.create(path, may_exist=path in self._may_exist and not is_scratch)
        if os.path.lexists(path):
            self.failure = errno.EEXIST
            self.look(path, "kind", True, by if by == Activity.IMPORTING else Activity.RUNNING)
        elif self._noise.is_scratch(path, False):
            self._add_temporary(self._locations.private, path)
        elif self._effect(by):
            self._announce_change(path)
            self._note_preconditions(path, must_be_absent=path not in self._may_exist)
            if aspect == "link":  # A link to nothing would count as absent.
                self._files.read(path, "link")
            self._files.write(path, aspect)
        if aspect == "link":
            self._locations.forget_links()

    def allow_existing(self, given: str) -> None:
        """Note a path that is about to be made by code that goes on alike if it is there already."""
        if path := self._locations.to_write(given, follow=False):
            self._may_exist.add(path)

    def _note_preconditions(self, path: str, must_be_absent: bool) -> None:
        """Note what decides whether a path can be made. The code may catch the error, and try another."""
        if not os.path.isdir(folder := os.path.dirname(path)):
            self._files.read(folder, "kind", probe=not must_be_absent)
        elif must_be_absent:
            self._files.read(path, "kind")

    def overwrite(self, given: str, by: int) -> None:
        """Note a file, or a folder of files, that native code is about to write."""
        if (path := self._locations.to_write(given)) and self._effect(by):
            if self._claimant:
                self._claimant.change(path)
            self._announce_change(path)
            self._files.write(path, "tree")
            self._note_recent(path, True)

    def remove(self, given: str, by: int) -> None:
        if not (path := self._locations.to_write(given, follow=False)):
            return
        if claims := self._claims(by):
            self.hold()
            claims.change(path, is_removed=True)
        if not self._exists(path):
            self._files.read(path, "kind")
        elif self._effect(by):
            self._announce_change(path)
            # Only an empty folder can be removed.
            self._files.read(path, "listing" if os.path.isdir(path) and os.listdir(path) else "kind")
            self._files.write(path)
            self._note_recent(path, True)
        if os.path.islink(path):
            self._locations.forget_links()

    def expect_emptying(self, given: str) -> None:
        """Note that `shutil.rmtree` is called."""
        if path := self._locations.to_write(given, follow=False):
            self._files.expect_emptying(path)

    def rename(self, given: str, given_target: str, by: int) -> None:
        source, target = (self._locations.to_write(path, follow=False) for path in (given, given_target))
        if (source or target) and self._effect(by):
            if self._claimant:
                for path in filter(None, (source, target)):
                    self._claimant.change(path, is_removed=path == source)
            if source:
                self._files.read(source, "tree")
                self._announce_change(source)
                self._files.write(source)
                self._note_recent(source, True)
            if target:
                self._announce_change(target)
                self._note_preconditions(target, must_be_absent=os.path.isdir(given))
                self._files.write(target, "tree")
                self._note_recent(target, True)
        self._locations.forget_links()

    def edit(self, given: str, aspect: Aspect, follow: bool, by: int) -> None:
        """Note a change to an existing file's "content", or to its "stat": the mode, owner or times."""
        # SQLite gives its log the owner and the mode of the database.
        if not (path := self._locations.to_write(given, follow)) or (
            aspect == "stat" and path.endswith("-wal")
        ):
            return
        if not self._exists(path):
            self._files.read(path, "kind", probe=True)
        elif self._effect(by):
            if self._claimant:
                self._claimant.change(path, "append" if aspect == "content" else "write")
            if aspect == "content":
                self._announce_change(path)
            self._files.edit(path, aspect)
            self._note_recent(path, True)
