"""What a variable or metric came from, and what depends on it."""

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.cli.main import main
from support.notebooks import write_notebook

TEXT = """
--- imports
import numpy as np
from os import (
    sep,
    path,
)
import json, re
--- parameters
scale = 2
unused = 0
--- functions
def scaled(values):
    return values * scale
--- step:load
raw = np.loadtxt("in.txt")
notes = open("notes.txt").read()
seen = []
alias = seen
--- step:prepare
data = scaled(raw)
alias.append(len(notes))
np.save("data.npy", data)
--- step:score
total = float(np.load("data.npy").sum())
data = np.zeros(7)
count = len(seen)
--- pipeline-metrics
print(total)
--- file:in.txt
1 2 3
4 5 6
--- file:notes.txt
hello
"""


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    pipeline = Pipeline.open(write_notebook(tmp_path_factory.mktemp("lineage"), TEXT))
    assert pipeline.run({"scale": 3}).metrics == {"total": 63}
    return pipeline


def first_lines(found, related):
    """The first line of each related statement."""
    return [each.source.partition("\n")[0] for each in found.statements if each.id in related.statements]


def test_a_metric_leads_through_a_file_and_a_function_to_its_parameter(pipeline):
    found = pipeline.lineage("total")
    came_from = found.lineage.sources
    assert first_lines(found, came_from) == [
        "import numpy as np",
        "scale = 2",
        "def scaled(values):",
        'raw = np.loadtxt("in.txt")',
        "data = scaled(raw)",
        'np.save("data.npy", data)',
        'total = float(np.load("data.npy").sum())',
    ]
    assert (found.lineage.kind, found.lineage.step, found.lineage.type) == ("metric", "score", "float")
    assert (came_from.steps, came_from.parameters) == (["load", "prepare", "score"], {"scale": 3})
    assert came_from.files == ["data.npy", "in.txt"]


def test_a_change_through_another_name_counts(pipeline):
    found = pipeline.lineage("count")
    assert "alias.append(len(notes))" in first_lines(found, found.lineage.sources)
    assert (found.lineage.sources.files, found.lineage.sources.parameters) == (["notes.txt"], {})


def test_a_variable_has_its_type_shape_size_and_dependents(pipeline):
    raw = pipeline.lineage("raw").lineage
    assert (raw.type, raw.shape) == ("ndarray", [2, 3])
    assert 48 < raw.size < 1000
    assert (raw.dependents.metrics, raw.dependents.files) == (["total"], ["data.npy"])
    assert raw.dependents.variables == ["total"]
    assert pipeline.lineage("unused").lineage.dependents.statements == []


def test_a_name_that_is_bound_again_has_a_lineage_at_each_step(pipeline):
    last = pipeline.lineage("data").lineage
    earlier = pipeline.lineage("data", step="prepare").lineage
    assert (last.shape, last.size, last.sources.files, last.dependents.metrics) == ([7], None, [], [])
    assert (earlier.shape, earlier.sources.files, earlier.dependents.metrics) == (
        [2, 3],
        ["in.txt"],
        ["total"],
    )


def test_the_report_has_the_metrics_and_every_variable(pipeline):
    names = [each.name for each in pipeline.report().lineage]
    assert names[0] == "total"
    assert set(names[1:]) == {"scale", "unused", "scaled", "raw", "notes", "seen", "alias", "data", "count"}


def test_the_command_shows_it_and_knows_near_names(pipeline, capsys):
    assert main(["lineage", str(pipeline.path), "raw"]) == 0
    assert "raw: ndarray of shape 2 x 3" in capsys.readouterr().out
    with pytest.raises(UsageError, match=r"no variable or metric 'totl'.*'total'"):
        pipeline.lineage("totl")
    with pytest.raises(UsageError, match="no step 'nope'"):
        pipeline.lineage("raw", step="nope")


def test_a_file_leads_to_what_was_written_through_its_handle_or_among_many_reads(pipeline_of):
    pipeline = pipeline_of("""
--- step:write
from pathlib import Path
rows = [1, 2]
out = open("out.txt", "w")
out.write(str(rows))
out.close()
del rows
for n in range(120): Path(f"{n}.in").write_text("1")
Path("all.txt").write_text("".join(Path(f"{n}.in").read_text() for n in range(120)))
--- step:read
text = open("out.txt").read()
joined = open("all.txt").read()
""")
    assert pipeline.run().status == "succeeded"
    found = pipeline.lineage("text")
    assert "rows = [1, 2]" in first_lines(found, found.lineage.sources)
    assert "rows" in found.lineage.sources.variables
    assert "0.in" in pipeline.lineage("joined").lineage.sources.files
    with pytest.raises(UsageError, match="been deleted"):
        pipeline.lineage("rows")


def test_a_failed_run_has_the_lineage_of_what_ran(pipeline_of):
    pipeline = pipeline_of("""
--- step:first
kept = list("a")
changed = list("abc")
--- step:fails
changed = str(changed)
1 / 0
kept = list("bb")
--- step:apart
other = int("5")
""")
    assert pipeline.run().status == "failed"
    kept = pipeline.lineage("kept").lineage
    changed = pipeline.lineage("changed").lineage
    assert (kept.step, kept.shape) == ("first", [1])
    assert (changed.step, changed.size) == ("fails", None)
    assert changed.type != "list"
