"""The executed notebook has the outputs and the widgets that nbclient gives it."""

import json
import re

import nbformat
import pytest

from support.kernels import printed_as_in_a_kernel, run_all
from support.notebooks import cell_texts
from support.programs import require_package

pytestmark = pytest.mark.slow

WIDGET_STATE = "application/vnd.jupyter.widget-state+json"


def widgets_of(notebook):
    """The widgets in a fixed order, without their random ids."""
    widgets = notebook["metadata"]["widgets"][WIDGET_STATE]["state"].values()
    return sorted(re.sub(r"[0-9a-f]{32}", "", json.dumps(widget, sort_keys=True)) for widget in widgets)


def kinds_of(notebook):
    return [[(o["output_type"], sorted(o.get("data", ()))) for o in c["outputs"]] for c in notebook["cells"]]


def test_widgets_have_their_last_state(project):
    require_package("ipywidgets")
    project.write("""
        --- step:a
        import ipywidgets
        from IPython.display import clear_output
        slider, box = ipywidgets.IntSlider(3), ipywidgets.Output()
        display(slider, box, ipywidgets.Image(value=b"bytes"))
        print("before")
        with box:
            print("gone")
            clear_output(wait=True)
            print("inside")
            display(1)
        print("after")
        --- step:b
        slider.value = 7
        """)
    project.run()
    expected = run_all(project.path)
    nbformat.validate(project.executed)
    assert widgets_of(project.executed) == widgets_of(expected)
    assert cell_texts(project.executed)["c0"].endswith("before\nafter\n")


def test_an_output_widget_knows_what_it_has_captured(project):
    require_package("ipywidgets")
    project.write("""
        --- step:a
        import ipywidgets
        box = ipywidgets.Output()
        with box:
            print("inside")
        ---
        print([output["text"] for output in box.outputs])
        """)
    assert printed_as_in_a_kernel(project) == r"['inside\n']"


def test_a_progress_bar_ends_full(project):
    require_package("ipywidgets")
    require_package("tqdm")
    project.write("--- step:a\nfrom tqdm.auto import tqdm\nfor _n in tqdm(range(5)):\n    pass").run()
    widgets = project.executed["metadata"]["widgets"][WIDGET_STATE]["state"].values()
    (bar,) = (widget["state"] for widget in widgets if widget["model_name"] == "FloatProgressModel")
    assert (bar["value"], bar["bar_style"]) == (5, "success")
    assert kinds_of(project.executed) == kinds_of(run_all(project.path))


def test_a_display_is_updated_from_a_later_step_also_if_its_own_is_cached(project):
    project.write("""
        --- step:a
        handle = display("old", display_id=True)
        display("first", display_id="named");
        --- step:b
        handle.update("new")
        display("second", display_id="named");
        """)
    assert printed_as_in_a_kernel(project) == "'new''second''second'"
    project.edit('"new"', '"newer"')
    assert list(project.run()) == ["b"]
    assert project.printed == "'newer''second''second'"
    assert (project.run(), project.printed) == ({}, "'newer''second''second'")


@pytest.mark.parametrize(
    ("package", "imports", "code"),
    [
        ("plotly", "import plotly.graph_objects as go", "go.Figure(go.Bar(y=[1, 2])).show()"),
        ("plotly", "import plotly.graph_objects as go", "go.Figure(go.Bar(y=[1, 2]))"),
        (
            "bokeh",
            "from bokeh.plotting import figure, output_notebook, show\noutput_notebook()",
            "plot = figure()\nplot.line([1, 2], [3, 4])\nshow(plot)",
        ),
    ],
)
def test_figures_have_the_kinds_and_the_size_that_a_kernel_gives(project, package, imports, code):
    require_package(package)
    project.write(f"--- step:a\n{imports}\n---\n{code}\n---\n{code}").run()
    expected = run_all(project.path)
    assert kinds_of(project.executed) == kinds_of(expected)
    notebooks = [nbformat.reads(json.dumps(each), as_version=4) for each in (project.executed, expected)]
    sizes = [[len(json.dumps(cell.outputs)) for cell in each.cells] for each in notebooks]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.02)


def test_a_cell_that_may_raise_shows_its_error_and_the_run_goes_on(project):
    project.write("--- step:a\nx = 1\n--- raises-exception\nx = 2\n{}['key']\n--- step:b\nprint(x)")
    assert printed_as_in_a_kernel(project) == "2"
    (error,) = project.executed["cells"][1]["outputs"]
    assert (error["output_type"], error["ename"], error["evalue"]) == ("error", "KeyError", "'key'")
    assert '  File "<cell c1>", line 2, in <module>' in error["traceback"]
