"""After an edit, analysis goes back to just above it. The plan must be the one that a new start gives."""

import gc
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from kale_ext import Pipeline
from kale_ext.analysis.dataflow.functions import CallInterpreter
from kale_ext.analysis.incremental import IncrementalAnalyzer
from kale_ext.analysis.planner import plan_of, summarize_plan
from kale_ext.analysis.walker import Walker
from kale_ext.model.plan import LearnedDependency
from support.fidelity_cases import CASES
from support.notebooks import notebook_json


def document_of(text):
    return Pipeline.open("/absent/notebook.ipynb", content=notebook_json(text)).document


def row_of_steps(count):
    return "--- step:s0\nx0 = []\n" + "".join(f"--- step:s{n}\nx{n} = [x{n - 1}]\n" for n in range(1, count))


def edits_of(document, chance):
    """Edited documents. Each comes after the whole one, so that a cell's changes have to be undone."""
    cells = document.cells
    for index, cell in enumerate(cells):
        above, below = cells[:index], cells[index + 1 :]
        for edited in (
            (*above, *below),
            (*above, replace(cell, source=chance.choice(cells).source), *below),
            (*above, replace(cell, source="pass"), *below),
            (*above, replace(cell, source="print(globals())")),
            above,
        ):
            yield document
            yield replace(document, cells=edited)


@pytest.mark.slow
@pytest.mark.parametrize("share", range(4))
def test_a_resumed_walk_gives_the_plan_of_a_new_one(share):
    walker, chance = Walker(resumable=True), random.Random(share)
    for case in CASES[share::4]:
        for document in edits_of(document_of(case.cells), chance):
            assert plan_of(document, walker=walker) == plan_of(document), case.name


def test_learned_dependencies_and_settings_do_not_outlive_their_analysis():
    text = "--- step:a\nimport mine, random\nrandom.seed(1)\n--- step:b\nrandom.random()\n"
    document = document_of(text + "--- step:c\nrandom.random()\n--- step:d\n1")
    walker = Walker(resumable=True)
    _, b, c, _ = plan_of(document).parts
    dependency = LearnedDependency("name", "b", "c", "x", "it was needed", (b.code, c.code))
    assert plan_of(document, [dependency], walker).learned_dependencies == (dependency,)
    assert plan_of(document, [], walker) == plan_of(document)
    for changed in (replace(document, ordered_random=False), replace(document, own_modules={"mine"})):
        assert plan_of(changed, [], walker) == plan_of(changed) != plan_of(document, [], walker)


@pytest.fixture
def interpreted(monkeypatch):
    cells, run_statement = [], CallInterpreter.run_statement
    monkeypatch.setattr(
        CallInterpreter,
        "run_statement",
        lambda self, op, cell, *rest: cells.append(cell) or run_statement(self, op, cell, *rest),
    )
    return cells


def test_cells_above_an_edit_are_not_interpreted_again(interpreted):
    analyzer = IncrementalAnalyzer()
    analyzer.summary("a", document_of(row_of_steps(10)))
    interpreted.clear()
    summary = analyzer.summary("a", document_of(row_of_steps(10).replace("[x7]", "[x2]")))
    assert interpreted == ["c8", "c9"]
    assert summary.steps[8].ins == ("x2",)


def test_only_the_latest_notebooks_are_kept(interpreted):
    analyzer, document = IncrementalAnalyzer(max_notebooks=2), document_of(row_of_steps(5))
    for notebook in "abc":
        analyzer.summary(notebook, document)
    for notebook, is_kept in (("b", True), ("a", False)):
        interpreted.clear()
        analyzer.summary(notebook, document)
        assert ("c0" not in interpreted) == is_kept


def test_threads_may_outline_one_notebook_at_once():
    analyzer = IncrementalAnalyzer()
    documents = [document_of(row_of_steps(150).replace(f"[x{n}]", "[x0]")) for n in range(5, 150, 6)]
    with ThreadPoolExecutor(3) as threads:
        outlines = list(threads.map(lambda document: analyzer.summary("a", document), documents))
    assert outlines == [summarize_plan(document) for document in documents]
    assert gc.isenabled()
