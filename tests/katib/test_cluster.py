"""Against a real Kubernetes API server. The tests are few and long, so that it starts only once."""

import json
import os
import signal
from contextlib import suppress

import pytest

from kale_ext.katib.to_sweep import not_finite_points, sweep_of
from kale_ext.katib.trial_main import END_MARK
from kale_ext.model.sweep import Point
from kale_ext.server.jsonrpc import ErrorCode
from katib.controller import TrialPod, add_trial, db_manager, job_of, set_status
from katib.kubernetes_server import KATIB, Node
from server.conftest import Client
from support.clusters import wait_until
from support.kfp_server import RefusalError, kfp_server
from support.pods import Pods
from support.sweeping import space

pytestmark = pytest.mark.slow

ODD_TEXT = 'it\'s "a", \\ `b`; $HOME\n=c'
FIXED_TEXT = "${trialParameters.KALE_TRIAL_NAME} $x"


@pytest.fixture
def kubeflow(monkeypatch):
    with kfp_server() as server:
        for name in ("KF_PIPELINES_ENDPOINT", "KALE_KATIB_KFP_HOST"):
            monkeypatch.setenv(name, server.url)
        yield server


@pytest.fixture
def start_trial(kubernetes, kubeflow, tmp_path):
    """Starts a trial. Gives its pod, and its run once the Trial is annotated with that."""
    pods = []

    def start(experiment, name, values, starts_run=True):
        pod = TrialPod(kubernetes, experiment, name, values, tmp_path)
        pods.append(pod)
        if not starts_run:
            return pod, None
        path = f"{KATIB}/{experiment['metadata']['namespace']}/trials/{name}"

        def annotations():
            assert pod.process.poll() is None, pod.log
            return kubernetes.ask("GET", path)["metadata"].get("annotations")

        return pod, kubeflow.get("runs", wait_until(annotations)["kubeflow-kale.org/kfp-run-uuid"])

    yield start
    for pod in pods:
        with suppress(ProcessLookupError):
            os.killpg(pod.process.pid, signal.SIGKILL)
        pod.process.wait()


