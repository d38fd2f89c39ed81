"""Slow statements, the report and the diagnosis."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

SLOW = """
    --- imports
    import time
    --- pipeline-parameters
    name = "rows.csv"
    --- step:wait
    quick = 1
    time.sleep(
        0.4
    )
    --- step:read prev:wait
    rows = None
    rows = open(name).read()
    --- step:count prev:read
    print(len(rows))
    --- file:rows.csv
    1,2
"""


def test_marks_report_and_diagnosis(lab):
    """Three checks share one test, because loading JupyterLab takes longer than any of them."""
    lab.open(lab.write("slow", SLOW))
    lab.sidebar.get_by_label("Sample inside statements").check()
    lab.run()
    check_marks(lab)
    check_report(lab)
    check_diagnosis(lab)


def check_marks(lab):
    marks = lab.cell(2).locator(".kale-SlowLine")
    expect(marks).to_have_text(["time.sleep(", "0.4", ")"])
    assert float(marks.first.get_attribute("data-kale-time").removesuffix(" s")) >= 0.4
    lab.step("wait").click()
    expect(lab.details("wait").get_by_role("group", name="Time by phase")).to_contain_text("start-up")
    lab.screenshot("slow-marks")

    lab.sidebar.get_by_label("Mark slow statements").uncheck()
    expect(marks).to_have_count(0)
    lab.sidebar.get_by_label("Mark slow statements").check()
    marks.last.click()
    lab.page.keyboard.type("#")
    expect(marks).to_have_count(0)
    lab.page.keyboard.press("Backspace")
    expect(marks).to_have_count(3)


def check_report(lab):
    lab.button("Report").click()
    expect(lab.page.locator(".kale-Report iframe")).to_have_attribute("sandbox", "")
    report = lab.page.frame_locator(".kale-Report iframe")
    expect(report.get_by_role("heading", level=1)).to_have_text("slow.ipynb succeeded")
    lab.screenshot("report")
    report.locator("#slowest").get_by_role("link", name="cell 3, line 2").click()
    expect(report.locator(".line:target")).to_contain_text("time.sleep(")
    expect(report.locator(".line:target")).to_be_in_viewport()
    expect(report.locator(".inside").first).to_contain_text("sleep")
    with lab.page.expect_download() as download:
        lab.page.get_by_role("button", name="Download").click()
    assert 'href="#timeline"' in download.value.path().read_text(encoding="utf-8")
    lab.command("application:close")


def check_diagnosis(lab):
    lab.sidebar.get_by_role("textbox", name="name").fill("row.csv")
    lab.run("failed")
    lab.step("count").click()
    affected = lab.details("count").get_by_role("group", name="Diagnosis")
    expect(affected).to_contain_text("The trouble began in read.")
    lab.screenshot("affected")
    affected.get_by_role("button", name="read").click()
    diagnosis = lab.details("read").get_by_role("group", name="Diagnosis")
    for text in ("rows.csv", "Remedy", "Since the last good run"):
        expect(diagnosis).to_contain_text(text)
    diagnosis.get_by_role("button", name="Cell 4, line 2").click()
    expect(lab.cell(3).locator(".cm-content")).to_be_focused()
    lab.screenshot("diagnosis")

    lab.retype(3, "raise Exception('mind the gap')\nrows = ''")
    lab.run("failed")
    expect(diagnosis).to_contain_text("No known cause fits")
    lab.screenshot("unexplained")

    lab.tab("Runs")
    lab.sidebar.locator("li[data-run] .kale-Step-head").last.click()
    expect(lab.cell(2).locator("[data-kale-time]:not([data-kale-time$=cached])")).to_have_count(1)
