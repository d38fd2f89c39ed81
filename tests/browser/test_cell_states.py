"""The state of the shown run on the cells' labels, in the graph and beside the metrics."""

import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

NOTEBOOK = f"""
--- pipeline-parameters
k = 1
--- functions
def scale(x):
    return x / 0
--- step:load
rows = [1, 2]
--- step:train
total = sum(rows) + k
---
import os, time
while not os.path.exists("go"): time.sleep(0.2)  # {"A long line. " * 20}
time.sleep(0.1)
---
score = scale(total)
---
print(score)
--- pipeline-metrics
print(score)
"""


def expect_states(lab, words):
    expect(lab.page.locator(".kale-CellLabel-state")).to_have_text(words.split(", "))


def state(lab, index):
    return lab.cell(index).locator(".kale-CellLabel-state")


def test_labels_follow_a_run_and_the_edits_after_it(lab):
    lab.open(lab.write("states", NOTEBOOK))
    lab.run(None)
    expect_states(lab, "done, done, done, done, running, waiting, waiting, waiting")
    lab.screenshot("labels-running")
    (lab.root / "states/go").touch()
    expect_states(lab, "done, done, done, done, done, failed, not run, not run")
    expect(lab.cell(1).locator(".kale-Mark")).to_contain_text("ZeroDivisionError")
    # The time of a line that is wider than the editor follows its code, and the label has the cell's.
    position = "line => getComputedStyle(line, '::after').position"
    assert lab.cell(4).locator("[data-kale-time]").first.evaluate(position) == "static"
    expect(lab.cell(4).locator(".kale-CellLabel")).to_contain_text(re.compile(r"done[\d.]+ m?s"))
    lab.screenshot("labels-failed")

    lab.retype(1, "def scale(x):\n    return x / 2")
    expect_states(lab, "done, stale, done, stale, stale, stale, stale, stale")
    expect(state(lab, 5)).to_have_accessible_name("stale: the definition of 'scale' changed")
    expect(lab.page.locator(".kale-Mark, .kale-Run .kale-Failure")).to_have_count(0)
    expect(lab.step("train")).to_have_accessible_name("train, stale, the definition of 'scale' changed")
    lab.step("train").click()
    lab.screenshot("labels-mended")
    lab.run()
    expect_states(lab, "done, done, cached, done, done, done, done, done")

    form = lab.sidebar.get_by_role("textbox", name="k").or_(lab.sidebar.get_by_role("spinbutton", name="k"))
    form.fill("5")
    expect_states(lab, "stale, done, cached, stale, stale, stale, stale, stale")
    expect(state(lab, 4)).to_have_attribute("title", "Stale: the parameter 'k' changed.")
    expect(lab.metric("score")).to_contain_text("stale")
    expect(lab.sidebar.locator(".kale-Run")).to_contain_text("stale")
    lab.screenshot("labels-stale")
    form.fill("1")
    lab.retype(3, "# The sum\ntotal = sum(rows) + k")
    expect_states(lab, "done, done, cached, done, done, done, done, done")
    expect(lab.metric("score")).not_to_contain_text("stale")


def test_an_untagged_notebook_keeps_its_states_once_it_has_run(lab):
    text = "--- markdown\n# Load\n---\nx = [1]\n--- markdown\n# Grow\n---\ny = x * 2\nprint(y)"
    lab.open(lab.write("untagged-states", text))
    lab.run()
    expect_states(lab, "done, done")
    lab.command("application:toggle-left-area")
    expect(lab.sidebar).to_be_hidden()
    lab.retype(3, "y = x * 3\nprint(y)")
    expect_states(lab, "done, stale")