def test_trials_run_the_submitted_pipeline(kubernetes, kubeflow, start_trial, kale, notebook, tmp_path):
    kubernetes.add_namespace("tuning")
    path = notebook(
        space("rate", "double", min=0.1, max=0.9),
        space("depth", "int", min=1, max=4),
        space("label", "categorical", ODD_TEXT, "plain"),
        space("shape", "categorical", "[3, 4]"),
        algorithm="random",
        objective={"additionalMetricNames": ["text_size"]},
        katib_run=True,
        volumes=[{"name": "code", "type": "pvc", "mount_point": str(tmp_path / "volume")}],
    )
    kubernetes.write_config(tmp_path / "kubeconfig", "bob", "tuning")
    assert kale("submit", path)[1]["status"] == 403
    assert not kubeflow.tables["pipelines"]
    kubernetes.write_config(tmp_path / "kubeconfig", "admin", "tuning")
    assert "metrics-collector-injection=enabled" in kale("submit", path)[1]["error"]

    kubernetes.write_config(tmp_path / "kubeconfig", "ada", "tuning")
    (tmp_path / "volume").mkdir()
    status, done = kale("submit", path, "-p", f"note={FIXED_TEXT}", "--store", tmp_path / "volume")
    assert (status, kubeflow.tables["runs"]) == (0, []), done
    assert list(tmp_path.glob("volume/kale-ext/*.zip"))
    assert "'pipeline-runner' to be in 'tuning'" in done["notices"][-1]
    name = done["experiment"]["name"]
    place = f"{KATIB}/tuning/experiments/{name}"
    experiment = kubernetes.ask("GET", place)
    label, shape = (each["feasibleSpace"]["list"][0] for each in experiment["spec"]["parameters"][2:])
    values = {"rate": "0.25", "depth": "2", "label": label, "shape": shape}
    jobs = "/apis/batch/v1/namespaces/tuning/jobs?dryRun=All&fieldValidation=Strict"
    assert kubernetes.ask("POST", jobs, job_of(experiment, "good", values))["kind"] == "Job"

    kubeflow.required_header = ("Authorization", "Bearer projected-token")
    with Node(kubernetes) as node:
        pod, run = start_trial(experiment, "good", values)
        version = run["pipeline_version_reference"]["pipeline_version_id"]
        assert version == done["pipeline"]["upload"]["version_id"]
        tasks = Pods(done["pipeline"]["pipeline_package_path"], tmp_path / "store")
        tasks.run(**run["runtime_config"]["parameters"])
        node.add_pod("tuning", run["run_id"], "gone", None)
        node.add_pod("tuning", run["run_id"], "train", f"val/loss=0\n{tasks.logs['train-step']}", "Running")
        wait_until(lambda: len(pod.collected()) == 2)  # In time for early stopping
        node.add_pod("tuning", run["run_id"], "last", tasks.logs["results-check"])
        kubeflow.finish(run["run_id"])
        assert pod.process.wait() == 0, pod.log
        size = float(len(ODD_TEXT) + len(FIXED_TEXT) + 2 + 7)
        metrics = [("val/loss", "0.25"), ("val/loss", "0.125"), ("text_size", str(size))]
        assert [point[1:] for point in pod.collected()] == metrics

        pod, run = start_trial(experiment, "cached", values)
        node.add_pod("tuning", run["run_id"], "last", tasks.logs["results-check"])
        outage = [RefusalError(503, "2026-01-01T00:00:00Z\nx metric val/loss=0")]

        def fail_once(request):
            if outage:
                raise outage.pop()

        kubeflow.before = fail_once
        kubeflow.finish(run["run_id"])
        assert (pod.process.wait(), [point[1:] for point in pod.collected()]) == (0, metrics)

        pod, run = start_trial(experiment, "diverged", values)
        log = f'kale-ext metric: ["val/loss", null, 1.0, "-inf"]\n{END_MARK}'
        node.add_pod("tuning", run["run_id"], "last", log)
        kubeflow.finish(run["run_id"])
        assert pod.process.wait() == 1 and "NaN" in pod.log
        diverged = kubernetes.ask("GET", f"{KATIB}/tuning/trials/diverged")
        assert (pod.collected(), not_finite_points(diverged)) == ([], [Point("val/loss", None, 1.0, "-inf")])
        assert sweep_of(experiment, [diverged]).trials[0].metric_flags == {"val/loss": "-inf"}

        pod, run = start_trial(experiment, "collected", values)  # Argo has deleted the last pod.
        node.add_pod("tuning", run["run_id"], "train", tasks.logs["train-step"])
        kubeflow.finish(run["run_id"])
        assert pod.process.wait() == 1 and "podGC" in pod.log

    pod, run = start_trial(experiment, "failed", values)
    kubeflow.finish(run["run_id"], "FAILED")
    assert pod.process.wait() == 1 and "ended as FAILED" in pod.log
    pod, run = start_trial(experiment, "killed", values)
    pod.process.terminate()
    assert (pod.process.wait(), run["state"]) == (143, "CANCELED")

    set_status(kubernetes, place, "Running", trials=1)
    assert kale("katib", "stop", name) == (0, {"experiment": name, "stopped": True})
    spec = kubernetes.ask("GET", place)["spec"]
    assert (spec["maxTrialCount"], spec["parallelTrialCount"], spec["maxFailedTrialCount"]) == (2, 2, 2)
    pod, _ = start_trial(experiment, "late", values, starts_run=False)
    assert (pod.process.wait(), len(kubeflow.tables["runs"])) == (1, 6)
    set_status(kubernetes, f"{KATIB}/tuning/trials/late", "Failed")
    add_trial(kubernetes, experiment, "broken", values, "Failed")
    set_status(kubernetes, place, "Succeeded")
    status, sweep = kale("katib", "show", name, "--wait")
    assert (status, sweep["status"], sweep["fixed"]) == (1, "cancelled", {"note": FIXED_TEXT})
    rows = {row[1]: row for row in sweep["table"]["rows"]}
    assert rows["late"] == ["Killed", "late", None, None, 0.25, 2, ODD_TEXT, [3, 4], None]
    assert rows["broken"][0] == "Failed"
    assert rows["good"][-1] == kubeflow.tables["runs"][0]["run_id"]
    assert kale("katib", "stop", name)[1]["stopped"] is False
    assert kale("katib", "delete", name)[0] == 0
    assert kale("katib", "list") == (0, {"experiments": []})


