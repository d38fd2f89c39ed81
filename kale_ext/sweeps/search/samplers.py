"""Katib's algorithms, as Optuna's samplers."""

import math
import sys
import warnings
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import UsageError
from kale_ext.model.sweep import SweepSpec

if TYPE_CHECKING:
    from optuna.samplers import BaseSampler

REQUIRED_PACKAGES = {
    "grid": (),
    "random": ("optuna",),
    "tpe": ("optuna",),
    "multivariate-tpe": ("optuna", "scipy"),
    "cmaes": ("optuna", "cmaes"),
    "sobol": ("optuna", "scipy"),
    "bayesianoptimization": ("optuna", "scipy", "torch"),
}
"""The packages that each algorithm needs."""
ADAPTIVE = ("tpe", "multivariate-tpe", "cmaes", "bayesianoptimization")
"""The algorithms whose next point depends on the results so far."""
_SEEDS = ("random_state", "seed")
_TPE = {"n_startup_trials": "n_startup_trials", "n_ei_candidates": "n_ei_candidates"}
_OPTIONS = {
    "tpe": _TPE | {"n_EI_candidates": "n_ei_candidates"},
    "multivariate-tpe": _TPE,
    "cmaes": {"sigma": "sigma0", "n_startup_trials": "n_startup_trials"},
    "bayesianoptimization": dict.fromkeys(("n_initial_points", "n_startup_trials"), "n_startup_trials"),
}
"""From Katib's names for an algorithm's settings to Optuna's."""


def lacking(algorithm: str) -> list[str]:
    """The packages that the algorithm needs and that are not installed."""
    return [package for package in REQUIRED_PACKAGES[algorithm] if not find_spec(package)]


def check_algorithm(spec: SweepSpec) -> list[str]:
    """Notices about the algorithm's settings. Raises UsageError if the algorithm cannot run here."""
    name = spec.algorithm
    if name not in REQUIRED_PACKAGES:
        other = (
            "For hyperband, use random with the early stopping medianstop. " if name == "hyperband" else ""
        )
        raise UsageError(
            f"The algorithm '{name}' is not available here. {other or did_you_mean(name, REQUIRED_PACKAGES)}"
            f"There are: {', '.join(REQUIRED_PACKAGES)}."
        )
    if missing := lacking(name):
        usable = ", ".join(other for other in REQUIRED_PACKAGES if not lacking(other))
        raise UsageError(
            f"The algorithm '{name}' needs {' and '.join(missing)}. "
            f"Install that with: {sys.executable} -m pip install {' '.join(missing)}. Or use: {usable}."
        )
    _options(spec)  # Each raises for a setting that is not a valid number.
    seed_of(spec)
    ignored = [key for key in spec.settings if key not in (*_SEEDS, *_OPTIONS.get(name, ()))]
    return [f"Here, '{name}' has no use for these settings: {', '.join(ignored)}."] if ignored else []


def seed_of(spec: SweepSpec) -> int | None:
    return next((int(_number(spec, key, int)) % 2**32 for key in _SEEDS if key in spec.settings), None)


def _number(spec: SweepSpec, key: str, kind: type[int] | type[float]) -> float:
    least = 1 if key.lower() == "n_ei_candidates" else 0
    try:
        number = kind(spec.settings[key])
        if 0 < number < math.inf or (kind is int and number == least):
            return number
    except ValueError:
        pass
    wanted = f"a whole number, {least} or more" if kind is int else "a number above 0"
    raise UsageError(f"The algorithm's setting '{key}' must be {wanted}, and is {spec.settings[key]!r}.")


def _options(spec: SweepSpec) -> dict[str, Any]:
    known = _OPTIONS.get(spec.algorithm, {})
    return {known[k]: _number(spec, k, float if k == "sigma" else int) for k in spec.settings if k in known}


def sampler_for(spec: SweepSpec, seed: int | None) -> "BaseSampler":
    from optuna import samplers

    options: dict[str, Any] = _options(spec) | {"seed": seed}
    with warnings.catch_warnings(action="ignore"):  # That some of them are experimental
        match spec.algorithm:
            case "tpe" | "multivariate-tpe":
                return samplers.TPESampler(
                    multivariate=spec.algorithm != "tpe", constant_liar=True, **options
                )
            case "cmaes":
                return samplers.CmaEsSampler(warn_independent_sampling=False, **options)
            case "sobol":
                return samplers.QMCSampler(scramble=True, warn_independent_sampling=False, **options)
            case "bayesianoptimization":
                return samplers.GPSampler(**options)
    return samplers.RandomSampler(**options)
