"""The request of a group, and of its pod."""

import random

import pytest

from kale_ext.kubeflow.compiler.task_options import task_calls, unsupported_tags
from kale_ext.kubeflow.compiler.tasks import tasks_of
from kale_ext.resources.groups import GroupMember, combined_request
from support.notebooks import plan_of


def member(name, after="", alive_with="", **amounts):
    return GroupMember(name, amounts, tuple(after), tuple(alive_with))


DIAMOND = [
    member("a", cpu=1, memory=8, runtime=10),
    member("b", "a", cpu=2, memory=1, runtime=30),
    member("c", "a", cpu=3, memory=2, runtime=20),
    member("d", "bc", cpu=1, runtime=5),
]


def test_a_layer_adds_amounts_and_layers_add_runtimes():
    assert combined_request(DIAMOND, {}) == {"cpu": 5, "memory": 8, "runtime": 45}


def test_a_level_that_does_not_fit_takes_more_layers():
    assert combined_request(DIAMOND, {"cpu": 4}) == {"cpu": 3, "memory": 8, "runtime": 65}


def test_the_longest_are_packed_first():
    members = [member(name, cpu=1, runtime=time) for name, time in zip("abcd", (1, 9, 1, 9), strict=True)]
    assert combined_request(members, {"cpu": 2})["runtime"] == 10


def test_of_equally_long_ones_the_widest_are_packed_first():
    members = [member(name, cpu=cpu, runtime=1) for name, cpu in zip("abcd", (1, 1, 3, 3), strict=True)]
    assert combined_request(members, {"cpu": 4}) == {"cpu": 4, "runtime": 2}


def test_steps_alive_together_count_as_one_with_what_runs_between_them():
    members = [
        member("a", memory=1, runtime=3),
        member("b", "a", memory=2, runtime=1),
        member("c", "b", alive_with="a", memory=4, runtime=2),
        member("d", "c", memory=5, runtime=10),
    ]
    assert combined_request(members, {"memory": 6}) == {"memory": 7, "runtime": 13}


def test_any_group_fits_its_limit_and_takes_between_its_longest_chain_and_its_sum():
    rng = random.Random(1)
    for _ in range(200):
        members, chains = [], {}
        for name in "abcdefgh":
            after, time = [other for other in chains if rng.random() < 0.2], rng.randint(1, 9)
            members.append(member(name, after, cpu=rng.randint(1, 4), runtime=time))
            chains[name] = time + max((chains[other] for other in after), default=0)
        rng.shuffle(members)
        request = combined_request(members, {"cpu": 4})
        assert max(each.amounts["cpu"] for each in members) <= request["cpu"] <= 4
        assert max(chains.values()) <= request["runtime"] <= sum(each.amounts["runtime"] for each in members)


def pod_calls(text):
    return list(task_calls(tasks_of(plan_of(text), "", "")[0].options, "'a'"))[1:]


@pytest.mark.parametrize(
    ("limit", "call"),
    [
        ("cpu:0.50", "set_cpu_limit('0.50')"),
        ("cores:attempt/4", "set_cpu_limit('250m')"),
        ("memory:4GB", "set_memory_limit('4G')"),
        ("memory:512Mi", "set_memory_limit('512Mi')"),
        ("memory:2k", "set_memory_limit('2000')"),
        ("memory:2147483648", "set_memory_limit('2147483648')"),
        ("mem_mb:500", "set_memory_limit('500000000')"),
        ("memory:max(2*input.size_mb,1000)", "set_memory_limit('1000000000')"),
        ("gpu:1", "set_accelerator_type('nvidia.com/gpu').set_accelerator_limit(1)"),
    ],
)
def test_a_pods_limit(limit, call):
    assert pod_calls(f"--- step:a limit:{limit}\n1") == [call]


def test_the_script_tells_what_a_pod_cannot_follow():
    task = tasks_of(plan_of("--- step:a limit:memory:1Gi*attempt limit:db:1\n1"), "", "")[0]
    assert unsupported_tags(task.options) == ["limit:db", "limit:memory, as far as it follows attempt"]


@pytest.mark.parametrize(
    ("first", "second", "memory"),
    [
        ("x = 1", "y = 2", "3000000000"),
        ("x = 1", "y = x", "2G"),
        ("x = (n for n in [1])", "y = next(x)", "3000000000"),
    ],
    ids=["side by side", "in a row", "alive together"],
)
def test_a_groups_pod_follows_the_real_order_of_its_steps(first, second, memory):
    text = f"--- step:a group:g limit:memory:1G\n{first}\n--- step:b group:g limit:memory:2G\n{second}"
    assert pod_calls(text) == [f"set_memory_limit('{memory}')"]
