"""Code that is too deep or too large to analyse, and that Python runs, runs as opaque code."""

import textwrap

import pytest

from kale_ext import Pipeline
from kale_ext.analysis.code_references import code_references_of
from kale_ext.analysis.incremental import IncrementalAnalyzer
from kale_ext.analysis.ir.cell import lower_cell
from support.notebooks import notebook_json, plan_of

SUM = " + ".join(["x"] * 800)
DEEP = {
    "sum": f"y = {SUM}",
    "chain": f"y = len(str(x){'.strip()' * 400})",
    "elif": "if not x: y = 0\n" + "".join(f"elif x == {800 - n}: y = abs({n})\n" for n in range(800)),
    "conditional": f"y = {'0 if not x else ' * 800}x",
    "format": f"y = len('%s' % ({SUM})) + len(f'{{{SUM}}}')",
    "number": f"y = abs(0x{'f' * 5000}) % 7 + x",
    "clock": f"import time\nt = time.time()\ny = x\nprint(time.time() - t + {SUM})",
    "store": f"d = {{}}\nd['a'] = {SUM}\ny = d['a']",
}


def codes_of(plan):
    return {found.code for found in plan.diagnostics}


@pytest.mark.parametrize("case", DEEP)
def test_deep_code_is_opaque(case):
    plan = plan_of(f"--- step:a\nx = 1\n--- step:b\n{DEEP[case]}\n--- step:c\nprint(y)")
    assert codes_of(plan) == {"opaque-code"}
    assert [step.ins for step in plan.steps[1:]] == [("x",), ("y",)]
    assert plan.parts[1].reads_all


def test_a_deep_function_is_opaque_where_it_is_called():
    plan = plan_of(f"--- functions\ndef f():\n    return {SUM}\n--- step:a\nx = 1\n--- step:b\nf()")
    assert [part.reads_all for part in plan.parts] == [False, True]


def test_steps_are_proposed_for_deep_code():
    assert not plan_of(f"---\nx = 1\n---\ny = {SUM}\n---\nprint(y)").has_errors


def test_the_deepest_piece_still_counts():
    code = f"y = __import__('one') + {SUM}"
    assert lower_cell(code).code_digest != lower_cell(code.replace("one", "two")).code_digest
    assert code_references_of(code).imports == {"one"}


@pytest.mark.parametrize(
    "code", [f"y = '{'a' * 2_000_001}'", f"y = {'1 + ' * 20_000}1"], ids=["long", "deep"]
)
def test_a_cell_that_is_not_parsed_is_left_to_the_kernel(code):
    plan = plan_of(f"--- imports\n{code}\n--- step:a\nprint(y)")
    assert not plan.has_errors
    assert plan.parts[0].code_spans[0].source == code


def test_depth_that_comes_from_calls_is_opaque_until_it_is_edited_away():
    branches = "    if 0: pass\n" + "    elif 0: pass\n" * 400
    chain = "".join(f"def f{n + 1}():\n{branches}    else: f{n}()\n" for n in range(7))
    analyzer = IncrementalAnalyzer()
    for call, codes in (("f7()", {"opaque-code"}), ("f0()", set())):
        content = notebook_json(f"--- functions\ndef f0(): pass\n{chain}\n--- step:a\n{call}")
        assert codes_of(analyzer.summary("n", Pipeline.open("n.ipynb", content=content).document)) == codes


def test_what_the_parser_refuses_has_its_error():
    (found,) = plan_of(f"--- step:a\ny = {'[' * 300}{']' * 300}").diagnostics
    assert found.message == "Syntax error: too many nested parentheses."


@pytest.mark.slow
@pytest.mark.parametrize("isolated", [False, True])
def test_deep_code_runs_in_cells_functions_and_modules(project, isolated):
    code = "\n".join(DEEP.values())
    function = f"def f(x):\n{textwrap.indent(code, '    ')}\n    return y"
    project.write(
        f"--- file:own.py\n{function}\n--- parameters\nx = 1\n--- step:a\n{function}\n{code}\n"
        "--- step:b\nimport own\ntotal = y + f(x) + own.f(x)\n--- pipeline-metrics\ntotal"
    )
    project.run({"x": 2}, isolated=isolated)
    assert project.record.metrics == {"total": 4800}


@pytest.mark.slow
def test_what_the_kernel_refuses_has_its_error(run):
    error = run(f"--- step:a\ny = {'1 + ' * 20_000}1").steps[0].error
    assert (error.kind, error.exception, error.cell) == ("exception", "RecursionError", "c0")
