"""Which tasks Kubeflow may cache, and what their keys hold."""

import os
import time
from types import SimpleNamespace

import pytest
import yaml

from kale_ext import Pipeline
from kale_ext.kubeflow.compile import _successful_manifests
from kale_ext.kubeflow.compiler import cache_keys
from kale_ext.kubeflow.compiler.config import config_of
from kale_ext.kubeflow.compiler.parameters import PipelineInputs
from kale_ext.kubeflow.compiler.publishers import bytes_publisher
from kale_ext.kubeflow.compiler.script import script_of
from kale_ext.libraries.calls import function_effect
from kale_ext.libraries.nondeterminism import DRAWS_ON_REQUEST
from kale_ext.store.project import ProjectStore
from support.notebooks import write_notebook
from support.pods import Pods, TaskFailedError, bundle_for

DIGEST = "registry.example/team/image@sha256:" + "0" * 64
VOLUMES = [{"name": "data", "type": "pvc", "mount_point": "/data"}]
NEW_VOLUME = [{"name": "data", "type": "new_pvc", "mount_point": "/data", "size": 1, "size_type": "Gi"}]
SHARED = """--- imports
import datetime, os, random, time, uuid, requests, numpy as np, pandas as pd
from sklearn.ensemble import RandomForestClassifier as Forest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.model_selection import KFold, cross_val_score, train_test_split
--- pipeline-parameters
source = "https://example.org/latest.csv"
seed = 0
--- step:a"""
DAY = 86400


@pytest.fixture
def bundle(tmp_path):
    def make(text, **settings):
        return bundle_for(Pipeline.open(write_notebook(tmp_path, text, **settings)))

    return make


def reasons(made):
    return [each.message.partition(", as it ")[2] for each in made.diagnostics if each.code == "not-cached"]


@pytest.mark.parametrize(
    "step",
    [
        "\nx = 1",
        "\npd.read_csv('rows.csv').describe().to_csv('out.csv')\n--- file:rows.csv\nx",
        "\nX, T, y, t = train_test_split(np.eye(8), np.arange(8), random_state=seed)\n"
        "score = accuracy_score(t, Forest(random_state=0).fit(X, y).predict(T))",
        "\nscores = cross_val_score(LogisticRegression(), np.eye(8), np.arange(8), cv=KFold(2))",
        "\nnp.random.seed(0)\nx = np.random.rand(), Forest()",
        "\nx = np.random.default_rng(seed).normal()",
        "\nfrom own import RATE\n--- file:own.py\nRATE = 1",
        " secret:index:url:PIP_EXTRA_INDEX_URL\nx = 1",
        " cache:enabled\nrequests.post(os.environ['HOOK'])",
        " cache:1h\n!date",
        " group:g cache:enabled\nx = requests.get(source).text\n--- step:b group:g\ny = len(x)",
    ],
)
def test_a_step_that_is_pure_or_tagged_is_cached(bundle, step):
    made = bundle(SHARED + step, volumes=VOLUMES, base_image=DIGEST)
    assert (made.tasks[0].options.cache, reasons(made)) == (True, [])


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (" secret:db:password:PGPASSWORD\nx = 1", "has a secret"),
        (" secret:db:password:PGPASSWORD cache:enabled\nx = 1", "has a secret"),
        (" image:team/image:v1 cache:enabled\nx = 1", "whose tag may move"),
        ("\nx = os.getenv('REGION')", "environment variable"),
        ("\n!date", "shell command"),
        ("\nurl = 's3://bucket/latest.csv'", "names a URL"),
        ("\nrows = pd.read_csv(source)", "volume"),
        ("\nopen('/data/latest.csv')", "volume"),
        ("\nopen('/mnt/shared/latest.csv')", "not in the package"),
        ("\nx = datetime.date.today()", "clock"),
        ("\nfrom time import time as t\nx = t()", "clock"),
        ("\nx = pd.Timestamp('now')", "clock"),
        ("\n%timeit sum([1])", "clock"),
        ("\nx = random.random()", "without a seed, in random()"),
        ("\nrandom.seed(0)\nx = np.random.rand()", "without a seed, in rand()"),
        ("\nrandom.seed()\nx = random.random()", "without a seed, in seed()"),
        ("\nx = np.random.default_rng().normal()", "without a seed, in default_rng()"),
        ("\nmodel = Forest(random_state=None)", "without a seed, in RandomForestClassifier()"),
        ("\nfolds = KFold(2, shuffle=True)", "without a seed, in KFold()"),
        ("\nrows = pd.DataFrame().sample(2)", "without a seed, in sample()"),
        ("\nname = uuid.uuid4()", "without a seed, in uuid4"),
        ("\nfrom own import X\n--- file:own.py\nimport random\nX = random.random()", "without a seed"),
        ("\nimport unheard_of\nrows = unheard_of.latest()", "outside effect"),
        (" effects:independent\nrequests.post('hook')", "outside effect"),
        ("\npd.DataFrame().to_sql('t', 'db')", "outside effect"),
        ("\nrows = pd.read_sql('select 1', 'db')", "outside effect"),
        ("\nimport own\nown.tell()\n--- file:own.py\ndef tell(): pass", "outside effect"),
        ("\nimport own\n--- file:own.py\nimport smtplib\nsmtplib.SMTP().noop()", "outside effect"),
        (" group:g cache:enabled\nx = 1\n--- step:b group:g\ny = x + random.random()", "without a seed"),
    ],
)
def test_any_other_step_is_not_cached_and_a_note_says_why(bundle, step, reason):
    made = bundle(SHARED + step, volumes=VOLUMES)
    assert made.tasks[0].options.cache is False
    (given,) = reasons(made)
    assert reason in given


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_no_estimator_that_draws_when_fitted_counts_as_one_that_does_not():
    """Its step would be cached, and the pod that sees the draw would stop the next run."""
    import numpy as np
    from sklearn import cluster, discriminant_analysis, dummy, linear_model, svm

    for module in (cluster, discriminant_analysis, dummy, linear_model, svm):
        for name in getattr(module, "__all__", ["DummyClassifier", "DummyRegressor"]):
            path = f"{module.__name__}.{name}"
            if path in DRAWS_ON_REQUEST or not function_effect(path).draws:
                before = np.random.get_state()[2]
                getattr(module, name)().fit(np.random.default_rng(0).random((20, 2)), np.arange(20) % 2)
                assert np.random.get_state()[2] == before, path


