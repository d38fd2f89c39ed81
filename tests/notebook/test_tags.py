import pytest

from kale_ext import Pipeline
from kale_ext.model.document import Secret, StepOptions
from kale_ext.notebook.tags import read_tags
from kale_ext.resources.quantities import EXAMPLES
from support.notebooks import notebook_json, plan_of


def opened(text, overrides=None, **settings):
    return Pipeline.open(
        "/absent/My notebook.ipynb", content=notebook_json(text, **settings), overrides=overrides
    )


@pytest.mark.parametrize(
    ("tags", "role", "step"),
    [
        (["step:load"], "step", "load"),
        (["block:load"], "step", "load"),
        ([" Step : Load-Data "], "step", "Load-Data"),
        (["step:load", "block:load"], "step", "load"),
        (["block:"], None, None),
        (["step:", "prev:"], None, None),
        (["IMPORTS"], "imports", None),
        (["block:functions"], "functions", None),
        (["parameters"], "parameters", None),
        (["pipeline-parameters", "parameters"], "parameters", None),
        (["pipeline-metrics"], "metrics", None),
        (["step:load", "skip"], "skip", None),
        (
            ["hide-input", "raises-exception", "injected-parameters", "skip-test", "nbval:x"],
            None,
            None,
        ),
    ],
)
def test_role_of_a_cell(tags, role, step):
    read = read_tags(tags, "c")
    assert (read.role, read.step, read.diagnostics) == (role, step, [])


def test_every_setting_of_a_step():
    tags = [
        "limit:nvidia.com/gpu:1",
        "Limit:Memory:2Gi",
        "image:registry.example:5000/base:1.2",
        "label:team:ml",
        "annotation:example.org/link:https://example.org:8080/a",
        "secret:db:password:DB_PASSWORD",
        "cache:Disabled",
        "report:enabled",
        "retry:2",
        "group:gpu",
    ]
    assert read_tags(tags, "c").options == StepOptions(
        limits={"nvidia.com/gpu": "1", "memory": "2Gi"},
        labels={"team": "ml"},
        annotations={"example.org/link": "https://example.org:8080/a"},
        secrets=(Secret("db", "password", "DB_PASSWORD"),),
        image="registry.example:5000/base:1.2",
        cache=False,
        report=True,
        retries=2,
        group="gpu",
    )


@pytest.mark.parametrize(
    ("tags", "code", "said"),
    [
        (["setp:a"], "tag-near-miss", "'step:'"),
        (["import"], "tag-near-miss", "'imports'"),
        (["pipeline_metrics"], "tag-near-miss", "'pipeline-metrics'"),
        (["step load"], "tag-near-miss", "'step:load'"),
        (["limit:cpu"], "invalid-tag", "limit:RESOURCE:AMOUNT"),
        (["retry:often"], "invalid-tag", "retry:N"),
        (["cache:maybe"], "invalid-tag", "cache:enabled"),
        (["cache:60"], "invalid-tag", "cache:30m"),
        (["cache:0s"], "invalid-tag", "cache:30m"),
        (["secret:a:b"], "invalid-tag", "secret:NAME:KEY:ENV"),
        (["step:a/b"], "invalid-tag", "letters"),
        (["step:a", "step:b"], "conflicting-tags", "Keep one"),
    ],
)
def test_faulty_tags(tags, code, said):
    (found,) = read_tags(tags, "c").diagnostics
    assert (found.code, found.cell) == (code, "c")
    assert said in found.remedy


@pytest.mark.parametrize("amount", ["lots", "4gigs", "1\t2", "-1Gi", "1/0"])
def test_a_bad_amount_is_shown_examples_once(amount):
    (found,) = read_tags([f"limit:memory:{amount}"], "c").diagnostics
    assert found.code == "invalid-tag"
    assert f"{found.message} {found.remedy}".count(EXAMPLES["size"]) == 1


def test_untagged_cells_join_the_tagged_cell_above():
    plan = plan_of(
        "--- step:a\nx = 1\n--- skip\nx = 2\n--- markdown\nText\n--- block: prev:a\ny = x\n--- step:b\ny"
    )
    assert [step.cells for step in plan.steps] == [("c0", "c3"), ("c4",)]
    assert [(found.code, found.severity) for found in plan.diagnostics] == [("leftover-tag", "warning")]


def test_prev_on_a_cell_in_no_step_only_warns():
    plan = plan_of("--- imports prev:gone\nimport os\n--- skip prev:gone\n--- step:a\nx = 1")
    assert [(found.code, found.cell) for found in plan.diagnostics] == [("leftover-tag", "c0")]


def test_a_steps_tags_win_over_the_notebooks_defaults():
    defaults = ["limit:cpu:1", "limit:memory:1Gi", "label:team:ml"]
    pipeline = opened(
        "--- step:a limit:cpu:4\nx = 1", docker_image="old:1", enable_caching=False, steps_defaults=defaults
    )
    expected = StepOptions({"cpu": "4", "memory": "1Gi"}, {"team": "ml"}, image="old:1", cache=False)
    assert pipeline.document.options["a"] == expected


def test_a_default_age_yields_to_any_cache_tag_of_the_step():
    text = "--- step:a\n1\n--- step:b cache:enabled\n2\n--- step:c cache:disabled\n3\n--- step:d cache:7d\n4"
    options = opened(text, steps_defaults=["cache:90s"]).document.options.values()
    found = [(each.cache, each.cache_age) for each in options]
    assert found == [(True, "90s"), (True, None), (False, None), (True, "7d")]


def test_settings_are_optional_and_unknown_ones_are_kept():
    settings = opened(
        "--- step:a\n1", {"kfp_host": "h"}, experiment={"name": "e"}, autosnapshot=True, timeout=None
    ).settings
    assert (settings.pipeline_name, settings.experiment_name, settings.kfp_host) == ("My notebook", "e", "h")
    assert settings.as_dict()["autosnapshot"] is True


def test_a_wrong_setting_is_a_diagnostic_and_leaves_the_rest():
    pipeline = opened("--- step:a\n1", timeout="soon", pipeline_name="kept")
    assert [(found.code, "'timeout'" in found.message) for found in pipeline.plan.diagnostics] == [
        ("invalid-setting", True)
    ]
    assert pipeline.settings.pipeline_name == "kept"
