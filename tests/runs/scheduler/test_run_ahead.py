"""The main line, running ahead, and held effects, on an executor that starts no process."""

import pytest

from support.memory_executor import Script, Simulation

APART = "--- step:a\nx = 1\n--- step:b\ny = 2\n--- step:c\nz = 3"
JOINED = "--- step:top\nw = 0\n--- step:a\nx = 1\n--- step:b\ny = 2\n--- step:c\nz = w, y"
WRITES = {"writes_files": ("out.txt",)}


@pytest.fixture
def sim(tmp_path):
    return Simulation(tmp_path)


@pytest.fixture(params=[False, True], ids=["main line", "isolated"])
def either(tmp_path, request):
    return Simulation(tmp_path, isolated=request.param)


def sharing(sim):
    """The steps of each process, as "ac b"."""
    steps = {}
    for step, process in sorted(sim.executor.processes.items()):
        steps[process] = steps.get(process, "") + step[0]
    return " ".join(steps.values())


def test_quick_steps_run_in_order_in_one_process(sim):
    sim.write(APART).run()
    assert (sim.executor.started, sharing(sim), sim.executor.most_at_once) == (["a", "b", "c"], "abc", 1)


def test_a_slow_step_runs_ahead_of_a_slow_one_and_a_quick_result_is_made_again_on_the_main_line(sim):
    sim.write(APART, a=Script(slow=True), b=Script(slow=True)).run(finish_last=["a"])
    assert (sim.executor.started, sharing(sim)) == (["a", "b", "c", "c"], "ac b")
    assert [step.attempts for step in sim.record.steps] == [1, 1, 1]
    sim.run(cache=False, finish_last=["a"])
    assert sim.executor.started == ["a", "b", "c"]


def test_the_main_line_takes_over_a_step_that_has_only_just_begun(sim):
    sim.write(APART, a=Script(slow=True)).run()
    assert (sim.executor.started, sharing(sim)) == (["a", "b", "b", "c"], "abc")


@pytest.mark.parametrize("tag", ["limit:cpu:1", "limit:memory:1Gi", "limit:runtime:60"])
def test_a_step_with_limits_has_a_process_of_its_own(sim, tag):
    sim.write(APART.replace("step:b", f"step:b {tag}")).run()
    assert sharing(sim) == "ac b"


def test_effects_wait_for_their_turn_and_a_held_step_gives_its_core_back(either):
    either.write(APART, **{step: Script(slow=True, **WRITES) for step in "abc"}).run(finish_last=["a"])
    assert (either.executor.started, either.executor.effects) == (["a", "b", "c"], ["a", "b", "c"])
    assert sharing(either) == "a b c"


@pytest.mark.parametrize(
    "effect", ["open('log.txt', 'a')", "open(name(), 'w')", "requests.post(url)", "os.system('true')"]
)
def test_an_edge_that_only_orders_effects_does_not_keep_a_step_from_running_ahead(either, effect):
    shared = "--- imports\nimport os, requests\nurl = ''\ndef name(): ...\n"
    first = "open('log.txt', 'a')" if "system" in effect else effect
    steps = f"--- step:a\n{first}\n--- step:b\n{effect}"
    either.write(shared + steps, **{step: Script(slow=True, **WRITES) for step in "ab"})
    run = either.prepare(finish_last=["a"])
    assert [(edge.source, edge.target) for edge in run.request.plan.edges] == [("a", "b")]
    run.execute()
    assert (either.executor.most_at_once, either.executor.effects) == (2, ["a", "b"])


@pytest.mark.parametrize("fault", ["exception", "killed"])
def test_nothing_below_a_failure_has_an_effect_and_what_ran_ahead_is_kept(either, fault):
    either.write(APART, a=Script([fault], slow=True), b=Script(slow=True, **WRITES), c=Script(slow=True))
    assert either.run(finish_last=["a"]) == {"a": "failed", "b": "skipped", "c": "skipped"}
    assert (either.executor.effects, either.steps["c"].reason_code, either.steps["c"].logs) == (
        [],
        "ran-ahead",
        [],
    )
    assert all(process.ended.is_set() for process in either.executor.processes.values())
    assert either.run() == {"a": "succeeded", "b": "succeeded", "c": "cached"}


def test_a_cached_step_below_a_failure_is_skipped(either):
    either.write(APART).run()
    either.write(APART.replace("x = 1", "x = 2"), a=Script(["exception"]))
    assert either.run() == {"a": "failed", "b": "skipped", "c": "skipped"}


def test_a_failure_ahead_counts_only_in_its_turn(either):
    either.write(APART, a=Script(slow=True, **WRITES), b=Script(["exception"] * 2, slow=True))
    assert either.run(finish_last=["a"]) == {"a": "succeeded", "b": "failed", "c": "skipped"}
    assert either.executor.effects == ["a"]


