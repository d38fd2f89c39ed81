"""The commands that compile for Kubeflow Pipelines, or talk to it."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Final

from kale_ext.cli.assignments import parameters_of
from kale_ext.cli.commands.cluster_common import (
    add_max_wait_flag,
    add_package_flags,
    add_request_flags,
    add_store_flag,
    add_submission_flags,
    check_max_wait,
    cluster_of,
    compile_and_show,
    schedule_text,
    show_cluster_error,
    show_submission,
)
from kale_ext.cli.commands.common import (
    Outcome,
    add_limit_flag,
    add_notebook_argument,
    set_handler,
    with_pipeline,
)
from kale_ext.cli.tables import local_time, show_table, value_text
from kale_ext.cli.terminal import STATUS_STYLES, Console, Terminal, short_path
from kale_ext.model.errors import ClusterError, UsageError

if TYPE_CHECKING:
    from kale_ext.api.pipeline import Pipeline
    from kale_ext.kubeflow.client.client import Cluster
    from kale_ext.kubeflow.client.models import ClusterRun, Schedule

_SCHEDULE_CHANGES: Final = ("enable", "disable", "delete")


def define_compile(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    summary = "the oldest Kubeflow Pipelines to compile for (default: 2.4)"
    parser.add_argument("--kfp-version", metavar="VERSION", help=summary)
    set_handler(parser, with_pipeline(_compile))
    add_package_flags(parser)


def _compile(pipeline: Pipeline, arguments: Namespace, console: Console) -> Outcome:
    compiled = compile_and_show(pipeline, arguments, console, None)
    console.out.line(f"Package: {short_path(compiled['pipeline_package_path'])}")
    console.out.line(f"Script:  {short_path(compiled['script_path'])}")
    reasons = "".join(f", for {name}" for name in compiled["needs_kfp_for"])
    console.out.line(f"Needs:   Kubeflow Pipelines {compiled['needs_kfp']} or later{reasons}")
    return 0, compiled


def define_submit(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, with_pipeline(_submit))
    add_package_flags(parser)
    add_submission_flags(parser)
    add = parser.add_argument
    add("--no-katib", action="store_true", help="start one run, even if katib_run is set")
    add("--run-name", metavar="NAME", help="the name of the run or schedule")
    add("--max-concurrency", type=int, default=1, metavar="N", help="the most runs of a schedule at a time")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--upload-only", action="store_true", help="upload, and start no run")
    how.add_argument("--cron", metavar="EXPRESSION", help="run on a schedule, as in '0 3 * * *'")
    how.add_argument("--every", metavar="INTERVAL", help="run on a schedule, as in 30m, 6h or 1d")
    how.add_argument("--wait", action="store_true", help="follow the run to its end")
    add_max_wait_flag(parser)
    _add_experiment_flag(parser)
    _add_server_flags(parser)


def _submit(pipeline: Pipeline, arguments: Namespace, console: Console) -> Outcome:
    if not (arguments.upload_only or arguments.no_katib) and pipeline.settings.katib_run:
        from kale_ext.cli.commands.katib import submit_by_setting

        return submit_by_setting(pipeline, arguments, console)
    return _submit_to_kubeflow(pipeline, arguments, console)


def _submit_to_kubeflow(pipeline: Pipeline, arguments: Namespace, console: Console) -> Outcome:
    from kale_ext.kubeflow.submit import submit
    from kale_ext.util.json_codec import encode

    check_max_wait(arguments)
    pipeline.validate()
    parameters = parameters_of(arguments)
    cluster = cluster_of(pipeline, arguments, console)
    done = submit(
        cluster,
        pipeline.plan,
        lambda target: compile_and_show(pipeline, arguments, console, target),
        parameters,
        run=not arguments.upload_only,
        cron=arguments.cron,
        every=arguments.every,
        max_concurrency=arguments.max_concurrency,
        run_name=arguments.run_name,
        version_name=arguments.version_name,
        service_account=arguments.service_account,
    )
    console.errors.notes([each for each in done.notices if each not in cluster.notices()])
    show_submission(console.out, done)
    if not (arguments.wait and done.run):
        return 0, done
    try:
        run = _follow(cluster, done.run.id, arguments, console.errors)
    except ClusterError as error:  # A script still needs the id of the run that it started.
        show_cluster_error(console, error)
        return 1, encode(done) | {"error": str(error)}
    _show_run(console.out, run, pipeline)
    return int(run.status != "SUCCEEDED"), replace(done, run=run)


def define_status(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, with_pipeline(_status))
    parser.add_argument("run", nargs="?", metavar="RUN", help="a run's id")
    add_limit_flag(parser)
    parser.add_argument("--wait", action="store_true", help="follow the run to its end")
    add_max_wait_flag(parser)
    add_store_flag(parser)
    _add_experiment_flag(parser)
    _add_server_flags(parser)


def _status(pipeline: Pipeline, arguments: Namespace, console: Console) -> Outcome:
    check_max_wait(arguments)
    if arguments.run is None and arguments.wait:
        raise UsageError("Give the id of the run to wait for.")
    cluster = cluster_of(pipeline, arguments, console)
    if arguments.run is None:
        runs = cluster.runs(arguments.limit)
        _show_cluster_runs(console.out, runs, cluster.experiment_name)
        return 0, {"runs": runs}
    if arguments.wait:
        run = _follow(cluster, arguments.run, arguments, console.errors)
    else:
        run = cluster.run(arguments.run)
    _show_run(console.out, run, pipeline)
    return int(run.status != "SUCCEEDED" and (run.finished or arguments.wait)), run


def define_cancel(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, with_pipeline(_cancel))
    parser.add_argument("run", metavar="RUN", help="the run's id")
    _add_server_flags(parser)


def _cancel(pipeline: Pipeline, arguments: Namespace, console: Console) -> Outcome:
    cancelled = cluster_of(pipeline, arguments, console).cancel(arguments.run)
    console.out.line(f"Run {arguments.run} {'is being stopped' if cancelled else 'had ended already'}.")
    return 0, {"id": arguments.run, "cancelled": cancelled}


def define_schedules(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, with_pipeline(_schedules))
    one_change = parser.add_mutually_exclusive_group()
    for change in _SCHEDULE_CHANGES:
        one_change.add_argument(f"--{change}", metavar="ID", help=f"{change} this schedule")
    _add_experiment_flag(parser)
    _add_server_flags(parser)


def _schedules(pipeline: Pipeline, arguments: Namespace, console: Console) -> Outcome:
    cluster = cluster_of(pipeline, arguments, console)
    for change in _SCHEDULE_CHANGES:
        if (schedule_id := getattr(arguments, change)) is not None:
            cluster.change_schedule(schedule_id, change)
            console.out.line(f"Schedule {schedule_id} is {change}d.")
            return 0, {"id": schedule_id, "change": change}
    schedules = cluster.schedules()
    _show_schedules(console.out, schedules, cluster.experiment_name)
    return 0, {"schedules": schedules}


def define_experiments(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, with_pipeline(_experiments))
    _add_server_flags(parser)


def _experiments(pipeline: Pipeline, arguments: Namespace, console: Console) -> Outcome:
    experiments = cluster_of(pipeline, arguments, console).experiments()
    show_table(console.out, [("experiment", "name"), *((each.id, each.name) for each in experiments)])
    return 0, {"experiments": experiments}


def _add_experiment_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--experiment",
        dest="experiment_name",
        metavar="NAME",
        help="the Kubeflow experiment; submit creates it if needed",
    )


def _add_server_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--host", dest="kfp_host", metavar="URL", help="the Kubeflow Pipelines server")
    add_request_flags(parser)


def _follow(cluster: Cluster, run_id: str, arguments: Namespace, errors: Terminal) -> ClusterRun:
    """Wait for a run, showing each status. If it goes on afterwards, say how to stop it."""
    run = None
    try:
        run = cluster.wait(run_id, arguments.max_wait, lambda seen: errors.line((seen.status, "dim")))
    finally:
        if not (run and run.finished):
            errors.line(f"No longer waiting. To stop the run: kale-ext cancel {arguments.notebook} {run_id}")
    return run


def _show_run(out: Terminal, run: ClusterRun, pipeline: Pipeline) -> None:
    from kale_ext.model.metric_labels import labelled_metrics, metric_labels

    after = "" if run.seconds is None else f" after {run.seconds:.0f} s"
    out.line((run.name, "bold"), "  ", (run.status, _style(run)), after)
    out.line(f"  {run.link}")
    if run.error:
        out.line(("  error: ", "red"), run.error)
    metrics = labelled_metrics(run.metrics, run.metric_flags, metric_labels(pipeline.plan.metrics))
    for title, values in {"Parameters": run.parameters, "Metrics": metrics}.items():
        if values:
            out.line((title, "bold"))
        for name, value in values.items():
            out.line(f"  {name:<{max(map(len, values))}}  {value_text(value)}")
    if run.metrics_problem:
        out.line(("Metrics are in the dashboard. ", "bold"), run.metrics_problem)


def _show_cluster_runs(out: Terminal, runs: Sequence[ClusterRun], experiment: str) -> None:
    if not runs:
        out.line(f"The experiment '{experiment}' has no runs.")
        return
    rows = [("run", "started", "status", "name")]
    for run in runs:
        started = local_time(run.created) if run.created else "-"
        rows.append((run.id, started, run.status, run.name))
    show_table(out, rows, [_style(run) for run in runs])


def _show_schedules(out: Terminal, schedules: Sequence[Schedule], experiment: str) -> None:
    if not schedules:
        out.line(f"The experiment '{experiment}' has no schedules.")
        return
    rows = [
        (each.id, schedule_text(each), "enabled" if each.enabled else "disabled", each.name)
        for each in schedules
    ]
    show_table(out, [("schedule", "when", "state", "name"), *rows])


def _style(run: ClusterRun) -> str:
    return STATUS_STYLES.get(run.status.lower().replace("canceled", "cancelled"), "")
