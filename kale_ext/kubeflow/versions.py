"""The versions of Kubeflow Pipelines: reading one, and the range that packages are made for."""

import os
import re
from typing import NamedTuple

from kale_ext.model.errors import UsageError

VERSION_VARIABLE = "KALE_KFP_VERSION"
"""Names the version of a server that does not say, and the one that `compile` makes a package for."""

# As in 2.16.1, v2.16.1, 2.17.0-rc.1, 2.5.0-12-g1a2b3c4, release-2.16 and 2.16.1+vendor.3
_TAG = re.compile(r"(?:[a-z][a-z_-]*?[-_])?v?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?(?:[-+_.]?[a-z].*|[-+_].*)?")


class KfpVersion(NamedTuple):
    """A release of the server. Versions compare as tuples do. The release after 2.5 was 2.14."""

    major: int
    minor: int
    patch: int = 0

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}" + (f".{self.patch}" if self.patch else "")


OLDEST = KfpVersion(2, 4)
"""The oldest release that runs our packages."""
NEWEST = KfpVersion(2, 17)
"""The newest release whose source our packages were checked against."""


def parse_version(tag: object) -> KfpVersion | None:
    """The version in a server's tag. None for one that has none, such as "unknown", "master" or a commit."""
    found = _TAG.fullmatch(tag.strip().lower()) if isinstance(tag, str) else None
    return KfpVersion(*(int(number or 0) for number in found.groups())) if found else None


def stated_version(given: str | None = None) -> KfpVersion | None:
    """The version that the user has given, or else put in the environment. None if neither."""
    text = given or os.environ.get(VERSION_VARIABLE)
    version = parse_version(text)
    if text and not (version and version >= OLDEST):
        source = repr(given) if given else VERSION_VARIABLE
        raise UsageError(
            f"{source} should be a version of Kubeflow Pipelines, from {OLDEST} on, such as 2.15."
        )
    return version
