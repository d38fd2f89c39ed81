"""The commands that talk to Katib. Each gives its exit status and its JSON document."""

import sys
from argparse import Namespace
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from kale_ext.api.pipeline import Pipeline
from kale_ext.cli.assignments import assignments
from kale_ext.cli.commands.kubeflow import check_waiting, cluster_of, compile_and_tell
from kale_ext.cli.commands.kubeflow_output import show_submission
from kale_ext.cli.commands.runs import show_table
from kale_ext.cli.commands.sweeps import SweepProgress, show_sweep, show_view
from kale_ext.cli.terminal import Terminal
from kale_ext.katib.client import Katib
from kale_ext.katib.submit import Draft
from kale_ext.model.errors import ClusterError, UsageError
from kale_ext.model.sweep import SweepRecord
from kale_ext.sweeps.history import check_writable
from kale_ext.util.json_codec import encode

Outcome = tuple[int, object]


def _refused(error: ClusterError) -> dict[str, object]:
    """By the status, a script can tell the refusals apart."""
    Terminal(sys.stderr).line(f"kale-ext: {error}")
    return {"error": str(error), "status": error.status}


def submit(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    check_waiting(arguments)
    draft = Draft(
        pipeline,
        assignments(arguments.parameter, "-p", "alpha=0.1"),
        name=arguments.katib_name,
        seed=arguments.seed,
        service_account=arguments.service_account,
    )
    if arguments.manifest:
        check_writable(arguments.manifest.absolute())
    if arguments.dry_run:
        _tell(draft.notices)
        manifest = draft.preview(arguments.namespace)
        if arguments.manifest or not arguments.json:
            _write(manifest, arguments.manifest)
        return 0, {"manifest": manifest, "notices": draft.notices}
    katib, cluster = Katib(arguments.namespace, timeout=arguments.timeout), cluster_of(pipeline, arguments)
    document: dict[str, object] = {}
    try:
        done = draft.submit(
            katib, cluster, lambda: compile_and_tell(pipeline, arguments), arguments.version_name
        )
        document, name, namespace = encode(done), done.experiment.name, done.experiment.namespace
        _tell(done.notices)
        show_submission(out, done.pipeline)
        out.line("Created the Katib experiment ", (name, "bold"), f" in the namespace '{namespace}'")
        out.line(f"  kale-ext katib show {name} --namespace {namespace}")
        if arguments.manifest:
            _write(done.manifest, arguments.manifest)
        if not arguments.wait:
            return 0, document
        sweep = _follow(katib, name, arguments)
    except ClusterError as error:
        return 1, document | _refused(error)
    return int(sweep.status != "succeeded"), document | {"sweep": show_sweep(out, sweep, None)}


def submit_by_setting(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    """`kale-ext submit`, for a notebook that has `katib_run` on."""
    if arguments.cron or arguments.every or arguments.run_name:
        raise UsageError(
            "The notebook has 'katib_run' on, and an experiment takes no schedule or run name. "
            "Add --no-katib for plain runs."
        )
    _tell(["The notebook has 'katib_run' on, so this starts a Katib experiment. --no-katib starts one run."])
    unstated = dict.fromkeys(("namespace", "katib_name", "seed", "manifest", "dry_run"))
    return submit(pipeline, Namespace(**vars(arguments), **unstated), out)


def _tell(notices: list[str]) -> None:
    for notice in notices:
        Terminal(sys.stderr).line(("note: ", "yellow"), notice)


def _write(manifest: dict[str, Any], path: Path | None) -> None:
    try:
        import yaml
    except ImportError:
        raise UsageError("A manifest needs the PyYAML package, which the 'katib' extra brings.") from None

    class Dumper(yaml.SafeDumper):
        def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
            return super().represent_scalar(tag, value, "|" if "\n" in value else style)

    text = yaml.dump(manifest, Dumper=Dumper, sort_keys=False)
    if path is None:
        sys.stdout.write(text)
        return
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def _follow(katib: Katib, name: str, arguments: Namespace) -> SweepRecord:
    return katib.wait(name, arguments.max_wait, SweepProgress(Terminal(sys.stderr), katib.sweep(name)).update)


def _list(katib: Katib, arguments: Namespace, out: Terminal) -> Outcome:
    found, rows = katib.experiments(), [("experiment", "started", "status", "trials", "notebook")]
    for each in found:
        started = f"{datetime.fromisoformat(each.created).astimezone():%Y-%m-%d %H:%M}"
        trials = f"{each.trials}/{each.max_trials}" if each.max_trials else str(each.trials)
        rows.append((each.name, started, each.status, trials, each.notebook))
    if found:
        show_table(out, rows, [""] * len(found))
    else:
        out.line(f"The namespace '{katib.api.namespace}' has no experiments.")
    return 0, {"experiments": found}


def _show(katib: Katib, arguments: Namespace, out: Terminal) -> Outcome:
    check_waiting(arguments)
    name = arguments.experiment
    sweep = _follow(katib, name, arguments) if arguments.wait else katib.sweep(name)
    return int(arguments.wait and sweep.status != "succeeded"), show_sweep(out, sweep, arguments.csv)


def _series(katib: Katib, arguments: Namespace, out: Terminal) -> Outcome:
    show_view(out, table := katib.series(arguments.trial), arguments.csv)
    return 0, table


def _stop(katib: Katib, arguments: Namespace, out: Terminal) -> Outcome:
    stopped = katib.stop(name := arguments.experiment)
    out.line(f"Experiment {name} {'ends with its running trials' if stopped else 'had ended already'}.")
    return 0, {"experiment": name, "stopped": stopped}


def _delete(katib: Katib, arguments: Namespace, out: Terminal) -> Outcome:
    katib.delete(name := arguments.experiment)
    out.line(f"Experiment {name} is deleted.")
    return 0, {"experiment": name, "deleted": True}


_ACTIONS: dict[str, Callable[[Katib, Namespace, Terminal], Outcome]] = {
    "list": _list,
    "show": _show,
    "series": _series,
    "stop": _stop,
    "delete": _delete,
}


def perform(arguments: Namespace, out: Terminal) -> Outcome:
    """The commands that take no notebook."""
    if table := getattr(arguments, "csv", None):
        check_writable(table.absolute())
    try:
        return _ACTIONS[arguments.action](
            Katib(arguments.namespace, timeout=arguments.timeout), arguments, out
        )
    except ClusterError as error:
        return 1, _refused(error)
