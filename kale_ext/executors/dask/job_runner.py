"""Runs parts inside their Dask tasks, and sends the driver what they print and leave."""

import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue

from kale_ext.executors.base import ExecutorContext, Process, executor_failure
from kale_ext.executors.dask.blob_cache import BlobCache
from kale_ext.executors.dask.client_watch import ClientWatch
from kale_ext.executors.dask.config import RunConfig
from kale_ext.executors.dask.file_sync.external_paths import state_of, states_after
from kale_ext.executors.dask.file_sync.worker_side import ScratchFolder
from kale_ext.executors.dask.gpus import GpuPool, variables_for
from kale_ext.executors.dask.messages import (
    POLL_SECONDS,
    Announced,
    Assignment,
    Done,
    Ended,
    Held,
    Log,
    Message,
    Missed,
)
from kale_ext.executors.kernel import Kernel
from kale_ext.executors.local.executor import LocalExecutor
from kale_ext.executors.local.processes import LocalProcess
from kale_ext.model.manifest import Manifest
from kale_ext.model.resources import Allocation
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.model.traces import Traces
from kale_ext.resources.names import GPU
from kale_ext.store.attempt import Attempt
from kale_ext.store.remote import RemoteStore

_CHUNK = 1 << 20


@dataclass(slots=True)
class _Job:
    """One job on this worker. Its process outlasts a Dask task while it is held, or has more parts to run."""

    name: str
    working: threading.Lock = field(default_factory=threading.Lock)
    process: Process | None = None
    gpus: tuple[int, ...] = ()
    attempts: dict[Path, str] = field(default_factory=dict)
    """Each attempt's folder here, with its counterpart on the driver."""
    running: Attempt | None = None
    external_states: dict[str, str] = field(default_factory=dict)
    """The states here, before the task, of the files that steps wrote outside the notebook's folder."""
    fault: Failure | None = None
    waits_for_turn: bool = False
    """Whether the driver wants the task held. In a scratch folder every task is, at least for a moment."""
    is_released: bool = False
    has_announced_effect: bool = False
    has_unrecorded_writes: bool = False
    """Whether a part has left something, such as an open or a temporary file, that traces do not follow."""


