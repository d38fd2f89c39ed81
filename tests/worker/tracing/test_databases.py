"""Which queries can be reused, and which connections can be saved."""

import json
import sqlite3
import sys
from contextlib import closing
from textwrap import dedent

import pytest

from kale_ext.worker.tracing.duckdb_sql import only_reads
from support.programs import require_package

monitored = pytest.mark.skipif(sys.platform != "linux", reason="needs seccomp")

# The worker's own reducers, on `value`: the repr of `shown` for the copy and the original, or the refusal
ROUND_TRIP = """
import json, pathlib
from kale_ext.store.blobs import Blobs
from kale_ext.worker.serialization.graphs import GraphSerializer, LibraryObjects, UnpicklableError
graphs, blobs, found = GraphSerializer(LibraryObjects(), {}), Blobs([pathlib.Path("blobs")]), {}
for code, shown in cases:
    exec(opening + "; value = con; " + code, names := {})
    try:
        copy = graphs.read(graphs.write(names["value"], "v", blobs).blobs, blobs, print)[0]
        found[code] = [repr(eval(shown, {"v": each})) for each in (copy, names["value"])]
    except UnpicklableError:
        found[code] = None
    names["con"].close()
print(json.dumps(found))
"""


def check_saving(worker, opening, saved, refused):
    cases = [*saved.items(), *((code, "") for code in refused)]
    worker.run(f"opening, cases = {opening!r}, {cases!r}\n{ROUND_TRIP}")
    found = json.loads(worker.printed)
    assert [code for code in saved if not found[code] or found[code][0] != found[code][1]] == []
    assert [code for code in refused if found[code]] == []


def check_reuse(worker, template, reusable, volatile):
    reasons = {query: worker.run(template.format(query)).uncacheable_reason for query in reusable + volatile}
    assert {query: reasons[query] for query in reusable if reasons[query]} == {}
    assert [query for query in volatile if not reasons[query]] == []


@pytest.fixture
def shop(worker):
    with closing(sqlite3.connect(worker.folder / "shop.db")) as database:
        database.executescript("""
            create table t(v, day); insert into t values (4, '2020-01-02'), (5, 'now');
            create view drawn as select random() r;
        """)
    return worker


@pytest.mark.slow
@monitored
class TestSqlite:
    def test_only_queries_without_clock_or_chance_are_reusable(self, shop):
        check_reuse(
            shop,
            "import sqlite3\ncon = sqlite3.connect('shop.db')\ncon.executescript({!r})\ncon.close()",
            [
                "select sum(v), abs(-1) from t",
                "select strftime('%Y', day) from t where v = 4",
                "pragma table_info(t)",
                "create temp table u as select * from t",
            ],
            [
                "select * from t order by random()",
                "select * from drawn",
                "select date(day) from t",
                "select current_timestamp",
                "create temp table u(a, b default (randomblob(2)))",
            ],
        )

    def test_a_query_on_an_older_connection_depends_on_the_file(self, shop):
        opened = shop.run("import builtins, sqlite3\nbuiltins.con = sqlite3.connect('shop.db')")
        assert (opened.uncacheable_reason, opened.output_files) == ("", {})
        for _ in range(2):
            assert "content" in shop.run("con.execute('select * from t').fetchall()").input_files["shop.db"]
            assert shop.run("con.execute('select date()').fetchall()").uncacheable_reason
        assert "shop.db" not in shop.run("pass").input_files
        assert shop.run("con.execute('delete from t'); con.commit()").edited_files == ["shop.db"]

    def test_a_reader_depends_on_the_write_ahead_log_and_writes_nothing(self, shop):
        with closing(sqlite3.connect(shop.folder / "shop.db")) as database:
            database.execute("pragma journal_mode = wal")
        query = "con.execute('select * from t').fetchall()"
        first = shop.run(f"import builtins, sqlite3\nbuiltins.con = sqlite3.connect('shop.db')\n{query}")
        assert (first.uncacheable_reason, first.output_files) == ("", {})
        assert first.input_files["shop.db-wal"] == shop.run(query).input_files["shop.db-wal"] == "absent"
        with closing(sqlite3.connect(shop.folder / "shop.db")) as database, database:
            database.execute("delete from t")
        assert shop.run(query).input_files["shop.db-wal"].startswith("content")

    def test_a_connection_that_is_not_watched_is_never_reused(self, shop):
        assert shop.run("import sqlite3\nsqlite3.Connection('shop.db').close()").uncacheable_reason

    def test_only_a_connection_without_state_is_saved(self, shop):
        query = "execute('select v as \"a b\" from t')"
        check_saving(
            shop,
            "import sqlite3; con = sqlite3.connect('shop.db', isolation_level='IMMEDIATE')",
            {
                "con.row_factory = sqlite3.Row": f"dict(v.{query}.fetchone()), v.isolation_level",
                f"value = con.{query}; value.fetchall()": "v.description, v.rowcount, v.lastrowid, [*v]",
                "value = con.cursor()": f"v.description, v.lastrowid, [*v.{query}]",
                "con.close()": "type(v)",
            },
            [
                f"value = con.{query}",
                "con.execute('begin')",
                "con.execute('create temp table u(a)')",
                "con.execute('pragma case_sensitive_like = 1')",
                "con.execute(\"attach ':memory:' as other\")",
                "con.create_function('f', 0, int)",
                "con.execute('select * from drawn').fetchall()",
                "value = sqlite3.connect(':memory:'); con.backup(value)",
                "con.execute('delete from t'); con.commit()",
            ],
        )


