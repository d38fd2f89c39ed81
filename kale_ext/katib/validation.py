"""Finds what Katib would refuse: its webhook at once, or the algorithm's service once the Experiment exists.

The algorithms are those of Katib's standard configuration.
"""

import math
import re
from dataclasses import replace

from kale_ext.katib.search_space import grid_points
from kale_ext.model.sweep import SweepSpec

MAX_NAME_LENGTH = 40
_SEED = "random_state"
_SETTINGS = {
    "random": (_SEED,),
    "grid": (_SEED,),
    "tpe": (_SEED, "gamma", "prior_weight", "n_EI_candidates"),
    "multivariate-tpe": (_SEED, "n_startup_trials", "n_ei_candidates"),
    "bayesianoptimization": (_SEED, "base_estimator", "n_initial_points", "acq_func", "acq_optimizer"),
    "cmaes": (_SEED, "sigma", "restart_strategy"),
    "sobol": (),
    "hyperband": ("r_l", "eta", "resource_name"),
    # Its check of "resample_probability" compares a text with a number, and so refuses every value.
    "pbt": ("suggestion_trial_dir", "n_population", "truncation_threshold"),
}
_REQUIRED = {"hyperband": ("r_l", "resource_name"), "pbt": _SETTINGS["pbt"]}
_MINIMUMS = {_SEED: 0, "n_ei_candidates": 0, "n_startup_trials": 0, "n_initial_points": 0}
_MINIMUMS |= {"n_EI_candidates": 1, "n_population": 5}
_UPPER_BOUNDS = {"gamma": 1} | dict.fromkeys(("prior_weight", "sigma", "r_l", "eta"), math.inf)
_CHOICES = {
    "base_estimator": ("GP", "RF", "ET", "GBRT"),
    "acq_func": ("gp_hedge", "LCB", "EI", "PI", "EIps", "PIps"),
    "acq_optimizer": ("auto", "sampling", "lbfgs"),
    "restart_strategy": ("none", "ipop", "bipop"),
}
_RESUME_POLICIES = ("Never", "LongRunning", "FromVolume")


def adapted_spec(spec: SweepSpec) -> tuple[SweepSpec, list[str]]:
    """The search without what Katib refuses and the result does not depend on, and notices of the changes."""
    notices = []
    trials = spec.max_trials
    settings = spec.settings
    if spec.algorithm in _SETTINGS:
        known = {name.lower(): name for name in _SETTINGS[spec.algorithm]}
        settings = {known[name.lower()]: text for name, text in settings.items() if name.lower() in known}
        if dropped := [name for name in spec.settings if name.lower() not in known]:
            notices.append(
                f"Left out, as Katib's {spec.algorithm} takes no such setting: {', '.join(dropped)}."
            )
    size = math.prod(map(grid_points, spec.dimensions)) if spec.algorithm == "grid" else math.inf
    if trials > size:
        trials = int(size)
        notices.append(f"Katib counts {trials} points in the grid, so that is its 'maxTrialCount'.")
    # Neither count can take effect above the number of trials, but the webhook refuses it.
    parallel = min(spec.parallel, trials)
    failed = min(spec.max_failed, trials)
    return replace(spec, settings=settings, max_trials=trials, parallel=parallel, max_failed=failed), notices


def name_problems(name: str) -> list[str]:
    if len(name) <= MAX_NAME_LENGTH and re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", name):
        return []
    return [
        f"the name '{name}' must be at most {MAX_NAME_LENGTH} lower-case letters, digits and hyphens, "
        "start with a letter, and not end with a hyphen"
    ]


def policy_problems(policy: str) -> list[str]:
    allowed = not policy or policy in _RESUME_POLICIES
    return [] if allowed else [f"'resumePolicy' must be one of {', '.join(_RESUME_POLICIES)}"]


def search_problems(spec: SweepSpec, is_complete: bool) -> list[str]:
    """The problems in a search's metrics, algorithm and settings.

    Unless `is_complete`, some parameters could not be read, and no problem is about a lack of parameters.
    """
    algorithm = spec.algorithm
    found = []
    ranges = [dimension for dimension in spec.dimensions if not dimension.values]
    for name in (spec.objective.metric, *spec.objective.additional):
        if {";", "$"} & set(name) or name != name.strip() or not name.isprintable():
            found.append(f"the metric {name!r} may hold no ';', '$', line break or outer space")
    if algorithm not in _SETTINGS:
        found.append(f"Katib tunes parameters with {', '.join(_SETTINGS)}, and not with '{algorithm}'")
    if algorithm == "cmaes" and is_complete and len(ranges) < 2:
        found.append("cmaes needs two or more int or double parameters")
    absent = [name for name in _REQUIRED.get(algorithm, ()) if name not in spec.settings]
    of_settings = [f"{algorithm} needs the setting '{name}'" for name in absent]
    of_settings += [
        f"the setting '{name}' must be {requirement}"
        for name, text in spec.settings.items()
        if (requirement := _unmet_requirement(name, text))
    ]
    if algorithm == "hyperband" and not of_settings:
        of_settings = _hyperband_problems(spec, [each.name for each in ranges], is_complete)
    return found + of_settings


def _unmet_requirement(setting: str, text: str) -> str:
    """What a setting's value should be, in words. Empty if `text` is such a value."""
    if setting in _MINIMUMS and not (re.fullmatch(r"[0-9]+", text) and _number(text) >= _MINIMUMS[setting]):
        return f"a whole number, {_MINIMUMS[setting]} or more"
    if setting in _UPPER_BOUNDS and not 0 < _number(text) < _UPPER_BOUNDS[setting]:
        bound = _UPPER_BOUNDS[setting]
        return "a number above 0" if bound == math.inf else f"a number above 0 and below {bound}"
    if setting in _CHOICES and text not in _CHOICES[setting]:
        return f"one of {', '.join(_CHOICES[setting])}"
    if setting == "truncation_threshold" and not 0 <= _number(text) <= 1:
        return "a number from 0 to 1"
    return ""


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _hyperband_problems(spec: SweepSpec, ranges: list[str], is_complete: bool) -> list[str]:
    found = []
    eta = int(float(spec.settings.get("eta", 3)))
    if is_complete and spec.settings["resource_name"] not in ranges:
        found.append("hyperband's 'resource_name' must be an int or double parameter of the search")
    if eta < 2:
        return [*found, "hyperband's 'eta' must be 2 or more"]
    least = math.ceil(eta ** int(math.log(float(spec.settings["r_l"])) / math.log(eta)))
    if spec.parallel < least:
        found.append(f"this hyperband needs 'parallelTrialCount' and 'maxTrialCount' of {least} or more")
    return found
