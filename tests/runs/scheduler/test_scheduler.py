"""The scheduler's decisions where each step has a process, on an executor that starts no process."""

import pytest

from kale_ext import UsageError
from kale_ext.runs.hooks import SchedulerHooks
from kale_ext.runs.preflight import RunPreflight
from support.memory_executor import Script, Simulation

CHAIN = "--- step:a\nx = 1\n--- step:b\ny = x\n--- step:c\nz = y"
DIAMOND = "--- step:a\nx = 1\n--- step:b\ny = x + 1\n--- step:c\nz = x + 2\n--- step:d\nw = y + z"
APART = "--- step:a\nx = 1\n--- step:b\ny = 2\n--- step:c\nz = 3"


@pytest.fixture
def sim(tmp_path):
    return Simulation(tmp_path, isolated=True)


def test_a_step_starts_when_its_inputs_are_there_and_independent_ones_run_side_by_side(sim):
    assert set(sim.write(DIAMOND).run().values()) == {"succeeded"}
    assert (sim.executor.started, sim.executor.most_at_once) == (["a", "b", "c", "d"], 2)
    assert len(set(sim.executor.processes.values())) == 4
    assert all(process.ended.is_set() for process in sim.executor.processes.values())
    assert sim.executor.is_closed


def test_after_the_step_in_turn_the_one_with_the_longest_chain_behind_it_starts(sim):
    sim.write("--- step:top\nw = 0\n--- step:short\nx = 1\n--- step:long\ny = 2\n--- step:after\nz = y").run()
    assert sim.executor.started[:2] == ["top", "long"]


@pytest.mark.parametrize(
    ("cores", "tag", "options", "at_once"),
    [
        (4, "", {}, 3),
        (2, "", {}, 2),
        (4, "", {"workers": 1}, 1),
        (4, "limit:cpu:2", {}, 2),
        (4, "limit:memory:5Gi", {}, 1),
        (4, "limit:db:1", {"resources": {"db": 2}}, 2),
    ],
)
def test_no_more_steps_run_at_once_than_the_budget_allows(sim, cores, tag, options, at_once):
    sim.cores = cores
    sim.write("\n".join(f"--- step:{name} {tag}\n{name} = 1" for name in "abc")).run(**options)
    assert (sim.record.status, sim.executor.most_at_once) == ("succeeded", at_once)


def test_a_request_that_can_never_be_met_is_refused_before_the_run_and_closes_the_executor(sim):
    with pytest.raises(UsageError, match="memory"):
        sim.write("--- step:a limit:memory:1Ti\nx = 1").prepare()
    assert (sim.executor.is_open, sim.executor.is_closed) == (False, True)


def test_a_request_that_outgrows_the_machine_on_a_retry_fails_the_step(sim):
    sim.write("--- step:a retry:3\nx = 1", a=Script(faults=["killed"]))
    assert sim.run(default_resources={"memory": "attempt * 6000"}) == {"a": "failed"}
    assert (sim.steps["a"].error.code, sim.executor.started) == ("resources-refused", ["a"])


def test_a_prev_tag_may_point_down_the_notebook(sim):
    sim.write("--- step:a prev:b\nx = 1\n--- step:b\ny = 2").run()
    assert (sim.record.status, sim.executor.started) == ("succeeded", ["b", "a"])


def test_until_leaves_out_what_is_below_and_still_succeeds(sim):
    assert sim.write(CHAIN).run(until="b") == {"a": "succeeded", "b": "succeeded", "c": "skipped"}
    assert sim.record.status == "succeeded"


def test_a_failure_skips_all_that_is_below_it(sim):
    statuses = sim.write(DIAMOND, b=Script(faults=["exception"])).run()
    assert statuses == {"a": "succeeded", "b": "failed", "c": "skipped", "d": "skipped"}
    assert (sim.record.status, sim.steps["b"].error.code) == ("failed", "exception")


def test_a_process_that_dies_fails_its_step_with_the_signal(sim):
    assert sim.write(CHAIN, b=Script(faults=["killed"])).run()["b"] == "failed"
    assert (sim.steps["b"].error.code, sim.steps["b"].error.details) == (
        "killed-by-signal",
        {"signal": "SIGSEGV"},
    )


