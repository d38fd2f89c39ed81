"""What each process below the monitor runs."""

import os
from contextlib import suppress
from enum import Enum, auto

from kale_ext.worker.tracing.safe_programs import Program


class Role(Enum):
    WORKER = auto()
    """The worker itself, or a fork of it."""
    HELPER = auto()
    """A Python process of multiprocessing, joblib or loky."""
    PROBE = auto()
    """A program that a library runs to learn about the machine."""
    PROGRAM = auto()
    STARTED_BY_IMPORT = auto()


class Roles:
    """The role of each thread. A new thread or process has that of the one that made it."""

    def __init__(self, worker: int) -> None:
        self._roles = {worker: Role.WORKER}
        self.programs: set[int] = set()
        """The processes that have executed a program."""
        self._importing: set[int] = set()
        self._safe: dict[int, Program | None] = {}

    def of(self, thread: int) -> Role:
        if thread not in self._roles:
            fields = fields_of(thread)
            process, parent = int(fields.get("Tgid", thread)), int(fields.get("PPid", 0))
            is_orphan = process == thread and parent in (0, os.getpid())
            maker = parent if process == thread else process
            self._roles[thread] = Role.PROGRAM if is_orphan else self.of(maker)
            self._safe[thread] = self._safe.get(maker)
        return self._roles[thread]

    def safe_program_of(self, thread: int) -> Program | None:
        """The row of the program that a thread runs, if that is a safe one."""
        return self._safe.get(thread) if self.of(thread) is Role.PROGRAM else None

    def assign(self, process: int, role: Role, safe_program: Program | None = None) -> None:
        self._roles[process], self._safe[process] = role, safe_program
        if role is Role.PROGRAM:
            self.programs.add(process)

    def note_import(self, thread: int, has_begun: bool) -> None:
        """Note that a helper begins or ends importing a library. What that does is not the notebook's."""
        if has_begun and self.of(thread) is Role.HELPER:
            self._roles[thread] = Role.STARTED_BY_IMPORT
            self._importing.add(thread)
        elif not has_begun and thread in self._importing:
            self._roles[thread] = Role.HELPER
            self._importing.remove(thread)

    def forget_ended(self) -> None:
        self.programs = {pid for pid in self.programs if fields_of(pid).get("State", "Z")[0] not in "ZX"}
        self._roles = {pid: role for pid, role in self._roles.items() if os.path.exists(f"/proc/{pid}")}
        self._safe = {pid: program for pid, program in self._safe.items() if pid in self._roles}


def fields_of(thread: int, file: str = "status") -> dict[str, str]:
    """The fields of one of a thread's files under /proc. Empty if it has gone."""
    with suppress(OSError), open(f"/proc/{thread}/{file}", errors="replace") as lines:
        return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    return {}


def is_below_monitor(pid: int) -> bool:
    while pid > 1 and pid != os.getpid():
        pid = int(fields_of(pid).get("PPid", 0))
    return pid == os.getpid()
