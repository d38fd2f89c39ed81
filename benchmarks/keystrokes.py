"""The time from a keystroke to the redrawn graph, in a real JupyterLab in Chromium."""

import shutil
from statistics import median

from playwright.sync_api import Page, sync_playwright

from benchmarks import workloads
from benchmarks.measuring import require
from benchmarks.rows import Row, Setup, duration
from benchmarks.server import running_server

_TARGETS_MS = {20: 300, 200: 1000}
_OFFLINE = (
    "--no-browser",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.news_url=None",
)
# From the next key's own time stamp until the frame after the one that shows the element.
_START_CLOCK = """selector => {
    window.measured = new Promise(resolve => addEventListener('keydown', key => {
        const look = () => document.querySelector(selector)
            ? setTimeout(() => resolve(performance.now() - key.timeStamp))
            : requestAnimationFrame(look);
        look();
    }, {once: true, capture: true}));
}"""


def keystroke(setup: Setup) -> list[Row]:
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    require(bool(chromium), "This needs Chromium.")
    rows = []
    with running_server(setup.folder, "jupyterlab", *_OFFLINE) as server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(120_000)
        for steps, target in _TARGETS_MS.items():
            path = workloads.write(setup.folder, f"chain{steps}", workloads.chain(steps))
            page.goto(f"http://127.0.0.1:{server.port}/lab/tree/{path.name}?token={server.token}&reset")
            times = _typing_times(page, 3 * setup.rounds)
            spread = f"{duration(min(times) / 1000)} to {duration(max(times) / 1000)}"
            rows.append(
                Row(f"keystroke to graph, chain{steps}", spread, "", median(times), "under", target, "ms")
            )
    return rows


def _typing_times(page: Page, count: int) -> list[float]:
    """Each key completes a name that needs a new edge, so the graph is laid out again."""
    edge = '[data-edge="s1 s4"]'
    page.locator(".kale-CellLabel").first.wait_for()
    page.locator(".jp-SideBar").get_by_title("Kale", exact=True).click()
    page.locator('[data-step="s4"]').click()
    page.locator(".jp-Cell.jp-mod-active .cm-content").click()
    page.keyboard.press("Control+End")
    page.keyboard.insert_text("\nmodel_")
    times = []
    for _ in range(count):
        page.locator(".kale-Problem").wait_for()
        page.keyboard.insert_text(" ")  # So that the server has not seen this cell before
        page.keyboard.press("ArrowLeft")
        page.wait_for_timeout(1500)
        require(page.locator(edge).count() == 0, "The edge was there before the key.")
        page.evaluate(_START_CLOCK, edge)
        page.keyboard.press("1")
        times.append(page.evaluate("window.measured"))
        page.keyboard.press("Backspace")
    return times
