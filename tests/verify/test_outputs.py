"""Which outputs count as the same."""

import uuid

import pytest

from kale_ext.verify.outputs import output_lines


def shown(mime_type, content, widgets=None):
    data = {"text/plain": "<Thing>", mime_type: content}
    return output_lines([{"output_type": "display_data", "data": data}], widgets or {})


@pytest.mark.parametrize(
    ("mime_type", "template"),
    [
        ("text/html", '<div id="{uuid}">{value}</div><script>draw("{uuid}")</script>'),
        ("text/html", '<style>#T_{hex:.5} {{}}</style><table id="T_{hex:.5}">{value} at 0x{hex:.12}</table>'),
        ("image/svg+xml", '<dc:date>{hex:.6}</dc:date><path id="p1{hex:.9}" d="{value}"/>url(#p1{hex:.9})'),
        ("text/markdown", "**{value}**"),
        ("text/latex", "${value}$"),
    ],
)
def test_generated_ids_do_not_count_but_values_do(mime_type, template):
    def lines(value):
        return shown(mime_type, template.format(uuid=uuid.uuid4(), hex=uuid.uuid4().hex, value=value))

    assert lines(1) == lines(1) != lines(2)


def test_json_is_compared_without_its_ids():
    def lines(value):
        return shown("application/vnd.plotly.v1+json", {"uid": str(uuid.uuid4()), "y": [value]})

    assert lines(1) == lines(1) != lines(2)


def test_a_widget_is_compared_by_its_state_and_that_of_its_children():
    def lines(value):
        box, slider = uuid.uuid4().hex, uuid.uuid4().hex
        widgets = {box: {"children": [f"IPY_MODEL_{slider}"]}, slider: {"value": value}}
        return shown("application/vnd.jupyter.widget-view+json", {"model_id": box}, widgets)

    assert lines(1) == lines(1) != lines(2)


def test_an_error_is_compared_without_its_traceback():
    error = {"output_type": "error", "ename": "KeyError", "evalue": "'a'", "traceback": ["In[1]"]}
    assert output_lines([error], {}) == ["KeyError: 'a'"]
