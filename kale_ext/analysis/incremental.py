"""Outlines of notebooks that are being edited: analysis starts again just above the edit."""

from collections.abc import Hashable, Iterable
from threading import Lock

from kale_ext.analysis.planner import Outline, outline_of
from kale_ext.analysis.walker import Walker
from kale_ext.model.document import Document
from kale_ext.model.plan import LearnedDependency


class Outliner:
    """Keeps the last walk of a few notebooks. Any thread may use it."""

    def __init__(self, most_notebooks: int = 4) -> None:
        self._most_notebooks = most_notebooks
        self._idle: dict[Hashable, Walker] = {}
        self._lock = Lock()

    def outline(
        self, notebook: Hashable, document: Document, learned_dependencies: Iterable[LearnedDependency] = ()
    ) -> Outline:
        """`notebook` only chooses a walk that is likely to fit; the outline does not depend on it."""
        # A walk is taken out while in use, so no two threads share one, and a failed one is dropped.
        with self._lock:
            walk = self._idle.pop(notebook, None) or Walker(resumable=True)
        outline = outline_of(document, learned_dependencies, walk)
        with self._lock:
            self._idle[notebook] = walk
            if len(self._idle) > self._most_notebooks:
                del self._idle[next(iter(self._idle))]
        return outline
