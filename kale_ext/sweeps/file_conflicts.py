"""Finds trials that may have read each other's files.

Trials share the notebook's folder, so one that writes a file and reads it back may get another's copy.
The same goes for what they keep in a database server or another service. Claims keep most trials apart
(`trial_claims.py`). This is the check for those that made none, as on another machine.
"""

import os
from collections.abc import Container
from dataclasses import dataclass

from kale_ext.model.manifest import Manifest
from kale_ext.model.plan import Plan
from kale_ext.model.traces import Traces, listing_of


@dataclass(frozen=True, slots=True)
class FileUse:
    """What one trial did to files, as far as other trials do the like."""

    written: frozenset[str] = frozenset()
    read_back: frozenset[str] = frozenset()
    unwatched: str = ""
    """What it ran that could not be watched, and so may have written any file and read it back."""
    service: str = ""
    """An address that it connected to, and where it may have met another trial's data."""
    lasting_effect: str = ""
    """What it did that a second run would add to, such as "changed log.csv". Empty if nothing."""
    is_claimed: bool = False
    """Whether it claimed every file before it used it, and so cannot have met a trial that did too."""
    is_unrecorded: bool = False
    """Whether it was cut short with no record of what it was doing."""

    @property
    def may_conflict(self) -> bool:
        return bool(self.read_back or self.unwatched or self.service)

    def conflict_with(self, others: "list[FileUse]") -> str | None:
        """Why the trial cannot be trusted after it ran beside those others, if it cannot."""
        changed = {path for other in others for path in (*other.written, *other.read_back)}
        if path := min(
            self.read_back & changed, key=lambda path: (path.endswith(os.sep), path), default=None
        ):
            return reason_for(path)
        if self.may_conflict and not self.is_claimed and any(other.is_unrecorded for other in others):
            return "Trials run one at a time, as one that was cut short may have changed another's data."
        if self.service and any(other.service for other in others):
            return (
                f"Trials run one at a time, as each connects to {self.service}, where they may share data. "
                "If they do not, tag the steps that connect 'effects:independent'."
            )
        unwatched = next(filter(None, (each.unwatched for each in (self, *others))), None)
        return unwatched_reason(unwatched) if unwatched and others and self.may_conflict else None


def unwatched_reason(what: str) -> str:
    """The notice that trials run one at a time because nothing is known of their files."""
    return f"Trials run one at a time, as they run {what}, whose use of files cannot be watched here."


def reason_for(path: str) -> str:
    """The notice that trials run one at a time because of this file."""
    return (
        f"Trials run one at a time, as each writes and reads {path}. To run them side by side, "
        "pass the data in a variable, or put the parameters in the file's name."
    )


def written_by(manifest: Manifest) -> set[str]:
    return manifest.traces.paths_written() if manifest.traces else set()


def read_by(manifest: Manifest) -> set[str]:
    """The paths that the part read. A file that it only appended to is not one of them."""
    traces = manifest.traces or Traces()
    return traces.paths_read().difference(traces.edited_files).union(traces.read_back_files)


def file_use(own: list[Manifest], shared: list[Manifest], independent: Container[str]) -> FileUse:
    """A trial's use of files. Each trial computes the `own` results, and one the `shared` ones for all.

    The user vouches that the connections of the `independent` parts do not disturb other trials.
    """
    # A part that was killed left no record. Its claims stand in for that, or else `is_unrecorded`.
    records = [each.traces for each in own if each.traces and not each.crashed]
    written = {path for manifest in own for path in written_by(manifest)}
    read = {path for manifest in (*own, *shared) for path in read_by(manifest)}
    read_back = read & {*written, *map(listing_of, written)}
    read_back.update(path for traces in records for path in traces.read_back_files)
    unwatched = next((traces.unwatched for traces in records if traces.unwatched), "")
    ordered = (each.traces for each in own if each.traces and each.part not in independent)
    service = next((address for traces in ordered for address in traces.connections), "")
    return FileUse(frozenset(written), frozenset(read_back), unwatched, service, _lasting_effect(own))


def _lasting_effect(manifests: list[Manifest]) -> str:
    """The first thing that these parts did which running them again would add to, and not replace."""
    found: set[str] = set()  # The files that were read as an earlier trial or run had left them
    made: set[str] = set()
    for manifest in sorted(manifests, key=lambda each: each.position):
        traces = manifest.traces or Traces()
        found |= traces.paths_read() - made
        if changed := found.union(traces.edited_files).intersection(written_by(manifest)) - made:
            return f"changed {min(changed)}"
        if traces.connections:
            return f"connected to {traces.connections[0]}"
        if traces.unwatched or traces.has_signalled:
            return f"ran {traces.unwatched}" if traces.unwatched else "signalled another process"
        made |= written_by(manifest)
    return ""


def predicted_conflict(plan: Plan, reached: set[str]) -> str | None:
    """A file with a fixed name, which a part that the parameters reach writes and a later part reads."""
    written: set[str] = set()
    for part in plan.parts:
        if found := written & (set(part.files) - set(part.overwrites)):
            return min(found)
        written.update(path for path in part.overwrites if part.id in reached and "*" not in path)
    return None
