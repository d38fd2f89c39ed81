"""Finding the code that measures time."""

import pytest

from kale_ext.model.clocks import ClockNames

STOPWATCH = """
class Stopwatch:
    def __enter__(self):
        self.began = time.monotonic()
    def __exit__(self, *error):
        self.seconds = time.monotonic() - self.began
"""


def measures_at_the_end(source):
    names = ClockNames()
    names.learn([source])
    return names.measures(source.splitlines()[-1])


@pytest.mark.parametrize(
    "source",
    [
        "print(time.time() - began)",
        "end = time.time() + 5\nwhile last < end: pass",
        "began = datetime.now()\nended = datetime.now()\nseconds = ended - began",
        "from time import perf_counter as tick\nseconds = tick() - began",
        "def tick():\n    return time.time()\nseconds = tick() - began",
        "def train():\n    return time.time() - began\ndef main():\n    train()\nmain()",
        STOPWATCH + "with Stopwatch(): fit()",
        STOPWATCH + "watch = Stopwatch()\nwatch.stop()",
        "future.result(timeout=1)",
        "await connect()",
        "%%time",
    ],
)
def test_stopwatches_and_deadlines_are_found(source):
    assert measures_at_the_end(source)


@pytest.mark.parametrize(
    "source",
    [
        "began = time.time()",
        "time.sleep(1 - waited)",
        "# time.time() - began",
        "import asyncio",
        "def train():\n    return time.time() - began\nmodel = train()\nsave(model)",
        "def train():\n    return time.time() - began\ndef save() -> None:\n    pass\nsave()",
        "late = frame['time'] - 1",
    ],
)
def test_other_code_is_not(source):
    assert not measures_at_the_end(source)
