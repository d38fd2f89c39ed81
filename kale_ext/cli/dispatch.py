"""What each command does. Each gives its exit status and its JSON document."""

import sys
from argparse import Namespace
from collections.abc import Callable

from kale_ext.api.pipeline import Pipeline
from kale_ext.cli.assignments import assignments
from kale_ext.cli.commands import store
from kale_ext.cli.commands.cluster_common import overrides_of
from kale_ext.cli.commands.notebook import (
    show_cautions,
    show_diagnostics,
    show_outcome,
    show_plan,
    show_verdict,
)
from kale_ext.cli.commands.runs import show_preview
from kale_ext.cli.progress import Progress
from kale_ext.cli.run_options import run_options
from kale_ext.cli.signals import on_interrupt
from kale_ext.cli.terminal import Terminal
from kale_ext.model.errors import InvalidNotebookError

Outcome = tuple[int, object]

# So that a script finds its fields also when the notebook has errors.
_NOTHING_DONE: dict[str, dict[str, object]] = {
    "run": {"id": None, "status": "failed", "parameters": {}, "metrics": {}, "steps": []},
    "sweep": {"trials": [], "best": None},
    "verify": {"same": False, "differences": []},
}


def perform(arguments: Namespace) -> Outcome:
    out = Terminal(sys.stderr if arguments.json else sys.stdout)
    if arguments.command == "katib":
        from kale_ext.cli.commands import katib

        return katib.perform(arguments, out)
    if arguments.command in store.COMMANDS:
        return 0, store.perform(arguments, out)
    pipeline = Pipeline.open(arguments.notebook, overrides=overrides_of(arguments))
    try:
        if by_katib := _katib_command(pipeline, arguments):
            return by_katib(pipeline, arguments, out)
        if arguments.command not in _COMMANDS:
            from kale_ext.cli.commands.kubeflow import COMMANDS

            return COMMANDS[arguments.command](pipeline, arguments, out)
        return _COMMANDS[arguments.command](pipeline, arguments, out)
    except InvalidNotebookError as error:
        show_diagnostics(Terminal(sys.stderr), pipeline, ("error", "warning"))
        refusal = {"error": str(error), "diagnostics": error.diagnostics}
        return 1, _NOTHING_DONE.get(arguments.command, {}) | refusal


def _katib_command(
    pipeline: Pipeline, arguments: Namespace
) -> Callable[[Pipeline, Namespace, Terminal], Outcome] | None:
    starts = arguments.command == "submit" and not (arguments.upload_only or arguments.no_katib)
    if arguments.command != "katib submit" and not (starts and pipeline.settings.katib_run):
        return None
    from kale_ext.cli.commands.katib import submit, submit_by_setting

    return submit_by_setting if starts else submit


def _check(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    if not arguments.json:
        show_plan(out, pipeline.plan)
        show_diagnostics(out, pipeline, ("error", "warning", "note"))
    return int(pipeline.plan.has_errors), pipeline.describe()


def _run(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    parameters = assignments(arguments.parameter, "-p", "alpha=0.1")
    errors = Terminal(sys.stderr)
    if arguments.dry_run:
        preview = pipeline.preview(parameters, **run_options(arguments, "preview"))
        show_cautions(errors, pipeline)
        show_preview(out, preview)
        return 0, preview
    run = pipeline.prepare(parameters, **run_options(arguments, "run"))
    show_cautions(errors, pipeline)
    with on_interrupt(run.cancel), Progress(errors) as progress:
        record = run.execute(progress.update)
    show_outcome(out, errors, pipeline, record, run.folder)
    if arguments.output and not record.error:
        out.line(f"Executed notebook: {arguments.output}")
    return int(record.status != "succeeded"), record


def _split(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    tagged = pipeline.split()
    if arguments.output:
        tagged.save(arguments.output)
    outcome = _check(tagged, arguments, out)
    out.line(
        f"Tagged notebook: {arguments.output}"
        if arguments.output
        else "Nothing was written: add -o OUT.ipynb."
    )
    return outcome


def _give_up() -> None:
    raise KeyboardInterrupt


def _verify(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    errors = Terminal(sys.stderr)
    pipeline.validate()
    show_cautions(errors, pipeline)
    with on_interrupt(_give_up):
        verdict = pipeline.verify(
            tell=lambda stage: errors.line((stage, "dim")), **run_options(arguments, "verify")
        )
    show_verdict(out, pipeline, verdict)
    return int(not verdict.same), verdict


def _sweep(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    from kale_ext.cli.commands.sweeps import sweep

    return sweep(pipeline, arguments, out)


_COMMANDS = {"check": _check, "run": _run, "sweep": _sweep, "split": _split, "verify": _verify}
