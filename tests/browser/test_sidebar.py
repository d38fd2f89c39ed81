"""The sidebar in real Chromium, against a real JupyterLab."""

import re
import shutil

from playwright.sync_api import expect

from live_server import EXAMPLES
from server.notebooks import MISSPELT, SUMS, WAITING, notebook, save


def test_the_example_shows_its_pipeline_and_runs(lab):
    shutil.copy(EXAMPLES / "model_comparison.ipynb", lab.root)
    lab.open("model_comparison.ipynb")
    names = ["load", "split", "logistic", "forest", "boosting", "evaluate"]
    expect(lab.sidebar.locator(".kale-Step-name")).to_have_text(names)
    expect(lab.step("forest").locator('[data-source="split"] code')).to_have_text(["X_train", "y_train"])
    expect(lab.step("forest").locator('[data-source="split"]')).not_to_contain_text("inferred")
    expect(lab.step("evaluate").locator('[data-source="split"]')).to_contain_text("inferred")
    expect(lab.metric("test-accuracy")).to_have_text("\N{EN DASH}")
    lab.screenshot("example")

    lab.sidebar.get_by_label("n_trees").fill("40")
    lab.button("Run").click()
    expect(lab.sidebar.get_by_text("Run succeeded")).to_be_visible()
    [run] = lab.server.call("list_runs", path="model_comparison.ipynb")
    assert run["parameters"]["n_trees"] == 40
    expect(lab.metric("test-accuracy")).to_have_text(re.compile(r"0\.9\d*"))
    expect(lab.metric("test-accuracy")).to_have_attribute("title", str(run["metrics"]["test-accuracy"]))
    expect(lab.sidebar.locator('[data-step][data-status="succeeded"]')).to_have_count(len(names))
    lab.step("forest").get_by_text("Log", exact=True).click()
    expect(lab.step("forest")).to_contain_text("Random forest: AUC")
    lab.screenshot("example-run")


def test_compiling_names_the_package_and_shows_its_script(lab):
    save(lab.root / "compiled.ipynb", SUMS)
    lab.open("compiled.ipynb")
    lab.button("Compile").click()
    assert (lab.root / lab.sidebar.locator(".kale-Banner code").inner_text()).is_file()
    lab.sidebar.get_by_text("Script", exact=True).click()
    expect(lab.sidebar.locator(".kale-Banner pre")).to_contain_text("dsl.pipeline")
    lab.screenshot("compiled")


def test_a_problem_leads_to_its_line_and_goes_with_an_unsaved_edit(lab):
    saved = save(lab.root / "misspelt.ipynb", MISSPELT).read_text()
    lab.open("misspelt.ipynb")
    expect(lab.sidebar.locator(".kale-Problem")).to_contain_text("Did you mean 'numbers'?")
    expect(lab.button("Run")).to_be_disabled()
    expect(lab.button("Compile")).to_be_disabled()
    lab.screenshot("problem")

    lab.button("Cell 2, line 2").click()
    expect(lab.page.locator(".jp-Cell .cm-content").nth(1)).to_be_focused()
    lab.page.keyboard.type("print('sum', sum(numbers))  # ")
    expect(lab.sidebar.locator(".kale-Problem")).to_have_count(0)
    expect(lab.step("add").locator('[data-source="load"] code')).to_have_text("numbers")
    lab.button("Run").click()
    lab.step("add").get_by_text("Log", exact=True).click()
    expect(lab.step("add")).to_contain_text("sum 6")
    assert (lab.root / "misspelt.ipynb").read_text() == saved


def test_a_failure_and_a_refusal_are_shown_as_text(lab):
    markup = "<img src=x id=planted>"
    cells = [
        ("pipeline-parameters", "count = 1"),
        ("step:shout", f"print({markup!r} * count)\nsound = int({markup!r})"),
        ("step:listen", "print(sound)"),
    ]
    save(lab.root / "markup.ipynb", notebook(*cells))
    lab.open("markup.ipynb")
    lab.sidebar.get_by_label("count").fill(markup)
    lab.button("Run").click()
    expect(lab.sidebar.get_by_role("alert")).to_contain_text(markup)
    lab.screenshot("refusal")

    lab.sidebar.get_by_label("count").fill("")
    lab.button("Run").click()
    expect(lab.step("shout").locator(".kale-Failure")).to_contain_text(markup)
    expect(lab.step("shout").get_by_role("button", name="Cell 2, line 2")).to_be_visible()
    expect(lab.step("listen")).to_contain_text("skipped")
    lab.step("shout").get_by_text("Log", exact=True).click()
    expect(lab.step("shout").locator("pre")).to_contain_text(markup)
    expect(lab.page.locator("#planted")).to_have_count(0)
    lab.screenshot("failure")


def test_a_run_survives_a_reload_and_can_be_cancelled(lab):
    save(lab.root / "waiting.ipynb", WAITING)
    lab.open("waiting.ipynb")
    lab.button("Run").click()
    expect(lab.step("wait")).to_contain_text("running")

    lab.open("waiting.ipynb")
    lab.step("wait").get_by_text("Log", exact=True).click()
    expect(lab.step("wait")).to_contain_text("waiting for go")
    lab.screenshot("running")
    lab.button("Cancel").click()
    expect(lab.sidebar.get_by_text("Run cancelled")).to_be_visible()
    expect(lab.button("Run")).to_be_enabled()


def test_it_follows_the_active_notebook_and_outlasts_a_lost_connection(lab):
    save(lab.root / "sums.ipynb", SUMS)
    shutil.copy(EXAMPLES / "wine_clusters_untagged.ipynb", lab.root)
    lab.open()
    expect(lab.sidebar).to_contain_text("No notebook")
    lab.screenshot("no-notebook")

    lab.page.route("**/kale/rpc*", lambda route: route.abort())
    lab.command("docmanager:open", path="sums.ipynb")
    expect(lab.sidebar.get_by_role("alert")).to_contain_text("cannot be reached")
    lab.page.unroute("**/kale/rpc*")
    expect(lab.sidebar.locator(".kale-Step-name")).to_have_text(["load", "add"])
    expect(lab.sidebar.get_by_role("alert")).to_have_count(0)

    lab.command("docmanager:open", path="wine_clusters_untagged.ipynb")
    expect(lab.sidebar.get_by_role("heading", name="wine_clusters_untagged.ipynb")).to_be_visible()
    expect(lab.sidebar).to_contain_text("these steps are proposed")
    expect(lab.step("add")).to_have_count(0)
    lab.screenshot("untagged")

    lab.command("docmanager:open", path="sums.ipynb")
    expect(lab.step("add")).to_be_visible()
    lab.page.route("**/kale/rpc*", lambda route: route.fulfill(status=404))
    lab.command("notebook:insert-cell-below")
    expect(lab.sidebar.get_by_role("alert")).to_contain_text("server extension is not running")
