"""The errors for requests that cannot be met. Each message is written for the user."""

from collections.abc import Sequence

from kale_ext.model.diagnostic import Diagnostic


class KaleError(Exception):
    """The base of every error that is the caller's to mend."""


class UsageError(KaleError):
    """A wrong argument, or something missing from the environment."""


class NoWorkerError(UsageError):
    """No Dask worker has what a task needs, and none will come."""


class UnreadableNotebookError(KaleError):
    """The file is absent, or is not a Python notebook."""


class ClusterError(KaleError):
    """A cluster's server cannot be reached, or refused a request."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, if the server answered."""

    @property
    def is_transient(self) -> bool:
        """Whether the fault may be transient, so that the request is worth making again."""
        return self.status is None or self.status == 429 or self.status >= 500


class InvalidNotebookError(KaleError):
    """The notebook has errors, so it can be neither run nor compiled."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        errors = [d.message for d in diagnostics if d.severity == "error"]
        count = "an error" if len(errors) == 1 else f"{len(errors)} errors"
        super().__init__(f"The notebook has {count}: {' '.join(errors)}")

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.diagnostics,)
