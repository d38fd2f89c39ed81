import pytest

from kale_ext import UsageError
from kale_ext.analysis.parameter_file import parse_parameters
from kale_ext.analysis.parameters import check_overrides
from support.notebooks import plan_of

PLAN = plan_of(
    """
    --- parameters
    from datetime import date
    code, rate, on, day, anything = "a", 0.5, True, "x", None
    when = date(2025, 1, 1)
    note: str | None = None
    versions, rates, options = ["1.9"], [], {"on": True, "id": "a"}
    --- step:a
    code
    """
)


def values_in(content):
    return check_overrides(PLAN, parse_parameters(content, "p.yaml"))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("code: no", {"code": "no"}),
        ("code: 007", {"code": "007"}),
        ("code: 1.10", {"code": "1.10"}),
        ("code: 12:30", {"code": "12:30"}),
        ('{\n\t"code": 1.10, "on": false, "note": null\n}', {"code": "1.10", "on": False, "note": None}),
        ("rate: 1e-3\non: no", {"rate": 0.001, "on": False}),
        ("day: &day 2025-03-01\nwhen: *day", {"day": "2025-03-01", "when": "2025-03-01"}),
        ("anything: 5", {"anything": 5}),
        ("anything: '5'\nnote: 'None'", {"anything": "5", "note": "None"}),
        ('{"anything": "5"}', {"anything": "5"}),
        ("note:", {"note": None}),
        ("versions: [1.10, no]", {"versions": ["1.10", "no"]}),
        ("rates: [1e-3, 2, '3', true, null, no, 007]", {"rates": [0.001, 2, "3", True, None, "no", "007"]}),
        ("options: {<<: {on: no}, id: 7, 1: [2]}", {"options": {"on": False, "id": "7", "1": [2]}}),
        ("code: |\r\n  a\r\n  b\r\n", {"code": "a\nb\n"}),
        ("", {}),
        ("# Nothing yet\n", {}),
    ],
)
def test_a_value_means_what_its_parameters_type_says(text, values):
    assert repr(values_in(text.encode())) == repr(values)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("text", ["code: é\r\n", '{"code": "é"}'])
def test_files_as_windows_saves_them(text, encoding):
    assert values_in(text.encode(encoding)) == {"code": "é"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"- 1", "by name"),
        (b"code=1", "by name"),
        (b"code: [hunter2", "line 1"),
        (b"code: \xe9", "UTF-8"),
        (b"code: !!python/name:os.getcwd", "neither YAML nor JSON"),
        (b"rates: &a [*a]", "neither YAML nor JSON"),
        (b"code:", "takes text"),
        (b"cod: 1", "Did you mean 'code'"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(content, message):
    with pytest.raises(UsageError, match=message) as refusal:
        values_in(content)
    assert "hunter2" not in str(refusal.value)
