"""The `katib` command and its subcommands."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kale_ext.cli.assignments import parameters_of
from kale_ext.cli.commands.cluster_common import (
    add_max_wait_flag,
    add_package_flags,
    add_submission_flags,
    add_timeout_flag,
    check_max_wait,
    cluster_of,
    compile_and_show,
    show_cluster_error,
    show_submission,
)
from kale_ext.cli.commands.common import (
    Handler,
    Outcome,
    add_notebook_argument,
    set_handler,
    with_pipeline,
)
from kale_ext.cli.commands.sweeps import (
    SweepProgress,
    add_csv_flag,
    add_points_flag,
    csv_file_of,
    show_sweep,
    show_sweep_table,
)
from kale_ext.cli.tables import local_time, show_table
from kale_ext.cli.terminal import Console, Terminal, description_of
from kale_ext.model.errors import ClusterError, UsageError

if TYPE_CHECKING:
    from kale_ext.api.pipeline import Pipeline
    from kale_ext.katib.client import Katib
    from kale_ext.model.sweep import SweepRecord
    from kale_ext.output_file import OutputFile

_KatibHandler = Callable[["Katib", Namespace, Console], Outcome]


def define_katib(parser: ArgumentParser) -> None:
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, summary: str, handler: Handler, subject: str = "") -> ArgumentParser:
        command = subparsers.add_parser(name, help=summary, description=description_of(summary))
        if subject:
            command.add_argument(subject, metavar=subject.upper(), help=f"the {subject}'s name")
        command.add_argument(
            "--namespace",
            metavar="NAME",
            help="the Kubernetes namespace (default: Kubeflow's, the context's or this pod's)",
        )
        add_timeout_flag(command)
        set_handler(command, handler)
        return command

    summary = "compile, upload, and start an experiment whose trials run the pipeline"
    _add_submit_flags(add_command("submit", summary, with_pipeline(_submit)))
    add_command("list", "list the experiments", _with_katib(_list))
    show = add_command("show", "show an experiment's trials", _with_katib(_show), "experiment")
    show.add_argument("--wait", action="store_true", help="follow the experiment to its end")
    add_max_wait_flag(show)
    add_csv_flag(show)
    series = add_command("series", "show a trial's metrics over time", _with_katib(_series), "trial")
    add_points_flag(series)
    add_csv_flag(series)
    add_command("stop", "let the running trials end, and run no more", _with_katib(_stop), "experiment")
    summary = "delete an experiment with its trials, and stop their runs"
    add_command("delete", summary, _with_katib(_delete), "experiment")


def _add_submit_flags(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    add_package_flags(parser)
    add_submission_flags(parser)
    add = parser.add_argument
    add("--host", dest="kfp_host", metavar="URL", help="the Kubeflow Pipelines server")
    add("--experiment", dest="experiment_name", metavar="NAME", help="the Kubeflow experiment for the runs")
    add("--katib-name", metavar="NAME", help="the Experiment's name (default: the pipeline's, with a suffix)")
    add("--seed", type=int, metavar="N", help="make the search repeatable")
    add("--manifest", type=Path, metavar="FILE", help="also write the Experiment to this file")
    how = parser.add_mutually_exclusive_group()
    how.add_argument(
        "-n", "--dry-run", action="store_true", help="check and print the Experiment; send nothing"
    )
    how.add_argument("--wait", action="store_true", help="follow the experiment to its end")
    add_max_wait_flag(parser)


def _submit(pipeline: Pipeline, arguments: Namespace, console: Console) -> Outcome:
    from kale_ext.katib.client import Katib
    from kale_ext.katib.submit import ExperimentDraft
    from kale_ext.util.json_codec import encode

    out, errors = console
    check_max_wait(arguments)
    draft = ExperimentDraft(
        pipeline,
        parameters_of(arguments),
        name=arguments.katib_name,
        seed=arguments.seed,
        service_account=arguments.service_account,
    )
    manifest_file = _manifest_file_of(arguments)
    if arguments.dry_run:
        errors.notes(draft.notices)
        manifest = draft.preview(arguments.namespace)
        if arguments.manifest or not arguments.json:
            _write_manifest(manifest, manifest_file)
        return 0, {"manifest": manifest, "notices": draft.notices}
    katib = Katib(arguments.namespace, timeout=arguments.timeout)
    cluster = cluster_of(pipeline, arguments, console)
    document: dict[str, object] = {}
    try:
        done = draft.submit(
            katib,
            cluster,
            lambda target: compile_and_show(pipeline, arguments, console, target),
            arguments.version_name,
        )
        document = encode(done)
        name, namespace = done.experiment.name, done.experiment.namespace
        errors.notes([each for each in done.pipeline.notices if each not in cluster.notices()])
        errors.notes(done.notices)
        show_submission(out, done.pipeline)
        out.line("Created the Katib experiment ", (name, "bold"), f" in the namespace '{namespace}'")
        out.line(f"  kale-ext katib show {name} --namespace {namespace}")
        if arguments.manifest:
            _write_manifest(done.manifest, manifest_file)
        if not arguments.wait:
            return 0, document
        sweep = _follow(katib, name, arguments, errors)
    except ClusterError as error:
        return 1, document | _show_refusal(console, error)
    return int(sweep.status != "succeeded"), document | {"sweep": show_sweep(out, sweep, None)}


def submit_by_setting(pipeline: Pipeline, arguments: Namespace, console: Console) -> Outcome:
    """Handle `kale-ext submit` for a notebook that has `katib_run` on."""
    if arguments.cron or arguments.every or arguments.run_name:
        raise UsageError(
            "The notebook has 'katib_run' on, and an experiment takes no schedule or run name. "
            "Add --no-katib for plain runs."
        )
    console.errors.notes(
        ["The notebook has 'katib_run' on, so this starts a Katib experiment. --no-katib starts one run."]
    )
    katib_flags = dict.fromkeys(("namespace", "katib_name", "seed", "manifest", "dry_run"))
    return _submit(pipeline, Namespace(**vars(arguments), **katib_flags), console)


def _manifest_file_of(arguments: Namespace) -> OutputFile | None:
    """The file that `--manifest` names. Raises UsageError if it must not be written."""
    from kale_ext.katib.experiment import NOTEBOOK_ANNOTATION
    from kale_ext.output_file import FileKind, OutputFile, starts_with

    if not arguments.manifest:
        return None
    is_ours = starts_with(rf"apiVersion: \S+\s+kind: Experiment\s.*\s{NOTEBOOK_ANNOTATION}:".encode())
    kind = FileKind("an Experiment that kale-ext wrote", is_ours)
    file = OutputFile(arguments.manifest, kind, arguments.force)
    file.check()
    return file


def _write_manifest(manifest: dict[str, Any], file: OutputFile | None) -> None:
    """Write an Experiment as YAML, to a file or else to standard output."""
    try:
        import yaml
    except ImportError:
        raise UsageError("A manifest needs the PyYAML package, which the 'katib' extra brings.") from None

    class Dumper(yaml.SafeDumper):
        def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
            return super().represent_scalar(tag, value, "|" if "\n" in value else style)

    text = yaml.dump(manifest, Dumper=Dumper, sort_keys=False)
    if file:
        file.write(text.encode())
    else:
        sys.stdout.write(text)


def _with_katib(handler: _KatibHandler) -> Handler:
    """A handler that connects to Katib for `handler`, for the subcommands that take no notebook."""

    def connect_and_handle(arguments: Namespace, console: Console) -> Outcome:
        from kale_ext.katib.client import Katib

        csv = csv_file_of(arguments) if "csv" in arguments else None
        arguments = Namespace(**vars(arguments) | {"csv": csv})
        try:
            return handler(Katib(arguments.namespace, timeout=arguments.timeout), arguments, console)
        except ClusterError as error:
            return 1, _show_refusal(console, error)

    return connect_and_handle


def _list(katib: Katib, arguments: Namespace, console: Console) -> Outcome:
    experiments = katib.experiments()
    rows = [("experiment", "started", "status", "trials", "notebook")]
    for each in experiments:
        trials = f"{each.trials}/{each.max_trials}" if each.max_trials else str(each.trials)
        rows.append((each.name, local_time(each.created), each.status, trials, each.notebook))
    if experiments:
        show_table(console.out, rows)
    else:
        console.out.line(f"The namespace '{katib.api.namespace}' has no experiments.")
    return 0, {"experiments": experiments}


def _show(katib: Katib, arguments: Namespace, console: Console) -> Outcome:
    check_max_wait(arguments)
    name = arguments.experiment
    sweep = _follow(katib, name, arguments, console.errors) if arguments.wait else katib.sweep(name)
    return int(arguments.wait and sweep.status != "succeeded"), show_sweep(console.out, sweep, arguments.csv)


def _series(katib: Katib, arguments: Namespace, console: Console) -> Outcome:
    table = katib.all_points(arguments.trial) if arguments.points else katib.series(arguments.trial)
    show_sweep_table(console.out, table, arguments.csv)
    return 0, table


def _stop(katib: Katib, arguments: Namespace, console: Console) -> Outcome:
    name = arguments.experiment
    stopped = katib.stop(name)
    state = "ends with its running trials" if stopped else "had ended already"
    console.out.line(f"Experiment {name} {state}.")
    return 0, {"experiment": name, "stopped": stopped}


def _delete(katib: Katib, arguments: Namespace, console: Console) -> Outcome:
    name = arguments.experiment
    katib.delete(name)
    console.out.line(f"Experiment {name} is deleted.")
    return 0, {"experiment": name, "deleted": True}


def _follow(katib: Katib, name: str, arguments: Namespace, errors: Terminal) -> SweepRecord:
    """Wait for an experiment, showing each trial that ends."""
    with SweepProgress(errors, katib.sweep(name)) as progress:
        return katib.wait(name, arguments.max_wait, progress.update)


def _show_refusal(console: Console, error: ClusterError) -> dict[str, object]:
    """Show an error, and return its JSON fields. By the HTTP status, a script can tell refusals apart."""
    show_cluster_error(console, error)
    return {"error": str(error), "status": error.status}