@pytest.mark.parametrize(("faults", "status"), [(2, "succeeded"), (3, "failed")])
def test_a_step_is_retried_as_often_as_its_tag_says(sim, faults, status):
    assert sim.write("--- step:a retry:2\nx = 1", a=Script(faults=["exception"] * faults)).run() == {
        "a": status
    }
    assert sim.steps["a"].attempts == 3
    assert [failure.code for failure in sim.steps["a"].retried] == ["exception"] * 2


@pytest.mark.parametrize(("losses", "status"), [(3, "succeeded"), (4, "failed")])
def test_a_lost_machine_needs_no_retry_tag_but_has_a_limit(sim, losses, status):
    assert sim.write("--- step:a\nx = 1", a=Script(faults=["machine-lost"] * losses)).run() == {"a": status}
    assert sim.steps["a"].attempts == 4


def test_a_group_shares_a_process_and_starts_over_in_a_new_one_on_a_retry(sim):
    sim.write("--- step:a group:g\nx = 1\n--- step:b group:g retry:1\ny = x", b=Script(faults=["exception"]))
    run, seen = sim.prepare(), []
    sim.executor.on_wait = lambda: seen.append(sim.executor.processes["a"])
    assert run.execute().status == "succeeded"
    assert sim.executor.started == ["a", "b", "a", "b"]
    assert sim.executor.processes["a"] is sim.executor.processes["b"] is not seen[0]
    assert seen[0].ended.is_set()


def test_cancelling_starts_nothing_more_and_closes_the_executor(sim):
    run = sim.write(CHAIN).prepare()
    sim.executor.on_wait = lambda: "b" in sim.executor.started and run.cancel()
    record = run.execute()
    assert [step.status for step in record.steps] == ["succeeded", "cancelled", "cancelled"]
    assert (record.status, sim.executor.started, sim.executor.is_closed) == ("cancelled", ["a", "b"], True)


def test_a_variable_that_analysis_missed_is_saved_loaded_and_remembered(sim):
    sim.write(APART, a=Script(binds=("x",)), b=Script(reads=("x",))).run()
    assert (sim.record.status, sim.steps["a"].attempts) == ("succeeded", 2)
    sim.run(cache=False)
    assert sorted(sim.executor.started) == ["a", "b", "c"]


def test_a_name_that_nothing_binds_is_a_plain_failure(sim):
    assert sim.write(APART, b=Script(reads=("absent",))).run()["b"] == "failed"
    assert (sim.steps["b"].error.exception, sim.steps["b"].attempts) == ("NameError", 1)


def test_a_step_that_ran_ahead_of_an_unforeseen_change_runs_again(sim):
    text = "--- step:a\nx = 1\n--- step:b\ny = 2\n--- step:c\nz = x"
    sim.write(text, b=Script(binds=("x",))).run(finish_last=["b"])
    assert (sim.record.status, sim.executor.started.count("c")) == ("succeeded", 2)
    sim.run(cache=False, finish_last=["b"])
    assert sim.executor.started.count("c") == 1


def test_a_value_that_cannot_be_saved_brings_its_reader_into_its_process(sim):
    sim.write(CHAIN, a=Script(unpicklable=("x",))).run()
    processes = sim.executor.processes
    assert (sim.record.status, sim.executor.started) == ("succeeded", ["a", "b", "c"])
    assert processes["a"] is processes["b"] is not processes["c"]


def test_a_step_that_read_a_file_while_one_above_wrote_it_runs_again(sim):
    sim.write(APART, a=Script(writes_files=("f.csv",)), b=Script(reads_files=("f.csv",))).run(
        finish_last=["a"]
    )
    assert (sim.record.status, sim.executor.started.count("b")) == ("succeeded", 2)


def test_retries_do_not_count_as_corrections_of_the_plan(sim):
    sim.write("--- step:a retry:25\nx = 1", a=Script(faults=["exception"] * 25))
    assert sim.run() == {"a": "succeeded"}


def test_a_step_that_was_stopped_fails_although_it_wrote_its_manifest(sim):
    sim.write(CHAIN, a=Script(faults=["stopped"])).run()
    assert sim.steps["a"].error.code == "runtime-limit"


