"""Memory that a worker shares with its monitor, for what changes too often to be sent as a message."""

import ctypes
import mmap
from _thread import get_native_id
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

_MAX_THREAD_ID = 1 << 22
"""Linux's limit. Only the pages of the ids that are in use take memory."""


class Activity(IntEnum):
    """Why a thread makes its calls, which a system call does not tell."""

    RUNNING = 0
    """Nothing more is known. A look at a file is then a library's, which may go on to read it."""
    CHECKING_EXISTENCE = 1
    ASKING_STATUS = 2
    """The user's code asks for a file's size, times or mode."""
    IMPORTING = 3
    """Finding a module or importing a library. Effects are held, and only the contents read are recorded."""
    OWN_WORK = 4
    """The tracer's own calls, which do not count."""


class Replay(IntEnum):
    """Whether a statement from above the part is being replayed. Its effects are not the part's."""

    NONE = 0
    UNFINISHED = 1
    FINISHED = 2
    """The statement has succeeded in its own place, so that it need not be held."""


class SharedStatus:
    """Each thread's activity, and a few numbers. Processes that are forked later share them."""

    def __init__(self) -> None:
        self.unshare()

    def unshare(self) -> None:
        """Start afresh, apart from the processes that were forked earlier."""
        self._activities = mmap.mmap(-1, _MAX_THREAD_ID)
        self._numbers = memoryview(mmap.mmap(-1, mmap.PAGESIZE)).cast("q")
        self._statement = mmap.mmap(-1, mmap.PAGESIZE)

    def with_own_numbers(self) -> "SharedStatus":
        """A status that shares only the threads' activities with this one."""
        other = SharedStatus()
        other._activities, other._statement = self._activities, self._statement
        return other

    def shared_address(self) -> int:
        """Where in memory the threads' activities start."""
        return ctypes.addressof(ctypes.c_char.from_buffer(self._activities))

    def activity_of(self, thread: int) -> int:
        return self._activities[thread % _MAX_THREAD_ID]

    def activity(self) -> int:
        """The activity of the calling thread."""
        return self._activities[get_native_id() % _MAX_THREAD_ID]

    def switch(self, activity: int) -> int:
        """Set the calling thread's activity, and return the one before."""
        index = get_native_id() % _MAX_THREAD_ID
        before = self._activities[index]
        self._activities[index] = activity
        return before

    @contextmanager
    def own_work(self) -> Iterator[None]:
        before = self.switch(Activity.OWN_WORK)
        try:
            yield
        finally:
            self.switch(before)

    @property
    def statement(self) -> str:
        """The cell and line of the top-level statement that runs."""
        return self._statement[: self._statement.find(b"\0")].decode(errors="replace")

    @statement.setter
    def statement(self, place: str) -> None:
        text = place.encode(errors="replace")[: mmap.PAGESIZE - 1] + b"\0"
        self._statement[: len(text)] = text

    @property
    def replay(self) -> int:
        return self._numbers[0]

    @replay.setter
    def replay(self, replay: int) -> None:
        self._numbers[0] = replay

    @property
    def effects(self) -> int:
        """How many effects the part has had."""
        return self._numbers[1]

    @effects.setter
    def effects(self, count: int) -> None:
        self._numbers[1] = count

    @property
    def has_recent_files(self) -> bool:
        """Whether `Recorder.take_recent_files` has anything to give."""
        return bool(self._numbers[2])

    @has_recent_files.setter
    def has_recent_files(self, has_any: bool) -> None:
        self._numbers[2] = has_any

    @property
    def has_taken_entropy(self) -> bool:
        """Whether native code has asked the system for random bytes during the part."""
        return bool(self._numbers[3])

    @has_taken_entropy.setter
    def has_taken_entropy(self, has_any: bool) -> None:
        self._numbers[3] = has_any
