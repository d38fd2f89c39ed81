"""A server's pipelines, their versions, and its experiments."""

import secrets
import time
from pathlib import Path
from typing import Any

from kale_ext.kubeflow.client.models import Experiment, Upload
from kale_ext.kubeflow.client.session import Session
from kale_ext.kubeflow.features import PackageSpec, read_package
from kale_ext.model.errors import ClusterError

_CONFLICT = 409


def unique_name(stem: str) -> str:
    """`stem` with the time and a random suffix, within the server's limit of 127 characters."""
    return f"{stem[:100]}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"


class Pipelines:
    """The requests for pipelines, versions and experiments."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._sdk = session.sdk

    def upload(self, package: Path, name: str, description: str = "", version: str | None = None) -> Upload:
        """Upload a package as a new pipeline, or as a new version of the pipeline that has this name.

        Raises UsageError, and uploads nothing, if the server may lack what the package uses.
        """
        session = self._session
        session.check(read_package(package.read_bytes()))
        uploads = self._sdk.pipeline_uploads
        described = {"description": description} if description else {}
        pipeline = self._pipeline(name)
        if not pipeline:
            try:
                with session.requesting(f"upload the pipeline '{name}'"):
                    pipeline = uploads.upload_pipeline(str(package), name=name, **described, **session.scope)
            except ClusterError as error:
                if error.status == _CONFLICT:  # Someone else may have been quicker.
                    pipeline = self._pipeline(name)
                if not pipeline:
                    raise
            else:
                if version in (None, name):
                    return self._record(name, self._first_version(pipeline.pipeline_id))
        version = version or unique_name(name)
        try:
            with session.requesting(f"upload the version '{version}' of '{name}'"):
                options = {"name": version, "pipelineid": pipeline.pipeline_id, **described}
                return self._record(name, uploads.upload_pipeline_version(str(package), **options))
        except ClusterError as error:
            if error.status != _CONFLICT:
                raise
        raise ClusterError(f"'{name}' has a version '{version}' already. Choose another name.", _CONFLICT)

    def check_version(self, pipeline_id: str, version_id: str) -> PackageSpec:
        """Make the check of `upload` on a version that is on the server, and may have come another way."""
        with self._session.requesting(f"read the version {version_id}"):
            spec = self._sdk.get_pipeline_version(pipeline_id, version_id).pipeline_spec or {}
            package = PackageSpec(spec.get("pipeline_spec", spec), spec.get("platform_spec", {}))
        self._session.check(package)
        return package

    def _pipeline(self, name: str) -> Any:
        request = self._sdk.pipelines.pipeline_service_list_pipelines
        found = self._session.named(f"look for the pipeline '{name}'", request, "pipelines", name)
        return _at_most_one(found, f"pipelines named '{name}'")

    def _first_version(self, pipeline_id: str) -> Any:
        request = self._sdk.list_pipeline_versions
        purpose = "find the uploaded version"
        query = {"pipeline_id": pipeline_id, "sort_by": "created_at"}
        version = next(self._session.pages(purpose, request, "pipeline_versions", **query), None)
        if version is None:
            raise ClusterError(f"Could not {purpose}: the pipeline {pipeline_id} has none.")
        return version

    def _record(self, name: str, version: Any) -> Upload:
        ids = {"pipeline_id": version.pipeline_id, "version_id": version.pipeline_version_id}
        link = self._session.link("upload", **ids)
        return Upload(**ids, name=name, version_name=version.display_name, link=link)

    def experiments(self) -> list[Experiment]:
        """The experiments that are not archived."""
        request = self._sdk.experiments.experiment_service_list_experiments
        found = self._session.pages("list the experiments", request, "experiments", **self._session.scope)
        return [Experiment(e.experiment_id, e.display_name) for e in found if e.storage_state != "ARCHIVED"]

    def experiment(self, name: str) -> Experiment | None:
        request = self._sdk.experiments.experiment_service_list_experiments
        named = self._session.named(f"look for the experiment '{name}'", request, "experiments", name)
        found = _at_most_one(named, f"experiments named '{name}'")
        return Experiment(found.experiment_id, found.display_name) if found else None

    def ensure_experiment(self, name: str) -> Experiment:
        """The experiment of this name, created if there is none."""
        if found := self.experiment(name):
            return found
        try:
            with self._session.requesting(f"create the experiment '{name}'"):
                body = {"display_name": name, **self._session.scope}
                created = self._sdk.experiments.experiment_service_create_experiment(body)
        except ClusterError as error:
            found = self.experiment(name) if error.status == _CONFLICT else None
            if not found:
                raise
            return found
        return Experiment(created.experiment_id, created.display_name)


def _at_most_one(found: list[Any], what: str) -> Any:
    if len(found) > 1:
        raise ClusterError(f"The server has {len(found)} {what}. Choose another name.", _CONFLICT)
    return found[0] if found else None
