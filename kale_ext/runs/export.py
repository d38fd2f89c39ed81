"""Takes a variable out of a past run, as a file that opens without kale-ext.

The value is loaded and written by a process of the notebook's kernel, which has the notebook's libraries.
This process unpickles nothing, so the server may call it.
"""

import csv
import json
import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import islice, zip_longest
from pathlib import Path

from kale_ext.masking.names import HIDDEN
from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import KaleError, UsageError
from kale_ext.model.export import ANSWER_FILE, COPY_FILE, DATA_FILE, FORMATS, Export
from kale_ext.output_file import FileKind, OutputFile, starts_with
from kale_ext.runs.history import find_run
from kale_ext.runs.remake import run_code
from kale_ext.runs.unfinished import check_is_final
from kale_ext.store.project import ProjectStore
from kale_ext.store.unsaved_variables import copy_of, is_unsaved
from kale_ext.store.variables import SavedVariables

_MODULE = "__import__('importlib').import_module('kale_ext.worker.value_files.writing')"
_MAX_LISTED = 15


def write_variable(
    notebook: Path,
    name: str,
    output: Path,
    run: str | None = None,
    step: str | None = None,
    format: str | None = None,
    force: bool = False,
    trust: bool = False,
) -> Export:
    """Write a variable to a file, by default in the format of the file's extension. Raises UsageError."""
    format = format or _format_of(output)
    if format not in _KINDS:
        raise UsageError(f"A file cannot have the format '{format}'. Choose one of {', '.join(_KINDS)}.")
    file = OutputFile(output.absolute(), _KINDS[format], force)
    if _is_same(file.path, notebook):
        raise UsageError(f"{output} is the notebook. Name another file.")
    file.check()
    saved = _final_variables(notebook, name, run, step, trust)
    if not force and any(_is_same(file.path, notebook.parent / path) for path in _files_only_read(saved)):
        raise UsageError(f"{output} is an input of the notebook. Name another file, or pass --force.")
    export, data = _export(notebook, saved, name, step, format)
    file.write(data)
    return replace(export, path=str(file.path))


def read_variable(
    notebook: Path, name: str, format: str, run: str | None = None, step: str | None = None
) -> tuple[Export, bytes]:
    """A variable's bytes in one of `FORMATS`. Raises UsageError."""
    return _export(notebook, _final_variables(notebook, name, run, step, False), name, step, format)


def _final_variables(
    notebook: Path, name: str, run: str | None, step: str | None, trust: bool
) -> SavedVariables:
    """A run's variables, checked to include `name`. An earlier run is never used in place of the latest."""
    saved = SavedVariables.of(ProjectStore(notebook), find_run(notebook, run), step, trust=trust)
    if name.isidentifier() and step is None:
        check_is_final(saved, name)
    names = [each for each in saved.state.names if each.isidentifier()]
    if name not in names:
        own = sorted(each for each in names if each in saved.state.writers and not each.startswith("_"))
        listed = (
            f"It has {', '.join(own[:_MAX_LISTED])}{', ...' if own[_MAX_LISTED:] else '.'}" if own else ""
        )
        place = f" after step '{step}'" if step else ""
        hint = did_you_mean(name, names) or listed
        raise UsageError(f"Run {saved.record.id} has no variable '{name}'{place}. {hint}".strip())
    saved.require_trust()
    return saved


