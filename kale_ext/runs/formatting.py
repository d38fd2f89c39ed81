"""Words a run's estimate for the user."""

from kale_ext.model.resources import Estimate
from kale_ext.resources.quantities import format_amount


def expectation(estimate: Estimate) -> str:
    """The expected duration and peak demand, as two sentences. Empty if nothing is to run."""
    peak = ", ".join(f"{name} {format_amount(name, most)}" for name, most in estimate.peak.items() if most)
    if not peak and not estimate.untimed:
        return ""
    duration = (
        format_amount("runtime", round(estimate.seconds, 1)) if estimate.seconds >= 0.1 else "under 0.1s"
    )
    if count := len(estimate.untimed):
        lacking = f"{count} {'step has' if count == 1 else 'steps have'} no earlier time"
        duration = f"{duration} or more ({lacking})" if estimate.seconds >= 0.1 else f"unknown ({lacking})"
    return f"Expected duration: {duration}. Peak demand: {peak}."
