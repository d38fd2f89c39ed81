"""Our controls inside the notebook leave the focus and JupyterLab's shortcuts working."""

import json

import pytest
from playwright.sync_api import expect

from support.live_server import wait_for

pytestmark = pytest.mark.slow


def test_save_and_undo_work_after_a_fix_and_a_change_of_tags(lab):
    path = lab.write("keys", "--- step:load\nrows = [1]\n--- step:add prev:load\n")
    lab.open(path)
    keys, banner = lab.page.keyboard, lab.button("Undo")
    code, form = lab.cell(1).locator(".cm-content"), lab.page.get_by_role("form", name="Pipeline tags")

    def expect_saved():
        keys.press("ControlOrMeta+s")
        wanted = [(cell["source"], cell["metadata"]["tags"]) for cell in lab.notebook()["cells"]]

        def saved():
            cells = json.loads((lab.root / path).read_text() or "{}").get("cells", [])
            return [("".join(cell["source"]), cell["metadata"]["tags"]) for cell in cells]

        wait_for(lambda: saved() == wanted)

    lab.retype(1, "total = sum(rws)")
    lab.cell(1).get_by_role("button", name="Change to 'rows'").click()
    expect(code).to_have_text("total = sum(rows)")
    expect(lab.cell(1).locator(".kale-Mark")).to_have_count(0)
    expect(banner).to_be_visible()
    expect_saved()
    keys.press("ControlOrMeta+z")
    expect(code).to_have_text("total = sum(rws)")
    expect(banner).to_have_count(0)
    keys.press("ControlOrMeta+z")  # The typing is next, and the fix does not come back.
    expect(code).to_have_text("")
    for text in ("total = sum(rws)", "total = sum(rows)"):
        keys.press("ControlOrMeta+Shift+z")
        expect(code).to_have_text(text)
    keys.type(" + 1")
    expect(code).to_have_text("total = sum(rows) + 1")
    assert lab.tags() == ["step:load", "step:add prev:load"]

    lab.page.get_by_label("load: edit tags").click()
    expect(form.get_by_label("Name")).to_be_focused()
    keys.press("ControlOrMeta+a")
    keys.type("data")
    expect_saved()
    keys.press("Enter")
    expect(lab.step("data")).to_be_visible()
    assert lab.tags() == ["step:data", "step:add prev:data"]
    keys.press("ControlOrMeta+z")
    expect(lab.step("load")).to_be_visible()
    expect(banner).to_have_count(0)
    assert lab.tags() == ["step:load", "step:add prev:load"]

    # The editor's own undo, as from the Edit menu, takes the banner away too.
    lab.retype(1, "total = len(rws)")
    lab.sidebar.get_by_role("button", name="Change to 'rows'").click()
    expect(banner).to_be_visible()
    expect(code).to_be_focused()
    lab.command("notebook:undo")
    expect(code).to_have_text("total = len(rws)")
    expect(banner).to_have_count(0)

    # On a label, Enter is the button's, and the other keys are the notebook's.
    lab.page.get_by_label("load: edit tags").press("Enter")
    expect(form.get_by_label("Name")).to_be_focused()
    keys.press("Escape")
    expect(lab.cell(0)).to_be_focused()
    lab.page.get_by_label("load: edit tags").press("b")
    expect(lab.page.locator(".jp-Notebook .jp-Cell")).to_have_count(3)