@pytest.mark.parametrize("wrong", [{"binds": ("w",)}, {"writes_files": ("in.txt",)}], ids=["value", "file"])
def test_no_effect_comes_from_a_wrong_guess(either, wrong):
    text = "--- step:top\nw = 0\n--- step:a\nx = 1\n--- step:b\ny = w"
    either.write(text, a=Script(slow=True, **wrong), b=Script(slow=True, reads_files=("in.txt",), **WRITES))
    run, held = either.prepare(finish_last=["a"]), []
    either.executor.on_wait = lambda: held.extend(p for p in either.executor.processes.values() if p.is_held)
    assert run.execute().status == "succeeded"
    assert (either.executor.started.count("b"), either.executor.effects.count("b")) == (2, 1)
    assert held[0].is_held and held[0].ended.is_set()


def test_a_step_that_runs_on_a_wrong_value_is_not_waited_for(either):
    either.write("--- step:top\nw = 0\n--- step:a\nx = 1\n--- step:b\ny = w")
    either.scripts |= {"a": Script(slow=True, binds=("w",)), "b": Script(slow=True)}
    run, first = either.prepare(finish_last=["b"]), []
    either.executor.on_wait = lambda: first.extend(filter(None, [either.executor.processes.get("b")]))
    assert run.execute().status == "succeeded"
    assert (either.executor.started.count("b"), either.executor.finished.count("b")) == (2, 1)
    assert first[0].ended.is_set()


def test_a_file_that_another_program_writes_while_a_step_above_waits_is_read_again(either):
    either.write(APART, a=Script(slow=True), b=Script(slow=True, reads_files=("in.txt",)))
    run = either.prepare(finish_last=["a"])
    either.executor.on_wait = lambda: "b" in either.executor.finished and (either.folder / "in.txt").touch()
    assert (run.execute().status, either.executor.finished.count("b")) == ("succeeded", 2)


def test_independent_effects_do_not_wait_and_are_recorded_below_a_failure(either):
    either.write(APART.replace("step:b", "step:b effects:independent"))
    either.scripts |= {"a": Script(["exception"], slow=True), "b": Script(**WRITES)}
    assert either.run(finish_last=["a"]) == {"a": "failed", "b": "succeeded", "c": "skipped"}
    assert either.executor.effects == ["b"]


def test_a_held_step_makes_room_for_the_step_in_turn(either):
    text = "--- step:top\nw = 0\n--- step:a limit:db:1\nx = w\n--- step:b limit:db:1\ny = 2"
    either.write(text, top=Script(slow=True), b=Script(slow=True, **WRITES))
    either.run(resources={"db": 1}, finish_last=["top"])
    assert (either.record.status, either.executor.started) == ("succeeded", ["top", "b", "a", "b"])
    assert either.executor.effects == ["b"]


def test_a_step_with_an_unknown_library_has_its_effects_on_the_main_line(sim):
    sim.write(APART, a=Script(slow=True), b=Script(slow=True, unknown_libraries=True, **WRITES))
    sim.run(finish_last=["a"])
    assert (sharing(sim), sim.executor.effects) == ("abc", ["b"])


@pytest.mark.parametrize("effects", [{}, WRITES], ids=["without effects", "with effects"])
def test_unsaveable_values_that_one_step_needs_are_made_in_one_process(either, effects):
    top, b = Script(unpicklable=("w",), **WRITES), Script(slow=True, unpicklable=("y",), **effects)
    either.write(JOINED, top=top, a=Script(slow=True), b=b).run(finish_last=["a"])
    processes = either.executor.processes
    assert either.record.status == "succeeded"
    assert processes["top"] is processes["b"] is processes["c"]
    assert either.executor.effects == (["top", "b"] if effects else ["top"])


def test_the_main_line_moves_to_a_released_step_that_leaves_an_unsaveable_value(sim):
    text = APART + "\n--- step:d\nw = y, z"
    sim.write(text, a=Script(slow=True), b=Script(slow=True, unpicklable=("y",), **WRITES))
    sim.run(finish_last=["a"])
    assert (sharing(sim), sim.executor.effects) == ("a bcd", ["b"])


def test_a_step_with_effects_never_runs_twice_to_hand_on_a_variable(tmp_path):
    sim = Simulation(tmp_path, isolated=True)
    sim.write(APART, a=Script(binds=("x",), **WRITES), b=Script(reads=("x",)))
    assert sim.run()["b"] == "failed"
    assert (sim.steps["b"].error.code, sim.executor.effects) == ("unforeseen-input", ["a"])
    assert set(sim.run().values()) <= {"succeeded", "cached"}


@pytest.mark.parametrize(
    ("top", "fault", "started", "status"),
    [
        (Script(), "exception", "top a b b c", "succeeded"),
        (Script(unpicklable=("w",)), "exception", "top a b top b c", "succeeded"),
        (Script(unpicklable=("w",), **WRITES), "exception", "top a b b c", "succeeded"),
        (Script(unpicklable=("w",), **WRITES), "killed", "top a b", "failed"),
    ],
    ids=["from saved values", "with the unsaveable value made again", "in place", "not at all"],
)
def test_a_retry_on_the_main_line_repeats_no_effect_of_a_step_above(sim, top, fault, started, status):
    sim.write(JOINED.replace("step:b", "step:b retry:1"), top=top, b=Script([fault])).run()
    assert (" ".join(sim.executor.started), sim.record.status) == (started, status)
    assert sim.executor.effects == ["top"] * len(top.writes_files)
