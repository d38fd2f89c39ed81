"""Pairs a store's histories with the notebooks that are in its folder now."""

from collections.abc import Callable
from dataclasses import dataclass

from kale_ext.store.identity.evidence import Content, NotebookFile

_LIKENESS_UNDER_SAME_NAME = 0.3
_LIKENESS_UNDER_OTHER_NAME = 0.8


@dataclass(frozen=True, slots=True)
class History:
    """A history's key, and its notebook's file as it was last seen."""

    key: str
    name: str
    seen: float = 0.0
    """When that was, in Unix time."""
    inode: int | None = None
    """None if the file has not been seen: the notebook was unsaved, or was run by an earlier release."""
    born: float | None = None
    content: Content | None = None
    changed: float | None = None
    """When the file had last changed. While that stays, `content` need not be read again."""
    is_deleted: bool = False
    """Whether Jupyter has told of the file's deletion. Its name then counts for nothing."""


def is_same_file(history: History, file: NotebookFile) -> bool:
    """Whether this is the very file that was seen, whatever has been written into it."""
    if not file.inode or file.inode != history.inode or file.born != history.born:
        return False
    # Without a birth time, this may be a new file that was given a deleted one's inode.
    return bool(file.born) or _has_name(history, file) or _has_cells(history, file) or _is_like(history, file)


def match(
    histories: list[History], files: list[NotebookFile], wanted: str | None = None
) -> dict[str, NotebookFile]:
    """The file of each history that has one, by the history's key. The strongest evidence is used first.

    If only the history of the file named `wanted` matters, other files are read only where they bear on it.
    """
    found: dict[str, NotebookFile] = {}
    free = {file.name: file for file in files}

    def unmatched() -> list[History]:
        return sorted((each for each in histories if each.key not in found), key=lambda each: -each.seen)

    def pair_by_name(fits: Callable[[History, NotebookFile], bool]) -> None:
        for history in unmatched():
            if (file := free.get(history.name)) and fits(history, file):
                found[history.key] = free.pop(file.name)

    def pair_elsewhere(fits: Callable[[History, NotebookFile], bool], reads_files: bool = True) -> None:
        for history in unmatched():
            if reads_files and wanted:
                is_relevant = wanted in free and (history.name == wanted or fits(history, free[wanted]))
                if not is_relevant:
                    continue
            fitting = [file for file in free.values() if fits(history, file)]
            if len(fitting) == 1:  # Of two copies, neither has the better claim.
                found[history.key] = free.pop(fitting[0].name)

    def is_regenerated(history: History, file: NotebookFile) -> bool:
        if not file.content:
            return not history.is_deleted  # It is being written, or merged.
        is_anothers = any(_has_cells(other, file) for other in unmatched() if other is not history)
        return not history.is_deleted and _is_like(history, file) and not is_anothers

    def is_rewritten_elsewhere(history: History, file: NotebookFile) -> bool:
        # A file that was there when the notebook was last seen is a copy.
        is_new = ((history.inode and file.born) or file.changed) >= history.seen
        return is_new and (_has_cells(history, file) or _has_code_without_ids(history, file))

    pair_by_name(is_same_file)
    pair_elsewhere(is_same_file, reads_files=False)  # Renamed
    pair_by_name(_has_cells)  # Replaced by an editor or by Git
    pair_by_name(is_regenerated)
    pair_elsewhere(is_rewritten_elsewhere)  # Renamed and replaced, as `git pull` does it
    pair_by_name(_may_be_the_same)
    return found


def _has_name(history: History, file: NotebookFile) -> bool:
    return history.name == file.name and not history.is_deleted


def _has_cells(history: History, file: NotebookFile) -> bool:
    old = history.content
    return bool(old and old.ids and file.content and old.shares_cells_with(file.content))


def _is_like(history: History, file: NotebookFile, least: float = _LIKENESS_UNDER_SAME_NAME) -> bool:
    return bool(history.content and file.content and history.content.likeness_to(file.content) >= least)


def _has_code_without_ids(history: History, file: NotebookFile) -> bool:
    """Whether a notebook that has no random cell ids, such as a script, has nearly the same code."""
    if history.is_deleted or not history.content or history.content.ids:
        return False
    is_same_format = history.name.rpartition(".")[2] == file.name.rpartition(".")[2]
    return is_same_format and _is_like(history, file, _LIKENESS_UNDER_OTHER_NAME)


def _may_be_the_same(history: History, file: NotebookFile) -> bool:
    """Whether the name is all that there is to go by, or the code does not speak against it."""
    is_unknown = history.inode is None or history.content in (None, Content())
    return not history.is_deleted and (is_unknown or _is_like(history, file))
