"""Predicts whether a run of a package fits into Kubernetes, for each version of Kubeflow Pipelines.

A run is one Argo Workflow object of at most 1 MiB, and a run that outgrows it dies part-way. The object's
spec has each component once. Its status gets a *node* for each pod and each group of pods, with their inputs
and outputs, and those hold the task's whole command. Argo compresses the nodes with gzip when it must.

The model writes both as KFP's compiler (`backend/src/v2/compiler/argocompiler`) and Argo's controller
(`workflow/controller`, `workflow/packer`) do, for a run in which every task runs once and none is cached.
"""

import copy
import hashlib
import json
import re
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from kale_ext.kubeflow.features import PackageSpec
from kale_ext.kubeflow.versions import KfpVersion

MAX_WORKFLOW_BYTES = 1024 * 1024
MAX_STRING_BYTES = 131_071
"""What Linux allows for one argument of a command, or for one environment variable."""
_OTHER_BYTES = 4000
"""The object's metadata, the controller's defaults, the entry point's node, and the rest of the status."""
_ENCODED = re.compile(r"[!#%(-;=?-\[^-z|-~]{1000,}")
"""Data in base85. It does not compress, so it is counted apart, whatever the order of the nodes."""
_ENCODED_RATIO = 0.8 * 1.07
_TEXT_RATIO = 1.15
"""Argo's gzip is not zlib, and the nodes' order is a matter of chance. With these ratios, the compressor of
Argo 4.0 stayed below the model for about four in five orders."""
_MARGIN = 0.06
"""The most by which the compressed nodes exceeded the model in the other orders."""
_WINDOW_BYTES = 32_000
"""How far back gzip looks for a repeat."""

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Release:
    """How a row of versions differs from the others, with Argo as their stock manifests set it up."""

    first: KfpVersion
    last: KfpVersion
    template_bytes: int
    """The size of the templates that every Workflow has."""
    repeats_inputs: bool = False
    """Whether a pod has each of its inputs twice in one environment variable, as before Argo 3.6."""
    has_retry_nodes: bool = False
    """Whether every node has a parent for retries, which has the same inputs and outputs."""

    def __str__(self) -> str:
        return f"{self.first}" if self.first == self.last else f"{self.first} to {self.last}"


RELEASES = (
    Release(KfpVersion(2, 4), KfpVersion(2, 5), 2600, repeats_inputs=True),
    Release(KfpVersion(2, 14), KfpVersion(2, 16), 4400),
    Release(KfpVersion(2, 17), KfpVersion(2, 17), 4800, has_retry_nodes=True),
)


def releases_from(oldest: KfpVersion, is_known: bool = False) -> list[Release]:
    """The release with this version, and unless that `is_known` to be the server's, the later ones."""
    first = max(n for n, each in enumerate(RELEASES) if not n or each.first <= oldest)
    return list(RELEASES[first : first + 1 if is_known else None])


@dataclass(frozen=True, slots=True)
class Task:
    """A task of a package. The texts are JSON, as Argo's parameters have them."""

    name: str
    kind: str
    """"container", "importer", "dag", or "driver" for one that Kubeflow does without a pod of the user's."""
    spec: str
    component: str
    implementation: str = ""
    kubernetes: str = ""
    after: tuple[str, ...] = ()
    settings: tuple[tuple[str, str], ...] = ()
    """The parameters that go to the pod beside its command: for labels, annotations and retries."""
    data: Json = field(default_factory=dict)
    """The component's inputs and outputs."""


def go_json(value: object) -> str:
    """JSON as Go writes it."""
    text = json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)
    return text.replace("<", r"\u003c").replace(">", r"\u003e").replace("&", r"\u0026")


def size_of(value: object) -> int:
    return len(go_json(value).encode(errors="replace"))


