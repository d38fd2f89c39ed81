"""Submitting with the worker, the code and the files in a store."""

import hashlib
import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.cli.main import main
from kale_ext.kubeflow.features import read_package
from kale_ext.kubeflow.pipeline_store import PipelineStore, StoreUnusableError, root_from_here, store_for
from kale_ext.kubeflow.workflow_size import RELEASES, Workflow
from support.kfp_server import kfp_server
from support.notebooks import write_notebook
from support.pods import Pods, TaskFailedError

VOLUME = {"name": "data", "type": "pvc", "mount_point": "/data"}
READS_A_FILE = f"""
--- step:read
rows = len(open("rows.csv").read().split())
--- step:long
total = rows + len({"word " * 1000!r})
--- pipeline-metrics
total
--- file:rows.csv
1 2 3
"""


@pytest.fixture
def bucket(configure, s3):
    """The file system and a URL in MinIO. It comes after `configure`, which removes all credentials."""
    import s3fs

    return s3fs.S3FileSystem(use_listings_cache=False), s3


def uploads(server):
    return server.tables["pipeline_versions"]


@pytest.mark.parametrize(
    ("named", "root", "for_pods"),
    [
        ("minio://mlpipeline/v2/artifacts/", "", "minio://mlpipeline/v2/artifacts"),
        ("s3://mlpipeline/v2", "minio://mlpipeline/v2", "minio://mlpipeline/v2"),
        ("s3://mlpipeline/mine", "minio://mlpipeline/v2", "minio://mlpipeline/mine"),
        ("/mnt/bucket", "gs://bucket", "gs://bucket"),
        ("sftp://gateway/bucket", "s3://bucket", "s3://bucket"),
        ("file:///data/store", "s3://bucket", "/data/store"),
        ("/elsewhere", "", "none of the 'volumes'"),
        ("s3://b/{{x}}", "", "no bucket"),
        ("s3://mine/p", "s3://theirs/p", "not in the pipeline root's bucket"),
        ("s3://b/p", "s3://b/p?endpoint=example.org", "has a query"),
    ],
)
def test_files_go_where_the_user_says_and_pods_find_them(notebook, named, root, for_pods):
    settings = Pipeline.open(notebook(pipeline_root=root, volumes=[VOLUME])).settings
    if " " in for_pods:
        with pytest.raises(StoreUnusableError, match=for_pods):
            store_for(named, settings)
    else:
        url = f"{named.removeprefix('file://').rstrip('/')}/kale-ext"
        store = store_for(named, settings)
        assert (store.url, store.for_pods) == (url, f"{for_pods}/kale-ext")


@pytest.mark.parametrize(
    ("named", "root", "found"),
    [
        ("s3://mlpipeline/mine", "minio://mlpipeline/v2/", "s3://mlpipeline/v2"),
        ("s3://mirror/v2", "minio://mlpipeline/v2", "s3://mirror/v2"),
        ("minio://mlpipeline/v2", "", "minio://mlpipeline/v2"),
        ("/data/store", "s3://bucket", "s3://bucket"),
        ("~/bucket", "s3://bucket", "/home/ada/bucket"),
        ("", "s3://bucket", "s3://bucket"),
    ],
)
def test_metrics_are_read_where_the_run_has_its_artifacts(notebook, monkeypatch, named, root, found):
    settings = Pipeline.open(notebook(volumes=[VOLUME])).settings
    monkeypatch.setenv("HOME", "/home/ada")
    assert root_from_here(named, root, settings) == found


@pytest.mark.parametrize("is_volume", [True, False])
def test_a_folder_that_is_not_there_is_no_store(notebook, tmp_path, is_volume):
    folder = tmp_path / "mounted"
    volumes = [VOLUME | {"mount_point": str(folder)}] * is_volume
    settings = Pipeline.open(notebook(pipeline_root="s3://bucket", volumes=volumes)).settings
    store = store_for(str(folder / "new" if is_volume else folder), settings)
    with pytest.raises(StoreUnusableError, match="folder that does not exist"):
        store.check()
    folder.mkdir()
    store.check()


@pytest.mark.slow
def test_60_steps_with_50_mb_of_files_fit_on_2_17_and_are_uploaded_once(tmp_path, server, bucket):
    files, root = bucket
    text = "--- step:start\nx = 0\n"
    for n in range(60):
        (tmp_path / f"{n}.npy").write_bytes(bytes(840_000) + bytes([n]))
        code = "".join(f"x = (x * {n * k} + {k}) % 1_000_003\n" for k in range(n))
        text += f"--- step:s{n}\n{code}x += len(open('{n}.npy', 'rb').read())\n"
    pipeline = Pipeline.open(write_notebook(tmp_path, text))
    done = pipeline.submit(host=server.url, store=root.replace("s3:", "minio:"), every="1d")
    workflow = Workflow(read_package(Path(done.pipeline_package_path).read_bytes()))
    assert (server.version, workflow.problem(RELEASES[-1]), len(done.files)) == ("2.17.0", "", 60)
    assert done.schedule
    stored = files.find(root, detail=True)
    assert sum(each["size"] for each in stored.values()) > 50_000_000
    executors = uploads(server)[0]["pipeline_spec"]
    executors = executors.get("pipeline_spec", executors)["deploymentSpec"]["executors"].values()
    imported = {each["importer"]["artifactUri"]["constant"] for each in executors if "importer" in each}
    assert imported == {f"minio://{path}" for path in stored}
    content = files.cat(path := min(stored))
    assert hashlib.sha256(content).hexdigest() == Path(path).stem
    PipelineStore(f"{root}/kale-ext", "").put({Path(path).name: content})
    assert files.find(root, detail=True) == stored


