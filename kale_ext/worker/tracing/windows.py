"""Windows: records of what a stretch of a part's code does, beside the record of the whole part.

The statement cache opens one for each statement that it may save. Windows nest, and each is told of all that
happens while it is open. `OpenWindows` lives in the recorder, and `Windows` is the worker's end.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from kale_ext.model.traces import Traces
from kale_ext.worker.tracing.descriptors import Channel, Usage, used_channels
from kale_ext.worker.tracing.env_vars import EnvVarReads
from kale_ext.worker.tracing.file_record import FileRecord


@dataclass(slots=True)
class _Window:
    files: FileRecord
    temporary: set[str]
    """The user's temporary files that were there before."""
    traces: Traces = field(default_factory=Traces)


class OpenWindows:
    """Stands in for the part's `FileRecord`, and passes each note on to that and to the windows' own."""

    def __init__(self, part: FileRecord, new_record: Callable[[], FileRecord]) -> None:
        self._part = part
        self._new_record = new_record
        self._windows: list[_Window] = []
        self.fill, self.relative = part.fill, part.relative

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def to_all(*arguments: Any, **options: Any) -> Any:
            for window in self._windows:
                getattr(window.files, method)(*arguments, **options)
            return getattr(self._part, method)(*arguments, **options)

        setattr(self, method, to_all)
        return to_all

    def open_window(self, temporary: set[str]) -> None:
        self._windows.append(_Window(self._new_record(), set(temporary)))

    def close_window(self, temporary: set[str]) -> Traces:
        """End the innermost window, and return its record."""
        window = self._windows.pop()
        window.files.fill(window.traces)
        if any(map(os.path.lexists, temporary - window.temporary)):
            window.traces.uncacheable_reason = "leaves a temporary file or folder"
        return window.traces

    def drop_window(self) -> None:
        self._windows.pop()

    def is_repeatable_so_far(self) -> bool:
        window, traces = self._windows[-1], Traces()
        window.files.fill(traces)
        return not (window.traces.uncacheable_reason or traces.edited_files)

    def read_variable(self, name: str) -> None:
        for window in self._windows:
            window.traces.variables.append(name)

    def use_folder(self, reason: str) -> None:
        for window in self._windows:
            window.traces.uses_folder = window.traces.uses_folder or reason

    def mark_uncacheable(self, reason: str) -> None:
        for window in self._windows:
            window.traces.uncacheable_reason = window.traces.uncacheable_reason or reason


class WindowRecorder(Protocol):
    """What `Windows` needs of the recorder."""

    def open_window(self) -> None: ...
    def close_window(self) -> Traces: ...
    def drop_window(self) -> None: ...
    def is_window_repeatable(self) -> bool: ...


class Windows:
    """Opens and closes windows. Call it only as the tracer's own work."""

    def __init__(
        self,
        recorder: WindowRecorder,
        environment: EnvVarReads,
        open_channels: Callable[[], Usage],
        note_use: Callable[[Channel], None],
        on_open: Callable[[], None],
        complete: Callable[[Traces, set[str] | None], None],
    ) -> None:
        """`complete` adds to a record what holds for the whole process, such as its modules."""
        self._recorder = recorder
        self._environment = environment
        self._open_channels = open_channels
        self._note_use = note_use
        self._on_open = on_open
        self._complete = complete
        self._usages: list[tuple[Usage, int, int]] = []
        self.sink: int | None = None
        """In a prefetcher, the file that stands in for the worker's pipes, sockets and output files."""

    def open(self) -> None:
        self._usages.append((self._open_channels(), self._sink_position(), self._environment.copies))
        self._recorder.open_window()
        self._on_open()

    def close(self, packages: set[str] | None) -> Traces:
        """End the innermost window, and return what was done in it.

        `packages` are those that its code could reach. None stands for any.
        """
        (before, sink_position, copies), now = self._usages.pop(), self._open_channels()
        used = used_channels(before, now)
        for channel in used:
            if channel.kind == "reader":
                self._note_use(channel)
        traces = self._recorder.close_window()
        others = [each.name for each in (*used, *now.keys() - before.keys()) if each.kind != "reader"]
        if others or sink_position != self._sink_position():
            reason = f"uses {others[0] if others else 'a file'}, which stays open"
            traces.uncacheable_reason = traces.uncacheable_reason or reason
        self._environment.note_copies(traces, copies)
        self._complete(traces, packages)
        return traces

    def drop(self) -> None:
        """End the innermost window, whose record is not wanted."""
        self._usages.pop()
        self._recorder.drop_window()

    def is_repeatable_so_far(self) -> bool:
        """Whether the innermost window has seen nothing yet that keeps its unit from being cached."""
        before, _, _ = self._usages[-1]
        used = used_channels(before, self._open_channels())
        return all(each.kind == "reader" for each in used) and self._recorder.is_window_repeatable()

    def _sink_position(self) -> int:
        return 0 if self.sink is None else os.lseek(self.sink, 0, os.SEEK_CUR)
