"""Notebook 7, whose page has one notebook, side panels and no tabs."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

NOTEBOOK = """
    --- step:load
    numbers = [1, 2, 3]
    --- step:add
    total = sum(numbers)
    print("total", total)
    --- skip
    print("in the kernel", total)
"""


def test_outputs_states_views_and_the_kernel(lab):
    lab.frontend = "notebook"
    lab.open(lab.write("seven", NOTEBOOK), sidebar=False)
    lab.page.get_by_role("button", name="Run Pipeline").click()
    expect(lab.sidebar).to_contain_text("Run succeeded")
    expect(lab.cell(1).locator(".jp-OutputArea")).to_have_text("total 6")
    states = lab.page.locator(".kale-CellLabel-state")
    expect(states).to_have_text(["done", "done"])

    beside = lab.page.locator("#jp-right-stack")
    lab.button("Report").click()
    report = beside.frame_locator(".kale-Report iframe")
    expect(report.get_by_role("heading", level=1)).to_have_text("seven.ipynb succeeded")
    assert beside.bounding_box()["width"] > 500
    lab.screenshot("report-beside")
    lab.sidebar.get_by_title("Open the graph large").click()
    expect(beside.locator('[data-edge="load add"] text')).to_have_text("numbers")
    expect(beside.locator(".kale-Report")).to_have_count(0)

    lab.step("add").click()
    lab.button("Restore kernel").click()
    lab.page.get_by_role("dialog").get_by_role("button", name="Restart and Restore").click()
    expect(lab.sidebar.locator(".kale-Banner")).to_contain_text("Restored")
    lab.cell(2).locator(".cm-content").press("Control+Enter")
    expect(lab.cell(2).locator(".jp-OutputArea")).to_have_text("in the kernel 6")

    lab.retype(0, "numbers = [4]")
    expect(states).to_have_text(["stale", "stale"])
    lab.screenshot("graph-beside")
