"""The resources that have a meaning of their own, and the ways in which people spell them."""

import re
from typing import Literal

CPU, MEMORY, DISK, GPU, RUNTIME, TMPDIR = "cpu", "memory", "disk", "gpu", "runtime", "tmpdir"

Kind = Literal["cores", "size", "time", "devices", "text", "count"]
"""What a resource's amount measures. "count" is for any resource of the user's own, such as "db"."""

_KINDS: dict[str, Kind] = {CPU: "cores", MEMORY: "size", DISK: "size", RUNTIME: "time", TMPDIR: "text"}
_SIZED = {"memory": MEMORY, "mem": MEMORY, "disk": DISK}
_SUFFIXES = {"mb": 10**6, "mib": 2**20, "gb": 10**9, "gib": 2**30}
_UNITS = {f"{stem}_{suffix}": size for stem in _SIZED for suffix, size in _SUFFIXES.items()}
_SPELLINGS = {
    **dict.fromkeys(("cpus", "cores", "threads"), CPU),
    **dict.fromkeys(("gpus", "nvidia.com/gpu", "nvidia_gpu"), GPU),
    **{name: _SIZED[name.partition("_")[0]] for name in (*_SIZED, *_UNITS)},
    "ephemeral-storage": DISK,
}
_DEVICE = re.compile(r"gpu|[a-z0-9.-]+/[\w.-]+", re.ASCII)


def resource_of(spelling: str) -> str:
    """The standard name of a resource: "memory" for "mem_mb". An unknown name is kept, in lower case."""
    name = spelling.strip().lower()
    return _SPELLINGS.get(name, name)


def unit_in(spelling: str) -> int | None:
    """The bytes that a name such as mem_mb counts in. None if the name has no unit."""
    return _UNITS.get(spelling.strip().lower())


def kind_of(resource: str) -> Kind:
    return _KINDS.get(resource) or ("devices" if _DEVICE.fullmatch(resource) else "count")
