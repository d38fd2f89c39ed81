"""A loop's slow turns are spread over a cluster's workers, and the loop does what it does in a kernel."""

import sys

import pytest

from support.plain_execution import Twins
from support.slow_turns import SlowCalls

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="prefetchers need Linux")]

START = """\
--- functions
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
    slow = SlowCalls(tmp_path)

    def run(loop, may_fail=False):
        twins = Twins(engine.folder)
        record = twins.run(slow.cells + START + loop, may_fail, **engine.options)
        assert [step.attempts for step in record.steps] == [1] * len(record.steps)
        assert not list(twins.folders[1].glob(".kale/runs/**/*prefetcher*"))
        return slow.made()

    return run


@on("dask-folder")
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
from pathlib import Path
def place(k):
    return slow(k, first=not k), Path.cwd() / "model.bin"
for k in range(3):
    found = place(k)
    print(found[0], found[1] == Path.cwd() / "model.bin")
"""
    found = calls(loop)
    assert sorted(x for x, worker in found if worker == found[0][1])[-1] == 2
    assert len(found) > 3
