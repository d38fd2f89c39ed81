"""What is taken from the cache and why the rest is not, on an executor that starts no process."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from kale_ext.runs.cache import invalidation, keys, output_files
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
    assert {step.seconds for step in sim.record.steps} == {0}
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


def test_a_renamed_step_and_its_readers_stay_cached_and_keep_their_history(sim):
    sim.run()
    assert sim.edit("step:load", "step:read").misses() == {}
    assert sim.edit("x = 1", "x = 2").misses() == {"read": "code", "fit": "input", "show": "input"}
    assert sim.edit("x = 2", "x = 1").misses() == {}


def test_the_readers_of_a_renamed_step_that_always_runs_stay_cached(sim):
    sim.write(NOTEBOOK, load=Script(uncacheable="uses the network")).run()
    assert sim.edit("step:load", "step:read").misses() == {"read": "uncacheable"}


def test_a_new_step_may_take_the_name_that_a_cached_step_had(sim):
    sim.run()
    assert sim.edit("--- step:load", "--- step:load\nx = 0\nv = x\n--- step:read").misses() == {
        "load": "no-entry"
    }
    assert sim.misses() == {}
    assert sim.edit("--- step:load\nx = 0\nv = x\n--- step:read", "--- step:load").misses() == {}


def test_a_rename_counts_where_the_name_is_in_the_seed(sim):
    settings = {"ordered_random": False}
    sim.write(NOTEBOOK, settings).run()
    assert sim.write(NOTEBOOK.replace("step:other", "step:rest"), settings).misses() == {"rest": "random"}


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
    assert sim.misses() == {"fit": "no-entry", "show": "no-entry", "other": "no-entry"}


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


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_text("edited")])
def test_a_written_file_that_is_gone_or_changed_is_put_back(sim, spoil):
    sim.write(NOTEBOOK, other=Script(writes_files=("out.csv",))).run()
    spoil(sim.folder / "out.csv")
    assert sim.predict()["other"] == ("cached", "")
    assert sim.misses() == {}
    assert (sim.folder / "out.csv").read_text() == "other"


def test_no_file_is_put_back_below_a_failure(sim):
    sim.write(NOTEBOOK, other=Script(writes_files=("out.csv",))).run()
    (sim.folder / "out.csv").unlink()
    sim.write(NOTEBOOK.replace("x = 1", "x = 2"), load=Script(faults=["exception"])).run()
    assert not (sim.folder / "out.csv").exists()


def test_a_step_runs_if_its_file_cannot_be_put_back(sim, monkeypatch):
    sim.write(NOTEBOOK, other=Script(writes_files=("out.csv",))).run()
    output = sim.folder / "out.csv"
    output.write_text("edited")
    os.link(output, sim.folder / "alias.csv")
    assert sim.misses() == {"other": "output-file"}
    output.unlink()
    assert sim.misses() == {"other": "output-file"}  # A file with two names is not copied.
    output.unlink()
    next(sim.folder.rglob("output-*")).write_text("wrong")
    monkeypatch.setattr(output_files, "_MAX_FREE_BYTES", 0)
    assert sim.misses() == {"other": "entry-removed"}
    output.unlink()
    assert sim.misses() == {"other": "output-file"}


def test_a_dry_run_counts_on_the_files_that_steps_above_put_back(sim):
    writes = Script(writes_files=("table.csv",))
    sim.write(NOTEBOOK, load=writes, fit=Script(reads_files=("table.csv",)), other=writes).run()
    assert sim.predict() == dict.fromkeys(ALL, ("cached", ""))
    assert sim.misses() == {}
    assert (sim.folder / "table.csv").read_text() == "other"


def test_only_the_environment_variables_and_packages_that_a_step_used_count(sim, monkeypatch):
    sim.packages = {"used": "used 1.0", "unused": "unused 1.0"}
    sim.write(NOTEBOOK, show=Script(env_vars=("USED",)), other=Script(modules=("used",))).run()
    monkeypatch.setenv("UNUSED", "1")
    sim.packages["unused"] = "unused 2.0"
    assert sim.misses() == {}
    monkeypatch.setenv("USED", "1")
    sim.packages["used"] = "used 2.0"
    assert sim.misses() == {"show": "environment", "other": "package"}


ASPECTS = """
--- imports
%config InlineBackend.figure_format = "png"
import time
--- step:first
spare = 1
--- step:watched
seen = len(In)
began = time.time()
print(time.time() - began)
"""
CHANGES = {
    "kale-ext": lambda sim, patch: patch.setattr(keys, "_worker_version", lambda: "another"),
    "code": lambda sim, patch: sim.edit("seen =", "other ="),
    "settings": lambda sim, patch: sim.edit('"png"', '"svg"'),
    "history": lambda sim, patch: sim.edit("spare = 1", "spare = 1  # A comment"),
    "clocks": lambda sim, patch: sim.write(f"{ASPECTS}--- step:below\nkept = [began]"),
    "random": lambda sim, patch: sim.write(ASPECTS, {"ordered_random": False}),
    "threads": lambda sim, patch: patch.setenv("OMP_NUM_THREADS", "77"),
    "tmpdir": lambda sim, patch: sim.edit("step:watched", "step:watched limit:tmpdir:scratch"),
    "python": lambda sim, patch: setattr(sim, "python", "3.12"),
    "process": lambda sim, patch: patch.setenv("LC_PAPER", "another"),
}


@pytest.mark.parametrize("aspect", sorted(keys.REASONS.keys() - {"deletes", "job", "kernel", "startup"}))
def test_each_aspect_of_the_key_reruns_the_step(sim, monkeypatch, aspect):
    sim.write(ASPECTS).run()
    assert sim.misses() == {}
    CHANGES[aspect](sim, monkeypatch)
    assert sim.misses()["watched"] == aspect


def test_a_step_that_deletes_a_variable_reruns_when_that_is_no_longer_bound(sim):
    handler = (
        "try:\n    pass\nexcept Exception as spare:\n    pass"  # It unbinds the name without reading it.
    )
    sim.write(f"--- step:a\nspare = 1\n--- step:b prev:a\n{handler}", a=Script(binds=("spare",))).run()
    sim.write(sim.text.replace("spare = 1", "if False: spare = 1"), a=Script())
    assert sim.misses()["b"] == "deletes"


def test_a_removed_import_reruns_the_steps_below_it(sim):
    sim.edit("--- functions", "--- imports\nimport json\n--- functions").run()
    assert sim.write(NOTEBOOK).misses() == dict.fromkeys(ALL, "import")


def test_a_step_that_gets_a_metric_reruns(sim):
    sim.run()
    assert sim.write(f"{NOTEBOOK}--- pipeline-metrics\nw").misses() == {"other": "new-metric"}


def test_a_step_that_reads_every_variable_reruns_when_there_is_a_new_one(sim):
    sim.write("--- functions\nk = 1\n--- step:a\nprint(globals())").run()
    assert sim.edit("k = 1", "k = 1\nm = 2").misses() == {"a": "new-input"}


def test_a_value_that_lived_only_in_a_process_is_made_again_for_a_new_reader(sim):
    sim.write("--- step:a\nx = 1", a=Script(unpicklable=("x",))).run(keep="x")
    assert sim.write("--- step:a\nx = 1\n--- step:b\ny = x").misses()["a"] == "unpicklable-output"


GROUP = "--- step:a group:g\nx = 1\n--- step:b group:g\ny = x"


def test_a_later_part_of_a_job_is_cached_only_after_the_same_earlier_part(sim):
    sim.write(GROUP, a=Script(constant=True)).run()
    sim.edit("x = 1", "x = 2 - 1").edit("y = x", "y = -x").run()
    assert sim.edit("x = 2 - 1", "x = 1").misses() == {"a": "job", "b": "job"}


def test_a_later_part_of_a_job_reruns_with_an_earlier_one_that_gives_the_same_again(sim):
    sim.write(GROUP, a=Script(writes_files=("out.csv",))).run()
    (sim.folder / "out.csv").chmod(0o700)
    (sim.folder / "out.csv").write_text("edited")
    assert sim.misses() == {"a": "output-file", "b": "job"}


def test_a_cached_job_may_wait_for_a_step_below_it(sim):
    sim.write(GROUP.replace("step:b", "step:b prev:c") + "\n--- step:c\nz = 1").run()
    assert sim.misses() == {}


@pytest.mark.parametrize(
    ("below", "misses", "left"), [("reads_files", {"b": "input-file"}, "a"), ("writes_files", {}, "b")]
)
def test_a_cached_step_is_checked_again_if_a_step_above_wrote_its_file_meanwhile(sim, below, misses, left):
    (sim.folder / "f.csv").write_text("old")
    sim.write("--- step:a\nx = 1\n--- step:b\ny = 2", b=Script(**{below: ("f.csv",)})).run()
    sim.write(sim.text.replace("x = 1", "x = 2"), a=Script(writes_files=("f.csv",)))
    assert sim.misses() == {"a": "code", **misses}
    assert (sim.folder / "f.csv").read_text() == left


def test_an_entry_whose_values_are_gone_is_not_used(sim):
    sim.run()
    sim.blobs.clear()
    assert sim.misses() == {"load": "values-lost", "fit": "values-lost"}


def test_an_uncacheable_step_is_cached_only_on_request(sim):
    sim.write(NOTEBOOK, other=Script(uncacheable="uses the network")).run()
    assert sim.misses() == {"other": "uncacheable"}
    assert sim.edit("step:other", "step:other cache:enabled").misses() == {}


def test_a_download_is_reused_up_to_its_age_while_its_files_stay(sim, monkeypatch):
    download = Script(uncacheable="uses the network", reads_files=("urls.txt",))
    sim.write(NOTEBOOK, {"steps_defaults": ["cache:1h30m"]}, load=download).run()
    (sim.folder / "urls.txt").touch()
    assert sim.misses() == {"load": "input-file"}
    now = time.time()
    monkeypatch.setattr(invalidation, "time", SimpleNamespace(time=lambda: now + 5300))
    assert sim.misses() == {}
    monkeypatch.setattr(invalidation, "time", SimpleNamespace(time=lambda: now + 5500))
    assert sim.predict()["load"] == ("runs", "too-old")
    assert sim.misses() == {"load": "too-old"}
    assert sim.steps["load"].reason == "it uses the network, and its result is too old for cache:1h30m"


IMPORTING = f"--- imports\nimport json\nfrom collections import Counter, deque\n{NOTEBOOK}".replace(
    "x = 1", "x = json.dumps(Counter())"
)


@pytest.mark.parametrize(
    ("old", "new", "misses"),
    [
        ("import json", "import yaml, json", {"other": "import"}),
        ("deque", "deque, abc", {"other": "import"}),
        (", deque", "", {}),
        ("import json", "import json, seaborn", {"show": "import", "other": "import"}),
        ("import json", "import json, hvplot.pandas", dict.fromkeys(ALL, "import")),
    ],
)
def test_an_import_counts_for_the_steps_that_it_may_change_and_the_last(sim, old, new, misses):
    sim.write(IMPORTING, show=Script(modules=("matplotlib",))).run()
    assert sim.edit(old, new).misses() == misses
    assert sim.misses() == {}


def test_a_removed_import_that_loaded_a_module_counts(sim):
    sim.write(IMPORTING.replace("deque", "abc")).run()
    assert sim.edit(", abc", "").misses() == dict.fromkeys(ALL, "import")


def test_a_quick_step_shows_a_new_import_to_work_if_the_last_is_slow(sim):
    sim.write(IMPORTING, other=Script(slow=True)).run()
    assert sim.edit("import json", "import json, yaml").misses() == {"show": "import"}
    assert sim.misses() == {}


def test_a_job_comes_from_the_cache_whole_or_not_at_all(sim):
    sim.edit("step:fit", "step:fit group:g").edit("step:show", "step:show group:g").run()
    assert sim.misses() == {}
    assert sim.edit("z = y", "z = -y").misses() == {"fit": "job", "show": "code"}


def test_a_dry_run_tells_what_will_run_what_may_and_what_will_not(sim):
    sim.run()
    sim.edit("x = 1", "x = 2")
    below = dict.fromkeys(("fit", "show"), ("may run", "input"))
    assert sim.predict() == {"load": ("runs", "code"), **below, "other": ("cached", "")}
    left_out = dict.fromkeys(ALL[1:], ("skipped", "left-out"))
    assert sim.predict(until="load") == {"load": ("runs", "code"), **left_out}
