import csv

from playwright.sync_api import expect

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
    rows.first.get_by_role("button").press("End")
    expect(lab.sidebar.locator(".kale-Trial")).to_contain_text("<i>too slow</i>")
    with lab.page.expect_download() as saved:
        lab.button("Download CSV").click()
    header, *trials = csv.reader(saved.value.path().read_text().splitlines())
    assert (header, len(trials)) == (["Status", "trialName", "loss", "rate", "kind"], 6)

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
