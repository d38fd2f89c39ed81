"""From a notebook to an Experiment in Katib, whose trials run the uploaded pipeline."""

import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from kale_ext.katib.client import Katib
from kale_ext.katib.experiment import manifest_of
from kale_ext.katib.models import KatibExperiment, KatibSubmission
from kale_ext.katib.search_space import dropped_distributions
from kale_ext.katib.spec import SearchReader
from kale_ext.katib.to_sweep import summary_of
from kale_ext.katib.trial_job import TrialPodConfig, trial_pod_config
from kale_ext.katib.validation import MAX_NAME_LENGTH, name_problems
from kale_ext.kubeflow.client.arguments import run_arguments
from kale_ext.kubeflow.client.client import Cluster
from kale_ext.kubeflow.client.endpoint import SYSTEM_NAMESPACE, configured_namespace
from kale_ext.kubeflow.client.runs import RunSubmission
from kale_ext.kubeflow.compiler.components import has_last_task
from kale_ext.kubeflow.names import pipeline_name
from kale_ext.kubeflow.submit import mentioning_upload, run_submission_for, submit
from kale_ext.kubeflow.target import Target
from kale_ext.model.errors import ClusterError, UsageError
from kale_ext.runs.planned_notebook import PlannedNotebook

_NOT_UPLOADED = RunSubmission("", "EXPERIMENT_ID", "PIPELINE_ID", "VERSION_ID")
_INJECTION_LABEL = "katib.kubeflow.org/metrics-collector-injection"


class ExperimentDraft:
    """An Experiment that is not yet submitted, and has passed every check that needs no server."""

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
        self._pipeline = pipeline
        self._service_account = service_account
        self.name = _unique_name(pipeline.settings.pipeline_name) if name is None else name
        reader = SearchReader(pipeline)
        self._search = reader.read(parameters or {}, seed)
        self.notices = reader.notices
        if self._search.secrets.values:
            self.notices.append(self._search.secrets.notice(self.name))
        if problems := [*name_problems(self.name), *dict.fromkeys(reader.problems)]:
            listed = "".join(f"\n- {problem}." for problem in problems)
            raise UsageError(f"This sweep cannot go to Katib:{listed}")

    def preview(self, namespace: str | None = None) -> dict[str, Any]:
        """The manifest, with placeholders for the ids that Kubeflow would give. No server is asked."""
        namespace = namespace or configured_namespace()
        run = replace(_NOT_UPLOADED, pipeline_root=self._pipeline.settings.pipeline_root or None)
        pod = trial_pod_config(None, "" if namespace == SYSTEM_NAMESPACE else namespace)
        return self._manifest(namespace, run, pod)

    def submit(
        self,
        katib: Katib,
        cluster: Cluster,
        compile_package: Callable[[Target], Mapping[str, Any]],
        version_name: str | None = None,
    ) -> KatibSubmission:
        """Compile, upload, and create the Experiment. Nothing is uploaded unless Kubernetes would take it."""
        pod = self._check_cluster(katib, cluster)
        submission = submit(
            cluster, self._pipeline.plan, compile_package, {}, run=False, version_name=version_name
        )
        upload = submission.upload
        with mentioning_upload(upload, run_arguments(self._pipeline.plan, self._search.fixed)):
            experiment = cluster.create_experiment()
            run = run_submission_for(cluster, experiment.id, upload.pipeline_id, upload.version_id)
            manifest = self._manifest(katib.api.namespace, run, pod)
            created = self._create(katib, manifest)
        submission = replace(submission, experiment=experiment)
        return KatibSubmission(summary_of(created), submission, manifest, self.notices)

    def start(self, katib: Katib, cluster: Cluster, pipeline_id: str, version_id: str) -> KatibExperiment:
        """Create the Experiment for a version of this notebook that is uploaded already."""
        pod = self._check_cluster(katib, cluster)
        if not has_last_task(cluster.check_version(pipeline_id, version_id).pipeline):
            raise UsageError(
                f"The version {version_id} was not compiled by this release of kale-ext, so its trials could "
                "not tell that they have all their metrics. Compile and upload the notebook again."
            )
        run = run_submission_for(cluster, cluster.create_experiment().id, pipeline_id, version_id)
        return summary_of(self._create(katib, self._manifest(katib.api.namespace, run, pod)))

    def _create(self, katib: Katib, manifest: dict[str, Any]) -> dict[str, Any]:
        """Create the Experiment, and then the Secret that it owns. A trial's pod waits for that."""
        created = katib.api.create(manifest)
        if self._search.secrets.values:
            try:
                katib.api.create_secret(self._search.secrets.manifest(self.name, created))
            except ClusterError:
                with suppress(ClusterError):
                    katib.delete(self.name)
                raise
        return created

    def _check_cluster(self, katib: Katib, cluster: Cluster) -> TrialPodConfig:
        """Check that the cluster would take the Experiment, and return how its trials' pods are set up.

        What may go wrong later is added to `notices`.
        """
        api = katib.api
        sent = self.preview(api.namespace)
        if dropped := dropped_distributions(sent["spec"], api.create(sent, dry_run=True)["spec"]):
            raise UsageError(
                f"This Katib would ignore the distribution of '{dropped[0]}', and draw it uniformly. "
                "That needs Katib 0.18. Give a list of values instead, or sweep over the exponent."
            )
        if self._search.secrets.values:
            api.create_secret(self._search.secrets.manifest(self.name), dry_run=True)
        labels = api.namespace_labels()
        if labels is not None and labels.get(_INJECTION_LABEL) != "enabled":
            raise UsageError(
                f"Katib collects no metrics in the namespace '{api.namespace}'. "
                f"It needs the label {_INJECTION_LABEL}=enabled."
            )
        kubeflow_namespace = cluster.session.namespace
        if kubeflow_namespace not in ("", api.namespace):
            self.notices.append(
                f"The trials run in '{api.namespace}', so their account needs rights in "
                f"'{kubeflow_namespace}' too, where Kubeflow runs the pipeline."
            )
        pod = trial_pod_config(cluster.server, kubeflow_namespace)
        if not kubeflow_namespace and api.namespace != SYSTEM_NAMESPACE:
            self.notices.append(
                f"Kubeflow serves one user, and usually runs pipelines in '{SYSTEM_NAMESPACE}'. The trials "
                f"need its pods and the account '{pod.service_account}' to be in '{api.namespace}'."
            )
        return pod

    def _manifest(self, namespace: str, run: RunSubmission, pod: TrialPodConfig) -> dict[str, Any]:
        run = replace(run, arguments=self._search.arguments, service_account=self._service_account)
        return manifest_of(self.name, namespace, self._pipeline.path.name, self._search, run, pod)


def _unique_name(pipeline: str) -> str:
    """A name that Katib takes, made of the pipeline's and a random suffix."""
    stem = pipeline_name(pipeline)
    if not stem[0].isalpha():
        stem = f"sweep-{stem}"
    suffix = f"-{secrets.token_hex(3)}"
    return stem[: MAX_NAME_LENGTH - len(suffix)].rstrip("-") + suffix
