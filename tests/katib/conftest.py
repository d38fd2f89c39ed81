import json

import pytest

# Imported here, not loaded as a plugin, so that its event loop stays out of all other tests.
from pytest_jupyter.jupyter_server import *  # noqa: F403

from kale_ext.cli.main import main
from katib.kubernetes_server import Kubernetes
from support.kfp_server import isolate
from support.notebooks import write_notebook
from support.programs import require_program
from support.sweeping import search, space

NOTEBOOK = """
--- pipeline-parameters
rate = 0.5
depth = 3
label = "a"
shape = (1, 2)
note = "b"
db_password = ""
url = ""
--- step:train
import kale_ext
for epoch in (1, 2):
    kale_ext.log_metric("val/loss", rate / epoch)
text_size = len(label) + len(note) + depth + sum(shape)
--- pipeline-metrics
print(text_size)
"""


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)


@pytest.fixture
def jp_server_config():
    return {"ServerApp": {"jpserver_extensions": {"kale_ext": True}}}


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory):
    programs = require_program("kube-apiserver"), require_program("etcd")
    with Kubernetes(tmp_path_factory.mktemp("kubernetes")) as servers:
        yield servers.start(*programs)


@pytest.fixture
def notebook(tmp_path):
    """Writes the notebook with a search, from the arguments that `search` takes."""

    def write(*parameters, folder=tmp_path, katib_run=False, volumes=(), **more):
        parameters = parameters or [space("depth", "int", min=1, max=4)]
        metadata = search(*parameters, **{"metric": "val/loss"} | more)
        settings = {"katib_metadata": metadata, "katib_run": katib_run, "install_packages": False}
        return write_notebook(folder, NOTEBOOK, "tuning.ipynb", volumes=list(volumes), **settings)

    return write


@pytest.fixture
def kale(capsys):
    """Runs a command, and gives its exit status and JSON document."""

    def call(*words):
        capsys.readouterr()
        status = main([*map(str, words), "--json"])
        return status, json.loads(capsys.readouterr().out)

    return call
