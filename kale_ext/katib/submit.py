"""From a notebook to an Experiment in Katib, whose trials run the uploaded pipeline."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from kale_ext.katib.client import Katib
from kale_ext.katib.experiment import manifest_of
from kale_ext.katib.models import KatibExperiment, KatibSubmission
from kale_ext.katib.spec import SearchReader, run_arguments
from kale_ext.katib.to_sweep import summary_of
from kale_ext.katib.trial_job import Placement, placement_of
from kale_ext.katib.validation import LONGEST_NAME, name_problems
from kale_ext.kubeflow.client.client import Cluster
from kale_ext.kubeflow.client.endpoint import SYSTEM_NAMESPACE, configured_namespace
from kale_ext.kubeflow.client.runs import RunSubmission
from kale_ext.kubeflow.names import pipeline_name
from kale_ext.kubeflow.submit import order_for, submit
from kale_ext.model.errors import ClusterError, UsageError
from kale_ext.runs.planned_notebook import PlannedNotebook

_NOT_UPLOADED = RunSubmission("", "EXPERIMENT_ID", "PIPELINE_ID", "VERSION_ID")
_INJECTION = "katib.kubeflow.org/metrics-collector-injection"


class Draft:
    """An Experiment that has passed every check that needs no server."""

    def __init__(
        self,
        pipeline: PlannedNotebook,
        parameters: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        seed: int | None = None,
        service_account: str | None = None,
    ) -> None:
        """`parameters` hold for all trials. `service_account` is that of the runs' pods."""
        pipeline.validate()
        self._pipeline, self._service_account, reader = pipeline, service_account, SearchReader(pipeline)
        self.name = _fresh_name(pipeline.settings.pipeline_name) if name is None else name
        self._search = reader.read(parameters or {}, seed)
        self.notices = reader.notices
        if problems := [*name_problems(self.name), *dict.fromkeys(reader.problems)]:
            listed = "".join(f"\n- {problem}." for problem in problems)
            raise UsageError(f"This sweep cannot go to Katib:{listed}")

    def preview(self, namespace: str | None = None) -> dict[str, Any]:
        """Asks no server, so words stand in for the ids that Kubeflow would give."""
        namespace = namespace or configured_namespace()
        run = replace(_NOT_UPLOADED, pipeline_root=self._pipeline.settings.pipeline_root or None)
        placement = placement_of(None, "" if namespace == SYSTEM_NAMESPACE else namespace)
        return self._manifest(namespace, run, placement)

    def submit(
        self,
        katib: Katib,
        cluster: Cluster,
        compile_package: Callable[[], Mapping[str, Any]],
        version_name: str | None = None,
    ) -> KatibSubmission:
        """Nothing is uploaded unless Kubernetes would take the Experiment."""
        placement = self._rehearse(katib, cluster)
        done = submit(cluster, self._pipeline.plan, compile_package, {}, run=False, version_name=version_name)
        try:
            done = replace(done, experiment=(experiment := cluster.create_experiment()))
            run = order_for(cluster, experiment.id, done.upload.pipeline_id, done.upload.version_id)
            made = katib.api.create(manifest := self._manifest(katib.api.namespace, run, placement))
        except ClusterError as error:
            uploaded = f"The version '{done.upload.version_name}' was uploaded."
            raise ClusterError(f"{error} {uploaded}", error.status) from None
        return KatibSubmission(summary_of(made), done, manifest, self.notices)

    def start(self, katib: Katib, cluster: Cluster, pipeline_id: str, version_id: str) -> KatibExperiment:
        """With a version of this notebook that is uploaded already."""
        placement = self._rehearse(katib, cluster)
        run = order_for(cluster, cluster.create_experiment().id, pipeline_id, version_id)
        return summary_of(katib.api.create(self._manifest(katib.api.namespace, run, placement)))

    def _rehearse(self, katib: Katib, cluster: Cluster) -> Placement:
        api = katib.api
        api.create(self.preview(api.namespace), dry_run=True)
        if (labels := api.namespace_labels()) is not None and labels.get(_INJECTION) != "enabled":
            raise UsageError(
                f"Katib collects no metrics in the namespace '{api.namespace}'. "
                f"It needs the label {_INJECTION}=enabled."
            )
        if (theirs := cluster.session.namespace) not in ("", api.namespace):
            self.notices.append(
                f"The trials run in '{api.namespace}', so their account needs rights in '{theirs}' too, "
                "where Kubeflow runs the pipeline."
            )
        placement = placement_of(cluster.server, theirs)
        if not theirs and api.namespace != SYSTEM_NAMESPACE:
            self.notices.append(
                f"Kubeflow serves one user, and usually runs pipelines in '{SYSTEM_NAMESPACE}'. The trials "
                f"need its pods and the account '{placement.service_account}' to be in '{api.namespace}'."
            )
        return placement

    def _manifest(self, namespace: str, run: RunSubmission, placement: Placement) -> dict[str, Any]:
        arguments = run_arguments(self._pipeline.plan, self._search.fixed)
        run = replace(run, arguments=arguments, service_account=self._service_account)
        return manifest_of(self.name, namespace, self._pipeline.path.name, self._search, run, placement)


def _fresh_name(pipeline: str) -> str:
    stem, suffix = pipeline_name(pipeline), f"-{secrets.token_hex(3)}"
    stem = stem if stem[0].isalpha() else f"sweep-{stem}"
    return stem[: LONGEST_NAME - len(suffix)].rstrip("-") + suffix
