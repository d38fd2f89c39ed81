"""The sidebar's forms: what is typed counts, a click counts once, and a failed request says so."""

import json
import re

import pytest
from playwright.sync_api import expect

from support.kfp_server import RefusalError, kfp_server
from support.sweeping import search, space

pytestmark = pytest.mark.slow

NOTEBOOK = """
--- pipeline-parameters
k = 1
x = 0
api_token = ""
--- step:score
import os, time
while os.path.exists("hold"):
    time.sleep(0.05)
loss = 10 * k + x
--- pipeline-metrics
print(loss)
"""
RPC = "**/kale/rpc*"


def record_calls(lab):
    """A list that gets the body of each RPC call."""
    calls = []
    lab.page.on("request", lambda sent: "kale/rpc" in sent.url and calls.append(sent.post_data_json))
    return calls


def params_of(calls, method):
    return [call["params"] for call in calls if call["method"] == method]


def cut(lab, *methods):
    """Let the calls of these methods get no reply."""
    lab.page.route(
        RPC,
        lambda route: (
            route.abort() if route.request.post_data_json["method"] in methods else route.fallback()
        ),
    )


def set_k_in_cell(lab, k):
    lab.retype(0, f'k = {k}\nx = 0\napi_token = ""')


def test_typed_and_computed_parameters(lab):
    text = """
        --- pipeline-parameters
        import os
        from datetime import date
        from pathlib import Path
        day = date(2025, 1, 1)
        folder = Path("in")
        stage = os.getenv("KALE_UNSET", "dev")
        out = folder / "report.csv"
        size = 2**3
        --- step:score
        loss = day.month * 100 + len(stage) * 10 + len(out.parent.name) + size
        --- pipeline-metrics
        print(loss)
        """
    lab.open(lab.write("dates", text))
    day, stage = (lab.sidebar.get_by_role("textbox", name=name) for name in ("day date", "stage str"))
    expect(day).to_have_value("2025-01-01")
    expect(stage).to_have_value("")
    expect(stage).to_have_attribute("placeholder", 'os.getenv("KALE_UNSET", "dev")')
    day.fill("2025-13-01")
    expect(lab.sidebar).to_contain_text("takes a date")
    lab.screenshot("parameters-typed")
    day.fill("2025-03-01")
    stage.fill("prod")
    lab.run()
    expect(lab.metric("loss").locator(".kale-Number")).to_have_text("350")
    expect(lab.sidebar).to_contain_text("The shown run had in/report.csv.")
    lab.screenshot("parameters-computed")


def test_parameters_options_and_double_clicks(lab):
    path = lab.write(
        "typed", NOTEBOOK, katib_metadata=search(space("x", "int", min=1, max=3), maxTrialCount=1)
    )
    hold = lab.root / "typed/hold"
    calls = record_calls(lab)
    lab.open(path)
    k, token = (lab.sidebar.get_by_role("textbox", name=name) for name in ("k int", "api_token"))
    summary, loss = lab.sidebar.locator(".kale-Run"), lab.metric("loss").locator(".kale-Number")
    sample = lab.sidebar.get_by_label("Sample inside statements")

    # A double click starts one run, though the button has turned into Cancel by its second click.
    k.fill("5")
    token.fill("hunter2-hunter2")
    sample.check()
    expect(lab.sidebar.locator("header")).to_contain_text("The next run is sampled")
    hold.touch()
    lab.button("Run").click()
    expect(lab.button("Cancel")).to_be_enabled()
    lab.page.mouse.down(click_count=2)
    lab.page.mouse.up(click_count=2)
    expect(sample).not_to_be_checked()
    hold.unlink()
    expect(summary).to_contain_text("Run succeeded")
    assert [params["sample"] for params in params_of(calls, "start_run")] == [True]
    assert params_of(calls, "cancel_run") == []

    assert "hunter2" not in lab.page.evaluate("JSON.stringify(sessionStorage)")
    cut(lab, "list_runs")
    lab.open(path)
    lab.tab("Runs")
    expect(lab.sidebar).to_contain_text("The runs could not be loaded")
    lab.screenshot("runs-not-loaded")
    lab.tab("Pipeline")
    lab.page.unroute(RPC)
    expect(loss).to_have_text("50")
    expect(lab.sidebar.get_by_role("alert")).to_have_count(0)
    expect(summary).to_contain_text("With k = 5, api_token = [secret]")
    expect(k).to_have_value("5")
    expect(token).to_have_value("")

    # The later edit wins, also while no analysis comes.
    cut(lab, "inspect_notebook")
    set_k_in_cell(lab, 100)
    lab.run()
    expect(loss).to_have_text("1000")
    set_k_in_cell(lab, 7)
    k.fill("4")
    lab.page.unroute(RPC)
    expect(lab.button("Reset k")).to_have_attribute("title", "Back to 7")
    expect(k).to_have_accessible_description("The shown run had 100.")
    lab.screenshot("parameters")
    lab.page.locator(".jp-NotebookPanel-toolbar [data-command='kale-ext:run']").dblclick()
    expect(loss).to_have_text("40")
    assert [params["sample"] for params in params_of(calls, "start_run")] == [True, False, False]

    check_sweeps(lab, calls, hold)