def _export(
    notebook: Path, saved: SavedVariables, name: str, step: str | None, format: str
) -> tuple[Export, bytes]:
    record = saved.record
    with tempfile.TemporaryDirectory(prefix="kale-ext-", ignore_cleanup_errors=True) as temporary:
        folder, arguments = Path(temporary), f"{name!r}, {format!r}, {temporary!r}"
        if not is_unsaved(saved, name) and (reason := saved.why_unloadable(name)):
            raise UsageError(reason)
        if (copy := copy_of(saved, name)) is not None:
            (folder / COPY_FILE).write_bytes(copy)
            run_code(notebook, saved, f"{_MODULE}.write_copy({arguments})")
        elif is_unsaved(saved, name) or saved.makers_of([name]):
            run_code(notebook, saved, f"{_MODULE}.write_value({arguments}, lambda: {name})", remade=name)
        else:
            source = (str(notebook), record.id, step, saved.require_trust())
            run_code(notebook, saved, f"{_MODULE}.write_saved({arguments}, *{source!r})")
        answer = json.loads((folder / ANSWER_FILE).read_bytes())
        if "error" in answer:
            raise UsageError(answer["error"])
        data = (folder / DATA_FILE).read_bytes()
    notices = answer["notices"]
    if record.status != "succeeded":
        notices.append(
            f"Run {record.id} did not succeed ({record.status}). '{name}' is from its finished steps."
        )
    if _was_edited_since(notebook, saved):
        notices.append(f"The notebook's code has changed since run {record.id}, which '{name}' is from.")
    kind = answer["type"]
    return Export(
        name, kind, record.id, record.status, record.started, format, None, len(data), notices
    ), data


def _was_edited_since(notebook: Path, saved: SavedVariables) -> bool:
    """Whether the file has other code than the run had, as after an edit that `run` has refused."""
    with suppress(OSError, KaleError):
        if (
            saved.snapshot.cells
            and notebook.stat().st_mtime > datetime.fromisoformat(saved.record.started).timestamp()
        ):
            from kale_ext.runs.planned_notebook import PlannedNotebook

            cells = PlannedNotebook.open(notebook).document.cells
            now = [cell.source for cell in cells if cell.role != "skip" and cell.source.strip()]
            pairs = zip_longest(saved.snapshot.cells.values(), now, fillvalue="")
            return any(then != text and HIDDEN not in then for then, text in pairs)
    return False


def _files_only_read(saved: SavedVariables) -> set[str]:
    """The files whose content the run took, and that it did not write."""
    traces = [manifest.traces for manifest in saved.manifests if manifest.traces]
    read = {path for each in traces for path, state in each.input_files.items() if "content" in state}
    return read - {path for each in traces for path in each.output_files}


def _is_same(one: Path, other: Path) -> bool:
    with suppress(OSError, ValueError):
        return os.path.samefile(one, other)
    return False


def _format_of(output: Path) -> str:
    for name, format in FORMATS.items():
        if output.suffix.lower() in format.suffixes:
            return name
    suffixes = ", ".join(format.suffixes[0] for format in FORMATS.values() if format.suffixes)
    raise UsageError(
        f"The name {output.name!r} tells no format. End it in one of {suffixes}, or pass --format."
    )


_is_binary = starts_with(rb"PAR1|\x80[\x02-\x05]|[^\x00]*\x00")


def _is_json_data(path: Path) -> bool:
    """Whether a file is JSON, and no notebook."""
    try:
        data = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return False
    return not (isinstance(data, dict) and {"cells", "nbformat"} <= data.keys())


def _is_csv(path: Path) -> bool:
    """Whether a file is text whose first rows have one length. One column needs the extension too."""
    if _is_binary(path) or starts_with(rb'\s*(\{\s*"|\[\s*\{|<[!?a-z])')(path):
        return False
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        lengths: set[int] = set()
        with suppress(csv.Error):  # A field is longer than the module's limit.
            lengths.update(len(row) for row in islice(csv.reader(file), 100) if row)
    return len(lengths) <= 1 and (path.suffix.lower() == ".csv" or max(lengths, default=0) > 1)


_KINDS = {
    "csv": FileKind("a CSV file", _is_csv),
    "parquet": FileKind("a Parquet file", starts_with(rb"PAR1")),
    "json": FileKind("a file of JSON data", _is_json_data),
    "pickle": FileKind("a pickle", starts_with(rb"\x80[\x02-\x05]")),
}