def test_the_trial_table_the_series_and_each_kind_of_refusal(kubernetes, kale, tmp_path, monkeypatch):
    kubernetes.add_namespace("views")
    config = tmp_path / "kubeconfig"
    kubernetes.write_config(config, "ada", "views")
    objective = {"type": "maximize", "objectiveMetricName": "score", "additionalMetricNames": ["loss"]}
    objective["metricStrategies"] = [{"name": "loss", "value": "latest"}]
    parameters = [space("depth", "int", min=1, max=4), space("label", "categorical", "=1+1", "a,b")]
    kind = {"apiVersion": "kubeflow.org/v1beta1", "kind": "Experiment"}
    foreign, odd = (
        kubernetes.ask(
            "POST", f"{KATIB}/views/experiments", kind | {"metadata": {"name": name}, "spec": spec}
        )
        for name, spec in {
            "foreign": {"objective": objective, "parameters": parameters},
            "odd": {"objective": 1, "parameters": "x", "maxTrialCount": "x"},
        }.items()
    )
    observed = {"score": ["0.5", "0.9", "0.7"], "loss": ["3", "1", "2"]}
    add_trial(kubernetes, foreign, "t1", {"depth": "1", "label": "=1+1"}, "Succeeded", observed)
    add_trial(kubernetes, foreign, "t2", {"depth": "2", "label": "a,b"}, "EarlyStopped", {"score": ["0.2"]})
    add_trial(kubernetes, foreign, "t3", {"depth": "3", "label": "a,b"}, "Failed", {"score": ["1"]})
    add_trial(kubernetes, odd, "other", {})
    monkeypatch.setattr("kale_ext.katib.kubernetes_api.PAGE_SIZE", 2)
    status, sweep = kale("katib", "show", "foreign", "--csv", tmp_path / "trials.csv")
    assert (status, sweep["best"], sweep["engine"]) == (0, "t1", "katib")
    assert (tmp_path / "trials.csv").read_text().splitlines() == [
        "Status,trialName,score,loss,depth,label",
        "Succeeded,t1,0.9,2.0,1,'=1+1",
        'EarlyStopped,t2,0.2,,2,"a,b"',
        'Failed,t3,,,3,"a,b"',
    ]
    assert [trial["status"] for trial in kale("katib", "show", "odd")[1]["trials"]] == ["Created"]
    assert [each["name"] for each in kale("katib", "list")[1]["experiments"]] == ["odd", "foreign"]
    assert "KALE_KATIB_DB_MANAGER" in kale("katib", "series", "t1")[1]["error"]

    log = [(f"2026-01-01T00:00:0{t}Z", "score", v) for t, v in {1.1: "0.9", 1.8: "0.5", 2: "0.7"}.items()]
    log += [("0001-01-01T00:00:00Z", "loss", "unavailable")] * 9
    rows = [["score", "2026-01-01T00:00:01Z", 0.9], ["score", "2026-01-01T00:00:02Z", 0.7]]
    with db_manager({"t1": log}) as (address, asked):
        monkeypatch.setenv("KALE_KATIB_DB_MANAGER", address)
        assert kale("katib", "series", "t1") == (
            0,
            {"columns": ["metricName", "time", "value"], "rows": rows},
        )
        for user, trial, namespace, exit_status, http_status, words in [
            ("ada", "", "views", 2, None, "The trial is missing"),
            ("ada", "t1", None, 2, None, "The namespace is missing"),
            ("nobody", "t1", "views", 1, 401, "Not signed in"),
            (None, "t1", "views", 1, 401, "Not signed in"),
            ("bob", "t1", "views", 1, 403, "Not allowed"),
            ("ada", "t1", "default", 1, 403, "Not allowed"),
            ("ada", "t9", "views", 1, 404, "Not found"),
        ]:
            kubernetes.write_config(config, user, namespace)
            status, refusal = kale("katib", "series", trial)
            assert (status, refusal.get("status")) == (exit_status, http_status)
            assert refusal["error"].startswith(words)
        assert asked == ["t1"]
    assert "gave no answer" in kale("katib", "series", "t1")[1]["error"]
    config.unlink()
    assert kale("katib", "list")[1]["error"].startswith("Not signed in: there is no kubeconfig")


