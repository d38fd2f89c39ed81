"""The body of every task that runs notebook code."""

import json
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NoReturn

from kale_ext.model.encoding import decode, encode
from kale_ext.model.errors import UsageError
from kale_ext.model.handover import Manifest
from kale_ext.model.plan import Part
from kale_ext.model.pod import LARGEST_EXACT_INT, REHEARSAL_VARIABLE, PodJob, Rehearsal, Report, Shared
from kale_ext.model.task import Task
from kale_ext.store.attempt import Attempt
from kale_ext.store.files import write_record
from kale_ext.worker.pod.cargo import Cargo
from kale_ext.worker.pod.child import Child
from kale_ext.worker.pod.files import Disk
from kale_ext.worker.pod.history import History, Result
from kale_ext.worker.pod.parameters import overrides_of
from kale_ext.worker.pod.verdicts import explain_need, first_conflict, title


def run_job(
    job: dict[str, Any], worker: Any, inputs: Sequence[Any], output: Any, parameters: Mapping[str, Any]
) -> History:
    """`worker`, `inputs` and `output` are Kubeflow artifacts. A failure ends the process."""
    with tempfile.TemporaryDirectory() as scratch:
        target = Path(output.path) if output else Path(scratch, "output")
        pod = _Pod(decode(PodJob, job), Path(worker.path), [Path(given.path) for given in inputs], target)
        return pod.run(parameters, Path(scratch))


def finish(
    job: dict[str, Any], worker: Any, inputs: Sequence[Any], metrics: Any, parameters: Mapping[str, Any]
) -> None:
    """The last task. It has every manifest, so its check is the one that counts."""
    manifests = run_job(job, worker, inputs, None, parameters).manifests()
    values = {name: value for manifest in manifests for name, value in manifest.metrics.items()}
    flags = {name: flag for manifest in manifests for name, flag in manifest.metric_flags.items()}
    write_record(Path(metrics.path), {"metrics": values, "metric_flags": flags})
    for name, value in values.items():
        if value is None:
            print(f"The metric {name} is not logged, as it is {flags[name]}.")
        elif isinstance(value, float) or abs(value) <= LARGEST_EXACT_INT:
            metrics.log_metric(name, float(value))
        else:
            print(f"The metric {name} is not logged, as a double cannot hold it. It is in {metrics.uri}.")


class _Pod:
    def __init__(self, job: PodJob, worker: Path, inputs: list[Path], output: Path) -> None:
        self._job, self._output = job, output
        self._shared = [decode(Shared, json.loads(p.read_bytes())) for p in sorted(worker.glob("shared-*"))]
        self._history = History([recipe for shared in self._shared for recipe in shared.recipes], inputs)
        self._cargo = Cargo(inputs, output)
        described = os.environ.get(REHEARSAL_VARIABLE)
        self._rehearsal = decode(Rehearsal, json.loads(Path(described).read_bytes())) if described else None

    def run(self, parameters: Mapping[str, Any], scratch: Path) -> History:
        history = self._history
        try:
            history.parameters |= overrides_of(self._shared[0].inputs, parameters)
        except UsageError as error:
            sys.exit(str(error))
        self._check()  # Before code with side effects builds on values that are already wrong.
        if self._job.parts:
            with closing(Child(self._rehearsal)) as child:
                for part in self._job.parts:
                    self._run_part(part, child, self._new_attempt(part, scratch))
        self._cargo.load(history, self._job)
        history.save(self._output)
        return history

    def _run_part(self, part: Part, child: Child, attempt: Attempt) -> None:
        history = self._history
        self._report(Report(part.id, str(attempt.folder)))
        view = history.view_above(part.position)
        disk = Disk(child.folder, history)
        recipes = tuple(recipe for recipe in history.recipes if recipe.position < part.position)
        folder, ordered = str(attempt.folder), self._shared[0].ordered_random
        task = Task(part, recipes, history.parameters, view, self._cargo.folders, folder, ordered)
        manifest = child.run(task)
        result = Result(manifest, title(part), part.step, self._job.name, self._job.after)
        manifest.failure = disk.fault(result, task) or explain_need(result, view, history) or manifest.failure
        if manifest.failure:
            self._fail(manifest, result.title)
        result.files = disk.changes(manifest)
        history.results[part.id] = result
        self._check()
        self._report(Report(part.id, manifest=manifest))

    def _check(self) -> None:
        if found := first_conflict(self._history):
            result, failure = found
            result.manifest.failure = failure
            self._fail(result.manifest, result.title)

    def _new_attempt(self, part: Part, scratch: Path) -> Attempt:
        first = Path(self._rehearsal.attempts[part.id]) if self._rehearsal else scratch / str(part.position)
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