@pytest.mark.slow
@monitored
class TestDuckdb:
    @pytest.fixture(autouse=True)
    def files(self, worker):
        require_package("duckdb")
        (worker.folder / "today.csv").write_text("sample;day\n1;2020-01-02\n")
        worker.run("""
            import duckdb
            with duckdb.connect("shop.db") as con:
                con.execute("create table t as select 1 v; create macro noisy(x) as x + random()")
                con.execute("create view inner_view as select noisy(v) from t")
                con.execute("create view w as from inner_view")
        """)

    def test_only_queries_without_clock_or_chance_are_reusable(self, worker):
        check_reuse(
            worker,
            "import duckdb\nwith duckdb.connect('shop.db') as con:\n    con.sql({!r}).fetchall()",
            [
                "select sample, year(day) from read_csv('today.csv', delim=';')",
                "select * from t, range(3)",
                "create temp table u as from t; from u",
            ],
            [
                "select now()",
                "select current_date",
                "select ago(interval 1 day)",
                "select uuid()",
                "from t using sample 50%",
                "select noisy(1)",
                "from w",
                "from query('select ran' || 'dom()')",
                "from duckdb_memory()",
            ],
        )

    def test_a_query_on_an_older_connection_depends_on_the_file(self, worker):
        opened = worker.run("import builtins, duckdb\nbuiltins.con = duckdb.connect('shop.db')")
        assert (opened.uncacheable_reason, opened.output_files) == ("", {})
        for _ in range(2):
            traces = worker.run("con.execute(\"from t, 'today.csv'\").fetchall()")
            assert traces.input_files.keys() >= {"shop.db", "shop.db.wal", "today.csv"}

    def test_a_query_still_finds_the_variables_of_its_caller(self, worker):
        code = """
            import duckdb, pandas
            def total(con, rows):
                return con.execute("select sum(a) from rows").fetchall() + con.sql("from rows").fetchall()
            frame = pandas.DataFrame({"a": [2]})
            print(total(duckdb.connect(), frame), duckdb.execute("from frame").fetchall())
        """
        worker.run(dedent(code))
        assert worker.printed == "[(2,), (2,)] [(2,)]"

    def test_only_a_connection_without_state_is_saved(self, worker):
        check_saving(
            worker,
            "import duckdb; con = duckdb.connect(config={'threads': 1})",
            {
                "pass": "v.description, v.sql(\"select current_setting('threads')\").fetchall()",
                "con.execute('select 1 a, [0.5] a').df()": "v.description, v.fetchall(), v.df()",
                "value = duckdb.connect('shop.db', read_only=True)": "v.sql('from t').fetchall(), v.close()",
                "con.close()": "type(v)",
            },
            [
                "con.execute('select 1')",
                "con.sql('create table u(a int)')",
                "con.sql(\"set timezone = 'Asia/Tokyo'\")",
                "con.sql('select setseed(0.5)').fetchall()",
                "con.begin()",
                "con.register('u', con.sql('select 1'))",
                "con.sql('select 1').create_view('u')",
                "con.cursor()",
                "value = con.sql('select 1')",
                "value = duckdb.connect('other.db')",
                "value = duckdb.default_connection()",
            ],
        )


@pytest.mark.parametrize(
    ("query", "reads"),
    [
        ("-- create it\n(select 'a;b', \"update\");", True),
        ("copy (from t) to 'out.csv'", True),
        ("copy t from 'in.csv'", False),
        ("select 1; set threads = 1", False),
        ("with u as (select 1) insert into t from u", False),
        ("select $$'$$; set threads = 1; select '", False),
    ],
)
def test_which_queries_only_read(query, reads):
    assert only_reads(query) == reads
