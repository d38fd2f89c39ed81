"""Modules, packages and the environment; and what is never cached."""

import http.server
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest

from support.programs import require_package

pytestmark = pytest.mark.slow


def test_own_module_that_is_imported_by_another(project):
    project.write("""
        --- file:tools/__init__.py
        from tools.inner import number
        --- file:tools/inner.py
        def number(): return 1
        --- imports
        import tools
        --- step:a
        print(tools.number())
    """).run()
    assert project.run() == {}
    (project.folder / "tools/inner.py").write_text("def number(): return 2\n")
    assert (project.run(), project.printed) == ({"a": "the module tools/inner.py changed"}, "2")


@pytest.mark.parametrize("added", ["conf/local.py", "conf/base/__init__.py", "data/x.csv"])
def test_file_that_an_own_module_would_now_find(project, added):
    project.write("""
        --- file:conf/__init__.py
        import glob, multiprocessing
        from conf.base import n
        try:
            from conf.local import n
        except ImportError:
            n += len(glob.glob("data/*.csv"))
        --- file:conf/base.py
        n = 0
        --- file:data/other
        --- imports
        import conf
        --- step:a
        print(conf.n)
    """).run()
    assert project.run() == {}
    (project.folder / added).parent.mkdir(exist_ok=True)
    (project.folder / added).write_text("n = 1")
    project.run()
    assert project.printed == "1"


def test_module_on_the_python_path(project, tmp_path_factory, monkeypatch):
    (module := tmp_path_factory.mktemp("checkout") / "editable.py").write_text("def number(): return 1")
    monkeypatch.setenv("PYTHONPATH", str(module.parent))
    project.write("--- imports\nimport editable\n--- step:a\nprint(editable.number())").run()
    module.write_text("def number(): return 2")
    project.run()
    assert project.printed == "2"


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    site = tmp_path_factory.mktemp("environment") / "site-packages"
    site.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def install_release(distribution, module, version, code=""):
        for old in site.glob(f"{distribution}-*"):
            shutil.rmtree(old)
        (metadata := site / f"{distribution}-{version}.dist-info").mkdir()
        (metadata / "METADATA").write_text(f"Name: {distribution}\nVersion: {version}\n")
        (metadata / "RECORD").write_text(f"{module}.py,,\n")
        (site / f"{module}.py").write_text(f"version = {version!r}\n{code}")

    return install_release


def test_version_of_a_package_that_the_step_imports(project, install):
    install("some_name", "other_name", "1.0")
    project.write("--- step:a\nx = 1\n--- step:b\nimport other_name\nprint(other_name.version)").run()
    install("unrelated", "unrelated", "1.0")
    assert project.run() == {}
    install("some_name", "other_name", "1.1")
    assert project.run() == {"b": "the package other_name changed, from some_name 1.0 to some_name 1.1"}
    assert project.printed == "1.1"


def test_optional_package_that_is_installed_later(project, install):
    project.write("--- step:a\ntry:\n    import faster\nexcept ImportError:\n    print('slow')").run()
    install("faster", "faster", "1.0")
    assert (list(project.run()), project.printed) == (["a"], "")


@pytest.mark.parametrize(
    "lookup", ["os.environ.get('SHARD')", "os.getenv('SH' + 'ARD')", "dict(os.environ).get('SHARD')"]
)
def test_environment_variable(project, monkeypatch, lookup):
    project.write(f"--- step:a\nx = 1\n--- step:b\nimport os\nprint({lookup})").run()
    for value in ("s3cret-one", "s3cret-two"):
        monkeypatch.setenv("SHARD", value)
        assert (list(project.run()), project.printed) == (["b"], value)
    assert not any("s3cret" in path.read_text() for path in project.folder.glob(".kale/cache/**/*.json"))


def test_variable_of_jupyters_that_is_read_from_a_copy(project, monkeypatch):
    project.write("--- step:a\nimport os\nprint(os.environ.copy()['JPY_SESSION_NAME'])")
    for value in ("first.ipynb", "second.ipynb"):
        monkeypatch.setenv("JPY_SESSION_NAME", value)
        assert (list(project.run()), project.printed) == (["a"], value)


def test_unknown_library_that_reads_a_copy_of_the_environment(project, install, monkeypatch):
    code = "import os, time\ndef shard(): return time.sleep(0.2) or dict(os.environ).get('SHARD')"
    install("app_settings", "app_settings", "1.0", code)
    project.write("--- step:a\nimport app_settings\nprint(app_settings.shard())\n--- step:b\nx = 1").run()
    assert project.run() == {}
    monkeypatch.setenv("SHARD", "2")
    assert (project.run(), project.printed) == ({"a": "the environment changed"}, "2")


