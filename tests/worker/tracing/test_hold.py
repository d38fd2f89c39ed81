"""A part that runs ahead is held before its first effect, and only then."""

import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from kale_ext.model.plan import CodeSpan, ReplayableStatement
from support.programs import require_package

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("watch_mode")]

IMPORTS = "import multiprocessing, os, pathlib, shutil, sqlite3, tempfile, threading\n"


def contents(folder):
    return {
        path.name: (path.is_file() and path.read_bytes(), path.lstat().st_mode, path.lstat().st_mtime_ns)
        for path in folder.rglob("*")
    }


@pytest.fixture
def folder(worker):
    (worker.folder / "old").write_text("old")
    (worker.folder / "full").mkdir()
    (worker.folder / "full/inner").touch()
    with closing(sqlite3.connect(worker.folder / "data.db")) as database:
        database.execute("create table t (n)")
    return worker.folder


EFFECTS = {
    "write": "pathlib.Path('new').write_text('x')",
    "append": "with open('old', 'a') as file:\n    file.write('x')",
    "native write with the GIL": "import ctypes\nctypes.PyDLL(None).creat(b'new', 0o644)",
    "remove": "os.remove('old')",
    "remove a tree": "shutil.rmtree('full')",
    "rename": "os.rename('old', 'new')",
    "make a folder": "os.mkdir('new')",
    "link": "os.symlink('old', 'new')",
    "make a pipe": "os.mkfifo('new')",
    "truncate": "os.truncate('old', 1)",
    "mode": "os.chmod('old', 0o600)",
    "times": "os.utime('old', (1, 1))",
    "database": "sqlite3.connect('data.db', isolation_level=None).execute('insert into t values (1)')",
    "shell": "!rm old",
    "system": "os.system('rm old')",
    "child": "child = multiprocessing.Process(target=os.remove, args=['old'])\nchild.start()\nchild.join()",
    "thread": "thread = threading.Thread(target=os.remove, args=['old'])\nthread.start()\nthread.join()",
    "temporary file in the project": "tempfile.mkdtemp(dir='.')",
}


@pytest.mark.parametrize("effect", EFFECTS)
def test_effect_waits_for_the_release(worker, folder, effect):
    before = contents(folder)
    worker.send(IMPORTS + EFFECTS[effect], hold=True)
    assert worker.process.is_held
    assert contents(folder) == before
    traces = worker.release()
    assert contents(folder) != before
    assert traces.has_effects or traces.uncacheable_reason


@pytest.mark.parametrize("effect", ["write", "native write with the GIL", "shell", "child", "thread"])
def test_nothing_has_happened_when_a_held_process_is_killed(worker, folder, effect):
    before = contents(folder)
    worker.send(IMPORTS + EFFECTS[effect], hold=True)
    assert worker.process.is_held
    worker.kill()
    worker.executor.close()
    assert contents(folder) == before


def test_held_process_ends_when_its_tasks_are_closed(worker, folder, start_method):
    worker.send(IMPORTS + EFFECTS["remove"], hold=True)
    worker.process.close()
    assert worker.process.ended.wait(60)
    assert (folder / "old").exists()


@pytest.mark.parametrize(
    ("kind", "call"), [(socket.SOCK_STREAM, "connect(address)"), (socket.SOCK_DGRAM, "sendto(b'x', address)")]
)
def test_connection_waits_for_the_release(worker, kind, call):
    with socket.socket(type=kind) as server:
        server.bind(("127.0.0.1", 0))
        if kind == socket.SOCK_STREAM:
            server.listen()
        receive = (
            (lambda: server.accept()[0].close()) if kind == socket.SOCK_STREAM else lambda: server.recv(1)
        )
        address = server.getsockname()
        worker.send(f"import socket\n{address = }\nsocket.socket(type={int(kind)}).{call}", hold=True)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            receive()
        assert worker.release().connections == [f"127.0.0.1:{address[1]}"]
        server.settimeout(60)
        receive()


