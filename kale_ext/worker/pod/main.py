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
from kale_ext.model.pod import REHEARSAL_VARIABLE, Catalogue, PodJob, Rehearsal, Report, Shared
from kale_ext.model.task import Task
from kale_ext.store.attempt import Attempt
from kale_ext.util.json_codec import Record, decode, encode
from kale_ext.worker.pod.artifacts import hand_out, log_metrics, print_points, write_report
from kale_ext.worker.pod.blob_transfer import Cargo
from kale_ext.worker.pod.child import Child
from kale_ext.worker.pod.errors import explain_need, first_conflict, foreign_code, with_hint
from kale_ext.worker.pod.file_checks import Disk
from kale_ext.worker.pod.file_transfer import Parcels
from kale_ext.worker.pod.import_filter import Needs
from kale_ext.worker.pod.install import Installer
from kale_ext.worker.pod.parameters import literals_of
from kale_ext.worker.pod.upstream_results import History, Result
from kale_ext.worker.pod.workdir import Folder, pod_folder


def run_job(
    job: dict[str, Any],
    worker: Any,
    inputs: Sequence[Any],
    output: Any,
    parameters: Mapping[str, Any],
    report: Any = None,
    exports: Sequence[Any] = (),
) -> History:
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
        published = [_read(Shared, path) for path in sorted(Path(worker.path).glob("shared-*"))]
        self._shared = shared = published[0]
        self.history = History([recipe for portion in published for recipe in portion.recipes], inputs)
        described = os.environ.get(REHEARSAL_VARIABLE)
        self._rehearsal = rehearsal = _read(Rehearsal, Path(described)) if described else None
        self._folder = (
            Folder(Path(rehearsal.folder))
            if rehearsal
            else held.enter_context(pod_folder(shared, worker.uri))
        )
        self._cargo = Cargo(inputs, output)
        self._parcels = Parcels(self._folder, inputs, output)
        catalogue = _read(Catalogue, Path(worker.path, "catalogue.json"))
        self._needs = Needs(job, shared, catalogue)
        self.installer = Installer(catalogue, shared.pip_options, str(scratch), shared.installs)

    def run(self, parameters: Mapping[str, Any]) -> None:
        try:
            self.history.parameters |= literals_of(self._shared.inputs, parameters)
        except UsageError as error:
            sys.exit(str(error))
        self._check()  # Before code with side effects builds on values that are already wrong.
        if self.job.parts:
            self._parcels.unpack_carried(self.job.folders)
            with closing(Child(self._folder, self.installer, self._rehearsal)) as child:
                for part in self.job.parts:
                    self._run_part(part, child, self._new_attempt(part))

    def hand_on(self) -> None:
        self._cargo.load(self.history, self.job)
        self._parcels.pass_on()
        self.history.save(self._output)

    def _run_part(self, part: Part, child: Child, attempt: Attempt) -> None:
        history, job = self.history, self.job
        self._report(Report(part.id, str(attempt.folder)))
        view = history.view_above(part.position)
        recipes = tuple(recipe for recipe in history.recipes if recipe.position < part.position)
        folder, ordered = str(attempt.folder), self._shared.ordered_random
        task = Task(part, recipes, history.parameters, view, self._cargo.folders, folder, ordered)
        sampled = bool(self._rehearsal and self._rehearsal.sampled)
        task = self._needs.fit(replace(task, export=job.exports.get(part.id), sampled=sampled))
        if failure := foreign_code(task, history):
            self._fail(Manifest(part.id, part.position, failure=failure), title_of(part.step))
        if not self._rehearsal:
            print(f"Running {title_of(part.step)}.", file=sys.stderr, flush=True)
            self.installer.prepare(self._needs.wanted)
        self._parcels.unpack_above(part.position, history)
        disk = Disk(self._folder, history, part.position, job.left_behind)
        self.ran.append((part, attempt))
        manifest = child.run(task)
        result = Result(manifest, title_of(part.step), part.step, job.name, job.after)
        manifest.failure = disk.fault(result, task) or explain_need(result, view, history) or manifest.failure
        if manifest.failure:
            manifest.failure = with_hint(manifest.failure, self._needs.left_out, bool(self._rehearsal))
            if not self._rehearsal and (scene := attempt.scene()):  # The log is all that outlives a pod.
                print(f"For kale-ext diagnose: {json.dumps(scene)}", file=sys.stderr)
            self._fail(manifest, result.title)
        disk.note_changes(result)
        result.points = tuple(attempt.points()[0])
        history.results[part.id] = result
        self._check()
        self._parcels.pack(result)
        self._report(Report(part.id, manifest=manifest))

    def _check(self) -> None:
        if found := first_conflict(self.history):
            result, failure = found
            result.manifest.failure = failure
            self._fail(result.manifest, result.title)

    def _new_attempt(self, part: Part) -> Attempt:
        rehearsal = self._rehearsal
        first = Path(rehearsal.attempts[part.id]) if rehearsal else self._scratch / str(part.position)
        folder, tries = first, 1
        while folder.exists():
            tries += 1
            folder = first.with_name(f"{first.name}.{tries}")
        folder.mkdir(parents=True)
        return Attempt(folder)

    def _report(self, report: Report) -> None:
        if self._rehearsal:
            with open(self._rehearsal.journal, "a", encoding="ascii") as journal:
                journal.write(f"{json.dumps(encode(report))}\n")

    def _fail(self, manifest: Manifest, subject: str) -> NoReturn:
        self._report(Report(manifest.part, manifest=manifest))
        failure = manifest.failure
        assert failure
        place = f" in cell {failure.cell}" if failure.cell else ""
        place += f", line {failure.line}" if failure.line else ""
        sys.exit(f"Failed: {subject}{place}. {failure.message}")


def _read(kind: type[Record], path: Path) -> Record:
    return decode(kind, json.loads(path.read_bytes()))
