"""The parameters and results of the RPC methods for sweeps."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from kale_ext.model.sweep import Point, SweepRecord, Table
from kale_ext.server.methods.common import HistoryParams, NotebookParams, OverrideParams, Result
from kale_ext.server.methods.run_options import with_run_options

_ID = r"^[A-Za-z0-9][\w.-]*$"


@with_run_options("sweep")
class StartSweepParams(OverrideParams):
    resume: str | bool | None = Field(
        None, description="A sweep's id, or false for a new sweep. By default an interrupted one goes on."
    )
    seed: int | None = Field(None, description="Replaces the algorithm's random_state.")


class ListSweepsParams(HistoryParams):
    limit: int = Field(20, ge=1, description="The most sweeps to return.")


class SweepParams(HistoryParams):
    sweep_id: str = Field(pattern=_ID, max_length=200, description="The id of a sweep.")


class WatchSweepParams(SweepParams):
    revision: str | None = Field(None, description="The revision last seen. The reply waits for another one.")
    timeout: float = Field(25, ge=0, le=60, description="The most seconds to wait.")


class TableParams(HistoryParams):
    sweep_id: str | None = Field(
        None, pattern=_ID, max_length=200, description="By default the latest sweep."
    )


class SeriesParams(TableParams):
    trial: str = Field(description="The name of a trial.")


class ValueParams(NotebookParams):
    parameters: dict[str, Any] = Field(description="The new values: JSON, or text as it is typed.")


@dataclass(slots=True, kw_only=True)
class SweepOutcome(SweepRecord):
    table: Table


class SweepState(Result):
    path: str = Field(description="The notebook that the sweep belongs to.")
    revision: str = Field(description="Changes whenever the record does.")
    sweep: SweepRecord
    table: Table


class TrialTable(Result):
    table: Table
    csv: str


class TrialSeries(TrialTable):
    points: list[Point] = Field(description="Every observation, also those of one second.")


class SearchCheck(Result):
    problem: str | None = Field(description="Why the search cannot be used anywhere.")
    local_problem: str | None = Field(description="Why its algorithm cannot run here.")
    notices: list[str]
    max_trials: int | None = Field(description="As stated, or by default.")
    algorithms: dict[str, list[str]] = Field(description="Each with the packages that it lacks here.")
    metrics: list[str] = Field(description="The pipeline's, then those that its cells log by a literal name.")
