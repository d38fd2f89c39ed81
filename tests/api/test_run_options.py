"""The run options, as Python's users meet them."""

import pydoc
from inspect import signature

import pytest

from kale_ext import Pipeline, UsageError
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
    "cluster",
    "client",
    "store",
    "sample",
    "force",
    "isolated",
}
DOCUMENTED |= {"resources", "default_resources", "resource_scopes"}


def test_help_shows_each_option_with_its_default_and_its_description():
    shown, parameters = pydoc.render_doc(Pipeline.run), signature(Pipeline.run).parameters
    assert parameters.keys() == {"self", "parameters", "on_event", *DOCUMENTED}
    assert (parameters["engine"].default, parameters["cache"].default) == ("local", True)
    assert "local (the default), dask" in shown
    for field in option_fields():
        assert f"{field.name}: {field.option.help.removesuffix('.')}" in shown


@pytest.mark.parametrize(
    ("method", "options", "error"),
    [
        ("run", {"worker": 1}, TypeError),
        ("prepare", {"on_event": print}, TypeError),
        ("preview", {"output": "out.ipynb"}, UsageError),
        ("sweep", {"until": "a"}, UsageError),
        ("verify", {"cache": False}, UsageError),
    ],
)
def test_an_option_that_a_method_does_not_take_is_refused(pipeline_of, method, options, error):
    with pytest.raises(error, match=f"'{next(iter(options))}'"):
        getattr(pipeline_of("--- step:a\nx = 1"), method)(**options)


def test_an_option_with_its_default_value_is_never_refused(pipeline_of):
    assert pipeline_of("--- step:a\nx = 1").preview(parameters={}, output=None).steps[0].status == "runs"


@pytest.mark.parametrize("keep", ["extra", {"extra"}, iter(["extra"])], ids=["str", "set", "iterator"])
def test_keep_takes_a_name_or_any_iterable(pipeline_of, keep):
    pipeline = pipeline_of("--- step:a\nextra = 7")
    pipeline.run(keep=keep)
    assert pipeline.load("extra") == 7
