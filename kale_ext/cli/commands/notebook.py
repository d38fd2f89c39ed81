"""Plans, diagnostics and outcomes, as text."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from kale_ext.api.pipeline import Pipeline
from kale_ext.cli.terminal import Terminal, counted, short_path
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.plan import Edge, Plan
from kale_ext.model.run import Failure, RunRecord
from kale_ext.verify.models import Verdict

_SEVERITY_STYLES = {"error": "red", "warning": "yellow", "note": "blue"}


def show_plan(out: Terminal, plan: Plan) -> None:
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
        rows = {"takes": step.ins, "parameters": step.parameters, "gives": step.outs, "metrics": step.metrics}
        for label, names in rows.items():
            if names:
                out.line((f"  {label:<12}", "dim"), ", ".join(names))
    if plan.parameters:
        out.line()
        out.line(("Parameters", "bold"))
        for parameter in plan.parameters:
            out.line(f"  {parameter.name} = {parameter.default!r}", (f"  ({parameter.type})", "dim"))
    out.line()
    if not plan.diagnostics:
        out.line((f"{counted(len(plan.steps), 'step')}, no problems.", "green"))


def show_diagnostics(out: Terminal, pipeline: Pipeline, severities: tuple[str, ...]) -> None:
    show_found(out, pipeline, [found for found in pipeline.plan.diagnostics if found.severity in severities])


def show_found(out: Terminal, pipeline: Pipeline, shown: Sequence[Diagnostic]) -> None:
    for found in shown:
        out.line(
            (found.severity, _SEVERITY_STYLES[found.severity]), (f" [{found.code}] ", "dim"), found.message
        )
        _show_place(out, pipeline, found.cell, found.line)
        out.line(f"  {found.remedy}")
    if shown:
        out.line(
            ", ".join(counted(n, name) for name, n in Counter(found.severity for found in shown).items()), "."
        )


def show_cautions(out: Terminal, pipeline: Pipeline) -> None:
    """What the user should know before a run, beside errors."""
    for found in pipeline.plan.diagnostics:
        if found.code in ("proposed-steps", "shared-process", "defined-below"):
            out.line(("note: ", "blue"), found.message)
    show_diagnostics(out, pipeline, ("warning",))


def show_verdict(out: Terminal, pipeline: Pipeline, verdict: Verdict) -> None:
    if verdict.unsteady:
        titles = pipeline.cell_titles()
        places = [titles[d.cell] if d.cell else f"a metric of '{d.step}'" for d in verdict.unsteady]
        out.line(
            ("Not compared, as it differs from one kernel run to the next: ", "yellow"),
            ", ".join(dict.fromkeys(places)),
        )
    if verdict.same:
        skipped = sum(cell.role == "skip" for cell in pipeline.document.cells)
        but = f", with {counted(skipped, 'skipped cell')} left out of both" if skipped else ""
        out.line(("Same: ", "green"), f"the pipeline gives what Run All gives{but}.")
        return
    first, *others = verdict.differences
    out.line(
        ("Failed" if first.kind == "failure" else "Different", "red"),
        f" in step '{first.step}'. " if first.step else ". ",
        first.message,
    )
    _show_place(out, pipeline, first.cell, None)
    out.line(("  kernel:   ", "dim"), first.kernel[:500])
    out.line(("  pipeline: ", "dim"), first.pipeline[:500])
    if others:
        out.line(f"{counted(len(others), 'later difference')} may follow from this one; --json lists them.")


def _show_place(out: Terminal, pipeline: Pipeline, cell_id: str | None, line: int | None) -> None:
    sources = {cell.id: cell.source for cell in pipeline.document.cells}
    sources |= {cell["id"]: cell["source"] for cell in pipeline.content["cells"]}
    if cell_id is not None and cell_id in sources:
        lines = sources[cell_id].splitlines()
        text = f": {lines[line - 1].strip()[:200]}" if line and line <= len(lines) else ""
        out.line((f"  {pipeline.cell_titles()[cell_id]}{f', line {line}' if line else ''}", "dim"), text)


def show_outcome(
    out: Terminal, errors: Terminal, pipeline: Pipeline, record: RunRecord, folder: Path
) -> None:
    if record.metrics:
        out.line(("Metrics", "bold"))
        width = max(map(len, record.metrics))
        for name, value in record.metrics.items():
            flag = record.metric_flags.get(name)
            out.line(f"  {name:<{width}}  ", (flag, "yellow") if flag else repr(value))
    told: list[Failure] = []
    for step in (*record.setup, *record.steps):
        if step.error and step.error not in told:  # A broken import fails every first step alike.
            told.append(step.error)
            subject = "Code outside the steps" if step in record.setup else f"Step '{step.name}'"
            _show_failure(errors, pipeline, f"{subject} failed", step.error)
    if record.error:
        _show_failure(errors, pipeline, "The run failed", record.error)
    if record.status == "failed":
        from kale_ext.cli.commands.diagnosis import show_short_form

        show_short_form(errors, pipeline.path, record)
    style = {"succeeded": "green", "cancelled": "yellow"}.get(record.status, "red")
    out.line("Run ", (record.status, style), f" in {record.seconds:.1f} s. Logs: {short_path(folder)}")


def _show_failure(out: Terminal, pipeline: Pipeline, title: str, failure: Failure) -> None:
    out.line()
    for line in failure.traceback.splitlines()[-30:]:
        out.line((f"  {line}", "dim"))
    out.line((f"{title}: ", "red"), failure.message)
    _show_place(out, pipeline, failure.cell, failure.line)
