"""The `debug` command, which runs one step with the terminal and a debugger."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from kale_ext.cli.assignments import add_parameter_flag, parameters_of
from kale_ext.cli.commands.common import Outcome, add_notebook_argument, set_handler, with_pipeline
from kale_ext.cli.terminal import Console, Terminal

if TYPE_CHECKING:
    from kale_ext.api.pipeline import Pipeline
    from kale_ext.model.debugging import DebugOutcome
    from kale_ext.runs.debugging.session import DebugSession


def define_debug(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, with_pipeline(_debug, empty_result={"status": "failed"}))
    parser.add_argument("step", nargs="?", metavar="STEP", help="the step (default: the one that failed)")
    add_parameter_flag(parser)
    runs = parser.add_mutually_exclusive_group()
    runs.add_argument(
        "--run",
        metavar="ID",
        help="take the parameters and the inputs of this run (default: the latest run, if it failed)",
    )
    runs.add_argument("--fresh", dest="run", action="store_const", const=False, help="take them from no run")
    parser.add_argument(
        "--kernel", metavar="NAME", help="a kernel to use instead of the run's or the notebook's"
    )
    parser.add_argument("--no-cache", action="store_true", help="run all the steps above again")


def _debug(pipeline: Pipeline, arguments: Namespace, console: Console) -> Outcome:
    session = pipeline.prepare_debug(
        arguments.step,
        parameters_of(arguments),
        run=arguments.run,
        kernel=arguments.kernel,
        cache=not arguments.no_cache,
    )
    _show_plan(console.errors, session)
    outcome = session.execute(prints_to_stderr=arguments.json)
    _show_outcome(console.errors, outcome)
    return int(outcome.status != "succeeded"), outcome


def _show_plan(out: Terminal, session: DebugSession) -> None:
    source = f", as in run {session.run.id} ({session.run.status})" if session.run else ""
    out.line(f"Debugging step '{session.step}'{source}.")
    if session.parameters:
        out.line(("Parameters: ", "dim"), " ".join(f"{k}={v!r}" for k, v in session.parameters.items()))
    out.notes(session.notices)
    for each in session.effects:
        effects = "; ".join(filter(None, (*each.seen, each.unknown)))
        out.notes([f"To restore the inputs, {each.title} has to run. It {effects}."])


def _show_outcome(out: Terminal, outcome: DebugOutcome) -> None:
    step = f"Step '{outcome.step}' "
    if outcome.status == "succeeded":
        advice = "" if outcome.stops else " To stop in it, put breakpoint() on a line."
        out.line(step, ("ran to its end", "green"), f".{advice}")
    elif outcome.status == "quit":
        out.line(step, ("did not finish", "yellow"), ", as the debugger was left.")
    elif outcome.status == "interrupted":
        out.line(step, ("was interrupted", "yellow"), ".")
    elif outcome.error:
        if outcome.error.exception and outcome.failed_step != outcome.step:
            above = f"step '{outcome.failed_step}'" if outcome.failed_step else "code outside the steps"
            step += f"was not reached, as {above} "
        out.line(step, ("failed", "red"), f": {outcome.error.message}")
