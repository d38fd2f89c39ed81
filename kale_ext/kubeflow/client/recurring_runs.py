"""Schedules, which Kubeflow calls recurring runs: checking, creating, listing and changing them."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from kale_ext.kubeflow.client.models import Schedule
from kale_ext.kubeflow.client.runs import RunSubmission
from kale_ext.kubeflow.client.session import Session
from kale_ext.model.errors import UsageError

Change = Literal["enable", "disable", "delete"]

_SECONDS_PER_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NAMED_SCHEDULES = ("@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly")


@dataclass(frozen=True, slots=True)
class Trigger:
    """When a schedule starts runs: by `cron`, with seconds first, or `every` so many seconds."""

    cron: str | None
    every: int | None
    max_concurrency: int


def trigger_of(cron: str | None, every: str | int | None, max_concurrency: int = 1) -> Trigger | None:
    """Check the user's options for a schedule. Returns None if they ask for none."""
    if cron is None and every is None:
        return None
    if cron is not None and every is not None:
        raise UsageError("A schedule has either a cron expression or an interval, not both.")
    if not 1 <= max_concurrency <= 10:
        raise UsageError("Kubeflow lets a schedule have 1 to 10 runs at a time.")
    if cron is not None:
        return Trigger(_with_seconds(cron), None, max_concurrency)
    found = re.fullmatch(r"([0-9]{1,9}) *([smhd]?)", str(every).strip())
    if not found or not int(found[1]):
        raise UsageError(f"An interval is like 90s, 30m, 6h or 1d, and '{every}' is not.")
    return Trigger(None, int(found[1]) * _SECONDS_PER_UNIT[found[2]], max_concurrency)


def _with_seconds(cron: str) -> str:
    """A cron expression with a field for the seconds.

    Kubeflow reads seconds first, so it would run a crontab's daily `0 3 * * *` every hour.
    """
    fields = cron.split()
    if cron.strip() in _NAMED_SCHEDULES:
        return fields[0]
    if len(fields) not in (5, 6) or not all(re.fullmatch(r"([\d*?,/-]|[A-Za-z]{3})+", f) for f in fields):
        raise UsageError(f"A cron expression has five fields, as in '0 3 * * *', and '{cron}' is not one.")
    return " ".join(fields if len(fields) == 6 else ["0", *fields])


class Schedules:
    """The requests for schedules."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._sdk = session.sdk

    def create(self, run: RunSubmission, trigger: Trigger) -> Schedule:
        with self._session.requesting("create the schedule"):
            created = self._sdk.create_recurring_run(
                experiment_id=run.experiment_id,
                job_name=run.name,
                cron_expression=trigger.cron,
                interval_second=trigger.every,
                max_concurrency=trigger.max_concurrency,
                no_catchup=True,  # Or enabling it again would start every run that it had missed.
                params=run.arguments,
                pipeline_id=run.pipeline_id,
                version_id=run.version_id,
                pipeline_root=run.pipeline_root,
                service_account=run.service_account,
            )
            return self._record(created)

    def of_experiment(self, experiment_id: str) -> list[Schedule]:
        """An experiment's schedules, newest first."""
        request = self._sdk.list_recurring_runs
        query = {"experiment_id": experiment_id, "sort_by": "created_at desc"}
        found = self._session.pages("list the schedules", request, "recurring_runs", **query)
        return [self._record(each) for each in found]

    def change(self, schedule_id: str, change: Change) -> None:
        request = {
            "enable": self._sdk.enable_recurring_run,
            "disable": self._sdk.disable_recurring_run,
            "delete": self._sdk.delete_recurring_run,
        }[change]
        with self._session.requesting(f"{change} the schedule {schedule_id}"):
            request(schedule_id)

    def _record(self, found: Any) -> Schedule:
        cron = found.trigger and found.trigger.cron_schedule
        periodic = found.trigger and found.trigger.periodic_schedule
        return Schedule(
            found.recurring_run_id,
            found.display_name,
            found.status == "ENABLED" if found.status in ("ENABLED", "DISABLED") else found.mode == "ENABLE",
            cron.cron if cron else None,
            int(periodic.interval_second) if periodic and periodic.interval_second else None,
            self._session.link("schedule", schedule_id=found.recurring_run_id),
        )
