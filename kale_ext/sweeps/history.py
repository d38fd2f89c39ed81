"""A notebook's sweeps, with their trial tables and series."""

from contextlib import suppress
from pathlib import Path

from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import UsageError
from kale_ext.model.sweep import Point, SweepRecord, Table
from kale_ext.output_file import FileKind, OutputFile, starts_with
from kale_ext.store.project import ProjectStore
from kale_ext.store.sweeps import Sweeps
from kale_ext.sweeps.metrics import as_declared
from kale_ext.sweeps.tables import csv_of, points_table
from kale_ext.sweeps.trial import LoggedPoints

_TABLE = FileKind(
    "a table of a sweep",
    starts_with(rb"Status,trialName,|(metricName|trialName,metricName,index),time,value\r?\n"),
)


def csv_file(path: Path, force: bool = False) -> OutputFile:
    """The file for a trial table or a series. Raises UsageError if that must not be written."""
    file = OutputFile(path, _TABLE, force)
    file.check()
    return file


def write_csv(file: OutputFile, table: Table) -> None:
    file.write(csv_of(table).encode(errors="replace"))


def list_sweeps(notebook: Path) -> list[SweepRecord]:
    """A notebook's sweeps, newest first."""
    return Sweeps(notebook).all()


def find_sweep(notebook: Path, wanted: str | None) -> SweepRecord:
    """The sweep with this id, or whose id starts or ends so. None or "last" gives the latest."""
    if wanted == "":
        raise UsageError("Give a sweep's id, or 'last'.")
    sweeps = list_sweeps(notebook)
    if wanted is None or wanted == "last":
        if not sweeps:
            raise UsageError(f"{notebook.name} has no sweep yet.")
        return sweeps[0]
    fitting = [sweep for sweep in sweeps if sweep.id.startswith(wanted) or sweep.id.endswith(wanted)]
    if len(fitting) > 1:
        raise UsageError(
            f"'{wanted}' could be sweep {fitting[0].id} or {fitting[1].id}. Give more of the id."
        )
    return fitting[0] if fitting else Sweeps(notebook).read(wanted)


def points_of(notebook: Path, sweep: SweepRecord, name: str) -> list[Point]:
    """The metric values that a trial has logged so far."""
    numbers = {trial.name: number for number, trial in enumerate(sweep.trials)}
    if name not in numbers:
        raise UsageError(f"Sweep {sweep.id} has no trial '{name}'. {did_you_mean(name, numbers)}".strip())
    trial, store = sweep.trials[numbers[name]], ProjectStore(notebook)
    if trial.status in ("Running", "Killed") and trial.run and store.run_folder(trial.run).exists():
        with suppress(UsageError):  # Its run has not written its record yet.
            return as_declared(
                LoggedPoints(store.run_folder(trial.run), store.run(trial.run)).points(), sweep.spec.objective
            )
    return Sweeps(notebook).points(sweep.id, numbers[name])


def all_points(notebook: Path, sweep: SweepRecord, trial: str | None = None) -> Table:
    """The table of every point of one trial, or of all the sweep's trials."""
    names = [each.name for each in sweep.trials] if trial is None else [trial]
    return points_table({name: points_of(notebook, sweep, name) for name in names})
