"""Starts to watch SQLite and DuckDB once they are imported, and tells the worker what they hold."""

import re
import sys
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING
from weakref import WeakSet

from kale_ext.libraries.known import add_watched
from kale_ext.worker.serialization.connections import SESSIONS, Session
from kale_ext.worker.tracing.sqlite_calls import SqliteCalls

if TYPE_CHECKING:
    from kale_ext.worker.tracing.duckdb_calls import DuckdbCalls

DUCKDB = ("duckdb", "_duckdb")


class Databases:
    """Without a monitor nothing is watched: SQLite keeps code out of the cache, and DuckDB is unknown."""

    def __init__(self) -> None:
        self.report: Callable[[str], None] = lambda reason: None
        """Keeps the running code out of the cache."""
        self.read: Callable[[str], None] = lambda path: None
        """Makes a file an input of the running code."""
        self._sqlite: SqliteCalls | None = None
        self._duckdb: DuckdbCalls | None = None
        self._has_seen_duckdb = False
        self._shared_uses = 0
        self._counted: WeakSet[Session] = WeakSet()

    def _report(self, reason: str) -> None:
        self.report(reason)

    def watch_new_modules(self) -> None:
        if not self._sqlite and hasattr(sys.modules.get("sqlite3"), "connect"):
            self._sqlite = SqliteCalls(self._report)
        if not self._has_seen_duckdb and hasattr(sys.modules.get("duckdb"), "sql"):
            from kale_ext.worker.tracing.duckdb_calls import DuckdbCalls, can_watch_duckdb

            self._has_seen_duckdb = True
            if can_watch_duckdb():
                self._duckdb = DuckdbCalls(self._report, self.read)
                add_watched(*DUCKDB)

    def pass_over_old_modules(self) -> None:
        """Call this before an import. What a thread has imported unnoticed may have state by now."""
        self._has_seen_duckdb |= "duckdb" in sys.modules

    @property
    def is_connecting(self) -> bool:
        """Whether a connection to SQLite is being made that will be watched."""
        return bool(self._sqlite and self._sqlite.is_connecting)

    @property
    def has_duckdb_state(self) -> bool:
        """Whether DuckDB has state that no variable holds, as in its default connection."""
        return bool(self._duckdb and self._duckdb.shared.has_state)

    def has_changed_duckdb(self) -> bool:
        """Whether code since the last call may have left state in DuckDB that no variable holds."""
        if not self._duckdb:
            return False
        before, self._shared_uses = self._shared_uses, self._duckdb.shared_uses
        return before != self._shared_uses

    def names_sought(self, frame: FrameType) -> set[str] | None:
        """If a frame asks for its callers' for a DuckDB query, the variables that the query may name."""
        asker = frame.f_back if frame.f_globals.get("__name__") == "inspect" else frame
        if not self._duckdb or not asker or asker.f_globals.get("__name__") != "duckdb._seam":
            return None
        return set(re.findall(r"\w+", self._duckdb.query))

    def take_idle_files(self) -> set[str]:
        """The files of the connections made since the last call, if those have done nothing but read."""
        new = [session for session in list(SESSIONS.values()) if session not in self._counted]
        self._counted.update(new)
        databases = [session.database for session in new if not session.is_closed]
        paths = {each.path for each in databases} - {each.path for each in databases if each.has_state}
        return {path + ending for path in paths - {""} for ending in ("", "-wal")}
