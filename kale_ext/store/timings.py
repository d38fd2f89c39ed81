"""What a worker's stopwatch wrote down in an attempt's folder."""

from dataclasses import dataclass, field
from typing import Any

from kale_ext.model.report import Call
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
    inside: list[Call] = field(default_factory=list)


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
                timings.values = {name: _value(*told) for name, told in mark["values"].items()}
            elif current:
                _finish(current, mark)
                current = None
    except (OSError, LookupError, TypeError, ValueError, AttributeError, OverflowError):
        pass
    return timings


def _finish(timing: Timing, mark: dict[str, Any]) -> None:
    """Each figure is converted, so that damage shows here and not in a report."""
    timing.seconds, timing.cpu, timing.added = float(mark["seconds"]), float(mark["cpu"]), int(mark["added"])
    timing.memory = max(timing.memory, int(mark["memory"]))
    timing.files = {path: bool(written) for path, written in mark["files"].items()}
    timing.inside = [
        Call(int(depth), str(function), str(file), int(line), float(seconds))
        for depth, function, file, line, seconds in mark.get("inside", ())
    ]


def _value(kind: Any, shape: Any) -> tuple[str, list[int] | None]:
    return str(kind), None if shape is None else [int(length) for length in shape]
