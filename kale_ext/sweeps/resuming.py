"""Finds the sweep to go on with, and checks that its trials can stand beside new ones."""

import os
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from kale_ext.model.errors import UsageError
from kale_ext.model.sweep import SweepRecord
from kale_ext.store.claims import ADDRESS, CHANGES, ClaimBoard, TrialClaims
from kale_ext.store.sweeps import Sweeps
from kale_ext.sweeps.history import find_sweep
from kale_ext.sweeps.metrics import metrics_of
from kale_ext.sweeps.tables import MEASURED, best_of
from kale_ext.sweeps.trial_claims import as_deed, lasting_changes
from kale_ext.util.file_state import holds


def sweep_to_resume(notebook: Path, fresh: SweepRecord, resume: str | bool | None) -> SweepRecord | None:
    """The earlier sweep that is to go on in place of the `fresh` one, if there is one."""
    if isinstance(resume, str):
        earlier = find_sweep(notebook, resume)
        if earlier.status == "running":
            raise UsageError(f"Sweep {earlier.id} is still running.")
        if earlier.fingerprint != fresh.fingerprint:
            raise UsageError(
                f"Sweep {earlier.id} had other code, parameters or another search, so its trials cannot be "
                "compared with new ones. Start a new sweep."
            )
    else:
        past = [] if resume is False else Sweeps(notebook).all()
        if not past or past[0].status != "cancelled":
            return None
        earlier = past[0]
        if earlier.fingerprint != fresh.fingerprint:
            fresh.notices.append(f"Sweep {earlier.id} is not resumed, as the code or the search has changed.")
            return None
        if not Sweeps(notebook).is_own(earlier.id):
            fresh.notices.append(
                f"Sweep {earlier.id} is not resumed, as it is not signed as yours. "
                f"To count its trials all the same, pass --resume {earlier.id}."
            )
            return None
    return earlier


def resumed(
    notebook: Path, earlier: SweepRecord, fresh: SweepRecord, reached: set[str], is_asked_for: bool
) -> SweepRecord:
    """The earlier record with the fresh one's search. `reached` has the parts in which trials differ."""
    done = sum(trial.status != "Killed" for trial in earlier.trials)
    earlier.notices.append(f"Resumed with {done} of its trials done.")
    board = ClaimBoard(Sweeps(notebook).folder(earlier.id) / "claims")
    claims = {trial.name: board.ended(trial.run) for trial in earlier.trials if trial.run}
    earlier.notices += _check_cut_short_trials(notebook, earlier, claims, reached, is_asked_for)
    earlier.notices += _check_data(notebook, earlier, claims, is_asked_for)
    record = replace(earlier, spec=fresh.spec, engine=fresh.engine, fixed=fresh.fixed)
    if earlier.spec.objective.final != fresh.spec.objective.final:
        _measure_again(notebook, record)
    return record


def _check_data(
    notebook: Path, sweep: SweepRecord, claims: dict[str, TrialClaims], is_asked_for: bool
) -> list[str]:
    """A notice if a file that the earlier trials read has changed since, other than by a trial.

    Nothing shows whether the data on a server has changed, so a server gets a notice too.

    Unless the sweep `is_asked_for` by its id, this raises UsageError instead.
    """
    held = (item for each in claims.values() for item in each.held.items())
    written = {name for name, uses in held if any(mode in CHANGES for _, mode in uses)}
    trials = f"the earlier trials of sweep {sweep.id}"
    doubts = []
    for name, state in Sweeps(notebook).inputs(sweep.id).items():
        path = notebook.parent / name
        if name.startswith(ADDRESS):
            doubts.append(
                f"The data at {name.removeprefix(ADDRESS)} may have changed since {trials} used it."
            )
        elif not holds(state, path) and os.path.realpath(path) not in written:
            doubts.insert(0, f"The file {name} has changed since {trials} read it, so they had other data.")
            break
    if doubts and not is_asked_for:
        raise UsageError(
            f"{doubts[0]} Start afresh with --new, or go on all the same with --resume {sweep.id}."
        )
    return doubts[:1]


def _check_cut_short_trials(
    notebook: Path, sweep: SweepRecord, claims: dict[str, TrialClaims], reached: set[str], is_asked_for: bool
) -> list[str]:
    """A notice for each trial that will repeat an effect.

    Unless the sweep `is_asked_for` by its id, this raises UsageError if trials may read what is repeated.
    """
    notices = []
    held = (item for each in claims.values() for item in each.held.items())
    read = {name for name, uses in held if any(mode == "read" for _, mode in uses)}
    for trial in (trial for trial in sweep.trials if trial.status == "Killed" and trial.name in claims):
        began = datetime.fromisoformat(trial.started).timestamp()
        changes = list(lasting_changes(claims[trial.name], began, reached))
        risky = [each for each in changes if each.mode not in ("append", "independent") or each.name in read]
        if risky and not is_asked_for:
            deed = as_deed(risky[0], notebook.parent)
            raise UsageError(
                f"Sweep {sweep.id} was interrupted after {trial.name} had {deed}. "
                "That trial would start anew, and may read what it left. Undo that if it matters, and go on "
                f"with --resume {sweep.id}, or start afresh with --new."
            )
        if changes:
            notices.append(
                f"{trial.name} starts anew, and had {as_deed(changes[0], notebook.parent)} already."
            )
    return notices


def _measure_again(notebook: Path, sweep: SweepRecord) -> None:
    """Work out the metrics of the earlier trials by the strategies that count now."""
    for number, trial in enumerate(sweep.trials):
        if trial.status in MEASURED and (points := Sweeps(notebook).points(sweep.id, number)):
            trial.metrics = metrics_of(points, sweep.spec.objective)
    sweep.best = best_of(sweep.trials, sweep.spec.objective)
