"""Runs on a server: starting, listing, following and stopping them."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from kale_ext.kubeflow.client.arguments import masked_arguments
from kale_ext.kubeflow.client.models import ClusterRun
from kale_ext.kubeflow.client.session import Session
from kale_ext.model.errors import ClusterError

_LOG = logging.getLogger(__name__)
# The SDK's own wait does not know CANCELED as an end.
_FINAL_STATES = ("SUCCEEDED", "SKIPPED", "FAILED", "CANCELED")
# In seconds, while waiting for a run
_FIRST_PAUSE = 0.25
_MAX_PAUSE = 5.0
_MAX_OUTAGE = 120.0


@dataclass(frozen=True, slots=True)
class RunSubmission:
    """What to run, once or on a schedule."""

    name: str
    experiment_id: str
    pipeline_id: str
    version_id: str
    arguments: dict[str, Any] = field(default_factory=dict)
    pipeline_root: str | None = None
    service_account: str | None = None


class Runs:
    """The requests for runs."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._api = session.sdk.runs

    def start(self, submission: RunSubmission) -> ClusterRun:
        # Not `Client.run_pipeline`, which prints.
        models = self._session.sdk.api_models
        body = models.V2beta1Run(
            experiment_id=submission.experiment_id,
            display_name=submission.name,
            pipeline_version_reference=models.V2beta1PipelineVersionReference(
                pipeline_id=submission.pipeline_id, pipeline_version_id=submission.version_id
            ),
            runtime_config=models.V2beta1RuntimeConfig(submission.arguments, submission.pipeline_root),
            service_account=submission.service_account,
        )
        with self._session.requesting("start the run"):
            return self._record(self._api.run_service_create_run(body))

    def get(self, run_id: str) -> ClusterRun:
        with self._session.requesting(f"read the run {run_id}"):
            return self._record(self._api.run_service_get_run(run_id))

    def latest(self, experiment_id: str, limit: int) -> list[ClusterRun]:
        """An experiment's runs, newest first and without the archived ones."""
        query = {"experiment_id": experiment_id, "sort_by": "created_at desc"}
        found = self._session.pages("list the runs", self._api.run_service_list_runs, "runs", **query)
        active = (run for run in found if run.storage_state != "ARCHIVED")
        return [self._record(run) for run in islice(active, limit)]

    def cancel(self, run_id: str) -> bool:
        """Ask the server to stop a run. Returns False if the run had ended already."""
        if self.get(run_id).finished:
            return False
        with self._session.requesting(f"cancel the run {run_id}"):
            self._api.run_service_terminate_run(run_id)
        return True

    def wait(
        self, run_id: str, seconds: float | None = None, on_change: Callable[[ClusterRun], None] | None = None
    ) -> ClusterRun:
        """Poll a run until it ends, or for at most `seconds`, and return it. A short outage is tolerated."""
        started = answered = time.monotonic()
        run = self.get(run_id)
        pause = _FIRST_PAUSE
        last_status = ""
        while True:
            if on_change and run.status != last_status:
                on_change(run)
            last_status = run.status
            left = pause if seconds is None else started + seconds - time.monotonic()
            if run.finished or left <= 0:
                return run
            time.sleep(min(pause, left))
            pause = min(pause * 1.5, _MAX_PAUSE)
            try:
                run = self.get(run_id)
                answered = time.monotonic()
            except ClusterError as error:
                if not error.is_transient or time.monotonic() - answered > _MAX_OUTAGE:
                    raise
                _LOG.debug("Still waiting for run %s: %s", run_id, error)

    def _record(self, run: Any) -> ClusterRun:
        if not run.run_id:
            raise ValueError("the reply is no run")
        status = "PENDING" if run.state in (None, "RUNTIME_STATE_UNSPECIFIED") else run.state
        # Until a run ends, the server gives the start of 1970 as its end.
        has_ended = run.created_at and run.finished_at and run.finished_at >= run.created_at
        config = run.runtime_config
        return ClusterRun(
            run.run_id,
            run.display_name,
            status,
            status in _FINAL_STATES,
            self._session.link("run", run_id=run.run_id),
            created=run.created_at.isoformat() if run.created_at else None,
            seconds=(run.finished_at - run.created_at).total_seconds() if has_ended else None,
            parameters=masked_arguments((config and config.parameters) or {}),
            error=self._session.sanitized(run.error.message) if run.error and run.error.message else None,
            pipeline_root=(config and config.pipeline_root) or None,
        )
