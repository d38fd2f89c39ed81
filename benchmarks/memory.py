"""The peak memory of a process and its descendants, from Linux's /proc."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

import psutil

_INTERVAL = 0.01


@dataclass
class Peak:
    tree: int = 0
    """Bytes of PSS, in which a page that several processes share counts once in all."""
    process: int = 0
    """The most bytes that any one process has had resident, shared or not."""


@contextmanager
def peak_memory(pid: int) -> Iterator[Peak]:
    peak, done = Peak(), Event()

    def watch() -> None:
        while not done.is_set():
            with suppress(psutil.NoSuchProcess):
                family = [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
                peak.tree = max(peak.tree, sum(_bytes(member, "smaps_rollup", "Pss") for member in family))
                peak.process = max(peak.process, *(_bytes(member, "status", "VmHWM") for member in family))
            done.wait(_INTERVAL)

    watcher = Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def _bytes(pid: int, file: str, entry: str) -> int:
    try:
        found = re.search(rf"^{entry}:\s+(\d+) kB", Path(f"/proc/{pid}/{file}").read_text(), re.MULTILINE)
    except OSError:
        return 0  # It has just ended.
    return int(found[1]) * 1024 if found else 0
