"""Runs follow a renamed notebook, can be named, pinned and deleted, and tell of an end out of sight."""

import pytest
from playwright.sync_api import expect

from kale_ext import Pipeline
from support.live_server import wait_for
from support.notebooks import write_notebook
from support.sweeping import search, space

pytestmark = pytest.mark.slow

# A run waits until there is a file named "go", and takes that away.
GATED = """
--- imports
import os, time
--- pipeline-parameters
label = "sum"
k = 1
--- step:load
numbers = [1, 2, 3]
--- step:wait
while not os.path.exists("go"):
    time.sleep(0.02)
os.remove("go")
loss = sum(numbers) * k
--- pipeline-metrics
print(loss)
"""
MARKUP = "<img src=x onerror=alert(1)> **best**"


def rename(lab, old, new):
    lab.page.evaluate("([old, name]) => jupyterapp.serviceManager.contents.rename(old, name)", [old, new])


def test_runs_follow_a_rename_and_can_be_named_pinned_and_deleted(lab):
    (folder := lab.root / "renaming").mkdir()
    old = write_notebook(folder, GATED, "Untitled.ipynb")
    (folder / "go").touch()
    first = Pipeline.open(old).run({"k": 5})
    lab.open("renaming/Untitled.ipynb")
    lab.run(None)
    rename(lab, "renaming/Untitled.ipynb", "renaming/model.ipynb")
    expect(lab.sidebar.get_by_role("heading", name="model.ipynb")).to_be_visible()
    lab.open("renaming/model.ipynb")
    expect(lab.button("Cancel")).to_be_visible()
    expect(lab.step("load")).to_contain_text("cached")

    lab.tab("Runs")
    running, earlier = (lab.sidebar.locator(".kale-Runs li").nth(number) for number in (0, 1))
    expect(earlier).to_contain_text("k = 5, label = sum")
    expect(running.get_by_role("button", name="Delete")).to_be_disabled()
    running.get_by_role("button", name="Name", exact=True).click()
    dialog = lab.page.get_by_role("dialog")
    dialog.get_by_role("textbox").fill(MARKUP)
    lab.screenshot("history-naming")
    dialog.get_by_role("button", name="Save").click()
    expect(running).to_contain_text(MARKUP)
    running.get_by_role("button", name="Pin", exact=True).click()
    expect(running.get_by_role("button", name="Pin", exact=True)).to_have_attribute("aria-pressed", "true")
    (folder / "go").touch()
    expect(running).to_contain_text("loss 6")
    expect(lab.sidebar.get_by_role("columnheader", name=MARKUP)).to_be_visible()
    lab.screenshot("history-list")
    assert lab.page.locator(".Toastify__toast").count() == 0  # It ended in sight.

    pipeline = Pipeline.open(folder / "model.ipynb")
    for answer in ("Cancel", "Delete"):
        assert pipeline.runs()[-1].id == first.id
        earlier.get_by_role("button", name="Delete").click()
        expect(dialog).to_contain_text("cannot be undone")
        lab.screenshot("history-deleting")
        dialog.get_by_role("button", name=answer).click()
        expect(dialog).to_have_count(0)
    expect(earlier).to_have_count(0)
    assert [(run.name, run.pinned) for run in pipeline.runs()] == [(MARKUP, True)]

    if lab.frontend == "lab":
        lab.command("notebook:create-new", cwd="renaming", kernelName="python3")
        expect(lab.sidebar.get_by_role("heading", name="Untitled.ipynb")).to_be_visible()
        lab.tab("Runs")
        expect(lab.sidebar).to_contain_text("No runs yet")
        assert Pipeline.open(old).runs() == []


def test_an_end_out_of_sight_gives_a_notification_that_leads_to_it(lab):
    path = lab.write("ending", GATED, katib_metadata=search(space("k", "int", min=2, max=2)))
    go = lab.root / "ending/go"
    toast = lab.page.locator(".Toastify__toast")

    def show(text):
        expect(toast).to_contain_text(text)
        toast.hover()  # That waits until it has slid in.
        lab.screenshot(f"history-notification-{text.split()[1]}")
        toast.get_by_role("button", name="Show").click()
        expect(toast).to_have_count(0)

    lab.open(path)
    lab.run(None)
    [run] = wait_for(Pipeline.open(lab.root / path).runs)
    Pipeline.open(lab.root / path).label_run(run.id, name=MARKUP)
    lab.tab("Settings")
    lab.page.evaluate("jupyterapp.shell.collapseLeft()")
    go.touch()
    show(f'The run "{MARKUP}" of ending.ipynb succeeded.')
    expect(lab.sidebar.locator(f'.kale-Run[data-run="{run.id}"]')).to_contain_text(MARKUP)
    lab.screenshot("history-shown")

    lab.command("kale-ext:sweep")
    lab.tab("Sweeps")
    expect(lab.sidebar.get_by_role("button", name="Cancel")).to_be_visible()
    lab.tab("Runs")
    lab.page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
    go.touch()
    expect(toast).to_be_visible()
    lab.page.evaluate("delete document.hidden; document.dispatchEvent(new Event('visibilitychange'))")
    show("The sweep of ending.ipynb succeeded.")
    expect(lab.sidebar.get_by_role("tabpanel", name="Sweeps")).to_be_visible()

    if lab.frontend == "lab":
        lab.run(None)
        lab.page.evaluate("jupyterapp.shell.currentWidget.dispose()")
        rename(lab, path, "ending/renamed.ipynb")
        go.touch()
        show("The run of renamed.ipynb succeeded.")
        expect(lab.sidebar.get_by_role("heading", name="renamed.ipynb")).to_be_visible()
        expect(lab.sidebar.locator(".kale-Run")).to_contain_text("Run succeeded")
