"""Variables on edges, the names and digits of metrics, NaN in plots, and the report's times and layout."""

import re
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from kale_ext import Pipeline
from support.sweeping import search, space

pytestmark = pytest.mark.slow

NOTEBOOK = """
--- imports
import time
import pandas as pd
--- pipeline-parameters
score = 0.1234561
--- step:load_the_customers_table
frame = pd.DataFrame({"age": range(30, 130), "note": "<b>new</b>", "password": "opensesame"})
settings = {"rate": 0.1, "layers": [64, 32], "table": frame.head(2)}
pause = time.sleep(0.3) or sum(len(str(number)) for number in range(1000) if number % 3 or number % 5)
--- step:clean
frame["age"] = frame["age"] + settings["layers"][0]
--- step:measure
test_accuracy = score + 0 * len(frame)
revenue, row_count = 1234567.12, 2**63 + int(score * 1e7)
frame.head()
--- pipeline-metrics
print(test_accuracy)
print(revenue)
print(row_count)
"""
FIRST_STEP = "load_the_customers_table"

SWEPT = """
--- pipeline-parameters
rate = 0.1
seed = 1
--- step:fit
import kale_ext
val_loss = {0.1: 0.123456789012, 0.2: 0.123456789034, 9: float("nan")}[rate]
for each in (0.9, 0.7, float("inf") if rate > 1 else 0.6, 0.5):
    kale_ext.log_metric("val_loss", each)
--- pipeline-metrics
print(val_loss)
"""


def test_values_metrics_and_the_report(lab):
    path = lab.write("values", NOTEBOOK)
    earlier = Pipeline.open(lab.root / path)
    earlier.run({"score": 0.1234569})
    lab.open(path)
    lab.run()
    check_metrics(lab)
    check_variables(lab)
    check_report(lab)


def check_metrics(lab):
    expect(lab.metric("test_accuracy")).to_contain_text("0.1234561▼ −8e-7")  # noqa: RUF001
    expect(lab.metric("revenue")).to_contain_text("1234567.12")
    expect(lab.metric("row_count")).to_contain_text(f"{2**63 + 1234561}▼ −8")  # noqa: RUF001
    lab.tab("Runs")
    compared = lab.sidebar.locator(".kale-Comparison")
    expect(compared).to_contain_text("test_accuracy0.12345690.1234561")
    expect(compared).to_contain_text(f"row_count{2**63 + 1234569}{2**63 + 1234561}")
    expect(lab.sidebar).not_to_contain_text("test-accuracy")
    lab.screenshot("values-compared")
    lab.tab("Pipeline")


def check_variables(lab):
    """The first steps are cached, and `clean` changes the frame in place."""
    frame = lab.sidebar.get_by_role("group", name="Value of frame")
    lab.sidebar.locator(f'[data-edge="{FIRST_STEP} clean"] path').last.dispatch_event("click")
    expect(frame).to_contain_text("DataFrame, 100 \N{MULTIPLICATION SIGN} 3")
    expect(frame.get_by_role("row").nth(1).get_by_role("cell")).to_have_text(["30", "<b>new</b>", "[secret]"])
    expect(frame).to_contain_text("95 more rows")
    expect(lab.sidebar.get_by_role("group", name="Value of settings")).to_contain_text("layers[64, 32]")
    frame.scroll_into_view_if_needed()
    lab.screenshot("values-edge")
    lab.step("measure").click()
    lab.details("measure").locator("[data-source=clean]").get_by_role(
        "button", name="frame", exact=True
    ).click()
    expect(frame.get_by_role("row").nth(1).get_by_role("cell").first).to_have_text("94")
    lab.screenshot("values-input")


def check_report(lab):
    in_sidebar = float(re.search(r"([\d.]+) s", lab.details("measure").locator("h4 + span").inner_text())[1])
    lab.button("Report").click()
    framed = lab.page.locator(".kale-Report iframe")
    lanes = framed.content_frame.locator(".lane[data-status]")
    expect(lanes.filter(has_text=FIRST_STEP).locator(".outcome")).to_have_text("cached")
    number, unit = lanes.filter(has_text="measure").locator(".outcome").inner_text().split()
    assert float(number) / (1000 if unit == "ms" else 1) == pytest.approx(in_sidebar, abs=0.06)

    with lab.page.expect_download() as download:
        lab.page.get_by_role("button", name="Download").click()
    lab.page.goto("about:blank")
    lab.page.set_content(download.value.path().read_text(encoding="utf-8"))
    lab.page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    for width in (1200, 800, 420):
        lab.page.set_viewport_size({"width": width, "height": 3000})
        lab.screenshot(f"report-{width}")
        assert lab.page.evaluate("document.documentElement.scrollWidth") <= width
        assert lab.page.locator("#slowest code").first.bounding_box()["width"] > 250
        ticks = [tick.bounding_box() for tick in lab.page.locator(".axis .track span").all()]
        assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(ticks))


def is_resume_check(request):
    return "/kale/rpc" in request.url and request.post_data_json["method"] == "check_resume"


def test_a_sweep_with_close_values_and_nan(lab):
    seed = str(2**63 + 1)
    spaces = space("rate", "discrete", "0.1", "0.2", "9"), space("seed", "categorical", seed)
    path = lab.write("diverged", SWEPT, katib_metadata=search(*spaces, metric="val-loss"))
    Pipeline.open(lab.root / path).sweep()
    for rate in (0.1, 0.2, 9):
        Pipeline.open(lab.root / path).run({"rate": rate})
    lab.open(path)
    expect(lab.metric("val_loss").get_by_role("img", name="nan in 1")).to_be_visible()
    lab.screenshot("sparkline-nan")

    held = []
    lab.page.route(
        "**/kale/rpc*",
        lambda route: held.append(route) if is_resume_check(route.request) else route.fallback(),
    )
    with lab.page.expect_request(is_resume_check):
        lab.tab("Sweeps")
    table = lab.sidebar.get_by_role("table", name="Trials")
    expect(table.get_by_role("columnheader").nth(2)).to_have_text("val_loss")
    expect(table.locator("tbody td:nth-child(3)")).to_have_text(["0.12345678901", "0.12345678903", "nan"])
    best = lab.sidebar.get_by_role("img", name="The best val_loss")
    ticks = best.locator("text[text-anchor=end]").all_text_contents()
    assert len(set(ticks)) == len(ticks) > 2 and ticks[-1] == "nan"
    lab.screenshot("sweep-nan")
    # The reply adds a line above the plot while the cross is pressed, and would move the cross away.
    best.locator(".kale-Cross").hover()
    lab.page.mouse.down()
    with lab.page.expect_request_finished(is_resume_check):
        for route in held:
            route.continue_()
        lab.page.unroute("**/kale/rpc*")
    lab.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    lab.page.mouse.up()
    trial = lab.sidebar.get_by_role("region", name="Trial trial-3")
    crosses = ["val_loss at index 2: inf", "val_loss at index 4: nan"]
    expect(trial.locator(".kale-Cross title")).to_have_text(crosses)
    trial.get_by_text(
        "val_loss was inf or nan at 2 of 5 points, first at index 2."
    ).scroll_into_view_if_needed()
    lab.screenshot("curve-nan")
    lab.button("Use the best parameters").click()
    expect(lab.cell(0)).to_contain_text(f"seed = {seed}")
