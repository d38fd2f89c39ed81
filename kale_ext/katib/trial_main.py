"""What a trial's pod runs: it starts a run of the pipeline, and prints the run's metrics for Katib.

Kubeflow's API gives no metrics, so they are taken from the logs of the run's pods. This text is passed in
a variable: it may use only the standard library, and no dollar sign, which Kubernetes and Katib expand.
"""

import json
import os
import signal
import ssl
import sys
import time
from collections import Counter
from contextlib import closing, suppress
from datetime import UTC, datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

POINT_MARK = "kale-ext metric: "
END_MARK = "kale-ext metrics: complete"
"""What the run's last task prints when it has repeated every point."""
RUN_ANNOTATION = "kubeflow-kale.org/kfp-run-uuid"
STOP_ANNOTATION = "kale-ext/stopped"
NOT_FINITE_ANNOTATION = "kale-ext/not-finite"
"""Holds a trial's NaNs and infinities. Katib's collector must not get them: it would rank trials by them."""
_MAX_NOT_FINITE = 1000  # Kubernetes allows 256 KiB of annotations.
# Katib stores a trial's points with one SQL statement, which fails as a whole above 16,383 of them.
_MAX_UNTHINNED = 12_000
_POINTS_PER_HALVING = 200
# In seconds, while following a run
_MAX_PAUSE = 5.0
_MAX_OUTAGE = 600.0


class RequestError(Exception):
    """A request got no answer, or a refusal."""

    def __init__(self, message: str, status: int = 503) -> None:
        super().__init__(message)
        self.status = status
        self.is_transient = status == 429 or status >= 500


def log(text: str) -> None:
    """Print a message on one line, so that no part of a server's words can pass for a metric."""
    print("kale-ext:", *text.split(), flush=True)


def request(method: str, url: str, token: Path, body: Any = None, authority: Path | None = None) -> str:
    """Send one request with the bearer token in the file `token`, and return the body of the reply."""
    parts = urlsplit(url)
    kind = "merge-patch+json" if method == "PATCH" else "json"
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
        words = without_secrets(text)[:500]
        raise RequestError(f"{method} {url} was refused ({reply.status}): {words}", reply.status)
    return text


def argument(swept: dict[str, Any], text: str) -> Any:
    """The run's argument for the text that Katib gives. `swept` says how the parameter is converted."""
    if "choices" in swept:
        return swept["choices"][text]
    number: float = float(text)
    if swept["whole"]:
        number = int(text) if text.lstrip("-").isdigit() else round(number)
    return repr(number) if swept["as_text"] else number


def revealed(given: Any) -> Any:
    """An argument. A dict stands for a secret, which Kubernetes has put into a variable."""
    if not isinstance(given, dict):
        return given
    text = os.environ[given["variable"]]
    return text if given["is_text"] else json.loads(text)


def without_secrets(reply: str) -> str:
    """A server's refusal, which may quote the request."""
    for name, secret in os.environ.items():
        if name.startswith("KALE_TRIAL_SECRET_") and secret:
            reply = reply.replace(json.dumps(secret)[1:-1], "[secret]").replace(secret, "[secret]")
    return reply


def _created(pod: Any) -> str:
    return str(pod["metadata"]["creationTimestamp"])


