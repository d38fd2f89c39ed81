"""From profiles that are written down, so that no verdict depends on this machine's speed."""

import pytest

from kale_ext.diagnosis.slow_runs import slowness_of
from kale_ext.model.plan import Edge
from kale_ext.model.report import PartTiming, Phases, Report, Statement, StepProfile
from kale_ext.model.run import RunRecord, StepRecord


def report_of(steps, edges, critical, cached=()):
    """`edges` are words such as "a>b", or "a-b" for one that carries no variable."""
    profiles = []
    for start, (name, given) in enumerate(steps.items()):
        phases = given if isinstance(given, Phases) else Phases(code=given)
        status, origin = ("cached", "earlier") if name in cached else ("succeeded", None)
        bars = [PartTiming(start, phases)]
        profiles.append(
            StepProfile(name, status, origin, phases.working, phases, 0, 0, name in critical, bars)
        )
    carried = {">": ("x",), "-": ()}
    links = [Edge(e[0], e[2], carried[e[1]], True, "A tag.", "Remove it.") for e in edges.split()]
    record = RunRecord("id", "n.ipynb", "local", "", steps=[StepRecord(name, attempts=1) for name in steps])
    return Report(record, Phases(), list(critical), profiles, links, [], [], [], [])


FAN = "a>b a>c a>d"


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (report_of({"a": 1, "b": 1, "c": 9, "d": 1}, FAN, "ac"), [("straggler", "c")]),
        (report_of({"a": 1, "b": 1, "c": 9, "d": 1}, FAN, "ac", cached="c"), []),
        (report_of({"a": 1, "b": 4, "c": 5, "d": 4}, FAN, "ac"), []),
        (report_of({"a": 1, "b": 9, "c": 1}, "a>b b>c", "abc"), []),
        (report_of({"a": 0.01, "b": 0.01, "c": 0.1, "d": 0.01}, FAN, "ac"), []),
        (report_of({"a": Phases(startup=9, code=1), "b": 1}, "", "a"), []),
        (report_of({"a": 1, "b": 5, "c": 5}, "a>b a>c b-c", "abc"), [("needless-order", "c")]),
        (report_of({"a": 1, "b": 5, "c": 5}, "a>b a>c b>c", "abc"), []),
        (report_of({"a": 0.1, "b": 9}, "a-b", "ab"), []),
        (
            report_of({"a": Phases(code=1, saving=2), "b": Phases(loading=3, code=1)}, "a>b", "ab"),
            [("costly-hand-over", "b")],
        ),
        (report_of({"a": Phases(code=9, saving=2), "b": Phases(loading=2, code=9)}, "a>b", "ab"), []),
        (
            report_of({"a": 2, "b": Phases(waiting=2, code=2), "c": Phases(waiting=4, code=2)}, "", "a"),
            [("waiting-for-room", "c")],
        ),
    ],
)
def test_only_what_is_worth_mending_is_found(report, expected):
    assert [(cause.code, cause.step) for cause in slowness_of(report)] == expected


def test_an_order_that_carries_a_file_is_not_needless():
    report = report_of({"a": 5, "b": 5}, "a-b", "ab")
    report.statements.append(Statement(0, "a", "c0", 1, 0, 1, 1, "", files_written=["data.csv"]))
    report.statements.append(Statement(1, "b", "c1", 1, 0, 1, 1, "", files_read=["data.csv"]))
    assert slowness_of(report) == []


@pytest.mark.slow
def test_a_real_run_names_its_needless_tag(pipeline_of):
    pipeline = pipeline_of("""
        --- imports
        import time
        --- step:a
        time.sleep(1)
        --- step:b prev:a
        time.sleep(1)
        """)
    pipeline.run()
    (cause,) = [cause for cause in slowness_of(pipeline.report()) if cause.code == "needless-order"]
    assert (cause.step, cause.cell, cause.line) == ("b", "c2", 1)
    assert "prev:" in cause.remedy
