"""Reads an attempt's profile: the time and memory that the worker recorded for each statement."""

from dataclasses import dataclass, field
from typing import Any

from kale_ext.model.report import SampledCall
from kale_ext.model.value_preview import Excerpt
from kale_ext.store.attempt import Attempt, read_marks
from kale_ext.util.json_codec import decode


@dataclass(slots=True)
class Timing:
    """The measurements of one top-level statement."""

    began: float
    """When the statement began, in Unix time."""
    memory: int
    """The process's largest resident size during the statement, in bytes."""
    seconds: float | None = None
    """How long the statement took. None if the process ended first."""
    cpu: float = 0.0
    added: int = 0
    """By how many bytes the process grew."""
    files: dict[str, bool] = field(default_factory=dict)
    """The files that the statement used, each with whether it was written."""
    inside: list[SampledCall] = field(default_factory=list)
    """The calls within the statement, if a sampling profiler looked."""


@dataclass(slots=True)
class Timings:
    """The measurements of one attempt at a part."""

    statements: dict[tuple[str | int, int], Timing] = field(default_factory=dict)
    """Each statement's timing, by its source and its number in that source.

    The source is a replayable statement's id, or the number of a code span among those that have code.
    """
    phases: dict[str, float] = field(default_factory=dict)
    """The seconds that each phase of the attempt took. Empty if the process ended first."""
    values: dict[str, tuple[str, list[int] | None]] = field(default_factory=dict)
    """The type and shape of each variable that the part took or bound, at its end."""
    excerpts: dict[str, Excerpt] = field(default_factory=dict)
    """The first rows of those that pass between steps. Pods and the first release record none."""
    samples: list[tuple[float, int]] = field(default_factory=list)
    """The process's resident size over Unix time."""


def timings_of(attempt: Attempt) -> Timings:
    """An attempt's timings, as far as its profile can be read."""
    timings = Timings()
    current = None
    try:
        for mark in read_marks(attempt.profile_file):
            if "at" in mark:
                current = Timing(float(mark["time"]), int(mark["memory"]))
                timings.statements[mark["at"][0], mark["at"][1]] = current
                timings.samples.append((current.began, current.memory))
            elif "sample" in mark:
                when, memory = float(mark["sample"][0]), int(mark["sample"][1])
                timings.samples.append((when, memory))
                if current:
                    current.memory = max(current.memory, memory)
            elif "phases" in mark:
                timings.phases = {name: float(seconds) for name, seconds in mark["phases"].items()}
                timings.values = {
                    name: _type_and_shape(*described) for name, described in mark["values"].items()
                }
                excerpts = mark.get("excerpts") or {}
                timings.excerpts = {name: decode(Excerpt, each) for name, each in excerpts.items()}
            elif current:
                _finish(current, mark)
                current = None
    except (OSError, LookupError, TypeError, ValueError, AttributeError, OverflowError):
        pass
    return timings


def _finish(timing: Timing, mark: dict[str, Any]) -> None:
    """Fill in a timing from its end mark.

    Each figure is converted, so that damage shows here and not in a report.
    """
    timing.seconds, timing.cpu, timing.added = float(mark["seconds"]), float(mark["cpu"]), int(mark["added"])
    timing.memory = max(timing.memory, int(mark["memory"]))
    timing.files = {path: bool(written) for path, written in mark["files"].items()}
    timing.inside = [
        SampledCall(int(depth), str(function), str(file), int(line), float(seconds))
        for depth, function, file, line, seconds in mark.get("inside", ())
    ]


def _type_and_shape(kind: Any, shape: Any) -> tuple[str, list[int] | None]:
    return str(kind), None if shape is None else [int(length) for length in shape]
