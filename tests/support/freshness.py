"""Asks which results are stale, and how far each cell got, as the server does."""

from kale_ext import Pipeline
from kale_ext.analysis.incremental import IncrementalAnalyzer
from kale_ext.runs.freshness.cell_statuses import cell_statuses
from kale_ext.runs.freshness.recorded_run import RecordedRun
from kale_ext.runs.freshness.staleness import staleness_of
from kale_ext.store.project import ProjectStore

_ANALYZER = IncrementalAnalyzer()


def staleness(path, record, content=None, **parameters):
    """Compare a run with the notebook's file, or with `content` in its place."""
    store, document = ProjectStore(path), Pipeline.open(path, content=content).document
    outline = _ANALYZER.outline(path, document, store.learned_dependencies())
    return staleness_of(RecordedRun(store, record), document, outline, parameters)


def statuses(path, record):
    return cell_statuses(RecordedRun(ProjectStore(path), record))
