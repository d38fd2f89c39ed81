import ast

from kale_ext import Pipeline
from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.analysis.statement_graph import StatementGraph
from kale_ext.engines.registry import engine_for
from kale_ext.runs.snapshot import snapshot_for
from support.fidelity_cases import CASES


def test_each_statement_of_the_fidelity_cases_is_found_once_where_its_text_stands(tmp_path):
    for case in CASES:
        (folder := tmp_path / case.name).mkdir()
        pipeline = Pipeline.open(case.write(folder))
        snapshot = snapshot_for(pipeline.request({}, engine_for({}), {}), pipeline.document, {})
        statements = [flow.statement for flow in StatementGraph(snapshot).analyse()[0]]
        for each in statements:
            lines = snapshot.cells[each.cell].split("\n")[each.line - 1 : each.end_line]
            lines[-1] = lines[-1][: each.end_column]
            assert "\n".join(lines)[each.column :] == each.source, case.name
        nodes = [node for source in snapshot.cells.values() for node in lower_cell(source).parsed.tree.body]
        texts = sum(isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) for node in nodes)
        assert len(nodes) - texts <= len({(s.cell, s.line, s.column) for s in statements}) == len(statements)


def test_a_magic_that_goes_on_after_a_backslash_shifts_no_line(pipeline_of):
    pipeline = pipeline_of("--- step:a\n\nsaid = !echo \\\n  one \\\n  two\n1 / 0")
    assert pipeline.run().steps[0].error.line == 5
    found = sorted((each.line, each.end_line, each.source[-5:]) for each in pipeline.report().statements)
    assert found == [(2, 4, "  two"), (5, 5, "1 / 0")]
