"""What Linux tells of the processes that it has killed for memory."""

import re
from contextlib import suppress
from pathlib import Path


def memory_kills() -> int:
    """So far: in this control group if it keeps count, else on the machine."""
    group = _read("/proc/self/cgroup").rpartition("0::")[2].strip()
    for path in (f"{group}/memory.events", "/memory.events", "/memory/memory.oom_control", None):
        if found := re.search(r"oom_kill (\d+)", _read(f"/sys/fs/cgroup{path}" if path else "/proc/vmstat")):
            return int(found[1])
    return 0


def _read(path: str) -> str:
    with suppress(OSError, ValueError):
        return Path(path).read_text()
    return ""
