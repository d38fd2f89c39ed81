"""Problems and their fixes, tagging, and settings."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.live_server import EXAMPLES
from support.notebooks import write_notebook

pytestmark = pytest.mark.slow


def test_problems_are_listed_marked_and_fixed(lab):
    text = "--- step:load\nnumbers = [1, 2, 3]\n--- step:add prev:lod\nstart = 0\ntotal = sum(numbrs)\n"
    lab.open(lab.write("problems", text + "--- setp:show\nprint(total)"))
    problems = lab.sidebar.locator(".kale-Problem")
    expect(problems).to_have_count(3)
    expect(lab.cell(1).locator(".kale-Mark").last).to_contain_text("'numbrs' is not defined")
    expect(lab.step("add")).to_have_accessible_name("add, has errors")
    expect(lab.button("Run")).to_be_disabled()
    expect(lab.button("Compile")).to_be_disabled()
    lab.screenshot("problems")

    lab.button("Cell 2, line 2").click()
    expect(lab.cell(1).locator(".cm-content")).to_be_focused()
    assert (
        lab.page.evaluate("jupyterapp.shell.currentWidget.content.activeCell.editor.getCursorPosition().line")
        == 1
    )
    lab.cell(1).get_by_role("button", name="Change to 'numbers'").click()
    expect(problems).to_have_count(2)
    lab.button("Change to 'prev:load'").click()
    expect(problems).to_have_count(1)
    lab.button("Change to 'step:show'").click()
    expect(problems).to_have_count(0)
    expect(lab.page.locator(".kale-Mark")).to_have_count(0)
    assert lab.tags() == ["step:load", "step:add prev:load", "step:show"]
    lab.run()


def test_tags_are_set_in_place_and_undone(lab):
    text = "--- step:load raises-exception\nx = 1\n--- step:train prev:load\ny = x\n"
    text += "---\nz = y\n--- step:show prev:train\nz"
    lab.open(lab.write("tagging", text))
    expect(lab.page.locator(".kale-CellLabel-name")).to_have_text(["load", "train", "train", "show"])
    original = lab.tags()
    form = lab.page.get_by_role("form", name="Pipeline tags")

    lab.page.get_by_label("load: edit tags").click()
    expect(form.get_by_label("Name")).to_be_focused()
    lab.page.keyboard.press("End")
    lab.page.keyboard.type("_data")  # These are also the notebook's shortcuts.
    form.get_by_label("Cache").select_option("disabled")
    form.get_by_label("Retries").fill("2")
    form.get_by_label("Image").fill("python:3.12")
    form.get_by_role("button", name="Add a secret").click()
    for label, value in {"Secret 1": "db", "Key 1": "password", "Variable 1": "PASSWORD"}.items():
        form.get_by_label(label, exact=True).fill(value)
    form.get_by_role("button", name="Add a limit").click()
    form.get_by_label("Resource 1").fill("memory")
    form.get_by_label("Amount 1").fill("lots")
    lab.page.keyboard.press("Enter")
    expect(form.get_by_role("alert")).to_contain_text("'lots'")
    lab.screenshot("tag-editor")
    assert lab.tags() == original
    form.get_by_label("Amount 1").fill("2Gi")
    form.get_by_role("button", name="Add a limit").click()
    form.get_by_label("Resource 2").fill("cpu")
    expect(form.get_by_label("Resource 1")).to_have_value("memory")
    form.get_by_role("button", name="Remove limit 2").click()
    form.get_by_label("Amount 1").focus()
    lab.page.keyboard.press("Enter")
    expect(lab.details("load_data").locator('[data-line="Resources"]')).to_contain_text("memory 2Gi")
    settings = "limit:memory:2Gi secret:db:password:PASSWORD image:python:3.12 retry:2 cache:disabled"
    assert lab.tags()[:2] == [f"step:load_data {settings} raises-exception", "step:train prev:load_data"]
    lab.screenshot("tagged")

    lab.cell(2).locator(".cm-content").click(button="right")
    lab.page.get_by_role("menuitem", name="Edit Cell's Pipeline Tags").click()
    form.get_by_label("Name").fill("score")
    form.get_by_role("checkbox", name="train").check()
    form.get_by_role("button", name="Apply").click()
    expect(lab.step("score")).to_be_visible()
    lab.page.get_by_label("train: edit tags").click()
    form.get_by_role("button", name="Clear tags").click()
    expect(lab.step("train")).to_have_count(0)
    assert lab.tags()[1:] == ["", "step:score prev:load_data", "step:show prev:load_data"]

    lab.page.get_by_label("show: edit tags").click()
    form.get_by_label("Kind").select_option("skip")
    form.get_by_role("button", name="Apply").click()
    expect(lab.cell(3).locator(".kale-CellLabel-name")).to_have_text("skipped")
    lab.button("Undo").click()
    expect(lab.step("show")).to_be_visible()
    for _ in range(3):
        lab.command("kale-ext:undo")
    expect(lab.step("load")).to_be_visible()
    assert lab.tags() == original
    lab.command("kale-ext:redo")
    expect(lab.step("load_data")).to_be_visible()


def test_from_an_untagged_notebook_to_a_run_in_three_clicks(lab):
    shutil.copy(EXAMPLES / "wine_clusters_untagged.ipynb", lab.root)
    lab.open("wine_clusters_untagged.ipynb")
    expect(lab.sidebar).to_contain_text("Suggested steps")
    expect(lab.page.locator('.kale-CellLabel[data-mode="proposed"]').first).to_be_visible()
    assert not any(lab.tags())
    lab.screenshot("untagged")
    lab.button("Apply tags").click()
    expect(lab.sidebar).not_to_contain_text("Suggested steps")
    assert (
        sum(tags.startswith("step:") for tags in lab.tags()) == lab.sidebar.locator("[data-step]").count() > 1
    )
    lab.run(outcome=None)
    lab.button("Cancel").click()

    partly = (
        "--- markdown\n# Load\n---\nx = [1]\n--- markdown\n# Grow\n---\ny = x * 2\n--- step:show\nprint(y)"
    )
    lab.command("docmanager:open", path=lab.write("partly", partly))
    lab.button("Suggest steps").click()
    expect(lab.step("grow")).to_be_visible()
    lab.button("Discard").click()
    expect(lab.step("grow")).to_have_count(0)
    assert lab.tags() == ["", "", "", "", "step:show"]


def test_settings_are_stored_and_compile_opens_the_result(lab):
    lab.open(lab.write("settings", "--- step:a\nx = 1", docker_image="old:1", of_another_tool=1))
    lab.tab("Settings")
    expect(lab.sidebar.get_by_label("Image")).to_have_value("old:1")
    lab.button("Add a volume").click()
    lab.sidebar.get_by_label("Kind of volume").select_option("new_pvc")
    lab.sidebar.get_by_label("KALE_VOLUME_").check()
    typed = {"Name": "nightly", "Description": "Every night", "Experiment": "trials", "Image": "python:3.12"}
    typed |= {"Mount point": "/mnt", "Package indexes": "https://a.example/s, https://b.example/s"}
    for label, text in typed.items():
        lab.sidebar.get_by_label(label, exact=True).fill(text)
        lab.page.keyboard.press("Enter")
    assert lab.notebook()["metadata"]["kubeflow_notebook"] == {
        "of_another_tool": 1,
        "pipeline_name": "nightly",
        "pipeline_description": "Every night",
        "experiment_name": "trials",
        "base_image": "python:3.12",
        "pip_index_urls": ["https://a.example/s", "https://b.example/s"],
        "volumes": [
            {
                "type": "new_pvc",
                "name": "data",
                "mount_point": "/mnt",
                "size": 1,
                "size_type": "Gi",
                "expose_as_env_var": True,
            }
        ],
    }
    lab.screenshot("settings")

    lab.button("Compile").click()
    expect(lab.page.locator(".kale-Script")).to_contain_text("generated by kale-ext")
    expect(lab.sidebar.get_by_role("alert")).to_have_count(0)
    package = lab.root / lab.sidebar.locator(".kale-Banner code").inner_text()
    assert "Every night" in package.read_text()
    with lab.page.expect_download() as download:
        lab.page.get_by_text(f"Download {package.name}").click()
    assert Path(download.value.path()).read_bytes() == package.read_bytes()
    lab.screenshot("compiled")


def test_a_notebook_is_included_and_its_problems_are_shown(lab):
    path = lab.write("composed", "--- step:load\nrows = [1]\n---\n# the rest")
    write_notebook(
        lab.root / "composed", "--- markdown\n--- step:add\nn = 0\ntotal = sum(rws)", "child.ipynb"
    )
    lab.open(path)
    lab.cell(1).get_by_label("edit tags").click()
    form = lab.page.get_by_role("form", name="Pipeline tags")
    form.get_by_label("Kind").select_option("notebook")
    form.get_by_label("Name").fill("sub")
    form.get_by_label("Path").fill("child.ipynb")
    lab.page.keyboard.press("Enter")
    expect(lab.cell(1).locator(".kale-CellLabel-name")).to_have_text("notebook sub")
    expect(lab.cell(1).locator(".kale-Mark")).to_contain_text("'rws' is not defined")
    expect(lab.button("child.ipynb, cell 2, line 2")).to_be_visible()
    lab.screenshot("reference")

    write_notebook(lab.root / "composed", "--- markdown\n--- step:add\nn = 0\nrows[0] / n", "child.ipynb")
    expect(lab.cell(1).locator(".kale-Mark")).to_have_count(0)
    lab.run("failed")
    lab.cell(1).get_by_role("button", name="run failed, child.ipynb, cell 2, line 2").click()
    expect(lab.cell(1).locator(".cm-content:focus")).to_contain_text("rows[0] / n")
