"""Finds a run that would wait for ever, because the run whose lock it needs is waiting for it.

That happens when a step runs its own notebook, directly or through other notebooks. A step's processes have
the folders of the run locks above them in an environment variable.
"""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kale_ext.util.file_lock import holding, is_held

LOCKS_VARIABLE = "KALE_EXT_RUN_LOCKS"
REFUSALS_FILE = "refusals"
"""In a lock's folder: a line for each run that a step started and that was refused. The step then fails."""
_WAITER_PREFIX = "waiter-"


def locks_above() -> list[str]:
    """The lock folders of the runs that this process belongs to, the outermost first."""
    for text in _values_of_variable():
        with suppress(ValueError, TypeError):
            return [os.fspath(folder) for folder in json.loads(text)]
    return []


def _values_of_variable() -> Iterator[str]:
    """The variable here, and then in this process's ancestors: a step may pass on no environment."""
    yield os.environ.get(LOCKS_VARIABLE, "")
    start, pid = f"{LOCKS_VARIABLE}=".encode(), os.getppid()
    with suppress(OSError):
        while pid:
            folder = Path("/proc", str(pid))
            entries = (folder / "environ").read_bytes().split(b"\0")
            yield from (os.fsdecode(each[len(start) :]) for each in entries if each.startswith(start))
            pid = int((folder / "stat").read_bytes().rpartition(b")")[2].split()[1])


@contextmanager
def waiting_for(wanted: str, above: list[str]) -> Iterator[None]:
    """Record in each of the lock folders `above` that its run now waits for the lock in `wanted`."""
    with ExitStack() as stack:
        for folder in above:
            marker = Path(folder, f"{_WAITER_PREFIX}{os.urandom(8).hex()}")
            with suppress(OSError):
                stack.enter_context(holding(marker))
                stack.callback(marker.unlink, missing_ok=True)
                marker.write_bytes(os.fsencode(wanted))
        yield


def waits_for_itself(wanted: str, above: list[str]) -> bool:
    """Whether the run that has the lock in `wanted` is one of those `above`, or is waiting for one."""
    reached = [wanted]
    for folder in reached:
        for marker in filter(is_held, Path(folder).glob(f"{_WAITER_PREFIX}*")):
            with suppress(OSError):
                if (awaited := os.fsdecode(marker.read_bytes())) and awaited not in reached:
                    reached.append(awaited)
    return not set(reached).isdisjoint(above)


def report_refusal(message: str, above: list[str]) -> None:
    """Tell the runs above of a refusal, as their steps may ignore an exit status, like `!kale-ext run`."""
    for folder in above:
        with suppress(OSError), open(os.path.join(folder, REFUSALS_FILE), "ab") as file:
            file.write(os.fsencode(f"{message}\n"))


class Refusals:
    """The worker's view of the refusals of the run that it belongs to."""

    def __init__(self) -> None:
        folders = json.loads(os.environ.get(LOCKS_VARIABLE) or "[]")
        self._files = [os.path.join(folder, REFUSALS_FILE) for folder in folders[-1:]]
        self._seen = 0

    def take_new(self) -> str:
        """The message of a refusal since the last call. Empty if there was none."""
        lines = []
        for path in self._files:
            with suppress(OSError), open(path, "rb") as file:
                lines = file.readlines()
        new, self._seen = lines[self._seen :], len(lines)
        return os.fsdecode(new[0]).strip() if new else ""
