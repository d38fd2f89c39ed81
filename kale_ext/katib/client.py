"""The Experiments in a namespace, as far as the user's own credentials reach."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

from kale_ext.katib import to_sweep
from kale_ext.katib.db_manager import points_of
from kale_ext.katib.kubernetes_api import Api, checked_name
from kale_ext.katib.models import KatibExperiment
from kale_ext.katib.trial_main import STOP_ANNOTATION
from kale_ext.kubeflow.client.session import DEFAULT_SECONDS
from kale_ext.model.errors import ClusterError, UsageError
from kale_ext.model.sweep import SweepRecord, Table
from kale_ext.sweeps.tables import best_of, series

_CONFLICT, _TRIES = 409, 5
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_OUTAGE = 0.25, 10.0, 120.0


class Katib:
    def __init__(self, namespace: str | None = None, *, timeout: float | None = None) -> None:
        """`timeout` is for each request."""
        if timeout is not None and not 0 < timeout <= 86400:
            raise UsageError("A request's timeout must be more than 0 seconds, and at most a day.")
        self._namespace, self._seconds = namespace, timeout or DEFAULT_SECONDS

    @cached_property
    def api(self) -> Api:
        return Api(self._namespace, self._seconds)

    def experiments(self) -> list[KatibExperiment]:
        """Newest first."""
        found = map(to_sweep.summary_of, self.api.all("experiment"))
        return sorted(found, key=lambda each: (each.created, each.name), reverse=True)

    def sweep(self, name: str) -> SweepRecord:
        experiment = self._get("experiment", name)
        trials = self.api.all("trial", label_selector=f"{to_sweep.EXPERIMENT_LABEL}={name}")
        sweep = to_sweep.sweep_of(experiment, trials)
        sweep.best = best_of(sweep.trials, sweep.spec.objective)
        return sweep

    def wait(
        self, name: str, seconds: float | None = None, on_look: Callable[[SweepRecord], None] | None = None
    ) -> SweepRecord:
        """The sweep at its end, or as it stands after `seconds`. A short outage is sat out."""
        started = answered = time.monotonic()
        sweep, pause = self.sweep(name), _FIRST_PAUSE
        while True:
            if on_look:
                on_look(sweep)
            left = pause if seconds is None else started + seconds - time.monotonic()
            if sweep.status != "running" or left <= 0:
                return sweep
            time.sleep(min(pause, left))
            pause = min(pause * 1.5, _LONGEST_PAUSE)
            try:
                sweep, answered = self.sweep(name), time.monotonic()
            except ClusterError as error:
                if not error.may_pass or time.monotonic() - answered > _LONGEST_OUTAGE:
                    raise

    def series(self, trial: str, experiment: str | None = None) -> Table:
        found = self._get("trial", trial)
        owner = to_sweep.part(found, "metadata", "labels").get(to_sweep.EXPERIMENT_LABEL)
        if experiment and owner != experiment:
            raise ClusterError(f"Not found: the experiment '{experiment}' has no trial '{trial}'.", 404)
        points = points_of(trial, found["metadata"]["creationTimestamp"], self._seconds)
        return series(points, to_sweep.objective_of(found))

    def stop(self, name: str) -> bool:
        """Running trials go on to their end. False if it had ended already."""
        tries = 1
        while to_sweep.summary_of(experiment := self._get("experiment", name)).status == "running":
            try:
                if not to_sweep.is_stopped(experiment):
                    self.api.patch("experiment", name, _stopping(experiment))
                return True
            except ClusterError as error:
                if error.status != _CONFLICT or (tries := tries + 1) > _TRIES:
                    raise
        return False

    def delete(self, name: str) -> None:
        checked_name(name, "experiment")
        self.api.delete("experiment", name)

    def _get(self, kind: str, name: str) -> dict[str, Any]:
        checked_name(name, kind)  # A missing argument is told before a missing sign-in.
        return self.api.get(kind, name)


def _stopping(experiment: dict[str, Any]) -> dict[str, Any]:
    """Katib cannot stop, and takes a new limit only above its trials. One more sees the mark, and ends."""
    stated, most = to_sweep.part(experiment, "spec"), to_sweep.summary_of(experiment).trials + 1
    counts = {
        key: most
        for key in ("parallelTrialCount", "maxFailedTrialCount")
        if (to_sweep.number(stated.get(key)) or 0) > most
    }
    if (limit := to_sweep.number(stated.get("maxTrialCount"))) is None or limit > most:
        counts["maxTrialCount"] = most
    # With the version, the change fails if the controller has added a trial since.
    version = experiment["metadata"]["resourceVersion"]
    return {
        "metadata": {"resourceVersion": version, "annotations": {STOP_ANNOTATION: "true"}},
        "spec": counts,
    }
