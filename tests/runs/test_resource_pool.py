"""The budget's decisions, with no process started."""

import pytest

from kale_ext.executors.local.capacity import capacity_here
from kale_ext.model.errors import UsageError
from kale_ext.model.resources import Capacity, Estimate, ResourceOptions
from kale_ext.runs.resource_pool import ResourcePool
from support.notebooks import plan_of

GB = 10**9
LAPTOP = Capacity(({"cpu": 4, "memory": 8 * GB},))
WITH_GPUS = Capacity(({"cpu": 4, "gpu": 2},), gpus=("3", "5"))
CLUSTER = Capacity(({"cpu": 4, "memory": 4 * GB}, {"cpu": 2, "memory": 8 * GB, "db": 1}), is_cluster=True)


def steps(*tags):
    return "\n".join(
        f"--- step:{name} {each}\n{name} = 1" for name, each in zip("abcdef", tags, strict=False)
    )


def budget_of(text, capacity=LAPTOP, workers=None, seconds=None, settings=None, **choices):
    plan = plan_of(text, **(settings or {}))
    return ResourcePool(plan, ResourceOptions(**choices), capacity, workers, seconds or {})


def start(budget, part, earlier=None):
    return budget.acquire(part, budget.allocation_for(part, [part], 0, 1), earlier)


def started(budget, parts):
    return "".join(part for part in parts if start(budget, part))


@pytest.mark.parametrize(
    ("tag", "options", "together"),
    [
        ("", {}, 4),
        ("", {"workers": 2}, 2),
        ("", {"workers": 5}, 5),
        ("", {"workers": 5, "budget": {"cores": "3"}}, 3),
        ("", {"budget": {"cpu": "500m"}}, 1),
        ("limit:cpu:100m", {"budget": {"cpu": "0.3"}}, 3),
        ("limit:memory:3GB", {}, 2),
        ("limit:memory:3GB", {"scopes": {"memory": "local"}}, 2),
        ("limit:disk:1GB", {"budget": {"disk_mb": "3000"}}, 3),
        ("limit:db:1", {}, 4),
        ("limit:db:1", {"budget": {"db": "1"}}, 1),
        ("limit:runtime:1h", {"budget": {"runtime": "1h"}}, 4),
        ("limit:memory:4GB", {"capacity": CLUSTER}, 6),
        ("limit:memory:4GB", {"capacity": CLUSTER, "scopes": {"mem_mb": "global"}}, 3),
        ("limit:db:1", {"capacity": CLUSTER}, 1),
        ("limit:db:1", {"capacity": CLUSTER, "scopes": {"db": "local"}}, 6),
    ],
)
def test_how_many_of_six_steps_start(tag, options, together):
    budget = budget_of(steps(*[tag] * 6), **options)
    assert len(started(budget, "abcdef")) == together
    assert together == 6 or budget.is_exhausted()
    budget.release("a")
    assert not budget.is_exhausted()


@pytest.mark.parametrize(
    ("tags", "options", "cause"),
    [
        ("limit:memory:16Gi", {}, "Step 'a' asks for memory 16Gi, but this machine has 8GB"),
        ("limit:db:2", {"budget": {"db": "1"}}, "db 2, but the budget is 1"),
        ("limit:db:one", {"budget": {"db": "1"}}, "counted in numbers"),
        ("limit:gpu:1", {"budget": {"gpu": "0"}}, "gpu 1, but the budget is 0"),
        ("limit:cpu:5", {"capacity": CLUSTER}, "largest worker has 4"),
        ("limit:cpu:4 limit:memory:8GB", {"capacity": CLUSTER}, "no one worker"),
        ("limit:memory:2GB", {"capacity": CLUSTER, "budget": {"mem": "1GB"}}, "budget is 1GB"),
        ("", {"defaults": {"memory": "max(input.size_mb, 9000)"}}, "memory 9GB"),
        ("", {"defaults": {"memory": "2*size"}}, "--default-resources, memory='2.size' uses 'size'"),
        ("", {"budget": {"memory": "attempt*2"}}, "only --default-resources"),
        ("", {"budget": {"tmpdir": "/a"}}, "not a number"),
        ("", {"budget": {"cpu": "0"}}, "leaves nothing"),
        ("", {"budget": {"cpu": "1", "cores": "2"}}, "same resource"),
        ("", {"scopes": {"db": "shared"}}, "neither 'local' nor 'global'"),
    ],
)
def test_refusals_come_up_front(tags, options, cause):
    with pytest.raises(UsageError, match=cause):
        budget_of(steps(tags), **options)


def test_a_tag_comes_before_the_runs_default_and_that_before_the_notebooks():
    settings = {"steps_defaults": ["limit:memory:1GB", "limit:cpu:2", "limit:db:threads"]}
    budget = budget_of(steps("limit:mem_mb:3000", ""), settings=settings, defaults={"mem": "2GB"})
    assert budget.allocation_for("a", ["a"], 0, 1).amounts == {"cpu": 2, "db": 2, "memory": 3 * GB}
    assert budget.allocation_for("b", ["b"], 0, 1).amounts == {"cpu": 2, "db": 2, "memory": 2 * GB}


def test_a_request_follows_input_and_attempt_until_it_passes_the_budget():
    budget = budget_of(steps("limit:memory:max(2*input.size_mb,1000)*attempt"))
    limits = [
        budget.allocation_for("a", ["a"], size, attempt).memory_limit
        for size, attempt in ((0, 1), (GB, 1), (GB, 4))
    ]
    assert limits == [GB, 2 * GB, 8 * GB]
    with pytest.raises(UsageError, match="on attempt 5, asks for memory 10GB"):
        budget.allocation_for("a", ["a"], GB, 5)


