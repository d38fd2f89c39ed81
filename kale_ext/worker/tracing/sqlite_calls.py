"""Watches what SQLite connections do that their files do not show: state, clock reads and random numbers.

The monitor sees the files, as SQLite takes a lock for each query. The connection's authorizer is told of
each statement that is compiled, and of the functions in it, also inside views and triggers.
"""

import ctypes
import functools
import os
import re
import sys
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any
from urllib.parse import quote, unquote

from kale_ext.worker.builtin_types import set_attribute
from kale_ext.worker.serialization.connections import SESSIONS, Database, Session, inode_of, key_of

Report = Callable[[str], None]
"""Keeps the running code out of the cache, for the reason given."""

_CREATE_TABLE, _CREATE_TEMP_TABLE, _PRAGMA, _READ, _SELECT, _TRANSACTION = 2, 4, 19, 20, 21, 22
_ALTER_TABLE, _FUNCTION, _RECURSIVE = 26, 31, 33
_READING_PRAGMA = re.compile(r"(table|index|foreign_key)_(x?info|list)", re.IGNORECASE)
_DETERMINISTIC = 0x800
_DATE_FUNCTIONS = frozenset(
    {"date", "time", "datetime", "julianday", "unixepoch", "strftime", "timediff"}
    | {"current_date", "current_time", "current_timestamp"}
)
_ARGUMENTS = ("database", "timeout", "detect_types", "isolation_level", "check_same_thread", "factory")
_LEAVING_STATE = (
    "create_function create_aggregate create_window_function create_collation set_progress_handler setlimit "
    "setconfig deserialize blobopen"
)
_HIDING = ("set_authorizer", "set_trace_callback", "load_extension", "enable_load_extension")
_Clock = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


class _FileSystem(ctypes.Structure):
    """The start of `sqlite3_vfs`, up to the function by which SQLite reads the clock."""

    _fields_ = (
        ("version", ctypes.c_int),
        ("sizes", ctypes.c_int * 2),
        ("others", ctypes.c_void_p * 15),
        ("clock", ctypes.c_void_p),
    )


class SqliteCalls:
    """Replaces `sqlite3.connect` with a function whose connections are watched."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._sqlite: Any = sys.modules["sqlite3"]
        self._connect = self._sqlite.connect
        self._originals = dict(vars(self._sqlite.Connection))
        self._watch_methods()
        self._clock: object = None
        self.is_connecting = False
        """Whether the connection that is being made is a watched one."""

        @functools.wraps(self._connect)
        def connect(*arguments: Any, **options: Any) -> Any:
            given = dict(zip((*_ARGUMENTS, "cached_statements", "uri"), arguments, strict=False)) | options
            if len(given) < len(arguments) + len(options) or "factory" in given or "database" not in given:
                return self._connect(*arguments, **options)
            return self._open(given)

        connect.__module__ = "sqlite3"
        for module in ("sqlite3", "sqlite3.dbapi2"):
            vars(sys.modules[module])["connect"] = connect

    def _open(self, options: dict[str, Any]) -> Any:
        self.is_connecting = True
        try:
            volatile = self._volatile_functions
            connection = self._connect(**options)
        finally:
            self.is_connecting = False
        if (key := key_of(connection)) is None:
            self._report("uses a database that cannot be watched")
            return connection
        SESSIONS[key] = Session(database := _database_for(options))
        reference: Any = weakref.ref(key)

        def trace(callback: Callable[[str], None] | None) -> None:
            self._originals["set_trace_callback"](reference().__wrapped__, callback)

        def check_definition(statement: str) -> None:
            trace(None)
            if "random" in statement.lower():
                self._report("defines a SQL table with random values")

        def authorize(action: int, first: str | None, second: str | None, *_: object) -> int:
            if action == _FUNCTION:
                if volatile is None or str(second).lower() in volatile:
                    # A statement is compiled once, so only the connection can tell of its later uses.
                    database.has_state = True
                    self._report(f"calls the SQL function {second}()")
            elif action not in (_READ, _SELECT, _TRANSACTION, _RECURSIVE):
                database.has_state |= action != _PRAGMA or not _READING_PRAGMA.fullmatch(str(first))
                if action == _PRAGMA and str(first).lower() == "database_list":  # Not in pods
                    self._report("asks SQLite for the absolute paths of its files")  # Not in pods
                if action in (_CREATE_TABLE, _CREATE_TEMP_TABLE, _ALTER_TABLE):
                    trace(check_definition)  # We are not told of defaults.
            return 0

        self._originals["set_authorizer"](connection, authorize)
        return connection

    def _watch_methods(self) -> None:
        """Wrap the methods that leave state. With a subclass, `type(connection)` would be another."""

        def noting(name: str) -> Callable[..., Any]:
            @functools.wraps(self._originals[name])
            def method(connection: Any, /, *arguments: Any, **options: Any) -> Any:
                if name in _HIDING:
                    self._report(f"calls {name}(), after which its SQL cannot be watched")
                changed = [*arguments, options.get("target")][0] if name == "backup" else connection
                key = key_of(changed)
                result = self._originals[name](connection, *arguments, **options)
                if key is not None and (session := SESSIONS.get(key)):
                    session.is_closed |= name == "close"
                    session.database.has_state = True
                return result

            return method

        for name in self._originals.keys() & {*_LEAVING_STATE.split(), *_HIDING, "backup", "close"}:
            set_attribute(self._sqlite.Connection, name, noting(name))

    @functools.cached_property
    def _volatile_functions(self) -> frozenset[str] | None:
        """The built-in functions whose results SQLite does not vouch for. None if it does not list them."""
        with closing(self._connect(":memory:")) as scratch:
            rows = scratch.execute("pragma function_list").fetchall()
        names = {row[0] for row in rows if row[1] and row[2] == "s" and not row[5] & _DETERMINISTIC}
        names = {name for name in names if not name.startswith("sqlite_")}
        return frozenset(names - _DATE_FUNCTIONS if self._watch_clock() else names | _DATE_FUNCTIONS) or None

    def _watch_clock(self) -> bool:
        """Have SQLite tell when it reads the clock, as 'now' may come from a parameter or a row."""
        with suppress(OSError, AttributeError, ValueError):
            find = ctypes.CDLL(getattr(sys.modules["_sqlite3"], "__file__", None)).sqlite3_vfs_find
            find.restype = ctypes.POINTER(_FileSystem)
            system = find(None).contents
            if system.version >= 2 and system.clock:
                original = _Clock(system.clock)

                def read_clock(*arguments: int) -> int:
                    try:
                        self._report("reads the clock in SQL")
                    finally:
                        return int(original(*arguments))  # noqa: B012

                self._clock = clock = _Clock(read_clock)
                system.clock = ctypes.cast(clock, ctypes.c_void_p)
                return True
        return False


def _database_for(options: dict[str, Any]) -> Database:
    """The record of a database that has just been opened with these arguments."""
    name = os.fsdecode(options["database"])
    if name in ("", ":memory:"):
        return Database(options=options)
    is_uri = name.startswith("file:")
    given, _, query = name.removeprefix("file:").partition("?") if is_uri else (name, "", "")
    path = os.path.realpath(unquote(given) if is_uri else given)
    again = f"file:{quote(path)}?{query}" if is_uri else path
    # Other parameters share memory, or turn off the locks by which the monitor sees a query.
    is_plain = not is_uri or (bool(options.get("uri")) and query in ("", "mode=ro", "mode=rw", "mode=rwc"))
    inode = inode_of(path)
    return Database(path, options | {"database": again}, inode, not (is_plain and inode), f"{path}-wal")