@pytest.mark.slow
def test_pods_check_what_they_import(tmp_path, server, bucket):
    files, root = bucket
    notebook = write_notebook(tmp_path, READS_A_FILE)
    assert main(["submit", str(notebook), "--host", server.url, "--pipeline-root", root, "--no-cache"]) == 0
    (package,) = tmp_path.glob(".kale/*.yaml")
    assert package.stat().st_size < 30_000
    assert "word word" not in package.read_text()
    assert "enableCache" not in package.read_text()

    def download(uri):
        """As the launcher, which does not mind if an object is missing."""
        path = tmp_path / "downloads" / Path(uri).name
        path.unlink(missing_ok=True)
        for found in files.find(uri):
            files.get_file(found, path)
        return path

    (tmp_path / "downloads").mkdir()
    pods = Pods(package, tmp_path / "store", download=download)
    assert pods.run() == {"total": 5003}
    (archive,), (worker,) = files.glob(f"{root}/*/*.tar"), files.glob(f"{root}/*/*.zip")
    files.pipe(archive, files.cat(archive).replace(b"1 2 3", b"1 234"))
    with pytest.raises(TaskFailedError, match=r"\.tar is gone from the store, or was changed"):
        pods.run()
    files.rm(worker)
    with pytest.raises(TaskFailedError, match=r"\.zip is gone from the store"):
        pods.run()


@pytest.mark.slow
def test_the_sdks_runner_runs_a_pipeline_that_is_stored_on_a_volume(tmp_path, server, monkeypatch):
    (project := tmp_path / "project").mkdir()
    volume = VOLUME | {"mount_point": str(tmp_path / "volume")}
    (tmp_path / "volume").mkdir()
    monkeypatch.setenv("KALE_EXT_PIPELINE_STORE", volume["mount_point"])
    done = Pipeline.open(write_notebook(project, READS_A_FILE, volumes=[volume])).submit(host=server.url)
    (project / "rows.csv").unlink()
    program = """if True:
        import sys
        from kfp import components, local
        local.init(local.SubprocessRunner(use_venv=False))
        print(components.load_component_from_file(sys.argv[1])().output.metadata)
        """
    command = [sys.executable, "-c", program, done.pipeline_package_path]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "'total': 5003" in ran.stdout.splitlines()[-1], ran.stdout + ran.stderr
    spec = read_package(Path(done.pipeline_package_path).read_bytes())
    assert "pvcMount" in json.dumps(
        spec.platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]["exec-publish-worker"]
    )
    next((tmp_path / "volume").glob("*/*.zip")).unlink()
    with pytest.raises(TaskFailedError, match=r"\.zip is gone from the store"):
        Pods(done.pipeline_package_path, tmp_path / "store").run()


@pytest.mark.slow
def test_what_cannot_fit_is_refused_before_any_upload(tmp_path, server, bucket):
    files, root = bucket
    numbers = random.Random(0)
    (tmp_path / "rows.csv").write_text("".join(f"{numbers.random():.6f}\n" for _ in range(11_000)))
    pipeline = Pipeline.open(
        write_notebook(tmp_path, READS_A_FILE.partition("--- file")[0], pipeline_root=root)
    )
    with pytest.raises(
        UsageError, match=r"not fit on Kubeflow Pipelines 2\.17: .*only the notebook names.*--store"
    ):
        pipeline.submit(host=server.url)
    with kfp_server("2.16.1") as older:
        assert pipeline.submit(host=older.url).run
    assert (uploads(server), files.find(root)) == ([], [])


@pytest.mark.slow
def test_a_runs_parameters_count_and_nothing_is_stored_for_a_refused_run(notebook, server, tmp_path):
    pipeline = Pipeline.open(notebook(pipeline_root="s3://bucket"))
    (tmp_path / "bucket").mkdir()
    with pytest.raises(UsageError, match=r"Linux allows.*shorter parameters"):
        pipeline.submit({"label": "x" * 140_000}, host=server.url, store=str(tmp_path / "bucket"))
    assert not uploads(server)
    assert not any((tmp_path / "bucket").iterdir())


@pytest.mark.slow
def test_a_confidential_file_is_not_stored_for_a_host_that_only_the_notebook_names(tmp_path, server):
    text = "--- step:a\nopen('.env').read()\n--- file:.env\nTOKEN=hunter2hunter2"
    notebook = write_notebook(
        tmp_path, text, files=[".env"], kfp_host=server.url, pipeline_root="s3://bucket"
    )
    (tmp_path / "bucket").mkdir()
    with pytest.raises(UsageError, match="confidential file"):
        Pipeline.open(notebook).submit(store=str(tmp_path / "bucket"))
    assert not any((tmp_path / "bucket").iterdir())


@pytest.mark.slow
def test_a_bucket_that_does_not_exist_is_named_as_the_cause(bucket):
    with pytest.raises(StoreUnusableError, match="bucket or folder that does not exist"):
        PipelineStore("s3://no-such-bucket/kale-ext", "").put({"object": b"1"})


@pytest.mark.slow
def test_without_a_store_that_works_the_package_stands_alone(pipeline, bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    done = pipeline.submit(store=bucket[1])
    assert done.run
    assert "holds the worker, code and files itself, as the store wants other credentials" in done.notices[-1]
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert "needs AWS_ENDPOINT_URL" in pipeline.submit(store="minio://mlpipeline/v2").notices[-1]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"pipeline_root": "/data"}, "root cannot be used.*bucket"),
        ({"experiment_name": "é" * 65}, "128 bytes"),
    ],
)
def test_a_bad_root_or_experiment_is_refused_before_any_request(notebook, server, settings, cause):
    with pytest.raises(UsageError, match=cause):
        Pipeline.open(notebook(**settings)).submit(host=server.url)
    assert not server.requests
