"""A step has one time, which the run's record, the report and the terminal all give."""

import pytest

from kale_ext.cli.main import main
from kale_ext.model.report import PartTiming, Phases, StepProfile
from kale_ext.reports.profile import elapsed_phases
from support.side_by_side import ALL_AT_ONCE

HELD = """
--- imports
import glob, time
--- step:slow
while not glob.glob(".kale/runs/*/*-held*/held.json"):
    time.sleep(0.02)
time.sleep(1)
--- step:held
open("out.txt", "w").close()
"""


def test_what_steps_spend_side_by_side_counts_once():
    stretches = [
        PartTiming(10, Phases(launch=10, code=1)),
        PartTiming(10.5, Phases(launch=10, code=1)),
        PartTiming(13, Phases(waiting=1, code=1)),
    ]
    steps = [StepProfile("", "succeeded", None, 1, each.phases, 0, 0, False, [each]) for each in stretches]
    assert elapsed_phases(steps) == Phases(waiting=1, launch=10.5, code=2.5)


@pytest.mark.slow
def test_a_step_s_time_leaves_out_its_launch_and_the_time_that_it_was_held(pipeline_of, capsys):
    pipeline = pipeline_of(HELD)
    record = pipeline.run(**ALL_AT_ONCE)
    report = pipeline.report()
    assert [step.seconds for step in report.steps] == [step.seconds for step in record.steps]
    for step in report.steps:
        assert step.phases.working == pytest.approx(step.seconds, abs=1e-3)
    held = report.steps[1]
    began, ended = record.steps[1].spans[0]
    assert held.phases.waiting > 0.9 and held.phases.launch > 0
    assert held.seconds < ended - began - held.phases.launch - 0.9
    main(["report", str(pipeline.path)])
    assert f"held succeeded {record.steps[1].seconds:.2f}" in " ".join(capsys.readouterr().out.split())


@pytest.mark.slow
def test_what_is_cached_takes_no_time_in_this_run(pipeline_of):
    text = "--- step:a\nimport time\ntime.sleep(0.3)\nx = 1\n--- step:b\ny = x + {}"
    first = pipeline_of(text.format(1)).run()
    pipeline = pipeline_of(text.format(2))
    pipeline.run()
    report = pipeline.report()
    cached, ran = report.steps
    assert (cached.seconds, cached.phases, cached.origin) == (0, Phases(), first.id)
    assert cached.saved_seconds == pytest.approx(first.steps[0].seconds, abs=1e-3)
    assert (report.phases, report.critical_path) == (ran.phases, ["b"])
    assert {each.step for each in report.statements if each.cached} == {"a"}
