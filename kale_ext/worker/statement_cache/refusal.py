"""The error by which a unit is kept out of the cache."""


class RefusedError(Exception):
    """A unit cannot be reused or saved. `reason` is a clause about it, for the user."""

    def __init__(self, code: str = "", reason: str = "") -> None:
        """Without a code, there is nothing that the user need be told."""
        self.code = code
        self.reason = reason
