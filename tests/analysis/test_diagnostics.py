import pytest

from support.notebooks import plan_of


def found_in(text):
    return [(d.code, d.severity, d.cell, d.line) for d in plan_of(text).diagnostics]


def test_all_problems_come_at_once_and_the_graph_remains():
    plan = plan_of(
        """
        --- step:load
        accuracy = 1
        --- skip
        secret = 2
        --- step:broken prev:laod
        fine = 1
        oops = (1 +* 2)
        --- step:use
        print(fine)
        print(acuracy, secret, accuracy)
        a_b = A_B = 1
        --- pipeline-metrics
        print(a_b)
        print(A_B)
        print(missing)
        """
    )
    assert [(d.code, d.cell, d.line) for d in plan.diagnostics] == [
        ("unknown-prev", "c2", 1),
        ("syntax-error", "c2", 2),
        ("undefined-name", "c3", 2),
        ("defined-in-skipped-cell", "c3", 2),
        ("metric-clash", "c4", 2),
        ("metric-not-written", "c4", 3),
    ]
    assert all(d.severity == "error" and d.remedy for d in plan.diagnostics)
    assert "Did you mean 'load'?" in plan.diagnostics[0].remedy
    assert "Did you mean 'accuracy'?" in plan.diagnostics[2].remedy
    assert plan.steps[2].ins == ("accuracy", "fine")


@pytest.mark.parametrize(
    ("code", "severity", "line"),
    [
        ("nope", "error", 1),
        ("def f():\n    return nope\nf()", "error", 2),
        ("for _ in [1]:\n    nope", "error", 2),
        ("nope = 1\ndel nope\nnope", "error", 3),
        ("nope += 1", "error", 1),
        ("[nope for _ in [1]]", "error", 1),
        ("\n\n%time 1\nnope", "error", 4),
        ("%%time\n\nnope", "error", 3),
        ("if input():\n    nope", "warning", 2),
        ("assert True, nope", "warning", 1),
        ("def f(x):\n    if x:\n        return 1\n    return nope\nf(1)", "warning", 4),
    ],
)
def test_undefined_name(code, severity, line):
    assert found_in(f"--- step:a\n{code}") == [("undefined-name", severity, "c0", line)]


@pytest.mark.parametrize(
    "code",
    [
        "def never_called():\n    return nope",
        "try:\n    nope\nexcept NameError:\n    pass",
        "from math import *\nsqrt(4)",
        "display(get_ipython, __name__, _, In, Out)",
        "def f():\n    global made\n    made = 1\nf()\nmade",
        "def f(x: Later) -> None: ...",
        "pwd",
        "await __import__('asyncio').sleep(0)",
        "  x = 1\n  x",
        "'\\d'",
    ],
)
def test_sound_code_gets_no_complaint(code):
    assert found_in(f"--- step:a\n{code}") == []


@pytest.mark.parametrize(
    "code", ["x = 1\nreturn x", "x = 1\nif x:\n", "%time 1\nx = = 2", "x = 1\n'\0'", "x = 1\n" + "(" * 500]
)
def test_syntax_errors(code):
    ((kind, severity, cell, _),) = found_in(f"--- step:a\n{code}")
    assert (kind, severity, cell) == ("syntax-error", "error", "c0")


@pytest.mark.parametrize(
    ("text", "cycle"),
    [
        ("--- step:a prev:b\n1\n--- step:b prev:a\n2", "a -> b -> a"),
        ("--- step:a prev:a\n1", "a -> a"),
        ("--- step:a prev:c\nx = 1\n--- step:b\ny = x\n--- step:c\ny", "a -> b -> c -> a"),
    ],
)
def test_cycles_are_spelled_out(text, cycle):
    (found,) = plan_of(text).diagnostics
    assert (found.code, found.cell) == ("cyclic-prev", "c0")
    assert cycle in found.message


def test_a_name_from_further_down_is_explained():
    (found,) = plan_of("--- step:a\nlater\n--- step:b\nlater = 1").diagnostics
    assert found.code == "undefined-name"
    assert "step 'b' assigns it" in found.message


def test_shared_cells_below_their_use_and_metrics_above_theirs_are_accepted():
    text = (
        "--- pipeline-metrics\nprint(y)\n--- step:a\ny = f()\n"
        "--- functions\ndef f():\n    return math.pi\n--- imports\nimport math"
    )
    assert found_in(text) == [("defined-below", "note", "c2", 1), ("defined-below", "note", "c3", 1)]


@pytest.mark.parametrize(
    ("code", "line"),
    [("count = 0\ndef f():\n    count += 1", 3), ("'%s %s' % (1,)", 1), ("'{a}'.format(b=1)", 1)],
)
def test_code_that_fails_if_reached(code, line):
    assert found_in(f"--- step:a\n{code}") == [("fails-if-reached", "warning", "c0", line)]


def test_a_line_that_names_no_metric_is_pointed_out():
    assert found_in("--- step:a\nx = 1\n--- pipeline-metrics\nx\nprint(x + 1)") == [
        ("not-a-metric", "warning", "c1", 2)
    ]
