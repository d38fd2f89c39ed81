"""Lists, follows, stops and deletes the Experiments in a namespace, with the user's own credentials."""

import logging
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

from kale_ext.katib import to_sweep
from kale_ext.katib.db_manager import points_of
from kale_ext.katib.kubernetes_api import KubernetesApi, checked_name
from kale_ext.katib.models import KatibExperiment
from kale_ext.katib.trial_main import STOP_ANNOTATION
from kale_ext.kubeflow.client.session import DEFAULT_SECONDS
from kale_ext.model.errors import ClusterError, UsageError
from kale_ext.model.sweep import Objective, Point, SweepRecord, Table
from kale_ext.sweeps.tables import best_of, points_table, series

_LOG = logging.getLogger(__name__)
_CONFLICT = 409
_MAX_TRIES = 5
# In seconds, while waiting for an Experiment
_FIRST_PAUSE = 0.25
_MAX_PAUSE = 10.0
_MAX_OUTAGE = 120.0


class Katib:
    """A client for Katib in one namespace. It signs in when it is first asked something."""

    def __init__(self, namespace: str | None = None, *, timeout: float | None = None) -> None:
        """`timeout` is for each request."""
        if timeout is not None and not 0 < timeout <= 86400:
            raise UsageError("A request's timeout must be more than 0 seconds, and at most a day.")
        self._namespace = namespace
        self._seconds = timeout or DEFAULT_SECONDS

    @cached_property
    def api(self) -> KubernetesApi:
        return KubernetesApi(self._namespace, self._seconds)

    def experiments(self) -> list[KatibExperiment]:
        """The namespace's Experiments, newest first."""
        found = map(to_sweep.summary_of, self.api.all("experiment"))
        return sorted(found, key=lambda each: (each.created, each.name), reverse=True)

    def sweep(self, name: str) -> SweepRecord:
        """An Experiment with its Trials, as the record that a local sweep has."""
        experiment = self._get("experiment", name)
        trials = self.api.all("trial", label_selector=f"{to_sweep.EXPERIMENT_LABEL}={name}")
        sweep = to_sweep.sweep_of(experiment, trials)
        sweep.best = best_of(sweep.trials, sweep.spec.objective)
        return sweep

    def wait(
        self, name: str, seconds: float | None = None, on_poll: Callable[[SweepRecord], None] | None = None
    ) -> SweepRecord:
        """Poll a sweep until it ends or `seconds` have passed, and return it. A short outage is tolerated."""
        started = answered = time.monotonic()
        sweep = self.sweep(name)
        pause = _FIRST_PAUSE
        while True:
            if on_poll:
                on_poll(sweep)
            left = pause if seconds is None else started + seconds - time.monotonic()
            if sweep.status != "running" or left <= 0:
                return sweep
            time.sleep(min(pause, left))
            pause = min(pause * 1.5, _MAX_PAUSE)
            try:
                sweep = self.sweep(name)
                answered = time.monotonic()
            except ClusterError as error:
                if not error.is_transient or time.monotonic() - answered > _MAX_OUTAGE:
                    raise
                _LOG.debug("Still waiting for the experiment %s: %s", name, error)

    def series(self, trial: str, experiment: str | None = None) -> Table:
        """A Trial's metrics over time, with one value for each second."""
        return series(*self.observations(trial, experiment))

    def all_points(self, trial: str, experiment: str | None = None) -> Table:
        """The table of every point that a Trial has reported."""
        return points_table({trial: self.observations(trial, experiment)[0]})

    def observations(self, trial: str, experiment: str | None = None) -> tuple[list[Point], Objective]:
        """A Trial's points in the order of time, and its objective. It must belong to `experiment`."""
        found = self._get("trial", trial)
        owner = to_sweep.mapping_at(found, "metadata", "labels").get(to_sweep.EXPERIMENT_LABEL)
        if experiment and owner != experiment:
            raise ClusterError(f"Not found: the experiment '{experiment}' has no trial '{trial}'.", 404)
        points = points_of(trial, found["metadata"]["creationTimestamp"], self._seconds)
        points += to_sweep.not_finite_points(found)
        return sorted(points, key=lambda point: point.time), to_sweep.objective_of(found)

    def stop(self, name: str) -> bool:
        """Let running trials end, and start no more. Returns False if the Experiment had ended already."""
        tries = 0
        while True:
            experiment = self._get("experiment", name)
            if to_sweep.summary_of(experiment).status != "running":
                return False
            tries += 1
            try:
                if not to_sweep.is_stopped(experiment):
                    self.api.patch("experiment", name, _stop_patch(experiment))
                return True
            except ClusterError as error:
                if error.status != _CONFLICT or tries == _MAX_TRIES:
                    raise
                _LOG.debug("The experiment %s changed while it was being stopped: trying again", name)

    def delete(self, name: str) -> None:
        """Delete an Experiment with its Trials."""
        checked_name(name, "experiment")
        self.api.delete("experiment", name)

    def _get(self, kind: str, name: str) -> dict[str, Any]:
        checked_name(name, kind)  # A missing argument is reported before a missing sign-in.
        return self.api.get(kind, name)


def _stop_patch(experiment: dict[str, Any]) -> dict[str, Any]:
    """The patch that stops an Experiment: an annotation, and a lower limit on its trials.

    Katib has no way to stop, and takes a new limit only above its count of trials. So one more trial
    starts, sees the annotation, and ends.
    """
    stated = to_sweep.mapping_at(experiment, "spec")
    new_limit = to_sweep.summary_of(experiment).trials + 1
    counts = {
        key: new_limit
        for key in ("parallelTrialCount", "maxFailedTrialCount")
        if (to_sweep.finite_number(stated.get(key)) or 0) > new_limit
    }
    limit = to_sweep.finite_number(stated.get("maxTrialCount"))
    if limit is None or limit > new_limit:
        counts["maxTrialCount"] = new_limit
    # With the version, the change fails if the controller has added a trial since.
    version = experiment["metadata"]["resourceVersion"]
    return {
        "metadata": {"resourceVersion": version, "annotations": {STOP_ANNOTATION: "true"}},
        "spec": counts,
    }
