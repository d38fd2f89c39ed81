"""Linux's count of the processes that its out-of-memory killer has ended."""

import re
from contextlib import suppress
from pathlib import Path


def oom_kill_count() -> int:
    """How many processes were killed so far: in this control group if it counts them, else on the machine."""
    group = _read("/proc/self/cgroup").rpartition("0::")[2].strip()
    counters = (
        f"/sys/fs/cgroup{group}/memory.events",
        "/sys/fs/cgroup/memory.events",
        "/sys/fs/cgroup/memory/memory.oom_control",
        "/proc/vmstat",
    )
    for path in counters:
        if found := re.search(r"oom_kill (\d+)", _read(path)):
            return int(found[1])
    return 0


def _read(path: str) -> str:
    with suppress(OSError, ValueError):
        return Path(path).read_text()
    return ""