class TrialRunner:
    """Starts one trial's run, follows it, and prints its metrics. `trial_job.py` sets the variables."""

    def __init__(self) -> None:
        self.config = json.loads(os.environ["KALE_TRIAL_ORDER"])
        self.name = os.environ["KALE_TRIAL_NAME"]
        self.namespace = os.environ["KALE_TRIAL_NAMESPACE"]
        self.katib = f"/apis/kubeflow.org/v1beta1/namespaces/{self.namespace}"
        self.pods = f"/api/v1/namespaces/{self.config['run_namespace'] or self.namespace}/pods"
        self.is_stopped = False
        self.is_complete = False
        self.seen: set[tuple[str, float | None, float]] = set()
        self.counts: Counter[str] = Counter()  # By metric, how many finite points there were
        self.printed = 0
        self.withheld: dict[str, set[tuple[float, float]]] = {}  # By metric, times and values to print last
        self.latest: dict[str, tuple[float, str]] = {}  # By metric, the latest time and the flag then
        self.not_finite: list[tuple[str, str, float]] = []  # Each such point's metric, flag and time
        self.annotated = ""
        self.read_until: dict[str, str] = {}  # By pod, the time of the last line that was read
        self.fully_read: set[str] = set()

    def kubeflow(self, method: str, path: str, body: Any = None) -> Any:
        token = Path(os.environ["KF_PIPELINES_SA_TOKEN_PATH"])
        return json.loads(request(method, f"{self.config['host']}/apis/v2beta1/{path}", token, body))

    def kubernetes(self, method: str, path: str, body: Any = None) -> str:
        host = os.environ["KUBERNETES_SERVICE_HOST"]
        port = os.environ["KUBERNETES_SERVICE_PORT"]
        address = f"[{host}]" if ":" in host else host
        account = Path(os.environ["KALE_TRIAL_ACCOUNT"])
        return request(method, f"https://{address}:{port}{path}", account / "token", body, account / "ca.crt")

    def annotate(self, annotation: str, text: str) -> None:
        changes = {"metadata": {"annotations": {annotation: text}}}
        self.kubernetes("PATCH", f"{self.katib}/trials/{self.name}", changes)

    def run_trial(self) -> str | None:
        """Start the run and follow it to its end. Return why the trial failed, or None if it did not."""
        experiment = json.loads(self.kubernetes("GET", f"{self.katib}/experiments/{self.config['name']}"))
        if self.is_stopped or STOP_ANNOTATION in experiment["metadata"].get("annotations", ()):
            self.annotate(STOP_ANNOTATION, "true")  # To Katib it is a failure like any other.
            return "The experiment was stopped, so no run is started."
        body = self.config["run"] | {"display_name": self.name}
        arguments = body["runtime_config"]["parameters"]
        for swept in self.config["swept"]:
            arguments[swept["input"]] = argument(swept, os.environ[swept["variable"]])
        arguments.update({name: revealed(value) for name, value in arguments.items()})
        run = self.kubeflow("POST", "runs", body)["run_id"]
        state = None
        try:
            log(f"Started run {run}.")
            state = self.follow(run)
        finally:
            self.print_withheld()
            if state is None:
                self.terminate(run)
        if state != "SUCCEEDED":
            return f"Run {run} ended as {state}." if state else "The trial was stopped."
        if not self.is_complete:
            return (
                f"Run {run} succeeded, but the log of its last pod could not be read, so metrics may be "
                "missing. If Argo's podGC deletes pods, it needs a deleteDelayDuration of a minute."
            )
        _, flag = self.latest.get(self.config["objective"], (0.0, ""))
        return "The objective ended as NaN or infinite." if flag else None

    def terminate(self, run: str) -> None:
        """Stop the run. A refusal is only printed: it must not hide the error that ended the trial."""
        try:
            self.kubeflow("POST", f"runs/{run}:terminate")
        except RequestError as error:
            log(f"Run {run} may go on, as {error}")

    def follow(self, run: str) -> str | None:
        """Print the run's metrics as they come. Return its final state, or None if the trial is stopped."""
        is_annotated = False
        pause = 0.1
        answered = time.monotonic()
        while not self.is_stopped:
            try:
                if not is_annotated:
                    self.annotate(RUN_ANNOTATION, run)
                    is_annotated = True
                # The state first: the logs of a run that has ended are whole.
                state = self.kubeflow("GET", f"runs/{run}").get("state")
                self.read_logs(run)
                self.annotate_not_finite()
                if state in ("SUCCEEDED", "SKIPPED", "FAILED", "CANCELED"):
                    return str(state)
                answered = time.monotonic()
            except RequestError as error:
                if not error.is_transient or time.monotonic() - answered > _MAX_OUTAGE:
                    raise
                log(str(error))
            pause = min(pause * 1.5, _MAX_PAUSE)
            for _ in range(round(pause * 10)):
                time.sleep(0 if self.is_stopped else 0.1)
        return None

    def read_logs(self, run: str) -> None:
        """Report the metrics in the new lines of the logs of the run's pods."""
        query = urlencode({"labelSelector": f"pipeline/runid={run}"})
        pods = json.loads(self.kubernetes("GET", f"{self.pods}?{query}"))["items"]
        for pod in sorted(pods, key=_created):
            name = pod["metadata"]["name"]
            phase = pod["status"].get("phase")
            if phase == "Pending" or name in self.fully_read or self.is_stopped:
                continue
            since = {"sinceTime": self.read_until[name]} if name in self.read_until else {}
            query = urlencode({"container": "main", "timestamps": "true", **since})
            try:
                text = self.kubernetes("GET", f"{self.pods}/{name}/log?{query}")
            except RequestError as error:
                # An earlier pod or its node may be gone. The last task repeats every point.
                is_latest = _created(pod) == max(map(_created, pods))
                if error.status in (401, 403) or (error.is_transient and is_latest):
                    raise
                continue
            for line in text.split("\n")[:-1]:
                self.read_until[name] = line.partition(" ")[0]
                self.is_complete |= line.endswith(END_MARK)
                with suppress(ValueError, TypeError, OverflowError):
                    self.report(*json.loads(line.partition(POINT_MARK)[2]))
            if phase in ("Succeeded", "Failed"):
                self.fully_read.add(name)

    def report(self, name: str, value: float | None, moment: float, flag: str = "not finite") -> None:
        """Print a value for Katib's collector, once, if the Experiment declares its metric."""
        declared = self.config["metrics"].get(str(name).lower().replace("_", "-"))
        if not declared or (declared, value, moment) in self.seen:
            return
        self.seen.add((declared, value, moment))
        if moment >= self.latest.get(declared, (0.0, ""))[0]:
            self.latest[declared] = moment, flag if value is None else ""
        if value is None:
            self.not_finite.append((declared, str(flag)[:40], moment))
            return
        self.counts[declared] += 1
        halvings = max((self.printed - _MAX_UNTHINNED) // _POINTS_PER_HALVING + 1, 0)
        if self.counts[declared] % 2**halvings == 0:
            self.print_point(declared, moment, float(value))
        else:
            points = {*self.withheld.get(declared, ()), (moment, float(value))}
            by_value = sorted(points, key=lambda point: point[1])
            self.withheld[declared] = {by_value[0], by_value[-1], max(points)}

    def print_point(self, name: str, moment: float, value: float) -> None:
        self.printed += 1
        stamp = f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        print(f"{stamp} metric {name}={value!r}", flush=True)

    def print_withheld(self) -> None:
        """Print the least, greatest and latest of the points that were left out. Katib ranks by those."""
        for name, points in self.withheld.items():
            for moment, value in sorted(points):
                self.print_point(name, moment, value)
        if self.withheld:
            log(f"Katib gets {self.printed} of {self.counts.total()} points, as it could not store all.")

    def annotate_not_finite(self) -> None:
        """Note on the Trial which points were no finite number, and which metrics ended so."""
        ended = {name: flag for name, (_, flag) in self.latest.items() if flag}
        text = json.dumps({"points": self.not_finite[:_MAX_NOT_FINITE], "ended": ended})
        if self.not_finite and text != self.annotated:
            with suppress(RequestError):  # Only the plots need it.
                self.annotate(NOT_FINITE_ANNOTATION, text)
                self.annotated = text


def main() -> int:
    trial = TrialRunner()
    # The signal is only noted: a run whose start is under way could not be stopped without its id.
    signal.signal(signal.SIGTERM, lambda *_: setattr(trial, "is_stopped", True))
    try:
        failure = trial.run_trial()
    except RequestError as error:
        failure = str(error)
    log(failure or "The run succeeded.")
    return int(bool(failure))


if __name__ == "__main__":
    sys.exit(main())
