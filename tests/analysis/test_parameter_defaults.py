"""Parameters whose defaults are not literals: their types, and the values that the notebook's code gets."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.analysis.parameter_edits import parameter_edit
from kale_ext.analysis.parameters import check_overrides, literal
from support.notebooks import notebook_json, plan_of

IMPORTS = """\
import datetime as dt, enum, json, os, pathlib
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal as D
from fractions import Fraction
from pathlib import Path
from typing import Optional
import numpy as np, pandas as pd
Color = enum.Enum("Color", {"RED": "r", "BLUE": "b"})
def get(value):
    return value
"""


def text_of(cell):
    return f"--- imports\n{IMPORTS}--- parameters\n{cell}\n--- step:a\nx"


def value_of_x(cell, **given):
    """Runs the parameters cell's statements as a worker does."""
    plan, names = plan_of(text_of(cell)), {}
    literals = {name: literal(value) for name, value in check_overrides(plan, given).items()}
    for item in sorted([*plan.replayables, *plan.parts], key=lambda each: each.position):
        if getattr(item, "is_parameter", False):
            names[item.binds[0]] = eval(f"{item.convert}({literals.get(item.binds[0], item.code)})", {})
        else:
            for span in getattr(item, "code_spans", None) or [item.span]:
                exec(span.executed or span.source, names)
    assert not any(name.startswith("_kale") for name in names)
    return names["x"]


@pytest.mark.parametrize(
    ("cell", "kind", "given", "expected"),
    [
        ("x = date(2025, 1, 1)", "date", "2025-03-01", "date(2025, 3, 1)"),
        ("x = dt.date(year=2025, month=1, day=1)", "date", date(2025, 3, 1), "date(2025, 3, 1)"),
        ("x = dt.date.today() - timedelta(days=1)", "date", "20250301", "date(2025, 3, 1)"),
        ("x = datetime(2025, 1, 1)", "datetime", "2025-03-01 09:30", "datetime(2025, 3, 1, 9, 30)"),
        ("x = datetime(2025, 1, 1)", "datetime", date(2025, 3, 1), "datetime(2025, 3, 1)"),
        (
            "x = datetime(2025, 1, 1, tzinfo=timezone.utc)",
            "datetime",
            "2025-03-01",
            "datetime(2025, 3, 1, tzinfo=timezone.utc)",
        ),
        ("x = dt.time(9)", "time", "10:30", "dt.time(10, 30)"),
        ("x = timedelta(days=7)", "timedelta", "1h 30min", "timedelta(minutes=90)"),
        ("x = timedelta(days=7)", "timedelta", timedelta(-1, 0, 5), "timedelta(-1, 0, 5)"),
        ('x = Path("in")', "Path", "it's\n\"", "Path('it\\'s\\n\"')"),
        ('x = pathlib.Path.home() / "x"', "Path", Path("a/b"), "Path('a/b')"),
        ('x = D("0.1")', "Decimal", "0.10", "D('0.10')"),
        ('x = D("0.1")', "Decimal", Decimal("1E+3"), "D('1E+3')"),
        ('x = os.getenv("KALE_UNSET", "dev")', "str", "007", "'007'"),
        ('x = os.getenv("KALE_UNSET")', "str", "1", "'1'"),
        ('x = os.getenv("KALE_UNSET", 3)', "object", "4", "4"),
        ('x = int(os.environ.get("KALE_UNSET", 3))', "int", "4", "4"),
        ('x = os.getenv("KALE_UNSET", "") == "1"', "bool", "false", "False"),
        ("x = 60 * 60", "int", "7", "7"),
        ("x = 1 / 2", "float", "1", "1.0"),
        ("x = 2**10", "object", "8", "8"),
        ("x = list(range(3))", "object", "[5]", "[5]"),
        ("x = get(True)", "object", "false", "False"),
        ("x = get('a')", "object", "1.10", "'1.10'"),
        ("x = {1, 2}", "object", "[3]", "{3}"),
        ("x = Color.RED", "object", "BLUE", "Color.BLUE"),
        ("x = Color.RED", "object", "b", "Color.BLUE"),
        ("x = Fraction(1, 2)", "object", "1/3", "Fraction(1, 3)"),
        ('x = pd.Timestamp("2025-01-01")', "object", "2025-03-01", "pd.Timestamp('2025-03-01')"),
        (
            'x = pd.Timestamp("2025-01-01", tz="Europe/Paris")',
            "object",
            datetime(2025, 7, 1),
            "pd.Timestamp('2025-07-01', tz='Europe/Paris')",
        ),
        ("x = np.bool_(True)", "object", "false", "np.False_"),
        ("x = np.linspace(0, 1, 3)", "object", "[1, 2]", "np.array([1.0, 2.0])"),
        ("x = [date(2025, 1, 1)]", "object", '["2025-03-01"]', "[date(2025, 3, 1)]"),
        ('x = {"a": Path("a"), "n": 1}', "object", {"a": Path("b"), "n": 2}, "{'a': Path('b'), 'n': 2}"),
        ("x: date | None = None", "date", "2025-03-01", "date(2025, 3, 1)"),
        ("x: Optional[Path] = Path('a')", "Path", "None", "None"),
        ("x: 'list[date]' = []", "list[date]", [date(2025, 3, 1)], "[date(2025, 3, 1)]"),
        ("x: list[Path] = get([])", "list[Path]", '["a"]', "[Path('a')]"),
        ("x: Path | None = get(None)", "Path", "a", "Path('a')"),
        ("from datetime import date as Day\nx = Day(2025, 1, 1)", "date", "2025-03-01", "date(2025, 3, 1)"),
        ("w, x = 1, date.today()", "date", "2025-03-01", "date(2025, 3, 1)"),
        ('folder = Path("in")\nx = folder / "x"', "Path", "y", "Path('y')"),
        ("type = list = 1\nx = get(  # why\n    0.5\n)", "object", "2", "2.0"),
        ("def param(name):\n    return globals().get(name, 1)\nx = param('x')", "object", "2", "2"),
        ("def date(*parts):\n    return sum(parts)\nx = date(2025, 1, 1)", "object", "5", "5"),
    ],
)
def test_the_default_is_that_of_run_all_and_an_override_takes_its_type(cell, kind, given, expected):
    names = {}
    exec(f"{IMPORTS}expected = {expected}\n{cell}", names)
    assert plan_of(text_of(cell)).parameters[-1].type == kind
    assert repr(value_of_x(cell)) == repr(names["x"])
    assert repr(value_of_x(cell, x=given)) == repr(names["expected"])


