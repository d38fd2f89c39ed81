"""Runs a notebook in a real kernel and as a pipeline, and says whether the two agree.

The kernel goes first, and its changes to files are undone. So the pipeline starts from the same files, and
what it leaves is what stays.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from kale_ext.masking.secrets import Secrets
from kale_ext.model.document import Document
from kale_ext.model.run import RunRecord
from kale_ext.model.traces import Traces
from kale_ext.runs.run import Run
from kale_ext.store.project import ProjectStore
from kale_ext.store.run_lock import RunLock
from kale_ext.verify.compare import compare
from kale_ext.verify.isolation import Isolation
from kale_ext.verify.kernel_run import run_in_kernel
from kale_ext.verify.models import Difference, NotebookOutcome, OutsideEffects, Verdict
from kale_ext.verify.watching import KernelWatcher

_LOG = logging.getLogger(__name__)

_MAX_KERNEL_RUNS = 4
"""The most kernel runs that a difference gets to show that it varies anyway.

Two runs of something random can agree by chance, so a difference is not believed at once.
"""
EFFECTS_NOTICE = (
    "The notebook runs twice, so its outside effects will happen twice: what it sends over connections, "
    "writes to database servers or has other programs do. If the two runs differ, they happen up to "
    f"{_MAX_KERNEL_RUNS - 1} more times. Files are put back between the runs."
)


def verify(document: Document, run: Run, tell: Callable[[str], None]) -> Verdict:
    """Executes `run`, and compares it with Run All of `document`. `tell` is given progress messages.

    `run` must not take the run lock, which is held here, so that no other run comes between the two.
    """
    request = run.request
    notices: list[str] = []
    watchers: list[KernelWatcher] = []

    def in_kernel() -> NotebookOutcome:
        with isolation.undone() as (journal, files):
            watchers.append(KernelWatcher(journal, request.notebook.parent))
            outcome = run_in_kernel(
                document, request.plan, request.notebook.parent, request.kernel, watchers[-1]
            )
            isolation.caveats += watchers[-1].caveats
        outcome.files = files
        return outcome

    def notify(notice: str | None) -> None:
        if notice:
            notices.append(notice)
            tell(notice)

    notify(EFFECTS_NOTICE)
    notify(ProjectStore(request.notebook).read_only_notice())
    run_lock = RunLock(request.notebook, request.notebook_key)
    with run_lock.hold(tell, lambda: False), Isolation(request, run.record.id) as isolation:
        notify(isolation.leftovers_notice())
        tell("Running the notebook in a kernel")
        kernels = [in_kernel()]
        tell("Running it as a pipeline")
        pipeline = _pipeline_outcome(run, run.execute())
        traces = run.traces()
        pipeline.files = isolation.pipeline_files(kernels[0].files, traces)

        steady, unsteady = compare(request.plan, kernels, pipeline)
        while _may_vary(steady) and not isolation.caveats and len(kernels) < _MAX_KERNEL_RUNS:
            _LOG.debug("%d differences are steady after %d kernel runs", len(steady), len(kernels))
            tell("Running it in a kernel again, to see what varies anyway")
            with isolation.rewound():
                if not isolation.caveats:
                    kernels.append(in_kernel())
            steady, unsteady = compare(request.plan, kernels, pipeline)
        differing = [found.path for found in (*steady, *unsteady) if found.path]
        notify(isolation.keep_kernel_files(differing, run.folder / "kernel-files"))
        notify(isolation.backups_notice())
    effects = _effects([*(watcher.traces for watcher in watchers), *(each for _, each in traces)])
    notify(_effects_notice(effects, len(kernels) + 1))
    steady, unsteady = ([_masked(each, request.secrets) for each in found] for found in (steady, unsteady))
    return Verdict(
        same=not steady and not isolation.caveats,
        differences=tuple(steady),
        unsteady=tuple(unsteady),
        kernel_runs=len(kernels),
        run=run.record.id,
        caveats=tuple(dict.fromkeys(isolation.caveats)),
        effects=effects,
        notices=tuple(notices),
    )


def _masked(difference: Difference, secrets: Secrets) -> Difference:
    kernel, pipeline = map(secrets.masked_text, (difference.kernel, difference.pipeline))
    return replace(
        difference, message=secrets.masked_text(difference.message), kernel=kernel, pipeline=pipeline
    )


def _may_vary(differences: Sequence[Difference]) -> bool:
    return any(difference.kind != "failure" for difference in differences)


def _effects(records: Sequence[Traces]) -> OutsideEffects:
    return OutsideEffects(
        tuple(sorted({address for record in records for address in record.connections})),
        tuple(sorted({program for record in records for program in record.programs})),
    )


def _effects_notice(effects: OutsideEffects, runs: int) -> str | None:
    kinds = {"connections to": effects.connections, "the programs": effects.programs}
    seen = [f"{kind} {', '.join(names)}" for kind, names in kinds.items() if names]
    return f"The notebook ran {runs} times, with these outside effects: {'; '.join(seen)}." if seen else None


def _pipeline_outcome(run: Run, record: RunRecord) -> NotebookOutcome:
    metrics = {name: record.metric_flags.get(name) or repr(value) for name, value in record.metrics.items()}
    outcome = NotebookOutcome(run.outputs(), metrics, widgets=run.widgets())
    if record.status != "succeeded":
        error = record.first_failure
        outcome.failure = error.message if error else record.status
        outcome.failed_cell = error.cell if error else None
    return outcome
