"""The process that runs the notebook's code.

It is not the executor's own: that has Kubeflow's `__main__`, a random hash seed and, under the
kfp-local engine, another Python than the kernel's. And someone must be left to tell of a crash.
"""

import codecs
import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kale_ext.masking.secrets import Secrets
from kale_ext.model.manifest import Manifest
from kale_ext.model.pod import LOCAL_RUN_VARIABLE, LocalRunConfig, PodJob
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.store.attempt import LOST_WRITE_EXIT_CODE, STREAMS, Attempt
from kale_ext.util.json_codec import encode
from kale_ext.util.oom import oom_kill_count
from kale_ext.worker.pod.artifacts import print_points
from kale_ext.worker.pod.hooks import describe_hooks
from kale_ext.worker.pod.install import Installer
from kale_ext.worker.pod.stop import stop_reason
from kale_ext.worker.pod.workdir import Workdir

_START = Path(__file__).parent.parent / "main.py"
_CLEAN_UP_SECONDS = 10.0
_POLL_SECONDS = 0.2


class ChildProcess:
    """The worker process of a pod. It starts with the first task, and runs one task after another."""

    def __init__(
        self,
        folder: Workdir,
        installer: Installer,
        local_run: LocalRunConfig | None,
        job: PodJob,
        secrets: Secrets,
    ) -> None:
        self._secrets = secrets
        self._folder, self._installer, self._local_run = folder, installer, local_run
        self._runtimes = {} if local_run else job.runtimes
        # The kfp-local engine ends what the steps leave running by its own process group.
        self._has_own_group = bool(job.retries) and not local_run
        self._hooks = describe_hooks(installer, job)
        self.stopped_by: Failure | None = None
        """Why a hook has ended the last task, if one has."""
        self._installer_log = _LogForwarder(installer.log, "stderr", secrets)
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, task: Task) -> Manifest:
        """Run a task to its end. If the process dies, the manifest says how."""
        attempt = self._attempt = Attempt(Path(task.folder))
        sent = time.time()
        kills = oom_kill_count()
        process = self._process = self._process or self._start(attempt)
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(f"{json.dumps(encode(task))}\n".encode())
            process.stdin.flush()
        # Under kfp-local the logs are where the user looks for them; a pod has only its own.
        forwarders = (
            []
            if self._local_run
            else [_LogForwarder(attempt.log(stream), stream, self._secrets) for stream in STREAMS]
        )
        done = False
        offset = 0
        while not done:
            # A process that the step forked may keep the pipe open after a crash.
            done = process.poll() is not None
            if select.select([process.stdout], [], [], _POLL_SECONDS)[0]:
                done = True
                os.read(process.stdout.fileno(), 64)
            for forwarder in (self._installer_log, *forwarders):
                forwarder.catch_up()
            if forwarders:
                points, offset = attempt.points(offset)
                print_points(points)
            if failure := stop_reason(self._installer.scratch):
                process.kill()  # The import may have been in a process that the step forked.
                crash = attempt.crash_failure(process.wait())
                self.stopped_by = replace(failure, cell=crash.cell, line=crash.line)
                done = True
            elif not done and 0 < self._runtimes.get(task.part.id, 0) < time.time() - sent:
                return self._stop_for_time(task, process, sent)
        if manifest := attempt.manifest():
            return manifest
        attempt.mark_if_oom_killed(process.wait(), kills)
        attempt.mask_logs(self._secrets)
        failure = attempt.crash_failure(process.wait())
        part = task.part
        return Manifest(part.id, part.position, sent, time.time() - sent, failure=failure, crashed=True)

    def _stop_for_time(self, task: Task, process: "subprocess.Popen[bytes]", sent: float) -> Manifest:
        process.kill()
        process.wait()
        self._attempt.mask_logs(self._secrets)
        seconds = time.time() - sent
        details = {"used": f"{seconds:.0f}s", "limit": f"{self._runtimes[task.part.id]}s"}
        message = "The step was stopped: it ran for {used}, and its runtime limit is {limit}."
        place = self._attempt.last_cell_and_line()
        failure = Failure("runtime", message.format(**details), *place, code="runtime-limit", details=details)
        return Manifest(task.part.id, task.part.position, sent, seconds, failure=failure, crashed=True)

    def discard(self) -> None:
        """End the process with all that it has started. The next task gets a new one."""
        self.close()
        if self._process and self._has_own_group:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process = None

    def _start(self, attempt: Attempt) -> "subprocess.Popen[bytes]":
        local_run = self._local_run
        changes = {
            "_KFP_RUNTIME": None,
            LOCAL_RUN_VARIABLE: None,
            **(local_run.variables if local_run else self._folder.variables),
        }
        environment = {name: text for name, text in {**os.environ, **changes}.items() if text is not None}
        # The order of a set of strings depends on the hash seed, and a kernel has only one.
        if not environment.get("PYTHONHASHSEED", "").isdigit():
            environment["PYTHONHASHSEED"] = "0"
        python = [local_run.python, *local_run.python_flags] if local_run else [sys.executable]
        program = local_run.kernel_program if local_run else ()
        command = [*python, str(_START), "serve", *self._hooks, "--", *program]
        with attempt.log("stderr").open("ab") as log:
            pipe = subprocess.PIPE
            return subprocess.Popen(
                command,
                stdin=pipe,
                stdout=pipe,
                stderr=log,
                cwd=self._folder.path,
                env=environment,
                start_new_session=self._has_own_group,
            )

    def close(self) -> None:
        process = self._process
        if process and process.stdin and process.stdout:
            with suppress(BrokenPipeError):
                process.stdin.close()
            try:
                process.wait(_CLEAN_UP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            process.stdout.close()
            if process.returncode == LOST_WRITE_EXIT_CODE and self._attempt.manifest():
                sys.exit(self._attempt.lost_write_message())


class _LogForwarder:
    """Copies what is added to a log file to this process's stdout or stderr.

    It masks secrets, as it may read what a program has printed before the worker has masked that.
    """

    def __init__(self, log: Path, stream: str, secrets: Secrets) -> None:
        self._mask = secrets.masked_text
        self._log = log
        self._stream = getattr(sys, stream)
        self._offset = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def catch_up(self) -> None:
        with suppress(FileNotFoundError), self._log.open("rb") as log:
            log.seek(self._offset)
            while data := log.read(1 << 20):
                self._offset += len(data)
                print(self._mask(self._decoder.decode(data)), end="", file=self._stream, flush=True)
