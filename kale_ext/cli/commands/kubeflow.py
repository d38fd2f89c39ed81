"""The commands that compile for Kubeflow or talk to it. Each gives its exit status and its JSON document."""

import logging
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kale_ext.api.pipeline import Pipeline
from kale_ext.cli.assignments import assignments
from kale_ext.cli.commands.cluster_common import overrides_of
from kale_ext.cli.commands.kubeflow_output import (
    show_cluster_runs,
    show_contents,
    show_run,
    show_schedules,
    show_submission,
)
from kale_ext.cli.commands.runs import show_table
from kale_ext.cli.terminal import Terminal, short_path
from kale_ext.kubeflow.client.client import Cluster
from kale_ext.kubeflow.client.models import ClusterRun
from kale_ext.kubeflow.submit import submit
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.errors import ClusterError, UsageError
from kale_ext.util.json_codec import decode, encode

Outcome = tuple[int, object]


def cluster_of(pipeline: Pipeline, arguments: Namespace) -> Cluster:
    if arguments.debug:
        (requests := logging.getLogger("kale_ext.kubeflow.client")).setLevel(logging.DEBUG)
        requests.handlers = [logging.StreamHandler(sys.stderr)]
    store = getattr(arguments, "store", None)
    cluster = pipeline.cluster(arguments.kfp_host, timeout=arguments.timeout, store=store)
    for notice in cluster.notices():
        Terminal(sys.stderr).line(("note: ", "yellow"), notice)
    return cluster


def compile_and_tell(pipeline: Pipeline, arguments: Namespace) -> dict[str, Any]:
    compiled = pipeline.compile(getattr(arguments, "output_dir", None))
    diagnostics = [decode(Diagnostic, found) for found in compiled["diagnostics"]]
    show_contents(Terminal(sys.stderr), pipeline, compiled["files"], diagnostics)
    return compiled


def _compile(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    compiled = compile_and_tell(pipeline, arguments)
    out.line(f"Package: {short_path(compiled['pipeline_package_path'])}")
    out.line(f"Script:  {short_path(compiled['script_path'])}")
    return 0, compiled


def _submit(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    check_waiting(arguments)
    pipeline.validate()
    parameters, cluster = assignments(arguments.parameter, "-p", "alpha=0.1"), cluster_of(pipeline, arguments)
    done = submit(
        cluster,
        pipeline.plan,
        lambda: compile_and_tell(pipeline, arguments),
        parameters,
        run=not arguments.upload_only,
        cron=arguments.cron,
        every=arguments.every,
        max_concurrency=arguments.max_concurrency,
        run_name=arguments.run_name,
        version_name=arguments.version_name,
        service_account=arguments.service_account,
    )
    show_submission(out, done)
    if not (arguments.wait and done.run):
        return 0, done
    try:
        run = _follow(cluster, done.run.id, arguments)
    except ClusterError as error:  # A script still needs the id of the run that it started.
        Terminal(sys.stderr).line(f"kale-ext: {error}")
        return 1, encode(done) | {"error": str(error)}
    show_run(out, run)
    return int(run.status != "SUCCEEDED"), replace(done, run=run)


def check_waiting(arguments: Namespace) -> None:
    if arguments.max_wait is not None and not (arguments.wait and arguments.max_wait >= 0):
        raise UsageError("--max-wait goes with --wait, and takes a number of seconds.")


def _follow(cluster: Cluster, run_id: str, arguments: Namespace) -> ClusterRun:
    errors, run = Terminal(sys.stderr), None
    try:
        run = cluster.wait(run_id, arguments.max_wait, lambda seen: errors.line((seen.status, "dim")))
    finally:
        if not (run and run.finished):
            errors.line(f"No longer waiting. To stop the run: kale-ext cancel {arguments.notebook} {run_id}")
    return run


def _status(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    check_waiting(arguments)
    if arguments.run is None and arguments.wait:
        raise UsageError("Give the id of the run to wait for.")
    cluster = cluster_of(pipeline, arguments)
    if arguments.run is None:
        show_cluster_runs(out, runs := cluster.runs(arguments.limit), cluster.experiment_name)
        return 0, {"runs": runs}
    run = _follow(cluster, arguments.run, arguments) if arguments.wait else cluster.run(arguments.run)
    show_run(out, run)
    return int(run.status != "SUCCEEDED" and (run.finished or arguments.wait)), run


def _cancel(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    cancelled = cluster_of(pipeline, arguments).cancel(arguments.run)
    out.line(f"Run {arguments.run} {'is being stopped' if cancelled else 'had ended already'}.")
    return 0, {"id": arguments.run, "cancelled": cancelled}


def _schedules(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    cluster = cluster_of(pipeline, arguments)
    for change in ("enable", "disable", "delete"):
        if (schedule_id := getattr(arguments, change)) is not None:
            cluster.change_schedule(schedule_id, change)
            out.line(f"Schedule {schedule_id} is {change}d.")
            return 0, {"id": schedule_id, "change": change}
    show_schedules(out, schedules := cluster.schedules(), cluster.experiment_name)
    return 0, {"schedules": schedules}


def _experiments(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    found = cluster_of(pipeline, arguments).experiments()
    show_table(out, [("experiment", "name"), *((each.id, each.name) for each in found)], [""] * len(found))
    return 0, {"experiments": found}


def _with_kale_names(pipeline: Pipeline, arguments: Namespace) -> Pipeline:
    """Where neither a flag nor the notebook gives one."""
    stored, overrides = pipeline.written["metadata"].get("kubeflow_notebook"), overrides_of(arguments)
    if not (arguments.pipeline_name or (isinstance(stored, dict) and stored.get("pipeline_name"))):
        overrides["pipeline_name"] = "kale-pipeline"
    overrides["experiment_name"] = pipeline.settings.experiment_name or "Kale-Pipeline-Experiment"
    return Pipeline.open(pipeline.path, overrides=overrides)


def _as_kale(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    """Scripts read the lines that Kale prints, so these are the same."""
    pipeline = _with_kale_names(pipeline, arguments)
    compiled = compile_and_tell(pipeline, arguments)
    out.line(f"dsl_script_path: {compiled['script_path']}")
    if not (arguments.upload_pipeline or arguments.run_pipeline):
        return 0, compiled
    cluster = cluster_of(pipeline, arguments)
    done = submit(cluster, pipeline.plan, lambda: compiled, {}, run=arguments.run_pipeline)
    out.line(f"Pipeline details: {done.upload.link}")
    out.line(f"pipeline_id: {done.upload.pipeline_id}, version_id: {done.upload.version_id}")
    if done.run:
        out.line(f"Run details: {done.run.link}")
        out.line("Pipeline submitted!")
    return 0, done


COMMANDS: dict[str, Callable[[Pipeline, Namespace, Terminal], Outcome]] = {
    "compile": _compile,
    "submit": _submit,
    "status": _status,
    "cancel": _cancel,
    "schedules": _schedules,
    "experiments": _experiments,
    "kale": _as_kale,
}
