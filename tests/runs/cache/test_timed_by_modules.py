"""Which steps a stopwatch in one of the user's modules times."""

import pytest

from kale_ext.model.traces import Traces
from kale_ext.runs.cache.timed_by_modules import TimedByModules
from support.notebooks import plan_of

TOOLS = """\
import time
STARTED, _marks = time.time(), {}
def tic(): _marks["t"] = time.time()
def toc(): return time.time() - _marks["t"]
def now(): return time.time()
def uptime(): return time.time() - STARTED
def stop(): save(toc())
def train():
    began = time.time()
    return time.time() - began
class Timer:
    def __enter__(self): self.began = time.time()
    def __exit__(self, *error): self.seconds = time.time() - self.began
"""


@pytest.mark.parametrize(
    ("first", "last", "timed"),
    [
        ("tools.tic()", "x = tools.toc()", "bcd"),
        ("tools.tic()", "tools.stop()", "bcd"),
        ("t = tools.now()", "x = time.time() - t", "bcd"),
        ("from tools import tic as start\nstart()", "def end(): return tools.toc()\nx = end()", "bcd"),
        ("t = tools.Timer()\nt.__enter__()", "t.__exit__()", "bcd"),
        ("pass", "x = tools.uptime()", "abcd"),
        ("t = tools.now()", "now = datetime.now()\nt = 1\nprint(now, t)", ""),
        ("x = tools.train()", "y = tools.train()", ""),
        ("with tools.Timer(): pass", "with tools.Timer(): pass", ""),
        ("tools.tic()\nx = tools.toc()", "pass", ""),
    ],
)
def test_the_steps_between_two_uses_are_timed(tmp_path, first, last, timed):
    (tmp_path / "tools.py").write_text(TOOLS)
    cells = zip("abcde", ("load()", first, "fit()", last, "plot()"), strict=True)
    plan = plan_of(
        "--- imports\nimport time, tools" + "".join(f"\n--- step:{n}\n{code}" for n, code in cells)
    )
    modules = TimedByModules(plan, tmp_path)
    modules.note(Traces())
    assert "".join(part.step for part in plan.parts if modules.stretches_in(part)) == timed
