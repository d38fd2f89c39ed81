"""A run's times by statement, cell and step."""

import json
import shutil
from dataclasses import astuple

import pytest

from kale_ext import UsageError
from kale_ext.cli.main import main
from support.side_by_side import ALL_AT_ONCE

pytestmark = pytest.mark.slow

SLOW = """
--- imports
import time
def nap(seconds):
    time.sleep(seconds)
--- parameters
low, high = 1, 2
--- step:first
{comment}naïve = "é"; nap(0.6); after = 1
block = b"x" * 200_000_000
size = len(block)
--- step:side
while time.process_time() < 0: pass
end = time.process_time() + 0.05
while time.process_time() < end:
    pass
--- step:last
%time total = size + after
---
%%capture
one = 1
two = 2
---
@staticmethod
def late(): pass
"""


def by_source(report):
    return {statement.source: statement for statement in report.statements}


@pytest.mark.parametrize("engine", ["local", "kfp-local"])
def test_every_statement_is_placed_and_timed(pipeline_of, engine):
    pipeline = pipeline_of(SLOW.format(comment=""))
    assert pipeline.run(engine=engine).status == "succeeded"
    report = pipeline.report()
    found = by_source(report)
    slowest = found["nap(0.6)"]

    assert astuple(slowest)[1:7] == ("first", "c2", 1, 13, 1, 21)
    assert slowest.seconds >= 0.6 > slowest.cpu_seconds
    assert found["while time.process_time() < end:\n    pass"].cpu_seconds > 0.04
    block = found['block = b"x" * 200_000_000']
    assert block.memory > block.memory_added > 190_000_000
    assert {"%time total = size + after", "%%capture\none = 1\ntwo = 2", "low, high = 1, 2"} < found.keys()
    assert found["@staticmethod\ndef late(): pass"].end_line == 2
    assert len(found) == len(report.statements) == 14
    longest = report.statements[0].seconds
    assert [s.weight for s in report.statements] == sorted(
        (s.seconds / longest for s in found.values()), reverse=True
    )

    steps = {step.name: step for step in report.steps}
    first = steps["first"].phases
    assert first.code == pytest.approx(sum(s.seconds for s in found.values() if s.step == "first"), abs=1e-4)
    assert first.code == pytest.approx(next(c.seconds for c in report.cells if c.cell == "c2"), abs=1e-4)
    assert min(first.startup, first.saving, steps["last"].phases.loading) > 0
    assert report.phases.code == pytest.approx(sum(step.phases.code for step in steps.values()), abs=1e-4)


def test_the_slow_line_is_first_also_when_cached_and_moved(pipeline_of, capsys):
    text = SLOW.replace("200_000_000", "2").replace("step:side", "step:side cache:enabled")
    pipeline = pipeline_of(text.format(comment=""))
    first = pipeline.run(workers=1)
    before = pipeline.report()
    assert before.statements[0].source == "nap(0.6)"
    assert before.critical_path == ["first", "last"]
    assert [step.name for step in before.steps if step.critical] == ["first", "last"]
    assert max(step.phases.waiting for step in before.steps) > 0.04

    pipeline_of(text.format(comment="# Only a comment\n---\n\n# And another\n")).run()
    assert main(["report", str(pipeline.path), "--json"]) == 0
    after = json.loads(capsys.readouterr().out)
    slowest = {key: after["statements"][0][key] for key in ("step", "cell", "line", "seconds", "weight")}
    assert slowest == {
        "step": "first",
        "cell": "c3",
        "line": 3,
        "seconds": before.statements[0].seconds,
        "weight": 1,
    }
    assert {(step["status"], step["origin"]) for step in after["steps"]} == {("cached", first.id)}
    assert pipeline.report(first.id).statements[0].line == 1


def test_a_failed_run_has_the_statements_that_ran(pipeline_of):
    pipeline = pipeline_of("""
        --- step:raises
        a = 1
        a / 0
        never = 1
        --- step:dies effects:independent
        import os, time
        time.sleep(0.3) or os.kill(os.getpid(), 9)
        --- step:skipped
        print(never)
        """)
    steps = pipeline.run(**ALL_AT_ONCE).steps
    assert [(step.error.cell, step.error.line) for step in steps[:2]] == [("c0", 2), ("c1", 2)]
    found = sorted(pipeline.report().statements, key=lambda statement: statement.id)
    assert [(s.step, s.finished) for s in found] == [*[("raises", True)] * 2, ("dies", True), ("dies", False)]
    assert found[-1].seconds >= 0.3


def test_sampling_finds_the_slow_function_inside_a_statement(pipeline_of):
    pipeline = pipeline_of("""
        --- functions
        import time
        def quick(): pass
        def slow(): time.sleep(0.3)
        def both(): return quick(), slow()
        --- step:a
        both()
        """)
    pipeline.run()
    assert not any(statement.inside for statement in pipeline.report().statements)
    assert pipeline.run(sample=True).steps[0].status == "succeeded"
    inside = by_source(pipeline.report())["both()"].inside
    assert [(call.depth, call.function, call.line) for call in inside[:2]] == [(0, "both", 4), (1, "slow", 3)]


def test_a_run_without_details_says_so(pipeline_of, tmp_path):
    pipeline = pipeline_of("--- step:a\nx = 1")
    with pytest.raises(UsageError, match="has not been run"):
        pipeline.report()
    record = pipeline.run()
    folder = tmp_path / ".kale/runs" / record.id
    shutil.rmtree(folder / record.steps[0].logs[0])
    assert "removed to free space" in pipeline.report().notices[0]

    # As the first release stored it
    stored = json.loads((folder / "run.json").read_text())
    del stored["steps"][0]["spans"]
    (folder / "run.json").write_text(json.dumps(stored))
    (folder / "groundwork.json").write_text('{"recipes": [], "parameters": {}, "codes": {}, "format": 1}')
    report = pipeline.report()
    assert "an earlier version" in report.notices[0]
    assert [(step.name, step.seconds) for step in report.steps] == [("a", record.steps[0].seconds)]
    with pytest.raises(UsageError, match="an earlier version"):
        pipeline.lineage("x")


def test_a_resumed_step_that_is_split_has_its_own_statements(pipeline_of):
    pipeline = pipeline_of("--- step:a\nx = 1\n--- step:b\ny = x\n--- step:a\nz = y")
    names = [step.name for step in pipeline.run().steps]
    report = pipeline.report()
    assert names == [step.name for step in report.steps] == [cell.step for cell in report.cells]
    assert by_source(report)["z = y"].step == names[2] == "a (2)"


def test_the_notebook_s_mocks_do_not_see_the_profiler(pipeline_of):
    pipeline = pipeline_of("""
--- step:mocks
from unittest import mock
mocks = [mock.patch(name).start() for name in ("json.dumps", "os.write")]
calls = sum(each.call_count for each in mocks)
mock.patch.stopall()
del mocks
--- pipeline-metrics
print(calls)
""")
    assert pipeline.run().metrics == {"calls": 0}


def test_damaged_figures_and_manifests_still_give_a_report(pipeline_of, tmp_path):
    pipeline = pipeline_of("--- step:one\nx = int('1')")
    pipeline.run()
    [profile] = tmp_path.glob(".kale/**/runs/*/*/profile.jsonl")
    whole = profile.read_text()
    for field in ("seconds", "cpu", "files", "time", "memory"):
        profile.write_text(whole.replace(f'"{field}":', f'"{field}": "x", "other":'))
        assert pipeline.report().steps
    profile.with_name("manifest.json").write_text("[")
    assert pipeline.report().steps
