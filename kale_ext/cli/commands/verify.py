"""The `verify` command, which compares the pipeline with Run All."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from kale_ext.cli.commands.common import (
    Outcome,
    add_notebook_argument,
    set_handler,
    with_pipeline,
)
from kale_ext.cli.problems import show_place, show_warnings
from kale_ext.cli.run_options import add_option_flags, run_options
from kale_ext.cli.signals import on_interrupt
from kale_ext.cli.terminal import Console, Terminal, counted

if TYPE_CHECKING:
    from kale_ext.api.pipeline import Pipeline
    from kale_ext.verify.models import Verdict

_MAX_SHOWN_ITEMS = 10


def define_verify(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, with_pipeline(_verify, empty_result={"same": False, "differences": []}))
    add_option_flags(parser, "verify")


def _verify(pipeline: Pipeline, arguments: Namespace, console: Console) -> Outcome:
    pipeline.validate()
    show_warnings(console.errors, pipeline)
    with on_interrupt(_raise_keyboard_interrupt):
        verdict = pipeline.verify(
            tell=lambda stage: console.errors.line((stage, "dim")), **run_options(arguments, "verify")
        )
    _show_verdict(console.out, pipeline, verdict)
    return int(not verdict.same), verdict


def _raise_keyboard_interrupt() -> None:
    raise KeyboardInterrupt


def _abridged(items: list[str]) -> list[str]:
    left_out = len(items) - _MAX_SHOWN_ITEMS
    return [*items[:_MAX_SHOWN_ITEMS], f"and {left_out} more"] if left_out > 0 else items


def _show_verdict(out: Terminal, pipeline: Pipeline, verdict: Verdict) -> None:
    if verdict.unsteady:
        titles = pipeline.cell_titles()
        places = [titles[d.cell] if d.cell else d.path or f"a metric of '{d.step}'" for d in verdict.unsteady]
        out.line(
            ("Not compared, as it differs from one kernel run to the next: ", "yellow"),
            ", ".join(_abridged(list(dict.fromkeys(places)))),
        )
    if verdict.caveats:
        out.line(("Cannot tell: ", "yellow"), "the two runs' files could not be kept apart or compared.")
        for message in _abridged([caveat.message for caveat in verdict.caveats]):
            out.line(f"  {message}")
        if not verdict.differences:
            out.line("In all else, the pipeline gives what Run All gives.")
            return
        out.line("What follows may come from that.")
    if verdict.same:
        skipped = sum(cell.role == "skip" for cell in pipeline.document.cells)
        exception = f", with {counted(skipped, 'skipped cell')} left out of both" if skipped else ""
        out.line(("Same: ", "green"), f"the pipeline gives what Run All gives{exception}.")
        return
    first, *others = verdict.differences
    out.line(
        ("Failed" if first.kind == "failure" else "Different", "red"),
        f" in step '{first.step}'. " if first.step else ". ",
        first.message,
    )
    show_place(out, pipeline, first.cell, None)
    out.line(("  kernel:   ", "dim"), first.kernel[:500])
    out.line(("  pipeline: ", "dim"), first.pipeline[:500])
    if others:
        out.line(f"{counted(len(others), 'later difference')} may follow from this one; --json lists them.")
