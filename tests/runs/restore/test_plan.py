"""Which cells a restore runs, and what it says beforehand."""

import pytest

from kale_ext import InvalidNotebookError, UsageError

NOTEBOOK = """
    --- markdown
    # Title
    --- imports
    import os
    --- skip
    print("left out")
    ---
    %load_ext kale_ext
    %kale restore
    --- step:make
    with open("made.txt", "w") as file:
        file.write("x")
    ---
    with open("log.txt", "a") as file:
        file.write("x")
    --- step:pure
    total = 1 + 1
    --- markdown
    The end
"""


def cells(restore):
    return [cell.id for cell in restore.cells]


def test_the_cells_are_those_of_run_all_down_to_any_cell(project):
    pipeline = project.write(NOTEBOOK).pipeline

    assert (
        cells(pipeline.plan_restore()) == cells(pipeline.plan_restore(cell="c7")) == ["c1", "c4", "c5", "c6"]
    )
    assert cells(pipeline.plan_restore(cell="c4")) == ["c1", "c4"]
    assert cells(pipeline.plan_restore(cell="c2")) == ["c1"]
    for cell, message in {"c0": "nothing to restore", "other": "no cell with the id"}.items():
        with pytest.raises(UsageError, match=message):
            pipeline.plan_restore(cell=cell)
    assert not (project.folder / ".kale").exists()


def test_only_errors_at_or_above_the_cell_are_in_the_way(project):
    pipeline = project.write("--- step:a\nx = 1\n--- parameters\nk = 1\n--- step:b\ny = (").pipeline

    assert cells(pipeline.plan_restore({"k": 2}, cell="c0")) == ["c0"]
    with pytest.raises(InvalidNotebookError):
        pipeline.plan_restore(cell="c2")


def test_without_a_run_the_effects_come_from_analysis_and_are_called_uncertain(project):
    restore = project.write(NOTEBOOK).pipeline.plan_restore(cell="c4")

    (effects,) = restore.effects
    assert (effects.title, effects.seen, effects.is_cut) == ("step 'make'", [], True)
    assert (
        effects.unknown
        == "changes 'made.txt', going by its code, and may do more: no run of this code has finished"
    )
    assert not restore.has_results


@pytest.mark.slow
def test_after_a_run_the_effects_come_from_its_traces_until_the_code_or_its_inputs_change(project):
    project.write("""
        --- parameters
        name = "made.txt"
        --- step:make
        with open(name, "w") as file:
            file.write("x")
        with open("log.txt", "a") as file:
            file.write("x")
        !true
        --- step:pure
        total = 1 + 1
    """).run()

    (same,) = project.pipeline.plan_restore().effects
    (other_input,) = project.pipeline.plan_restore({"name": "other.txt"}).effects
    project.edit("log.txt", "diary.txt")
    (other_code,) = project.pipeline.plan_restore().effects

    assert (same.seen[:2], same.unknown) == (["writes made.txt", "appends to or changes log.txt"], "")
    assert other_input.seen == same.seen
    assert "its inputs may have changed" in other_input.unknown
    assert other_code.seen == []
    assert "no run of this code" in other_code.unknown
