"""Gives the real path of a name that a call is given, if what is done there counts."""

import os
from collections.abc import Callable

from kale_ext.worker.tracing.noise import Noise
from kale_ext.worker.tracing.real_paths import RealPaths


class Locations:
    """Leaves out noise and temporary files. `on_link` is told of each link that is followed and counts."""

    def __init__(self, noise: Noise, on_link: Callable[[str], None]) -> None:
        self._noise = noise
        self._on_link = on_link
        self._paths = RealPaths(self._note_link)
        self.forget_links = self._paths.forget
        self.private: set[str] = set()
        """The libraries' temporary files and folders."""
        self.temporary: set[str] = set()
        """Those that the user's code made in this part."""

    def _note_link(self, path: str) -> None:
        if not self._noise.ignores_reading(path) and not self._is_temporary(path):
            self._on_link(path)

    def _is_temporary(self, path: str) -> bool:
        while path and (self.private or self.temporary):
            if path in self.private or path in self.temporary:
                return True
            path = path.rpartition(os.sep)[0]
        return False

    def counts(self, path: str) -> bool:
        """Whether writing to a real path is an effect."""
        return not self._noise.ignores_writing(path) and not self._is_temporary(path)

    def to_read(self, given: str, follow: bool = True) -> str | None:
        """The real path; None if reading it does not count."""
        is_plain = os.pardir not in given
        if is_plain and self._noise.ignores_reading(given):
            return None
        path = self._paths.resolve(given, follow)
        is_noise = (path != given or not is_plain) and self._noise.ignores_reading(path)
        return None if is_noise or self._is_temporary(path) else path

    def to_write(self, given: str, follow: bool = True) -> str | None:
        """The real path; None if writing it does not count."""
        if os.pardir not in given and self._noise.ignores_writing(given):
            return None
        path = self._paths.resolve(given, follow)
        return path if self.counts(path) else None
