"""The Sweeps tab: setting up a search, its results, and Katib's experiments."""

import csv
from operator import itemgetter

import pytest
from playwright.sync_api import expect

from kale_ext.katib.models import KatibExperiment
from kale_ext.model.sweep import Point, SweepRecord, Trial
from kale_ext.sweeps.spec import read_spec
from kale_ext.sweeps.tables import series, trial_table
from kale_ext.util.json_codec import encode
from support.sweeping import search, space

pytestmark = pytest.mark.slow

STARTED = "2026-01-05T10:00:00Z"
NOTEBOOK = """
--- pipeline-parameters
rate = 0.01  # how fast
kind = "plain"
--- step:fit
import math, kale_ext
assert rate > 0.001 or kind == "plain", "<i>too slow</i>"
loss = abs(math.log10(rate) + 1) + (0.5 if kind == "plain" else 0.25)
for epoch in range(1, 9):
    kale_ext.log_metric("loss", loss + 1 / epoch)
print("fitted", kind)
--- pipeline-metrics
print(loss)
"""


def test_setting_up_running_and_using_a_sweep(lab):
    lab.open(lab.write("swept", NOTEBOOK, katib_metadata={"resumePolicy": "Never"}))
    lab.tab("Sweeps")
    rate, kind = (lab.sidebar.get_by_role("group", name=f"Values of {name}") for name in ("rate", "kind"))

    def enter(form, label, text):
        form.get_by_role("textbox", name=label).fill(text)
        lab.page.keyboard.press("Enter")

    rate.get_by_label("rate").check()
    kind.get_by_label("kind").check()
    enter(kind, "Values", 'plain, "<b>a,b"')
    lab.sidebar.get_by_label("Search with").select_option("grid")
    expect(lab.sidebar.get_by_role("alert")).to_contain_text("step")
    lab.screenshot("sweep-form")
    rate.get_by_label("Kind of values").select_option("discrete")
    enter(rate, "Values", "0.001, 0.1, 1")
    expect(lab.sidebar.get_by_role("alert")).to_have_count(0)
    stored = lab.notebook()["metadata"]["kubeflow_notebook"]["katib_metadata"]
    assert stored["resumePolicy"] == "Never"
    assert stored["objective"] == {"type": "minimize", "objectiveMetricName": "loss"}
    lists = [["0.001", "0.1", "1"], ["plain", "<b>a,b"]]
    assert [space["feasibleSpace"] for space in stored["parameters"]] == [{"list": each} for each in lists]

    lab.button("Start sweep").click()
    expect(lab.sidebar).to_contain_text("Sweep succeeded")
    rows = lab.sidebar.get_by_role("table", name="Trials").locator("tbody tr")
    lab.button("loss").click()
    expect(rows.first).to_contain_text("★0.250.1<b>a,b")
    expect(rows.last).to_contain_text("Failed")
    expect(lab.sidebar.get_by_role("img", name="loss over 9 points, ending at 0.25")).to_be_visible()
    expect(lab.sidebar.locator(".kale-Chart-point title").nth(1)).to_have_text("loss at index 1: 0.75")
    with lab.page.expect_download() as saved:
        lab.button("Download all points").click()
    points = list(csv.DictReader(saved.value.path().read_text().splitlines()))
    assert [int(point["index"]) for point in points] == list(range(9))
    lab.screenshot("sweep-curve")
    rows.first.get_by_role("button").press("End")
    expect(lab.sidebar.locator(".kale-Trial")).to_contain_text("<i>too slow</i>")
    with lab.page.expect_download() as saved:
        lab.button("Download CSV").click()
    header, *trials = csv.reader(saved.value.path().read_text().splitlines())
    assert header == ["Status", "trialName", "loss", "rate", "kind"]
    assert len(trials) == 6

    lab.button("Use the best parameters").click()
    expect(lab.cell(0)).to_contain_text('rate = 0.1  # how fastkind = "<b>a,b"')
    lab.screenshot("sweep-results")
    lab.button("Undo").click()
    expect(lab.cell(0)).to_contain_text('rate = 0.01  # how fastkind = "plain"')

    lab.button("Open the sweeps wide").click()
    wide = lab.page.get_by_role("region", name="Sweep results")
    wide.get_by_role("row").filter(has_text="★").click()
    expect(wide.get_by_role("img", name="rate, kind, loss of 5 trials")).to_be_visible()
    wide.get_by_role("button", name="Open run").click()
    expect(lab.metric("loss")).to_contain_text("0.25")
    lab.screenshot("sweep-wide")
    lab.tab("Runs")
    expect(lab.sidebar).to_contain_text("No runs yet")
    lab.run()  # It brings up the Pipeline tab.

    lab.tab("Sweeps")
    check_katib(lab, wide)


def check_katib(lab, wide):
    """Check the Katib page against made-up replies of the server, so that no cluster is needed."""
    spec = read_spec(search(space("rate", "double", min=0.001, max=1, distribution="logUniform")))
    trials = [
        Trial(f"tuned-{n}", "Succeeded", {"rate": 0.1**n}, {"loss": n}, kfp_run=f"r{n}") for n in (1, 2)
    ]
    record = SweepRecord("tuned", "swept.ipynb", "katib", STARTED, spec, trials=trials, best="tuned-1")
    listed = KatibExperiment("tuned", "ada", "running", "Running", "", STARTED, 2, 12, "swept.ipynb")
    points = [Point("loss", 3, 0), Point("loss", 2, 0.5), Point("loss", 1, 60)]
    curve = series(points, spec.objective)
    replies = {
        "list_katib_experiments": [encode(listed)],
        "get_katib_sweep": {"sweep": encode(record), "table": encode(trial_table(record)), "csv": ""},
        "get_katib_series": {"table": encode(curve), "csv": "", "points": encode(points)},
        "get_run": {"link": "http://127.0.0.1/#/runs/details/r1"},
        "stop_katib_experiment": True,
        "delete_katib_experiment": True,
    }
    params_by_method = {}

    def answer(route):
        method, params = itemgetter("method", "params")(route.request.post_data_json)
        if "katib" not in method and method not in replies:
            return route.continue_()
        params_by_method[method] = params
        refusal = {"error": {"code": -32006, "message": "You are <b>not allowed</b>."}}
        route.fulfill(json={"result": replies[method]} if method in replies else refusal)

    lab.page.route("**/kale/rpc*", answer)
    lab.button("Katib").click()
    lab.sidebar.get_by_label("Store for the worker").fill("s3://bucket ")
    lab.sidebar.get_by_label("Use Kubeflow's cache").uncheck()
    lab.button("Upload and sweep in Katib").click()
    expect(lab.sidebar.get_by_role("alert")).to_contain_text("<b>not allowed</b>")
    assert itemgetter("cache", "store")(params_by_method["submit_katib"]) == (False, "s3://bucket")
    lab.button("tuned").click()
    expect(wide.get_by_role("columnheader").last).to_have_text("KFP Run")
    expect(wide.get_by_role("img", name="loss over 3 points")).to_be_visible()
    expect(wide.get_by_role("link", name="Open in Kubeflow")).to_be_visible()
    lab.button("Stop").click()
    expect(wide).to_contain_text("tuned starts no more trials")
    lab.button("Katib").click()
    lab.screenshot("sweep-katib")
    lab.button("Delete tuned").click()
    lab.page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(wide).to_contain_text("Sweep succeeded")
    named = {"experiment": "tuned", "namespace": "ada"}
    assert params_by_method["stop_katib_experiment"] == params_by_method["delete_katib_experiment"] == named
