"""The scheduler's side of a trial's claims (`store/claims.py`), and what the claims tell of a trial."""

import os
from collections.abc import Callable, Container, Iterator
from pathlib import Path

from kale_ext.model.task import ClaimOptions
from kale_ext.model.traces import Traces
from kale_ext.store.claims import (
    ADDRESS,
    ANYTHING,
    CHANGES,
    SERVICES,
    Claim,
    ClaimBoard,
    TrialClaims,
    claims_to_change,
)

_CLOCK_SLACK_SECONDS = 2.0
"""Some file systems round a file's time down by as much."""


class ClaimKeeper:
    """Keeps one trial's claims from its start to its end. The caller holds the sweep's lock."""

    def __init__(self, board: ClaimBoard, trial: str, folder: Path) -> None:
        """`trial` is the id of the trial's run, and `folder` the notebook's."""
        self._board = board
        self._trial = trial
        self._folder = os.path.realpath(folder)
        board.open(trial)
        self._own = board.of(trial)
        self.waited_for: list[str] = []
        """What the trial has had to wait for, in words."""

    @property
    def claims(self) -> TrialClaims:
        return self._own.catch_up()

    def close(self, mask: Callable[[str], str]) -> None:
        self._own.catch_up()
        self._board.close(self._trial, mask)

    def options_for(self, part: str, is_independent: bool) -> ClaimOptions:
        return ClaimOptions(str(self._board.folder.absolute()), self._trial, part, is_independent)

    def take_cached(self, part: str, traces: Traces, outdated: list[str]) -> bool:
        """Claim all that a cached result rests on. Returns False if another trial is changing some of it."""
        used = sorted(traces.paths_read() | traces.paths_written())
        claims = [Claim("read", self._real(path)) for path in used]
        claims += [Claim("read", ADDRESS + address) for address in servers_of(traces)]
        for path in map(self._real, outdated):
            claims += claims_to_change(path, "write", not os.path.lexists(path))
        return not claims or not self._board.take(self._trial, part, claims, will_wait=False)

    def share(self, part: str) -> None:
        self._own.add("share", part)

    def is_waiting(self, part: str) -> bool:
        """Whether another trial still has what the part has asked for."""
        obstacle = self._board.obstacle(self._trial, self.claims.awaited.get(part, ()))
        if obstacle and (name := describe(obstacle.name, self._folder)) not in self.waited_for:
            self.waited_for.append(name)
        return obstacle is not None

    def _real(self, path: str) -> str:
        whole = os.path.normpath(os.path.join(self._folder, path))
        return os.path.join(whole, "") if path.endswith(os.sep) else whole


def servers_of(traces: Traces) -> list[str]:
    """The addresses that a part connected to, less those of name servers, which hold nobody's data."""
    return [address for address in traces.connections if not address.endswith(":53")]


def may_be_one_server(address: str, other: str) -> bool:
    """Whether two addresses may lead to the same data. A host has many, and a Unix socket has no port."""
    ports = [each.rpartition(":")[2] for each in (address, other)]
    return ports[0] == ports[1] or not all(map(str.isdigit, ports))


def addresses_in(claims: TrialClaims) -> set[str]:
    """The addresses at which a trial may have changed data."""
    written = (name for name, uses in claims.held.items() if any(mode == "write" for _, mode in uses))
    return {name.removeprefix(ADDRESS) for name in written if name.startswith(ADDRESS)}


def is_vouched_for(claims: TrialClaims) -> bool:
    """Whether a trial has changed a file without keeping the other trials from it."""
    files = (uses for name, uses in claims.held.items() if not name.startswith(ADDRESS))
    return any(mode == "independent" for uses in files for _, mode in uses)


def lasting_changes(
    claims: TrialClaims, began: float, parts: Container[str] | None = None
) -> Iterator[Claim]:
    """What a trial did that a second run would add to, and not replace. `parts` limits who did it."""
    for name, uses in claims.held.items():
        changes = [(n, part, mode) for n, (part, mode) in enumerate(uses) if mode in CHANGES]
        if name == SERVICES or not any(parts is None or part in parts for _, part, _ in changes):
            continue
        first, _, mode = changes[0]
        if name == ANYTHING or name.startswith(ADDRESS):
            yield Claim(mode, name)
        elif os.path.isfile(name) and os.path.getmtime(name) >= began - _CLOCK_SLACK_SECONDS:
            if any(earlier == "read" for _, earlier in uses[:first]):
                yield Claim("update", name)
            elif mode != "write":
                yield Claim(mode, name)


def describe(name: str, folder: str) -> str:
    """A claimed thing in words. `folder` is the notebook's real one."""
    words = {SERVICES: "a server", ANYTHING: "what code that cannot be watched may write"}
    return (
        words.get(name) or name.removeprefix(ADDRESS).removeprefix(os.path.join(folder, "")) or f".{os.sep}"
    )


def as_deed(claim: Claim, folder: Path) -> str:
    """A lasting change as a clause, such as "changed log.csv"."""
    if claim.name == ANYTHING:
        return "ran code that cannot be watched"
    verb = "connected to" if claim.name.startswith(ADDRESS) else "changed"
    return f"{verb} {describe(claim.name, os.path.realpath(folder))}"
