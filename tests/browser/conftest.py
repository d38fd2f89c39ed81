"""Fixtures that drive a real JupyterLab, or Notebook 7, in Chromium."""

import json
import os
import shutil
from functools import partialmethod
from pathlib import Path

import pytest
from playwright.sync_api import Locator, expect, sync_playwright

from support.live_server import TOKEN, live_server
from support.notebooks import write_notebook
from support.programs import require_program

# Nothing may try the network, and no pop-up may cover the page.
OPTIONS = (
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.expose_app_in_browser=True",
    "--JupyterNotebookApp.expose_app_in_browser=True",
)
NO_NEWS = {"fetchNews": "false", "checkForUpdates": False}
TIMEOUT_MS = int(os.environ.get("KALE_PATIENCE_MS", 60_000))
PRESS_MS = 120
THEME = os.environ.get("KALE_THEME", "Light")
FRONTEND = os.environ.get("KALE_FRONTEND", "lab")


class Lab:
    """A JupyterLab page, with helpers to drive it and to find the parts of the sidebar."""

    def __init__(self, server, page):
        self.server = server
        self.root = server.root
        self.page = page
        self.frontend = FRONTEND
        self.sidebar = page.get_by_role("region", name="Kale")

    def open(self, notebook=None, sidebar=True):
        """Load the page in a fresh workspace, by default with the Kale sidebar open."""
        if self.frontend == "notebook":
            self.page.goto(f"{self.server.url}notebooks/{notebook}?token={TOKEN}")
        else:
            path = f"/tree/{notebook}" if notebook else ""
            self.page.goto(f"{self.server.url}lab{path}?token={TOKEN}&reset")
        expect(self.page.locator(".jp-Notebook" if notebook else ".jp-Launcher")).to_be_visible()
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
        if notebook:
            # JupyterLab focuses the first cell on revealing it, and again a frame later.
            self.page.wait_for_function("jupyterapp.shell.currentWidget?.isRevealed")
            for _ in range(3):
                self.page.evaluate("new Promise(requestAnimationFrame)")
        if sidebar:
            self.show_sidebar()

    def show_sidebar(self):
        if self.frontend == "notebook":
            self.command("kale-ext:show")
        else:
            self.page.locator(".jp-SideBar").get_by_title("Kale", exact=True).click()

    def write(self, name, text, **settings):
        """Write a notebook in its own folder, which keeps its runs apart, and return the path to open."""
        (self.root / name).mkdir()
        return f"{name}/{write_notebook(self.root / name, text, f'{name}.ipynb', **settings).name}"

    def notebook(self):
        """The active notebook's JSON, saved or not."""
        return self.page.evaluate("jupyterapp.shell.currentWidget.context.model.toJSON()")

    def tags(self):
        """The tags of each cell of the active notebook, joined by spaces."""
        return [" ".join(cell["metadata"].get("tags", [])) for cell in self.notebook()["cells"]]

    def cell(self, index):
        return self.page.locator(f'.jp-Notebook:visible .jp-Cell[data-windowed-list-index="{index}"]')

    def retype(self, index, source):
        """Replace a cell's source through the keyboard.

        `fill` would select in the DOM, which CodeMirror undoes if it happens to redraw just then.
        """
        self.cell(index).locator(".cm-content").press("ControlOrMeta+a")
        self.page.keyboard.insert_text(source)
        assert self.notebook()["cells"][index]["source"] == source

    def tab(self, name):
        self.sidebar.get_by_role("tab", name=name).click()

    def run(self, outcome="succeeded", button="Run"):
        """Start a run, and wait for its outcome. With None, wait only until it is running."""
        with self.page.expect_response(
            lambda response: "start_run" in (response.request.post_data or "")
        ) as reply:
            self.button(button).click()
        started = self.sidebar.locator(f'.kale-Run[data-run="{reply.value.json()["result"]["run"]["id"]}"]')
        expect(started).to_contain_text(f"Run {outcome}" if outcome else "Running")

    def details(self, step):
        return self.sidebar.get_by_role("region", name=f"Step {step}")

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, args]) => void jupyterapp.commands.execute(name, args)", [name, arguments]
        )

    def button(self, name):
        return self.sidebar.get_by_role("button", name=name, exact=True)

    def step(self, name):
        return self.sidebar.locator(f'[data-step="{name}"]')

    def metric(self, name):
        return self.sidebar.locator(f'[data-metric="{name}"]')

    def screenshot(self, name):
        """Save a picture of the page, if KALE_SCREENSHOTS names a folder."""
        if folder := os.environ.get("KALE_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder) / f"{name}-{self.frontend}-{THEME.lower()}.png")


@pytest.fixture(scope="session")
def start_lab():
    """Gives a context manager that serves JupyterLab from a folder, with any further options."""
    require_chromium()

    def start(folder, *options):
        settings = folder / "config/lab/user-settings/@jupyterlab/apputils-extension"
        settings.mkdir(parents=True)
        (settings / "notification.jupyterlab-settings").write_text(json.dumps(NO_NEWS))
        (settings / "themes.jupyterlab-settings").write_text(json.dumps({"theme": f"JupyterLab {THEME}"}))
        store = {"KALE_EXT_PIPELINE_STORE": str(folder / "root/artifacts")}
        return live_server(folder, *OPTIONS, *options, app="jupyterlab", variables=store)

    return start


@pytest.fixture(scope="session")
def lab_server(start_lab, tmp_path_factory):
    with start_lab(tmp_path_factory.mktemp("lab"), "--ServerApp.base_url=/user/ada/") as server:
        yield server


@pytest.fixture
def lab(lab_server, request, monkeypatch):
    """A new browser on the shared server. The test fails if the extension throws an uncaught error."""
    # A click lasts as long as a person's: an instant one cannot show that its target was redrawn or moved.
    monkeypatch.setattr(Locator, "click", partialmethod(Locator.click, delay=PRESS_MS))
    # Playwright starts anew for each test: a longer-lived one clashes with pytest-jupyter's event loop.
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require_chromium())
        # An emulated colour scheme would keep the report's frame from following the theme.
        page = browser.new_page(viewport={"width": 1400, "height": 950}, color_scheme="null")
        page.set_default_timeout(TIMEOUT_MS)
        expect.set_options(timeout=TIMEOUT_MS)
        page_errors = []
        page.on("pageerror", lambda error: page_errors.append(error.stack or ""))
        lab = Lab(lab_server, page)
        yield lab
        lab.screenshot(f"end-of-{request.node.name}")
        browser.close()
    shutil.rmtree(lab_server.root.parent / "config/lab/user-settings/kale-ext", ignore_errors=True)
    assert [stack for stack in page_errors if "kale-ext" in stack] == []


def require_chromium():
    return require_program("chromium", "chromium-browser", "google-chrome")
