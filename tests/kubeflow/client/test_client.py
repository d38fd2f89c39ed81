"""Uploads, runs and schedules, through the real `kfp` client."""

import json
import threading
from contextlib import closing
from socket import socket

import pytest

from kale_ext import ClusterError, Pipeline, UsageError
from support.kfp_server import RefusalError


def names(server, table):
    return [record["display_name"] for record in server.tables[table]]


@pytest.mark.slow
def test_a_second_submission_is_a_new_version_in_the_same_experiment(pipeline, server, capsys):
    first, second = pipeline.submit(), pipeline.submit()
    assert (names(server, "pipelines"), names(server, "experiments")) == (["scores"], ["trials"])
    versions = [version["pipeline_version_id"] for version in server.tables["pipeline_versions"]]
    ran = [run["pipeline_version_reference"]["pipeline_version_id"] for run in server.tables["runs"]]
    assert versions == ran == [first.upload.version_id, second.upload.version_id]
    assert (second.run.status, second.run.seconds) == ("PENDING", None)
    assert second.run.link == f"{server.url}/#/runs/details/{second.run.id}"
    assert capsys.readouterr().out == ""


def test_parameters_are_sent_as_the_package_takes_them(pipeline, server):
    pipeline.submit({"rate": "2", "count": 4.0, "label": "python3\nb", "sizes": "[3, 4.5]", "_seed": "7"})
    sent = server.tables["runs"][0]["runtime_config"]["parameters"]
    expected = {"rate": 2.0, "count": 4, "label": "python3\nb", "sizes": "[3, 4.5]", "seed": 7}
    assert json.dumps(sent) == json.dumps(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameters": {"rat": 1}}, "Did you mean 'rate'"),
        ({"parameters": {"count": "many"}}, "'count' takes"),
        ({"parameters": {"count": 2**53 + 1}}, "would not deliver 9007199254740993"),
        ({"parameters": {"rate": "nan"}}, "would not deliver nan"),
        ({"parameters": {"rate": 1}, "run": False}, "An upload alone"),
        ({"cron": "every day"}, "five fields"),
        ({"every": "0m"}, "An interval is like"),
        ({"every": 60, "cron": "@daily"}, "not both"),
        ({"every": 60, "max_concurrency": 11}, "1 to 10"),
    ],
)
def test_a_wrong_request_sends_nothing(pipeline, server, options, message):
    with pytest.raises(UsageError, match=message):
        pipeline.submit(**options)
    assert server.requests == []


def test_a_version_name_is_used_once(pipeline):
    assert pipeline.submit(run=False, version_name="v1").upload.version_name == "v1"
    with pytest.raises(ClusterError, match="has a version 'v1' already"):
        pipeline.submit(run=False, version_name="v1")


def test_names_that_someone_takes_meanwhile_are_shared(pipeline, server):
    def take_first(request):
        table = {"pipelines/upload": "pipelines", "experiments": "experiments"}.get(request.path)
        if table and request.method == "POST":
            server.add(table, display_name=request.query.get("name", "trials"), namespace=None)

    server.before = take_first
    done = pipeline.submit()
    assert [done.upload.pipeline_id] == [each["pipeline_id"] for each in server.tables["pipelines"]]
    assert [done.experiment.id] == [each["experiment_id"] for each in server.tables["experiments"]]


def test_two_experiments_of_one_name_are_an_error(pipeline, server):
    for _ in range(2):
        server.add("experiments", display_name="trials")
    with pytest.raises(ClusterError, match=r"2 experiments named 'trials'.*was uploaded"):
        pipeline.submit()


def test_lists_go_through_every_page(pipeline, server):
    made = [server.add("experiments", display_name=name) for name in ("a", "b", "c", "old", "trials")]
    made[3]["storage_state"] = "ARCHIVED"
    for number in range(9):
        server.add(
            "runs", display_name=str(number), experiment_id=made[0 if number == 7 else 4]["experiment_id"]
        )
    cluster = pipeline.cluster()
    assert [each.name for each in cluster.experiments()] == ["a", "b", "c", "trials"]
    assert [run.name for run in cluster.runs(5)] == ["8", "6", "5", "4", "3"]


def test_a_shared_server_is_told_the_namespace(pipeline, server, monkeypatch):
    server.multi_user = True
    with pytest.raises(UsageError, match="KALE_KFP_NAMESPACE"):
        pipeline.submit()
    monkeypatch.setenv("KALE_KFP_NAMESPACE", "ada")
    monkeypatch.setenv("KALE_RUN_LINK", "https://console.example/{namespace}/runs/{run_id}")
    monkeypatch.setenv("KALE_UPLOAD_LINK", "javascript:{pipeline_id}")
    done = pipeline.submit()
    assert server.tables["pipelines"][0]["namespace"] == server.tables["experiments"][0]["namespace"] == "ada"
    assert done.run.link == f"https://console.example/ada/runs/{done.run.id}"
    assert done.upload.link.startswith(f"{server.url}/#/pipelines/details/")


