"""The body of every task that runs notebook code."""

import json
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from kale_ext.model.errors import UsageError
from kale_ext.model.manifest import Manifest
from kale_ext.model.plan import Part, title_of
from kale_ext.model.pod import (
    LOCAL_RUN_VARIABLE,
    LOG_RECORD_PREFIX,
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
from kale_ext.worker.pod.artifacts import hand_out, log_metrics, print_points, write_report
from kale_ext.worker.pod.blob_transfer import BlobTransfer
from kale_ext.worker.pod.child import Child
from kale_ext.worker.pod.errors import explain_need, first_conflict, foreign_code, with_hint
from kale_ext.worker.pod.file_checks import FileChecker
from kale_ext.worker.pod.file_transfer import FileTransfer
from kale_ext.worker.pod.import_filter import ImportFilter
from kale_ext.worker.pod.install import Installer
from kale_ext.worker.pod.parameters import literals_of
from kale_ext.worker.pod.upstream_results import UpstreamResult, UpstreamResults
from kale_ext.worker.pod.workdir import Workdir, pod_folder


def run_job(
    job: dict[str, Any],
    worker: Any,
    inputs: Sequence[Any],
    output: Any,
    parameters: Mapping[str, Any],
    report: Any = None,
    exports: Sequence[Any] = (),
) -> UpstreamResults:
    """All but `job` and `parameters` are Kubeflow artifacts. A failure ends the process."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as held:
        target = Path(output.path) if output else Path(scratch, "output")
        paths = [Path(given.path) for given in inputs]
        pod = _Pod(decode(PodJob, job), worker, paths, target, Path(scratch), held)
        try:
            pod.run(parameters)
        finally:
            if report:
                write_report(report, pod.ran, pod.history.parameters, pod.installer.log)
        attempts = {part.id: attempt for part, attempt in pod.ran}
        for (part, variable), artifact in zip(pod.job.exports.items(), exports, strict=True):
            hand_out(variable, attempts[part], artifact)
        if output:
            pod.hand_on()
        return pod.history


def finish(
    job: dict[str, Any], worker: Any, inputs: Sequence[Any], metrics: Any, parameters: Mapping[str, Any]
) -> None:
    """The last task. It has every manifest, so its check is the one that counts."""
    history = run_job(job, worker, inputs, None, parameters)
    print_points(point for result in history.in_order() for point in result.points)
    log_metrics(history.manifests(), metrics)


class _Pod:
    def __init__(
        self, job: PodJob, worker: Any, inputs: list[Path], output: Path, scratch: Path, held: ExitStack
    ) -> None:
        self.job, self._output, self._scratch = job, output, scratch
        self.ran: list[tuple[Part, Attempt]] = []
        published = [_read(SharedPodConfig, path) for path in sorted(Path(worker.path).glob("shared-*"))]
        self._shared = shared = published[0]
        self.history = UpstreamResults(
            [replayable for portion in published for replayable in portion.replayables], inputs
        )
        described = os.environ.get(LOCAL_RUN_VARIABLE)
        self._local_run = local_run = _read(LocalRunConfig, Path(described)) if described else None
        self._folder = (
            Workdir(Path(local_run.folder))
            if local_run
            else held.enter_context(pod_folder(shared, worker.uri))
        )
        self._cargo = BlobTransfer(inputs, output)
        self._parcels = FileTransfer(self._folder, inputs, output)
        package_index = _read(PackageIndex, Path(worker.path, "catalogue.json"))
        self._needs = ImportFilter(job, shared, package_index)
        self.installer = Installer(package_index, shared.pip_options, str(scratch), shared.installs)

    def run(self, parameters: Mapping[str, Any]) -> None:
        try:
            self.history.parameters |= literals_of(self._shared.inputs, parameters)
        except UsageError as error:
            sys.exit(str(error))
        self._check()  # Before code with side effects builds on values that are already wrong.
        if self.job.parts:
            self._parcels.unpack_carried(self.job.folders)
            with closing(Child(self._folder, self.installer, self._local_run)) as child:
                for part in self.job.parts:
                    self._run_part(part, child, self._new_attempt(part))

    def hand_on(self) -> None:
        self._cargo.load(self.history, self.job)
        self._parcels.pass_on()
        self.history.save(self._output)

    def _run_part(self, part: Part, child: Child, attempt: Attempt) -> None:
        history, job = self.history, self.job
        self._report(PartUpdate(part.id, str(attempt.folder)))
        view = history.view_above(part.position)
        replayables = tuple(
            replayable for replayable in history.replayables if replayable.position < part.position
        )
        folder, ordered = str(attempt.folder), self._shared.ordered_random
        task = Task(part, replayables, history.parameters, view, self._cargo.folders, folder, ordered)
        sampled = bool(self._local_run and self._local_run.sampled)
        task = self._needs.fit(replace(task, export=job.exports.get(part.id), sampled=sampled))
        if failure := foreign_code(task, history):
            self._fail(Manifest(part.id, part.position, failure=failure), part.step, part.kind)
        if not self._local_run:
            print(f"Running {title_of(part.step)}.", file=sys.stderr, flush=True)
            self._print_record(part.step, part.kind)
            if failure := self.installer.prepare(self._needs.wanted):
                self._print_record(part.step, part.kind, failure)
                sys.exit(failure.message)
        self._parcels.unpack_above(part.position, history)
        disk = FileChecker(self._folder, history, part.position, job.left_behind)
        self.ran.append((part, attempt))
        manifest = child.run(task)
        result = UpstreamResult(manifest, title_of(part.step), part.step, part.kind, job.name, job.after)
        manifest.failure = disk.fault(result, task) or explain_need(result, view, history) or manifest.failure
        if manifest.failure:
            manifest.failure = with_hint(manifest.failure, self._needs.left_out, bool(self._local_run))
            self._fail(manifest, part.step, part.kind, attempt)
        disk.note_changes(result)
        result.points = tuple(attempt.points()[0])
        history.results[part.id] = result
        self._check()
        self._parcels.pack(result)
        self._report(PartUpdate(part.id, manifest=manifest))

    def _check(self) -> None:
        if found := first_conflict(self.history):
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
        self._report(PartUpdate(manifest.part, manifest=manifest))
        failure = manifest.failure
        assert failure
        if not self._local_run:
            self._print_record(step, kind, failure, attempt)
        place = f" in cell {failure.cell}" if failure.cell else ""
        place += f", line {failure.line}" if failure.line else ""
        sys.exit(f"Failed: {title_of(step)}{place}. {failure.message}")


def _read(kind: type[Record], path: Path) -> Record:
    return decode(kind, json.loads(path.read_bytes()))
