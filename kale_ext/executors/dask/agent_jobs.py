"""Runs the jobs of an agent, and sends the scheduler what they print and leave."""

import os
import sys
import threading
import time
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from kale_ext.executors.base import ExecutorContext, Process, executor_failure
from kale_ext.executors.dask.agent_config import BEAT_SECONDS, AgentConfig
from kale_ext.executors.dask.blob_cache import BlobCache
from kale_ext.executors.dask.file_sync.external_paths import state_of, states_after
from kale_ext.executors.dask.file_sync.worker_side import ScratchFolder
from kale_ext.executors.kernel import Kernel
from kale_ext.executors.local.executor import LocalExecutor
from kale_ext.model.manifest import Manifest
from kale_ext.model.resources import Allocation
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.model.traces import Traces
from kale_ext.resources.allocator import VISIBLE_GPUS
from kale_ext.store.attempt import Attempt
from kale_ext.store.remote import RemoteStore
from kale_ext.util.json_codec import decode, encode

_CHUNK = 1 << 20


@dataclass(slots=True)
class _Job:
    """One job on this worker, with its process and the messages that wait for it."""

    name: str
    inbox: SimpleQueue[dict[str, Any]] = field(default_factory=SimpleQueue)
    process: Process | None = None
    attempts: dict[Path, str] = field(default_factory=dict)
    """Each attempt's folder here, with its counterpart on the scheduler's machine."""
    running: Attempt | None = None
    external_states: dict[str, str] = field(default_factory=dict)
    """The states here, before the task, of the files that steps wrote outside the notebook's folder."""
    slot: str = ""
    """The key of the job's Dask task, while the job has work."""
    fault: Failure | None = None
    waits_for_turn: bool = False
    """Whether the scheduler wants the task held. In a scratch folder every task is, at least for a moment."""
    is_released: bool = False
    has_unrecorded_writes: bool = False
    """Whether a part has left something, such as an open or a temporary file, that traces do not follow."""


