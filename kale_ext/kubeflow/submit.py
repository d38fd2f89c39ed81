"""From a notebook to a pipeline on a server, and to a run or a schedule of it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

from kale_ext.analysis.parameters import check_overrides
from kale_ext.kubeflow.client.arguments import run_arguments, without_secrets
from kale_ext.kubeflow.client.client import Cluster
from kale_ext.kubeflow.client.models import Submission, Upload
from kale_ext.kubeflow.client.pipelines import Pipelines, unique_name
from kale_ext.kubeflow.client.recurring_runs import Schedules, trigger_of
from kale_ext.kubeflow.client.runs import Runs, RunSubmission
from kale_ext.kubeflow.features import read_package
from kale_ext.kubeflow.fitting import check_fit
from kale_ext.kubeflow.names import pipeline_name
from kale_ext.kubeflow.pipeline_store import StoreUnusableError, store_for
from kale_ext.kubeflow.setting_checks import check_for_runs
from kale_ext.kubeflow.target import Target
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.errors import ClusterError, UsageError
from kale_ext.model.plan import Plan
from kale_ext.util.json_codec import decode


class SubmitOptions(TypedDict, total=False):
    """The keyword arguments of `submit`. `Pipeline.submit` describes them."""

    run: bool
    """Whether to start a run or a schedule. If not, the package is only uploaded."""
    cron: str | None
    every: str | int | None
    max_concurrency: int
    run_name: str | None
    version_name: str | None
    service_account: str | None


def submit(
    cluster: Cluster,
    plan: Plan,
    compile_package: Callable[[Target], Mapping[str, Any]],
    parameters: Mapping[str, Any],
    **options: Unpack[SubmitOptions],
) -> Submission:
    """Compile, upload, and start a run or a schedule.

    `compile_package` takes the server and store to compile for. All is checked before any upload.
    """
    if unknown := [name for name in options if name not in SubmitOptions.__annotations__]:
        raise TypeError(f"A submission has no option '{unknown[0]}'.")
    trigger = trigger_of(options.get("cron"), options.get("every"), options.get("max_concurrency", 1))
    upload_only = not options.get("run", True)
    if upload_only and (trigger or parameters):
        raise UsageError("An upload alone starts no run, so it takes neither parameters nor a schedule.")
    arguments = run_arguments(plan, check_overrides(plan, parameters))
    check_for_runs(cluster.settings.pipeline_root, "" if upload_only else cluster.experiment_name)
    host = cluster.server.host
    notices = cluster.notices()
    compiled = _compiled_and_stored(cluster, compile_package, arguments, notices)
    submission = Submission(
        host,
        compiled["pipeline_package_path"],
        compiled["script_path"],
        list(compiled["files"]),
        [decode(Diagnostic, found) for found in compiled["diagnostics"]],
        notices,
        upload(cluster, Path(compiled["pipeline_package_path"]), options.get("version_name")),
    )
    if upload_only:
        return submission
    with mentioning_upload(submission.upload, arguments):
        experiment = cluster.create_experiment()
        default = run_submission_for(
            cluster, experiment.id, submission.upload.pipeline_id, submission.upload.version_id
        )
        run = replace(
            default,
            name=options.get("run_name") or default.name,
            arguments=arguments,
            service_account=options.get("service_account"),
        )
        if trigger:
            schedule = Schedules(cluster.session).create(run, trigger)
            return replace(submission, experiment=experiment, schedule=schedule)
        return replace(submission, experiment=experiment, run=Runs(cluster.session).start(run))


def _compiled_and_stored(
    cluster: Cluster,
    compile_package: Callable[[Target], Mapping[str, Any]],
    arguments: Mapping[str, Any],
    notices: list[str],
) -> Mapping[str, Any]:
    """Compile a package that the server can run, and put what it needs in the user's store.

    Without a store that works, the package stands alone, and `notices` gets the reason.
    """
    session = cluster.session
    target = Target(session.oldest_version(), is_known=bool(session.version))

    def checked(target: Target, why_not_stored: str) -> Mapping[str, Any]:
        compiled = compile_package(target)
        if (confidential := compiled["confidential_files"]) and not cluster.server.trusted:
            raise UsageError(
                f"The package has the confidential file {confidential[0]} in it, and only the notebook names "
                f"{cluster.server.host}. If that server may have the file, name it yourself: --host or "
                "KF_PIPELINES_ENDPOINT."
            )
        spec = read_package(Path(compiled["pipeline_package_path"]).read_bytes())
        session.check(spec)
        notices.extend(check_fit(spec, arguments, target, why_not_stored))
        return compiled

    if not cluster.store:
        is_named = cluster.settings.pipeline_root
        return checked(
            target, "Nothing is put in a pipeline root that only the notebook names." if is_named else ""
        )
    try:
        store = store_for(cluster.store, cluster.settings)
        store.check()
        compiled = checked(replace(target, store=store.for_pods), "")
        store.put(compiled["stored_objects"])
        return compiled
    except StoreUnusableError as error:
        notices.append(f"The package holds the worker, code and files itself, as {error}.")
    return checked(target, notices[-1])


@contextmanager
def mentioning_upload(uploaded: Upload, arguments: Mapping[str, Any]) -> Iterator[None]:
    """Add to any ClusterError in the block that this version is on the server all the same.

    A server may repeat what it refuses, so the secret ones of the run's `arguments` are masked.
    """
    try:
        yield
    except ClusterError as error:
        message = (
            f"{without_secrets(str(error), arguments)} The version '{uploaded.version_name}' was uploaded."
        )
        raise ClusterError(message, error.status) from None


def upload(cluster: Cluster, package: Path, version_name: str | None = None) -> Upload:
    """Upload a package under the name and description in the notebook's settings."""
    settings = cluster.settings
    name = pipeline_name(settings.pipeline_name)
    return Pipelines(cluster.session).upload(package, name, settings.pipeline_description, version_name)


def run_submission_for(
    cluster: Cluster, experiment_id: str, pipeline_id: str, version_id: str
) -> RunSubmission:
    """A request to run an uploaded version, under a new name and with the package's own parameter values."""
    name = unique_name(pipeline_name(cluster.settings.pipeline_name))
    root = cluster.settings.pipeline_root or None
    return RunSubmission(name, experiment_id, pipeline_id, version_id, pipeline_root=root)
