"""A stand-in for the Kubeflow Pipelines API, v2beta1, on loopback. It keeps records and runs nothing.

Like the real server it pages, filters, refuses unknown fields and names that are taken, and checks a
run's parameters against the uploaded package. `kfp_releases.py` has the ways in which the releases differ.
"""

import json
import os
import re
import threading
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import yaml

from support import kfp_releases

CLUSTER_VARIABLES = (
    "KALE_EXT_PIPELINE_STORE",
    "KF_PIPELINES_",
    "KALE_KFP_",
    "KALE_KATIB_",
    "KALE_RUN_LINK",
    "KALE_UPLOAD_LINK",
    "KUBERNETES_",
    "AWS_",
    "FSSPEC_",
)
PREFIX = "/apis/v2beta1/"
_IDS = {
    "pipelines": "pipeline_id",
    "pipeline_versions": "pipeline_version_id",
    "experiments": "experiment_id",
    "runs": "run_id",
    "recurringRuns": "recurring_run_id",
}
_RUN = {"experiment_id", "display_name", "pipeline_version_reference", "runtime_config", "service_account"}
_FIELDS = {
    "experiments": {"display_name", "description", "namespace"},
    "runs": _RUN,
    "recurringRuns": _RUN | {"trigger", "max_concurrency", "mode", "no_catchup", "namespace"},
}
_KINDS = {"NUMBER_INTEGER": (int, float), "NUMBER_DOUBLE": (int, float), "STRING": (str,), "BOOLEAN": (bool,)}


class RefusalError(Exception):
    """A status, a message or a whole body, and any headers."""


