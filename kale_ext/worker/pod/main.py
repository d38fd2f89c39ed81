"""The body of every task that runs notebook code."""

import bz2
import json
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from kale_ext.masking.secrets import Secrets
from kale_ext.model.errors import UsageError
from kale_ext.model.manifest import Manifest
from kale_ext.model.plan import Part, parameter_literals, title_of
from kale_ext.model.pod import (
    LOCAL_RUN_VARIABLE,
    LOG_RECORD_PREFIX,
    PACKAGE_INDEX_FILE,
    LocalRunConfig,
    PackageIndex,
    PartUpdate,
    PodJob,
    PodLogRecord,
    SharedPodConfig,
)
from kale_ext.model.run import Failure, PartKind
from kale_ext.model.task import Task
from kale_ext.store.attempt import Attempt
from kale_ext.util.json_codec import Record, decode, encode
from kale_ext.worker.pod.artifacts import (
    export_variable,
    log_metrics,
    print_outputs,
    print_points,
    write_report,
)
from kale_ext.worker.pod.blob_transfer import BlobTransfer
from kale_ext.worker.pod.cached_results import CachedResults, run_of
from kale_ext.worker.pod.child import ChildProcess
from kale_ext.worker.pod.errors import explain_missing_input, first_conflict, python_mismatch, with_hint
from kale_ext.worker.pod.file_checks import FileChecker
from kale_ext.worker.pod.file_transfer import FileTransfer
from kale_ext.worker.pod.folder_index import INDEX_FILE, FolderIndex
from kale_ext.worker.pod.import_filter import ImportFilter
from kale_ext.worker.pod.install import Installer
from kale_ext.worker.pod.inventory import lost_input, write_inventory
from kale_ext.worker.pod.parameters import literals_of
from kale_ext.worker.pod.placeholders import Placeholders
from kale_ext.worker.pod.repetition import repeated_pod
from kale_ext.worker.pod.retries import Retries
from kale_ext.worker.pod.upstream_results import UpstreamResult, UpstreamResults
from kale_ext.worker.pod.workdir import Workdir, pod_workdir


def run_job(
    job: Any,
    worker: Any,
    inputs: Sequence[Any],
    output: Any,
    parameters: Mapping[str, Any],
    report: Any = None,
    exports: Sequence[Any] = (),
    is_last: bool = False,
) -> UpstreamResults:
    """Run one job in this pod; a failure ends the process.

    All arguments but `parameters` and `is_last` are Kubeflow artifacts. `job` may also be the job's JSON
    data, or the name of the worker's file with that.
    """
    is_artifact = not isinstance(job, str | dict)
    if failure := repeated_pod() or lost_input([*inputs, job] if is_artifact else inputs):
        print(LOG_RECORD_PREFIX + json.dumps(encode(PodLogRecord(None, failure))), file=sys.stderr)
        sys.exit(failure.message)
    if is_artifact:
        job = json.loads(bz2.decompress(Path(job.path).read_bytes()))
    elif isinstance(job, str):
        job = json.loads(Path(worker.path, job).read_bytes())
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        target = Path(scratch, "output") if is_last else Path(output.path)
        paths = [Path(given.path) for given in inputs]
        pod = _PodTask(decode(PodJob, job), worker, paths, target, Path(scratch), stack)
        try:
            pod.run(parameters, run_of(output.uri))
        except SystemExit:
            if report and LOCAL_RUN_VARIABLE not in os.environ:
                print_outputs(pod.ran, pod.secrets)
            raise
        finally:
            if report:
                write_report(report, pod.ran, pod.upstream, pod.installer.log, pod.secrets)
        attempts = {part.id: attempt for part, attempt in pod.ran}
        for (part, variable), artifact in zip(pod.job.exports.items(), exports, strict=True):
            export_variable(variable, attempts[part], artifact)
        if not is_last:
            pod.write_output()
        return pod.upstream


