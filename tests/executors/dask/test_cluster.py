"""Where a run's cluster comes from: the user's own client, or an address."""

import logging

import pytest
import yaml
from distributed import Client, LocalCluster, Security

from kale_ext import Pipeline, UsageError
from kale_ext.executors.dask.cluster import ClusterSource, connect
from support.notebooks import write_notebook
from support.slurm import configure_dask
from support.sweeping import search, space

SQUARE = "--- pipeline-parameters\nx = 3\n--- step:a\nloss = x * x\n--- pipeline-metrics\nloss"


@pytest.fixture
def empty_cluster(tmp_path):
    """A cluster that needs TLS, and has no worker yet."""
    with LocalCluster(
        host="127.0.0.1",
        protocol="tls",
        security=Security.temporary(),
        processes=False,
        n_workers=0,
        threads_per_worker=2,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
        local_directory=tmp_path,
    ) as cluster:
        yield cluster


@pytest.mark.slow
def test_the_users_client_or_cluster_serves_runs_and_sweeps_and_stays_open(empty_cluster, tmp_path):
    (folder := tmp_path / "project").mkdir()
    metadata = search(space("x", "int", min=1, max=2), maxTrialCount=2)
    pipeline = Pipeline.open(write_notebook(folder, SQUARE, katib_metadata=metadata))
    empty_cluster.scale(1)
    with Client(empty_cluster, set_as_default=False) as client:
        assert pipeline.run(engine="dask", client=client).metrics == {"loss": 9}
        assert pipeline.run(engine="dask", scheduler=empty_cluster).steps[0].status == "cached"
        trials = pipeline.sweep(engine="dask", scheduler=client).trials
        assert [trial.status for trial in trials] == ["Succeeded"] * 2
        assert client.submit(sum, [1, 2]).result() == 3
    with pytest.raises(UsageError, match="client is closed"):
        pipeline.preview(engine="dask", client=client)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"client": object()}, 'local engine has no use for a client. Use engine="dask"'),
        ({"cluster": "slurm"}, "local engine has no use for --cluster"),
        ({"engine": "dask", "client": 3}, "must be a distributed.Client or a Dask cluster, not a int"),
        ({"engine": "dask", "scheduler": "tcp://127.0.0.1:1", "cluster": "slurm"}, "Keep one"),
    ],
)
def test_a_wrong_choice_of_cluster_is_refused(pipeline_of, options, said):
    with pytest.raises(UsageError, match=said):
        pipeline_of(SQUARE).preview(**options)


@pytest.mark.slow
def test_an_address_takes_tls_from_dasks_configuration_and_may_have_no_worker_yet(
    empty_cluster, tmp_path, monkeypatch
):
    configure_dask(folder := tmp_path / "dask", monkeypatch)
    source = ClusterSource(empty_cluster.scheduler_address)
    with pytest.raises(UsageError, match=r"needs TLS credentials.*distributed\.comm\.tls"), connect(source):
        pass

    cert, key = folder / "cert", folder / "key"
    tls = {"ca-file": str(cert), "client": {"cert": str(cert), "key": str(key)}}
    (folder / "distributed.yaml").write_text(yaml.safe_dump({"distributed": {"comm": {"tls": tls}}}))
    with pytest.raises(UsageError, match="cannot be loaded"), connect(source):
        pass

    cert.write_text(empty_cluster.security.tls_client_cert)
    key.write_text(empty_cluster.security.tls_client_key)
    monkeypatch.setenv("KALE_EXT_DASK_WAIT", "120")
    with connect(source) as cluster:
        with connect(source) as same:
            assert same is cluster
        assert cluster.client.status == "running"
        told = []
        for seconds in (0.5, 3, 100):
            cluster.supply.while_waiting(seconds, told.append)
        assert ["adaptive cluster" in text and "2m" in text for text in told] == [True]
        with pytest.raises(UsageError, match="For 2m, the Dask cluster has had no worker"):
            cluster.supply.while_waiting(121, told.append)
    assert cluster.client.status == "closed"
