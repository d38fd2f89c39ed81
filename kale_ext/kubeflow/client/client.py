"""The Kubeflow Pipelines server that a notebook's settings lead to, and what is on it."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from kale_ext.kubeflow.client.credentials import auth_type
from kale_ext.kubeflow.client.endpoint import NoServerError, Server, find_server
from kale_ext.kubeflow.client.metrics import with_metrics
from kale_ext.kubeflow.client.models import ClusterRun, Experiment, Schedule, ServerState
from kale_ext.kubeflow.client.pipelines import Pipelines
from kale_ext.kubeflow.client.recurring_runs import Change, Schedules
from kale_ext.kubeflow.client.runs import Runs
from kale_ext.kubeflow.client.session import DEFAULT_SECONDS, Session
from kale_ext.kubeflow.features import PackageSpec
from kale_ext.kubeflow.names import pipeline_name
from kale_ext.kubeflow.pipeline_store import root_from_here
from kale_ext.kubeflow.versions import KfpVersion
from kale_ext.model.errors import KaleError, UsageError
from kale_ext.notebook.settings import Settings


class Cluster:
    """A client for one Kubeflow Pipelines server. It connects when it is first asked something."""

    def __init__(
        self,
        settings: Settings,
        host: str | None = None,
        *,
        timeout: float | None = None,
        store: str | None = None,
        root: Path | None = None,
    ) -> None:
        """`host` is the user's own choice, so it gets their credentials. `timeout` is for each request.

        `store` is the pipeline root as this machine reaches it. No file outside `root` is read.
        """
        if timeout is not None and not 0 < timeout <= 86400:
            raise UsageError("A request's timeout must be more than 0 seconds, and at most a day.")
        self.settings = settings
        self.root = root
        self._host = host
        self._timeout = timeout or DEFAULT_SECONDS
        self.store = store or os.environ.get("KALE_EXT_PIPELINE_STORE", "").strip()
        """The store that the user has named, if any. `submit` writes to no other."""

    @cached_property
    def server(self) -> Server:
        return find_server(self._host, self.settings.kfp_host)

    @cached_property
    def session(self) -> Session:
        return Session(self.server, self._timeout)

    @property
    def experiment_name(self) -> str:
        """The experiment that the notebook's runs go to. The two environment variables are the SDK's."""
        return (
            os.environ.get("KF_PIPELINES_OVERRIDE_EXPERIMENT_NAME")
            or self.settings.experiment_name
            or os.environ.get("KF_PIPELINES_DEFAULT_EXPERIMENT_NAME")
            or "Default"
        )

    def version(self) -> KfpVersion | None:
        """The server's version, or None if it does not say. Such a server may have any version."""
        return self.session.version

    def check_version(self, pipeline_id: str, version_id: str) -> PackageSpec:
        """An uploaded version's package. Raises UsageError if the server may lack what that uses."""
        return Pipelines(self.session).check_version(_checked_id(pipeline_id), _checked_id(version_id))

    def notices(self) -> list[str]:
        """What the user should know before a request, such as that it will carry no credentials."""
        if self.server.trusted or auth_type(self.server) == "none":
            return []
        return [f"Your credentials are not sent to {self.server.host}, as only the notebook names it."]

    def state(self) -> ServerState:
        """Which server would be used, and whether it answers. A problem is returned, not raised."""
        host = problem = None
        source = namespace = ""
        notices = []
        try:
            notices = self.notices()
            host, source = self.server.host, self.server.source
            namespace = self.session.namespace
        except NoServerError:
            pass
        except KaleError as error:
            problem = str(error)
        return ServerState(host, source, namespace, self.experiment_name, problem, notices)

    def experiments(self) -> list[Experiment]:
        """The experiments that are not archived."""
        return Pipelines(self.session).experiments()

    def experiment(self, name: str | None = None) -> Experiment | None:
        """The experiment of this name, by default the notebook's, or None if there is none."""
        return Pipelines(self.session).experiment(name or self.experiment_name)

    def create_experiment(self, name: str | None = None) -> Experiment:
        """Create an experiment, by default the notebook's, or return the one that has this name already."""
        return Pipelines(self.session).ensure_experiment(name or self.experiment_name)

    def runs(self, limit: int = 20) -> list[ClusterRun]:
        """The runs of the notebook's experiment, newest first and without their metrics."""
        if limit < 1:
            raise UsageError("The limit must be at least 1.")
        experiment = self.experiment()
        return Runs(self.session).latest(experiment.id, limit) if experiment else []

    def run(self, run_id: str) -> ClusterRun:
        """A run as it stands, with its metrics if it has succeeded."""
        return self._with_metrics(Runs(self.session).get(_checked_id(run_id)))

    def wait(
        self, run_id: str, seconds: float | None = None, on_change: Callable[[ClusterRun], None] | None = None
    ) -> ClusterRun:
        """Return a run at its end, or after `seconds`. `on_change` is called with each new status."""
        return self._with_metrics(Runs(self.session).wait(_checked_id(run_id), seconds, on_change))

    def cancel(self, run_id: str) -> bool:
        """Ask the server to stop a run. Returns False if the run had ended already."""
        return Runs(self.session).cancel(_checked_id(run_id))

    def schedules(self) -> list[Schedule]:
        """The schedules of the notebook's experiment, newest first."""
        experiment = self.experiment()
        return Schedules(self.session).of_experiment(experiment.id) if experiment else []

    def change_schedule(self, schedule_id: str, change: Change) -> None:
        """Enable, disable or delete a schedule."""
        Schedules(self.session).change(_checked_id(schedule_id), change)

    def _with_metrics(self, run: ClusterRun) -> ClusterRun:
        if run.status != "SUCCEEDED":
            return run
        store = root_from_here(self.store, run.pipeline_root or self.settings.pipeline_root, self.settings)
        return with_metrics(run, store, pipeline_name(self.settings.pipeline_name), self.root)


def _checked_id(identifier: str) -> str:
    """Return the id, or raise UsageError. In a URL's path, an empty id or `..` would name something else."""
    if not identifier.replace("-", "").replace("_", "").isalnum():
        raise UsageError(f"'{identifier}' is not the id of a run, a schedule or a pipeline.")
    return identifier
