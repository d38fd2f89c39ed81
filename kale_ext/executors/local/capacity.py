"""Finds the resources of this machine, or of the container that we run in."""

import math
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path

from kale_ext.model.resources import Capacity
from kale_ext.resources.allocator import VISIBLE_GPUS
from kale_ext.resources.names import CPU, DISK, GPU, MEMORY


def capacity_here(folder: Path, environment: Mapping[str, str], root: Path = Path("/")) -> Capacity:
    """The cores, memory, GPUs and disk here.

    Disk is what is free in `folder`. `root` holds /proc, /sys and /dev.
    """
    gpus = _gpus(environment, root)
    amounts: dict[str, float] = {
        CPU: min([_cores(), *_cpu_quotas(root)]),
        MEMORY: min([_memory(), *_memory_limits(root)]),
        GPU: len(gpus),
    }
    with suppress(OSError):
        amounts[DISK] = shutil.disk_usage(folder).free
    return Capacity((amounts,), gpus=gpus)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _memory() -> int:
    with suppress(AttributeError, ValueError, OSError):
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    import psutil

    return int(psutil.virtual_memory().total)


def _cpu_quotas(root: Path) -> Iterator[int]:
    for group in _control_groups(root, "cpu"):
        words = _words(group / "cpu.max")
        if not words:  # Version 1 has a file for each number.
            words = _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if len(words) == 2 and all(word.isdigit() and int(word) for word in words):  # Else "max" or -1
            yield math.ceil(int(words[0]) / int(words[1]))


def _memory_limits(root: Path) -> Iterator[int]:
    for group in _control_groups(root, "memory"):
        words = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        yield from (int(word) for word in words if word.isdigit())


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of our cgroup and those above it, in both versions.

    In a container only the topmost may exist.
    """
    for line in _words(root / "proc/self/cgroup"):
        controllers, colon, path = line.partition(":")[2].partition(":")
        if colon and (not controllers or controller in controllers.split(",")):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(path.lstrip("/"))
            yield from (mount / each for each in (group, *group.parents))


def _words(file: Path) -> list[str]:
    try:
        return file.read_text(errors="replace").split()
    except OSError:
        return []


def _gpus(environment: Mapping[str, str], root: Path) -> tuple[str, ...]:
    if (visible := environment.get(VISIBLE_GPUS)) is not None:
        # CUDA stops at the first entry that names no device, as -1 does.
        entries = (entry.strip() for entry in visible.split(","))
        named = takewhile(lambda entry: entry.isdigit() or entry.startswith(("GPU-", "MIG-")), entries)
        return tuple(dict.fromkeys(named))
    # CUDA counts from 0 whatever the device files are called.
    count = len(list((root / "dev").glob("nvidia[0-9]*"))) or _listed_by_nvidia_smi(
        shutil.which("nvidia-smi")
    )
    return tuple(map(str, range(count)))


@cache
def _listed_by_nvidia_smi(program: str | None) -> int:
    """The number of GPUs that nvidia-smi lists, for Windows and WSL, which have no device files."""
    if program is None:
        return 0
    try:
        listed = subprocess.run([program, "-L"], stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return 0
    return sum(line.startswith(b"GPU ") for line in listed.stdout.splitlines())