def test_code_in_a_string_may_do_anything(bundle):
    assert "outside effect" in reasons(bundle("--- step:a\nexec(input())"))[0]


def test_a_url_that_only_a_parameter_gives_counts_and_so_does_what_follows(bundle):
    made = bundle(SHARED + "\nrows = pd.read_csv(source)\n--- step:b\nn = len(rows)\n--- step:c\nx = 1")
    assert {task.title for task in made.tasks if task.options.cache} == {"c"}
    assert len(reasons(made)) == 1


@pytest.mark.parametrize(
    ("tag", "differs"),
    [("label:aws:true", True), ("limit:nvidia.com/gpu:1", True), ("limit:memory:1Gi", False)],
)
def test_a_setting_that_may_change_the_result_is_in_the_command(bundle, tag, differs):
    plain, tagged = (bundle(f"--- step:a {each}\nx = 1").tasks[0].job for each in ("", tag))
    assert (plain != tagged) is differs


def test_a_tagged_step_follows_its_age_the_date_and_its_files_on_volumes(bundle):
    code = "rows = pd.read_csv(f'/data/raw/{datetime.date.today()}.csv'); open('/data/names.txt')"
    conditions = bundle(f"{SHARED} cache:2h\n{code}", volumes=VOLUMES).tasks[0].job.cache
    assert cache_keys.key_of(conditions) == (7200, True, ("/data/names.txt", "/data/raw"))


def test_a_new_claim_is_mounted_only_in_tasks_that_are_not_cached(tmp_path):
    """From 2.15 the names of a task's claims are in its key."""
    text = "--- step:pure\nx = 1\n--- step:writer cache:enabled\nopen('/data/x', 'w').write(str(x))"
    pipeline = Pipeline.open(write_notebook(tmp_path, text, volumes=NEW_VOLUME))
    made = bundle_for(pipeline)
    script = script_of(made, config_of(pipeline.settings.as_dict(), {}), PipelineInputs(pipeline.plan, {}))
    assert [task.options.cache for task in made.tasks] == [True, False, False]
    assert "mount_pvc(writer_task" in script
    assert "mount_pvc(pure_task" not in script


def test_a_publisher_names_a_part_that_is_lost(tmp_path):
    names = {"Input": {0: 0}, "Output": {0: 0}, "Artifact": 0}
    exec(bytes_publisher(bytes(6000), 5000).source("publish"), names)
    with pytest.raises(SystemExit, match="s3://bucket/part is missing or incomplete"):
        names["publish"](SimpleNamespace(path=tmp_path / "absent", uri="s3://bucket/part"), None)