def check_sweeps(lab, calls, hold):
    summary = lab.sidebar.locator("[data-sweep]")
    cut(lab, "list_sweeps")
    lab.tab("Sweeps")
    lab.button("Results").click()
    expect(lab.sidebar.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(lab.sidebar).not_to_contain_text("No sweeps yet")
    lab.page.unroute(RPC)
    expect(lab.sidebar).to_contain_text("No sweeps yet")

    hold.touch()
    set_k_in_cell(lab, 2)
    lab.button("Start sweep").dblclick()
    expect(summary).to_contain_text("Running")
    assert [params["parameters"] for params in params_of(calls, "start_sweep")] == [{}]
    assert params_of(calls, "cancel_sweep") == []
    lab.button("Cancel sweep").click()
    expect(lab.button("Resume")).to_be_visible()
    set_k_in_cell(lab, 3)
    expect(summary).to_contain_text("It cannot go on")
    expect(lab.button("Resume")).to_have_count(0)
    lab.screenshot("cannot-resume")
    set_k_in_cell(lab, 2)
    hold.unlink()
    lab.button("Resume").click()
    expect(summary).to_contain_text("To extend it")

    lab.button("Set up").click()
    lab.sidebar.get_by_role("textbox", name="Trials").fill("2")
    lab.button("Results").click()
    lab.button("Extend").click()
    expect(lab.sidebar.get_by_role("table", name="Trials").locator("tbody tr")).to_have_count(2)
    expect(summary).to_contain_text("Sweep succeeded")

    lab.tab("Pipeline")
    x = lab.sidebar.get_by_role("textbox", name="x int")
    x.fill("9")
    lab.command("kale-ext:use-best")
    expect(x).to_have_value("1")


def test_typed_settings_are_saved_and_checked_and_a_server_that_is_down_says_so(lab):
    path = lab.write("set", NOTEBOOK)
    lab.open(path)
    lab.tab("Settings")
    check_saving(lab, path)
    check_messages(lab)
    with kfp_server() as kubeflow:
        lab.sidebar.get_by_label("Host").fill(kubeflow.url)
        lab.tab("Kubeflow")
        check_outage(lab, kubeflow)


def settings_of(lab):
    return lab.notebook()["metadata"]["kubeflow_notebook"]


def check_saving(lab, path):
    description = lab.sidebar.get_by_label("Description")

    def saved_by(act):
        with lab.page.expect_response(lambda reply: reply.request.method == "PUT" and path in reply.url):
            act()
        return json.loads((lab.root / path).read_text())["metadata"]["kubeflow_notebook"][
            "pipeline_description"
        ]

    description.fill("By key")
    assert saved_by(lambda: lab.page.keyboard.press("ControlOrMeta+s")) == "By key"
    lab.page.wait_for_function("!jupyterapp.shell.currentWidget.context.model.dirty")

    # Autosave calls `save` on a dirty notebook. Typing goes on undisturbed.
    description.fill("By timer ")
    assert lab.page.evaluate("jupyterapp.shell.currentWidget.context.model.dirty")
    assert saved_by(lambda: lab.page.evaluate("jupyterapp.shell.currentWidget.context.save()")) == "By timer"
    lab.page.keyboard.type("too")
    expect(description).to_have_value("By timer too")

    if lab.frontend == "lab":
        lab.command("docmanager:open", path=lab.write("other", "---\nx = 1"))
        expect(lab.sidebar.get_by_role("heading", name="other.ipynb")).to_be_visible()
        lab.command("docmanager:open", path=path)
        expect(lab.sidebar.get_by_role("heading", name="set.ipynb")).to_be_visible()
        lab.tab("Settings")
        expect(description).to_have_value("By timer too")


def check_messages(lab):
    def field(label):
        return lab.sidebar.get_by_role("textbox", name=label)

    def is_check(request):
        return "check_settings" in (request.post_data or "")

    field("Image").fill("Python 3")
    lab.button("Add a volume").click()
    lab.sidebar.get_by_label("Kind of volume").select_option("new_pvc")
    field("Mount point").fill("mnt")
    lab.sidebar.get_by_label("KALE_VOLUME_").check()
    expect(field("Mount point")).to_have_accessible_description(re.compile("such as /data"))

    # The message for Size comes while the button is pressed, and would move it from under the pointer.
    field("Size").fill("0.5")
    held = []
    lab.page.route(RPC, lambda route: held.append(route))
    with lab.page.expect_request(is_check):
        lab.page.keyboard.press("Enter")
    lab.button("Add a volume").hover()
    lab.page.mouse.down()
    with lab.page.expect_request_finished(is_check):
        for route in held:
            route.continue_()
    lab.page.unroute(RPC)
    lab.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    lab.page.mouse.up()
    first, _ = settings_of(lab)["volumes"]
    assert (first["mount_point"], first["size"], first["expose_as_env_var"]) == ("mnt", 0.5, True)

    field("Pipeline root").fill("/data")
    field("Name").fill("My Set")
    lab.page.keyboard.press("Enter")
    for label, text in {"Image": "python:3.12", "Size": "whole number", "Pipeline root": "s3://"}.items():
        expect(field(label)).to_have_attribute("aria-invalid", "true")
        expect(field(label)).to_have_accessible_description(re.compile(text))
    expect(field("Name")).to_have_accessible_description("On Kubeflow it is called my-set.")
    lab.screenshot("setting-problems")

    lab.button("Remove volume 1").dblclick()
    assert [volume["name"] for volume in settings_of(lab)["volumes"]] == ["data-2"]
    field("Image").fill("")
    field("Pipeline root").fill("")
    lab.page.keyboard.press("Enter")
    expect(lab.sidebar.locator("[aria-invalid=true]")).to_have_count(0)


def check_outage(lab, kubeflow):
    def refuse(request):
        raise RefusalError(503, "restarting")

    def refuse_lists(request):
        if "healthz" not in request.path:
            refuse(request)

    answer = kubeflow.before
    runs, alert = lab.sidebar.get_by_role("group", name="Runs on Kubeflow"), lab.sidebar.get_by_role("alert")
    expect(runs).to_contain_text("None in the experiment")
    kubeflow.before = refuse_lists
    lab.sidebar.get_by_label("Experiment").fill("trials")
    lab.page.keyboard.press("Enter")
    expect(runs).to_contain_text("could not be loaded")
    expect(alert).to_contain_text("restarting")
    lab.screenshot("kubeflow-not-loaded")
    kubeflow.before = answer
    expect(runs).to_contain_text("None in the experiment trials")
    expect(alert).to_have_count(0)

    lab.sidebar.get_by_role("textbox", name="k int").fill("4")
    set_k_in_cell(lab, 100)
    lab.button("Upload and run").dblclick()
    expect(runs).to_contain_text("pending")
    assert [run["runtime_config"].get("parameters", {}) for run in kubeflow.tables["runs"]] == [{}]
    kubeflow.before = refuse
    expect(alert).to_contain_text("may be out of date")
    expect(runs).to_contain_text("As last seen")
    lab.screenshot("kubeflow-down")
    kubeflow.before = answer
    expect(alert).to_have_count(0)

    cut(lab, "list_katib_experiments")
    lab.tab("Sweeps")
    lab.button("Katib").click()
    expect(lab.sidebar.get_by_role("group", name="Experiments")).to_contain_text("could not be loaded")
    lab.screenshot("katib-down")
