"""The page's "Timeline" section: when each step ran, and on what it spent its time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from kale_ext.model.report import Report, StepProfile

_MAX_TICK_INTERVALS = 6
"""With more, the labels would overprint in a narrow window."""


@dataclass(frozen=True, slots=True)
class PhaseBar:
    """One phase of a step. `left` and `width` are fractions of the timeline's width."""

    phase: str
    """The name of a field of `Phases`."""
    seconds: float
    left: float
    width: float


@dataclass(frozen=True, slots=True)
class TimelineLane:
    step: StepProfile
    bars: list[PhaseBar]


@dataclass(frozen=True, slots=True)
class AxisTick:
    seconds: float
    left: float
    """A fraction of the timeline's width."""


@dataclass(frozen=True, slots=True)
class TimelineSection:
    ticks: list[AxisTick]
    lanes: list[TimelineLane]


def timeline_section(report: Report) -> TimelineSection | None:
    """The timeline, or None if no step has times."""
    ends = (stretch.start + stretch.phases.working for step in report.steps for stretch in step.stretches)
    total_seconds = max(ends, default=0.0)
    if not total_seconds > 0:  # Also if a damaged record makes it NaN
        return None
    return TimelineSection(
        ticks=_ticks(total_seconds),
        lanes=[TimelineLane(step, list(_bars(step, total_seconds))) for step in report.steps],
    )


def _bars(step: StepProfile, total_seconds: float) -> Iterator[PhaseBar]:
    for stretch in step.stretches:
        for phase, start, seconds in stretch.intervals():
            yield PhaseBar(phase, seconds, left=start / total_seconds, width=seconds / total_seconds)


def _ticks(total_seconds: float) -> list[AxisTick]:
    """Ticks at a round interval: 1, 2 or 5 times a power of ten."""
    power = 10 ** math.floor(math.log10(total_seconds / _MAX_TICK_INTERVALS))
    candidates = (power * factor for factor in (1, 2, 5, 10, 20))
    interval = next(each for each in candidates if total_seconds / each <= _MAX_TICK_INTERVALS)
    times = (number * interval for number in range(int(total_seconds / interval) + 1))
    return [AxisTick(seconds, left=seconds / total_seconds) for seconds in times]
