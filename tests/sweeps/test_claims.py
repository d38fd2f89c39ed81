"""Trials take turns with what they share, also if the first trial did not show it."""

import socketserver
import threading
import time

import pytest

from kale_ext import Pipeline, UsageError
from support.notebooks import write_notebook
from support.programs import require_package
from support.sweeping import search, space

pytestmark = pytest.mark.slow

WIDE = {"resources": {"cpu": 4}}
TABLE = """
db = CONNECT
db.execute("create table if not exists t(x int)")
db.execute("delete from t")
db.execute(f"insert into t values({n})")
time.sleep(0.3)
loss = db.execute("select sum(x) from t").fetchone()[0]
db.close()
"""
SHARED = {
    "sqlite": TABLE.replace("CONNECT", "sqlite3.connect(f'{OUT}/a.db', isolation_level=None)"),
    "duckdb": TABLE.replace("CONNECT", "__import__('duckdb').connect(f'{OUT}/a.duckdb')"),
    "program": "!echo {n} > {OUT}/m\ntime.sleep(0.3)\nloss = int(os.popen(f'cat {OUT}/m').read())",
    "folder": """
work = f"{OUT}/work"
os.mkdir(work)
open(f"{work}/{n}", "w").close()
time.sleep(0.3)
loss = sum(map(int, os.listdir(work)))
shutil.rmtree(work)
""",
}


def opened(folder, steps, trials=3):
    (folder / "out").mkdir(exist_ok=True)
    (folder / "project").mkdir(exist_ok=True)
    text = f"""
--- imports
import os, shutil, socket, sqlite3, time
OUT = {str(folder / "out")!r}
--- pipeline-parameters
n = 0
{steps}
--- pipeline-metrics
loss
"""
    metadata = search(space("n", "int", min=1, max=trials))
    return Pipeline.open(write_notebook(folder / "project", text, katib_metadata=metadata))


def after_the_first(code):
    """A step in which only the second and later trials run the code."""
    body = "\n".join(f"    {line}" for line in code.strip().splitlines())
    return f"--- step:fit\nloss = n\nif n > 1:\n{body}"


def losses(record):
    return [trial.metrics.get("loss", trial.reason) for trial in record.trials]


@pytest.mark.parametrize(("kind", "engine"), [*((kind, "local") for kind in SHARED), ("sqlite", "dask")])
def test_later_trials_take_turns_with_what_the_first_did_not_use(tmp_path, kind, engine):
    if kind == "duckdb":
        require_package("duckdb")
    record = opened(tmp_path, after_the_first(SHARED[kind])).sweep(engine=engine, **WIDE)
    assert losses(record) == [1, 2, 3]
    assert any(notice.startswith("Trials take turns with") for notice in record.notices)


def test_a_waiting_trial_leaves_its_core_to_the_one_that_it_waits_for(tmp_path):
    write = after_the_first("open(f'{OUT}/m', 'w').write(str(n))")
    steps = f"{write}\n--- step:read\nloss = int(open(f'{{OUT}}/m').read()) if n > 1 else loss"
    assert losses(opened(tmp_path, steps, 4).sweep(resources={"cpu": 1})) == [1, 2, 3, 4]


def test_trials_that_wait_for_each_other_lose_no_update(tmp_path):
    code = "old = open(f'{OUT}/m').read()\ntime.sleep(0.6)\nopen(f'{OUT}/m', 'w').write(f'{old}{n}')"
    pipeline = opened(tmp_path, after_the_first(code))
    (tmp_path / "out/m").touch()
    assert losses(pipeline.sweep(**WIDE)) == [1, 2, 3]
    assert sorted((tmp_path / "out/m").read_text()) == ["2", "3"]


@pytest.fixture
def ask():
    """Starts a server that keeps a sum, and gives the source of a function that adds to it, or resets it."""
    numbers = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            line = self.rfile.readline().strip()
            numbers[:] = [] if line == b"reset" else [*numbers, int(line)]
            self.wfile.write(str(sum(numbers)).encode())

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield f"""--- functions
def ask(what):
    with socket.create_connection({server.server_address}) as connection:
        connection.sendall(f"{{what}}\\n".encode())
        return int(connection.recv(99))
"""
        server.shutdown()


