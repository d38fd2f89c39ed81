"""A server's pipelines, their versions, and its experiments."""

import secrets
import time
from pathlib import Path
from typing import Any

from kale_ext.kubeflow.client.models import Experiment, Upload
from kale_ext.kubeflow.client.session import Session
from kale_ext.model.errors import ClusterError

_CONFLICT = 409


def fresh_name(stem: str) -> str:
    """Within the server's 127 characters, and not the same for two requests of one second."""
    return f"{stem[:100]}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"


class Catalog:
    def __init__(self, session: Session) -> None:
        self._session, self._sdk = session, session.sdk

    def upload(self, package: Path, name: str, description: str = "", version: str | None = None) -> Upload:
        """As a new pipeline, or as a new version of the one that has this name."""
        session, uploads = self._session, self._sdk.pipeline_uploads
        described = {"description": description} if description else {}
        if not (pipeline := self._pipeline(name)):
            try:
                with session.asking(f"upload the pipeline '{name}'"):
                    pipeline = uploads.upload_pipeline(str(package), name=name, **described, **session.scope)
            except ClusterError as error:
                # Someone else may have been quicker.
                if error.status != _CONFLICT or not (pipeline := self._pipeline(name)):
                    raise
            else:
                if version in (None, name):
                    return self._upload(name, self._first_version(pipeline.pipeline_id))
        version = version or fresh_name(name)
        try:
            with session.asking(f"upload the version '{version}' of '{name}'"):
                options = {"name": version, "pipelineid": pipeline.pipeline_id, **described}
                return self._upload(name, uploads.upload_pipeline_version(str(package), **options))
        except ClusterError as error:
            if error.status != _CONFLICT:
                raise
        raise ClusterError(f"'{name}' has a version '{version}' already. Choose another name.", _CONFLICT)

    def _pipeline(self, name: str) -> Any:
        ask = self._sdk.pipelines.pipeline_service_list_pipelines
        found = self._session.named(f"look for the pipeline '{name}'", ask, "pipelines", name)
        return _only(found, f"pipelines named '{name}'")

    def _first_version(self, pipeline_id: str) -> Any:
        ask, purpose = self._sdk.list_pipeline_versions, "find the uploaded version"
        query = {"pipeline_id": pipeline_id, "sort_by": "created_at"}
        for version in self._session.pages(purpose, ask, "pipeline_versions", **query):
            return version
        raise ClusterError(f"Could not {purpose}: the pipeline {pipeline_id} has none.")

    def _upload(self, name: str, version: Any) -> Upload:
        ids = {"pipeline_id": version.pipeline_id, "version_id": version.pipeline_version_id}
        link = self._session.link("upload", **ids)
        return Upload(**ids, name=name, version_name=version.display_name, link=link)

    def experiments(self) -> list[Experiment]:
        """Those that are not archived."""
        ask = self._sdk.experiments.experiment_service_list_experiments
        found = self._session.pages("list the experiments", ask, "experiments", **self._session.scope)
        return [Experiment(e.experiment_id, e.display_name) for e in found if e.storage_state != "ARCHIVED"]

    def experiment(self, name: str) -> Experiment | None:
        ask = self._sdk.experiments.experiment_service_list_experiments
        named = self._session.named(f"look for the experiment '{name}'", ask, "experiments", name)
        found = _only(named, f"experiments named '{name}'")
        return Experiment(found.experiment_id, found.display_name) if found else None

    def ensure_experiment(self, name: str) -> Experiment:
        if found := self.experiment(name):
            return found
        try:
            with self._session.asking(f"create the experiment '{name}'"):
                body = {"display_name": name, **self._session.scope}
                made = self._sdk.experiments.experiment_service_create_experiment(body)
        except ClusterError as error:
            if error.status == _CONFLICT and (found := self.experiment(name)):
                return found
            raise
        return Experiment(made.experiment_id, made.display_name)


def _only(found: list[Any], what: str) -> Any:
    if len(found) > 1:
        raise ClusterError(f"The server has {len(found)} {what}. Choose another name.", _CONFLICT)
    return found[0] if found else None
