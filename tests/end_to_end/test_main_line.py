"""The main line, and the steps that run ahead of it, as a user meets them."""

import threading

import pytest

from kale_ext import Pipeline
from kale_ext.store.attempt import Attempt
from support.clusters import is_alive, wait_until
from support.notebooks import cell_texts

pytestmark = pytest.mark.slow

SLOW = "time.sleep(2)"
"""Long enough for a busy machine to start another process meanwhile."""
TELLTALE = """
    --- file:telltale.py
    class Telltale:
        def __init__(self):
            self.was_loaded = False
        def __setstate__(self, state):
            vars(self).update(state, was_loaded=True)
    """


def statuses(record):
    return [step.status for step in record.steps]


def attempts_in(run):
    return [Attempt(folder) for folder in run.folder.iterdir() if folder.is_dir()]


def test_light_steps_share_a_process_and_load_no_value(project):
    project.write(f"""{TELLTALE}
    --- imports
    import os, telltale
    --- step:a
    value, first, address = telltale.Telltale(), os.getpid(), object()
    key = id(address)
    --- step:unrelated
    second = os.getpid()
    --- step:b
    print(value.was_loaded, id(address) == key, len({{first, second, os.getpid()}}))
    """).run(workers=3)
    assert project.printed == "False True 1"


def test_isolated_steps_have_a_process_each_and_load_their_values(project):
    project.write("""
    --- imports
    import os
    --- step:a
    rows, first = [1], os.getpid()
    --- step:b
    print(rows, first == os.getpid())
    """).run(isolated=True)
    assert project.printed == "[1] False"


by_del_and_rebinding = pytest.mark.parametrize("drop", ["del {}", "{} = None"], ids=["del", "rebinding"])


@by_del_and_rebinding
def test_an_object_is_freed_when_a_kernel_frees_it(project, drop):
    project.write(f"""
    --- imports
    import weakref
    --- functions
    class Lease:
        def __del__(self):
            print("returned")
    class Model:
        pass
    --- step:make
    lease, model, log = Lease(), Model(), open("log.txt", "w")
    weakref.finalize(model, print, "finalized");
    --- step:use
    log.write("buffered")
    print(type(lease).__name__, type(model).__name__, repr(open("log.txt").read()))
    --- step:drop
    {drop.format("lease")}
    {drop.format("model")}
    {drop.format("log")}
    print(open("log.txt").read())
    """).run()
    texts = cell_texts(project.executed)
    assert [texts["c2"], texts["c3"], texts["c4"]] == [
        "",
        "Lease Model ''\n",
        "returned\nfinalized\nbuffered\n",
    ]


@by_del_and_rebinding
def test_a_weak_reference_does_not_keep_its_object(project, drop):
    project.write(f"""
    --- imports
    import weakref
    --- step:make
    rows = {{1}}
    reference = weakref.ref(rows)
    --- step:drop
    {drop.format("rows")}
    print(reference())
    """).run()
    assert project.printed == "None"


def test_slow_steps_that_end_in_a_write_overlap_and_write_in_order(project):
    project.write(f"""
    --- imports
    import time
    --- step:a
    {SLOW}
    with open("a.txt", "w") as a_file:
        a_file.write("a")
    a_ended = time.time()
    --- step:b
    b_began = time.time()
    time.sleep(0.3)
    with open("b.txt", "w") as b_file:
        b_opened = time.time()
        b_file.write("b")
    --- pipeline-metrics
    a_ended
    b_began
    b_opened
    """).run(workers=2)
    times = project.record.metrics
    assert times["b-began"] < times["a-ended"] < times["b-opened"]
    assert [(project.folder / name).read_text() for name in ("a.txt", "b.txt")] == ["a", "b"]


