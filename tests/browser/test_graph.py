"""The live graph, in real Chromium against a real JupyterLab."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from support.live_server import EXAMPLES

pytestmark = pytest.mark.slow


def test_the_example_as_a_graph_and_as_a_list(lab):
    shutil.copy(EXAMPLES / "model_comparison.ipynb", lab.root)
    lab.open("model_comparison.ipynb")
    names = ["load", "split", "logistic", "forest", "boosting", "evaluate"]
    expect(lab.sidebar.locator(".kale-Graph-node > text")).to_have_text(names)
    tops = {name: lab.step(name).bounding_box()["y"] for name in names}
    assert tops["load"] < tops["split"] < tops["forest"] == tops["boosting"] < tops["evaluate"]
    declared = lab.sidebar.locator('[data-edge="split forest"] path').last
    inferred = lab.sidebar.locator('[data-edge="split evaluate"] path').last
    expect(declared).to_have_css("stroke-dasharray", "none")
    expect(inferred).not_to_have_css("stroke-dasharray", "none")
    lab.screenshot("graph")

    lab.step("forest").click()
    details = lab.details("forest")
    expect(details.locator('[data-source="split"] code')).to_have_text(["X_train", "y_train"])
    expect(details.locator('[data-line="Parameters"]')).to_contain_text("n_trees")
    active = lab.page.locator(".jp-Cell.jp-mod-active .kale-CellLabel-name")
    expect(active).to_have_text("forest")
    expect(active).to_be_in_viewport()

    lab.page.keyboard.press("ArrowDown")
    expect(lab.step("boosting")).to_be_focused()
    expect(active).to_have_text("boosting")
    lab.page.locator(".jp-Cell", has=lab.page.get_by_label("forest: edit tags")).locator(
        ".cm-content"
    ).click()
    expect(lab.step("forest")).to_have_attribute("aria-selected", "true")

    inferred.dispatch_event("click")
    edge = lab.sidebar.get_by_role("region", name="Selected edge")
    for text in ("X_test", "inferred", "reads", "To remove"):
        expect(edge).to_contain_text(text)
    lab.screenshot("edge")

    lab.sidebar.get_by_label("n_trees", exact=False).first.fill("40")
    lab.run()
    lab.step("forest").click()
    expect(details.get_by_role("log")).to_contain_text("Random forest: AUC")
    expect(lab.metric("test_accuracy")).to_contain_text(re.compile(r"0\.9\d*"))
    lab.screenshot("example-run")

    lab.button("list").click()
    expect(lab.sidebar.locator(".kale-Step-name")).to_have_text(names)
    expect(lab.step("forest")).to_contain_text("X_train")
    lab.screenshot("list")
    lab.sidebar.get_by_title("Open the graph large").click()
    large = lab.page.get_by_role("region", name="Pipeline graph")
    expect(large.locator('[data-edge="split forest"] text')).to_have_text("X_train, y_train")
    lab.screenshot("large")


def test_the_graph_follows_unsaved_edits_and_a_slow_reply_overwrites_nothing(lab):
    path = lab.write("unsaved", "--- step:a\nx = 1\n--- step:b\ny = 2\n--- step:c\nprint(0)")
    saved = (lab.root / path).read_bytes()
    lab.open(path)
    expect(lab.step("c")).to_be_visible()
    delayed = []

    def is_about_the_edit(request):
        body = request.post_data or ""
        return "inspect_notebook" in body and "print(x)" in body

    def delay_the_edit(route):
        if is_about_the_edit(route.request):
            delayed.append(route)
        else:
            route.continue_()

    lab.page.route("**/kale/rpc*", delay_the_edit)
    with lab.page.expect_request(is_about_the_edit):
        lab.retype(2, "print(x)")
    lab.retype(2, "print(y)")
    lab.page.wait_for_timeout(500)
    delayed[0].continue_()

    expect(lab.sidebar.locator("[data-edge]")).to_have_attribute("data-edge", "b c")
    lab.page.wait_for_timeout(500)
    expect(lab.sidebar.locator("[data-edge]")).to_have_attribute("data-edge", "b c")
    assert (lab.root / path).read_bytes() == saved


def test_two_hundred_steps_in_the_main_area(lab):
    steps = "".join(f"--- step:s{n}\nv{n} = v{n - 1} + v0\n" for n in range(1, 200))
    lab.open(lab.write("long", f"--- step:s0\nv0 = 1\n{steps}"))
    lab.sidebar.get_by_title("Open the graph large").click()
    large = lab.page.get_by_role("region", name="Pipeline graph")
    nodes = large.get_by_role("option")
    box = large.locator(".kale-Viewport-box")
    expect(nodes).to_have_count(200)

    # Step 30 is off the screen, yet early: JupyterLab attaches cells in order, when the page is idle.
    expect(nodes.nth(30)).not_to_be_in_viewport()
    large.get_by_label("Find a step").fill("s30")
    expect(nodes.nth(30)).to_be_in_viewport()
    expect(large.locator('[data-edge="s0 s30"]')).to_have_count(1)
    expect(lab.page.locator(".jp-Cell.jp-mod-active .kale-CellLabel-name")).to_have_text("s30")
    before = nodes.nth(30).bounding_box()
    large.get_by_label("Zoom in").click()
    assert nodes.nth(30).bounding_box()["height"] > before["height"] * 1.2
    expect(nodes.nth(30)).to_be_in_viewport()
    lab.screenshot("long")

    corner = box.bounding_box()
    top = nodes.nth(30).bounding_box()["y"]
    lab.page.mouse.move(corner["x"] + 20, corner["y"] + 20)
    lab.page.mouse.down()
    lab.page.mouse.move(corner["x"] + 20, corner["y"] + 120, steps=4)
    lab.page.mouse.up()
    assert abs(nodes.nth(30).bounding_box()["y"] - top - 100) < 5
    large.get_by_label("Fit all steps").click()
    expect(nodes.first).to_be_in_viewport()
    expect(nodes.last).to_be_in_viewport()

    with lab.page.expect_response(
        lambda reply: "workspaces" in reply.url and "kale-graph" in (reply.request.post_data or "")
    ):
        lab.show_sidebar()
    lab.page.goto(f"{lab.server.url}lab")
    expect(nodes).to_have_count(200)
