"""What the client makes of a server's version."""

import json

import pytest

from kale_ext.kubeflow.client.client import Cluster
from kale_ext.kubeflow.versions import KfpVersion, parse_version
from kale_ext.model.errors import UsageError
from kale_ext.notebook.settings import Settings
from support.kfp_server import RefusalError

pytestmark = pytest.mark.slow


def test_a_tag_is_read_in_every_spelling():
    for tag in ("2.16.1", "v2.16.1", "2.16.1-rc.2", "2.16.1rc2", "2.16.1-12-g1a2b3c4", "2.16.1+vendor.3\n"):
        assert parse_version(tag) == (2, 16, 1), tag
    assert parse_version("release-2.16") == parse_version("2.16") == KfpVersion(2, 16)
    for tag in ("unknown", "master", "latest", "", "9a1a11a", "1234567", "sha-1234", "2", None, 2.16):
        assert parse_version(tag) is None, tag
    assert parse_version("2.5.0") < parse_version("2.14.0") < parse_version("2.14.3")


def test_the_version_comes_from_the_user_the_server_or_its_dashboard(server, monkeypatch):
    def version():
        return Cluster(Settings(pipeline_name="scores"), server.url).version()

    def dashboard(request):
        raise RefusalError(
            200, json.dumps({"frontendTagName": "2.5.0", "apiServerTagName": "2.16.1"}).encode()
        )

    assert version() == KfpVersion(2, 17)
    server.tag_name = "unknown"
    assert version() is None
    server.before = dashboard
    assert version() == KfpVersion(2, 16, 1)
    monkeypatch.setenv("KALE_KFP_VERSION", "2.15")
    assert version() == KfpVersion(2, 15)
    monkeypatch.setenv("KALE_KFP_VERSION", "new")
    with pytest.raises(UsageError, match="KALE_KFP_VERSION should be a version"):
        version()
