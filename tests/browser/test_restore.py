"""Restoring the notebook's kernel."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

NOTEBOOK = """
    --- imports
    import os, time
    --- functions
    def slow(value):
        time.sleep(0.2)
        return len(set("abc")) * value
    --- pipeline-parameters
    factor = 2
    --- step:fit
    with open("log.txt", "a") as log:
        log.write("x")
    model = slow(factor)
    print("fitted", model)
    ---
    unread = "saved"
    --- step:wait
    while os.path.exists("hold"):
        time.sleep(0.02)
    share = model / (model - 15)
    --- skip
    print("in the kernel:", model, unread, "share" in dir(), "stray" in dir())
    stray = 1
"""


def run_last_cell(lab):
    lab.cell(6).locator(".cm-content").click()
    lab.page.keyboard.press("Control+Enter")
    return lab.cell(6).locator(".jp-OutputArea")


def test_the_kernel_is_restored_to_a_cell_and_stops_where_it_cannot_go_on(lab):
    lab.open(lab.write("restored", NOTEBOOK))
    folder, dialog = lab.root / "restored", lab.page.get_by_role("dialog")
    banner = lab.sidebar.locator(".kale-Banner")
    lab.sidebar.get_by_role("textbox", name="factor").fill("5")
    lab.run("failed")
    lab.retype(4, 'unread = "unsaved"')

    def restore_from_the_menu():
        lab.cell(4).locator(".jp-InputPrompt").click(button="right")
        lab.page.get_by_role("menuitem", name="Restore Kernel down to Here").click()
        expect(dialog).to_contain_text("Restore the kernel down to cell 5?")

    restore_from_the_menu()
    expect(dialog.get_by_role("region", name="step 'fit'")).to_contain_text("log.txt")
    lab.screenshot("restore-dialog")
    dialog.get_by_role("button", name="Cancel").click()
    assert (folder / "log.txt").read_text() == "x"

    restore_from_the_menu()
    dialog.get_by_role("button", name="Restart and Restore").click()
    expect(banner).to_contain_text("Reused 1 statement")
    expect(lab.cell(3).locator(".jp-OutputArea")).to_have_text("fitted 15")
    expect(run_last_cell(lab)).to_contain_text("in the kernel: 15 unsaved False False")
    assert [cell["execution_count"] for cell in lab.notebook()["cells"][:5]] == [1, 2, 3, 4, 5]
    assert (folder / "log.txt").read_text() == "xx"
    expect(lab.cell(3)).not_to_contain_text("Stale outputs")
    lab.screenshot("restored")

    (folder / "hold").touch()
    lab.step("wait").click()
    lab.button("Restore kernel").click()
    dialog.get_by_role("button", name="Restart and Restore").click()
    expect(lab.page.get_by_text("Restoring the kernel: cell 6 (6 of 6)")).to_be_visible()
    lab.screenshot("restoring")
    (folder / "hold").unlink()
    expect(banner).to_contain_text("The restore stopped at cell 6: it raised ZeroDivisionError")
    expect(lab.cell(5).locator(".jp-OutputArea")).to_contain_text("model / (model - 15)")
    lab.screenshot("restore-failed")
    expect(lab.page.locator(".jp-Notification-Toast-in-progress")).to_have_count(0)
    expect(run_last_cell(lab)).to_contain_text("False False")
