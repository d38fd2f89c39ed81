"""Watches what DuckDB connections do that the monitor cannot see: state, volatile functions and queries.

DuckDB's relations are written in Python, and all SQL passes through the native methods of a connection.
These are wrapped. A method that is not listed here counts as leaving state.
"""

import os
import re
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from kale_ext.worker.serialization.connections import SESSIONS, Database, Session, inode_of
from kale_ext.worker.tracing.duckdb_sql import Catalog, only_reads

_CHECKED_VERSIONS = ("2.0.",)
_QUERIES = frozenset({"execute", "executemany", "_submit", "_bind", "_prepare_script"})
_FETCH_ALL = frozenset({"fetchall", "fetchnumpy", "fetchdf", "fetch_df", "df", "torch", "tf"})
_HARMLESS = re.compile(
    r"__\w+__|\w*type|fetch(one|many|_df_chunk)|extract_statements|get_table_names|interrupt|query_progress"
    r"|list_filesystems|filesystem_is_registered|_statement_count|_check_text|_table_kind|_name_scope"
    r"|_catalog_version|_result_as_arrow|_register_(source|collection|values|map|filelike)"
)
"""The sources that the last of these register live only as long as the relation that reads them."""
_OnResult = Callable[[Any], object] | None
_Arguments = tuple[Any, ...]


def can_watch_duckdb() -> bool:
    """Whether the DuckDB that is imported is one whose source the wrappers were checked against."""
    version = str(getattr(sys.modules["duckdb"], "__version__", ""))
    return version.startswith(_CHECKED_VERSIONS) and "duckdb._seam" in sys.modules


