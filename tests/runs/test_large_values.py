"""Values that cost more to save than to make stay on the main line, and are made again when needed."""

import subprocess
import sys

import pytest

from kale_ext import UsageError
from kale_ext.runs.load_into_kernel import loading_code

pytestmark = pytest.mark.slow

ROWS = """
--- step:parse
rows = [{"n": 1}] + [0] * 3_000_000
--- step:clean
rows[0]["n"] += 1
--- step:count
total = len(rows) + rows[0]["n"]
--- step:show
print(total)
"""
NEEDED = "step 'count' needs 'rows', which was too large to save"


def stored_bytes(project):
    return sum(file.stat().st_size for file in (project.folder / ".kale").glob("blobs/*"))


def test_a_large_value_is_made_again_only_for_a_step_that_needs_it(project):
    project.write(ROWS).run()
    assert stored_bytes(project) < 10_000

    project.edit("print(total)", "print(total + 1)")
    assert project.run().keys() == {"show"}
    assert project.printed == "3000004"

    project.edit("len(rows) +", "0 + len(rows) +")
    predicted = {step.name: step.reason for step in project.pipeline.preview().steps if step.status == "runs"}
    assert predicted == project.run() == {"parse": NEEDED, "clean": NEEDED, "count": "its code changed"}
    assert (project.printed, project.record.notices) == ("3000004", [])
    assert project.run() == {}


def test_a_value_that_is_made_again_keeps_the_steps_below_cached(project):
    project.write(ROWS.replace("--- step:count", "--- step:note cache:disabled\npass\n--- step:count")).run()
    assert project.run().keys() == {"parse", "clean", "note"}


def test_a_maker_that_is_never_cached_gives_a_new_version(project):
    project.write(ROWS.replace("step:parse", "step:parse cache:disabled")).run()
    assert project.run().keys() == {"parse", "clean", "count"}


def test_the_value_is_made_before_a_step_overwrites_its_input(project):
    project.write("""
--- file:n.txt
1
--- step:parse
rows = [int(open("n.txt").read())] * 3_000_000
--- step:touch
pass
--- step:show
print(rows[0])
""").run()
    project.edit("pass", "_ = open('n.txt', 'w').write('2')")
    project.edit("rows[0]", "rows[1]")
    project.run()
    assert (project.printed, project.record.notices) == ("1", [])


def test_a_small_value_inside_a_large_one_stays_the_same_object(project):
    project.write("""
--- step:options
options = {"rate": 1}
--- step:parse
rows = [{"n": 1}, options] + [0] * 3_000_000
--- step:pick
first = rows[0]
--- step:change
first["n"] = 2
options["rate"] = 5
--- step:back
seen = repr(rows[:2])
rows[0]["n"] += 10
--- step:show
print(seen, first)
""").run()
    assert project.printed == "[{'n': 2}, {'rate': 5}] {'n': 12}"
    project.edit('["n"] = 2', '["n"] = 3')
    project.run()
    assert project.printed == "[{'n': 3}, {'rate': 5}] {'n': 13}"
    project.edit("print(seen, first)", "print(first)")
    assert (project.run().keys(), project.printed) == ({"show"}, "{'n': 13}")


def test_a_saved_value_may_grow_large_under_another_name(project):
    project.write("""
--- step:start
inner = []
box = {"rows": inner, "marks": [1]}
marks = box["marks"]
--- step:fill
box["more"] = [0] * 9_000_000
--- step:mark
marks.append(2)
--- step:show
print(box["marks"], box["rows"] is inner, len(box["more"]))
""").run()
    assert (project.printed, stored_bytes(project) < 10_000) == ("[1, 2] True 9000000", True)
    project.edit("append(2)", "append(3)")
    project.run()
    assert (project.printed, project.record.notices) == ("[1, 3] True 9000000", [])


