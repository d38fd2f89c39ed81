"""Tells from the text of a DuckDB query whether it only reads, and whether its result may vary.

Where the text is unclear, as when a string holds the name of a function, the answer is the unsafe one.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

_STRINGS_AND_COMMENTS = re.compile(r"""'[^']*'|"[^"]*"|--.*|(?s:/\*.*?\*/)""")
_READING = re.compile(
    r"(?i)[\s(]*($|(select|with|from|values|table|describe|summarize|show|(un)?pivot|copy)\b)"
)
_WRITING = re.compile(
    r"(?i)\b(insert|update|delete|merge|create)\b|\$\w*\$|\be''|\bcopy\s[^(;]*(\([\w\s,]*\))?\s*from\b"
)
_VOLATILE_SYNTAX = re.compile(
    r"(?i)\b(using\s+sample|tablesample|current_(date|time|timestamp)|localtime(stamp)?|explain)\b"
    r"|\bage\s*\([^,]*(\)|$)"
)
_CALL = re.compile(r'(\w+)"?(?:\s|--.*|/\*.*?\*/)*\(')
_SAFE_TABLE_FUNCTION = re.compile(
    r"(read|parquet|json)_(?!execute)\w+|\w+_scan|range|generate_series|glob|unnest|repeat(_row)?|sniff_csv|summary"
    r"|pragma_(show|table_info)|duckdb_(tables|columns|views|schemas|constraints|indexes|types|keywords)"
)
_SETTERS = frozenset({"setseed", "nextval", "setval", "write_log"})
# Functions such as `year` depend on the time zone for some types. That is a setting, and so counts elsewhere.
_FUNCTIONS = """
    select lower(function_name), bool_or(function_type = 'table'), bool_or(stability = 'CONSISTENT'),
        count(stability), string_agg(macro_definition, ' ')
    from duckdb_functions() group by 1
"""
_VIEWS = """
    select lower(view_name), sql from duckdb_views() where not internal
    union all select lower(table_name), column_default from duckdb_columns() where column_default is not null
"""


def only_reads(query: str) -> bool:
    """Whether each of a query's statements leaves the connection as it was. One may write a file."""
    code = _STRINGS_AND_COMMENTS.sub(lambda found: found[0][0] * 2 if found[0][0] in "'\"" else " ", query)
    return all(map(_READING.match, code.split(";"))) and not _WRITING.search(code)


class Catalog:
    """The functions, macros and views of a database that may give something new each time."""

    def __init__(self, fetch: Callable[[str], Iterable[Any]]) -> None:
        """`fetch` gives the rows of a query."""
        self._functions: set[str] = set()
        self._setters = set(_SETTERS)
        self._views: set[str] = set()
        macros = {}
        for name, is_table, is_consistent, overloads, definition in fetch(_FUNCTIONS):
            if is_table and not _SAFE_TABLE_FUNCTION.fullmatch(name):
                self._setters.add(name)
            elif overloads and not is_consistent and name != "error":
                self._functions.add(name)
            elif definition:
                macros[name] = definition
        self._functions |= self._setters
        pending = [(self._functions, *each) for each in macros.items()]
        pending += [(self._views, name, text) for name, text in fetch(_VIEWS)]
        while found := [each for each in pending if self.volatile_in(each[2])]:
            for names, name, _ in found:
                names.add(name)
            pending = [each for each in pending if each[1] not in each[0]]

    def volatile_in(self, query: str) -> str:
        """A word of the query for which its result may differ each time. Empty if there is none."""
        text = query.lower()
        if found := _VOLATILE_SYNTAX.search(text):
            return found[0]
        calls = (f"{name}()" for name in _CALL.findall(text) if name in self._functions)
        return next(calls, "") or next((name for name in self._views if name in text), "")

    def may_leave_state(self, query: str) -> bool:
        """Whether a query calls a function that may change the database or its settings."""
        return not self._setters.isdisjoint(_CALL.findall(query.lower()))