class Workflow:
    """The Workflow object that a server would make of a package. `arguments` are the run's parameters."""

    def __init__(self, package: PackageSpec, arguments: Mapping[str, Any] | None = None) -> None:
        spec = package.pipeline
        platform = package.platform.get("platforms", {}).get("kubernetes", {}).get("deploymentSpec", {})
        inputs = spec["root"].get("inputDefinitions", {}).get("parameters", {})
        self._name = spec["pipelineInfo"]["name"]
        self._values = {name: each.get("defaultValue") for name, each in inputs.items()} | {
            **(arguments or {})
        }
        root = Task("root", "dag", go_json({"parameterValues": self._values}), go_json(spec["root"]))
        self.tasks = [root, *_tasks_of(spec["root"], spec, platform.get("executors", {}))]
        self._node_bytes: dict[bool, int] = {}
        """The size of the compressed nodes, by whether there are retry nodes."""

    def without_code(self) -> "Workflow":
        """The same tasks with only compressed data in their commands. No packing of the code is smaller."""

        def emptied(task: Task) -> Task:
            data = json.dumps({"args": _ENCODED.findall(task.implementation)})
            return replace(task, implementation=task.implementation and data)

        empty = copy.copy(self)
        empty.tasks = list(map(emptied, self.tasks))
        empty._node_bytes = {}
        return empty

    def problem(self, release: Release) -> str:
        """Why a run would not start or not end, as a clause. Empty if it fits."""
        if long_task := self.long_task(release):
            return long_task
        if (size := self.size(release)) > MAX_WORKFLOW_BYTES:
            return f"a run would grow to {size // 1000:,} kB, of which Argo allows 1,048 kB"
        return ""

    def long_task(self, release: Release) -> str:
        """Which task is too long for its pod to start, as a clause. Empty if none is."""
        for task in self.tasks:
            inputs = [task.spec, task.component, task.implementation, task.kubernetes]
            longest = max(len(text.encode(errors="replace")) for text in inputs)
            if task.kind == "container":
                longest = max(longest, size_of(self._executor_input(task)))
            if release.repeats_inputs:
                patch = self._patch(task) if task.kind == "container" else ""
                longest = 2 * max(size_of(inputs), size_of(patch)) + 3000
            if longest > MAX_STRING_BYTES:
                subject = "the list of its tasks" if task.kind == "dag" else f"its task '{task.name}'"
                return f"{subject} takes {longest // 1000:,} kB in a pod, of which Linux allows 131 kB"
        return ""

    def is_borderline(self, release: Release) -> bool:
        """Whether most runs fit, but one whose nodes compress badly does not."""
        margin = self._compressed_nodes(release) * _MARGIN
        return self.size(release) + margin > MAX_WORKFLOW_BYTES and not self.problem(release)

    def size(self, release: Release) -> int:
        """The object's size at the end of a run, with its nodes compressed."""
        pods = sum(2 if task.kind == "container" else 1 for task in self.tasks)
        finished_pods = pods * (len(self._name) + 26)  # `taskResultsCompletionStatus`
        return spec_size(self.tasks, release) + self._compressed_nodes(release) + finished_pods + _OTHER_BYTES

    def _compressed_nodes(self, release: Release) -> int:
        if release.has_retry_nodes in self._node_bytes:
            return self._node_bytes[release.has_retry_nodes]
        encoded, texts = 0, []
        for text in self.nodes(release):
            starts: dict[str, int] = {}
            for found in _ENCODED.finditer(text):
                is_repeat = found.start() - starts.get(found[0], -_WINDOW_BYTES) < _WINDOW_BYTES
                encoded += 0 if is_repeat else len(found[0])
                starts[found[0]] = found.start()
            texts.append(_ENCODED.sub("", text))
        rest = zlib.compress(",".join(texts).encode(errors="replace"), 5)
        compressed = (encoded * _ENCODED_RATIO + len(rest) * _TEXT_RATIO) * 4 / 3  # In base64
        return self._node_bytes.setdefault(release.has_retry_nodes, int(compressed))

    def nodes(self, release: Release) -> list[str]:
        """The status's nodes as JSON, in the order of their ids, which are hashes."""
        nodes = {}
        for number, task in enumerate(self.tasks):
            for role, inputs, outputs, is_pod in self._stages(task):
                for suffix in ("", "(0)") if release.has_retry_nodes else ("",):
                    name = f"{self._name}-x7k2p.root.{task.name}{role}{suffix}"
                    runs = is_pod and (bool(suffix) or not release.has_retry_nodes)
                    node = self._node(name, number, inputs, outputs, runs)
                    nodes[node["id"]] = node
        return [
            json.dumps({key: nodes[key]}, separators=(",", ":"), ensure_ascii=False)[1:-1]
            for key in sorted(nodes)
        ]

    def _stages(self, task: Task) -> Iterator[tuple[str, Json, Json, bool]]:
        """For each node of a task: the end of its name, its inputs and outputs, and whether it is a pod."""
        inputs = {"component": task.component, "task": task.spec, "container": task.implementation}
        inputs |= {"task-name": task.name, "parent-dag-id": "1234", "iteration-index": "-1"}
        inputs["kubernetes-config"] = task.kubernetes
        patch = {"pod-spec-patch": self._patch(task)} if task.kind == "container" else {}
        yield "-driver", inputs, patch | {"cached-decision": "false", "condition": "nil"}, True
        if task.kind == "container":
            yield "", patch | {"cached-decision": "false", **dict(task.settings)}, {}, False
            yield ".executor", patch | dict(task.settings), {}, True
        elif task.kind == "dag":
            yield "", {"parent-dag-id": "1234"}, {}, False

    def _node(self, name: str, number: int, inputs: Json, outputs: Json, is_pod: bool) -> Json:
        def id_of(of: str) -> str:
            return f"{self._name}-x7k2p-{int(_noise(of)[:8], 16)}"

        clock = f"2027-01-01T{number // 60 % 24:02}:{number % 60:02}"
        seconds = [byte % 60 for byte in bytes.fromhex(_noise(name))]
        node: Json = {"id": id_of(name), "name": name, "displayName": name.rpartition(".")[2], "type": "Pod"}
        node |= {"templateName": "system-container-driver", "templateScope": f"local/{self._name}-x7k2p"}
        node |= {"phase": "Succeeded", "boundaryID": id_of(name.rpartition(".")[0])}
        node |= {"startedAt": f"{clock}:{seconds[4]:02}Z", "finishedAt": f"{clock}:{seconds[5]:02}Z"}
        node |= {"progress": "1/1", "resourcesDuration": {"cpu": seconds[6], "memory": seconds[7]}}
        node["inputs"] = {"parameters": [{"name": key, "value": text} for key, text in inputs.items()]}
        results = [
            {"name": key, "value": text, "valueFrom": {"path": f"/tmp/outputs/{key}", "default": ""}}
            for key, text in outputs.items()
        ]
        if is_pod or outputs:
            log = f"private-artifacts/user/{self._name}-x7k2p/2027/01/01/{id_of(name)}/main.log"
            node["outputs"] = {
                "parameters": results,
                "artifacts": [{"name": "main-logs", "s3": {"key": log}}],
            }
        node["children"] = [id_of(f"{name}.child")]
        return node | ({"hostNodeName": "ip-10-0-12-34.internal"} if is_pod else {})

    def _executor_input(self, task: Task) -> Json:
        """What the driver tells a pod of its parameters and artifacts."""
        session = go_json({"Provider": "minio", "Params": dict.fromkeys(_SESSION_KEYS, "mlpipeline-minio")})
        run = f"minio://mlpipeline/private-artifacts/user/v2/artifacts/{self._name}/{_uuid(self._name)}"

        def artifacts(side: str, more: Json) -> Json:
            listed = task.data.get(side, {}).get("artifacts", {}).items()
            return {
                key: {"artifacts": [{"type": each["artifactType"], "uri": uri_of(side, key), **more}]}
                for key, each in listed
            }

        def uri_of(side: str, key: str) -> str:
            maker = task.name if side == "outputDefinitions" else f"{task.name}-{key}"
            return f"{run}/{task.name}/{_uuid(maker)}/{key}"

        given = json.loads(task.spec).get("inputs", {}).get("parameters", {})
        # Inside a sub-pipeline, the name of a parameter has a prefix.
        sources = {key: each.get("componentInputParameter", "") for key, each in given.items()}
        values = {key: self._values.get(name.rpartition("--")[2], "x" * 20) for key, name in sources.items()}
        metadata = {"name": "1234", "metadata": {"display_name": "values", "store_session_info": session}}
        return {
            "inputs": {"parameterValues": values, "artifacts": artifacts("inputDefinitions", metadata)},
            "outputs": {
                "artifacts": artifacts("outputDefinitions", {}),
                "outputFile": "/tmp/kfp_outputs/o.json",
            },
        }

    def _patch(self, task: Task) -> str:
        """The driver's output, which makes the pod: Kubeflow's launcher, and after it the task's command."""
        container = json.loads(task.implementation)
        launcher = ["/kfp-launcher/launch", "--pipeline_name", self._name, "--run_id", _uuid(self._name)]
        launcher += ["--executor_input", go_json(self._executor_input(task))]
        launcher += ["--component_spec", task.component, *_LAUNCHER_FLAGS.split()]
        command = go_json([*container.pop("command", ()), *container.pop("args", ())])
        main = f'"name":"main","command":{go_json(launcher)},"args":{command},{go_json(container)[1:]}'
        return f'{{"containers":[{{{main}],{task.kubernetes[1:]}'


