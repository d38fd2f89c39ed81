"""What is taken from the cache and why the rest is not, on an executor that starts no process."""

import pytest

from support.memory_executor import Script, Simulation

NOTEBOOK = """
--- pipeline-parameters
rate = 1
--- functions
def double(value):
    return 2 * value
--- step:load
x = 1
--- step:fit
y = double(x) * rate
--- step:show
z = y
--- step:other
w = 5
"""
ALL = ("load", "fit", "show", "other")


@pytest.fixture
def sim(tmp_path):
    return Simulation(tmp_path).write(NOTEBOOK)


def test_a_second_run_is_wholly_cached_and_never_opens_the_executor(sim):
    assert sim.misses() == dict.fromkeys(ALL, "no-entry")
    first = sim.record.id
    assert sim.misses() == {}
    assert {step.origin for step in sim.record.steps} == {first}
    assert not sim.executor.is_open


@pytest.mark.parametrize(
    ("old", "new", "misses"),
    [
        ("x = 1", "x = 2", {"load": "code", "fit": "input", "show": "input"}),
        ("z = y", "z = y + 1", {"show": "code"}),
        ("x = 1", "x   =   1  # Layout and comments do not count.", {}),
        ("2 * value", "3 * value", {"fit": "definition", "show": "input"}),
        ("rate = 1", "rate = 2", {"fit": "parameter", "show": "input"}),
        ("step:other", "step:other cache:disabled", {"other": "disabled"}),
        ("step:other", "step:other limit:cpu:2", {"other": "threads"}),
        ("--- functions", "--- imports\nimport json\n--- functions", {"other": "import"}),
        ("--- functions", "--- imports\nimport unheard_of\n--- functions", dict.fromkeys(ALL, "import")),
    ],
)
def test_an_edit_reruns_what_it_reaches(sim, old, new, misses):
    sim.run()
    assert sim.edit(old, new).misses() == misses


def test_a_step_that_gives_the_same_value_again_spares_those_below(sim):
    sim.write(NOTEBOOK, load=Script(constant=True)).run()
    assert sim.edit("x = 1", "x = 2 - 1").misses() == {"load": "code"}


def test_the_results_for_each_parameter_value_stay(sim):
    sim.run()
    assert sim.misses({"rate": 3}) == {"fit": "parameter", "show": "input"}
    assert sim.misses() == sim.misses({"rate": 3}) == {}


def test_a_value_that_was_not_saved_is_made_again_once_it_is_wanted(sim):
    sim.write(NOTEBOOK, other=Script(binds=("w",))).run()
    assert sim.write(f"{NOTEBOOK}--- step:late\nv = w").misses() == {
        "other": "unsaved-output",
        "late": "no-entry",
    }


def test_a_run_without_the_cache_uses_no_entry_and_still_adds_its_own(sim):
    assert sim.misses(cache=False) == sim.misses(cache=False) == dict.fromkeys(ALL, "cache-off")
    assert sim.misses() == {}


def test_a_failed_run_goes_on_from_the_steps_that_succeeded(sim):
    sim.write(NOTEBOOK, fit=Script(faults=["exception"])).run()
    assert sim.misses() == {"fit": "no-entry", "show": "no-entry"}


@pytest.mark.parametrize(("before", "after"), [("a", "bb"), ("a", None), (None, "a")])
def test_a_file_that_changes_goes_or_appears_reruns_its_reader(sim, before, after):
    def put(text):
        path = sim.folder / "in.csv"
        path.unlink(missing_ok=True)
        if text:
            path.write_text(text)

    put(before)
    sim.write(NOTEBOOK, other=Script(reads_files=("in.csv",))).run()
    assert sim.misses() == {}
    put(after)
    assert sim.misses() == {"other": "input-file"}


def test_a_written_file_that_is_gone_reruns_its_writer(sim):
    sim.write(NOTEBOOK, other=Script(writes_files=("out.csv",))).run()
    (sim.folder / "out.csv").unlink()
    assert sim.misses() == {"other": "output-file"}


def test_only_the_environment_variables_and_packages_that_a_step_used_count(sim, monkeypatch):
    sim.packages = {"used": "used 1.0", "unused": "unused 1.0"}
    sim.write(NOTEBOOK, show=Script(env_vars=("USED",)), other=Script(modules=("used",))).run()
    monkeypatch.setenv("UNUSED", "1")
    sim.packages["unused"] = "unused 2.0"
    assert sim.misses() == {}
    monkeypatch.setenv("USED", "1")
    sim.packages["used"] = "used 2.0"
    assert sim.misses() == {"show": "environment", "other": "package"}


def test_another_python_reruns_everything(sim):
    sim.run()
    sim.python = "3.12"
    assert sim.misses() == dict.fromkeys(ALL, "python")


def test_an_entry_whose_values_are_gone_is_not_used(sim):
    sim.run()
    sim.blobs.clear()
    assert sim.misses() == {"load": "values-lost", "fit": "values-lost"}


def test_an_uncacheable_step_is_cached_only_on_request(sim):
    sim.write(NOTEBOOK, other=Script(uncacheable="uses the network")).run()
    assert sim.misses() == {"other": "uncacheable"}
    assert sim.edit("step:other", "step:other cache:enabled").misses() == {}


def test_a_job_comes_from_the_cache_whole_or_not_at_all(sim):
    sim.edit("step:fit", "step:fit group:g").edit("step:show", "step:show group:g").run()
    assert sim.misses() == {}
    assert sim.edit("z = y", "z = -y").misses() == {"fit": "job", "show": "code"}


def test_a_dry_run_tells_what_will_run_what_may_and_what_will_not(sim):
    sim.run()
    sim.edit("x = 1", "x = 2")
    assert sim.predict() == {"load": "runs", "fit": "may run", "show": "may run", "other": "cached"}
    assert sim.predict(until="load") == {"load": "runs"} | dict.fromkeys(ALL[1:], "skipped")
