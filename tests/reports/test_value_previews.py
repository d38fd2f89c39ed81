"""Which value a run shows for a variable on an edge."""

import pytest

from kale_ext.reports.run_reader import read_past_run
from kale_ext.reports.value_previews import value_preview
from kale_ext.store.project import ProjectStore

pytestmark = pytest.mark.slow

NOTEBOOK = """
--- step:make
rows = [1]
table = {"rows": rows}
results = {"first": FIRST}
numbers = (n for n in range(3))
typed = "not for the store".upper()
--- step:look
size = len(rows) + next(numbers)
--- step:grow
rows.append(2)
--- step:store
results["second"] = 2
--- step:use
print(table, results, rows, size)
--- step:fail
late = size / 0
--- step:never
print(late, rows)
"""


def previews_of(pipeline, **options):
    past = read_past_run(ProjectStore(pipeline.path), pipeline.run(**options))

    def preview(name, source, target=None):
        found = value_preview(past, name, source, target)
        return [cell for row in found.excerpt.rows for cell in row] if found.excerpt else found.note

    return preview, past


@pytest.mark.parametrize("engine", ["local", "dask"])
def test_each_edge_has_the_value_as_it_was_there(pipeline_of, tmp_path, engine):
    preview, past = previews_of(pipeline_of(NOTEBOOK.replace("FIRST", "1")), engine=engine)
    assert (
        preview("rows", "make", "look") == preview("rows", "make", "grow") == preview("rows", "make") == ["1"]
    )
    assert preview("rows", "grow", "use") == preview("rows", "grow", "never") == ["1", "2"]
    assert preview("table", "make", "use") == ["[1, 2]"]
    assert "changed after step 'make'" in value_preview(past, "table", "make", "use").note
    assert not value_preview(past, "rows", "grow", "use").note
    assert preview("results", "store", "use") == ["1", "2"]
    assert "cannot be saved" in preview("numbers", "make", "look")
    assert preview("late", "fail", "never") == "Step 'fail' has no result in this run."
    assert not any("NOT FOR" in file.read_text() for file in tmp_path.glob(".kale/runs/*/*/profile.jsonl"))


def test_a_cached_step_shows_the_values_of_this_run(pipeline_of):
    text = NOTEBOOK.replace("(n for n in range(3))", "[0]").replace("next(numbers)", "0")
    pipeline_of(text.replace("FIRST", "1")).run()
    preview, past = previews_of(pipeline_of(text.replace("FIRST", "5")))
    assert [step.status for step in past.record.steps[1:4]] == ["cached"] * 3
    assert preview("rows", "grow", "use") == ["1", "2"]
    assert preview("results", "store", "use") == preview("results", "store") == ["5", "2"]


def test_a_value_that_is_too_large_to_save(pipeline_of):
    text = "--- step:a\nimport numpy\nbig = numpy.zeros(200_000_000)\n--- step:b\nprint(big[0])"
    preview, past = previews_of(pipeline_of(text))
    assert past.parts["a"].manifest.leaves_large_values
    assert preview("big", "a", "b") == ["0.0"] * 5
