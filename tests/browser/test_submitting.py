"""The Kubeflow tab, against a fake Kubeflow server."""

import json

import pytest
from playwright.sync_api import expect

from support.kfp_server import RefusalError, kfp_server

pytestmark = pytest.mark.slow

NOTEBOOK = """
--- file:rows.txt
1 2
--- pipeline-parameters
rate = 0.5
--- step:score
score = rate * len(open("rows.txt").read())
--- pipeline-metrics
print(score)
"""


def test_submitting_following_and_scheduling(lab):
    store = lab.root / "artifacts"
    lab.open(lab.write("submitted", NOTEBOOK, pipeline_root="s3://bucket/artifacts"))
    lab.tab("Kubeflow")
    expect(lab.sidebar).to_contain_text("No Kubeflow server")
    lab.screenshot("kubeflow-none")

    def enter(label, text):
        lab.sidebar.get_by_label(label).fill(text)
        lab.page.keyboard.press("Enter")

    def refuse(request):
        raise RefusalError(503, "<b>restarting</b>")

    with kfp_server("2.16.0") as kubeflow:  # On 2.17, the cache needs a store.
        enter("Host", kubeflow.url.replace("//", "//ada:secret@"))
        expect(lab.sidebar.locator(".kale-Field-message")).to_contain_text("not saved")
        assert "secret" not in json.dumps(lab.notebook())
        enter("Host", kubeflow.url)
        enter("Experiment", "trials")
        enter("rate float", "2")
        lab.button("Upload and run").click()
        shown = lab.sidebar.locator("[data-cluster-run]").first
        expect(shown).to_contain_text("pending")
        expect(lab.sidebar).to_contain_text("It carries 1 file")
        (run,) = kubeflow.tables["runs"]
        (experiment,) = kubeflow.tables["experiments"]
        assert run["runtime_config"]["parameters"] == {"rate": 2.0}
        assert experiment["display_name"] == "trials"
        expect(shown.get_by_role("link")).to_have_attribute(
            "href", f"{kubeflow.url}/#/runs/details/{run['run_id']}"
        )

        file = store / "submitted" / run["run_id"] / "results-check" / "metrics"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps({"metrics": {"score": 8.25}, "metric_flags": {}}))
        kubeflow.finish(run["run_id"])
        expect(lab.metric("score")).to_contain_text("8.25")

        lab.sidebar.get_by_label("When").select_option("every")
        kubeflow.add("runs", display_name="another", experiment_id=run["experiment_id"], state="RUNNING")
        lab.sidebar.get_by_label("Use Kubeflow's cache").uncheck()
        lab.button("Schedule").click()
        lab.button("Cancel run").click()
        expect(shown).to_contain_text("canceled")
        lab.button("Disable").click()
        expect(lab.sidebar.locator("[data-schedule]")).to_contain_text("every 1 d, disabled")
        versions = [json.dumps(each["pipeline_spec"]) for each in kubeflow.tables["pipeline_versions"]]
        assert ["enableCache" in each for each in versions] == [True, False]
        lab.sidebar.locator("[data-cluster-run] button").last.click()
        expect(lab.metric("score")).to_be_visible()
        lab.screenshot("kubeflow")
        lab.button("Delete the schedule").click()
        lab.page.get_by_role("dialog").get_by_role("button", name="Delete").click()
        expect(lab.sidebar.locator("[data-schedule]")).to_have_count(0)

        kubeflow.before = refuse
        lab.button("Refresh").click()
        expect(lab.sidebar.get_by_role("alert")).to_contain_text("<b>restarting</b>")