def test_schedules(pipeline, server):
    nightly = pipeline.submit({"rate": 1}, cron="0 3 * * MON-FRI").schedule
    hourly = pipeline.submit(every="1h").schedule
    assert (nightly.cron, hourly.every, server.tables["runs"]) == ("0 0 3 * * MON-FRI", 3600, [])
    assert server.tables["recurringRuns"][0]["runtime_config"]["parameters"] == {"rate": 1.0}
    cluster = pipeline.cluster()
    cluster.change_schedule(nightly.id, "disable")
    assert [(each.id, each.enabled) for each in cluster.schedules()] == [
        (hourly.id, True),
        (nightly.id, False),
    ]
    cluster.change_schedule(nightly.id, "enable")
    cluster.change_schedule(hourly.id, "delete")
    assert cluster.schedules() == [nightly]


def test_waiting_outlasts_an_outage_and_ends_with_a_cancelled_run(pipeline, server):
    run = pipeline.submit().run
    cluster = pipeline.cluster()
    seen = []
    assert not cluster.wait(run.id, 0).finished

    def fail_once(request):
        server.before = lambda request: server.finish(run.id, "CANCELED")
        raise RefusalError(503, "restarting")

    def note(changed):
        seen.append(changed.status)
        server.before = fail_once

    assert cluster.wait(run.id, 60, note).seconds == 75
    assert seen == ["PENDING", "CANCELED"]


def test_cancelling(pipeline):
    run = pipeline.submit().run
    cluster = pipeline.cluster()
    assert [cluster.cancel(run.id), cluster.cancel(run.id)] == [True, False]
    with pytest.raises(ClusterError, match=r"404.*not found"):
        cluster.cancel("absent")
    with pytest.raises(UsageError, match="not the id"):
        cluster.cancel("..")


def test_metrics_are_read_from_the_pipeline_root(notebook, server, compiled_once, monkeypatch, tmp_path):
    root = tmp_path / "artifacts"
    pipeline = Pipeline.open(notebook(kfp_host=server.url, pipeline_root="s3://bucket/artifacts"))
    run_id = pipeline.submit().run.id
    server.finish(run_id)
    monkeypatch.setenv("KALE_EXT_PIPELINE_STORE", str(root))
    assert "could not be read" in pipeline.cluster().run(run_id).metrics_problem
    spec = server.tables["pipeline_versions"][0]["pipeline_spec"]["pipeline_spec"]
    tasks = spec["root"]["dag"]["outputs"]["artifacts"]
    (source,) = (each for output in tasks.values() for each in output["artifactSelectors"])
    file = root / "renamed" / run_id / source["producerSubtask"] / "4f2a" / source["outputArtifactKey"]
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps({"metrics": {"score": 0.9, "loss": None}, "metric_flags": {"loss": "nan"}}))
    run = pipeline.cluster().run(run_id)
    assert (run.metrics, run.metric_flags) == ({"score": 0.9, "loss": None}, {"loss": "nan"})
    assert "outside" in pipeline.cluster(root=tmp_path / "served").run(run_id).metrics_problem
    for store, message in ((server.url, "only from"), ("minio://mlpipeline/v2", "AWS_ENDPOINT_URL")):
        assert message in pipeline.cluster(store=store).run(run_id).metrics_problem


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        ((401, "no"), "wants you to sign in .401: no.. No credentials were sent"),
        ((403, b"RBAC: access denied"), "does not allow it .403: RBAC: access denied"),
        ((302, b"", ("Location", "/dex/auth")), "redirects elsewhere"),
        ((502, b"<html>\nBad gateway</html>"), r"failed \(502\)"),
        ((500, "first\nsecond"), "first second"),
        ((200, b"<html>Sign in</html>"), "did not answer as Kubeflow"),
    ],
)
def test_a_refusal_is_one_line(pipeline, server, refusal, message):
    def refuse(request):
        raise RefusalError(*refusal)

    server.before = refuse
    for request in (pipeline.submit, lambda: pipeline.cluster().run("1")):
        with pytest.raises(ClusterError, match=f"^Could not .*{message}.*$") as raised:
            request()
        assert raised.value.status == refusal[0]
    assert len(server.requests) == 2


def test_a_server_that_is_down_or_has_no_tls(pipeline, server):
    with closing(socket()) as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(ClusterError, match="cannot be reached"):
            pipeline.submit(host=f"http://127.0.0.1:{unheard.getsockname()[1]}")
    with pytest.raises(ClusterError, match="Write http://"):
        pipeline.submit(host=server.url.removeprefix("http://"))


@pytest.mark.slow
def test_a_request_that_times_out_is_not_sent_again(pipeline, server):
    released = threading.Event()
    server.before = lambda request: request.method == "POST" and released.wait(30)
    with pytest.raises(ClusterError, match=r"did not answer within 1 s\. It may have done so"):
        pipeline.cluster(timeout=1).create_experiment()
    released.set()
    assert [request.method for request in server.requests].count("POST") == 1
