"""When a loop on a cluster gets prefetchers, and how many. No process runs."""

from dataclasses import replace
from pathlib import Path

import pytest

from kale_ext.model.statement_cache import LoopProgress
from kale_ext.runs.scheduler import loop_spreader
from kale_ext.store.attempt import Attempt
from support.memory_executor import Simulation

SLOW = LoopProgress("loop", 0, 5, is_slow=True, has_ended=False, lead_seconds=0, folder="")


@pytest.fixture
def spread(tmp_path, monkeypatch):
    """Runs a step whose loop reports these stages. Returns the tasks, and how many ran at each stage."""
    monkeypatch.setattr(loop_spreader, "_SLOW_SECONDS", 0)

    def run(*stages, tags="", **options):
        simulation = Simulation(tmp_path, engine="dask").write(
            f"--- step:fit {tags}\nfor k in (1, 2):\n    print(k)"
        )
        simulation.cores = 4
        prepared, executor = simulation.prepare(**options), simulation.executor
        begin, wait, left = executor.begin, executor.wait, list(stages)
        sent, running = {}, []

        def note_and_begin(process, task):
            sent[process] = task
            begin(process, task)

        def report_or_wait(wakeups):
            if len(running) <= len(stages):
                running.append(sum(not process.ended.is_set() for process in sent))
            if not left:
                return wait(wakeups)
            return Attempt(Path(next(iter(sent.values())).folder)).add_loop_progress(left.pop(0))

        executor.begin, executor.wait = note_and_begin, report_or_wait
        assert prepared.execute().status == "succeeded"
        assert [Path(task.folder).exists() for task in sent.values()] == [True] + [False] * (len(sent) - 1)
        return list(sent.values()), running[1:]

    return run


def test_prefetchers_are_held_come_last_and_end_with_the_loop(spread):
    (real, *others), running = spread(SLOW, replace(SLOW, has_ended=True))
    assert running == [4, 1]
    assert all(each.hold and each.priority < real.priority for each in others)
    assert [each.statement_cache for each in others] == [replace(real.statement_cache, prefetch=SLOW)] * 3


@pytest.mark.parametrize(
    ("progress", "tags", "options", "processes"),
    [
        (replace(SLOW, later_turns=1), "", {}, 2),
        (replace(SLOW, lead_seconds=3600), "", {}, 1),
        (SLOW, "limit:cpu:2", {}, 2),
        (SLOW, "", {"workers": 3}, 3),
        (SLOW, "", {"resources": {"cpu": 1}}, 1),
        (SLOW, "limit:db:1", {"resources": {"db": 2}}, 2),
        (SLOW, "limit:runtime:1h", {}, 1),
        (SLOW, "cache:disabled", {}, 1),
    ],
)
def test_there_are_no_more_than_can_help_and_the_budget_allows(spread, progress, tags, options, processes):
    assert spread(progress, tags=tags, **options)[1] == [processes]


def test_a_loop_that_has_not_run_for_long_gets_none(spread, monkeypatch):
    monkeypatch.setattr(loop_spreader, "_SLOW_SECONDS", 3600)
    assert spread(SLOW)[1] == [1]
