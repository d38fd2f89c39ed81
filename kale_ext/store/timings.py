"""What a worker's stopwatch wrote down in an attempt's folder."""

from dataclasses import dataclass, field
from typing import Any

from kale_ext.store.attempt import Attempt, marks_in


@dataclass(slots=True)
class Timing:
    began: float
    """Unix time."""
    memory: int
    seconds: float | None = None
    """None if the process ended first."""
    cpu: float = 0.0
    added: int = 0
    files: dict[str, bool] = field(default_factory=dict)
    """Whether each was written."""
    inside: list[list[Any]] = field(default_factory=list)


@dataclass(slots=True)
class Timings:
    statements: dict[tuple[str | int, int], Timing] = field(default_factory=dict)
    """By a recipe's id or the number of a piece that has code, and the statement's number in that."""
    phases: dict[str, float] = field(default_factory=dict)
    """Empty if the process ended first."""
    values: dict[str, tuple[str, list[int] | None]] = field(default_factory=dict)
    """The type and shape of each variable that the part took or bound, at its end."""
    samples: list[tuple[float, int]] = field(default_factory=list)
    """The process's resident size over Unix time."""


def timings_of(attempt: Attempt) -> Timings:
    """As far as the file can be read."""
    timings, current = Timings(), None
    try:
        for mark in marks_in(attempt.profile_file):
            if "at" in mark:
                current = timings.statements[mark["at"][0], mark["at"][1]] = Timing(
                    mark["time"], mark["memory"]
                )
                timings.samples.append((current.began, current.memory))
            elif "sample" in mark:
                timings.samples.append((mark["sample"][0], mark["sample"][1]))
                if current:
                    current.memory = max(current.memory, mark["sample"][1])
            elif "phases" in mark:
                timings.phases = {name: float(seconds) for name, seconds in mark["phases"].items()}
                timings.values = {name: (kind, shape) for name, (kind, shape) in mark["values"].items()}
            elif current:
                current.seconds, current.cpu, current.added = mark["seconds"], mark["cpu"], mark["added"]
                current.memory = max(current.memory, mark["memory"])
                current.files, current.inside = mark["files"], mark.get("inside", [])
                current = None
    except (LookupError, TypeError, ValueError, AttributeError):
        pass
    return timings
