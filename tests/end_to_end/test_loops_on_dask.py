"""A loop's slow turns are spread over a cluster's workers, and the loop does what it does in a kernel."""

import sys

import pytest

from support.plain_execution import Twins

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="prefetchers need Linux")]

# Traces see neither `_data` nor `__pycache__`, so the log tells who ran a call, and the call is still reused.
START = """\
--- imports
import os, time
--- functions
def slow(x, first=False):
    worker = os.environ._data.get(b"WORKER", b"").decode()
    if worker:
        with open("LOG", "a") as log:
            print(x, worker, file=log)
        for _ in range(600):  # The first turn lasts until another worker has begun one.
            if not first or {line.split()[-1] for line in open("LOG")} == {"a", "b"}:
                break
            time.sleep(0.05)
        time.sleep(0.3)
    return 2 * x
def note(*values):
    with open("notes.txt", "a") as notes:
        print(values, file=notes)
--- step:prepare
class Model:
    def __init__(self, size):
        self.size, self.weights = size, None
models = {name: Model(size) for size, name in enumerate("abcd")}
--- step:work
"""


def on(*engines):
    return pytest.mark.parametrize("engine", engines, indirect=True)


@pytest.fixture
def calls(engine, tmp_path):
    """Runs a loop beside plain execution. Returns the argument and the worker of each call of `slow`."""
    (log := tmp_path / "__pycache__" / "calls").parent.mkdir()

    def run(loop, may_fail=False, **options):
        twins = Twins(engine.folder)
        record = twins.run(START.replace("LOG", str(log)) + loop, may_fail, **engine.options, **options)
        assert [step.attempts for step in record.steps] == [1] * len(record.steps)
        assert not list(twins.folders[1].glob(".kale/runs/**/*prefetcher*"))
        return [(int(x), worker) for x, worker in map(str.split, log.read_text().splitlines())]

    return run


@on("dask-folder", "dask-s3")
def test_each_turn_runs_once_on_some_worker_with_outputs_and_effects_in_order(calls):
    found = calls("""\
def fit(model):
    model.weights = [slow(model.size, first=not model.size)] * 500
    print("fitted", model.size)
    return {"model": model}
results = {}
for name, model in models.items():
    note("begins", name)
    results[name] = fit(model)
    note("ends", name, sum(model.weights))
--- step:use
print([(name, results[name]["model"] is models[name], models[name].weights[-1]) for name in results])
""")
    assert {worker for _, worker in found} == {"a", "b"}
    assert sorted(x for x, _ in found) == [0, 1, 2, 3]


@on("dask-folder")
def test_turns_that_depend_on_each_other_and_one_that_is_never_reached(calls):
    loop = """\
total = 1
for k in (10, 20, 30, 40):
    open(f"began{k}.txt", "w").close()
    total = slow(total + k, first=k == 10)
    note(total)
    assert k < 20
"""
    found = calls(loop, may_fail=True)
    assert {21, 31, 41} & {x for x, _ in found}  # A wrong guess
    assert 42 in {x for x, _ in found}


@on("dask-scratch")
def test_a_result_that_names_the_prefetchers_scratch_folder_is_not_used(calls):
    loop = """\
def place(k):
    return slow(k, first=not k), os.path.abspath("model.bin")
for k in range(3):
    found = place(k)
    print(found[0], found[1] == os.path.abspath("model.bin"))
"""
    found = calls(loop)
    assert sorted(x for x, worker in found if worker == found[0][1])[-1] == 2
    assert len(found) > 3


@on("dask-folder")
def test_no_prefetcher_goes_beyond_the_budget(calls):
    found = calls("for k in range(3):\n    print(slow(k))", resources={"cpu": 1})
    assert [x for x, _ in found] == [0, 1, 2]
    assert len({worker for _, worker in found}) == 1
