"""Fixtures that run a notebook on each engine, with the Dask cluster and S3 server that some need."""

import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from kale_ext import Pipeline
from support.clusters import Cluster, Minio, s3_variables
from support.notebooks import write_notebook
from support.ports import free_port
from support.programs import require_program


@dataclass
class Engine:
    name: str
    folder: Path
    options: dict

    def prepare(self, text, parameters=None, **options):
        return Pipeline.open(write_notebook(self.folder, text)).prepare(parameters, **self.options | options)

    def run(self, text, parameters=None, **options):
        return self.prepare(text, parameters, **options).execute()

    def succeed(self, text, parameters=None, **options):
        record = self.run(text, parameters, **options)
        assert record.status == "succeeded", [record.error, *(s.error for s in record.steps), record.notices]
        return record


@pytest.fixture(scope="session")
def s3_port():
    return free_port()


@pytest.fixture(scope="session")
def minio(tmp_path_factory, s3_port):
    program = require_program("minio")
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        server.start(program, s3_port)
        yield server


@pytest.fixture
def s3(minio, s3_port, monkeypatch):
    """A URL, with the credentials for it in this process."""
    import s3fs

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, text in s3_variables(s3_port).items():
        monkeypatch.setenv(name, text)
    s3fs.S3FileSystem.clear_instance_cache()
    return f"s3://bucket/{os.urandom(4).hex()}"


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, s3_port):
    """`limit:at-a:1` and `limit:at-b:1` choose a worker. Only `a` has a nanny."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as servers:
        yield servers.start(
            s3_variables(s3_port) | {"CUDA_VISIBLE_DEVICES": "4,7"},
            a=["--resources", "at-a=1"],
            b=["--resources", "at-b=2 GPU=2", "--no-nanny", "--nthreads", "2"],
        )


@pytest.fixture
def engine(request, tmp_path, monkeypatch):
    """On "dask-s3" and "dask-scratch", steps do not run in the notebook's folder."""
    name, options = request.param, {"engine": "dask"}
    if name in ("fork", "spawn"):
        monkeypatch.setenv("KALE_EXT_START", name)
        options = {"engine": "local"}
    elif name == "isolated":
        options = {"engine": "local", "isolated": True}
    elif not name.startswith("dask-"):
        options = {"engine": name}
    elif name != "dask-own":
        options["scheduler"] = request.getfixturevalue("cluster").address
        options["store"] = request.getfixturevalue("s3") if name == "dask-s3" else str(tmp_path / "store")
        if name != "dask-folder":
            monkeypatch.setenv("KALE_EXT_DASK_FOLDER", "scratch")
    (folder := tmp_path / "project").mkdir()
    return Engine(name, folder, options)
