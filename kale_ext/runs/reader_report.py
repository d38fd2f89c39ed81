"""Writes the reader's report of a run from what the run has stored, in which secrets are masked."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from kale_ext.masking.secrets import Secrets
from kale_ext.model.errors import UsageError
from kale_ext.notebook.file_formats import read_notebook
from kale_ext.notebook.reader_report import READER_REPORT, prose_of, render_reader_report
from kale_ext.output_file import OutputFile
from kale_ext.runs.history import find_run
from kale_ext.store.attempt import Attempt
from kale_ext.store.cell_outputs import Output
from kale_ext.store.project import ProjectStore
from kale_ext.store.trust.run_signatures import RunSignatures
from kale_ext.store.variables import snapshot_of
from kale_ext.util.json_codec import READ_ERRORS


@dataclass(frozen=True, slots=True)
class ReaderReport:
    """A reader's report that was written."""

    run: str
    status: str
    """The run's status."""
    html: str
    """The page's path."""
    notices: list[str]


def write_reader_report(
    notebook: Path, output: Path, run: str | None = None, force: bool = False
) -> ReaderReport:
    """Write the page of a past run, by default the latest. Raises UsageError."""
    if output.suffix.lower() not in (".html", ".htm", ""):
        raise UsageError(f"A reader's report is an HTML page. Name an .html file, not {output.name}.")
    file = OutputFile(output.absolute(), READER_REPORT, force)
    file.check()
    store, record = ProjectStore(notebook), find_run(notebook, run)
    secrets = Secrets(notebook.parent, os.environ)
    secrets.add_surroundings()
    folder, notices = store.run_folder(record.id), []
    attempts = []
    for step in record.all_steps:
        # A record may come from someone else, so only the last element of a folder's name counts.
        attempts += (own := [Attempt(folder / Path(name).name) for name in step.logs])
        if step.status in ("succeeded", "cached") and not all(each.folder.exists() for each in own):
            raise UsageError(f"The outputs of run {record.id} have been removed to free space.")
    signatures, snapshot_file = RunSignatures(folder), store.snapshot_file(record.id)
    try:
        shown = (store.prose_file(record.id), *(each.outputs_file for each in attempts))
        is_trusted = snapshot_file.exists() and all(
            signatures.is_signed(each, each.read_bytes())
            for each in (snapshot_file, *shown)
            if each.exists() and each.stat().st_size
        )
        if store.prose_file(record.id).exists():
            prose = json.loads(store.prose_file(record.id).read_bytes())
        else:
            prose = prose_of(read_notebook(notebook))
            notices.append(f"Run {record.id} has no copy of the Markdown, so the page has the present text.")
        if not is_trusted:
            notices.append(
                f"Run {record.id} is not signed as yours, so the page has no scripts or local images."
            )
        attempts.sort(key=lambda each: int(each.folder.name.partition("-")[0]))
        outputs = outputs_by_cell(attempts, snapshot_of(store, record.id).shown_under, secrets)
        images = notebook.parent if is_trusted else None
        page = render_reader_report(secrets.masked(prose), outputs, record, images)
    except READ_ERRORS as error:
        raise UsageError(f"The outputs of run {record.id} are damaged: {error}.") from error
    file.write(page)
    return ReaderReport(record.id, record.status, str(file.path), notices)


def outputs_by_cell(
    attempts: list[Attempt], shown_under: dict[str, str], secrets: Secrets
) -> dict[str, list[Output]]:
    """The attempts' masked outputs, under the notebook's own cells. The attempts are in notebook order."""
    outputs: dict[str, list[Output]] = {}
    displays: dict[str, list[Output]] = {}
    for attempt in attempts:
        for cell, found in attempt.outputs(displays=displays).items():
            outputs.setdefault(shown_under.get(cell, cell), []).extend(found)
    return dict(secrets.masked(outputs))