_SESSION_KEYS = ("accessKeyKey", "disableSSL", "endpoint", "fromEnv", "region", "secretKeyKey", "secretName")
_LAUNCHER_FLAGS = (
    "--execution_id 1234 --pod_name $(KFP_POD_NAME) --pod_uid $(KFP_POD_UID) --ml_pipeline_server_address "
    "ml-pipeline.kubeflow.svc.cluster.local --ml_pipeline_server_port 8887 --mlmd_server_address "
    "metadata-grpc-service.kubeflow.svc.cluster.local --mlmd_server_port 8080 --publish_logs true --"
)
_TASK_BYTES = {"container": 880, "driver": 800, "importer": 300, "dag": 850}
"""What a task of each kind adds to the spec, apart from its texts and its name."""
_IMPORTER_TEMPLATE_BYTES = 1500
_POD_TEMPLATE_BYTES = 2800
"""Tasks share these two templates only if they have equally many labels and annotations, and all retry."""


def spec_size(tasks: list[Task], release: Release) -> int:
    """The size of the Workflow as the compiler makes it, before the run."""
    size = release.template_bytes
    for task in tasks:
        texts = size_of([task.spec, task.component, task.implementation, task.kubernetes])
        after = sum(len(name) + len(r".Succeeded \u0026\u0026 ") for name in task.after)
        settings = size_of(task.settings) + 20 * len(task.settings)
        size += _TASK_BYTES[task.kind] + texts + after + settings + 7 * len(task.name)
    size += _IMPORTER_TEMPLATE_BYTES * any(task.kind == "importer" for task in tasks)
    variants = {tuple(name for name, _ in task.settings) for task in tasks if task.kind == "container"}
    return size + sum(_POD_TEMPLATE_BYTES + 250 * len(names) for names in variants)


