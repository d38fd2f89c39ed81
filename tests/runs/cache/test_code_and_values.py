"""Edits to the notebook: each must rerun what it reaches, and nothing else."""

import json
from datetime import date

import pytest

from kale_ext.model import traces

pytestmark = pytest.mark.slow

NOTEBOOK = """
    --- imports
    import math
    --- functions
    def inner(x):
        return x * factor
    def outer(x):
        return inner(x) + 1
    def unused():
        return 0
    --- pipeline-parameters
    factor = 2
    offset = 0
    --- step:load
    rows = [1, 2, 3]
    spare = 40
    print("loaded")
    --- step:scale
    scaled = [outer(row) for row in rows]
    --- step:total prev:scale
    total = sum(scaled) + offset
    total
    --- pipeline-metrics
    print(total)
"""


def test_unchanged_notebook_gives_its_outputs_and_metrics_from_the_cache(project):
    assert set(project.write(NOTEBOOK).run()) == {"load", "scale", "total"}
    first, executed = project.record, project.executed

    assert project.run() == {}
    assert project.record.metrics == {"total": 15}
    assert project.executed == executed
    assert {step.origin for step in project.record.steps} == {first.id}
    assert not (project.folder / ".kale/runs" / project.record.id / "engine.log").exists()


def test_comments_layout_and_unused_definitions_are_not_in_the_key(project):
    project.write(NOTEBOOK).run()
    project.edit("rows = [1, 2, 3]", "# the data\nrows = [1,2,\n        3]  # three of them")
    project.edit("return x * factor", "return (x * factor)  # scaled")
    project.edit("return 0", "return 1")
    project.edit("import math", "import math\nimport json")
    assert project.run() == {}


def test_cached_outputs_follow_their_cells(project):
    project.write(NOTEBOOK).run()
    project.write("--- imports\nimport math\n" + NOTEBOOK.replace("\n    ", "\n"))
    assert project.run() == {}
    cells = {"".join(cell["source"]): cell for cell in project.executed["cells"]}
    (result,) = cells["total = sum(scaled) + offset\ntotal"]["outputs"]
    assert (result["data"]["text/plain"], result["execution_count"]) == ("15", 7)


def test_code_and_the_functions_behind_it(project):
    project.write(NOTEBOOK).run()
    project.edit("return x * factor", "return x * factor * 10")
    assert project.run() == {
        "scale": "the definition of 'inner' changed",
        "total": "its input 'scaled' changed",
    }
    project.edit("+ offset", "- offset - 1")
    assert project.run() == {"total": "its code changed"}
    assert project.record.metrics == {"total": 122}


def test_only_the_parameters_that_a_step_reads_count(project):
    project.write(NOTEBOOK).run()
    assert project.run({"offset": 5}) == {"total": "the parameter 'offset' changed"}
    assert project.run({"factor": 3})["scale"] == "the parameter 'factor' changed"
    assert project.record.metrics == {"total": 21}
    assert project.run({"offset": 5}) == project.run({"factor": 2}) == {}
    project.edit("offset = 0", "offset = 1")
    assert project.run() == {"total": "the parameter 'offset' changed"}


def test_reading_a_frames_columns_is_no_change_of_the_frame(project):
    project.write(
        """
        --- parameters
        month = 1
        --- step:load
        import pandas as pd
        days = pd.date_range("2025-01-30", periods=4)
        frame = pd.DataFrame({"day": days, "span": days - days[0], "week": days.to_period("W")})
        frame = frame.assign(n=pd.array([1, None, 2, 3]), kind=pd.Categorical(list("abab")))
        --- step:report
        print(frame[frame["day"].dt.month == month].groupby("kind")["n"].sum())
        print(frame.isna(), frame.span.dt.days)
        --- step:total
        print(frame["n"].sum())
        """
    ).run()
    assert list(project.run({"month": 2})) == ["report"]


def test_unchanged_output_stops_the_rerun(project):
    project.write(NOTEBOOK).run()
    project.edit("[1, 2, 3]", "list(range(1, 4))")
    assert project.run() == {"load": "its code changed"}


def test_variable_or_metric_that_was_not_needed_before(project):
    project.write(NOTEBOOK).run()
    project.edit("+ offset", "+ spare")
    assert project.run()["load"] == "'spare' is needed now, and was not saved"
    project.edit("print(total)", "print(total)\nprint(spare)")
    assert project.run() == {"load": "it now has the metric 'spare'"}
    assert project.record.metrics == {"total": 55, "spare": 40}


def test_change_in_place_that_nothing_read_before(project):
    project.write("--- step:a\nx = [1]\n--- step:b\nx.append(2)\n--- step:c\nprint(0)").run()
    project.edit("print(0)", "print(x)")
    assert set(project.run()) == {"b", "c"}
    assert (project.printed, project.record.notices) == ("[1, 2]", [])


def test_change_through_another_name(project):
    project.write("--- step:a\nx = [1]\ny = x\n--- step:b\ny.append(2)\n--- step:c\nprint(x)").run()
    project.edit("append(2)", "append(3)")
    assert set(project.run()) == {"b", "c"}
    assert project.printed == "[1, 3]"


def test_new_step_above_that_shadows_a_builtin_or_sets_process_state(project):
    last = "--- step:c\nimport decimal\nprint(max(1, 2), decimal.Decimal(1) / 3 < 0.333)"
    project.write(last).run()
    project.write(f"--- step:a\nmax = min\n{last}").run()
    assert project.printed == "1 False"
    project.write(
        f"--- step:a\nmax = min\n--- step:b\nimport decimal\ndecimal.getcontext().prec = 2\n{last}"
    ).run()
    assert project.printed == "1 True"
    project.write(last).run()
    assert project.printed == "2 False"


