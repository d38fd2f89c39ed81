import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from kale_ext.kubeflow.client import in_cluster
from kale_ext.kubeflow.client.pod_defaults import pod_default_labels
from support.programs import require_program

DEFAULTS = "/apis/kubeflow.org/v1alpha1/namespaces/ada/poddefaults"
OWN_POD = "/api/v1/namespaces/ada/pods/lab-0"


pytestmark = pytest.mark.slow  # The server's certificate is made by openssl.


@pytest.fixture
def replies(tmp_path, monkeypatch):
    """Serves a Kubernetes API on loopback. Gives its replies by path, each a body or a status, to fill in."""
    answers = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = answers.get(self.path, 404) if self.headers["Authorization"] == "Bearer account" else 401
            self.send_response(reply if isinstance(reply, int) else 200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out ca.crt -subj /CN=api"
    )
    command = [require_program("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "namespace").write_text("ada")
    (tmp_path / "token").write_text("account\n")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.crt", tmp_path / "key")
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.socket = context.wrap_socket(http.socket, server_side=True)
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(in_cluster, "ACCOUNT", tmp_path)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(http.server_port))
        monkeypatch.setenv("HOSTNAME", "lab-0")
        yield answers
        http.shutdown()


def test_only_labels_of_selectors_that_match_in_full_are_taken(replies):
    selectors = [
        {"matchLabels": {"access-ml-pipeline": "true"}},
        {"matchLabels": {"team": "vision", "gpu": "true"}},
        {"matchExpressions": [{"key": "tier", "operator": "In", "values": ["gold", "silver"]}]},
        {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["web"]}]},
    ]
    replies[DEFAULTS] = {"items": [{"spec": {"selector": selector}} for selector in selectors]}
    labels = {"access-ml-pipeline": "true", "team": "vision", "tier": "gold", "app": "lab"}
    replies[OWN_POD] = {"metadata": {"labels": labels}}
    assert pod_default_labels() == ({"access-ml-pipeline": "true", "tier": "gold"}, None)


def test_a_refusal_is_reported_and_a_cluster_without_pod_defaults_is_no_problem(replies, monkeypatch):
    assert pod_default_labels() == ({}, None)
    replies[DEFAULTS] = 403
    assert pod_default_labels() == ({}, "the pod's service account may not list PodDefaults")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST")
    assert pod_default_labels() == ({}, None)
