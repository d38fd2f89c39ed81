"""A trial comes to what its point would come to alone."""

import socket

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.sweeps import prepare
from kale_ext.sweeps.trial_hooks import TrialHooks
from support.notebooks import write_notebook
from support.programs import require_package
from support.sweeping import search, space

pytestmark = pytest.mark.slow

WIDE = {"resources": {"cpu": 4}}
DATABASE = """
db = sqlite3.connect("a.db", isolation_level=None)
db.executescript(f"create table if not exists t(x); delete from t; insert into t values({n})")
time.sleep(0.5)
loss = db.execute("select sum(x) from t").fetchone()[0]
db.close()
"""


def opened(folder, steps, trials=2, **counts):
    text = f"--- imports\nimport os, sqlite3, time\n--- pipeline-parameters\nn = 0\n{steps}"
    metadata = search(space("n", "int", min=1, max=trials), **counts)
    path = write_notebook(folder, f"{text}\n--- pipeline-metrics\nloss", katib_metadata=metadata)
    return Pipeline.open(path)


@pytest.fixture
def side_by_side(monkeypatch):
    """The first trials overlap, as later ones do once the first has shown no conflict."""
    monkeypatch.setattr(prepare, "may_have_effects", lambda pipeline: False)


@pytest.fixture
def unclaimed(monkeypatch, side_by_side):
    """Steps claim nothing, as on a machine that does not see the sweep's folder."""
    monkeypatch.setattr(TrialHooks, "claims_for", lambda self, part: None)


def losses(record):
    return [trial.metrics.get("loss") for trial in record.trials]


@pytest.mark.parametrize(
    ("code", "one_at_a_time"),
    [
        ("!echo {n} > m\ntime.sleep(0.5)\nloss = int(os.popen('cat m').read())", True),
        (DATABASE, True),
        ("!true\nopen(f'm{n}', 'w').write('x')\ntime.sleep(0.3)\nloss = n", False),
    ],
    ids=["programs", "database", "apart"],
)
@pytest.mark.parametrize("tag", ["", "effects:independent"])
def test_a_file_that_is_used_unseen_within_a_step(tmp_path, code, one_at_a_time, tag):
    record = opened(tmp_path, f"--- step:fit {tag}\n{code}").sweep(**WIDE)
    assert (losses(record), bool(record.notices)) == ([1, 2], one_at_a_time)


def test_trials_that_share_a_database_have_their_effects_once(tmp_path):
    record = opened(tmp_path, f"--- step:fit\n!echo {{n}} >> log\n{DATABASE}").sweep(**WIDE)
    assert (losses(record), (tmp_path / "log").read_text()) == ([1, 2], "1\n2\n")
    assert "each writes and reads a.db" in record.notices[0]


SCRATCH_AND_LOG = """
--- step:fit
with open("scratch", "w") as file:
    file.write(str(n))
time.sleep(0.5)
loss = int(open("scratch").read())
with open("log", "a") as file:
    file.write(f"{n} ")
"""


def test_trials_that_read_back_a_file_within_a_step_have_their_effects_once(tmp_path):
    record = opened(tmp_path, SCRATCH_AND_LOG).sweep(**WIDE)
    assert (losses(record), (tmp_path / "log").read_text()) == ([1, 2], "1 2 ")


def test_a_disturbed_trial_fails_rather_than_repeat_an_effect(tmp_path, unclaimed):
    record = opened(tmp_path, SCRATCH_AND_LOG).sweep(**WIDE)
    assert sorted((tmp_path / "log").read_text().split()) == ["1", "2"]
    assert [trial.status for trial in record.trials] == ["Failed", "Failed"]
    assert "cannot run again, as it changed log" in record.trials[0].reason


def test_a_disturbed_trial_that_only_replaces_files_runs_again(tmp_path, unclaimed):
    record = opened(tmp_path, SCRATCH_AND_LOG.replace('"a"', '"w"')).sweep(**WIDE)
    assert (losses(record), (tmp_path / "log").read_text()) == ([1, 2], "2 ")
    assert "run again" in record.notices[0]


@pytest.mark.parametrize(("tag", "overlap"), [("", False), ("effects:independent", True)])
def test_trials_that_connect_to_a_server_run_one_at_a_time(tmp_path, tag, overlap):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket\nsocket.create_connection({server.getsockname()}).close()"
        record = opened(tmp_path, f"--- step:fit {tag}\n{connect}\nloss = n", trials=4)
        running = []
        record = record.prepare_sweep(**WIDE).execute(
            lambda record: running.append(sum(trial.status == "Running" for trial in record.trials))
        )
    assert (losses(record), max(running) > 1) == ([1, 2, 3, 4], overlap)
    assert any("each connects to 127.0.0.1" in notice for notice in record.notices) != overlap


@pytest.mark.parametrize(
    ("code", "alone"),
    [
        ("import numpy as np\nloss = np.load('data.npy').sum() * n", False),
        ("import numpy as np\nnp.save('scratch.npy', n)\nloss = n", True),
        ("!true\nloss = n", True),
    ],
)
def test_only_a_notebook_that_may_act_outside_starts_alone(tmp_path, code, alone):
    assert prepare.may_have_effects(opened(tmp_path, f"--- step:fit\n{code}")) == alone


