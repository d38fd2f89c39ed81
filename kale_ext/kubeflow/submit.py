"""From a notebook to a pipeline on a server, and to a run or a schedule of it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

from kale_ext.analysis.parameters import check_overrides, literal
from kale_ext.kubeflow.client.arguments import arguments_for
from kale_ext.kubeflow.client.client import Cluster
from kale_ext.kubeflow.client.models import Submission, Upload
from kale_ext.kubeflow.client.pipelines import Catalog, fresh_name
from kale_ext.kubeflow.client.recurring_runs import Schedules, trigger_of
from kale_ext.kubeflow.client.runs import Runs, RunSubmission
from kale_ext.kubeflow.names import pipeline_name
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.errors import ClusterError, UsageError
from kale_ext.model.plan import Plan
from kale_ext.util.json_codec import decode


class SubmitOptions(TypedDict, total=False):
    run: bool
    """False only uploads."""
    cron: str | None
    every: str | int | None
    max_concurrency: int
    run_name: str | None
    version_name: str | None
    service_account: str | None


def submit(
    cluster: Cluster,
    plan: Plan,
    compile_package: Callable[[], Mapping[str, Any]],
    parameters: Mapping[str, Any],
    **options: Unpack[SubmitOptions],
) -> Submission:
    """All that can be checked here is checked before anything is compiled or sent."""
    for name in options.keys() - SubmitOptions.__annotations__.keys():
        raise TypeError(f"A submission has no option '{name}'.")
    trigger = trigger_of(options.get("cron"), options.get("every"), options.get("max_concurrency", 1))
    runs = options.get("run", True)
    if not runs and (trigger or parameters):
        raise UsageError("An upload alone starts no run, so it takes neither parameters nor a schedule.")
    values = check_overrides(plan, parameters)
    arguments = arguments_for(plan, values, {name: literal(value) for name, value in values.items()})
    host, notices = cluster.server.host, cluster.notices()
    compiled = compile_package()
    done = Submission(
        host,
        compiled["pipeline_package_path"],
        compiled["script_path"],
        list(compiled["files"]),
        [decode(Diagnostic, found) for found in compiled["diagnostics"]],
        notices,
        upload(cluster, Path(compiled["pipeline_package_path"]), options.get("version_name")),
    )
    if not runs:
        return done
    try:
        experiment = cluster.create_experiment()
        order = replace(
            order_for(cluster, experiment.id, done.upload.pipeline_id, done.upload.version_id),
            arguments=arguments,
            service_account=options.get("service_account"),
        )
        order = replace(order, name=options.get("run_name") or order.name)
        if trigger:
            return replace(
                done, experiment=experiment, schedule=Schedules(cluster.session).create(order, trigger)
            )
        return replace(done, experiment=experiment, run=Runs(cluster.session).start(order))
    except ClusterError as error:
        uploaded = f"The version '{done.upload.version_name}' was uploaded."
        raise ClusterError(f"{error} {uploaded}", error.status) from None


def upload(cluster: Cluster, package: Path, version_name: str | None = None) -> Upload:
    name, description = pipeline_name(cluster.settings.pipeline_name), cluster.settings.pipeline_description
    return Catalog(cluster.session).upload(package, name, description, version_name)


def order_for(cluster: Cluster, experiment_id: str, pipeline_id: str, version_id: str) -> RunSubmission:
    """With the package's own parameter values."""
    name, root = fresh_name(pipeline_name(cluster.settings.pipeline_name)), cluster.settings.pipeline_root
    return RunSubmission(name, experiment_id, pipeline_id, version_id, pipeline_root=root or None)
