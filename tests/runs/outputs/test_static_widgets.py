import pytest

from kale_ext.runs.outputs.widgets import WIDGET_VIEW, with_static_widgets

PRINTED = {"output_type": "stream", "name": "stdout", "text": "inside\n"}


def model(name, module="@jupyter-widgets/controls", **state):
    return {"model_name": f"{name}Model", "model_module": module, "state": state}


WIDGETS = {
    "bar": model("HBox", children=["IPY_MODEL_left", "IPY_MODEL_progress"]),
    "left": model("HTML", value="a &amp; b"),
    "progress": model("FloatProgress", value=3, min=0, max=4),
    "choice": model("Dropdown", description="Size:", _options_labels=["<s>", "l"], index=0),
    "password": model("Password", description="Key", value="hunter22"),
    "output": model("Output", outputs=[PRINTED, {"output_type": "unknown"}]),
    "interact": model("VBox", children=["IPY_MODEL_choice", "IPY_MODEL_output", "IPY_MODEL_interact"]),
    "map": model("LeafletMap", "jupyter-leaflet"),
}


def shown(widget):
    data = {WIDGET_VIEW: {"model_id": widget}, "text/plain": "repr"}
    return list(with_static_widgets([{"output_type": "display_data", "data": data, "metadata": {}}], WIDGETS))


@pytest.mark.parametrize(
    ("widget", "data"),
    [
        ("bar", ['a &amp; b <progress value="3.0" max="4.0"></progress>', "a & b [3/4]"]),
        ("choice", ["Size: &lt;s&gt;", "Size: <s>"]),
        ("password", ["Key", "Key"]),
        ("map", ["repr"]),
        ("absent", ["repr"]),
    ],
)
def test_a_widget_shows_its_last_state_or_else_its_text(widget, data):
    assert [list(output["data"].values()) for output in shown(widget)] == [data]


def test_an_output_widget_gives_its_outputs_in_their_place():
    control, printed = shown("interact")
    assert (control["data"]["text/plain"], printed) == ("Size: <s>", PRINTED)
