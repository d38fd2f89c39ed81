"""Reading a Kubeflow run's metrics from an object store."""

import json

import fsspec
import pytest

from kale_ext.kubeflow.client.metrics import with_metrics
from kale_ext.kubeflow.client.models import ClusterRun

pytestmark = pytest.mark.slow


def test_metrics_are_found_in_minio_also_under_another_pipelines_name(s3):
    with fsspec.open(f"{s3}/scores/r1/results-check/4f2a/metrics", "w") as file:
        json.dump({"metrics": {"score": 0.9}, "metric_flags": {}}, file)
    run, other = (ClusterRun(name, name, "SUCCEEDED", True, "") for name in ("r1", "r2"))
    assert with_metrics(run, s3, "scores").metrics == {"score": 0.9}
    assert with_metrics(run, s3.replace("s3:", "minio:"), "renamed").metrics == {"score": 0.9}
    assert "no metrics of this run" in with_metrics(other, s3, "scores").metrics_problem
