"""Pods refuse a result from Kubeflow's cache that may be stale, and an artifact that is not whole."""

import re
import shutil
import time
from types import SimpleNamespace

import pytest

from kale_ext.worker.pod.cached_results import run_of
from kale_ext.worker.pod.inventory import lost_input, write_inventory
from support.pods import logged_failure, pods_in

UUID = "0b7c1f0e-5a52-4c1d-9d53-6f1e0c8a2b47"
# Analysis sees a seed here. Only the run shows that there is none.
HIDDEN_DRAW = "\nimport random\nseed = None\nx = random.Random(seed).random()\n--- pipeline-metrics\nx"


@pytest.fixture
def run(tmp_path):
    return pods_in(tmp_path)


@pytest.mark.slow
def test_a_hit_on_a_step_that_proved_impure_is_refused_unless_it_is_tagged(run, capsys):
    run(f"--- step:a{HIDDEN_DRAW}")
    assert re.search(r"Warning: .*'a'.* the next will stop.* give it a seed", capsys.readouterr().err)
    with pytest.raises(SystemExit, match=r"step 'a'.* from its cache.* give it a seed.*'cache:enabled'"):
        run(f"--- step:a{HIDDEN_DRAW}", hits={"a"})
    assert logged_failure(capsys)["code"] == "stale-cache-hit"
    tagged = f"--- step:a cache:enabled{HIDDEN_DRAW}"
    assert run(tagged) == run(tagged, hits={"a"})
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.slow
def test_a_draw_in_a_spawned_helper_is_seen(run):
    text = """
        --- step:a
        import random
        from joblib import Parallel, delayed
        random.seed(0)
        x = sum(Parallel(n_jobs=2)(delayed(lambda: random.random())() for _ in range(2)))
        """
    run(text)
    with pytest.raises(SystemExit, match="its cache, but it draws from the unseeded generator of random"):
        run(text, hits={"a"})


@pytest.mark.slow
def test_a_hit_is_refused_before_the_next_step_once_what_no_key_holds_has_changed(run, monkeypatch, tmp_path):
    sent = tmp_path / "sent"
    text = f"""
        --- step:a cache:enabled
        import datetime, os
        x = os.getenv('DB_SERVICE_HOST'), getattr(datetime.date, 'to' + 'day')()
        os.getenv('REQUESTS_CA_BUNDLE')
        --- step:send cache:disabled label:team:red
        open({str(sent)!r}, 'a').write(x[0])
        """
    monkeypatch.setenv("DB_SERVICE_HOST", "north")
    run(text)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "/tmp/ca-bundle-2.crt")  # Kubeflow's launcher makes one per pod.
    run(text, hits={"a"})
    monkeypatch.setenv("DB_SERVICE_HOST", "east")
    with pytest.raises(SystemExit, match="variable DB_SERVICE_HOST, and that has changed"):
        run(text, hits={"a"})
    tomorrow = time.time() + 25 * 3600
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="the date, and that has changed"):
        patch.setattr(time, "time", lambda: tomorrow)
        run(text, hits={"a"})
    assert sent.read_text() == "north" * 2


@pytest.mark.slow
def test_a_file_on_a_volume_that_analysis_missed_is_not_passed_over(run, tmp_path):
    (tmp_path / "volume").mkdir()
    (tmp_path / "volume/rows").write_text("1")
    path = str(tmp_path / "volume/rows")
    text = f"--- step:a\nimport os\nx = list(map(os.path.getsize, [{path[::-1]!r}[::-1]]))"
    volume = {"name": "data", "type": "pvc", "mount_point": str(tmp_path / "volume")}
    run(text, {"volumes": [volume]})
    with pytest.raises(SystemExit, match=r"volume/rows, which is on a volume.* --no-cache\.$"):
        run(text, {"volumes": [volume]}, hits={"a"})
    with pytest.raises(SystemExit, match="on a volume that was not mounted"):
        run(text, {"volumes": [volume | {"type": "new_pvc", "size": 1, "size_type": "Gi"}]})


@pytest.mark.parametrize(
    ("uri", "folder"),
    [
        (f"minio://bucket/v2/train/{UUID}/fit-step/{UUID}/values", f"minio://bucket/v2/train/{UUID}"),
        (f"s3://bucket/train/{UUID}/fit-step/{UUID}/values?region=a/b", f"s3://bucket/train/{UUID}"),
        ("/artifacts/train-2027-01-01/fit-step/values", "/artifacts/train-2027-01-01"),
    ],
)
def test_an_outputs_uri_tells_its_run(uri, folder):
    assert run_of(uri) == folder


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (shutil.rmtree, "is missing"),
        (lambda folder: (folder / "files/part-1.tar").unlink(), "lacks files/part-1.tar"),
        (lambda folder: (folder / "files/part-1.tar").write_text(""), "has a damaged files/part-1.tar"),
        (lambda folder: (folder / "inventory.json").unlink(), "lacks inventory.json"),
    ],
)
def test_an_artifact_that_is_not_whole_is_named(tmp_path, damage, fault):
    artifact = SimpleNamespace(path=tmp_path / "values", uri="s3://bucket/values")
    (artifact.path / "files").mkdir(parents=True)
    (artifact.path / "files/part-1.tar").write_text("rows")
    write_inventory(artifact.path)
    assert lost_input([artifact]) is None
    damage(artifact.path)
    assert f"The artifact s3://bucket/values {fault}." in lost_input([artifact]).message