def finish(job: Any, worker: Any, inputs: Sequence[Any], metrics: Any, parameters: Mapping[str, Any]) -> None:
    """Run the last task, and log the metrics. It has every manifest, so its check is the one that counts."""
    upstream = run_job(job, worker, inputs, metrics, parameters, is_last=True)
    print_points(point for result in upstream.in_order() for point in result.points)
    log_metrics(upstream.manifests(), metrics)


class _PodTask:
    """One Kubeflow task: runs a job's parts on the results of the tasks before it."""

    def __init__(
        self, job: PodJob, worker: Any, inputs: list[Path], output: Path, scratch: Path, stack: ExitStack
    ) -> None:
        self.job, self._output, self._scratch = job, output, scratch
        self.ran: list[tuple[Part, Attempt]] = []
        self._shared = shared = _read(SharedPodConfig, next(Path(worker.path).glob("shared-*")))
        self.secrets = Secrets(Path.cwd(), os.environ)
        self.upstream = UpstreamResults(shared.replayables, inputs, self.secrets)
        described = os.environ.get(LOCAL_RUN_VARIABLE)
        self._local_run = local_run = _read(LocalRunConfig, Path(described)) if described else None
        self._folder = (
            Workdir(Path(local_run.folder))
            if local_run
            else stack.enter_context(pod_workdir(shared, worker.uri))
        )
        self._blob_transfer = BlobTransfer(inputs, output)
        self._file_transfer = FileTransfer(self._folder, inputs, output)
        package_index = PackageIndex.from_text(Path(worker.path, PACKAGE_INDEX_FILE).read_text("utf-8"))
        index = Path(worker.path, INDEX_FILE)
        self._folder_index = _read(FolderIndex, index) if index.exists() else FolderIndex()
        self._placeholders = Placeholders(self._folder)
        self._retries = Retries(job, self.upstream, self._folder.path)
        self._import_filter = ImportFilter(job, shared, package_index)
        self.installer = Installer(package_index, shared.pip_options, str(scratch), shared.installs)

    def run(self, parameters: Mapping[str, Any], run: str) -> None:
        secrets = self._local_run.secrets if self._local_run else {}
        public = {name: value for name, value in parameters.items() if name not in secrets}
        try:
            self.upstream.parameters |= literals_of(self._shared.inputs, public) | secrets
        except UsageError as error:
            sys.exit(str(error))
        self.secrets.add_surroundings(self._shared.secret_variables)
        self.secrets.add_parameters(parameter_literals(self.upstream.replayables, self.upstream.parameters))
        self._cached = CachedResults(self.job, run, self._folder, self.upstream, self.secrets)
        if stale := self._cached.first_stale():
            result, failure = stale
            result.manifest.failure = failure
            self._fail(result.manifest, result.step, result.kind)
        self._check()  # Before code with side effects builds on values that are already wrong.
        if self.job.parts:
            self._file_transfer.unpack_carried(self.job.folders)
            self._placeholders.make(self._folder_index.placeholders)
            child = ChildProcess(self._folder, self.installer, self._local_run, self.job, self.secrets)
            with closing(child):
                # A retry may take back the results of the job's earlier parts.
                while part := next((p for p in self.job.parts if p.id not in self.upstream.results), None):
                    self._run_part(part, child, self._new_attempt(part))

    def write_output(self) -> None:
        """Write what later tasks need: blobs, files, and the results so far."""
        self._blob_transfer.pass_on(self.upstream, self.job)
        self._file_transfer.pass_on()
        self.upstream.save(self._output)
        write_inventory(self._output)

    def _run_part(self, part: Part, child: ChildProcess, attempt: Attempt) -> None:
        upstream, job = self.upstream, self.job
        self._report(PartUpdate(part.id, str(attempt.folder)))
        state = upstream.state_above(part.position)
        replayables = tuple(
            replayable for replayable in upstream.replayables if replayable.position < part.position
        )
        folder = str(attempt.folder)
        ordered = self._shared.ordered_random
        task = Task(
            part, replayables, upstream.parameters, state, self._blob_transfer.folders, folder, ordered
        )
        sampled = bool(self._local_run and self._local_run.sampled)
        task = replace(task, secret_variables=self._shared.secret_variables)
        task = self._import_filter.apply(replace(task, export=job.exports.get(part.id), sampled=sampled))
        if failure := python_mismatch(task, upstream):
            self._fail(Manifest(part.id, part.position, failure=failure), part.step, part.kind)
        if not self._local_run:
            print(f"Running {title_of(part.step)}.", file=sys.stderr, flush=True)
            self._print_record(part.step, part.kind)
            if failure := self.installer.prepare(self._import_filter.wanted):
                self._print_record(part.step, part.kind, failure)
                sys.exit(failure.message)
        self._file_transfer.unpack_above(part.position, upstream)
        file_checker = FileChecker(
            self._folder,
            upstream,
            part.position,
            job.left_behind,
            self._folder_index,
            self._placeholders,
            self._retries.failed[part.id],
        )
        self.ran.append((part, attempt))
        manifest = child.run(task)
        manifest.traces = manifest.traces and self._folder.as_named(manifest.traces)
        result = UpstreamResult(manifest, title_of(part.step), part.step, part.kind, job.name, job.after)
        own_failure = manifest.failure
        manifest.failure = (
            child.stopped_by
            or self._cached.missing_volume(result)
            or file_checker.failure_of(result)
            or explain_missing_input(result, state, upstream)
            or manifest.failure
        )
        if own_failure and manifest.failure is own_failure and self._retries.prepare(result, child):
            file_checker.note_changes(result)
            return
        if manifest.failure:
            manifest.failure = with_hint(
                manifest.failure, self._import_filter.left_out, bool(self._local_run)
            )
            self._fail(manifest, part.step, part.kind, attempt)
        file_checker.note_changes(result)
        result.points = tuple(attempt.points()[0])
        result.origin = self._cached.origin_of(result)
        upstream.results[part.id] = result
        self._check()
        self._file_transfer.pack(result)
        self._report(PartUpdate(part.id, manifest=manifest))

    def _check(self) -> None:
        """Fail if any part so far has not taken what the parts above it left."""
        if found := first_conflict(self.upstream):
            result, failure = found
            result.manifest.failure = failure
            self._fail(result.manifest, result.step, result.kind)

    def _new_attempt(self, part: Part) -> Attempt:
        local_run = self._local_run
        first = Path(local_run.attempts[part.id]) if local_run else self._scratch / str(part.position)
        folder, tries = first, 1
        while folder.exists():
            tries += 1
            folder = first.with_name(f"{first.name}.{tries}")
        folder.mkdir(parents=True)
        return Attempt(folder)

    def _report(self, report: PartUpdate) -> None:
        """Tell the kfp-local engine of a part's progress. On a cluster, nobody listens."""
        if self._local_run:
            with open(self._local_run.journal, "a", encoding="ascii") as journal:
                journal.write(f"{json.dumps(encode(report))}\n")

    def _print_record(
        self, step: str, kind: PartKind, failure: Failure | None = None, attempt: Attempt | None = None
    ) -> None:
        """Print the line from which `kale-ext diagnose` learns that a part has started, or has failed."""
        record = PodLogRecord(
            step if kind == "step" else None,
            failure and replace(failure, traceback=""),
            attempt.crash_context() if attempt else {},
        )
        print(LOG_RECORD_PREFIX + json.dumps(encode(record)), file=sys.stderr, flush=True)

    def _fail(
        self, manifest: Manifest, step: str, kind: PartKind, attempt: Attempt | None = None
    ) -> NoReturn:
        """End the task with the manifest's failure."""
        self._report(PartUpdate(manifest.part, manifest=manifest))
        failure = manifest.failure
        assert failure
        if not self._local_run:
            self._print_record(step, kind, failure, attempt)
        place = f" in cell {failure.cell}" if failure.cell else ""
        if failure.line:
            place += f", line {failure.line}"
        sys.exit(f"Failed: {title_of(step)}{place}. {failure.message}")


def _read(kind: type[Record], path: Path) -> Record:
    return decode(kind, json.loads(path.read_bytes()))
