"""A named Slurm cluster in the user's Dask configuration, raised to what a run's steps need."""

import math
import re
from dataclasses import dataclass
from typing import Any

import dask.config
from dask.utils import parse_bytes

from kale_ext.executors.dask.user_config import dask_setting
from kale_ext.model.errors import UsageError
from kale_ext.resources.worker_needs import WorkerNeeds

_BASE = "slurm"
"""The section from which every other takes what it leaves out."""
_OTHER_QUEUES = frozenset({"htcondor", "local", "lsf", "moab", "oar", "pbs", "sge"})
_DEFAULT_MEMORY = 4 * 2**30
_DEFAULT_MAX_JOBS = 4
_WORKER_MEMORY = 512 * 2**20
"""What a job needs beside its steps, for the Dask worker."""
_SPARE_SECONDS = 300
"""What a job needs beside its steps' runtime, to start and to hand values on."""
_LISTS = ("job-extra-directives", "job-script-prologue", "worker-extra-args", "job-directives-skip")
_GPU_DIRECTIVE = re.compile(
    r"(?P<flag>--gres[= ]\s*(?:\S*,)?gpu(?::(?!\d+\b)[\w.-]+)?)(?::(?P<count>\d+))?(?![\w:.-])"
    r"|(?P<gpus>(?:--gpus(?:-per-node|-per-task)?[= ]|(?<!\S)-G)\s*(?:[\w.-]+:)?)(?P<number>\d+)"
)
_EXAMPLE = """
    jobqueue:
      {name}:
        queue: PARTITION
        cores: 4
        memory: 16GiB
        walltime: "02:00:00"
        max-jobs: 4"""


@dataclass(frozen=True, slots=True)
class Settings:
    """What each job of a cluster asks for."""

    name: str
    section: dict[str, Any]
    """The cluster's configuration as dask-jobqueue reads it, with the amounts that the steps need."""
    cores: int
    memory: int
    """The bytes that the steps on one worker may have."""
    gpus: int
    max_jobs: int


def read_settings(name: str, needs: WorkerNeeds) -> Settings:
    """The cluster of this name. Raises UsageError if there is none, or one of its values is wrong."""
    section = _section(name)
    for key in _LISTS:
        if not isinstance(section[key], list) or not all(isinstance(line, str) for line in section[key]):
            raise _wrong(name, section, key, "a list of texts")
    if not isinstance(section["scheduler-options"], dict):
        raise _wrong(name, section, "scheduler-options", "a mapping")
    cores = max(_count(name, section, "cores", 1), math.ceil(needs.cores))
    memory = max(_memory(name, section), math.ceil(needs.memory))
    job_memory = max(memory, needs.memory + _WORKER_MEMORY) if needs.memory else memory
    if section["job-mem"] is None or (needs.memory and _slurm_bytes(section["job-mem"]) < job_memory):
        section["job-mem"] = f"{math.ceil(job_memory / 2**20)}M"
    section["job-cpu"] = max(_count(name, section, "job-cpu", cores), math.ceil(needs.cores))
    if needs.seconds and _slurm_seconds(section["walltime"]) < needs.seconds + _SPARE_SECONDS:
        minutes = math.ceil((needs.seconds + _SPARE_SECONDS) / 60)
        section["walltime"] = f"{minutes // 60:02}:{minutes % 60:02}:00"
    section["job-extra-directives"], gpus = _with_gpus(section["job-extra-directives"], math.ceil(needs.gpus))
    return Settings(name, section, cores, memory, gpus, _count(name, section, "max-jobs", _DEFAULT_MAX_JOBS))


def _section(name: str) -> dict[str, Any]:
    sections = {key: value for key, value in dask_setting("jobqueue").items() if isinstance(value, dict)}
    if name in _OTHER_QUEUES:
        raise UsageError(
            f"--cluster starts Slurm jobs, and '{name}' is another kind of queue. Start that cluster with "
            'dask-jobqueue, and pass it in: Pipeline.run(engine="dask", client=cluster).'
        )
    own = sections.get(dask.config.canonical_name(name, sections))
    if own is None:
        example = _EXAMPLE.format(name=name if re.fullmatch(r"[\w-]+", name) else "NAME")
        raise UsageError(
            f"Dask's configuration has no cluster {name[:100]!r}. Choose from: "
            f"{', '.join(sorted(map(str, sections.keys() - _OTHER_QUEUES)))}. "
            f"Or add it to ~/.config/dask/jobqueue.yaml:{example}"
        )
    merged = dask.config.merge(sections[_BASE], own)
    section = {str(key).replace("_", "-"): value for key, value in merged.items()}
    # dask-jobqueue still reads these older names, where the newer ones are empty.
    for old, new in zip(("job-extra", "env-extra", "extra", "header-skip"), _LISTS, strict=True):
        section[new], section[old] = section.get(new) or section.get(old) or [], None
    return section


def _wrong(name: str, section: dict[str, Any], key: str, wanted: str) -> UsageError:
    return UsageError(
        f"In Dask's configuration, jobqueue.{name}.{key} must be {wanted}, not {section[key]!r}."
    )


def _count(name: str, section: dict[str, Any], key: str, default: int) -> int:
    value = section.get(key)
    if value is None:
        return default
    if type(value) is not int or value < 1:
        raise _wrong(name, section, key, "a whole number above 0")
    return value


def _memory(name: str, section: dict[str, Any]) -> int:
    if section["memory"] is None:
        return _DEFAULT_MEMORY
    try:
        if (size := parse_bytes(section["memory"])) >= 2**20:
            return size
    except (ValueError, TypeError, AttributeError):
        pass
    raise _wrong(name, section, "memory", "a size such as 16GiB")


def _slurm_bytes(size: object) -> float:
    """A size as `--mem` takes it. Zero means all of a node. What cannot be read is left for sbatch."""
    found = re.fullmatch(r"(\d+)(?:([KMGT])B?)?", str(size).upper())
    amount = int(found[1]) * 1024 ** ("KMGT".index(found[2] or "M") + 1) if found else 0
    return amount or math.inf


def _slurm_seconds(time: object) -> float:
    """A time as `--time` takes it. Zero means no limit. What cannot be read is left for sbatch."""
    if time is None:
        return 0
    found = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", str(time))
    if not found:
        return math.inf
    numbers = [int(number) for number in found[2].split(":")]
    units = (3600, 60, 1) if found[1] or len(numbers) == 3 else (60, 1)
    clock = sum(number * unit for number, unit in zip(numbers, units, strict=False))
    return int(found[1] or 0) * 86400 + clock or math.inf


def _with_gpus(directives: list[str], needed: int) -> tuple[list[str], int]:
    """The directives with at least this many GPUs, and how many they ask for.

    The user's own directive is kept if there is one, as it may name a model.
    """
    for place, directive in enumerate(directives):
        if found := _GPU_DIRECTIVE.search(directive):
            count = max(int(found["count"] or found["number"] or 1), needed)
            start = f"{found['flag']}:" if found["flag"] else found["gpus"]
            raised = f"{directive[: found.start()]}{start}{count}{directive[found.end() :]}"
            return [*directives[:place], raised, *directives[place + 1 :]], count
    for place, directive in enumerate(directives):
        if needed and (found := re.search(r"--gres[= ]\s*", directive)):  # A second --gres would replace it.
            raised = f"{directive[: found.end()]}gpu:{needed},{directive[found.end() :]}"
            return [*directives[:place], raised, *directives[place + 1 :]], needed
    return [*directives, f"--gres=gpu:{needed}"] if needed else directives, needed
