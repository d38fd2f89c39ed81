"""The `check` and `split` commands, which show a notebook's plan and run nothing."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from kale_ext.cli.commands.common import (
    Outcome,
    add_force_flag,
    add_notebook_argument,
    set_handler,
    with_pipeline,
)
from kale_ext.cli.problems import show_plan_diagnostics
from kale_ext.cli.terminal import Console, Terminal, counted

if TYPE_CHECKING:
    from kale_ext.api.pipeline import Pipeline
    from kale_ext.model.plan import Edge, Plan


def define_check(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, with_pipeline(_check))


def _check(pipeline: Pipeline, arguments: Namespace, console: Console) -> Outcome:
    if not arguments.json:
        _show_plan(console.out, pipeline.plan)
        show_plan_diagnostics(console.out, pipeline, ("error", "warning", "note"))
    return int(pipeline.plan.has_errors), pipeline.describe()


def define_split(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, with_pipeline(_split))
    parser.add_argument(
        "-o", "--output", type=Path, metavar="OUT.ipynb", help="write the tagged notebook here"
    )
    add_force_flag(parser)


def _split(pipeline: Pipeline, arguments: Namespace, console: Console) -> Outcome:
    tagged = pipeline.split()
    if arguments.output:
        tagged.save(arguments.output, force=arguments.force)
    outcome = _check(tagged, arguments, console)
    if arguments.output:
        console.out.line(f"Tagged notebook: {arguments.output}")
    else:
        console.out.line("Nothing was written: add -o OUT.ipynb.")
    return outcome


def _show_plan(out: Terminal, plan: Plan) -> None:
    from kale_ext.masking.names import masked_parameters
    from kale_ext.model.metric_labels import metric_labels

    labels = metric_labels(plan.metrics)
    incoming: dict[str, list[Edge]] = {}
    for edge in plan.edges:
        incoming.setdefault(edge.target, []).append(edge)
    for step in plan.steps:
        out.line((step.name, "bold"), (f"  ({counted(len(step.cells), 'cell')})", "dim"))
        for edge in incoming.get(step.name, ()):
            how = "" if edge.declared else f"  (inferred) {edge.reason}"
            out.line(("  after       ", "dim"), edge.source, (how, "dim"))
            if not edge.declared and (not edge.variables or "changed" in edge.causes):
                out.line((f"              To remove it: {edge.remedy}", "dim"))
        metrics = tuple(labels[name] for name in step.metrics)
        rows = {"takes": step.ins, "parameters": step.parameters, "gives": step.outs, "metrics": metrics}
        for label, names in rows.items():
            if names:
                out.line((f"  {label:<12}", "dim"), ", ".join(names))
    if plan.parameters:
        out.line()
        out.line(("Parameters", "bold"))
        shown = masked_parameters({parameter.name: parameter.default for parameter in plan.parameters})
        for parameter in plan.parameters:
            default = parameter.computed or repr(shown[parameter.name])
            out.line(f"  {parameter.name} = {default}", (f"  ({parameter.type})", "dim"))
    out.line()
    if not plan.diagnostics:
        out.line((f"{counted(len(plan.steps), 'step')}, no problems.", "green"))
