"""JupyterLab with Kale's own plugin installed too. Kale's Kubeflow server is a stand-in on loopback."""

import json
import os
import re

import pytest
from playwright.sync_api import expect

from support.kfp_server import kfp_server
from support.programs import require_folder

pytestmark = pytest.mark.slow

SUMS = "--- step:load\nnumbers = [1, 2]\n--- step:add prev:load\nprint(sum(numbers))"


@pytest.fixture
def lab_server(start_lab, tmp_path, monkeypatch):
    kale = require_folder("KALE_PLUGIN_FOLDER")
    monkeypatch.chdir(tmp_path)  # Kale writes its packages below the server's working directory.
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    for name, folder in {"PYTHONPATH": kale, "JUPYTER_PATH": kale / "share/jupyter"}.items():
        monkeypatch.setenv(name, str(folder), prepend=os.pathsep)
    with kfp_server() as kubeflow:
        (tmp_path / "config").mkdir()
        (tmp_path / "config/kfp_server_config.json").write_text(json.dumps({"host": kubeflow.url}))
        with start_lab(tmp_path, "--ServerApp.jpserver_extensions=jupyterlab_kubeflow_kale=True") as server:
            yield server


def test_both_plugins_work_on_one_notebook(lab):
    lab.page.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort())
    lab.open(lab.write("sums", SUMS, pipeline_name="sums", experiment_name="trials"), sidebar=False)
    for command in ("kale:compile", "kale-ext:compile"):
        lab.page.wait_for_function("name => jupyterapp.commands.hasCommand(name)", arg=command)
    lab.command("kale-ext:show")
    lab.run()
    expect(lab.page.locator(".jp-Dialog")).to_have_count(0)

    lab.page.evaluate("jupyterapp.shell.activateById('jupyterlab-kubeflow-kale/kubeflowDeployment')")
    lab.page.locator("input[name=enableKale]").click()
    expect(lab.page.locator("input[value=sums]:visible")).to_be_visible()
    lab.page.evaluate("jupyterapp.commands.execute('docmanager:save')")
    lab.command("kale:compile")
    expect(lab.page.locator("#jp-left-stack")).to_contain_text(re.compile(r"Compiling notebook\W*Done"))

    lab.command("kale-ext:show")
    lab.button("Compile").click()
    expect(lab.page.locator(".kale-Script")).to_be_visible()
    expect(lab.page.locator(".jp-Dialog")).to_have_count(0)
