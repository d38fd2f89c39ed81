"""What a trial's pod runs: it starts a run of the pipeline, and prints the run's metrics for Katib.

Kubeflow's API gives no metrics, so they are taken from the logs of the run's pods. This text travels in
a variable: it may use only the standard library, and no dollar sign, which Kubernetes and Katib expand.
"""

import json
import os
import signal
import ssl
import sys
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

POINT_MARK = "kale-ext metric: "
RUN_ANNOTATION = "kubeflow-kale.org/kfp-run-uuid"
STOP_ANNOTATION = "kale-ext/stopped"
_LONGEST_PAUSE, _LONGEST_OUTAGE = 5.0, 600.0


class RequestError(Exception):
    def __init__(self, message: str, status: int = 503) -> None:
        super().__init__(message)
        self.status, self.may_pass = status, status == 429 or status >= 500


def say(text: str) -> None:
    """On one line, so that no part of a server's words can pass for a metric."""
    print("kale-ext:", *text.split(), flush=True)


def ask(method: str, url: str, token: Path, body: Any = None, authority: Path | None = None) -> str:
    parts, kind = urlsplit(url), "merge-patch+json" if method == "PATCH" else "json"
    try:
        # Read for each request, as Kubernetes replaces a token within the hour.
        headers = {"Authorization": f"Bearer {token.read_text().strip()}"}
        headers["Content-Type"] = f"application/{kind}"
        connection = HTTPConnection(parts.netloc, timeout=20)
        if parts.scheme == "https":
            context = ssl.create_default_context(cafile=authority)
            connection = HTTPSConnection(parts.netloc, timeout=20, context=context)
        with closing(connection):
            target = f"{parts.path}?{parts.query}".rstrip("?")
            connection.request(method, target, body and json.dumps(body), headers)
            reply = connection.getresponse()
            text = reply.read().decode(errors="replace")
    except (OSError, HTTPException) as error:
        raise RequestError(f"{method} {url} failed: {error}") from None
    if reply.status >= 300:
        raise RequestError(f"{method} {url} was refused ({reply.status}): {text[:500]}", reply.status)
    return text


def argument(swept: dict[str, Any], text: str) -> Any:
    if "choices" in swept:
        return swept["choices"][text]
    number: float = float(text)
    if swept["whole"]:
        number = int(text) if text.lstrip("-").isdigit() else round(number)
    return repr(number) if swept["as_text"] else number


def _created(pod: Any) -> str:
    return str(pod["metadata"]["creationTimestamp"])


