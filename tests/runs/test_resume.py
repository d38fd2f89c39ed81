"""Failed, killed and partial runs, and dry runs."""

import subprocess
import sys
import time

import pytest

from kale_ext import UsageError

CHAIN = """
    --- pipeline-parameters
    n = 1
    --- step:a
    x = 1
    --- step:b
    y = x * n
    --- step:c
    z = y + 1
    --- pipeline-metrics
    print(z)
"""


@pytest.mark.slow
def test_failed_run_goes_on_from_its_finished_steps(project):
    project.write(CHAIN.replace("x * n", "x / 0")).run(status="failed")
    assert list(project.run(status="failed")) == ["b", "c"]
    project.edit("x / 0", "x * n")
    assert list(project.run()) == ["b", "c"]


@pytest.mark.slow
def test_killed_run_is_listed_as_failed_and_is_resumed(project):
    waits = (
        "import os, time\n    open('began', 'w').close()\n    time.sleep(0 if os.path.exists('go') else 99)"
    )
    project.write(CHAIN.replace("y = x * n", f"{waits}\n    y = x"))
    command = [sys.executable, "-m", "kale_ext", "run", project.path]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as runner:
        while not (project.folder / "began").exists() and runner.poll() is None:
            time.sleep(0.02)
        assert project.pipeline.runs()[0].status == "running"
        runner.kill()

    (killed,) = project.pipeline.runs()
    assert (killed.status, killed.steps[0].status, killed.steps[1].status) == (
        "failed",
        "succeeded",
        "cancelled",
    )
    (project.folder / "go").touch()
    assert list(project.run()) == ["b", "c"]


@pytest.mark.slow
def test_run_up_to_a_step_leaves_what_a_whole_run_needs(project):
    project.write(CHAIN).run(until="b")
    assert [step.status for step in project.record.steps] == ["succeeded", "succeeded", "skipped"]
    assert (list(project.run()), project.record.metrics) == (["c"], {"z": 2})
    with pytest.raises(UsageError, match="no step 'bb'"):
        project.run(until="bb")


def test_run_up_to_a_step_takes_in_one_below_that_it_waits_for(project):
    project.write("--- step:a prev:b\nx = 1\n--- step:b\ny = 1\n--- step:c\nz = 1").run(until="a")
    assert [step.status for step in project.record.steps] == ["succeeded", "succeeded", "skipped"]


def test_dry_run_writes_nothing_and_foretells_the_run(project):
    def foretold(*parameters, **options):
        preview = project.pipeline.preview(*parameters, **options)
        return [(step.status, step.reason) for step in preview.steps], preview.estimate

    project.write(CHAIN)
    steps, estimate = foretold()
    assert ({status for status, _ in steps}, estimate.untimed) == ({"runs"}, ("a", "b", "c"))
    assert not (project.folder / ".kale").exists()

    project.run()
    seconds = {step.name: step.seconds for step in project.record.steps}
    assert foretold()[0] == [("cached", "")] * 3
    steps, estimate = foretold({"n": 2})
    assert steps == [
        ("cached", ""),
        ("runs", "the parameter 'n' changed"),
        ("may run", "if step 'b' gives something new"),
    ]
    assert estimate.seconds >= seconds["b"] + seconds["c"] - 0.002
    assert foretold(until="a")[0][1][0] == "skipped"
    assert len(project.pipeline.runs()) == 1


def test_dry_run_takes_a_group_as_one(project):
    project.write("--- step:a group:g\nx = 1\n--- step:b\ny = x\n--- step:c group:g\nz = 1").run()
    project.edit("z = 1", "z = 2")
    assert [step.status for step in project.pipeline.preview().steps] == ["runs", "may run", "runs"]


def test_run_up_to_a_step_is_not_refused_for_one_below(project):
    assert project.write("--- step:a\nx = 1\n--- step:b limit:memory:900Ti\ny = x").run(until="a").keys() == {
        "a",
        "b",
    }
    assert project.record.steps[1].status == "skipped"