def test_step_that_sees_all_variables(project):
    project.write("--- step:a\nv_1 = 1\n--- step:b\nprint([n for n in globals() if n[:2] == 'v_'])").run()
    project.edit("v_1 = 1", "v_1 = 1\nv_2 = 2")
    project.run()
    assert project.printed == "['v_1', 'v_2']"


def test_seed_and_draws_above(project):
    text = "--- imports\nimport random\nrandom.seed(1)\n"
    text += "--- step:a\nrandom.random();\n--- step:b\nprint(random.random())"
    project.write(text).run()
    seen = {project.printed}
    for old, new in (("seed(1)", "seed(2)"), ("random.random();", "random.random(), random.random();")):
        project.edit(old, new)
        assert "b" in project.run()
        seen.add(project.printed)
    assert len(seen) == 3


def test_setting_in_a_shared_cell(project):
    project.write("--- imports\n%precision 2\n--- step:a\n1 / 3").run()
    project.edit("precision 2", "precision 3")
    project.run()
    assert project.printed.endswith("0.333")


def test_import_that_breaks_or_is_removed(project):
    project.write(
        "--- imports\nimport xml, xml.dom.minidom\n--- step:a\nprint(xml.dom.minidom.__name__)"
    ).run()
    project.edit("xml, xml.dom.minidom", "xml, xml.dom.minidom, xml.absent")
    project.run(status="failed")
    project.edit("xml, xml.dom.minidom, xml.absent", "xml")
    assert project.run(status="failed") == {"a": "the import of xml.dom.minidom was removed above it"}


def test_comments_count_where_the_notebook_reads_its_source(project):
    project.write(
        "--- step:a\ndef f():\n    return 1  # one\n--- step:b\nimport inspect\nprint(inspect.getsource(f))"
    )
    project.run()
    project.edit("# one", "# uno")
    project.run()
    assert project.printed.endswith("# uno")


@pytest.mark.parametrize("more", ["", "\n!sort /dev/null"])
def test_step_that_reads_the_date_is_kept_for_that_day(project, monkeypatch, more):
    project.write(f"--- step:a\nimport datetime\nday = datetime.date.today(){more}\n--- step:b\nx = 1").run()
    monkeypatch.setattr(traces, "date", type("Later", (), {"today": lambda: date(2999, 1, 1)}))
    assert project.run() == {"a": "it reads the date, and that changed"}


def test_own_module_that_reads_the_date(project, monkeypatch):
    project.write(
        "--- file:clock.py\nimport datetime as d\nday = d.date.today\n--- step:a\nimport clock\nclock.day()"
    ).run()
    monkeypatch.setattr(traces, "date", type("Later", (), {"today": lambda: date(2999, 1, 1)}))
    assert project.run() == {"a": "it reads the date, and that changed"}


def test_group_is_cached_whole_or_not_at_all(project):
    project.write("""
        --- step:a group:g
        start = 7
        --- step:beside
        more = 0
        --- step:b group:g
        print(1 + more)
    """).run()
    first = int(project.printed)
    assert project.run() == {}
    project.edit("more = 0", "more = 1")
    assert project.run()["a"] == "it shares a process with step 'b', which may have to run"
    assert (int(project.printed), project.record.notices) == (first + 1, [])


def test_value_that_cannot_be_saved_is_made_again_for_its_reader(project):
    project.write("--- step:a\nnumbers = (n for n in range(5))\n--- step:b\nprint(next(numbers))").run()
    assert project.run() == {}
    project.edit("next(numbers)", "sum(numbers)")
    assert set(project.run()) == {"a", "b"}
    assert project.printed == "10"


def test_switches(project):
    project.write("--- step:a cache:disabled\nx = 1\n--- step:b\nprint(x)").run()
    assert project.run() == {"a": "caching is disabled for it"}
    assert project.run(cache=False)["b"] == "the cache is off for this run"
    project.write("--- step:a cache:enabled\nx = 1\n--- step:b\nprint(x)", enable_caching=False)
    assert project.run() == {"b": "caching is disabled for it"}


def test_unreadable_entries_are_misses(project):
    project.write(NOTEBOOK).run()
    entries = sorted(project.folder.glob(".kale/cache/*/*/*/entry.json"))
    texts = ("", "[]", json.dumps({"format": 1}), json.dumps({"format": 99}))
    for path, text in zip(entries, texts, strict=True):
        path.write_text(text)
    assert len(project.run()) == 3
    assert project.run() == {}


def test_step_that_must_run_again_takes_its_group_along(project):
    project.write("""
        --- step:a group:g cache:enabled
        import ctypes
        ctypes.CDLL(None).srand(7);
        --- step:b group:g cache:enabled
        import ctypes
        drawn = [ctypes.CDLL(None).rand() for _ in range(99)]
        --- step:c
        print(drawn[0])
    """).run()
    first = project.printed
    for blob in (project.folder / ".kale/blobs").iterdir():
        blob.write_bytes(blob.read_bytes()[::-1])
    project.edit("drawn[0]", "drawn[0] + 0")
    assert (set(project.run()), project.printed) == ({"a", "b", "c"}, first)


def test_a_cached_function_has_the_lines_that_its_cell_has_now(project):
    project.write("""
        --- step:define
        import math
        class Model:
            def scorer(self):
                return lambda x: math.sqrt(x)
        model = Model()
        --- step:use
        model.scorer()(1)
    """).run()
    project.edit("class Model:", "# One\nclass Model:")
    project.edit("        return lambda", "        # Two\n        return  lambda")
    project.edit("(1)", "(-1)")

    assert list(project.run(status="failed")) == ["use"]
    error = project.record.steps[1].error
    assert (error.cell, error.line) == ("c0", 6)
    assert "return  lambda x: math.sqrt(x)" in error.traceback