def test_a_default_of_a_known_type_is_not_evaluated_when_it_is_overridden():
    assert value_of_x('x = os.environ["KALE_UNSET"]', x="abc") == "abc"


def test_steps_wait_for_a_default_only_if_they_read_it_or_it_may_set_something_up():
    def waits(cell):
        return plan_of(f"--- imports\n{IMPORTS}--- parameters\nn = 1\n{cell}\n--- step:a\n1").parts[-1].after

    assert waits("x = date.today()\ny = os.getenv('Y')") == waits("")
    assert waits("x = date.today()\ny = get(1)\nz = get(x)") == ("(setup) (4)",)


def test_a_derived_value_follows_an_override():
    assert value_of_x('folder = Path("in")\nx = folder / "x"', folder="b") == Path("b/x")
    assert value_of_x('x = "2025-01-01"\nx = date.fromisoformat(x)', x="2025-03-01") == date(2025, 3, 1)


@pytest.mark.parametrize(
    ("cell", "given", "error", "message"),
    [
        ("x = date.today()", "2025-02-30", UsageError, "a date, such as"),
        ("x = date.today()", datetime(2025, 1, 1, 9), UsageError, "a date, such as"),
        ("x = Path('a')", "", UsageError, "a path"),
        ("x = timedelta(1)", "7", UsageError, "7d"),
        ("x = D(1)", "one", UsageError, "a decimal number"),
        ("x = None", date(2025, 1, 1), UsageError, "literal"),
        ("x, y = get((1, 2))", "1", UsageError, "a line of its own"),
        ("x = lambda: 1", "1", UsageError, "cannot be set"),
        ("x = get(1)", "1.5", ValueError, "'x' takes a value of type int"),
        ("x = get([1])", "[__import__('os').getpid()]", ValueError, "type list"),
        ("x = Color.RED", "GREEN", ValueError, r"Color \(RED, BLUE\)"),
        ("x = get(None)", "1", ValueError, "Annotate it"),
        ("x = [Path('a'), date.today()]", '["a"]', ValueError, "cannot be set"),
        (
            "class date:\n    def __init__(self, *parts): ...\nx = date(2025, 1, 1)",
            "2025-03-01",
            ValueError,
            "cannot be set",
        ),
    ],
)
def test_a_value_that_cannot_take_the_type_is_refused(cell, given, error, message):
    with pytest.raises(error, match=message):
        value_of_x(cell, x=given)


def test_a_sweeps_values_are_written_back_in_their_types():
    def edited(cell, value):
        pipeline = Pipeline.open("/absent/notebook.ipynb", content=notebook_json(text_of(cell)))
        values = check_overrides(pipeline.plan, {"x": value})
        return parameter_edit(pipeline.document, pipeline.plan, values).sources["c1"]

    assert edited("x = dt.date(2025, 1, 1)  # Start", "2025-03-01") == "x = dt.date(2025, 3, 1)  # Start"
    assert edited("x = Path('a')", "b") == 'x = Path("b")'
    assert edited("x = 60 * 60", "7") == "x = 7"
    for cell in ("x = date.today()", "x: date | None = None"):
        with pytest.raises(UsageError, match="by hand"):
            edited(cell, "2025-03-01")
