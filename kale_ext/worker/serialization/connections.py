"""Reducers for the connections of SQLite and DuckDB that have no state of their own. Loading connects again.

`tracing/sqlite_calls.py` and `tracing/duckdb_calls.py` keep the records that tell which those are. They also
make the database's file an input of each query, so the file's content need not be in the pickle.
"""

import functools
import gc
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from kale_ext.worker.serialization.functions import Reduced
from kale_ext.worker.serialization.stdlib import UnpicklableError, name_of

Columns = tuple[tuple[str, str], ...]
"""The name and the SQL type of each column of a result."""


@dataclass(eq=False)
class Database:
    """What is known of a connection's database, and of how it was opened."""

    path: str = ""
    """The real path of its file. Empty if it is in memory."""
    options: dict[str, Any] = field(default_factory=dict)
    """The keyword arguments with which `connect` opens it again."""
    inode: int = 0
    has_state: bool = False
    """Whether anything but reading has been done, so that a new connection could behave otherwise."""
    log: str = ""
    """SQLite's write-ahead log. Only the last connection to close writes it into the file."""
    is_locked: bool = False
    """Whether the connection keeps other processes from opening the file."""

    def allows_copies(self) -> bool:
        """Whether an idle connection in one process makes no difference to those in others."""
        return not self.is_locked and not (self.log and inode_of(self.log))

    def is_as_opened(self) -> bool:
        """Whether connecting again would give the same."""
        return not self.has_state and (not self.path or inode_of(self.path) == self.inode)


@dataclass(eq=False)
class Session:
    """What is known of one connection."""

    database: Database
    has_rows: bool = False
    """Whether it may have rows that are still to be fetched."""
    is_closed: bool = False


SESSIONS: WeakKeyDictionary[Any, Session] = WeakKeyDictionary()
"""The connections that have been watched since they were made. SQLite's are here by their `key_of`."""

_CACHE: Any = type(functools.cache(print))

HOLDS_LOCKS = frozenset({"Connection", "Cursor", "DuckDBPyConnection", "File"})
"""The names of the types whose saved values may lock a file. Two processes must not have a copy at once."""


def inode_of(path: str) -> int:
    """The inode of a file, or 0. Opening and closing the file would drop this process's locks on it."""
    try:  # Not by `os.stat`, which the tracer would take for the notebook's asking for the file's times.
        return int(sys.modules[os.name].stat(path).st_ino)
    except OSError:
        return 0


def key_of(connection: Any) -> Any:
    """What stands for a connection in `SESSIONS`, or None.

    No weak reference can point to SQLite's. Its cache of statements lives for as long as it is open.
    """
    if type(connection).__weakrefoffset__:
        return connection
    caches = (each for each in gc.get_referents(connection) if type(each) is _CACHE)
    return next((each for each in caches if each.__wrapped__ is connection), None)


def _session_of(connection: Any, saving: bool) -> Session:
    session = None if (key := key_of(connection)) is None else SESSIONS.get(key)
    if session and (
        session.is_closed
        or (
            session.database.is_as_opened()
            and not session.has_rows
            and (not saving or session.database.allows_copies())
        )
    ):
        return session
    raise UnpicklableError(name_of(type(connection)))


def _check_file(path: str, inode: int) -> None:
    if path and inode_of(path) != inode:
        raise OSError(f"{path} has been replaced since it was opened")


def _reduce_sqlite(connection: Any, saving: bool) -> Reduced:
    factories = {name: getattr(connection, name) for name in ("row_factory", "text_factory")}
    try:
        in_transaction = connection.in_transaction
    except connection.ProgrammingError:
        return _make_closed, ("sqlite3",), (None, factories)
    session = _session_of(connection, saving)
    if in_transaction:
        raise UnpicklableError("a sqlite3.Connection in a transaction")
    database = session.database
    modes = {
        name: getattr(connection, name)
        for name in ("isolation_level", "autocommit")
        if hasattr(connection, name)
    }
    return _make_sqlite, (database.path, database.inode, database.options | modes), (None, factories)


def _make_closed(module: str) -> object:
    connection = __import__(module).connect(":memory:")
    connection.close()
    return connection


def _make_sqlite(path: str, inode: int, options: dict[str, Any]) -> object:
    _check_file(path, inode)
    return __import__("sqlite3").connect(**options)


def _reduce_cursor(cursor: Any, saving: bool) -> Reduced:
    if any(type(each).__name__ == "Statement" for each in gc.get_referents(cursor)):
        raise UnpicklableError("a sqlite3.Cursor with rows that are still to be fetched")
    cursor.fetchone()  # It raises if the cursor is closed.
    settings = {name: getattr(cursor, name) for name in ("row_factory", "arraysize")}
    return _make_cursor, (cursor.connection, last_columns(cursor)), (None, settings)


def _make_cursor(connection: Any, columns: Columns | None) -> object:
    cursor = connection.cursor()
    give_columns(cursor, columns)
    return cursor


def _reduce_duckdb(connection: Any, saving: bool) -> Reduced:
    session = _session_of(connection, saving)
    if session.is_closed:
        return _make_closed, ("duckdb",)
    database = session.database
    return _make_duckdb, (database.path, database.inode, database.options, last_columns(connection))


def _make_duckdb(path: str, inode: int, options: dict[str, Any], columns: Columns | None) -> object:
    _check_file(path, inode)
    connection = __import__("duckdb").connect(**options)
    give_columns(connection, columns)
    return connection


def _refuse_relation(relation: Any, saving: bool) -> Reduced:
    raise UnpicklableError("a DuckDB relation")


def describe_cursor(cursor: Any) -> tuple[object, ...]:
    """All that is saved of a cursor or a DuckDB connection but its `last_columns`, which a query changes."""
    if hasattr(cursor, "connection"):
        return cursor.connection, *_reduce_cursor(cursor, saving=False)[2][1].values()
    return tuple(map(repr, _reduce_duckdb(cursor, saving=False)[1][:3]))


def last_columns(cursor: Any) -> Columns | None:
    """The columns of the last query, which `description` still tells when all its rows are fetched."""
    description = cursor.description
    return description and tuple((name, str(kind or "")) for name, kind, *_ in description)


def give_columns(cursor: Any, columns: Columns | None) -> None:
    """Leave a cursor as a query with these columns does, by running one that gives no rows."""
    if columns:
        items = (
            '{} as "{}"'.format(f"null::{kind}" if kind else "null", name.replace('"', '""'))
            for name, kind in columns
        )
        cursor.execute(f"select {', '.join(items)} limit 0").fetchall()


REDUCERS: dict[str, Callable[[Any, bool], Reduced]] = {
    "sqlite3.Connection": _reduce_sqlite,
    "sqlite3.Cursor": _reduce_cursor,
    "_duckdb.DuckDBPyConnection": _reduce_duckdb,
    "_duckdb.DuckDBPyRelation": _refuse_relation,
    "duckdb.DuckDBPyRelation": _refuse_relation,
}
"""By "package.Name" of the exact type. Each is also told whether the pickle is to be saved."""
