"""A server's version, and what each version is sent."""

import json
from pathlib import Path

import pytest
import yaml

from kale_ext import ClusterError, Pipeline
from kale_ext.kubeflow.client.client import Cluster
from kale_ext.kubeflow.client.runs import Runs
from kale_ext.kubeflow.client.session import Session
from kale_ext.kubeflow.submit import run_submission_for, upload
from kale_ext.kubeflow.versions import KfpVersion, parse_version
from kale_ext.model.errors import UsageError
from kale_ext.notebook.settings import Settings
from support.kfp_releases import RELEASES, number_of
from support.kfp_server import RefusalError, isolate
from support.notebooks import write_notebook

pytestmark = pytest.mark.slow

# Every tag and setting that works on 2.4
NOTEBOOK = """
    --- pipeline-parameters
    label = "a"
    --- step:load retry:2 secret:store:key:TOKEN limit:runtime:90s limit:disk:2Gi limit:cpu:1
    size = len(label)
    --- step:train limit:memory:1Gi limit:nvidia.com/gpu:1
    print(size)
    """
SETTINGS = {
    "steps_defaults": ["label:team:a", "annotation:note:b"],
    "volumes": [
        {"name": "raw", "type": "pvc", "mount_point": "/raw", "expose_as_env_var": True},
        {"name": "work", "type": "new_pvc", "mount_point": "/work-here", "size": 2, "size_type": "Gi"},
    ],
}


@pytest.fixture(scope="module")
def portable(tmp_path_factory):
    """What `compile` gives when it knows of no server."""
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("portable")
        isolate(patch, folder)
        return Pipeline.open(write_notebook(folder, NOTEBOOK, **SETTINGS)).compile()


def documents_of(path):
    return list(yaml.load_all(Path(path).read_bytes(), yaml.CSafeLoader))


def pods_of(platform):
    return platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]


def cluster_at(server):
    return Cluster(Settings(pipeline_name="scores"), server.url)


def is_applied(server, package):
    """Whether a run of the package, which is uploaded and started by hand, has all its settings."""
    cluster = cluster_at(server)
    done = upload(cluster, Path(package))
    submission = run_submission_for(
        cluster, cluster.create_experiment().id, done.pipeline_id, done.version_id
    )
    try:
        tasks = server.runs_given[Runs(cluster.session).start(submission).id].tasks
    except ClusterError:
        return False
    pipeline, platform = documents_of(package)
    asked = {name.removeprefix("exec-"): settings for name, settings in pods_of(platform).items()}
    asked["createpvc"] = pipeline["root"]["dag"]["tasks"]["createpvc"]["inputs"]["parameters"]
    return tasks == asked


def test_a_tag_is_read_in_every_spelling():
    for tag in ("2.16.1", "v2.16.1", "2.16.1-rc.2", "2.16.1rc2", "2.16.1-12-g1a2b3c4", "2.16.1+vendor.3\n"):
        assert parse_version(tag) == (2, 16, 1), tag
    assert parse_version("release-2.16") == parse_version("2.16") == KfpVersion(2, 16)
    for tag in ("unknown", "master", "latest", "", "9a1a11a", "1234567", "sha-1234", "2", None, 2.16):
        assert parse_version(tag) is None, tag
    assert parse_version("2.5.0") < parse_version("2.14.0") < parse_version("2.14.3")


def test_the_version_comes_from_the_server_its_dashboard_or_else_the_user(server, monkeypatch):
    def version():
        return cluster_at(server).version()

    def dashboard(request):
        raise RefusalError(
            200, json.dumps({"frontendTagName": "2.5.0", "apiServerTagName": "2.16.1"}).encode()
        )

    assert version() == KfpVersion(2, 17)
    server.tag_name = "unknown"
    assert version() is None
    monkeypatch.setenv("KALE_KFP_VERSION", "2.15")
    assert version() == KfpVersion(2, 15)
    server.tag_name = "v1.4.0"
    assert version() == KfpVersion(2, 15)
    server.before = dashboard
    assert version() == KfpVersion(2, 16, 1)
    server.before = lambda request: None
    monkeypatch.setenv("KALE_KFP_VERSION", "new")
    with pytest.raises(UsageError, match="KALE_KFP_VERSION should be a version"):
        version()


