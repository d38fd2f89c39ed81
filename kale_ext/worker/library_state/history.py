"""Digests of all that the notebook has changed in libraries so far, for the keys of the statement cache."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable

from kale_ext.store.blobs import digest_of
from kale_ext.worker.library_state.libraries import Changes
from kale_ext.worker.library_state.reachable import packages_behind
from kale_ext.worker.library_state.set_up import digests_of

_MAX_CHANGES = 300
"""A package with more changes than this counts as being in a state that no other run has."""


class History:
    """Is told of each change that is found in this process."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        """How many changes each package has had."""
        self.patchers: defaultdict[str, set[str]] = defaultdict(set)
        """For each package, the others whose code or objects have been put into it."""
        self._digests: defaultdict[str, dict[object, str]] = defaultdict(dict)
        self._unique = os.urandom(8).hex()

    def add(self, changes: Changes) -> None:
        for package, found in changes.items():
            self.counts[package] += len(found)
            for change in found[:_MAX_CHANGES] if self.counts[package] <= _MAX_CHANGES else ():
                self.patchers[package] |= packages_behind(change.new)
                digests = self._digests[package]
                # A later value under the same name replaces the earlier one.
                place = (id(change.holder), change.key) if type(change.key) is str else len(digests)
                digests[place] = "".join(digests_of([change]) or self._unique)

    def add_unseen(self, package: str, digest: str) -> None:
        """Note a change that cannot be looked at, by a digest of the code and the inputs that made it."""
        self.counts[package] += 1
        self._digests[package][digest] = digest

    def digest(self, packages: Iterable[str]) -> str:
        """A digest of the changes to these packages."""
        states = [
            self._unique if self.counts[name] > _MAX_CHANGES else sorted(self._digests[name].values())
            for name in sorted(self.counts.keys() & packages)
        ]
        return digest_of(repr(states).encode())[:16]
