"""Claims files and services for a part of a sweep's trial, and waits while another trial has them."""

import os
from collections.abc import Callable
from pathlib import Path

from kale_ext.model.task import ClaimOptions
from kale_ext.store.claims import ADDRESS, ANYTHING, SERVICES, Claim, ClaimBoard, Mode, claims_to_change


class Claimant:
    """Each method returns once the part may go on. Paths are real ones. `wait` holds the part for a while."""

    def __init__(self, options: ClaimOptions, wait: Callable[[], None]) -> None:
        self._options = options
        self._wait = wait
        self._board = ClaimBoard(Path(options.folder))
        self._taken: set[Claim] = set()
        self._sees_board = self._board.of(options.trial).add("begin", options.part)

    def read(self, path: str, mode: Mode = "read") -> None:
        is_listing = mode == "read" and os.path.isdir(path)
        self._take([Claim(mode, os.path.join(path, "") if is_listing else path)])

    def change(self, path: str, mode: Mode = "write", is_removed: bool = False) -> None:
        if self._options.is_independent and mode != "write":
            mode = "independent"
        claims = claims_to_change(path, mode, is_removed or not os.path.lexists(path))
        if is_removed and os.path.isdir(path):
            claims.append(Claim("write", os.path.join(path, "")))
        self._take(claims)

    def create(self, path: str, may_exist: bool) -> None:
        """For a call that fails if the path exists. Any trial may make a folder that `may_exist`."""
        if os.path.lexists(path):
            self.read(path, "look")
        if not os.path.lexists(path):
            self._take(claims_to_change(path, "look" if may_exist else "write", changes_listing=True))

    def connect(self, address: str) -> None:
        if self._options.is_independent:
            self._take([Claim("independent", ADDRESS + address)])
        else:
            self._take([Claim("write", SERVICES), Claim("write", ADDRESS + address), Claim("add", ANYTHING)])

    def run_unwatched(self) -> None:
        self._take([Claim("write", ANYTHING)])

    def _take(self, claims: list[Claim]) -> None:
        options = self._options
        wanted = [claim for claim in claims if claim not in self._taken]
        while wanted and self._sees_board:
            obstacle = self._board.take(options.trial, options.part, wanted, will_wait=True)
            if obstacle is None:
                self._taken.update(wanted)
                return
            self._wait()
            # All trials run the same code, so this one may well go on to write what the other has written.
            # Two that both read it first would then wait for each other.
            if obstacle.mode in ("look", "read") and Claim("add", obstacle.name) not in wanted:
                wanted.append(Claim("add", obstacle.name))
