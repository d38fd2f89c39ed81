"""What the sidebar shows when there is no pipeline to show, and what opening a notebook costs."""

import json

import pytest
from playwright.sync_api import expect

from support.notebooks import notebook_json

pytestmark = pytest.mark.slow

SUMS = "--- step:load\nnumbers = [1, 2]\n--- step:add\nprint(sum(numbers))"


def test_every_state_without_a_pipeline_is_explained(lab):
    lab.open()
    expect(lab.sidebar).to_contain_text("No notebook")
    lab.screenshot("no-notebook")
    # Kale's own plugin has kale:compile and kale:run, and fails to start if either is taken.
    commands = lab.page.evaluate("jupyterapp.commands.listCommands()")
    assert {name.partition(":")[0] for name in commands if name.startswith("kale")} == {"kale-ext"}

    lab.page.route("**/kale/rpc*", lambda route: route.abort())
    lab.command("docmanager:open", path=lab.write("sums", SUMS))
    expect(lab.sidebar.get_by_role("alert")).to_contain_text("cannot be reached")
    lab.screenshot("connection-lost")
    lab.page.unroute("**/kale/rpc*")
    expect(lab.step("add")).to_be_visible()
    expect(lab.sidebar.get_by_role("alert")).to_have_count(0)

    lab.page.route("**/kale/rpc*", lambda route: route.abort())
    lab.command("notebook:insert-cell-below")
    expect(lab.sidebar.get_by_role("alert")).to_contain_text("may be out of date")
    expect(lab.step("add")).to_be_visible()
    lab.screenshot("out-of-date")
    lab.page.route("**/kale/rpc*", lambda route: route.fulfill(status=404))
    expect(lab.sidebar.get_by_role("alert")).to_contain_text("jupyter server extension enable")
    lab.screenshot("extension-missing")
    lab.page.unroute("**/kale/rpc*")
    lab.button("Try again").click()
    expect(lab.step("add")).to_be_visible()

    lab.command("docmanager:open", path=lab.write("empty", "---\n"))
    expect(lab.sidebar).to_contain_text("No steps yet")
    lab.screenshot("no-steps")
    lab.button("Tag the active cell").click()
    expect(lab.page.get_by_role("form", name="Pipeline tags").get_by_label("Name")).to_be_focused()
    lab.page.keyboard.press("Escape")
    expect(lab.page.get_by_role("form", name="Pipeline tags")).to_have_count(0)

    in_r = notebook_json("---\nx <- 1") | {"metadata": {"language_info": {"name": "R"}}}
    (lab.root / "in_r.ipynb").write_text(json.dumps(in_r))
    lab.page.evaluate("""jupyterapp.commands.execute('docmanager:open',
        {path: 'in_r.ipynb', kernelPreference: {shouldStart: false, canStart: false}}).then(() => 0)""")
    expect(lab.sidebar).to_contain_text("Not a Python notebook")
    lab.screenshot("not-python")


def test_opening_a_notebook_changes_nothing_and_starts_no_kernel(lab):
    calls = []
    api_posts = []

    def record(request):
        if "kale/rpc" in request.url:
            calls.append(request.post_data_json)
        if request.method == "POST" and "/api/" in request.url:
            api_posts.append(request.url)

    lab.page.on("request", record)
    lab.open(lab.write("plain", "---\nx = 1"), sidebar=False)
    lab.retype(0, "x = 2")
    lab.page.wait_for_timeout(500)
    assert calls == []

    path = lab.write("untouched", SUMS, pipeline_name="sums")
    lab.command("docmanager:open", path=path)
    expect(lab.page.locator(".kale-CellLabel-name:visible")).to_have_text(["load", "add"])
    lab.show_sidebar()
    for tab in ("Settings", "Runs", "Pipeline"):
        lab.tab(tab)
    lab.step("add").click()
    written = json.loads((lab.root / path).read_text())
    shown = lab.notebook()
    assert shown["metadata"]["kubeflow_notebook"] == written["metadata"]["kubeflow_notebook"]
    assert lab.tags() == ["step:load", "step:add"]
    assert [cell["source"] for cell in shown["cells"]] == [cell["source"] for cell in written["cells"]]
    reading = {"inspect_notebook", "list_runs", "list_sweeps", "check_settings"}
    assert {call["method"] for call in calls} == reading
    assert not any("/api/kernels" in url for url in api_posts)
    assert sum("/api/sessions" in url for url in api_posts) <= 2
    assert not (lab.root / "untouched/.kale").exists()