def test_a_common_step_that_resets_a_server_s_data_does_so_for_each_trial(tmp_path, ask):
    fit = after_the_first("ask(n)\ntime.sleep(0.3)\nloss = ask(0)")
    assert losses(opened(tmp_path, f"{ask}--- step:reset\nask('reset')\n{fit}", 4).sweep(**WIDE)) == [
        1,
        2,
        3,
        4,
    ]


@pytest.mark.parametrize("reads", [True, False])
def test_a_trial_that_may_read_what_it_left_when_it_was_cut_short_is_not_resumed_unasked(tmp_path, reads):
    steps = f"""--- step:fit
with open(f"{{OUT}}/rows", "a") as rows:
    print(n, file=rows)
loss = open(f"{{OUT}}/rows").read().count(str(n)) if {reads} else 1
open(f"{{OUT}}/reached{{n}}", "w").close()
time.sleep(40 if n == 2 and not os.path.exists(f"{{OUT}}/resumed") else 0)
"""
    pipeline, out = opened(tmp_path, steps, 2), tmp_path / "out"
    sweep = pipeline.prepare_sweep()
    thread = threading.Thread(target=sweep.execute)
    thread.start()
    while thread.is_alive() and not (out / "reached2").exists():
        time.sleep(0.02)
    sweep.cancel()
    thread.join()
    (out / "resumed").touch()
    if reads:
        with pytest.raises(UsageError, match=r"after trial-2 had changed .*rows.*--resume"):
            pipeline.sweep()
        (out / "rows").write_text("1\n")
    record = pipeline.sweep(resume="last" if reads else None)
    assert (record.id, losses(record)) == (sweep.record.id, [1, 1])
    assert any(notice.startswith("trial-2 starts anew, and had changed") for notice in record.notices)


def test_a_sweep_does_not_go_on_unasked_with_other_data(tmp_path):
    pipeline = opened(tmp_path, "--- step:fit\nloss = n * int(open(f'{OUT}/data').read())", 4)
    (tmp_path / "out/data").write_text("1")
    sweep = pipeline.prepare_sweep(resources={"cpu": 1})
    sweep.execute(lambda record: record.best and sweep.cancel())
    pipeline.prepare_sweep().discard()
    (tmp_path / "out/data").write_text("10")
    with pytest.raises(UsageError, match="data has changed since the earlier trials"):
        pipeline.sweep()
    assert any("they had other data" in notice for notice in pipeline.sweep(resume="last").notices)


def test_a_sweep_does_not_go_on_unasked_with_data_from_a_server(tmp_path, ask):
    pipeline = opened(tmp_path, f"{ask}--- step:load\nbase = ask(0)\n--- step:fit\nloss = base + n", 4)
    sweep = pipeline.prepare_sweep(resources={"cpu": 1})
    sweep.execute(lambda record: record.best and sweep.cancel())
    with pytest.raises(UsageError, match=r"data at 127\.0\.0\.1:\d+ may have changed.*--resume"):
        pipeline.sweep()
    assert losses(pipeline.sweep(resume="last")) == [1, 2, 3, 4]


def test_a_stopwatch_does_not_count_the_wait_for_another_trial(tmp_path):
    fit = """--- step:fit
began = time.time()
if n > 1:
    open(f"{OUT}/model", "w").close()
    for _ in range(600):  # The trial that has the file goes on only when the other has given way.
        time.sleep(0 if os.path.exists(f"{OUT}/go") else 0.05)
loss = time.time() - began
"""

    def on_change(record):
        if any("stopwatch" in notice for notice in record.notices):
            (tmp_path / "out/go").touch()

    record = opened(tmp_path, fit).prepare_sweep(**WIDE).execute(on_change)
    assert (tmp_path / "out/go").exists()
    assert [trial.status for trial in record.trials] == ["Succeeded"] * 3
