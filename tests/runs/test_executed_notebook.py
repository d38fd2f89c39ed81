import nbformat

from support.notebooks import cell_texts

NOTEBOOK = """
--- imports
import matplotlib.pyplot as plt
print("once")
from IPython.display import clear_output
--- markdown
# Title
--- step:a
print("first")
display("shown")
print("second")
6 * 7
---
"hidden";
--- skip
print("never")
--- step:b
plt.plot([1, 2]);
---
print("gone")
clear_output(wait=True)
handle = display("old", display_id=True)
handle.update("new")
score = 0.5
--- pipeline-metrics
print(score)
"""


def test_the_executed_notebook_has_each_cells_outputs(run, tmp_path):
    run(NOTEBOOK, output=tmp_path / "out" / "executed.ipynb")
    executed = nbformat.read(tmp_path / "out" / "executed.ipynb", as_version=4)
    nbformat.validate(executed)
    assert cell_texts(executed) == {
        "c0": "once\n",
        "c2": "first\n'shown'second\n42",
        "c3": "",
        "c4": "",
        "c5": "<Figure size 640x480 with 1 Axes>",
        "c6": "'new'",
        "c7": "0.5\n",
    }
    assert executed.cells[5].outputs[0].data["image/png"].startswith("iVBOR")
    assert [cell.get("execution_count") for cell in executed.cells] == [1, None, 2, 3, None, 4, 5, 6]


def test_a_failed_run_keeps_the_outputs_up_to_the_error(run, tmp_path):
    run("--- step:a\nprint('before')\n1 / 0\n---\nprint('after')", output=tmp_path / "executed.ipynb")
    executed = nbformat.read(tmp_path / "executed.ipynb", as_version=4)
    nbformat.validate(executed)
    assert [[output.output_type for output in cell.outputs] for cell in executed.cells] == [
        ["stream", "error"],
        [],
    ]
    assert executed.cells[0].outputs[1].evalue == "division by zero"