class JobRunner:
    """Runs jobs with a `LocalExecutor`, each served by a thread of its own."""

    def __init__(
        self,
        config: AgentConfig,
        root: Path,
        store: RemoteStore | None,
        sees_folder: bool,
        emit: Callable[..., None],
    ) -> None:
        self._root, self._emit = root, emit
        self._scratch = ScratchFolder(config, root, store, emit) if store and not sees_folder else None
        self._blob_cache = BlobCache(store, root / "blobs") if store and not store.folder else None
        self._blobs = self._blob_cache.folder if self._blob_cache else Path(config.location, "blobs")
        self._jobs: dict[str, _Job] = {}
        self._begun: set[str] = set()
        self._by_process: dict[Process, _Job] = {}
        self._sent: dict[Path, int] = {}
        self._starting, self._sending = threading.Lock(), threading.Lock()
        self._reports: SimpleQueue[Process] = SimpleQueue()
        folder = self._scratch.folder if self._scratch else Path(config.folder)
        kernel = config.kernel or Kernel(sys.executable, config.variables)
        self._executor = LocalExecutor(kernel, folder, config.imports)
        self._executor.open(ExecutorContext(root, self._reports.put, lambda text: emit("notice", text=text)))
        for target in (self._follow, self._pass_reports):
            threading.Thread(target=target, daemon=True).start()

    def handle(self, message: dict[str, Any]) -> None:
        """Pass a message to its job. This must not block, as the same thread renews the lease."""
        name = message["job"]
        if message["kind"] in ("task", "release"):
            if self._scratch:
                message["updated"] = self._scratch.update(message["files"])
            if name not in self._begun:  # Else a task that crossed the news of its end would start it anew.
                self._begun.add(name)
                self._jobs[name] = _Job(name)
                threading.Thread(target=self._serve, args=(self._jobs[name],), daemon=True).start()
        if job := self._jobs.get(name):
            job.slot = message.get("slot", "")
            job.inbox.put(message)

    def works_under(self, slot: str) -> bool:
        """Whether a job is still at work under this Dask task."""
        return any(job.slot == slot for job in list(self._jobs.values()))

    def close(self) -> None:
        self._starting.acquire()  # Never released, so that no process starts after this.
        self._executor.close()
        if self._blob_cache:
            self._blob_cache.close()

    def flush(self) -> None:
        """Send the next chunk of each log."""
        for job in list(self._jobs.values()):
            self._send_logs(job, everything=False)

    def _pass_reports(self) -> None:
        while process := self._reports.get():
            with self._starting:  # It may have ended before `start` returned.
                self._by_process[process].inbox.put({"kind": "report"})

    def _serve(self, job: _Job) -> None:
        while True:
            message = job.inbox.get()
            is_over = message["kind"] == "report" and bool(job.process and job.process.ended.is_set())
            try:
                if message["kind"] == "task":
                    self._begin(job, message)
                elif message["kind"] == "release":
                    self._release(job, message)
                elif message["kind"] == "report" and job.process and job.process.is_held and not is_over:
                    self._on_held(job, job.process)
                elif message["kind"] == "report":
                    self._finish(job)
                elif job.process:
                    if job.process.is_held:
                        job.process.kill()
                    job.process.close()
            except Exception as error:  # A full disk, say: the scheduler must not wait for ever.
                reason = f"The Dask worker could not serve the step. {error}"
                job.fault = executor_failure(error, "dask-error", reason)
                job.running = None
                if job.process:
                    job.process.close()
            if is_over or not job.process:
                break
        process = job.process
        stopped = job.fault or (process.stopped if process else None)
        status = process.status if process else 1
        del self._jobs[job.name]
        self._emit("ended", job=job.name, status=status, stopped=encode(stopped))

    def _begin(self, job: _Job, message: dict[str, Any]) -> None:
        task = decode(Task, message["task"])
        if self._blob_cache:
            self._blob_cache.fetch_for(task)
        if self._scratch:
            message["updated"].result()
        job.external_states = {path: state_of(path) for path in message["outside"]}
        job.running = Attempt(self._root / "attempts" / "-".join(Path(task.folder).parts[-2:]))
        job.attempts[job.running.folder] = task.folder
        if not job.process:
            with self._starting:
                job.process = self._executor.start(
                    _with_gpus(decode(Allocation, message["allocation"]), message["gpus"])
                )
                self._by_process[job.process] = job
        if self._scratch:  # Its files have other paths than those that the other trials claim.
            task = replace(task, claims=None)
        job.waits_for_turn, job.is_released = task.hold or task.claims is not None, False
        hold = task.hold or self._scratch is not None
        job.process.send(replace(task, blobs=(str(self._blobs),), folder=str(job.running.folder), hold=hold))

    def _on_held(self, job: _Job, process: Process) -> None:
        """Decide on a part that is about to have its first effect. If it lacked a file, it must not."""
        taken = job.running.held_manifest() if job.running else None
        missed = self._scratch.missed_by(taken.traces) if self._scratch and taken and taken.traces else []
        if not missed and not job.waits_for_turn:
            job.is_released = True
            return process.release()
        self._send_logs(job, everything=True)
        job.slot = ""
        if missed:
            self._emit("missed", job=job.name, paths=missed, is_undone=True)
        else:
            self._emit("held", job=job.name)

    def _release(self, job: _Job, message: dict[str, Any]) -> None:
        if self._scratch:
            message["updated"].result()
        job.external_states = {path: state_of(path) for path in message["outside"]}
        if job.process:
            job.is_released = True
            job.process.release()

    def _finish(self, job: _Job) -> None:
        """Send the job's logs, files and manifest.

        This is also done when an idle process ends, as it closes its files then.
        """
        attempt, job.running = job.running, None
        manifest = attempt.manifest() if attempt and job.process and not job.process.stopped else None
        self._send_logs(job, everything=True)
        if self._scratch and not self._settle_files(job, self._scratch, manifest):
            return
        if manifest:
            if self._blob_cache:
                self._blob_cache.publish(manifest)
            job.slot = ""
            external_states = encode(states_after(manifest.traces or Traces(), job.external_states))
            self._emit("done", job=job.name, manifest=encode(manifest), outside=external_states)

    def _settle_files(self, job: _Job, scratch: ScratchFolder, manifest: Manifest | None) -> bool:
        """Send back the files that the job has changed. False if its part lacked a file, and so is void."""
        traces = manifest.traces if manifest else None
        may_have_written, job.is_released = job.is_released, False
        missed = scratch.missed_by(traces) if traces else []
        job.has_unrecorded_writes |= bool(manifest and manifest.keep_alive)
        is_undone = bool(missed and traces and not job.has_unrecorded_writes and scratch.undo(traces))
        if not is_undone:
            if job.has_unrecorded_writes:
                scratch.send_changes(job.name, None)
            elif traces or may_have_written:
                scratch.send_changes(job.name, traces)
        if missed:
            job.slot = ""
            self._emit("missed", job=job.name, paths=missed, is_undone=is_undone)
        return not missed

    def _follow(self) -> None:
        while True:
            time.sleep(BEAT_SECONDS)
            self.flush()

    def _send_logs(self, job: _Job, everything: bool) -> None:
        files = {self._root / "engine.log": ""}
        for folder, counterpart in list(job.attempts.items()):
            # The manifest goes last, and drafts of it not at all.
            files |= {path: counterpart for path in folder.glob("[!.]*") if path.name != "manifest.json"}
        with self._sending:
            for path, counterpart in files.items():
                while self._send_chunk(path, counterpart) and everything:
                    pass

    def _send_chunk(self, path: Path, counterpart: str) -> bool:
        """Send the next chunk of a log. Returns whether more may be left."""
        data = b""
        with suppress(OSError), path.open("rb") as file:
            file.seek(self._sent.get(path, 0))
            data = file.read(_CHUNK)
            if data or path not in self._sent:
                self._sent[path] = file.tell()
                self._emit("log", folder=counterpart, name=path.name, data=b64encode(data).decode())
        return len(data) == _CHUNK


def _with_gpus(allocation: Allocation, numbers: list[int]) -> Allocation:
    """The allocation with these GPUs visible.

    The numbers count among the devices that the worker was given.
    """
    if not numbers:
        return allocation
    given = os.environ[VISIBLE_GPUS].split(",") if VISIBLE_GPUS in os.environ else None
    devices = [given[number % len(given)] if given else str(number) for number in numbers]
    return replace(allocation, variables=allocation.variables | {VISIBLE_GPUS: ",".join(devices)})
