"""Compares the files that a pipeline left with those that one or more kernel runs left."""

import filecmp
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kale_ext.verify.contents import SQLITE_SIDE_FILES, file_lines, is_database
from kale_ext.verify.lines import MISSING, DifferingLine, first_differing_line
from kale_ext.verify.models import Difference, NotebookOutcome

_MAX_SHOWN_CHARACTERS = 1000


def file_differences(
    kernels: Sequence[NotebookOutcome], pipeline: NotebookOutcome
) -> Iterator[tuple[Difference, bool]]:
    """Each path at which the pipeline differs from the first kernel run, and whether that is steady."""
    varying_folders = _folders_with_varying_names(kernels)
    for path, written in sorted(pipeline.files.items()):
        locations = [_location(kernel, path) for kernel in kernels]
        if _is_side_file(path, pipeline) or _is_identical(locations[0], written.location):
            continue
        kernel_lines = list(map(_lines_at, locations))
        if locations[0] is None:
            if not written.location.is_dir():
                is_steady = not any(locations) and _known_folder(path, kernels) not in varying_folders
                left = "(changed)" if os.path.lexists(written.location) else "(removed)"
                message = f"Only the pipeline changes '{path}'."
                yield Difference("file", None, written.step, message, "(untouched)", left, path), is_steady
        elif line := first_differing_line(kernel_lines, _lines_at(written.location)):
            has_pid = not line.is_steady and _holds_process_id(line, kernels, kernel_lines)
            message = _message(path, locations[0], written.location, line, has_pid)
            shown = (line.kernel[:_MAX_SHOWN_CHARACTERS], line.pipeline[:_MAX_SHOWN_CHARACTERS])
            difference = Difference("file", None, written.step, message, shown[0], shown[1], path)
            yield difference, line.is_steady or has_pid


def _location(outcome: NotebookOutcome, path: str) -> Path | None:
    return outcome.files[path].location if path in outcome.files else None


def _message(path: str, kernel: Path, pipeline: Path, line: DifferingLine, has_pid: bool) -> str:
    if not os.path.lexists(pipeline):
        return f"Run All leaves '{path}', and the pipeline does not."
    if not os.path.lexists(kernel):
        return f"The pipeline leaves '{path}', and Run All does not."
    if has_pid:
        return f"The file '{path}' differs: it holds the id of the process that wrote it."
    if _is_binary(kernel) and not is_database(kernel):
        return f"The binary file '{path}' differs. Some formats store equal values in different ways."
    return f"The file '{path}' differs" + ("." if _is_binary(kernel) else f" in line {line.number}.")


def _is_binary(location: Path) -> bool:
    if not _is_regular(location) or not os.access(location, os.R_OK):
        return False
    with location.open("rb") as file:
        return b"\0" in file.read(4096)


def _is_regular(location: Path) -> bool:
    return location.is_file() and not location.is_symlink()


def _is_identical(kernel: Path | None, pipeline: Path) -> bool:
    """Whether two files have the same bytes. A file that both runs only moved is not read."""
    if not (kernel and _is_regular(kernel) and _is_regular(pipeline)):
        return False
    if any(os.path.exists(f"{location}-wal") for location in (kernel, pipeline)):
        return False
    try:
        filecmp.clear_cache()
        return kernel.samefile(pipeline) or filecmp.cmp(kernel, pipeline, shallow=False)
    except OSError:
        return False


def _lines_at(location: Path | None) -> list[str]:
    if location is None or not os.path.lexists(location):
        return [MISSING, "(no file)"]
    if location.is_symlink():
        return [f"(a link to {os.readlink(location)})"]
    if not location.is_file():
        return ["(a folder)" if location.is_dir() else "(a special file)"]
    try:
        return file_lines(location)
    except OSError as error:
        return [f"(unreadable: {error.strerror}, {location})"]


def _is_side_file(path: str, pipeline: NotebookOutcome) -> bool:
    location = str(pipeline.files[path].location)
    return location.endswith(SQLITE_SIDE_FILES) and is_database(Path(location.rpartition("-")[0]))


def _holds_process_id(
    line: DifferingLine, kernels: Sequence[NotebookOutcome], kernel_lines: list[list[str]]
) -> bool:
    """Whether the line has the kernel's own id in each run. Unlike chance, that ties a file to a process."""
    return all(
        re.search(rf"(?<![\d.]){kernel.pid}(?!\d)", "".join(lines[line.number - 1 : line.number]))
        for kernel, lines in zip(kernels, kernel_lines, strict=True)
    )


def _folders_with_varying_names(kernels: Sequence[NotebookOutcome]) -> set[Path]:
    """The folders in which the kernel runs leave different names, such as names with the time in them."""
    left = [{path for path, file in each.files.items() if os.path.lexists(file.location)} for each in kernels]
    return {Path(path).parent for path in set.union(*left) - set.intersection(*left)}


def _known_folder(path: str, kernels: Sequence[NotebookOutcome]) -> Path:
    """The nearest folder above a path in or below which a kernel run changed anything."""
    folders = {parent for kernel in kernels for each in kernel.files for parent in Path(each).parents}
    return next((parent for parent in Path(path).parents if parent in folders), Path(path).parent)