def test_a_step_that_ran_ahead_of_a_failure_shows_nothing_and_is_kept_for_the_next_run(project):
    project.write(f"""
    --- imports
    import time
    --- step:check
    {SLOW}
    assert False
    --- step:train
    time.sleep(0.2)
    score = 7
    print("trained")
    --- pipeline-metrics
    score
    """).run(workers=2, status="failed")
    train = project.record.steps[1]
    assert (train.status, train.reason_code) == ("skipped", "ran-ahead")
    assert (project.executed["cells"][2]["outputs"], project.record.metrics) == ([], {})

    project.edit(f"{SLOW}\nassert False", "assert True")
    project.run(workers=2)
    assert (statuses(project.record), project.record.metrics) == (["succeeded", "cached"], {"score": 7})
    assert cell_texts(project.executed)["c2"] == "trained\n"


def test_a_step_with_limits_has_its_own_process_and_the_main_line_goes_on(project):
    project.write("""
    --- imports
    import os
    --- step:before
    rows, first = [1], os.getpid()
    --- step:limited limit:memory:1GB
    rows.append(2)
    second = os.getpid()
    --- step:after
    print(rows, os.getpid() == first, os.getpid() == second)
    """).run()
    assert project.printed == "[1, 2] True False"


FLAKY = """
    --- step:flaky retry:1
    rows.append(2)
    if not os.path.exists("tried"):
        os.mkdir("tried")
        raise OSError("not this time")
    """


def test_a_retry_starts_from_the_values_that_the_first_try_had(project, board):
    project.write(f"""
    --- imports
    import os, urllib.request
    --- step:load
    rows = [1]
    urllib.request.urlopen("{board.address}", data=b"loaded").close()
    {FLAKY}
    --- step:show
    print(rows)
    """).run()
    assert (project.printed, board.posts) == ("[1, 2]", ["loaded"])
    assert [len(step.retried) for step in project.record.steps] == [0, 1, 0]


@pytest.mark.parametrize(
    ("code", "changed"),
    [
        ("count = count + len(rows) + len(database.execute('select * from runs').fetchall())", None),
        ("rows.append(2)", "rows"),
        ("next(lines)", "lines"),
        ("database.execute('insert into runs values (2)')", "database"),
    ],
)
def test_a_retry_below_an_open_connection_needs_its_inputs_unchanged(project, code, changed):
    project.write(f"""
    --- imports
    import os, sqlite3
    --- step:load
    count, rows, lines, database = 0, [1], (n for n in (1, 2)), sqlite3.connect("runs.db")
    database.executescript("create table if not exists runs (n); insert into runs values (1);");
    {FLAKY.replace("rows.append(2)", code)}
    --- step:show
    print(count, database.execute("select count(*) from runs").fetchall())
    """).run(status="failed" if changed else "succeeded")
    if changed:
        assert f"not tried again: it may have changed '{changed}'" in project.record.notices[-1]
    else:
        assert project.printed == "2 [(1,)]"
        assert "It goes on in the same process" in project.record.notices[-1]


@pytest.mark.parametrize("isolated", [False, True])
def test_cancelling_ends_a_held_step_before_its_effect(project, isolated):
    run = project.write("""
    --- imports
    import os, time
    --- step:slow
    time.sleep(100)
    --- step:publish
    print(os.getpid(), flush=True)
    time.sleep(0.3)
    os.mkdir("published")
    """).pipeline.prepare(workers=2, isolated=isolated)
    pids = []

    def cancel_once_held():
        try:
            wait_until(run.folder.exists)
            (held,) = wait_until(lambda: [each for each in attempts_in(run) if each.held_file.exists()])
            pids.append(wait_until(lambda: held.tail("stdout", 100)))
        finally:
            run.cancel()

    threading.Thread(target=cancel_once_held).start()
    record = run.execute()

    assert (record.status, statuses(record)) == ("cancelled", ["cancelled", "cancelled"])
    wait_until(lambda: not is_alive(pids[0]))
    assert not (project.folder / "published").exists()


