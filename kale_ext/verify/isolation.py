"""Gives each run of one `verify` the same files to start from, and finds what each run left."""

import os
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Self

from kale_ext.model.traces import Traces
from kale_ext.runs.request import RunRequest
from kale_ext.store.masked_logs import file_holds_secret
from kale_ext.util.file_state import ABSENT
from kale_ext.verify.journal import Journal, below, restore_all
from kale_ext.verify.models import Caveat, WrittenFile
from kale_ext.verify.saved_file import SavedFile, is_folder, status_of

_CLOCK_TICK_NS = 20_000_000
"""How far a file's time may lag behind the clock."""


class Isolation:
    """The journals of one `verify`, which holds the run lock meanwhile.

    They are in `.kale/verify/`, and are removed at the end unless they may hold the only copy of a file.
    """

    def __init__(self, request: RunRequest, run_id: str) -> None:
        self._notebook_folder = Path(os.path.realpath(request.notebook.parent))
        store = request.project_store()
        self._folder = store.folder / "verify" / store.key / run_id
        self._engine = request.options["engine"]
        self._secrets = request.secrets
        self._numbers = count(1)
        self._first: Journal | None = None
        self._made_by_pipeline: list[Path] = []
        self._began_ns = time.time_ns() - _CLOCK_TICK_NS
        self._not_undone = 0
        self._has_finished_run = False
        self.caveats: list[Caveat] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # An interrupted pipeline may have removed files whose successors it has not written yet.
        is_interrupted = exception[0] and self._has_finished_run and any(self._folder.glob("1/before"))
        if not self._not_undone and not is_interrupted:
            shutil.rmtree(self._folder, ignore_errors=True)

    def leftovers_notice(self) -> str | None:
        """Tells of the journals that an earlier `verify` left. The files may have been edited since."""
        folders = sorted(str(folder) for folder in self._folder.parent.glob("*/*/before"))
        if not folders:
            return None
        return (
            "An earlier verify was stopped, or could not put all files back. What they held before is in "
            f"{', '.join(folders)}. Delete {self._folder.parent} when you no longer need that."
        )

    def backups_notice(self) -> str | None:
        """Tells where this `verify` has the files that it did not put back."""
        return f"What the files held before is kept in {self._folder}." if self._not_undone else None

    @contextmanager
    def _journal(self) -> Iterator[Journal]:
        journal = Journal(self._folder / str(next(self._numbers)))
        self._not_undone += 1
        try:
            yield journal
        finally:
            with ThreadPoolExecutor(1) as pool:  # Ctrl-C does not stop another thread halfway.
                pool.submit(self._undo, journal).result()

    def _undo(self, journal: Journal) -> None:
        caveats = journal.undo()
        self.caveats += caveats
        if not any(caveat.path and journal.has_backup(Path(caveat.path)) for caveat in caveats):
            self._not_undone -= 1

    @contextmanager
    def undone(self) -> Iterator[tuple[Journal, dict[str, WrittenFile]]]:
        """A journal for a kernel's run, which is undone at the end. The dict then has what the run left."""
        files: dict[str, WrittenFile] = {}
        with self._journal() as journal:
            self._first = self._first or journal
            yield journal, files
        self._has_finished_run = True
        for saved in journal.changed:
            files[self._name(saved.path)] = WrittenFile(journal.left_at(saved.path))

    @contextmanager
    def rewound(self) -> Iterator[None]:
        """Have the files as they were before the pipeline ran, and afterwards as it left them."""
        assert self._first
        originals = [*self._first.changed, *(SavedFile(path, None) for path in self._made_by_pipeline)]
        with self._journal() as journal:
            for saved in originals:
                (journal.before_write if saved.is_restored_in_place() else journal.before_replace)(saved.path)
                if journal.would_lose(saved.path):
                    message = f"'{saved.path}' is too large to set aside, so the kernel did not run again."
                    self.caveats.append(Caveat("not-restored", str(saved.path), message))
                    break
            else:
                self.caveats += restore_all(originals)
            journal.settle_all()
            yield

    def pipeline_files(
        self, kernel_files: Iterable[str], traces: Sequence[tuple[str | None, Traces]]
    ) -> dict[str, WrittenFile]:
        """What is now at each path that the kernel or the pipeline changed, less those with a caveat."""
        names = set(kernel_files)
        if self._engine == "kfp-local":
            if names:
                message = "The steps of kfp-local write in folders of their own, so no file was compared."
                self.caveats.append(Caveat("files-elsewhere", None, message))
            return {}
        steps: dict[str, str | None] = {}
        existed: dict[str, bool] = {}
        for step, each in traces:
            for given in {*each.input_files, *each.output_files}:
                path = self._notebook_folder / given
                name = self._name(Path(os.path.realpath(path.parent), path.name))
                was_there = each.input_files.get(given, ABSENT) != ABSENT
                existed.setdefault(name, was_there)
                if given in each.output_files:
                    steps[name] = step
        for name in steps.keys() - names:
            path = self._notebook_folder / name
            status = status_of(path)
            if status.st_ctime_ns >= self._began_ns if status else existed[name]:
                names.add(name)
                if status and not existed[name] and (not is_folder(status) or self._is_new(path, steps)):
                    self._made_by_pipeline.append(path)
        names -= {self._name(Path(caveat.path)) for caveat in self.caveats if caveat.path}
        return {name: WrittenFile(self._notebook_folder / name, steps.get(name)) for name in names}

    def _is_new(self, folder: Path, written: Iterable[str]) -> bool:
        """Whether a folder holds only what the pipeline wrote."""
        return all(self._name(inner) in written for inner in folder.rglob("*"))

    def keep_kernel_files(self, names: Iterable[str], folder: Path) -> str | None:
        """Move the first kernel run's version of these files to `folder`, and return a notice if any."""
        assert self._first
        for name in names:
            left = self._first.left_at(self._notebook_folder / name)
            kept = below(folder, Path(name)) if os.path.isabs(name) else folder / name
            with suppress(OSError):
                if left.is_file() and not file_holds_secret(left, self._secrets):
                    kept.parent.mkdir(parents=True, exist_ok=True)
                    left.replace(kept)
        return f"The kernel's versions of the files that differ are in {folder}." if folder.exists() else None

    def _name(self, path: Path) -> str:
        is_inside = path.is_relative_to(self._notebook_folder)
        return str(path.relative_to(self._notebook_folder) if is_inside else path)