class JobRunner:
    """Runs jobs with a `LocalExecutor`. `tell_guard` is given each process's `pid` before that has work."""

    def __init__(
        self,
        config: RunConfig,
        kernel: Kernel,
        root: Path,
        store: RemoteStore | None,
        sees_folder: bool,
        gpus: GpuPool,
        emit: Callable[[Message], None],
        tell_guard: Callable[..., None],
        scheduler: str,
    ) -> None:
        self._scheduler = scheduler
        self._root, self._gpus, self._emit, self._tell_guard = root, gpus, emit, tell_guard
        self._scratch = ScratchFolder(config, root, store, emit) if store and not sees_folder else None
        self._blob_cache = BlobCache(store, root / "blobs") if store and not store.folder else None
        self._blobs = self._blob_cache.folder if self._blob_cache else Path(config.location, "blobs")
        self._jobs: dict[str, _Job] = {}
        self._ended: set[str] = set()
        self._is_closed, self._may_be_lost = False, config.lease is not None
        self._sent: dict[Path, int] = {}
        self._starting, self._sending = threading.RLock(), threading.Lock()
        self._reports: dict[Process, SimpleQueue[None]] = defaultdict(SimpleQueue)
        folder = self._scratch.folder if self._scratch else Path(config.folder)
        self._executor = LocalExecutor(kernel, folder, config.imports)
        self._executor.open(ExecutorContext(root, lambda process: self._reports[process].put(None), print))

    def accept(self, assignment: Assignment, is_in_task: bool) -> Callable[[Callable[[], bool]], None]:
        """What a Dask task must call to carry out an assignment. Files are applied in the order of calls."""
        updated = self._scratch.update(assignment.files) if self._scratch else None
        with self._starting:
            if assignment.job in self._ended:  # The assignment has crossed the news of the job's end.
                return lambda is_wanted: None
            job = self._jobs.setdefault(assignment.job, _Job(assignment.job))
            return partial(self._work, job, assignment, updated, is_in_task)

    def end(self, name: str, at_once: bool) -> None:
        with self._starting:
            if (job := self._jobs.get(name)) and job.process:
                if at_once or job.process.is_held:
                    job.process.kill()
                job.process.close()
            elif job:
                self._report_end(job)

    def go_on(self, name: str) -> None:
        """Let a part have the effect that it has announced."""
        if (job := self._jobs.get(name)) and job.process:
            job.process.release()

    def close(self) -> None:
        with self._starting:
            self._is_closed = True
            self._executor.close()
        if self._blob_cache:
            self._blob_cache.close()

    def _work(
        self,
        job: _Job,
        assignment: Assignment,
        updated: Future[None] | None,
        is_in_task: bool,
        is_wanted: Callable[[], bool],
    ) -> None:
        """The body of a Dask task: run the part until it is done or held."""
        count = int(assignment.allocation.amounts.get(GPU, 0))
        with self._gpus.taking(count, job.gpus) as job.gpus, job.working:
            try:
                _check_is_wanted(is_wanted)
                if updated:
                    updated.result()
                job.external_states = {path: state_of(path) for path in assignment.external_paths}
                process = self._process_of(job, assignment.allocation)
                if assignment.task:
                    self._send(job, process, assignment.task)
                else:
                    job.is_released = True
                    process.release()
                watch = ClientWatch(process, self._scheduler)
                while not self._is_done_or_held(job, process):
                    _check_is_wanted(is_wanted)
                    if job.has_announced_effect and is_in_task:
                        watch.free_thread_if_client()
            except Exception as error:  # A full disk, say: the driver must not wait for ever.
                self._fail(job, error)

    def _process_of(self, job: _Job, allocation: Allocation) -> Process:
        with self._starting:
            if self._is_closed or job.name in self._ended:
                raise RuntimeError("Its job has ended.")
            if job.process:
                return job.process
            variables = allocation.variables | variables_for(job.gpus)
            job.process = process = self._executor.start(replace(allocation, variables=variables))
        threading.Thread(target=self._await_end, args=(job, process), daemon=True).start()
        return process

    def _send(self, job: _Job, process: Process, task: Task) -> None:
        if self._blob_cache:
            self._blob_cache.fetch_for(task)
        if isinstance(process, LocalProcess) and (process.pid or (process.forked.wait() and process.pid)):
            self._tell_guard(pid=process.pid)
        job.running = Attempt(self._root / "attempts" / "-".join(Path(task.folder).parts[-2:]))
        job.attempts[job.running.folder] = task.folder
        if self._scratch:  # Its files have other paths than those that the other trials claim.
            task = replace(task, claims=None)
        job.waits_for_turn, job.is_released = task.hold or task.claims is not None, False
        job.has_announced_effect = False
        task = replace(task, hold=task.hold or self._scratch is not None, announces_effect=self._may_be_lost)
        process.send(replace(task, blobs=(str(self._blobs),), folder=str(job.running.folder)))

    def _is_done_or_held(self, job: _Job, process: Process) -> bool:
        """Wait a moment for the process, and tell the driver if the part is done, or held for the driver."""
        try:
            self._reports[process].get(timeout=POLL_SECONDS)
        except Empty:
            return process.ended.is_set()
        if not process.is_held or process.ended.is_set():
            self._finish(job, process)
            return True
        if job.running and not job.has_announced_effect and job.running.effect_file.exists():
            job.has_announced_effect, process.is_held = True, False
            self._send_logs(job, everything=True)
            self._emit(Announced(job.name))
            return False
        # The part is about to have its first effect. If it lacked a file, it must not.
        taken = job.running.held_manifest() if job.running else None
        missed = self._scratch.missed_by(taken.traces) if self._scratch and taken and taken.traces else []
        if not missed and not job.waits_for_turn:
            job.is_released = True
            process.release()
            return False
        self._send_logs(job, everything=True)
        self._emit(Missed(job.name, missed, is_undone=True) if missed else Held(job.name))
        return True

    def _fail(self, job: _Job, error: Exception) -> None:
        job.fault = executor_failure(
            error, "dask-error", f"The Dask worker could not serve the step. {error}"
        )
        job.running = None
        self.end(job.name, at_once=True)

    def _await_end(self, job: _Job, process: Process) -> None:
        process.ended.wait()
        with job.working:
            try:
                self._finish(job, process)  # A process closes its files as it ends.
            except Exception as error:
                self._fail(job, error)
        self._report_end(job)
        self._reports.pop(process, None)

    def _report_end(self, job: _Job) -> None:
        with self._starting:
            self._ended.add(self._jobs.pop(job.name).name)
        if self._is_closed:
            return  # The worker is going away, which is no fault of the step.
        status, stopped = (job.process.status or 0, job.process.stopped) if job.process else (1, None)
        self._emit(Ended(job.name, status, job.fault or stopped))

    def _finish(self, job: _Job, process: Process) -> None:
        """Send the job's logs, files and manifest."""
        attempt, job.running = job.running, None
        manifest = attempt.manifest() if attempt and not process.stopped else None
        self._send_logs(job, everything=True)
        if self._is_closed or (self._scratch and not self._settle_files(job, self._scratch, manifest)):
            return
        if manifest:
            if self._blob_cache:
                self._blob_cache.publish(manifest)
            self._emit(
                Done(job.name, manifest, states_after(manifest.traces or Traces(), job.external_states))
            )

    def _settle_files(self, job: _Job, scratch: ScratchFolder, manifest: Manifest | None) -> bool:
        """Send back the files that the job has changed. False if its part lacked a file, and so is void."""
        traces = manifest.traces if manifest else None
        may_have_written, job.is_released = job.is_released, False
        missed = scratch.missed_by(traces) if traces else []
        job.has_unrecorded_writes |= bool(manifest and manifest.keep_alive)
        is_undone = bool(missed and traces and not job.has_unrecorded_writes and scratch.undo(traces))
        if not is_undone and (job.has_unrecorded_writes or traces or may_have_written):
            failure = scratch.send_changes(None if job.has_unrecorded_writes else traces)
            if manifest:
                manifest.failure = manifest.failure or failure
        if missed:
            self._emit(Missed(job.name, missed, is_undone))
        return not missed

    def send_logs(self) -> None:
        """Send the next chunk of each log."""
        for job in list(self._jobs.values()):
            self._send_logs(job, everything=False)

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
                self._emit(Log(counterpart, path.name, data))
        return len(data) == _CHUNK


def _check_is_wanted(is_wanted: Callable[[], bool]) -> None:
    if not is_wanted():  # The driver is dead, or somebody has cancelled the task.
        raise RuntimeError("Its Dask task was cancelled.")