@pytest.mark.parametrize("isolated", [False, True])
def test_independent_effects_do_not_wait_for_the_steps_above(project, isolated):
    project.write("""
    --- imports
    import os, time
    --- step:wait
    for _ in range(3000):
        if os.path.exists("sig" + "nal"):
            break
        time.sleep(0.01)
    else:
        raise TimeoutError
    --- step:send effects:independent
    os.mkdir("signal")
    """).run(workers=2, isolated=isolated)
    assert statuses(project.record) == ["succeeded", "succeeded"]


def test_an_independent_effect_below_a_failure_has_happened_and_the_record_says_so(project):
    project.write("""
    --- imports
    import os, time
    --- step:check
    for _ in range(3000):
        assert not os.path.exists("sig" + "nal")
        time.sleep(0.01)
    --- step:send effects:independent
    os.mkdir("signal")
    --- step:ordered
    os.mkdir("never")
    """).run(workers=3, status="failed")
    assert statuses(project.record) == ["failed", "succeeded", "skipped"]
    assert not (project.folder / "never").exists()


def test_a_held_step_is_not_released_beside_a_value_that_only_the_main_line_has(project):
    project.write(f"""
    --- imports
    import logging, time
    --- step:a
    letters = [(letter for letter in "ab")]
    open("a", "w").close()
    {SLOW}
    --- step:b
    time.sleep(0.3)
    getattr(logging.getLogger("x"), "add" + "Handler")(logging.StreamHandler(open("log", "w")))
    --- step:c
    print(next(letters[0]))
    """).run(workers=2)
    assert project.printed == "a"


def test_a_step_that_is_held_after_its_stopwatch_has_stopped_keeps_its_head_start(project):
    project.write(f"""
    --- imports
    import time
    --- step:a
    {SLOW}
    a_ended = time.time()
    --- step:b
    b_began = time.time()
    time.sleep(0.3)
    seconds = time.time() - b_began
    open("b.txt", "w").close()
    --- pipeline-metrics
    a_ended
    b_began
    seconds
    """).run(workers=2)
    assert project.record.metrics["b-began"] < project.record.metrics["a-ended"]


def test_a_stopwatch_in_a_module_of_the_users_does_not_count_a_wait(project):
    project.write("""
    --- file:tools.py
    import time
    def fit_and_save():
        began = time.monotonic()
        time.sleep(0.3)
        open("model", "w").close()
        return time.monotonic() - began
    --- imports
    import time
    from tools import fit_and_save
    --- step:a
    time.sleep(3)
    --- step:b
    print(fit_and_save() < 2)
    """).run(workers=2)
    assert project.printed == "True"


def test_the_newest_file_is_run_alls_after_an_edit_above_its_step(project):
    notebook = """
    --- imports
    import glob, os, time
    --- step:a
    with open("a.model", "w") as first:
        first.write("%s")
    --- step:b
    time.sleep(0.05)
    with open("b.model", "w") as second:
        second.write("b")
    --- step:c
    print(max(glob.glob("*.model"), key=os.path.getmtime))
    """
    project.write(notebook % "old").run()
    project.write(notebook % "new").run()
    assert project.printed == "b.model"


def test_a_step_that_a_prev_tag_moves_up_does_not_keep_a_stale_file(project):
    project.write("""
    --- file:setting.txt
    old
    --- file:tools.py
    def configure():
        with open("setting.txt", "w") as out:
            out.write("new")
    --- imports
    import tools
    --- step:a prev:c
    unused = 1
    --- step:b
    tools.configure()
    --- step:c
    with open("setting.txt") as source:
        setting = source.read().strip()
    --- step:d
    print(setting)
    """).run()
    assert project.printed == "new"


def test_the_report_counts_a_hold_as_waiting(project):
    project.write("""
    --- imports
    import time
    --- step:a
    time.sleep(3)
    --- step:b
    time.sleep(0.3)
    open("b.txt", "w").close()
    """).run(workers=2)
    phases = Pipeline.open(project.path).report().steps[1].phases
    assert phases.code < phases.waiting
