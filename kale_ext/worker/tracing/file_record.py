"""The files and folders that one part read, and those that it wrote, with their states."""

import os
import time

from kale_ext.model.traces import EVERY_VARIABLE, Traces
from kale_ext.util.file_state import ABSENT, NOT_A_FILE, Aspect, content_digest, state_of
from kale_ext.util.file_times import in_order_of_writing


class FileRecord:
    """Collects one part's uses of the disk. Each is noted before it happens, by its real absolute path.

    Unless the record is `hashed`, a file's content is known by its size and times.
    """

    def __init__(self, notebook_folder: str, hashed: bool) -> None:
        self._folder = os.path.join(notebook_folder, "")
        self._hashed = hashed
        self._began = time.time_ns()
        self._read: dict[str, dict[Aspect, str]] = {}
        """For each path, the state of each aspect when the part first looked at it."""
        self._only_probed: set[str] = set()
        self._probed_outputs: set[str] = set()
        self._written: dict[str, Aspect] = {}
        self._created: set[str] = set()
        self._edited: set[str] = set()
        self._opened_for_update: dict[str, str] = {}
        """The content that each file had when it was opened in a way that may or may not change it."""
        self._emptied: set[str] = set()
        self._read_back: set[str] = set()
        self._of_programs: dict[str, dict[Aspect, str]] = {}

    def read(self, path: str, aspect: Aspect, probe: bool = False) -> None:
        """Note the state of a path that the part depends on, unless the part made it.

        A `probe` is a library's look at a file. If the file is then overwritten, it was no input.
        """
        written = self._written.get(path)
        is_own_work = written is not None and aspect != "listing" and (written, aspect) != ("kind", "tree")
        # Code that makes a folder unless it is there would list what an earlier run has left in it.
        is_new = path in self._created and (aspect != "listing" or path in self._read)
        if is_own_work or path in self._opened_for_update or (written and is_new):
            if not probe and aspect not in ("kind", "link"):
                self._read_back.add(path)
            return
        if not probe:
            self._only_probed.discard(path)
        elif path not in self._read:
            self._only_probed.add(path)
        states = self._read.setdefault(path, {})
        if aspect not in states:
            states[aspect] = state_of(path, aspect, self._hashed)

    def depends_on(self, path: str) -> bool:
        """Whether the part has read what a change of this path would alter: a content or a listing."""
        if path in self._written or path in self._opened_for_update:
            return False

        def has_read(each: str, *aspects: Aspect) -> bool:
            return each not in self._only_probed and not self._read.get(each, {}).keys().isdisjoint(aspects)

        folder = os.path.dirname(path)
        return has_read(path, "content", "tree") or has_read(folder, "listing", "tree")

    def read_for_program(self, path: str, aspect: Aspect) -> None:
        """Note one of the `Traces.program_files`."""
        states = self._of_programs.setdefault(path, {})
        if aspect not in states:
            states[aspect] = state_of(path, aspect)

    def write(self, path: str, aspect: Aspect = "content") -> None:
        """Note a path that the part makes anew or removes. Its state is taken at the end."""
        if path in self._only_probed:
            self._read.pop(path, None)
            self._probed_outputs.add(path)
        if path not in self._written and path not in self._opened_for_update and not os.path.lexists(path):
            self._created.add(path)
        self._opened_for_update.pop(path, None)
        self._edited.discard(path)
        self._written[path] = aspect

    def update(self, path: str) -> None:
        """Note a file that is opened to be appended to or changed. If it stays the same, it was only read."""
        if path not in self._written and path not in self._opened_for_update:
            if path in self._read and path not in self._only_probed:
                self._read_back.add(path)
            self._only_probed.discard(path)
            self._opened_for_update[path] = state = state_of(path, "content")
            self._read.setdefault(path, {}).setdefault("content", state)
            if state == ABSENT:
                self._created.add(path)

    def edit(self, path: str, aspect: Aspect) -> None:
        """Note a change to a file that keeps the rest of it, such as a new mode."""
        if path not in self._written:
            self._written[path] = aspect
            self._edited.add(path)

    def expect_emptying(self, folder: str) -> None:
        """Note a folder that is removed with all in it. If the part makes it again, its listing counts."""
        self._emptied.add(folder)

    def fill(self, traces: Traces) -> None:
        """Put the record, as it is now, into `traces`."""
        read = {path: ";".join(dict.fromkeys(states.values())) for path, states in self._read.items()}
        written = {
            path: state_of(
                path, "listing" if path in self._emptied and aspect == "kind" else aspect, self._hashed
            )
            for path, aspect in self._written.items()
        }
        edited = set(self._edited)
        for path, before in self._opened_for_update.items():
            now = state_of(path, "content")
            if now == NOT_A_FILE or (content_digest(before) or before) != (content_digest(now) or now):
                written[path] = now
                edited.add(path)
        traces.read_back_files = sorted(map(self.relative, self._read_back & {*written, *self._created}))
        for path in self._created:
            if written.get(path) == ABSENT:  # It came and went, as a journal or a draft does.
                del written[path]
                read[path] = ABSENT
        if stream := next((path for path, state in read.items() if NOT_A_FILE in state), None):
            traces.uncacheable_reason = (
                traces.uncacheable_reason or f"reads {stream}, which is not a plain file"
            )
        traces.input_files = {self.relative(path): state for path, state in read.items()}
        traces.program_files = {path: ";".join(each.values()) for path, each in self._of_programs.items()}
        if self._of_programs:  # A program is given the whole environment, and may look at any of it.
            traces.variables = sorted({*traces.variables, EVERY_VARIABLE})
        traces.output_files = {self.relative(path): state for path, state in written.items()}
        traces.probed_outputs = sorted(map(self.relative, self._probed_outputs & written.keys()))
        traces.written_in_order = list(map(self.relative, in_order_of_writing(written, self._began)))
        traces.edited_files = sorted(map(self.relative, edited & written.keys()))

    def relative(self, path: str) -> str:
        return relative_to(self._folder, path)


def relative_to(folder: str, path: str) -> str:
    """A path as `Traces` has it. `folder` is the notebook's, and ends in a separator."""
    return os.curdir if f"{path}{os.sep}" == folder else path.removeprefix(folder)
