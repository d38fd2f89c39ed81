"""Slurm's commands, for the jobs of one cluster."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kale_ext.model.errors import UsageError

_COMMAND_SECONDS = 120
_CLOSE_SECONDS = 5
_ENDED = frozenset(
    [
        "BOOT_FAIL",
        "CANCELLED",
        "COMPLETED",
        "DEADLINE",
        "FAILED",
        "NODE_FAIL",
        "OUT_OF_MEMORY",
        "PREEMPTED",
        "REVOKED",
        "TIMEOUT",
    ]
)
# It reads until the last writer has gone, so it acts however this process ends. A line is a flag for scancel.
_CLEANER = """
trap '' INT TERM HUP
while read -r line; do flag=$line; done
rm -rf -- "$2"
for pause in 1 5 30 120 0; do
  scancel $flag --user="$(id -u)" --name="$1" && exit
  sleep $pause
done
exit 1
"""


class SlurmError(Exception):
    """A command of Slurm's failed. The message is what it printed."""


@dataclass(frozen=True, slots=True)
class JobStatus:
    """A job as squeue shows it."""

    state: str
    reason: str = "None"
    time_limit: str = ""

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED


def check_installed() -> None:
    """Raise UsageError unless Slurm's commands are on PATH."""
    for program in ("sbatch", "squeue", "scancel"):
        if not shutil.which(program):
            raise UsageError(
                f"--cluster submits Slurm jobs, and {program} is not on PATH. Run this on a login node of "
                "the cluster, with Slurm's module loaded if it has one."
            )


class SlurmCommands:
    """Submits, lists and cancels jobs that all have one name, which no other job has.

    A process of its own cancels them and removes `credentials`: at `close`, or when this process is killed.
    """

    def __init__(
        self, name: str, folder: Path, logs: Path, credentials: Path, variables: Mapping[str, str]
    ) -> None:
        """Jobs start in `folder`, with these environment variables."""
        self.name = name
        self._folder, self._logs, self._job_variables = folder, logs, variables
        # These would hide some of the jobs, or have scancel ask questions.
        self._variables = {
            k: text for k, text in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))
        }
        self._sbatch = shutil.which("sbatch") or "sbatch"
        self._own_jobs = f"--user={os.getuid()}", f"--name={name}"
        self._flags: list[str] = []
        self._cleaner = subprocess.Popen(
            ["/bin/sh", "-c", _CLEANER, "kale-ext-cancel-jobs", name, credentials],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=self._variables,
            start_new_session=True,
        )
        assert self._cleaner.stdin
        self._pipe = self._cleaner.stdin

    def log_of(self, job: str) -> Path:
        return self._logs / f"{job}.log"

    def submit(self, script: str) -> str:
        """Submit a job, and return its id. Raises SlurmError if Slurm refuses it."""
        log = str(self._logs).replace("%", "%%") + "/%j.log"
        flags = ["--parsable", "--no-requeue", f"--job-name={self.name}", f"--output={log}", f"--error={log}"]
        answer = self._run([self._sbatch, *flags], self._job_variables, script)
        found = re.search(r"^(\d+)(?:;([\w.-]+))?$", answer, re.MULTILINE)
        if not found:
            raise SlurmError(f"sbatch printed no job id: {answer.strip()}")
        if found[2] and not self._flags:  # The job went to another cluster than the default one.
            self._flags = [f"--clusters={found[2]}"]
            os.write(self._pipe.fileno(), f"{self._flags[0]}\n".encode())
        return found[1]

    def statuses(self) -> dict[str, JobStatus]:
        """The jobs that Slurm remembers, by id. It forgets one some minutes after its end."""
        flags = ["--noheader", "--all", "--states=all", *self._own_jobs]
        answer = self._run(["squeue", *self._flags, *flags, "--format=%i|%T|%l|%r"], self._variables)
        rows = (line.strip().split("|", 3) for line in answer.splitlines() if line.count("|") >= 3)
        return {job: JobStatus(state, reason, limit) for job, state, limit, reason in rows}

    def cancel(self, job: str) -> None:
        self._run(["scancel", *self._flags, job], self._variables)

    def close(self) -> bool:
        """Cancel every job. Returns False if Slurm has not yet answered; the attempts then go on."""
        # Not left to the cleaner, whose pipe a process that the user has forked may still hold.
        try:
            self._run(["scancel", *self._flags, *self._own_jobs], self._variables)
        except SlurmError:
            return False
        finally:
            self._pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self._cleaner.wait(_CLOSE_SECONDS)
        return True

    def _run(self, command: list[str], variables: Mapping[str, str], script: str = "") -> str:
        """What a command prints. It holds the cleaner's pipe, so a job on its way is cancelled too."""
        try:
            done = subprocess.run(
                command,
                input=os.fsencode(script),
                capture_output=True,
                cwd=self._folder,
                env=variables,
                timeout=_COMMAND_SECONDS,
                pass_fds=[self._pipe.fileno()],
                start_new_session=True,  # Ctrl-C is for the run.
            )
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            raise SlurmError(str(error)) from None
        if done.returncode:
            words = (done.stderr + done.stdout).decode(errors="replace").strip()
            raise SlurmError(words or f"{command[0]} ended with status {done.returncode}")
        return done.stdout.decode(errors="replace")