def test_a_package_works_on_every_release_unless_the_user_asks_for_more(server, portable):
    assert (portable["needs_kfp"], portable["needs_kfp_for"]) == ("2.4", [])
    for server.version in RELEASES:
        assert is_applied(server, portable["pipeline_package_path"]), server.version
    server.version = "2.3.0"
    with pytest.raises(UsageError, match=r"has Kubeflow Pipelines 2\.3, and kale-ext needs 2\.4"):
        upload(cluster_at(server), Path(portable["pipeline_package_path"]))


@pytest.mark.parametrize(
    ("place", "addition", "since"),
    [
        (lambda tasks, pod: pod, {"securityContext": {"runAsUser": "7"}}, "2.16"),
        (lambda tasks, pod: pod["podMetadata"]["labels"], {"team": "b"}, "2.14"),
        (lambda tasks, pod: pod["secretAsEnv"][0], {"optional": False}, "2.15"),
        (lambda tasks, pod: tasks["load-step"]["taskInfo"], {"name": "load"}, "2.14"),
        (lambda tasks, pod: tasks["createpvc"]["inputs"]["parameters"], {"data_source": {}}, "2.17"),
    ],
    ids=["security", "labels", "secret", "title", "clone"],
)
def test_an_upload_is_refused_just_where_the_run_would_lack_a_setting(
    server, portable, tmp_path, monkeypatch, place, addition, since
):
    pipeline, platform = documents_of(portable["pipeline_package_path"])
    place(pipeline["root"]["dag"]["tasks"], pods_of(platform)["exec-load-step"]).update(addition)
    package = tmp_path / "package.yaml"
    package.write_text(yaml.dump_all([pipeline, platform], Dumper=yaml.CSafeDumper))
    for server.version in RELEASES:
        server.tag_name = server.version
        if number_of(server.version) >= number_of(since):
            assert is_applied(server, package), server.version
            continue
        count = len(server.tables["pipeline_versions"])
        with pytest.raises(UsageError, match=f"the package needs {since}:"):
            upload(cluster_at(server), package)
        assert len(server.tables["pipeline_versions"]) == count
        with monkeypatch.context() as patch:
            patch.setattr(Session, "check", lambda *_: None)
            assert not is_applied(server, package), server.version
        version = server.tables["pipeline_versions"][-1]
        with pytest.raises(UsageError, match=f"the package needs {since}:"):
            cluster_at(server).check_version(version["pipeline_id"], version["pipeline_version_id"])


def test_submit_compiles_for_the_server_and_takes_a_silent_one_for_the_oldest(server, tmp_path):
    clone = SETTINGS["volumes"][1] | {"type": "clone"}
    pipeline = Pipeline.open(write_notebook(tmp_path, NOTEBOOK, volumes=[clone]))
    done = pipeline.submit({"label": "out/[[RunUUID]]"}, host=server.url, every="1h")
    given = server.runs_given[done.schedule.id]
    assert given.tasks["load-step"]["securityContext"]["runAsUser"] == "65534"
    assert "data_source" in given.tasks["createpvc"]
    assert "RunUUID" in given.parameters["label"]
    for server.version, oldest in {"2.5.0": (2, 4, 0), "2.15.0": (2, 14, 0)}.items():
        assert cluster_at(server).session.oldest_version() == oldest
        with pytest.raises(
            UsageError, match=r"(?s)does not say which version.*empty volume.*KALE_KFP_VERSION"
        ):
            upload(cluster_at(server), Path(done.pipeline_package_path))
