"""Finding the server, and which servers are given credentials."""

import json
import socket
import traceback

import pytest

from kale_ext import ClusterError, Pipeline, UsageError
from kale_ext.kubeflow.client import in_cluster
from kale_ext.kubeflow.client.endpoint import Server, find_server
from kale_ext.kubeflow.client.pipelines import Pipelines
from kale_ext.kubeflow.client.session import Session
from support.kfp_server import RefusalError

SECRET = "s3cr3t-value"
BEARER, COOKIE = ("Authorization", f"Bearer {SECRET}"), ("Cookie", f"session={SECRET}")


def test_the_order_in_which_hosts_count(configure, monkeypatch, tmp_path):
    with pytest.raises(UsageError, match="No Kubeflow Pipelines server is configured"):
        find_server()
    (tmp_path / "namespace").write_text("ada")
    monkeypatch.setattr(in_cluster, "ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    assert find_server().host == "http://ml-pipeline.kubeflow.svc.cluster.local:8888"
    monkeypatch.setenv("KF_PIPELINES_ENDPOINT", "variable.example:8080/")
    assert find_server().host == "https://variable.example:8080"
    configure(host="https://file.example/pipeline")
    assert find_server().host == "https://file.example/pipeline"
    assert find_server(None, "setting.example").host == "https://setting.example"
    assert find_server("flag.example", "setting.example").host == "https://flag.example"
    hosts = ("FILE.example/pipeline/", "http://file.example/pipeline", "file.example/notebook/eve")
    assert [find_server(None, host).trusted for host in hosts] == [True, False, False]


def test_in_a_pod_the_namespace_is_kubeflows_own_or_else_the_users(monkeypatch, tmp_path):
    def look_up(host, port):
        if host != "ml-pipeline.pipelines.svc.cluster.local":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    (tmp_path / "namespace").write_text("ada")
    monkeypatch.setattr(in_cluster, "ACCOUNT", tmp_path)
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    for given, expected in {"ada": ("kubeflow", "ada"), "pipelines": ("pipelines", "")}.items():
        monkeypatch.setenv("KALE_KFP_NAMESPACE", given)
        server = find_server()
        assert (server.host.split(".")[1], server.namespace) == expected


@pytest.mark.parametrize(
    ("kind", "references", "variable", "header"),
    [
        ("existing_bearer_token", {}, "KF_PIPELINES_TOKEN", BEARER),
        ("existing_bearer_token", {"env_var": "MINE"}, "MINE", BEARER),
        ("existing_bearer_token", {"file_path": "secret"}, None, BEARER),
        ("dex", {}, "KF_PIPELINES_COOKIES", COOKIE),
        ("dex", {"file_path": "secret"}, None, COOKIE),
        ("kubernetes_service_account_token", {"token_path": "secret"}, None, BEARER),
        (None, None, "KF_PIPELINES_TOKEN", BEARER),
    ],
)
def test_ways_to_sign_in(
    pipeline, server, configure, monkeypatch, tmp_path, kind, references, variable, header
):
    text = header[1].removeprefix("Bearer ") + "\n"
    monkeypatch.chdir(tmp_path)
    if variable:
        monkeypatch.setenv(variable, text)
    else:
        (tmp_path / "secret").write_text(text)
    configure(host=server.url, auth_type=kind, auth_config=references)
    server.required_header = header
    done = pipeline.submit()
    assert done.run and SECRET not in repr(done)

    def repeat_it(request):
        raise RefusalError(401, f"{request.headers[header[0]]} has expired")

    server.before = repeat_it
    with pytest.raises(ClusterError, match=r"has expired.*Renew") as raised:
        pipeline.submit()
    assert SECRET not in "".join(traceback.format_exception(raised.value))


def test_a_host_that_only_the_notebook_names_gets_no_credentials(pipeline, server, monkeypatch, tmp_path):
    monkeypatch.setenv("KF_PIPELINES_TOKEN", SECRET)
    saved = {"cookie": COOKIE[1], "header_name": "X-Key", "header_value": SECRET}
    context = {f"client_authentication_{key}": value for key, value in saved.items()}
    (tmp_path / "context.json").write_text(json.dumps(context | {"namespace": ""}))
    assert "not sent" in pipeline.submit().notices[0]
    sent = {name for request in server.requests for name in request.headers}
    assert not sent & {"authorization", "Authorization", "Cookie", "X-Key"}
    assert pipeline.submit(host=server.url).notices == []
    assert [server.requests[-1].headers[name] for name in ("Authorization", "X-Key")] == [BEARER[1], SECRET]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"auth_type": "dex"}, "no cookie for Kubeflow in the variable KF_PIPELINES_COOKIES"),
        ({"auth_type": "dex", "auth_config": {"env_var": SECRET}}, "no cookie"),
        ({"auth_type": "dex", "auth_config": {"env_var": "TWO_LINES"}}, "one line"),
        ({"auth_type": "dex", "auth_config": {"cookies": SECRET}}, "only say where"),
        ({"auth_type": "dex", "auth_config": {"file_path": "absent"}}, "cannot be read from absent"),
        ({"auth_type": "password"}, "should be one of"),
        ({"auth_config": [SECRET]}, "object of strings"),
        ({"ssl_ca_cert": "absent"}, "names no file"),
        ({"host": f"http://ada:{SECRET}@127.0.0.1"}, "holds a user or password"),
        ({"host": f"http://127.0.0.1/?token={SECRET}"}, "should be like"),
    ],
)
def test_a_wrong_configuration_is_named_without_its_secret(
    notebook, server, configure, monkeypatch, config, message
):
    monkeypatch.setenv("TWO_LINES", f"{SECRET}\nmore")
    configure(**{"host": server.url} | config)
    problem = Pipeline.open(notebook()).cluster().state().problem
    assert message in problem and SECRET not in problem
    assert server.requests == []


def test_inside_a_cluster_the_accounts_token_is_read_anew(server, monkeypatch, tmp_path):
    token = tmp_path / "token"
    monkeypatch.setenv("KF_PIPELINES_SA_TOKEN_PATH", str(token))
    token.write_text("first")
    pipelines = Pipelines(
        Session(Server(server.url, "a test", trusted=True, in_cluster=True, auth_type="none"))
    )
    for text in ("first", "second"):
        token.write_text(text)
        pipelines.experiments()
        assert server.requests[-1].headers["Authorization"] == f"Bearer {text}"
