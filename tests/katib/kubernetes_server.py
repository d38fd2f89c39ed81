"""A real kube-apiserver and etcd on loopback, with RBAC and Katib's two kinds. No controller runs."""

import json
import ssl
import subprocess
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.parse import urlsplit

from support.clusters import Servers, wait_until
from support.ports import free_port

KATIB = "/apis/kubeflow.org/v1beta1/namespaces"
RBAC = "/apis/rbac.authorization.k8s.io/v1/namespaces"
USERS = ("ada", "bob", "trial")
"""The users that the server knows. Each has the token NAME-token."""
# The rights that docs/reference/katib.md lists.
RULES = {
    "ada": [
        ("kubeflow.org", "experiments", ["create", "get", "list", "patch", "delete"]),
        ("kubeflow.org", "trials", ["get", "list"]),
        ("", "secrets", ["create"]),
    ],
    "trial": [
        ("kubeflow.org", "experiments", ["get"]),
        ("kubeflow.org", "trials", ["patch"]),
        ("", "pods", ["list"]),
        ("", "pods/log", ["get"]),
    ],
}


class Kubernetes(Servers):
    def start(self, apiserver, etcd):
        store = f"http://127.0.0.1:{free_port()}"
        peers = f"http://127.0.0.1:{free_port()}"
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.authority = self.folder / "certs" / "apiserver.crt"
        flags = {"listen-client-urls": store, "advertise-client-urls": store, "listen-peer-urls": peers}
        flags |= {"initial-advertise-peer-urls": peers, "initial-cluster": f"default={peers}"}
        self._start("etcd", [etcd, "--data-dir=etcd", "--unsafe-no-fsync", *_flags(flags)], {})
        key = ["openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", "account.key"]
        subprocess.run(key, cwd=self.folder, check=True)
        users = ["admin-token,admin,admin,system:masters", *(f"{u}-token,{u},{u}" for u in USERS)]
        (self.folder / "tokens.csv").write_text("\n".join(users))
        flags = {
            "etcd-servers": store,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.port,
            "endpoint-reconciler-type": "none",
            "cert-dir": "certs",
            "service-cluster-ip-range": "10.0.0.0/24",
            "service-account-key-file": "account.key",
            "service-account-signing-key-file": "account.key",
            "service-account-issuer": self.url,
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "disable-admission-plugins": "ServiceAccount",
        }
        self._start("apiserver", [apiserver, *_flags(flags)], {"NO_PROXY": "*", "no_proxy": "*"})
        wait_until(lambda: self._answers("/readyz"))
        for kind in ("Experiment", "Trial"):
            self.ask("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", _definition(kind))
        wait_until(lambda: all(self._answers(f"{KATIB}/default/{k}") for k in ("experiments", "trials")))
        return self

    def ask(self, method, path, body=None, user="admin"):
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {user}-token", "Content-Type": f"application/{kind}"}
        request = urllib.request.Request(self.url + path, body and json.dumps(body).encode(), headers)
        request.method = method
        secure = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.authority))
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({}), secure).open(request) as reply:
                text = reply.read()
        except HTTPError as error:
            raise OSError(f"{method} {path}: {error.read().decode()}") from None
        return json.loads(text) if text.startswith(b"{") else text

    def _answers(self, path, user="admin"):
        assert all(process.poll() is None for process in self._processes), f"see the logs in {self.folder}"
        try:
            return bool(self.ask("GET", path, user=user))
        except OSError:
            return False

    def add_namespace(self, name):
        self.ask("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        for user, rules in RULES.items():
            listed = [{"apiGroups": [group], "resources": [kind], "verbs": v} for group, kind, v in rules]
            self.ask("POST", f"{RBAC}/{name}/roles", {"metadata": {"name": user}, "rules": listed})
            binding = {
                "roleRef": {"kind": "Role", "name": user},
                "subjects": [{"kind": "User", "name": user}],
            }
            self.ask("POST", f"{RBAC}/{name}/rolebindings", {"metadata": {"name": user}, **binding})
        wait_until(lambda: self._answers(f"/api/v1/namespaces/{name}/pods", "trial"))

    def write_config(self, path, user, namespace=None):
        context = {"cluster": "test", "user": "test", **({"namespace": namespace} if namespace else {})}
        cluster = {"server": self.url, "certificate-authority": str(self.authority)}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": f"{user}-token"} if user else {}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        path.write_text(json.dumps(config))


def _flags(values):
    return [f"--{name}={value}" for name, value in values.items()]


def _definition(kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1beta1", "served": True, "storage": True, "schema": schema}
    spec = {
        "group": "kubeflow.org",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
    }
    versions = [version | {"subresources": {"status": {}}}]
    return {"metadata": {"name": f"{kind.lower()}s.kubeflow.org"}, "spec": spec | {"versions": versions}}


class Node(ThreadingHTTPServer):
    """Stands in for a kubelet, from which the API server fetches a pod's log."""

    def __init__(self, kubernetes):
        super().__init__(("127.0.0.1", 0), _LogHandler)
        self.kubernetes = kubernetes
        self.logs = {}
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(kubernetes.authority, kubernetes.authority.with_suffix(".key"))
        self.socket = context.wrap_socket(self.socket, server_side=True)
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.server_port}},
        }
        kubernetes.ask("POST", "/api/v1/nodes", {"metadata": {"name": "node"}, "status": status})
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def add_pod(self, namespace, run, name, log, phase="Succeeded"):
        """Create a pod of a run. A `log` of None means that its container is gone."""
        pods = f"/api/v1/namespaces/{namespace}/pods"
        name = f"{name}-{run}"
        self.logs[name] = log
        spec = {"nodeName": "node", "containers": [{"name": each, "image": "x"} for each in ("wait", "main")]}
        metadata = {"name": name, "labels": {"pipeline/runid": run}}
        self.kubernetes.ask("POST", pods, {"metadata": metadata, "spec": spec})
        self.kubernetes.ask("PATCH", f"{pods}/{name}/status", {"status": {"phase": phase}})


class _LogHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        *_, pod, container = urlsplit(self.path).path.split("/")
        log = self.server.logs[pod] if container == "main" else ""
        self.send_response(400 if log is None else 200)
        self.end_headers()
        self.wfile.write("".join(f"2026-01-01T00:00:00.5Z {x}\n" for x in (log or "").splitlines()).encode())

    def log_message(self, *_):
        pass
