"""When a sweep starts no more trials, and what it has come to then."""

from kale_ext.model.sweep import SweepRecord, SweepStatus


def _failures(record: SweepRecord) -> int:
    return sum(trial.status in ("Failed", "MetricsUnavailable") for trial in record.trials)


def stop_reason(record: SweepRecord) -> str:
    """Why no more trials may start; empty while they may. Those that are running go on to their end."""
    objective, allowed = record.spec.objective, record.spec.max_failed
    if _failures(record) > allowed:
        return f"{_failures(record)} of its trials failed, and 'maxFailedTrialCount' allows {allowed}."
    values = (trial.score(objective) for trial in record.trials)
    goal = objective.goal
    if goal is not None and any(v is not None and not objective.is_better(goal, v) for v in values):
        return f"The goal of {goal:.15g} is reached."
    return ""


def final_status(record: SweepRecord, is_exhausted: bool) -> tuple[SweepStatus, str]:
    """The status and reason of a sweep that was not interrupted.

    A reason that the record has already is why the sweep broke off.
    """
    is_sound = record.best and _failures(record) <= record.spec.max_failed and not record.reason
    done = "Every point has been tried." if is_exhausted else "All its trials have run."
    reason = record.reason or stop_reason(record) or (done if record.best else "No trial gave a result.")
    return "succeeded" if is_sound else "failed", reason
