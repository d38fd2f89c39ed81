"""Tells the user when a missing seed costs time."""

from kale_ext.model.manifest import Manifest
from kale_ext.runs.recorder import Recorder

MIN_SECONDS = 1.0
"""How long the steps that a seed would let the cache keep must take, to be worth a notice."""


class MissingSeeds:
    """Adds up the time of each part with an unseeded draw, and of the parts that take its values."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._advice: dict[str, str] = {}
        """Where each such part draws, and how to seed it."""
        self._origins: dict[str, set[str]] = {}
        """By segment, the parts whose draws it may depend on."""
        self._seconds: dict[str, float] = {}

    def add(self, manifest: Manifest, advice: str) -> None:
        """Note a part that ran. `advice` is empty unless a missing seed keeps it out of the cache."""
        origins = set[str]().union(*(self._origins.get(key, ()) for key in manifest.read_segments))
        # MLflow draws a run's name. A seed would not get that step cached.
        traces = manifest.traces
        runs_anyway = manifest.leaves_library_state or (
            traces and (traces.connections or traces.edited_files)
        )
        if advice and not runs_anyway:
            self._advice[manifest.part] = advice
            origins.add(manifest.part)
        self._origins |= dict.fromkeys(manifest.segments, origins)
        for part in sorted(origins):
            self._seconds[part] = self._seconds.get(part, 0.0) + manifest.code_seconds
            if self._seconds[part] >= MIN_SECONDS:
                self._recorder.notice(
                    f"A missing seed makes {self._recorder.title(part)} run every time, with all that "
                    f"depends on it. It {self._advice[part]}.",
                    "missing-seed",
                )