def test_another_terminal_shares_the_cache(project, monkeypatch):
    require_package("sklearn")
    project.write(
        "--- step:a\nimport pandas, sklearn.cluster as c\nc.KMeans(1, random_state=0).fit([[0], [1]]);"
    ).run()
    for name in ("OLDPWD", "SHLVL", "JPY_SESSION_NAME", "UNRELATED"):
        monkeypatch.setenv(name, "2")
    assert project.run() == {}


@pytest.mark.parametrize("name", ["PYTHONHASHSEED", "OMP_NUM_THREADS", "TZ"])
def test_variables_that_python_itself_reads(project, monkeypatch, name):
    project.write("--- step:a\nx = 1").run()
    monkeypatch.setenv(name, "3")
    assert "a" in project.run()


def test_thread_count(project):
    project.write("--- step:a\nx = 1").run()
    assert "a" in project.run(default_resources={"cpu": 1})
    assert project.run(default_resources={"memory": "1Gi"}) == {}


def test_temporary_folder(project):
    project.write("--- step:a\nimport tempfile\nprint(tempfile.gettempdir())")
    for name in ("one", "two"):
        project.run(default_resources={"tmpdir": project.folder / name})
        assert project.printed.endswith(name)


@pytest.mark.usefixtures("watch_mode")
def test_network(project):
    replies = iter([b"1", b"2", b"2"])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + next(replies))

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            project.write(f"""
                --- step:fetch
                import http.client
                connection = http.client.HTTPConnection("127.0.0.1", {server.server_port})
                connection.request("GET", "/")
                n = int(connection.getresponse().read())
                --- step:use
                print(n)
            """)
            assert "uses the network, so it is never cached" in project.run()["fetch"]
            assert (list(project.run()), project.printed) == (["fetch", "use"], "2")
            assert list(project.run()) == ["fetch"]
        finally:
            server.shutdown()


@pytest.mark.usefixtures("watch_mode")
def test_database(project):
    def store(number):
        with closing(sqlite3.connect(project.folder / "d.db")) as database:
            database.execute(f"pragma user_version = {number}")

    store(1)
    project.write(
        "--- step:a\nimport sqlite3\nprint(*sqlite3.connect('d.db').execute('pragma user_version'))"
    ).run()
    store(2)
    assert list(project.run()) == ["a"]
    assert project.printed == "(2,)"


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("!date", "runs a program"),
        ("%%bash\ndate", "runs a program"),
        ("import subprocess\nsubprocess.run(['uname'])", "runs a program"),
        ("import tempfile\nscratch = tempfile.mkdtemp(dir='.')", "keeps the random name of a temporary file"),
        ("class Lock:\n    def __del__(self):\n        pass\nlock = Lock()", "or the like open"),
    ],
)
@pytest.mark.usefixtures("watch_mode")
def test_uncacheable_code_is_cached_only_on_request(project, code, reason):
    assert reason in project.write(f"--- step:a\n{code}").run()["a"]
    assert reason in project.run()["a"]
    assert project.write(f"--- step:a\n{code}").pipeline.preview().steps[0].status == "runs"
    assert project.write(f"--- step:a cache:enabled\n{code}").run() == {}


@pytest.mark.parametrize("tag", ["", "cache:enabled"])
@pytest.mark.usefixtures("watch_mode")
def test_a_step_that_leaves_a_thread_is_not_cached_even_on_request(project, tag):
    code = "import threading, time\nthreading.Thread(target=time.sleep, args=[99], daemon=True).start()"
    project.write(f"--- step:a {tag}\n{code}").run()
    assert project.run()["a"].endswith("so it is never cached")


def test_scratch_files_and_helper_processes_alone_are_no_obstacle(project, watch_mode):
    require_package("joblib")
    project.write("""
        --- step:a
        import joblib, sqlite3, tempfile
        with tempfile.TemporaryDirectory() as scratch:
            open(f"{scratch}/f", "w").close()
        del scratch
        --- step:b
        sqlite3.connect(":memory:").close()
        print(joblib.Parallel(2)(joblib.delayed(abs)(n) for n in (-1, -2)))
    """).run()
    (project.folder / "unrelated").touch()
    assert list(project.run()) == (["b"] if watch_mode == "audit" else [])