def test_what_cannot_be_watched_is_neither_shared_nor_run_side_by_side(tmp_path, monkeypatch):
    monkeypatch.setenv("KALE_EXT_WATCH", "audit")
    steps = """
--- step:reset
!echo 0 > sum
--- step:fit prev:reset
!echo {n} >> sum
loss = sum(map(int, os.popen("cat sum")))
"""
    record = opened(tmp_path, steps).sweep(**WIDE)
    assert losses(record) == [1, 2]
    assert any("cannot be watched here" in notice for notice in record.notices)


def test_each_trial_has_the_log_sink_that_a_common_step_adds(tmp_path):
    require_package("loguru")
    steps = """
--- step:sink
from loguru import logger
logger.add("run.log", format="{message}")
logger.info("start")
--- step:fit
logger.info(str(n))
loss = n
"""
    assert losses(opened(tmp_path, steps).sweep(**WIDE)) == [1, 2]
    assert (tmp_path / "run.log").read_text().split() == ["start", "1", "start", "2"]


def test_a_shared_program_runs_again_when_a_trial_has_changed_what_it_left(tmp_path):
    steps = """
--- step:reset
!echo 0 > sum
--- step:fit prev:reset
loss = int(open("sum").read()) + n
open("sum", "w").write(str(loss))
"""
    first = opened(tmp_path, steps, maxTrialCount=1).sweep()
    record = opened(tmp_path, steps).sweep(resume="last")
    assert (record.id, losses(record)) == (first.id, [1, 2])
    assert record.notices[0].startswith("Resumed") and record.notices[1].endswith("its output sum changed.")


def test_a_file_that_a_trial_writes_meanwhile_does_not_make_a_shared_program_run_again(tmp_path):
    steps = """
--- step:download
!sleep 1; echo x >> __pycache__/downloads
base = 0
--- step:plot
open("plot", "w").write(str(n))
m = n
--- step:fit
loss = base + m
"""
    (tmp_path / "__pycache__").mkdir()  # Traces leave it out, so the count of runs is no output.
    record = opened(tmp_path, steps, parallelTrialCount=1).sweep(**WIDE)
    assert (losses(record), (tmp_path / "__pycache__/downloads").read_text()) == ([1, 2], "x\n")


def test_a_common_step_that_appends_does_so_in_each_trial(tmp_path):
    steps = "--- step:add\n!echo x >> lines\n--- step:fit prev:add\nloss = n * len(open('lines').readlines())"
    record = opened(tmp_path, steps, parallelTrialCount=1).sweep(**WIDE)
    assert losses(record) == [1, 4]
    assert any("it appends to lines" in notice for notice in record.notices)


# Side by side, trial 2 overwrites the file before trial 1 reads it back. Alone, neither waits.
# They meet in a folder that traces leave out.
CLASH = """
--- functions
def meet(folder, said, awaited):
    os.makedirs(f"{folder}/{said}", exist_ok=True)
    while os.path.exists(f"{folder}/crowded") and not os.path.isdir(f"{folder}/{awaited}"):
        time.sleep(0.02)
--- step:fit cache:enabled effects:independent
meet("__pycache__", "here", "first" if n == 2 else "here")
with open("m", "w") as file:
    file.write(str(n))
meet("__pycache__", "first" if n == 1 else "second", "second")
loss = int(open("m").read())
"""


def crowd(folder):
    (folder / "__pycache__").mkdir()
    (mark := folder / "__pycache__/crowded").touch()
    return mark


@pytest.mark.parametrize("then", ["sweep", "run"])
def test_nothing_goes_on_from_results_that_a_file_conflict_spoiled(tmp_path, unclaimed, then):
    crowded, pipeline = crowd(tmp_path), opened(tmp_path, CLASH)
    sweep = pipeline.prepare_sweep(**WIDE)
    assert sweep.execute(lambda record: record.notices and sweep.cancel()).status == "cancelled"
    crowded.unlink()
    if then == "run":
        assert pipeline.run({"n": 1}, **WIDE).metrics == {"loss": 1}
    else:
        assert losses(opened(tmp_path, CLASH, parallelTrialCount=1).sweep(**WIDE)) == [1, 2]


def test_a_file_that_another_trial_overwrote_is_not_cached_as_the_first_one_s(tmp_path, unclaimed):
    crowded, pipeline = crowd(tmp_path), opened(tmp_path, CLASH.replace('int(open("m").read())', "n"))
    record = pipeline.sweep(**WIDE)
    assert (losses(record), record.notices, (tmp_path / "m").read_text()) == ([1, 2], [], "2")
    crowded.unlink()
    pipeline.run({"n": 1}, **WIDE)
    assert (tmp_path / "m").read_text() == "1"


def test_a_trial_with_files_of_its_own_is_cached_for_a_later_run(tmp_path):
    steps = "--- step:fit\nopen(f'm{n}', 'w').write(str(n))\nloss = int(open(f'm{n}').read())"
    (pipeline := opened(tmp_path, steps)).sweep(**WIDE)
    record = pipeline.run({"n": 2}, **WIDE)
    assert (record.steps[0].status, record.metrics) == ("cached", {"loss": 2})


def test_a_sweep_does_not_go_on_with_another_module(tmp_path):
    steps = "--- file:outer.py\nfrom inner import k\n--- step:fit\nimport outer\nloss = outer.k * n"
    (tmp_path / "inner.py").write_text("k = 1")
    opened(tmp_path, steps, maxTrialCount=1).sweep()
    (tmp_path / "unused.py").touch()
    opened(tmp_path, steps).prepare_sweep(resume="last").discard()
    (tmp_path / "inner.py").write_text("k = -1")
    with pytest.raises(UsageError, match="had other code"):
        opened(tmp_path, steps).sweep(resume="last")
