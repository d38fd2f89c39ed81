"""Runs, their outputs, metrics and history."""

import pytest
from playwright.sync_api import expect

from kale_ext import Pipeline
from kale_ext.model.run import StatementNote
from kale_ext.store.project import ProjectStore
from kale_ext.store.run_lock import RunLock

pytestmark = pytest.mark.slow

SCORES = """
    --- functions
    class Scale:
        def of(self, number):
            return number * factor
    --- pipeline-parameters
    factor = 2
    label = "sum"
    negate = False
    --- step:load
    numbers = [1, 2, 3]
    --- step:add prev:load
    numbers.append(4)
    total = Scale().of(sum(numbers)) * (-1 if negate else 1)
    print(label, total)
    --- step:count prev:add
    count = len(numbers)
    --- pipeline-metrics
    print(total)
    print(count)
    --- skip
    print("in the kernel:", numbers, Scale().of(1))
"""
MARKUP = "<img src=x id=planted onerror=document.title=7>"


def test_parameters_cache_metrics_history_and_the_kernel(lab):
    lab.open(lab.write("scores", SCORES))
    lab.tab("Runs")
    expect(lab.sidebar).to_contain_text("No runs yet")
    lab.screenshot("no-runs")
    lab.tab("Pipeline")
    lab.step("add").click()
    lab.run(button="Run up to here")
    expect(lab.step("count")).to_have_attribute("data-status", "skipped")
    expect(lab.details("add").get_by_role("log")).to_have_text("sum 20")

    factor = lab.sidebar.get_by_role("textbox", name="factor")
    factor.fill("1.5")
    expect(factor).to_have_attribute("aria-invalid", "true")
    lab.button("Run").click()
    expect(lab.sidebar.get_by_role("alert")).to_contain_text("factor")
    lab.screenshot("refusal")
    factor.fill("3")
    lab.sidebar.get_by_role("checkbox", name="negate").check()
    lab.button("What would run?").click()
    expect(lab.sidebar.locator(".kale-Banner")).to_contain_text("add runs: the parameter")
    lab.screenshot("dry-run")
    lab.run()
    expect(lab.step("load")).to_have_accessible_name("load, cached")
    expect(lab.details("add")).to_contain_text("Not from the cache: the parameter")
    expect(lab.metric("total").locator(".kale-Number")).to_have_text("-30")
    expect(lab.metric("total").locator(".kale-Change")).to_have_text("▼ \N{MINUS SIGN}50")
    expect(lab.metric("total").get_by_role("img")).to_have_accessible_name(
        "total over 2 runs, between -30 and 20"
    )
    lab.screenshot("metrics")

    lab.tab("Runs")
    table = lab.sidebar.get_by_role("table")
    expect(table.get_by_role("row", name="factor").get_by_role("cell")).to_have_text(["2", "3"])
    expect(table.get_by_role("row", name="total").get_by_role("cell").first).to_have_text("20")
    lab.screenshot("history")
    lab.sidebar.locator("li[data-run] .kale-Step-head").last.click()
    expect(lab.metric("total").locator(".kale-Number")).to_have_text("20")
    lab.button("Show the latest").click()

    for button, printed in {
        "As after the step": "[1, 2, 3, 4] 3",
        "As before the step": "[1, 2, 3] 3",
    }.items():
        lab.step("add").click()
        lab.command("kale-ext:load-into-kernel")
        lab.screenshot("load-dialog")
        lab.page.get_by_role("dialog").get_by_role("button", name=button).click()
        expect(lab.sidebar.locator(".kale-Banner")).to_contain_text("Loaded numbers")
        lab.cell(6).locator(".cm-content").click()
        lab.page.keyboard.press("Control+Enter")
        expect(lab.cell(6).locator(".jp-OutputArea")).to_contain_text(f"in the kernel: {printed}")
        lab.button("Dismiss").click()

    lab.button("Verify").click()
    expect(lab.sidebar).to_contain_text("The pipeline gives what Run All gives")
    lab.screenshot("verified")
    lab.sidebar.get_by_label("Engine").select_option("dask")
    lab.sidebar.get_by_label("Use the cache").uncheck()
    lab.run()
    expect(lab.sidebar.locator(".kale-Run")).to_contain_text("on dask")
    expect(lab.step("load")).to_have_attribute("data-status", "succeeded")


def test_a_run_outlives_a_reload_and_a_busy_kernel_and_can_be_cancelled(lab):
    path = lab.write(
        "waiting",
        """
        --- step:wait
        import os, time, matplotlib.pyplot as plt
        plt.plot([1, 3, 2])
        plt.show()
        for gate in ("one", "two"):
            print("waiting for", gate)
            while not os.path.exists(gate):
                time.sleep(0.05)
        --- step:after prev:wait
        x = 1
        --- skip
        import time
        time.sleep(60)
        """,
    )
    lab.open(path)
    lab.page.locator(".jp-NotebookPanel-toolbar [data-command='kale-ext:run']").click()
    expect(lab.step("wait")).to_have_attribute("data-status", "running")

    lab.open(path)
    lab.cell(2).locator(".cm-content").click()
    lab.page.keyboard.press("Control+Enter")
    expect(lab.cell(2).locator(".jp-InputPrompt")).to_have_text("[*]:")
    lab.step("wait").click()
    log = lab.details("wait").get_by_role("log")
    expect(log).to_contain_text("waiting for one")
    expect(lab.details("wait").get_by_alt_text("A picture that the step drew")).to_be_visible()
    expect(lab.step("after")).to_have_attribute("data-status", "waiting")
    (lab.root / "waiting/one").touch()
    expect(log).to_contain_text("waiting for two")
    lab.screenshot("running")
    lab.button("Cancel").click()
    expect(lab.sidebar.get_by_text("Run cancelled")).to_be_visible()
    expect(lab.button("Run")).to_be_enabled()
    lab.screenshot("cancelled")

    (lab.root / "waiting/two").touch()
    with RunLock(lab.root / path).hold(print, lambda: False):
        lab.button("Run").click()
        expect(lab.sidebar.get_by_text("Queued", exact=True)).to_be_visible()
        lab.screenshot("queued")
    expect(lab.sidebar.locator(".kale-Run")).to_contain_text("Run succeeded")