def test_a_function_inside_a_large_value_sees_a_later_global(project):
    project.write("""
--- step:parse
rate = 1
rows = [lambda: rate] + [0] * 3_000_000
--- step:tune
rate = 2
--- step:show
print(rows[0]())
""").run()
    project.edit("rate = 2", "rate = 3")
    project.run()
    assert project.printed == "3"


def test_a_large_value_is_freed_when_its_name_is_bound_anew(project):
    project.write("""
--- step:parse
import weakref
class Rows(list): pass
rows = Rows([0] * 3_000_000)
--- step:replace
gone = []
watch = weakref.finalize(rows, gone.append, 1)
rows = rows + [1]
print(gone)
--- step:show
print(len(rows))
""").run()
    assert project.printed.split() == ["[1]", "3000001"]


@pytest.mark.parametrize(
    ("tag", "options"), [("", {"isolated": True}), ("", {"keep": ["rows"]}), ("retry:1", {})]
)
def test_it_is_saved_for_whoever_must_load_it(project, tag, options):
    project.write(ROWS).run()
    project.write(ROWS.replace("step:count", f"step:count {tag}").replace("len(rows) +", "0 + len(rows) +"))
    project.run(**options)
    assert (project.printed, project.record.notices) == ("3000003", [])
    assert stored_bytes(project) > 6_000_000


def test_a_lost_value_is_made_again_from_a_large_one(project):
    project.write(ROWS.replace("total = ", "total = 'x' * 999, ").replace("(total)", "(total[1])")).run()
    project.edit("total[1]", "total[1] + 1")
    for blob in (project.folder / ".kale").glob("blobs/*"):
        blob.write_bytes(b"?" * blob.stat().st_size)
    project.run()
    assert project.printed == "3000004"


def test_load_makes_a_large_value_again_as_it_was_in_that_run(project):
    text = ROWS.replace("--- step:parse", "--- pipeline-parameters\nstep = 1\n--- step:parse")
    project.write(text.replace("+= 1", "+= step")).run({"step": 5})
    project.edit("3_000_000", "7")
    pipeline = project.pipeline

    assert [(each.name, each.type) for each in pipeline.variables()] == [("rows", "list"), ("total", "int")]
    assert pipeline.load("rows", step="parse")[0] == {"n": 1}
    code = loading_code(project.path, project.record.id, "count", before=False)
    shown = subprocess.run(
        [sys.executable, "-c", f"{code}\nprint(rows[0], len(rows), total)"], capture_output=True, text=True
    )
    assert shown.stdout.endswith("{'n': 6} 3000001 3000007\n"), shown.stderr
    assert stored_bytes(project) < 10_000


def test_load_refuses_a_large_value_that_might_come_out_differently(project, monkeypatch):
    monkeypatch.setenv("FILLER", "a")
    project.write("""
--- file:n.txt
1
--- imports
import os
--- step:parse
rows = [open("n.txt").read(), os.environ["FILLER"]] + [0] * 9_000_000
--- step:write
_ = open("out.txt", "a").write(rows[0])
""").run()
    with pytest.raises(UsageError, match=r"step 'write' changed files .* --keep rows"):
        project.pipeline.load("rows")
    assert project.pipeline.variables() == []
    monkeypatch.setenv("FILLER", "b")
    with pytest.raises(UsageError, match="the environment variable FILLER has changed"):
        project.pipeline.load("rows", step="parse")
    (project.folder / "n.txt").write_text("2")
    with pytest.raises(UsageError, match=r"n\.txt, which step 'parse' read, has changed"):
        project.pipeline.load("rows", step="parse")
    assert (project.folder / "out.txt").read_text() == "1\n"


def test_a_value_that_cannot_be_made_again_is_saved_at_a_higher_cost(project):
    project.write("""
--- step:fetch
rows = [0] * 1_000_000
_ = open("log.txt", "a").write("fetched")
--- step:show
print(len(rows))
""").run()
    assert len(project.pipeline.load("rows", step="fetch")) == 1_000_000
