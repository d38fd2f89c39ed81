"""What `submit` has found out before it compiles."""

from dataclasses import dataclass

from kale_ext.kubeflow.versions import KfpVersion


@dataclass(frozen=True, slots=True)
class Target:
    """The server and the store that a package is compiled for."""

    oldest: KfpVersion
    """The oldest version that the server can have."""
    is_known: bool
    """Whether it has just that version."""
    store: str = ""
    """The folder of stored objects, as pods reach it. Empty for a stand-alone package."""