def test_a_failure_leads_to_its_line_and_markup_stays_harmless(lab):
    text = f"""
        --- step:shout
        from IPython.display import HTML, Javascript
        print({MARKUP!r})
        display(HTML("<b>bold</b>" + {MARKUP!r}), Javascript("document.title = 7"))
        sound = int({MARKUP!r})
        --- step:listen
        print(sound)
    """
    lab.open(lab.write("markup", text))
    lab.command("kale-ext:cell-outputs")  # Off: under the cells, one's own outputs may run scripts.
    lab.run("failed")
    expect(lab.sidebar.locator(".kale-Run .kale-Failure")).to_contain_text(MARKUP)
    expect(lab.cell(0).locator(".kale-Mark")).to_contain_text(MARKUP)
    expect(lab.step("listen")).to_have_accessible_name("listen, not run")
    lab.button("Cell 1, line 4").first.click()
    expect(lab.cell(0).locator(".cm-content")).to_be_focused()
    expect(lab.details("shout").get_by_role("log")).to_contain_text(MARKUP)
    expect(lab.details("shout").locator("b")).to_have_text("bold")
    expect(lab.page.locator("[onerror]")).to_have_count(0)
    assert lab.page.title() != "7"
    lab.screenshot("failure")

    lab.retype(0, "sound = 1")
    expect(lab.step("shout")).to_have_accessible_name("shout, stale, its code changed")
    expect(lab.cell(0).locator(".kale-Mark")).to_have_count(0)
    lab.run()
    lab.button("list").click()
    lab.retype(1, "print(sound")
    expect(lab.step("listen").locator(".kale-Step-outcome")).to_have_text("has errors")
    expect(lab.sidebar.locator(".kale-Run")).to_contain_text("edited since")
    lab.screenshot("edited")


def test_an_engine_is_offered_and_sent_only_the_options_that_it_takes(lab):
    def is_start(request):
        return '"start_run"' in (request.post_data or "")

    def refuse_runs(route):
        if is_start(route.request):
            route.fulfill(json={"error": {"code": -32000, "message": "Not in this test."}})
        else:
            route.continue_()

    def engine_params_of_a_run():
        with lab.page.expect_request(is_start) as request:
            lab.command("kale-ext:run")
        expect(lab.sidebar.get_by_role("alert")).to_contain_text("Not in this test.")
        params = request.value.post_data_json["params"]
        return {key: params[key] for key in ("engine", "scheduler", "cluster", "store") if key in params}

    lab.page.route("**/kale/rpc*", refuse_runs)
    lab.open(lab.write("engines", "--- step:a\nx = 1"))
    engine = lab.sidebar.get_by_label("Engine")
    store = lab.sidebar.get_by_label("Store")
    cache = lab.sidebar.get_by_label("Use the cache")
    expect(engine.locator("option")).to_have_text(["This machine", "Dask", "Kubeflow package, locally"])
    expect(store).to_have_count(0)
    expect(cache).to_be_visible()

    engine.select_option("dask")
    expect(lab.sidebar.get_by_label("Scheduler")).to_be_visible()
    lab.sidebar.get_by_label("Slurm cluster").fill("gpu")
    store.fill("shared")
    store.press("Enter")
    lab.screenshot("dask-options")
    on_dask = {"engine": "dask", "scheduler": None, "cluster": "gpu", "store": "shared"}
    assert engine_params_of_a_run() == on_dask

    engine.select_option("kfp-local")
    expect(store).to_have_count(0)
    expect(cache).to_have_count(0)
    assert engine_params_of_a_run() == {"engine": "kfp-local"}

    # With the sidebar closed, a notebook without tags is not analysed until the run is asked for.
    engine.select_option("dask")
    lab.show_sidebar()
    expect(lab.sidebar).to_be_hidden()
    lab.command("docmanager:open", path=lab.write("unanalysed", "---\ny = 2"))
    expect(lab.cell(0)).to_contain_text("y = 2")
    assert engine_params_of_a_run() == on_dask


def test_reused_statements_are_counted_and_the_other_slow_ones_explained(lab):
    name = lab.write("reuse", "--- step:fit\nx = sum([1])\ny = sum([2])")
    Pipeline.open(lab.root / name).run()
    store = ProjectStore(lab.root / name)
    (record,) = store.runs()
    (step,) = record.steps
    step.reused, step.reused_seconds = 2, 9.81
    step.reuse_notes = [
        StatementNote("c0", 1, "x = sum([1])", 0.2, "effect", "it writes a file"),
        StatementNote("c0", 2, "y = sum([2])", 4.5, "unseeded", "it draws random numbers without a seed"),
    ]
    store.save_run(record)

    lab.open(name)
    expect(lab.sidebar.locator(".kale-Run")).to_contain_text("2 statements reused, 9.8 s saved")
    lab.step("fit").click()
    expect(lab.details("fit")).to_contain_text("2 statements reused, 9.8 s saved.")
    expect(lab.details("fit")).to_contain_text("y = sum([2]) ran for 4.5 s: it draws random numbers without")
    expect(lab.details("fit")).not_to_contain_text("it writes a file")
    expect(lab.details("fit").get_by_role("button", name="line 2")).to_be_visible()
    lab.screenshot("reuse")
