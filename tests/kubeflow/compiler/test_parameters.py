import re

import pytest

from kale_ext import UsageError
from kale_ext.kubeflow.client.arguments import arguments_for
from kale_ext.kubeflow.compiler.parameters import PipelineInputs
from kale_ext.worker.pod.parameters import literals_of
from support.notebooks import plan_of


def inputs_for(line, **overrides):
    return PipelineInputs(plan_of(f"--- pipeline-parameters\n{line}\n--- step:a\nprint(p)"), overrides)


def received(line, sent):
    literals = literals_of(inputs_for(line).all.values(), {"p": sent})
    return repr(eval(literals["p"])) if literals else "the default"


@pytest.mark.parametrize(
    ("line", "annotation"),
    [
        ("p = 3", "int"),
        ("p: float = 3", "float"),
        ("p = False", "bool"),
        ("p = '007'", "str"),
        ("p = [1, 2.5]", "str"),
        ("p = None", "str"),
        ("p: int | None = 3", "str"),
        ("p = 1e999", "str"),
        ("p = 9007199254740993", "str"),
    ],
)
def test_a_default_is_sent_in_a_type_that_keeps_it(line, annotation):
    inputs = inputs_for(line)
    assert inputs.annotation("p") == annotation
    assert received(line, inputs.all["p"].default) == "the default"


@pytest.mark.parametrize(
    ("line", "sent", "value"),
    [
        ("p = 3", 4.0, "4"),
        ("p = 0.5", 2, "2.0"),
        ("p = 'a'", "007", "'007'"),
        ("p = [1]", "[1, 2.5, null, true]", "[1, 2.5, None, True]"),
        ("p = [1]", "[None, nan, -inf]", "[None, nan, -inf]"),
        ("p = (1,)", "[2, 3]", "(2, 3)"),
        ("p = {}", "{1: (2,)}", "{1: (2,)}"),
        ("p = None", "12", "12"),
        ("p = None", "print(1)", "'print(1)'"),
        ("p: str | None = 'a'", "None", "None"),
        ("p: str | None = None", "12", "'12'"),
        ("p: str | None = None", "'None'", "'None'"),
    ],
)
def test_a_value_from_kubeflow_gets_its_python_type(line, sent, value):
    assert received(line, sent) == value


@pytest.mark.parametrize(
    ("line", "sent", "cause"),
    [("p = 3", 2.5, "type int"), ("p = [1]", "print(1)", "type list"), ("p = 3", 2.0**60, "lost digits")],
)
def test_a_value_that_does_not_fit_is_refused(line, sent, cause):
    with pytest.raises(UsageError, match=f"'p'.*{cause}"):
        received(line, sent)


def test_a_task_is_given_only_the_parameters_that_it_may_read():
    plan = plan_of("""
        --- pipeline-parameters
        rate, depth, unused = 0.1, 3, 0
        --- functions
        def deep():
            return depth
        --- step:load
        x = 1
        --- step:train
        y = x * rate * deep()
        """)
    assert [PipelineInputs(plan, {}).needed_by([part]) for part in plan.parts] == [[], ["rate", "depth"]]


@pytest.mark.parametrize(
    "text",
    [
        "out/[[RunUUID]]",
        "[[CurrentTime.15-04]][[Index]]",
        "[[ScheduledTime]]",
        "{{$}} $(A) $$",
        "kale-ext literal: 'a'",
    ],
)
def test_what_kubeflow_would_expand_stays_text(text):
    expanded = re.compile(r"\[\[[A-Z]|\{\{|\$[($]")
    for line, value in {"p = 'a'": text, "p = ['a']": [text]}.items():
        sent = arguments_for(plan_of(f"--- pipeline-parameters\n{line}\n--- step:a\np"), {"p": value})["p"]
        assert not expanded.search(sent)
        assert received(line, sent) == repr(value)
    as_default = inputs_for(f"p = {text!r}").all["p"]
    assert as_default.as_text and not expanded.search(as_default.default)
