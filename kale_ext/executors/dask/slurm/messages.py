"""What the user is told of a Slurm job that waits, is refused or has ended."""

import re
from pathlib import Path

from kale_ext.executors.dask.slurm.commands import JobStatus
from kale_ext.executors.dask.slurm.settings import Settings
from kale_ext.model.run import Failure

MAX_LOG_LINES = 12
MAX_LOG_BYTES = 4000
_REASONS = {
    "Priority": "other jobs are ahead of it",
    "Resources": "the nodes that fit are busy",
    "JobHeldUser": "it is held, until you release it with scontrol",
    "JobHeldAdmin": "an administrator holds it",
    "PartitionDown": "its partition is down",
}
_NEVER_STARTS = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|BadConstraints|Invalid(Account|QOS)|(Account|QOS)NotAllowed"
    r"|DependencyNeverSatisfied|MaxMemPerLimit|(QOS|Assoc)Max\w*Per(Job|Node)\w*|QOSMin\w+"
)
"""The reasons for waiting that pass only if somebody changes the job or the cluster's rules."""


def will_never_start(status: JobStatus) -> bool:
    return status.state == "PENDING" and bool(_NEVER_STARTS.fullmatch(status.reason))


def waiting(job: str, status: JobStatus, settings: Settings) -> str:
    reason = status.reason
    why = "" if reason == "None" else f": {_REASONS.get(reason, 'Slurm gives the reason')} ({reason})"
    return f"Slurm job {job} is waiting in the queue{why}. It asks for {_asked(settings)}."


def refused(words: str, settings: Settings) -> str:
    return f"Slurm refused a job that asks for {_asked(settings)}. {_remedy(settings)} Slurm said:\n{words}"


def never_starts(job: str, status: JobStatus, settings: Settings) -> str:
    return (
        f"Slurm will not start job {job} ({status.reason}), which asks for {_asked(settings)}. "
        f"{_remedy(settings)}"
    )


def died_at_start(job: str, status: JobStatus | None, log: Path) -> str:
    state = f" ({status.state})" if status else ""
    opening = f"Slurm job {job} ended{state} before its Dask worker joined the run."
    if text := log_end(log):
        return f"{opening} Its log, {log}, ends with:\n{text}"
    if log.exists() or (status and status.state == "CANCELLED"):
        return opening
    return f"{opening} It wrote no log. The compute nodes must be able to write to {log.parent}."


def exceeded_limit(job: str, status: JobStatus | None, log: Path, settings: Settings) -> Failure | None:
    """The failure of a step whose job Slurm ended for its wall time or its memory, if it did."""
    status, text = status or JobStatus(""), log_end(log)
    details = {"job": job, "cluster": settings.name, "log": str(log)}
    where = f"jobqueue.{settings.name}"
    if status.state == "TIMEOUT" or status.reason == "TimeLimit" or "DUE TO TIME LIMIT ***" in text:
        limit = status.time_limit or str(settings.section["walltime"])
        message = (
            f"Its Slurm job, {job}, reached its wall time of {limit}. Give the step a longer limit:runtime "
            f"tag, or raise {where}.walltime in Dask's configuration."
        )
        return Failure("runtime", message, code="slurm-time-limit", details=details | {"limit": limit})
    is_logged = re.search(r"error: .*(oom[-_]kill event|[Ee]xceeded (job )?memory limit)", text)
    if status.state == "OUT_OF_MEMORY" or status.reason == "OutOfMemory" or is_logged:
        limit = str(settings.section["job-mem"])
        message = (
            f"Its Slurm job, {job}, used more than its {limit} of memory. Give the step a larger "
            f"limit:memory tag, or raise {where}.memory in Dask's configuration."
        )
        return Failure("memory", message, code="slurm-memory-limit", details=details | {"limit": limit})
    return None


def lost(job: str, status: JobStatus, worker: str) -> Failure:
    """The failure of a step that is not to blame for the end of its job, and so runs again."""
    message = f"Its Slurm job, {job}, has ended ({status.state})."
    return Failure("engine", message, code="dask-worker-lost", details={"worker": worker, "job": job})


def log_end(log: Path) -> str:
    """The last lines of a job's log. Empty if there is none."""
    try:
        with log.open("rb") as file:
            file.seek(max(log.stat().st_size - MAX_LOG_BYTES, 0))
            lines = file.read().decode(errors="replace").strip().splitlines()
    except OSError:
        return ""
    return "\n".join(lines[-MAX_LOG_LINES:])


def _asked(settings: Settings) -> str:
    section = settings.section
    amounts = [_counted(section["job-cpu"], "core"), f"{section['job-mem']} of memory"]
    amounts += [_counted(settings.gpus, "GPU")] if settings.gpus else []
    time = f", for {section['walltime']}" if section["walltime"] else ""
    partition = f", in the partition {section['queue']}" if section["queue"] else ""
    return f"{', '.join(amounts[:-1])} and {amounts[-1]}{time}{partition}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _remedy(settings: Settings) -> str:
    return f"Change jobqueue.{settings.name} in Dask's configuration, or the steps' limit: tags."
