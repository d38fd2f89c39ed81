"""Which variables of a failed run are final, so that `get` may give them."""

import pytest

from kale_ext.model.history import PlanSnapshot
from kale_ext.runs.unfinished import unfinished_writer
from support.notebooks import plan_of

NOTEBOOK = """
--- imports
import heapq, helper
import numpy as np
import pandas as pd
--- functions
def fill(target):
    target.append(1)
def fill_global():
    value.append(1)
def rebind():
    global value
    value = 2
--- step:done
{done}
--- step:failed
{failed}
--- step:skipped
print(value is None)
"""


def writer(done, failed):
    plan = plan_of(NOTEBOOK.format(done=done, failed=failed))
    snapshot = PlanSnapshot(plan.replayables, parts=plan.parts, own_modules=("helper",))
    finished = [part.id for part in plan.parts if part.step not in ("failed", "skipped")]
    part = unfinished_writer(snapshot, finished, "value")
    return part and part.step


@pytest.mark.parametrize(
    ("done", "failed"),
    [
        ("value = []", "fill(value)"),
        ("value = []", "fill_global()"),
        ("value = []", "helper.fill(value)"),
        ("value = 1", "rebind()"),
        ("value = 1", "value += 1"),
        ("value = 1", "if helper.x: value = 2"),
        ("value = 1", "del value"),
        ("value = 1", "globals()['val' + 'ue'] = 2"),
        ("value = 1", "%time value = 2"),
        ("value = 1", "%run other.py"),
        ("value = 1", "from helper import *"),
        ("value = [2, 1]", "heapq.heapify(value)"),
        ("value = []", "for each in [value]: each.append(1)"),
        ("value = {'a': []}; inner = value['a']", "inner.append(1)"),
        ("inner = []; value = {'a': inner}", "inner += [1]"),
        ("value = np.ones(3); view = value[:2]", "view[0] = 7"),
        ("value = np.ones(3)", "np.copyto(value, 2)"),
        ("value = np.ones(3)", "np.random.shuffle(value)"),
        ("value = pd.DataFrame()", "value.pipe(lambda frame: frame.insert(0, 'a', 1))"),
        ("value = pd.DataFrame()", "value.dropna(inplace=True)"),
        ("value = pd.DataFrame(); same = value", "same.loc[0] = 1"),
        ("value = helper.RESULTS", "helper.add(1)"),
        ("from helper import RESULTS as value, add", "add(1)"),
        ("value = {'all': helper.RESULTS}", "helper.RESULTS.append(1)"),
        ("value = helper.results()", "helper.add(1)"),
        ("value = helper.results()", "helper.results().append(1)"),
        ("value = helper.results()", "pd.Series([1]).apply(helper.add)"),
        ("value = []; helper.register(value)", "helper.add(1)"),
        ("value = []; helper.target = value", "helper.add(1)"),
        ("value = []; alias = helper.same(value)", "alias.append(1)"),
        ("value = []; helper.register(lambda: fill_global())", "helper.fire()"),
        ("value = 1; helper.register(rebind)", "helper.fire()"),
        ("import tracker; value = []; tracker.Run(history=value)", "tracker.log(1)"),
        ("import sys; value = sys.path", "sys.path.append('src')"),
    ],
)
def test_a_change_by_any_route_counts(done, failed):
    assert writer(done, failed) == "failed"


@pytest.mark.parametrize(
    ("done", "failed"),
    [
        ("value = [1]", "total = sum(value) / 0"),
        ("value = [1]; other = []", "fill(other)"),
        ("value = pd.DataFrame()", "table = value.groupby('a').sum(); table['b'] = 1"),
        ("value = pd.DataFrame()", "sums = value.apply(lambda row: row.sum())"),
        ("value = pd.DataFrame()", "value.to_csv('out.csv')"),
        ("value = pd.DataFrame(); helper.register([])", "helper.add(1)"),
        ("value = []; helper.register(value)", "np.ones(3).sum() / 0"),
        ("value = helper.results()", "other = []; other.append(1)"),
        ("value = 'name'; helper.register(value)", "helper.add(1)"),
    ],
)
def test_a_value_that_is_only_read_is_final(done, failed):
    assert writer(done, failed) is None
