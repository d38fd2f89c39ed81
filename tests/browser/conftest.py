import json
import os
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from live_server import TOKEN, live_server
from programs import require_program

# Nothing may try the network, and no pop-up may cover the page.
OFFLINE_LAB = (
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.expose_app_in_browser=True",
)
NO_NEWS = {"fetchNews": "false", "checkForUpdates": False}
PATIENCE_MS = 60_000


class Lab:
    def __init__(self, server, page):
        self.server = server
        self.root = server.root
        self.page = page
        self.sidebar = page.get_by_role("region", name="Kale")

    def open(self, notebook=None):
        """A fresh workspace with the Kale tab open."""
        path = f"/tree/{notebook}" if notebook else ""
        self.page.goto(f"{self.server.url}lab{path}?token={TOKEN}&reset")
        expect(self.page.locator(".jp-Notebook" if notebook else ".jp-Launcher")).to_be_visible()
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
        self.page.locator(".jp-SideBar").get_by_title("Kale", exact=True).click()

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, args]) => void jupyterapp.commands.execute(name, args)", [name, arguments]
        )

    def button(self, name):
        return self.sidebar.get_by_role("button", name=name, exact=True)

    def step(self, name):
        return self.sidebar.locator(f'[data-step="{name}"]')

    def metric(self, name):
        return self.sidebar.locator(f'[data-metric="{name}"] dd')

    def screenshot(self, name):
        """Kept only if KALE_SCREENSHOTS names a folder."""
        if folder := os.environ.get("KALE_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder) / f"{name}.png")


@pytest.fixture(scope="module")
def lab_server(tmp_path_factory):
    require_chromium()
    folder = tmp_path_factory.mktemp("lab")
    settings = folder / "config/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text(json.dumps(NO_NEWS))
    with live_server(folder, *OFFLINE_LAB, "--ServerApp.base_url=/user/ada/", app="jupyterlab") as server:
        yield server


@pytest.fixture
def lab(lab_server):
    # Playwright starts anew for each test: a longer-lived one clashes with pytest-jupyter's event loop.
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require_chromium())
        page = browser.new_page(viewport={"width": 1400, "height": 1050})
        page.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        yield Lab(lab_server, page)
        browser.close()


def require_chromium():
    return require_program("chromium", "chromium-browser", "google-chrome")