def isolate(monkeypatch, folder):
    """Hides the user's own cluster, store and credentials. Returns where Kale's configuration goes."""
    for name in list(os.environ):
        if name.startswith(CLUSTER_VARIABLES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("KUBECONFIG", str(folder / "kubeconfig"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("KALE_CONFIG_PATH", str(config := folder / "kfp_server_config.json"))
    monkeypatch.setattr("kfp.Client._LOCAL_KFP_CONTEXT", str(folder / "context.json"))
    return config


class KfpServer:
    def __init__(self, version):
        self.url = ""
        self.version = version
        """The release that it behaves as, such as "2.5.0"."""
        self.tag_name = None
        """What it says that its version is, if not what the released image says."""
        self.runs_given = {}
        """By the id of a run or a schedule, its `parameters` and the settings of its `tasks`, as applied."""
        self.tables = {name: [] for name in _IDS}
        self.requests = []
        self.page_size = 2
        self.multi_user = False
        self.required_header = None
        """A name and the value that it must have."""
        self.before = lambda request: None
        """Called for each request. It may raise `RefusalError`, or change the records."""

    def add(self, table, **fields):
        created = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=sum(map(len, self.tables.values())))
        record = {_IDS[table]: str(uuid.uuid4()), "created_at": created.isoformat(), **fields}
        self.tables[table].append(record)
        return record

    def get(self, table, identifier):
        for record in self.tables[table]:
            if record[_IDS[table]] == identifier:
                return record
        raise RefusalError(404, f"ResourceNotFoundError: {identifier} not found")

    def finish(self, run_id, state="SUCCEEDED"):
        run = self.get("runs", run_id)
        ended = datetime.fromisoformat(run["created_at"]) + timedelta(seconds=75)
        run |= {"state": state, "finished_at": ended.isoformat()}

    def answer(self, request):
        self.requests.append(request)
        self.before(request)
        if self.required_header and request.headers[self.required_header[0]] != self.required_header[1]:
            raise RefusalError(401, "Unauthenticated")
        query = request.query
        match request.method, *re.split("[/:]", request.path.replace("recurringruns", "recurringRuns")):
            case "GET", "healthz":
                return kfp_releases.health(self.version, self.tag_name) | {"multi_user": self.multi_user}
            case "POST", "pipelines", "upload":
                spec = self._uploaded_spec(request)
                pipeline = self._add_named("pipelines", query["name"], namespace=query.get("namespace"))
                self._add_version(pipeline["pipeline_id"], query["name"], spec)
                return pipeline
            case "POST", "pipelines", "upload_version":
                pipeline_id = self.get("pipelines", query["pipelineid"])["pipeline_id"]
                return self._add_version(pipeline_id, query["name"], self._uploaded_spec(request))
            case "GET", "pipelines", _, "versions", version_id:
                return self.get("pipeline_versions", version_id)
            case "GET", "pipelines", pipeline_id, "versions":
                return self._page("pipeline_versions", query | {"pipeline_id": pipeline_id})
            case "GET", table if table in _IDS:
                return self._page(table, query)
            case "GET", table, identifier if table in _IDS:
                return self.get(table, identifier)
            case "POST", table if table in _FIELDS:
                return self._create(table, json.loads(request.body))
            case "POST", "runs", run_id, "terminate":
                self.finish(run_id, "CANCELED")
            case "POST", "recurringRuns", identifier, ("enable" | "disable") as verb:
                self.get("recurringRuns", identifier).update(mode=verb.upper(), status=f"{verb.upper()}D")
            case "DELETE", "recurringRuns", identifier:
                self.tables["recurringRuns"].remove(self.get("recurringRuns", identifier))
            case _:
                raise RefusalError(404, "Not Found")
        return {}

    def _add_named(self, table, name, **owner):
        fields = {"display_name": name, **owner}
        if any(fields.items() <= record.items() for record in self.tables[table]):
            raise RefusalError(409, f"The name {name} already exist. Please specify a new name")
        return self.add(table, **fields)

    def _uploaded_spec(self, request):
        """The package as the API gives it back: nested, if it has Kubernetes settings."""
        head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        (part,) = message_from_bytes(head + request.body).get_payload()
        assert part.get_param("name", header="Content-Disposition") == "uploadfile"
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        pipeline, *platform = yaml.load_all(part.get_payload(decode=True), loader)
        kfp_releases.check_upload(self.version, pipeline)
        return {"pipeline_spec": pipeline, "platform_spec": platform[0]} if platform else pipeline

    def _add_version(self, pipeline_id, name, spec):
        version = self._add_named("pipeline_versions", name, pipeline_id=pipeline_id)
        version["pipeline_spec"] = spec
        return version

    def _create(self, table, body):
        for name in body.keys() - _FIELDS[table]:
            raise RefusalError(400, f'unknown field "{name}"')
        if table == "experiments":
            if self.multi_user and not body.get("namespace"):
                raise RefusalError(400, "Namespace cannot be empty in multi-user mode")
            return self._add_named(table, body["display_name"], namespace=body.get("namespace"))
        self.get("experiments", body["experiment_id"])
        version = self.get("pipeline_versions", body["pipeline_version_reference"]["pipeline_version_id"])
        spec, sent = version["pipeline_spec"], body["runtime_config"].get("parameters", {})
        pipeline = spec.get("pipeline_spec", spec)
        known = pipeline["root"].get("inputDefinitions", {}).get("parameters", {})
        for name, value in sent.items():
            if name not in known or type(value) not in _KINDS[known[name]["parameterType"]]:
                raise RefusalError(400, f"input parameter {name} is unknown or of another type")
        tasks, status = None, {"state": "PENDING", "finished_at": "1970-01-01T00:00:00Z"}
        try:
            tasks = kfp_releases.tasks_of(self.version, pipeline, spec.get("platform_spec", {}))
        except kfp_releases.DriverError as error:
            status |= {"state": "FAILED", "error": {"message": str(error)}}
        if table == "recurringRuns":
            status = {"status": f"{body['mode']}D"}
            if not 1 <= int(body["max_concurrency"]) <= 10:
                raise RefusalError(
                    400, "Max concurrency of a recurring run must be at least 1 and at most 10"
                )
        record = self.add(table, **body, **status)
        parameters = kfp_releases.arguments_of(self.version, sent)
        self.runs_given[record[_IDS[table]]] = SimpleNamespace(parameters=parameters, tasks=tasks)
        return record

    def _page(self, table, query):
        if self.multi_user and not query.keys() & {"namespace", "experiment_id", "pipeline_id"}:
            raise RefusalError(400, "Namespace cannot be empty in multi-user mode")
        wanted = {key: query[key] for key in ("namespace", "experiment_id", "pipeline_id") if query.get(key)}
        for predicate in json.loads(query.get("filter") or "{}").get("predicates", ()):
            assert predicate["operation"] == 1
            wanted[predicate["key"]] = predicate["stringValue"]
        found = [record for record in self.tables[table] if wanted.items() <= record.items()]
        found = found[::-1] if query.get("sort_by") == "created_at desc" else found
        start = int(query.get("page_token") or 0)
        end = start + min(int(query.get("page_size", 20)), self.page_size)
        page = {
            table: found[start:end],
            "total_size": len(found),
            "next_page_token": end < len(found) and str(end),
        }
        return {key: value for key, value in page.items() if value}


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        url, size = urlsplit(self.path), int(self.headers.get("Content-Length") or 0)
        request = SimpleNamespace(method=self.command, headers=self.headers, body=self.rfile.read(size))
        request.path, request.query = url.path.removeprefix(PREFIX), dict(parse_qsl(url.query))
        status, headers = 200, []
        try:
            body = self.server.kfp.answer(request)
        except kfp_releases.UnknownFieldError as error:
            status, body = 400, {"message": str(error)}
        except RefusalError as refusal:
            status, said, *headers = refusal.args
            key = "error_message" if "upload" in request.path else "message"
            body = said if isinstance(said, bytes) else {key: said}
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in [("Content-Type", "application/json"), ("Content-Length", len(data)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_DELETE = _serve

    def log_message(self, *_):
        pass


@contextmanager
def kfp_server(version="2.17.0"):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as http:
        http.kfp = KfpServer(version)
        http.kfp.url = f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield http.kfp
        finally:
            http.shutdown()
