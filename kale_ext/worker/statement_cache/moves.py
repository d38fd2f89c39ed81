"""Decides whether a statement's entry holds in a project that has been moved. See `store/moves.py`."""

from collections.abc import Set
from dataclasses import replace
from pathlib import Path

from kale_ext.model.statement_cache import StatementCacheOptions, StatementEntry
from kale_ext.store.blobs import Blobs
from kale_ext.store.installed_contents import InstalledContents
from kale_ext.store.moves import Move, NotMovableError
from kale_ext.worker.statement_cache.refusal import RefusedError


class StatementMoves:
    """Adapts entries to where the notebook, its Python and the home folder are."""

    def __init__(self, options: StatementCacheOptions) -> None:
        self.origin = options.origin
        store = Path(options.folder).parent.parent.parent  # .kale/cache/NOTEBOOK/statements
        self._installed = InstalledContents(store)
        self._blobs = Blobs([store / "blobs"])

    def adapted(self, entry: StatementEntry, words: Set[str]) -> StatementEntry | RefusedError:
        """The entry with the paths that its code would use now, or why not. `words` are the code's names."""
        if not self.origin or not entry.origin:
            return entry
        move = Move(entry.traces, entry.origin, self.origin)
        telling = entry.origin.telling_words(self.origin)
        if found := telling.keys() & words:
            return RefusedError("folder", telling[min(found)])
        try:
            traces = move.traces(self._installed)
            move.check_contents(entry.blobs, self._blobs)
        except NotMovableError as error:
            return RefusedError("folder", str(error))
        return replace(entry, traces=traces)
