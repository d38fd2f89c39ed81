"""Another run, `gc` or an editor at work while a run goes on."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from kale_ext import Pipeline
from kale_ext.store.run_lock import QUEUED_NOTICE
from support.live_server import wait_for
from support.notebooks import write_notebook
from support.sweeping import search, space

pytestmark = pytest.mark.slow

NOTEBOOK = """
--- parameters
n = 1
--- step:write
open("n.txt", "w").write(str(n))
block = bytes([n]) * 1000
--- step:pause prev:write
import os, time
open("began", "w").close()
while not os.path.exists("go"):
    time.sleep(0.01)
--- step:read prev:pause
total = int(open("n.txt").read()) + sum(block)
--- pipeline-metrics
total
"""


@pytest.fixture
def path(tmp_path):
    return write_notebook(
        tmp_path, NOTEBOOK, katib_metadata=search(space("n", "discrete", 3), metric="total")
    )


@pytest.fixture
def pool(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        yield pool
        (tmp_path / "go").touch()


def test_runs_and_sweeps_of_one_notebook_take_turns(path, pool):
    first = pool.submit(Pipeline.open(path).run)
    wait_for(path.with_name("began").exists)
    run, impatient = (Pipeline.open(path).prepare({"n": 2}) for _ in range(2))
    waiting = (run, impatient, Pipeline.open(path).prepare_sweep())
    second, cancelled, sweep = (pool.submit(each.execute) for each in waiting)
    wait_for(lambda: all(QUEUED_NOTICE in each.record.notices for each in waiting))
    assert run.record.queued
    impatient.cancel()
    assert cancelled.result().status == "cancelled"
    path.with_name("go").touch()
    assert (first.result().metrics, second.result().metrics) == ({"total": 1001}, {"total": 2002})
    assert not run.record.queued and 0 == first.result().queued_seconds < run.record.queued_seconds
    assert sweep.result().trials[0].metrics == {"total": 3003}


def test_the_kernel_of_verify_waits_its_turn(path, pool):
    first = pool.submit(Pipeline.open(path).run, {"n": 2})
    wait_for(path.with_name("began").exists)
    told = []
    verdict = pool.submit(Pipeline.open(path).verify, tell=told.append)
    wait_for(lambda: QUEUED_NOTICE in told)
    path.with_name("go").touch()
    assert first.result().metrics == {"total": 2002}
    assert verdict.result().same


def test_gc_at_every_moment_of_a_run(path, pool):
    path.with_name("go").touch()
    pipeline = Pipeline.open(path)
    for n in (1, 1, 2):
        run = pool.submit(pipeline.run, {"n": n})
        wait_for(lambda run=run: pipeline.gc(0) and run.done())
        assert (run.result().status, run.result().metrics) == ("succeeded", {"total": 1001 * n})


def test_a_notebook_saved_during_its_run_is_not_overwritten(path, pool):
    run = Pipeline.open(path).prepare(output=path)
    ended = pool.submit(run.execute)
    wait_for(path.with_name("began").exists)
    edited = write_notebook(path.parent, f"{NOTEBOOK}\n--- markdown\nAn hour's work").read_bytes()
    path.with_name("go").touch()
    assert "was changed meanwhile" in ended.result().error.message
    assert path.read_bytes() == edited
    assert json.loads((run.folder / path.name).read_bytes())["cells"][1]["execution_count"]