def test_held_file_has_what_was_read_so_far(worker, folder):
    worker.send("import os\nopen('old').read()\nos.path.exists('missing')\nos.mkdir('new')", hold=True)
    held = worker.held_traces
    assert held.input_files["old"].startswith("content 3")
    assert (held.input_files["missing"], held.output_files) == ("absent", {})


@pytest.mark.parametrize(
    "code",
    [
        "os.makedirs('full', exist_ok=True)",
        "pathlib.Path('missing').unlink(missing_ok=True)",
        "open(os.devnull, 'w').write('x')",
        "with tempfile.TemporaryDirectory() as scratch:\n    pathlib.Path(scratch, 'f').write_text('x')",
        "tempfile.TemporaryFile().close()\ntempfile.NamedTemporaryFile().close()",
        "import platform\nplatform.processor()",
        "with tempfile.TemporaryFile() as file:\n    os.chmod(file.fileno(), 0o400)",
        "import own",
    ],
)
def test_what_is_no_effect_is_not_held(worker, folder, code):
    (folder / "own.py").write_text("n = 1")
    traces = worker.run(IMPORTS + code, hold=True)
    assert (traces.has_effects, traces.uncacheable_reason) == (False, "")


def test_a_database_in_memory_is_not_held(worker):
    code = "sqlite3.connect(':memory:').execute('create table t (n)')"
    assert not worker.run(IMPORTS + code, hold=True).has_effects


@pytest.mark.parametrize(
    "code",
    [
        "import joblib, numpy\njoblib.Parallel(2)(joblib.delayed(len)(numpy.ones(10**6)) for _ in 'ab')",
        "with multiprocessing.Pool(1) as pool:\n    pool.map(abs, [1])",
        "with multiprocessing.get_context('spawn').Manager() as manager:\n    manager.list([1])",
    ],
)
def test_helper_processes_run_ahead_if_they_can_be_watched(worker, watch_mode, code):
    require_package("joblib")
    worker.send(IMPORTS + code, hold=True)
    if watch_mode == "audit":
        assert worker.release().unwatched == "a child process"
    else:
        assert not worker.process.is_held
        assert (worker.traces.has_effects, worker.traces.uncacheable_reason) == (False, "")


def test_temporary_files_of_a_killed_part_are_removed(worker):
    worker.send(IMPORTS + "print(tempfile.mkdtemp(), flush=True)\nos.mkdir('new')", hold=True)
    scratch = Path(worker.printed)
    assert scratch.is_dir()
    worker.kill()
    assert not scratch.exists()


@pytest.mark.parametrize(("first_unfinished", "is_held"), [(5, True), (6, False)])
def test_replayed_effect_is_held_unless_it_has_happened(worker, first_unfinished, is_held):
    replayed = ReplayableStatement("r", 5, CodeSpan("c", "open('new', 'w').close()"), "", always_replay=True)
    worker.send("pass", (replayed,), hold=True, first_unfinished=first_unfinished)
    assert (worker.process.is_held, (worker.folder / "new").exists()) == (is_held, not is_held)
    assert not (worker.release() if is_held else worker.traces).has_effects


def test_part_that_could_write_to_an_open_file_is_held_at_once(worker):
    worker.run("import builtins\nbuiltins.log = open('log', 'w', buffering=1)")
    worker.send("log.write('line\\n')", hold=True)
    assert (worker.folder / "log").read_text() == ""
    assert worker.release().edited_files == ["log"]


def test_part_that_leaves_a_thread_is_held_at_its_end(worker):
    worker.send(IMPORTS + "threading.Timer(999, os.mkdir, ['new']).start()", hold=True)
    assert worker.process.is_held


def test_held_time_does_not_count_against_the_runtime_limit(worker):
    worker.send("import os\nos.mkdir('new')", hold=True, runtime_limit=1)
    assert not worker.process.ended.wait(1.5)
    assert list(worker.release().output_files) == ["new"]