class Trial:
    def __init__(self) -> None:
        self.order = json.loads(os.environ["KALE_TRIAL_ORDER"])
        self.name, self.namespace = os.environ["KALE_TRIAL_NAME"], os.environ["KALE_TRIAL_NAMESPACE"]
        self.katib = f"/apis/kubeflow.org/v1beta1/namespaces/{self.namespace}"
        self.pods = f"/api/v1/namespaces/{self.order['run_namespace'] or self.namespace}/pods"
        self.is_stopped = False
        self.printed: set[tuple[str, float | None, float]] = set()
        self.objective: tuple[float, float | None] = (0.0, 0.0)
        self.read_until: dict[str, str] = {}
        self.read_whole: set[str] = set()

    def kubeflow(self, method: str, path: str, body: Any = None) -> Any:
        token = Path(os.environ["KF_PIPELINES_SA_TOKEN_PATH"])
        return json.loads(ask(method, f"{self.order['host']}/apis/v2beta1/{path}", token, body))

    def kubernetes(self, method: str, path: str, body: Any = None) -> str:
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
        account, address = Path(os.environ["KALE_TRIAL_ACCOUNT"]), f"[{host}]" if ":" in host else host
        return ask(method, f"https://{address}:{port}{path}", account / "token", body, account / "ca.crt")

    def mark(self, annotation: str, text: str) -> None:
        changes = {"metadata": {"annotations": {annotation: text}}}
        self.kubernetes("PATCH", f"{self.katib}/trials/{self.name}", changes)

    def perform(self) -> str | None:
        """Why it failed, if it did."""
        experiment = json.loads(self.kubernetes("GET", f"{self.katib}/experiments/{self.order['name']}"))
        if self.is_stopped or STOP_ANNOTATION in experiment["metadata"].get("annotations", ()):
            self.mark(STOP_ANNOTATION, "true")  # To Katib it is a failure like any other.
            return "The experiment was stopped, so no run is started."
        body = self.order["run"] | {"display_name": self.name}
        for swept in self.order["swept"]:
            value = argument(swept, os.environ[swept["variable"]])
            body["runtime_config"]["parameters"][swept["input"]] = value
        run, state = self.kubeflow("POST", "runs", body)["run_id"], None
        try:
            say(f"Started run {run}.")
            state = self.follow(run)
        finally:
            if state is None:
                self.terminate(run)
        if state != "SUCCEEDED":
            return f"Run {run} ended as {state}." if state else "The trial was stopped."
        return "The objective ended as NaN or infinite." if self.objective[1] is None else None

    def terminate(self, run: str) -> None:
        """A refusal must not take the place of the error that ended the trial."""
        try:
            self.kubeflow("POST", f"runs/{run}:terminate")
        except RequestError as error:
            say(f"Run {run} may go on, as {error}")

    def follow(self, run: str) -> str | None:
        """The state in which the run ended, or None if the trial was stopped first."""
        is_marked, pause, answered = False, 0.1, time.monotonic()
        while not self.is_stopped:
            try:
                if not is_marked:
                    self.mark(RUN_ANNOTATION, run)
                    is_marked = True
                # The state first: the logs of a run that has ended are whole.
                state = self.kubeflow("GET", f"runs/{run}").get("state")
                self.read_logs(run)
                if state in ("SUCCEEDED", "SKIPPED", "FAILED", "CANCELED"):
                    return str(state)
                answered = time.monotonic()
            except RequestError as error:
                if not error.may_pass or time.monotonic() - answered > _LONGEST_OUTAGE:
                    raise
                say(str(error))
            pause = min(pause * 1.5, _LONGEST_PAUSE)
            for _ in range(round(pause * 10)):
                time.sleep(0 if self.is_stopped else 0.1)
        return None

    def read_logs(self, run: str) -> None:
        query = urlencode({"labelSelector": f"pipeline/runid={run}"})
        pods = json.loads(self.kubernetes("GET", f"{self.pods}?{query}"))["items"]
        for pod in sorted(pods, key=_created):
            name, phase = pod["metadata"]["name"], pod["status"].get("phase")
            if phase == "Pending" or name in self.read_whole or self.is_stopped:
                continue
            since = {"sinceTime": self.read_until[name]} if name in self.read_until else {}
            query = urlencode({"container": "main", "timestamps": "true", **since})
            try:
                log = self.kubernetes("GET", f"{self.pods}/{name}/log?{query}")
            except RequestError as error:
                # An earlier pod or its node may be gone. The last task repeats every point.
                if error.status in (401, 403) or (
                    error.may_pass and _created(pod) == max(map(_created, pods))
                ):
                    raise
                continue
            for line in log.split("\n")[:-1]:
                self.read_until[name] = line.partition(" ")[0]
                with suppress(ValueError, TypeError, OverflowError):
                    self.report(*json.loads(line.partition(POINT_MARK)[2]))
            if phase in ("Succeeded", "Failed"):
                self.read_whole.add(name)

    def report(self, name: str, value: float | None, moment: float) -> None:
        declared = self.order["metrics"].get(str(name).lower().replace("_", "-"))
        if not declared or (declared, value, moment) in self.printed:
            return
        self.printed.add((declared, value, moment))
        if declared == self.order["objective"] and moment >= self.objective[0]:
            self.objective = moment, value
        if value is not None:
            stamp = f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
            print(f"{stamp} metric {declared}={float(value)!r}", flush=True)


def main() -> int:
    trial = Trial()
    # Only noted: a run whose start is under way could not be stopped without its id.
    signal.signal(signal.SIGTERM, lambda *_: setattr(trial, "is_stopped", True))
    try:
        failure = trial.perform()
    except RequestError as error:
        failure = str(error)
    say(failure or "The run succeeded.")
    return int(bool(failure))


if __name__ == "__main__":
    sys.exit(main())
