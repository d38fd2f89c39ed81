"""Engines register themselves, and are held to what they say that they can do."""

import pytest

from kale_ext import UsageError
from kale_ext.engines import registry
from kale_ext.runs.engine import ScheduledEngine
from kale_ext.runs.options import option_fields

ONE_STEP = "--- step:a\nx = 1"


def test_the_default_engine_comes_first():
    first, *others = (engine.name for engine in registry.engines())
    assert first == "local"
    assert {"dask", "kfp-local"} <= set(others)


def test_engines_list_only_options_that_need_their_support_and_each_of_those_has_an_engine():
    listed = {name for engine in registry.engines() for name in engine.options}
    assert listed == {field.name for field in option_fields() if field.option.needs_support}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"engine": "absent"}, "There is no engine 'absent'. Choose from: local, "),
        (
            {"scheduler": "tcp://127.0.0.1:1"},
            "The local engine has no use for --scheduler. Use --engine dask.",
        ),
        (
            {"engine": "kfp-local", "default_resources": {"cpu": 1}},
            "The kfp-local engine has no use for --default-resources. Use --engine local or dask.",
        ),
    ],
)
def test_what_an_engine_cannot_do_is_refused_with_the_engines_that_can(pipeline_of, options, said):
    with pytest.raises(UsageError) as raised:
        pipeline_of(ONE_STEP).prepare(**options)
    assert str(raised.value).startswith(said)


def test_dry_runs_and_sweeps_need_an_engine_with_an_executor(pipeline_of):
    pipeline = pipeline_of(ONE_STEP)
    with pytest.raises(UsageError, match="nothing for a dry run to tell"):
        pipeline.preview(engine="kfp-local")
    for name in ("kfp-local", "absent"):
        with pytest.raises(UsageError, match=f"trials run on the local or the dask .*not on '{name}'"):
            pipeline.sweep(engine=name)


def test_a_new_engine_needs_only_its_class(pipeline_of, monkeypatch):
    local = registry.engine_for({})
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))

    @registry.register
    class Other(ScheduledEngine):
        name = title = "other"

        def executor(self, request):
            return local.executor(request)

    pipeline = pipeline_of(ONE_STEP)
    record = pipeline.run(engine="other")
    assert (record.engine, record.status) == ("other", "succeeded")
    assert pipeline.preview(engine="other").steps[0].status == "cached"