def test_a_process_ends_as_soon_as_its_job_is_done_or_has_to_start_over(sim):
    text = "--- step:a group:g\nx = 1\n--- step:b group:g retry:1\ny = x\n--- step:c\nz = y"
    run, seen, alive = sim.write(text, b=Script(faults=["exception"])).prepare(), set(), []

    def count_the_living():
        seen.update(sim.executor.processes.values())
        alive.append(sum(not process.ended.is_set() for process in seen))

    sim.executor.on_wait = count_the_living
    run.execute()
    assert (len(seen), alive) == (3, [1] * 5)


def test_a_job_whose_process_is_gone_starts_over(sim):
    sim.write("--- step:a group:g\nx = 1\n--- step:b group:g\ny = x", a=Script(faults=["ends-after"])).run()
    assert (sim.record.status, sim.executor.started) == ("succeeded", ["a", "a", "b"])


def test_a_value_that_is_lost_is_made_again_before_any_other_reader_starts(sim):
    sim.write(DIAMOND, b=Script(faults=["input-lost"])).run(workers=1)
    assert (sim.record.status, sim.executor.started) == ("succeeded", ["a", "b", "a", "b", "c", "d"])


def test_a_value_that_is_made_again_differently_reruns_its_earlier_readers(sim):
    sim.write(DIAMOND, a=Script(random=True), c=Script(faults=["input-lost"])).run(workers=1)
    assert (sim.record.status, sim.steps["a"].attempts, sim.steps["b"].attempts) == ("succeeded", 2, 2)


def test_a_value_that_cannot_be_saved_is_used_only_when_all_above_is_committed(sim):
    sim.write("--- step:a\nx = 1\n--- step:slow\ny = 2\n--- step:c\nz = x", a=Script(unpicklable=("x",)))
    run, events = sim.prepare(finish_last=["slow"]), []
    run.execute(lambda event: event.step and events.append((event.step.name, event.step.status)))
    assert events.index(("slow", "succeeded")) < events.index(("c", "running"))


def test_such_a_value_is_used_out_of_order_if_a_step_above_waits_for_its_reader(sim):
    text = "--- step:a\nx = 1\n--- step:b prev:c\ny = 2\n--- step:c\nz = x"
    sim.write(text, a=Script(unpicklable=("x",))).run()
    assert (sim.record.status, sim.executor.started) == ("succeeded", ["a", "c", "b"])


def test_nothing_starts_from_a_result_that_is_known_to_be_stale(sim):
    text = "--- step:slow\nw = 0\n" + APART.replace("z = 3", "z = x") + "\n--- step:d prev:b\nv = z"
    sim.cores = 4
    sim.write(text, b=Script(binds=("x",))).run(finish_last=["b", "slow"])
    assert (sim.record.status, *map(sim.executor.started.count, "cd")) == ("succeeded", 2, 1)


def test_an_order_that_held_by_luck_is_remembered(sim):
    sim.write(APART, a=Script(writes_files=("f.csv",)), b=Script(reads_files=("f.csv",))).run(workers=1)
    assert sim.executor.started.count("b") == 1
    sim.run(cache=False, finish_last=["a"])
    assert sim.executor.started.count("b") == 1


@pytest.mark.parametrize("waits_for", ["its result", "resources"])
def test_a_run_that_shares_waits_for_another_run_and_does_not_end(sim, waits_for):
    pool = RunPreflight(sim.write(CHAIN).prepare().request, sim.executor).resources
    other_run, busy = object(), [True]
    if waits_for == "resources":
        for part in "ab":
            assert pool.acquire(part, pool.least_for([part]), None, other_run)

    class Sharing(SchedulerHooks):
        is_shared = True

        def resource_pool(self, own):
            return pool

        def is_duplicate_in_flight(self, part, state):
            return waits_for == "its result" and bool(busy)

        def wait(self, wakeups):
            if not busy:
                return sim.executor.wait(wakeups)
            assert sim.executor.started == []
            busy.clear()
            pool.release_all(other_run)

    assert sim.prepare(hooks=Sharing()).execute().status == "succeeded"
