"""Incremental analysis of notebooks that are being edited: it starts again just above the edit."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from threading import Lock

from kale_ext.analysis.planner import PlanOutline, PlanSummary, outline_plan, summarize_plan
from kale_ext.analysis.walker import Walker
from kale_ext.model.document import Document
from kale_ext.model.plan import LearnedDependency


class IncrementalAnalyzer:
    """Analyses notebooks incrementally, by keeping the last walker of a few of them.

    Any thread may use it.
    """

    def __init__(self, max_notebooks: int = 4) -> None:
        self._max_notebooks = max_notebooks
        self._idle: dict[Hashable, Walker] = {}
        self._lock = Lock()

    def summary(
        self, notebook: Hashable, document: Document, learned_dependencies: Iterable[LearnedDependency] = ()
    ) -> PlanSummary:
        """Analyse a document.

        `notebook` only chooses a walker that is likely to fit; no result depends on it.
        """
        with self._walker_for(notebook) as walker:
            return summarize_plan(document, learned_dependencies, walker)

    def outline(
        self, notebook: Hashable, document: Document, learned_dependencies: Iterable[LearnedDependency] = ()
    ) -> PlanOutline:
        """As `summary`, with the parts and the replayable statements."""
        with self._walker_for(notebook) as walker:
            return outline_plan(document, learned_dependencies, walker)

    @contextmanager
    def _walker_for(self, notebook: Hashable) -> Iterator[Walker]:
        # A walker is taken out while in use, so no two threads share one, and a failed one is dropped.
        with self._lock:
            walker = self._idle.pop(notebook, None) or Walker(resumable=True)
        yield walker
        with self._lock:
            self._idle[notebook] = walker
            if len(self._idle) > self._max_notebooks:
                del self._idle[next(iter(self._idle))]
