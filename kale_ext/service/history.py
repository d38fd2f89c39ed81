"""The runs that a notebook has had."""

from pathlib import Path

from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import UsageError
from kale_ext.model.run import RunRecord
from kale_ext.store.attempt import STREAMS, Attempt
from kale_ext.store.home import Home


def list_runs(notebook: Path) -> list[RunRecord]:
    """Newest first."""
    return Home(notebook).runs()


def read_run(notebook: Path, run_id: str) -> RunRecord:
    return Home(notebook).run(run_id)


def read_log(notebook: Path, run_id: str, step: str, limit: int = 100_000) -> dict[str, str]:
    """The last `limit` bytes or so that a step wrote to each stream."""
    home = Home(notebook)
    record = home.run(run_id)
    steps = {found.name: found for found in (*record.steps, *record.setup)}
    if step not in steps:
        raise UsageError(f"Run {run_id} has no step '{step}'. {did_you_mean(step, steps)}".strip())
    # A record may come from someone else, so only the last element of a folder's name counts.
    attempts = [Attempt(home.run_folder(run_id) / Path(name).name) for name in steps[step].logs]
    return {
        stream: "".join(attempt.tail(stream, limit) for attempt in attempts)[-limit:] for stream in STREAMS
    }