class DuckdbCalls:
    """Wraps DuckDB's functions. `report` keeps the running code out of the cache, and `read` notes a file."""

    def __init__(self, report: Callable[[str], None], read: Callable[[str], None]) -> None:
        self._report = report
        self._read = read
        self.shared = Database()
        """Stands for the default connection and the named databases in memory, which no variable holds."""
        self._shared_session = Session(self.shared)
        self._catalogs: WeakKeyDictionary[Database, Catalog] = WeakKeyDictionary()
        self._extended: WeakSet[Database] = WeakSet()
        """The databases that may have been given definitions from elsewhere."""
        module: Any = sys.modules["duckdb"]
        self._class = module.DuckDBPyConnection
        self._new_cursor, self._execute = self._class.cursor, self._class.execute
        self._fetch, self._close = self._class.fetchall, self._class.close
        self._default = module.default_connection
        self._built_in: Catalog | None = None
        self.query = ""
        """The text of the latest query."""
        self.shared_uses = 0
        """How often the shared database has been used since it has had state."""
        natives = [name for name, member in vars(self._class).items() if type(member) is type(self._close)]
        for name in natives:
            if name == "__exit__" or not _HARMLESS.fullmatch(name):
                self._wrap(self._class, name, self._on_method)
                if type(vars(module).get(name)) is type(self._default):
                    self._wrap(module, name, self._on_function)
        self._wrap(module, "set_default_connection", self._on_function)
        self._wrap(module, "connect", self._on_connect)

    def _wrap(self, owner: Any, name: str, on_call: Callable[..., _OnResult]) -> None:
        """`on_call` gets the name and the arguments before each call, and may return what gets the result."""
        original = getattr(owner, name)

        def call(*arguments: Any, **options: Any) -> Any:
            on_result = on_call(name, arguments, options)
            result = original(*arguments, **options)
            if on_result:
                on_result(result)
            return result

        # A query may name the variables of the nearest frame that does not have the globals of DuckDB's own.
        # The added name tells `reader_of_variables` that this is why DuckDB asks for frames.
        code = call.__code__.replace(co_names=(*call.__code__.co_names, "f_locals"))
        wrapper = FunctionType(code, vars(sys.modules["duckdb._seam"]), name, None, call.__closure__)
        wrapper.__doc__ = original.__doc__
        wrapper.__module__ = owner.__module__ if isinstance(owner, type) else owner.__name__
        wrapper.__qualname__ = f"{owner.__name__}.{name}" if isinstance(owner, type) else name
        setattr(owner, name, wrapper)

    def _on_connect(self, _: str, arguments: _Arguments, options: dict[str, Any]) -> _OnResult:
        given = dict(zip(("database", "read_only", "config"), arguments, strict=False)) | options
        return lambda connection: self._add(connection, given)

    def _add(self, connection: Any, options: dict[str, Any]) -> None:
        name = os.fspath(options.get("database", ""))
        if name in ("", ":memory:"):
            SESSIONS[connection] = Session(Database(options=options))
        elif inode := inode_of(path := os.path.realpath(os.path.expanduser(name))):
            # A process's connections to one file share their settings, and what they attach.
            new = Database(path, options | {"database": path}, inode, is_locked=not options.get("read_only"))
            others = (each.database for each in list(SESSIONS.values()) if not each.is_closed)
            SESSIONS[connection] = Session(next((each for each in others if each.path == path), new))
        elif name != ":default:":
            self._use_shared(leaves_state=True)

    def _on_function(self, name: str, arguments: _Arguments, options: dict[str, Any]) -> _OnResult:
        if name == "set_default_connection":
            self._use_shared(leaves_state=True)
            for connection in (*arguments, *options.values()):
                if type(connection) is self._class and (session := SESSIONS.pop(connection, None)):
                    session.database.has_state = True
            return None
        connection = options.get("connection") or options.get("conn") or self._default()
        return self._on_method(name, (connection, *arguments), options)

    def _on_method(self, name: str, arguments: _Arguments, options: dict[str, Any]) -> _OnResult:
        if not arguments or type(arguments[0]) is not self._class:
            return None
        connection = arguments[0]
        session = SESSIONS.get(connection, self._shared_session)
        database = session.database
        if name in _QUERIES:
            query = arguments[1] if len(arguments) > 1 else options.get("query", options.get("sql"))
            self._check(connection, database, str(getattr(query, "query", query)))
        if database is self.shared:
            # The rows and columns that `execute` leaves would be missed if its call were reused.
            self._use_shared(leaves_state=name not in _QUERIES or name.startswith("execute"))
        elif name in _FETCH_ALL:
            return lambda _: setattr(session, "has_rows", False)
        elif name in ("close", "__exit__"):
            session.is_closed = True
        elif name in _QUERIES:
            session.has_rows |= name.startswith("execute")
        else:
            database.has_state = True
            if name in ("cursor", "duplicate"):  # Copies of the two would not share their database.
                return lambda cursor: SESSIONS.setdefault(cursor, Session(database))
        return None

    def _use_shared(self, leaves_state: bool) -> None:
        self.shared.has_state |= leaves_state
        if self.shared.has_state:
            self.shared_uses += 1
            self._report("keeps or uses state in DuckDB's default connection")

    def _check(self, connection: Any, database: Database, query: str) -> None:
        """Note what a query depends on, and whether it leaves state."""
        self.query = query
        if database.path:  # DuckDB has it open already, and may have its blocks in memory.
            self._read(database.path)
            self._read(f"{database.path}.wal")
        if not only_reads(query):
            database.has_state = True
        try:
            catalog = self._catalog_of(connection, database)
        except sys.modules["duckdb"].Error:
            database.has_state = True
            return self._report("uses a DuckDB database whose definitions cannot be read")
        if word := catalog.volatile_in(query):
            database.has_state |= catalog.may_leave_state(query)
            self._report(f"uses {word} in SQL, which may give something new each time")
        if re.search(r"(?i)\b(attach|load|import)\b", query):
            self._catalogs.pop(database, None)
            self._extended.add(database)
        return None

    def _catalog_of(self, connection: Any, database: Database) -> Catalog:
        """The volatile names. The notebook's own are left out, as their definitions have been checked."""
        has_own = bool(database.path) or database in self._extended
        catalog = self._catalogs.get(database) if has_own else self._built_in
        if catalog is None:
            cursor = self._new_cursor(connection)  # The connection's own result must stay as it is.
            try:
                catalog = Catalog(lambda query: self._fetch(self._execute(cursor, query)))
            finally:
                self._close(cursor)
            if has_own:
                self._catalogs[database] = catalog
            else:
                self._built_in = catalog
        return catalog
