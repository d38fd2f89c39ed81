"""What the record says of a part, however it is watched."""

import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from support.programs import require_package

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("watch_mode")]


def test_two_names_of_a_file_are_one_path(worker):
    (worker.folder / "real").mkdir()
    (worker.folder / "link").symlink_to("real")
    written = worker.run("open('link/../link/f', 'w').close()").output_files
    read = worker.run("import os\nos.stat('f', dir_fd=os.open('real', os.O_RDONLY))").input_files
    assert list(written) == ["real/f"]
    assert read["real/f"].startswith("stat")


def test_database_that_is_only_queried_is_an_input(worker):
    with closing(sqlite3.connect(worker.folder / "d.db")) as database:
        database.execute("create table t (n)")
    traces = worker.run(
        "import sqlite3\nc = sqlite3.connect('d.db')\nc.execute('select * from t')\nc.close()"
    )
    assert "content" in traces.input_files["d.db"]
    assert not traces.has_effects


def test_draft_that_came_and_went_is_no_output(worker):
    traces = worker.run("import os\nopen('draft', 'w').close()\nos.replace('draft', 'final')")
    assert (list(traces.output_files), traces.edited_files) == (["final"], [])


def test_search_for_packages_is_no_listing(worker):
    code = "import importlib.metadata, importlib.util\nimportlib.metadata.entry_points()\n"
    traces = worker.run(code + "importlib.util.find_spec('absent')")
    assert "listing" not in str(traces.input_files)
    assert "absent" in traces.modules


def test_failed_part_has_traces(worker):
    worker.send("open('f', 'w').close()\n1 / 0")
    manifest = worker.attempt.manifest()
    assert (manifest.failure.exception, list(manifest.traces.output_files)) == ("ZeroDivisionError", ["f"])


@pytest.mark.parametrize(
    ("opening", "use"),
    [
        ("kept = open('f', 'w', buffering=1)", "kept.write('line\\n')"),
        ("kept = open('f', 'w')", "kept.write('x')\nkept.close()"),
        (
            "import sqlite3\nkept = sqlite3.connect('f')\nkept.execute('vacuum')",
            "kept.execute('create table t (n)')",
        ),
        ("import numpy\nkept = numpy.memmap('f', mode='w+', shape=1)\nkept[0] = 1", "kept[0] = 2"),
    ],
)
def test_file_that_an_earlier_part_left_open(worker, opening, use):
    assert worker.run(f"{opening}\nimport builtins\nbuiltins.kept = kept\ndel kept").uncacheable_reason
    assert worker.attempt.manifest().keep_alive
    between = worker.run("n = 1")
    assert (between.has_effects, between.uncacheable_reason) == (False, "")
    assert worker.run(use).edited_files == ["f"]


def test_open_file_is_not_flushed(worker):
    worker.run("import builtins\nbuiltins.kept = open('f', 'w')\nkept.write('x')")
    assert (worker.folder / "f").read_text() == ""


@pytest.mark.skipif(sys.platform != "linux", reason="needs the counters of a socket")
def test_connection_that_an_earlier_part_left_open(worker):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        worker.run(f"import builtins, socket\nbuiltins.kept = socket.create_connection({address})")
        assert not worker.run("n = 1").has_effects
        assert worker.run("kept.send(b'x')").connections == [f"127.0.0.1:{address[1]}"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs the counters of a process")
def test_child_that_an_earlier_part_left_running(worker):
    worker.run("""
        import builtins, subprocess
        builtins.kept = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        builtins.echo = lambda: (kept.stdin.write(b"x"), kept.stdout.read(1))
        echo()
    """)
    assert worker.attempt.manifest().keep_alive
    assert not worker.run("n = 1").has_effects
    assert worker.run("echo()").has_effects


def test_signal_to_a_process_outside_is_held(worker):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as outside:
        worker.send(f"import os\nos.kill({outside.pid}, 0)\nos.kill({outside.pid}, 9)", hold=True)
        assert outside.poll() is None
        assert worker.release().programs == [f"process {outside.pid}"]
        assert outside.wait() == -9


def test_effect_of_a_librarys_import_is_held_and_is_not_the_parts(worker, tmp_path, monkeypatch):
    (site := tmp_path / "site-packages").mkdir()
    (site / "eager.py").write_text("open('settings').read()\nopen('made', 'w').close()")
    (worker.folder / "settings").touch()
    monkeypatch.setenv("PYTHONPATH", str(site))
    worker.send("import eager", hold=True)
    assert not (worker.folder / "made").exists()
    traces = worker.release()
    assert (list(traces.input_files), traces.has_effects) == (["settings"], False)


def test_file_systems_of_pyarrow_need_system_calls(worker, watch_mode):
    require_package("pyarrow")
    worker.send("import pyarrow.fs\npyarrow.fs.LocalFileSystem().create_dir('new')", hold=True)
    assert not (worker.folder / "new").exists()
    traces = worker.release()
    expected = ([], "the native code of pyarrow") if watch_mode == "audit" else (["new"], "")
    assert (list(traces.output_files), traces.unwatched) == expected


def test_frequent_signals_change_no_answer(worker):
    (worker.folder / "f").touch()
    worker.run("""
        import os, signal
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
        def is_right():
            os.mkdir("d")
            os.rmdir("d")
            return os.path.exists("f") and os.access("f", os.R_OK) and os.listdir() == [*open("f"), "f"]
        print(all(is_right() for _ in range(1000)))
        signal.setitimer(signal.ITIMER_REAL, 0)
    """)
    assert worker.printed == "True"


def test_shell_whose_children_end_meanwhile(worker):
    worker.run("""
        import os
        os.system("touch f; for n in $(seq 150); do true & true & test -f f && cat f | cat | wc -c; done")
    """)
    assert worker.printed.split() == ["0"] * 150
