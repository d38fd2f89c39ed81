import pytest

from support.notebooks import plan_of


def steps_of(text):
    plan = plan_of(text)
    assert not plan.has_errors, plan.diagnostics
    return {step.name: step for step in plan.steps}


@pytest.mark.parametrize(
    ("code", "taken"),
    [
        ("x + y", "x y"),
        ("x = 0\nx", ""),
        ("x += 1", "x"),
        ("del x", "x"),
        ("if y:\n    x = 0\nx", "x y"),
        ("if y:\n    x = 0\nelse:\n    x = 1\nx", "y"),
        ("for x in []:\n    x", ""),
        ("for x in []:\n    pass\nx", "x"),
        ("try:\n    x = int('1')\n    x\nexcept ValueError:\n    pass", ""),
        ("try:\n    x = int('1')\nexcept ValueError:\n    pass\nx", "x"),
        ("with open('f') as x:\n    x", ""),
        ("[x for x in [y]]", "y"),
        ("[x for x in x]", "x"),
        ("sum(x for _ in [y])", "x y"),
        ("f'{x:{y}}'", "x y"),
        ("def f():\n    return x", ""),
        ("def f(y=x):\n    return y", "x"),
        ("def f(x):\n    return x + y\nf(1)", "y"),
        ("def f():\n    return x\nx = 0\nf()", ""),
        ("def f():\n    x = 1\n    def g():\n        return x + y\n    return g()\nf()", "y"),
        ("sorted([], key=lambda v: x)", "x"),
        ("class A:\n    x = 1\n    z = x", ""),
        ("class A:\n    x = 1\n    def m(self):\n        return x\nA().m()", "x"),
        ("z: x = y", "x y"),
        ("match x:\n    case [y]:\n        y", "x"),
        ("%time z = x", "x"),
        ("%%timeit -n 3 z = y\nx + z", "x y"),
        ("!echo {x} $y $HOME", "x y"),
        ("x?", "x"),
        ("eval('x')", "x"),
        ("globals()['y']", "y"),
        ("eval(input())", "x y"),
    ],
)
def test_what_a_cell_takes(code, taken):
    steps = steps_of(f"--- step:a\nx, y = 1, 2\n--- step:b\n{code}")
    assert steps["b"].ins == steps["a"].outs == tuple(taken.split())


def test_a_read_takes_the_last_version_above_it():
    plan = plan_of("--- step:a\nx = 1\n--- step:b\nx = 2\n--- step:c prev:a\nprint(x)\n--- step:d\nx = 3")
    assert [(e.source, e.target, e.variables, e.declared) for e in plan.edges] == [
        ("a", "c", (), True),
        ("b", "c", ("x",), False),
    ]
    assert "'x'" in plan.edges[1].reason


def test_a_possible_bind_needs_the_earlier_version_only_if_it_is_read_later():
    text = "--- step:a\ni = 0\n--- step:b\nfor i in range(3):\n    pass\n--- step:c\n"
    assert steps_of(f"{text}pass")["b"].ins == ()
    assert steps_of(f"{text}i")["b"].ins == ("i",)


def test_globals_and_parameters_follow_calls_to_any_depth():
    functions = "\n".join(f"def f{n}():\n    return f{n - 1}()" for n in range(1, 15))
    steps = steps_of(
        f"--- pipeline-parameters\nrate = 1\nunused = 2\ndouble = rate * 2\n--- functions\n{functions}\n"
        "--- step:a\ndef f0():\n    return rows * double\n"
        "--- step:b\nrows = 1\n--- step:c\ny = f14()\n--- step:d\ny"
    )
    assert (steps["c"].ins, steps["c"].parameters) == (("f0", "rows"), ("double", "rate"))
    assert (steps["a"].parameters, steps["d"].ins, steps["d"].parameters) == ((), ("y",), ())


def test_shared_names_are_listed_only_once_a_step_has_changed_them():
    steps = steps_of(
        "--- imports\nimport os\nseen = []\nhere = os.getcwd()\n--- pipeline-parameters\nrate = 1\n"
        "--- step:a\nos, here, len(seen)\n--- step:b\nseen.append(1)\nrate *= 2\n--- step:c\nseen, rate"
    )
    assert [(s.ins, s.parameters) for s in steps.values()] == [
        ((), ()),
        ((), ("rate",)),
        (("rate", "seen"), ()),
    ]


def test_a_metric_belongs_to_the_last_step_that_writes_it():
    plan = plan_of(
        "--- step:a\nTest_Acc = f1 = 0\n--- step:b\nTest_Acc = 1\n"
        "--- step:c\nf1\n--- pipeline-metrics\nprint(Test_Acc)\nf1"
    )
    assert plan.metrics == {"test-acc": "Test_Acc", "f1": "f1"}
    assert [(step.metrics, step.outs) for step in plan.steps] == [
        (("f1",), ("f1",)),
        (("test-acc",), ()),
        ((), ()),
    ]


def test_code_below_the_metrics_cell_does_not_take_a_metric_from_its_step():
    assert steps_of("--- step:a\nacc = 0.9\n--- pipeline-metrics\nacc\n---\nacc = acc * 100")[
        "a"
    ].metrics == ("acc",)


def test_a_resumed_step_is_one_job_where_the_flow_allows():
    text = "--- step:a\nx = 1\n--- step:b\ny = {}\n--- step:a\nz = y\n"
    assert [(s.name, s.cells) for s in plan_of(text.format(2)).steps] == [("a", ("c0", "c2")), ("b", ("c1",))]
    split = plan_of(text.format("x"))
    assert [step.name for step in split.steps] == ["a", "b", "a (2)"]
    assert [found.code for found in split.diagnostics] == ["step-split"]


def test_a_group_takes_in_what_must_run_between_its_steps():
    plan = plan_of("--- step:a group:g\nx = 1\n--- step:b\ny = x\n--- step:c\nw = 1\n--- step:d group:g\ny")
    assert [job.parts for job in plan.jobs] == [("a", "b", "d"), ("c",)]


def test_prev_may_point_down_the_notebook():
    plan = plan_of("--- step:a prev:b\nx = 1\n--- step:b\ny = 1")
    assert ([job.name for job in plan.jobs], plan.diagnostics) == (["b", "a"], ())


@pytest.mark.parametrize(
    ("code", "is_early"),
    [
        ("os.chdir('x')", False),
        ("os.environ['A'] = '1'", False),
        ("sys.path.append('x')", False),
        ("sys.path_hooks = []\nos.environb[b'A'] = b'1'", False),
        ("%cd x", False),
        ("%env A=1", False),
        ("%config Some.directory = 'x'", False),
        ("%%writefile mine.py\nx = 1", False),
        ("%precision 2", True),
        ("sys.setrecursionlimit(2000)", True),
    ],
)
def test_an_import_is_early_only_above_what_could_change_its_result(code, is_early):
    plan = plan_of(f"--- imports\nimport os, sys\n--- step:a\n{code}\n--- step:b\nimport json")
    assert ("json" in plan.early_imports) == is_early