def test_only_a_stated_limit_sets_variables():
    budget = budget_of(steps("", "limit:cpu:1500m", "limit:gpu:0"), WITH_GPUS)
    assert (start(budget, "a").variables, budget.least_for(["a"]).threads) == ({}, None)
    assert (start(budget, "b").variables["OMP_NUM_THREADS"], budget.least_for(["b"]).threads) == ("2", 2)
    assert start(budget, "c").variables == {"CUDA_VISIBLE_DEVICES": ""}


def test_running_steps_have_distinct_gpus_and_a_process_waits_for_its_own():
    budget = budget_of(steps(*["limit:gpu:1"] * 3), WITH_GPUS)
    first, second = start(budget, "a"), start(budget, "b")
    assert [each.variables["CUDA_VISIBLE_DEVICES"] for each in (first, second)] == ["3", "5"]
    assert start(budget, "c") is None
    budget.release("a")
    assert start(budget, "c", earlier=second) is None
    budget.release("b")
    assert start(budget, "c", earlier=second).variables == second.variables


def test_gpu_tags_run_on_a_laptop_with_a_warning():
    budget = budget_of(steps(*["limit:nvidia.com/gpu:2"] * 2))
    (warning,) = budget.warnings
    assert "'a' for 2, 'b' for 2" in warning
    assert started(budget, "ab") == "ab"


def test_the_longest_chain_is_most_urgent_by_steps_or_by_earlier_times():
    text = steps("", "", "prev:b")
    assert max("ab", key=budget_of(text).priority) == "b"
    assert max("ba", key=budget_of(text, seconds={"a": 9, "b": 1, "c": 1}).priority) == "a"


def test_narrow_steps_leave_room_for_a_wide_one_that_waits():
    budget = budget_of(steps("", "limit:cpu:4", "", ""), seconds={"a": 900, "b": 900, "d": 1})
    assert started(budget, "abcd") == "ad"  # d is known to end before a does.
    budget.release("a")
    assert started(budget, "bc") == ""
    budget.release("d")
    assert started(budget, "bc") == "b"


def test_waiting_for_one_resource_holds_up_no_other():
    assert started(budget_of(steps("limit:db:1", "limit:db:1", ""), budget={"db": "1"}), "abc") == "ac"


def test_a_group_is_layered_to_fit_and_each_step_keeps_its_own_limits():
    text = steps(*[f"group:g limit:memory:3GB limit:runtime:{time}" for time in (10, 30, 20)])
    allocation = budget_of(text).allocation_for("c", ["a", "b", "c"], 0, 1)
    assert allocation.amounts == {"cpu": 1, "memory": 6 * GB, "runtime": 40}
    assert (allocation.memory_limit, allocation.runtime_limit) == (3 * GB, 20)


def test_a_long_group_still_gets_what_each_steps_input_calls_for():
    job = [f"s{number}" for number in range(60)]
    text = "\n".join(f"--- step:{name} group:g\n{name} = 1" for name in job)
    allocation = budget_of(text, defaults={"memory": "input.size_mb + 10"}).allocation_for("s9", job, GB, 1)
    assert allocation.amounts["memory"] == allocation.memory_limit == 1_010_000_000


def test_steps_alive_together_add_their_memory_but_take_turns_with_cores():
    text = "--- step:a\nx = (n for n in [1])\n--- step:b\nnext(x)"
    budget = budget_of(text, defaults={"cpu": "3", "memory": "3GB"})
    assert budget.allocation_for("a", ["a", "b"], 0, 1).amounts == {"cpu": 4, "memory": 6 * GB}
    with pytest.raises(UsageError, match="The job of 'a', 'b' asks for memory 10GB"):
        budget_of(text, defaults={"memory": "5GB"})


def test_the_estimate_follows_the_budget():
    text, seconds = steps(*["limit:memory:3GB"] * 3, "prev:a"), {"a": 4, "b": 3, "c": 2}
    assert budget_of(text, seconds=seconds).estimate("abcd") == Estimate(
        6, {"cpu": 2, "memory": 6 * GB}, ("d",)
    )
    assert budget_of(text, seconds=seconds, workers=1).estimate("abc").seconds == 9
    assert budget_of(text, seconds=seconds).estimate("") == Estimate(0, {})


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/box",
            "sys/fs/cgroup/pod/box/cpu.max": "50000 100000",
            "sys/fs/cgroup/pod/box/memory.max": "max",
            "sys/fs/cgroup/pod/memory.max": "1000000",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/1\n1:cpu,cpuacct:/docker/1",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "100000",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000000",
        },
    ],
    ids=["v2", "v1"],
)
def test_a_containers_limits_are_the_machines(files, tmp_path):
    for name, text in (files | {"dev/nvidia4": "", "dev/nvidiactl": ""}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    capacity = capacity_here(tmp_path, {}, tmp_path)
    assert (capacity.machines[0]["cpu"], capacity.machines[0]["memory"], capacity.gpus) == (1, 10**6, ("0",))
    assert capacity_here(tmp_path, {"CUDA_VISIBLE_DEVICES": "2, GPU-ab,-1,3"}, tmp_path).gpus == (
        "2",
        "GPU-ab",
    )
