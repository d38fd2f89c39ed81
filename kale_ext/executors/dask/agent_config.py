"""What a driver tells an agent when it starts it."""

from dataclasses import dataclass

BEAT_SECONDS = 0.25
"""How often an agent speaks, and sends what its steps have printed."""


@dataclass(frozen=True, slots=True)
class AgentConfig:
    run: str
    """A random token. An agent that finds a file of this name sees the folder, or the store."""
    folder: str
    """The notebook's."""
    home: str
    """Its `.kale` folder."""
    store: str | None
    """A location; None for the home."""
    python: str | None
    """None for the worker's own."""
    variables: dict[str, str]
    shares_folder: bool
    """False gives a scratch folder even to a worker that sees the notebook's."""
    imports: tuple[str, ...]
    lease: float
    """Seconds without word from the driver after which the agent stops its steps."""

    @property
    def location(self) -> str:
        return self.store or self.home

    def key(self, name: str) -> str:
        """For what is in the store only while the run lasts."""
        return f"{'runs' if self.store else 'dask'}/{self.run}/{name}"

    @property
    def token(self) -> str:
        return f"{self.home}/dask/{self.run}/token"