async def test_over_rpc(kubernetes, kubeflow, notebook, jp_fetch, jp_root_dir, tmp_path, monkeypatch):
    rpc = Client(jp_fetch)
    (volume := jp_root_dir / "volume").mkdir()
    volumes = [{"name": "data", "type": "pvc", "mount_point": str(volume)}]
    path = notebook(folder=jp_root_dir, volumes=volumes).name
    kubernetes.add_namespace("rpc")
    config = tmp_path / "kubeconfig"
    kubernetes.write_config(config, "ada", "rpc")
    assert (await rpc.error("submit_katib", path=path, store="../outside"))["code"] == -32002
    done = await rpc.result("submit_katib", path=path, name="first", cache=False, store="volume")
    (version,) = kubeflow.tables["pipeline_versions"]
    assert "enableCache" not in json.dumps(version["pipeline_spec"])
    assert list(volume.glob("kale-ext/*.zip"))
    assert (done["experiment"]["notebook"], done["experiment"]["max_trials"]) == (path, 4)
    assert (await rpc.error("submit_katib", path=path, name="first"))["data"] == {"status": 409}
    ids = {key: done["pipeline"]["upload"][key] for key in ("pipeline_id", "version_id")}
    second = await rpc.result("create_katib_experiment", path=path, **ids)
    # The first release's tasks started in this way.
    older = json.dumps(version["pipeline_spec"]).replace("pod.main import", "pod.task import")
    version["pipeline_spec"] = json.loads(older)
    refusal = await rpc.error("create_katib_experiment", path=path, **ids)
    assert "upload the notebook again" in refusal["message"]
    assert len(await rpc.result("list_katib_experiments")) == 2
    assert await rpc.result("stop_katib_experiment", experiment=second["name"])
    assert await rpc.result("delete_katib_experiment", experiment=second["name"])
    add_trial(kubernetes, done["manifest"], "t1", {"depth": "1"}, "Succeeded", {"val/loss": ["2", "1"]})
    sweep = await rpc.result("get_katib_sweep", experimentName="first")
    assert sweep["table"]["rows"] == [["Succeeded", "t1", 1.0, 1]]
    with db_manager({"t1": [("2026-01-01T01:00:00+01:00", "val/loss", "1")]}) as (address, _):
        monkeypatch.setenv("KALE_KATIB_DB_MANAGER", address)
        series = await rpc.result("get_katib_series", trial="t1", experiment="first")
        assert series["csv"].splitlines()[1:] == ["val/loss,2026-01-01T00:00:00Z,1.0"]
        assert (await rpc.error("get_katib_series", trial="t1", experiment="x"))["data"] == {"status": 404}
    assert (await rpc.error("get_katib_sweep"))["code"] == ErrorCode.INVALID_PARAMS
    for user, status in {"nobody": 401, "bob": 403, "ada": 404}.items():
        kubernetes.write_config(config, user, "rpc")
        error = await rpc.error("get_katib_sweep", experiment=second["name"])
        assert (error["code"], error["data"]) == (ErrorCode.CLUSTER_ERROR, {"status": status})


def test_secret_parameters_reach_the_run_through_a_secret(kubernetes, start_trial, kale, notebook, tmp_path):
    kubernetes.add_namespace("private")
    kubernetes.write_config(tmp_path / "kubeconfig", "ada", "private")
    path = notebook(space("url", "categorical", "sqlite://", "postgres://ada:swept-hunter2@db/x"))
    path.write_text(path.read_text().replace('note = \\"b', 'note = \\"mysql://ada:default-hunter2@db'))
    status, done = kale("katib", "submit", path, "-p", "db_password=given-hunter2", "--katib-name", "quiet")
    assert status == 0, done
    experiment = kubernetes.ask("GET", f"{KATIB}/private/experiments/quiet")
    (owner,) = kubernetes.ask("GET", "/api/v1/namespaces/private/secrets/quiet")["metadata"][
        "ownerReferences"
    ]
    assert owner["uid"] == experiment["metadata"]["uid"]
    assert experiment["spec"]["parameters"][0]["feasibleSpace"]["list"] == ["sqlite://", "[secret] 2"]
    _, run = start_trial(experiment, "second", {"url": "[secret] 2"})
    assert run["runtime_config"]["parameters"] == {
        "db_password": "given-hunter2",
        "note": "mysql://ada:default-hunter2@db",
        "url": "postgres://ada:swept-hunter2@db/x",
    }
    shown = kale("katib", "show", "quiet")[1]
    assert shown["trials"][0]["parameters"] == {"url": "[secret] 2"}
    written = [file.read_bytes() for file in (tmp_path / ".kale").rglob("*") if file.is_file()]
    assert "hunter2" not in str([done, experiment, shown, written])
