"""The run options, as Python's users meet them."""

import pydoc
from inspect import signature

import pytest

from kale_ext import Pipeline
from kale_ext.runs.options import option_fields

DOCUMENTED = {
    "engine",
    "output",
    "cache",
    "kernel",
    "workers",
    "until",
    "keep",
    "scheduler",
    "store",
    "sample",
}
DOCUMENTED |= {"resources", "default_resources", "resource_scopes"}


def test_help_shows_each_option_with_its_default_and_its_description():
    shown, parameters = pydoc.render_doc(Pipeline.run), signature(Pipeline.run).parameters
    assert parameters.keys() == {"self", "parameters", "on_event", *DOCUMENTED}
    assert (parameters["engine"].default, parameters["cache"].default) == ("local", True)
    for field in option_fields():
        assert f"{field.name}: {field.option.help}" in shown


@pytest.mark.parametrize(
    ("method", "option"),
    [
        ("run", "worker"),
        ("prepare", "on_event"),
        ("preview", "output"),
        ("sweep", "until"),
        ("verify", "cache"),
    ],
)
def test_an_option_that_a_method_does_not_take_is_refused(pipeline_of, method, option):
    with pytest.raises(TypeError, match=option):
        getattr(pipeline_of("--- step:a\nx = 1"), method)(**{option: None})
