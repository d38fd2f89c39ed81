import pytest

from kale_ext import UsageError
from kale_ext.analysis.parameters import check_overrides
from support.notebooks import plan_of

PLAN = plan_of(
    """
    --- pipeline-parameters
    # Training
    epochs = 3  # rounds
    rate: float = 1
    decay = -1e-3
    code = "007"
    shuffle = True
    layers = [
        8, 4,
    ]
    weights = {"a": 1.5}
    width, height = 2, 3
    limit: int | None = None
    anything = None
    steps = epochs * width
    --- step:a
    steps
    """
)


def test_declared_types_and_defaults():
    assert [(p.name, p.type, p.default) for p in PLAN.parameters] == [
        ("epochs", "int", 3),
        ("rate", "float", 1),
        ("decay", "float", -0.001),
        ("code", "str", "007"),
        ("shuffle", "bool", True),
        ("layers", "list", [8, 4]),
        ("weights", "dict", {"a": 1.5}),
        ("width", "int", 2),
        ("height", "int", 3),
        ("limit", "int", None),
        ("anything", "NoneType", None),
        ("steps", "int", None),
    ]
    assert PLAN.steps[0].parameters == ("epochs", "steps", "width")


@pytest.mark.parametrize(
    ("name", "given", "value"),
    [
        ("epochs", "007", 7),
        ("epochs", "1e3", 1000),
        ("epochs", "9007199254740993", 9007199254740993),
        ("rate", "2", 2.0),
        ("rate", 2, 2.0),
        ("decay", "-inf", float("-inf")),
        ("code", "007", "007"),
        ("code", "None", "None"),
        ("shuffle", "False", False),
        ("layers", "[1, true, null]", [1, True, None]),
        ("layers", "['a', None]", ["a", None]),
        ("weights", "{1: 2}", {1: 2}),
        ("limit", "5", 5),
        ("limit", "None", None),
        ("anything", "0.5", 0.5),
        ("anything", "data/x.csv", "data/x.csv"),
    ],
)
def test_an_override_takes_the_declared_type(name, given, value):
    assert repr(check_overrides(PLAN, {name: given})) == repr({name: value})


@pytest.mark.parametrize(
    ("name", "given", "hint"),
    [
        ("epoch", "1", "Did you mean 'epochs'"),
        ("epochs", "1.5", "whole number"),
        ("epochs", True, "whole number"),
        ("epochs", "inf", "whole number"),
        ("rate", "fast", "a number"),
        ("code", 7, "text"),
        ("shuffle", "perhaps", "true or false"),
        ("layers", "8", "a list"),
        ("layers", "[open('x')]", "a list"),
        ("limit", "many", "whole number"),
        ("anything", object(), "literal"),
    ],
)
def test_a_wrong_override_is_refused_with_a_hint(name, given, hint):
    with pytest.raises(UsageError, match=hint):
        check_overrides(PLAN, {name: given})
