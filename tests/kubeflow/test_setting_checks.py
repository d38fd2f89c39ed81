"""The faults in a notebook's settings, each with its setting."""

from pathlib import Path

import pytest

from kale_ext.kubeflow.compiler.volumes import volumes_of
from kale_ext.kubeflow.setting_checks import setting_problems
from kale_ext.notebook.settings import Settings

NEW = {"type": "new_pvc", "name": "a", "mount_point": "/a", "size": 1, "size_type": "Gi"}


def problems(**values):
    found = setting_problems(Path("a.ipynb"), Settings(**{"pipeline_name": "a"} | values), pytest.fail)
    return {each.setting: each for each in found}


@pytest.mark.parametrize(
    ("setting", "good", "bad"),
    [
        (
            "base_image",
            ["python", "Reg.example:5000/a__b/c-d:V1.2", "[::1]:5000/a", f"a:1@sha256:{'0' * 64}"],
            ["Python:3", "python:", "a b", "https://example.org/a", "a//b", "a:1:2", "a@sha256:12", "a-"],
        ),
        ("kfp_host", ["example.org:80", "http://example.org/p"], ["ftp://example.org", "a b", "a:b@c"]),
        ("experiment_name", ["My trials", "é" * 64], ["é" * 65]),
        ("pipeline_root", ["s3://b", "gs://b/p", "minio://b/p?x=1"], ["/data", "s3:/b", "s3://", "http://b"]),
        ("pip_index_urls", [["https://example.org/simple"]], [["example.org"], ["https://a/?token=1"]]),
        ("security_context", [{"run_as_user": 5}], [{"run_as_user": 0}]),
    ],
)
def test_a_setting_is_refused_only_if_it_cannot_work(setting, good, bad):
    assert [value for value in good if problems(**{setting: value})] == []
    assert [list(problems(**{setting: value})) for value in bad] == [[setting]] * len(bad)


@pytest.mark.parametrize(
    ("changes", "keys"),
    [
        ({"name": "a.b", "storage_class_name": "fast.ssd"}, []),
        ({"name": "a.b", "type": "pvc"}, ["name"]),
        ({"name": "a" * 64, "type": "pvc"}, ["name"]),
        ({"name": "a..b"}, ["name"]),
        ({"name": "a-.b"}, ["name"]),
        ({"mount_point": "//"}, ["mount_point"]),
        ({"name": "A", "mount_point": "a", "size": 1.5}, ["name", "mount_point", "size"]),
        ({"volume_access_mode": [], "storage_class_name": "Fast SSD"}, ["storage_class_name"]),
        ({"type": "disk", "volume_access_mode": "rw"}, ["type", "volume_access_mode"]),
        ({"mount_point": "/first/"}, ["mount_point"]),
        ({"name": "first"}, ["name"]),
    ],
)
def test_every_fault_of_a_volume_is_found_at_its_key(changes, keys):
    found = problems(volumes=[{"name": "first", "mount_point": "/first"}, NEW | changes])
    assert list(found) == [f"volumes.1.{key}" for key in keys]


def test_a_name_that_kubeflow_gets_in_another_form_has_a_note():
    (note,) = problems(pipeline_name="My Café!").values()
    assert (note.severity, note.message) == ("note", "On Kubeflow it is called my-cafe.")


def test_a_new_claim_is_one_that_block_storage_gives_and_a_pod_can_name():
    (volume,) = volumes_of({"volumes": [NEW | {"name": "a.b"}]})
    assert (volume.claim["access_modes"], volume.claim["pvc_name_suffix"]) == (["ReadWriteOnce"], "-a-b")


def test_a_clone_needs_an_sdk_that_can_ask_for_one(monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda name: "2.16.1")
    assert "kfp-kubernetes>=2.17" in problems(volumes=[NEW | {"type": "clone"}])["volumes.0.type"].message