def _tasks_of(pipeline: Json, spec: Json, platform: Json) -> Iterator[Task]:
    for name, task in pipeline["dag"]["tasks"].items():
        component = spec["components"][task["componentRef"]["name"]]
        after = tuple(task.get("dependentTasks", ()))
        if "dag" in component:
            yield Task(name, "dag", go_json(task), go_json(component), after=after)
            yield from _tasks_of(component, spec, platform)
            continue
        ((kind, executor),) = spec["deploymentSpec"]["executors"][component["executorLabel"]].items()
        kind = "driver" if executor.get("image", "").startswith("argostub/") else kind
        kubernetes = platform.get(component["executorLabel"], {})
        settings = [(f"retry-{key}", str(value)) for key, value in task.get("retryPolicy", {}).items()]
        for section, entries in kubernetes.get("podMetadata", {}).items():
            words = (word for entry in entries.items() for word in entry)
            settings += [(f"pod-metadata-{section}-{n}", word) for n, word in enumerate(words)]
        texts = (
            go_json(task),
            go_json(component),
            go_json(executor),
            go_json(kubernetes) if kubernetes else "",
        )
        yield Task(name, kind, *texts, after, tuple(settings), component)


def _noise(seed: str) -> str:
    return hashlib.sha256(seed.encode()).hexdigest()


def _uuid(seed: str) -> str:
    return _noise(seed)[:34]
