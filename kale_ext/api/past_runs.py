"""The methods of `Pipeline` that read a notebook's runs. They need only the notebook's path."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kale_ext.model.history import Comparison, GcResult, Variable
from kale_ext.model.run import RunRecord
from kale_ext.runs import history, history_edits

if TYPE_CHECKING:
    from kale_ext.diagnosis.evidence.models import CollectionResult
    from kale_ext.diagnosis.models import Diagnosis
    from kale_ext.model.export import Export
    from kale_ext.model.logs import LogLine, RunLog
    from kale_ext.model.report import Provenance, Report
    from kale_ext.runs.reader_report import ReaderReport


class PastRuns:
    """The methods of `Pipeline` that read a notebook's runs."""

    path: Path

    def runs(self) -> list[RunRecord]:
        """The records of the notebook's runs, newest first."""
        return history.list_runs(self.path)

    def compare(self, *runs: str) -> Comparison:
        """Runs side by side. With no id, the last two runs; with one, that run and the latest."""
        return history.compare_runs(self.path, runs)

    def label_run(
        self, run: str | None = None, *, name: str | None = None, pinned: bool | None = None
    ) -> RunRecord:
        """Name or pin a run, by default the latest. `gc` spares a pinned run's logs and values."""
        return history_edits.label_run(self.path, history.find_run(self.path, run).id, name, pinned)

    def delete_run(self, run: str) -> None:
        """Delete a run's record and logs. Cached results and other runs stay as they are."""
        history_edits.delete_run(self.path, history.find_run(self.path, run).id)

    def adopt_runs(self, old_path: Path | str) -> list[str]:
        """Take over the runs and sweeps that were left behind under an earlier path. Returns their ids."""
        return history_edits.adopt_runs(self.path, Path(os.path.abspath(old_path)))

    def variables(self, run: str | None = None, *, step: str | None = None) -> list[Variable]:
        """The variables of a run, which `load` can give."""
        return history.list_variables(self.path, run, step)

    def load(self, name: str, run: str | None = None, *, step: str | None = None, trust: bool = False) -> Any:
        """A variable of a run, by default the latest, as it stood at the end or after a step.

        One that was too large to save is made again, by running its steps as they were in that run.
        This unpickles what is in `.kale/`, so a run that is not signed as yours needs `trust`.
        """
        return history.load_variable(self.path, name, run, step, trust)

    def get(
        self,
        name: str,
        output: Path | str,
        run: str | None = None,
        *,
        step: str | None = None,
        format: str | None = None,
        force: bool = False,
        trust: bool = False,
    ) -> "Export":
        """Write a variable of a run, by default the latest, as a CSV, Parquet, JSON or pickle file.

        `format` is by default that of the file's extension. `force` lets it replace a file of another kind.
        The value is loaded in the notebook's kernel, so this Python need not have its libraries.
        """
        from kale_ext.runs.export import write_variable

        return write_variable(self.path, name, Path(output), run, step, format, force, trust)

    def logs(self, step: str | None = None, run: str | None = None) -> "RunLog":
        """What the steps of a run, by default the latest, have printed so far. Secrets are masked."""
        from kale_ext.runs.logs.stored import StoredLogs

        logs = StoredLogs(self.path, step, run)
        return logs.summary(logs.lines())

    def follow_logs(self, step: str | None = None, run: str | None = None) -> Iterator["LogLine"]:
        """Each line that a run's steps have printed, and then each new one until the run or step ends."""
        from kale_ext.runs.logs.stored import StoredLogs

        return StoredLogs(self.path, step, run).lines(follow=True)

    def report(self, run: str | None = None) -> "Report":
        """The profile and lineage of a run, by default the latest."""
        from kale_ext.reports.report import RunReporter

        return RunReporter(self.path, run).report()

    def reader_report(
        self, output: Path | str, run: str | None = None, *, force: bool = False
    ) -> "ReaderReport":
        """Write the Markdown and outputs of a run, by default the latest, as one HTML file without code."""
        from kale_ext.runs.reader_report import write_reader_report

        return write_reader_report(self.path, Path(output), run, force)

    def lineage(self, name: str, run: str | None = None, *, step: str | None = None) -> "Provenance":
        """What a variable or metric came from, and what depends on it."""
        from kale_ext.reports.report import RunReporter

        return RunReporter(self.path, run).provenance(name, step)

    def diagnose(
        self, run: str | None = None, *, rules: Sequence[Path | str] = (), slow: bool = False
    ) -> "Diagnosis":
        """Why a run, by default the latest, failed. `rules` are more files of rules."""
        from kale_ext.diagnosis.diagnose import diagnose

        return diagnose(self.path, run, rules=[Path(file) for file in rules], slow=slow)

    def collect(self, directory: Path | str, run: str | None = None) -> "CollectionResult":
        """Write a run's evidence to a new folder."""
        from kale_ext.diagnosis.diagnose import collect

        return collect(self.path, Path(os.path.abspath(directory)), run)

    def gc(
        self,
        max_size: str | int = history.DEFAULT_MAX_SIZE,
        *,
        dry_run: bool = False,
        drop_kept: bool = False,
    ) -> GcResult:
        """Shrink the `.kale/` folder, which the notebooks beside this one share.

        The variables that runs were asked to keep stay, unless `drop_kept`.
        """
        return history.free_space(self.path.parent, max_size, dry_run, drop_kept=drop_kept)
