"""Which files and services each running trial of a sweep has claimed.

A trial claims a thing before it uses it, and keeps the claim to its end (two-phase locking). So trials that
run side by side see what they would see one after the other. Each trial has a file of JSON lines, to which
its workers and its scheduler add while they hold the folder's lock.
"""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from kale_ext.util.atomic_write import write_atomically
from kale_ext.util.file_lock import holding

Mode = Literal["look", "read", "add", "write", "append", "update", "independent"]
"""How a thing is used. "look" asks whether a path exists. "add" changes one entry of a folder's listing.
"write" replaces a thing, and "update" may change it in place. "independent" is a use that the user has
vouched for: it is recorded, and conflicts with nothing."""

SERVICES = "(services)"
"""Claimed with each connection, as two addresses may lead to one server."""
ANYTHING = "(anything)"
"""Written by code that cannot be watched, and added to by every other effect."""
ADDRESS = "(address) "
"""Stands before an address. Any other name is a real path, with a final separator for a folder's listing."""

CHANGES = ("write", "append", "update", "independent")
"""The modes in which a trial may have changed the thing itself."""
_SHARED_WITH = {"look": ("look", "read"), "read": ("look", "read"), "add": ("add",)}


class Claim(NamedTuple):
    mode: Mode
    name: str


def claims_to_change(path: str, mode: Mode, changes_listing: bool) -> list[Claim]:
    """All that is claimed before a path is changed."""
    listing = [Claim("add", os.path.join(os.path.dirname(path), ""))] if changes_listing else []
    return [Claim(mode, path), *listing, Claim("add", ANYTHING)]


class TrialClaims:
    """One trial's claims, as far as its file has been read."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.held: dict[str, list[tuple[str, Mode]]] = {}
        """By name, each part that has claimed it and how, in order."""
        self.awaited: dict[str, list[Claim]] = {}
        """By part, what it has last asked for in vain."""
        self.parts: set[str] = set()
        """The parts whose workers could see the file."""
        self._offset = 0

    def catch_up(self) -> "TrialClaims":
        with suppress(FileNotFoundError), self.file.open("rb") as lines:
            lines.seek(self._offset)
            while (line := lines.readline()).endswith(b"\n"):
                self._offset += len(line)
                self._apply(*json.loads(line))
        return self

    def _apply(self, event: str, part: str, listed: list[tuple[Mode, str]]) -> None:
        self.awaited.pop(part, None)
        if event == "begin":
            self.parts.add(part)
        elif event == "wait":
            self.awaited[part] = [Claim(*each) for each in listed]
        elif event == "take":
            for mode, name in listed:
                self.held.setdefault(name, []).append((part, mode))
        elif event == "share":
            for name, uses in self.held.items():
                kept: list[tuple[str, Mode]] = [use for use in uses if use[0] != part]
                was_used = any(by == part and mode not in ("add", "independent") for by, mode in uses)
                uses[:] = [*kept, (part, "read")] if was_used and name not in (SERVICES, ANYTHING) else kept

    def excludes(self, claim: Claim) -> bool:
        """Whether another trial must wait for this one before it has the claim."""
        allowed = ("independent", *_SHARED_WITH.get(claim.mode, ()))
        modes = (mode for _, mode in self.held.get(claim.name, ()))
        return claim.mode != "independent" and any(mode not in allowed for mode in modes)

    def add(
        self, event: Literal["begin", "wait", "take", "share"], part: str, claims: Iterable[Claim] = ()
    ) -> bool:
        """Add a line. Returns False if there is no file, as on another machine or after the trial's end.

        "share" turns a part's claims into those of a reader, as other trials may use its result.
        """
        try:
            descriptor = os.open(self.file, os.O_WRONLY | os.O_APPEND)
        except (FileNotFoundError, PermissionError):
            return False
        with open(descriptor, "ab") as lines:
            lines.write(_line(event, part, claims))
        return True


class ClaimBoard:
    """The claims of all the trials of one sweep. A trial goes by the id of its run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._running = folder / "running"
        self._known: dict[str, TrialClaims] = {}

    def open(self, trial: str) -> None:
        self._running.mkdir(parents=True, exist_ok=True)
        (self._running / trial).touch()

    def close(self, trial: str, mask: Callable[[str], str] = str) -> None:
        """Release a trial's claims. Those on what it may have changed are kept, for `ended`.

        `mask` takes secrets out of their names.
        """
        with holding(self.folder / "lock"):
            lines = [
                _line("take", part, [Claim(mode, mask(name))])
                for name, uses in self.of(trial).catch_up().held.items()
                if any(mode in CHANGES for _, mode in uses)
                for part, mode in uses
            ]
            try:
                if lines:
                    write_atomically(self.folder / f"{trial}.jsonl", b"".join(lines))
            finally:
                (self._running / trial).unlink(missing_ok=True)
                del self._known[trial]

    def close_all(self) -> None:
        """Release the claims that a sweep left when its process was killed."""
        for file in self._running.glob("*"):
            self.close(file.name)

    def ended(self, trial: str) -> TrialClaims:
        """What a trial that has ended, or was killed, may have changed."""
        left = self._running / trial
        return TrialClaims(left if left.exists() else self.folder / f"{trial}.jsonl").catch_up()

    def of(self, trial: str) -> TrialClaims:
        if trial not in self._known:
            self._known[trial] = TrialClaims(self._running / trial)
        return self._known[trial]

    def obstacle(self, trial: str, claims: Iterable[Claim]) -> Claim | None:
        """The first of the claims that another running trial excludes."""
        names = os.listdir(self._running)
        self._known = {name: known for name, known in self._known.items() if name in names}
        others = [self.of(name).catch_up() for name in names if name != trial]
        return next((claim for claim in claims if any(other.excludes(claim) for other in others)), None)

    def take(self, trial: str, part: str, claims: list[Claim], will_wait: bool) -> Claim | None:
        """Give a part all the claims, or none. Returns the first that it cannot have."""
        with holding(self.folder / "lock"):
            obstacle = self.obstacle(trial, claims)
            if will_wait or not obstacle:
                self.of(trial).add("wait" if obstacle else "take", part, claims)
        return obstacle


def _line(event: str, part: str, claims: Iterable[Claim]) -> bytes:
    return f"{json.dumps([event, part, list(claims)])}\n".encode()
