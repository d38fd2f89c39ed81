"""The `run` command, with its dry run."""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import TYPE_CHECKING

from kale_ext.cli.assignments import add_parameter_flag, assignments, parameters_of
from kale_ext.cli.commands.common import (
    Outcome,
    add_notebook_argument,
    refusal,
    set_handler,
    with_pipeline,
)
from kale_ext.cli.problems import show_warnings
from kale_ext.cli.run_options import add_option_flags, run_options
from kale_ext.cli.signals import on_interrupt
from kale_ext.cli.terminal import Console, short_path
from kale_ext.model.errors import InvalidNotebookError

if TYPE_CHECKING:
    from kale_ext.api.pipeline import Pipeline
    from kale_ext.runs.options import RunOptions


def define_run(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    not_run: dict[str, object] = {
        "id": None,
        "status": "failed",
        "parameters": {},
        "metrics": {},
        "steps": [],
    }
    set_handler(parser, with_pipeline(_run, empty_result=not_run))
    parser.add_argument(
        "-n", "--dry-run", action="store_true", help="say what would run and why; run nothing"
    )
    add_parameter_flag(parser)
    parser.add_argument(
        "--each",
        action="append",
        metavar="NAME=A,B,C",
        help="make one run for each value; 1..12 and 2025-01-01..2025-01-31 are ranges",
    )
    parser.add_argument(
        "--log-output",
        action=BooleanOptionalAction,
        help="show what the steps print, as they print it, on stderr",
    )
    add_option_flags(parser, "run")


def _run(pipeline: Pipeline, arguments: Namespace, console: Console) -> Outcome:
    from kale_ext.cli.commands.run_results import show_preview, show_result
    from kale_ext.cli.progress import progress_of
    from kale_ext.notebook.reader_report import is_reader_report
    from kale_ext.runs.project_options import project_options

    options = run_options(arguments, "preview" if arguments.dry_run else "run")
    runs_apart = options["isolated"] or options["engine"] != "local"
    if arguments.log_output is None:
        arguments.log_output = project_options(pipeline.path).get("log_output", False)
    console.errors.notes(_unfilled_names(pipeline, options))
    if arguments.each:
        return _run_each(pipeline, arguments, console, options, runs_apart)
    parameters = parameters_of(arguments)
    if arguments.dry_run:
        preview = pipeline.preview(parameters, **options)
        show_warnings(console.errors, pipeline, runs_apart=runs_apart)
        show_preview(console.out, preview)
        return 0, preview
    run = pipeline.prepare(parameters, **options)
    show_warnings(console.errors, pipeline, runs_apart=runs_apart)
    with on_interrupt(run.cancel), progress_of(run, arguments, console.errors) as progress:
        record = run.execute(progress.update)
    show_result(console, pipeline, record, run.folder)
    if run.output:
        kind = "Report" if is_reader_report(run.output) else "Executed notebook"
        console.out.line(f"{kind}: {short_path(run.output)}")
    return int(record.status != "succeeded"), record


def _unfilled_names(pipeline: Pipeline, options: RunOptions) -> list[str]:
    """A note for each `{word}` in the output's name that is no parameter, as every run then has one name."""
    from kale_ext.model.diagnostic import did_you_mean
    from kale_ext.runs.output_names import names_in

    if not (words := names_in(options["output"] or "")):
        return []
    known = {"notebook", *(parameter.name for parameter in pipeline.plan.parameters)}
    return [
        f"{{{word}}} stays in the output's name, as it is no parameter. {did_you_mean(word, known)}".strip()
        for word in sorted(words - known)
    ]


def _run_each(
    pipeline: Pipeline, arguments: Namespace, console: Console, options: RunOptions, runs_apart: bool
) -> Outcome:
    from kale_ext.cli.commands.backfill import preview_each, run_each
    from kale_ext.cli.each_values import each_values

    each = each_values(arguments.each)
    typed = assignments(arguments.parameter, "-p", "alpha=0.1")
    # --each wins over a file of parameters, as -p does. Beside -p it is refused.
    fixed = {
        name: value for name, value in parameters_of(arguments).items() if name in typed or name not in each
    }
    try:
        if arguments.dry_run:
            return preview_each(pipeline, each, fixed, options, console.out)
        backfill = pipeline.prepare_each(each, fixed, **options)
    except InvalidNotebookError as error:
        return refusal(error, pipeline, console, {"runs": []})
    show_warnings(console.errors, pipeline, runs_apart=runs_apart)
    return run_each(pipeline, backfill, arguments, console)