def test_keys_change_with_what_they_follow(tmp_path, monkeypatch):
    marker, folder = tmp_path / "marker", tmp_path / "volume"
    marker.touch()
    folder.mkdir()
    outputs = {cache_keys.PLAIN_KEY: "plain", (3600, False, ()): "hour", (0, False, (f"{folder}/x",)): "file"}
    names = {"Input": {0: 0}, "Artifact": 0, "OutputPath": str}
    exec(cache_keys.keys_source("keys", outputs), names)
    last = {}

    def changed(seconds):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: 600 * DAY + seconds)
            names["keys"](SimpleNamespace(path=marker), *(tmp_path / name for name in outputs.values()))
        before = dict(last)
        last.update({name: (tmp_path / name).read_text() for name in outputs.values()})
        return {name for name in last if last[name] != before.get(name)}

    changed(0)
    assert changed(3599) == set()
    assert changed(3600) == {"hour"}
    (folder / "x").write_text("1")
    assert changed(3600) == {"file"}
    os.utime(folder / "x", (0, 0))
    assert changed(3600) == {"file"}
    assert changed(29 * DAY) == {"hour"}
    assert changed(30 * DAY) == {"plain", "hour", "file"}
    for name, value in {"ARGO_NODE_ID": "1", "KFP_POD_NAME": "p", "DB_PORT": "tcp://10.0.0.1:5"}.items():
        monkeypatch.setenv(name, value)
    assert changed(30 * DAY) == set()
    monkeypatch.setenv("DB_PORT", "5")
    assert changed(30 * DAY) == {"plain", "hour", "file"}
    marker.unlink()
    assert "plain" in changed(30 * DAY)
    assert "plain" not in changed(31 * DAY - 1)
    assert "plain" in changed(31 * DAY)


@pytest.mark.slow
def test_a_local_run_settles_what_analysis_cannot(tmp_path):
    text = """
        --- imports
        import random, time
        SEED = {}
        --- step:timed
        start = time.time()
        print(time.time() - start)
        --- step:drawn
        x = random.Random(SEED).random()
        """

    def cached(pipeline):
        manifests = {each.part: each for each in _successful_manifests(ProjectStore(pipeline.path))}
        return {task.title for task in bundle_for(pipeline, manifests=manifests).tasks if task.options.cache}

    pipeline = Pipeline.open(write_notebook(tmp_path, text.format(None)))
    assert cached(pipeline) == {"drawn"}
    pipeline.run()
    assert cached(pipeline) == {"timed"}
    assert (
        cached(Pipeline.open(write_notebook(tmp_path, text.replace("print", "x = ").format(None)))) == set()
    )


@pytest.mark.slow
def test_runs_on_a_cluster_reuse_only_pure_steps_and_outlive_a_lifecycle_rule(tmp_path):
    text = """
        --- imports
        import os
        --- step:pure label:region:true cache:enabled
        side = len(os.getenv('REGION', 'all'))
        --- step:secret secret:db:user:ACCOUNT
        size = side * len(os.environ['ACCOUNT'])
        --- pipeline-metrics
        size
        """
    pipeline = Pipeline.open(write_notebook(tmp_path, text))
    pods = Pods(pipeline.compile()["pipeline_package_path"], tmp_path / "store", cache={})

    def run(account):
        pods.secrets = {"secret-step": {"ACCOUNT": account}}
        return pods.run()["size"]

    assert run("ada") == 9
    assert run("grace") == 15
    assert {name for name in pods.hits if name.endswith("-step")} == {"pure-step"}
    pods.pod_defaults = {"region": {"REGION": "east"}}
    assert run("ada") == 12
    pods.pod_defaults = {}
    for path in [path for path in pods.store.rglob("*") if path.is_file()]:
        path.unlink()
    assert run("ada") == 9
    assert pods.hits == {"cache-marker"}
    (pods.output("pure-step", "values") / "history.json").unlink()
    with pytest.raises(TaskFailedError, match=r"pure-step/.*/values lacks history\.json.*--no-cache"):
        run("ada")
    (pods.output("publish-worker", "published") / "packages.txt").unlink()
    with pytest.raises(TaskFailedError, match=r"publish-worker/.* is missing or incomplete.*--no-cache"):
        run("ada")
    with open(pipeline.compile(cache=False)["pipeline_package_path"]) as package:
        tasks = next(yaml.load_all(package, yaml.CSafeLoader))["root"]["dag"]["tasks"]
    assert "cache-keys" not in tasks
    assert not any(task["cachingOptions"].get("enableCache") for task in tasks.values())
