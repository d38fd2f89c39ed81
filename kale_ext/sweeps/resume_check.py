"""Works out whether a sweep that has ended can go on with the notebook as it is now, and with what."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from kale_ext.analysis.parameters import literal
from kale_ext.masking.names import HIDDEN
from kale_ext.model.errors import InvalidNotebookError, UsageError
from kale_ext.model.sweep import SweepRecord, SweepSpec
from kale_ext.runs.planned_notebook import PlannedNotebook
from kale_ext.sweeps.prepare import is_comparable, spec_of
from kale_ext.sweeps.search.samplers import check_algorithm
from kale_ext.sweeps.search.space import size_of
from kale_ext.sweeps.search.suggestions import UNFINISHED
from kale_ext.sweeps.stopping import stop_reason


@dataclass(frozen=True, slots=True)
class ResumeCheck:
    """Whether a sweep can go on, and the arguments that make it."""

    action: Literal["resume", "extend"] | None
    """To resume is to run the rest of its trials, and to extend is to run more than it was started with."""
    reason: str = ""
    """Why there is no action. Empty if the sweep's own status or reason says so."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """The values that all its trials had."""
    seed: int | None = None
    """The seed that the sweep had, if the notebook names another or none."""


def resume_check(pipeline: PlannedNotebook, earlier: SweepRecord, typed: Mapping[str, Any]) -> ResumeCheck:
    """Check a sweep against the notebook. `typed` may give the secret values, which its record lacks."""
    if earlier.status == "running":
        return ResumeCheck(None)
    try:
        return _checked(pipeline, earlier, typed)
    except InvalidNotebookError:
        return ResumeCheck(None, "It cannot go on while the notebook has errors.")
    except UsageError as error:
        return ResumeCheck(None, f"It cannot go on. {error}")


def _checked(pipeline: PlannedNotebook, earlier: SweepRecord, typed: Mapping[str, Any]) -> ResumeCheck:
    spec, seed = spec_of(pipeline), None
    stated = earlier.spec.settings.get("random_state", "")
    if stated != spec.settings.get("random_state") and stated.isdecimal():
        spec, seed = replace(spec, settings=spec.settings | {"random_state": stated}), int(stated)
    fixed = {name: _as_argument(name, value, typed) for name, value in earlier.fixed.items()}
    if not is_comparable(pipeline, spec, fixed, earlier):
        return ResumeCheck(None, "It cannot go on, as the code, a parameter or the search has changed since.")
    if (reason := _why_no_trial_would_start(earlier, spec)) is not None:
        return ResumeCheck(None, reason)
    check_algorithm(spec)
    owes_trials = _finished(earlier) < earlier.spec.max_trials
    return ResumeCheck("resume" if owes_trials else "extend", parameters=fixed, seed=seed)


def _as_argument(name: str, stored: Any, typed: Mapping[str, Any]) -> Any:
    """A fixed value as a caller can hand it back. All but text is a literal, as JavaScript rounds numbers."""
    if HIDDEN not in repr(stored):
        return stored if isinstance(stored, str | None) else literal(stored)
    if name not in typed:
        raise UsageError(f"The value of '{name}' is a secret, and was not stored. Enter it under Parameters.")
    return typed[name]


def _finished(sweep: SweepRecord) -> int:
    return sum(trial.status not in UNFINISHED for trial in sweep.trials)


def _why_no_trial_would_start(earlier: SweepRecord, spec: SweepSpec) -> str | None:
    if reason := stop_reason(replace(earlier, spec=spec)):
        return "" if reason == earlier.reason else f"It cannot go on. {reason}"
    if _finished(earlier) < len(earlier.trials):
        return None
    if len(earlier.trials) >= size_of(spec.dimensions):
        return "It cannot be extended, as its search has no other point."
    return "To extend it, raise the number of trials." if len(earlier.trials) >= spec.max_trials else None
