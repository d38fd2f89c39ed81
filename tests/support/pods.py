"""Runs a package as a cluster would: each task's own command, in an empty folder, with only its inputs."""

import atexit
import bz2
import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import yaml

from kale_ext import Pipeline
from kale_ext.analysis.code_references import code_references_of
from kale_ext.executors.kernel import Kernel
from kale_ext.kubeflow.bundle.builder import BuildContext, bundle_of
from kale_ext.kubeflow.bundle.package_pins import kernel_packages_of
from kale_ext.kubeflow.compiler.config import config_of
from kale_ext.kubeflow.compiler.parameters import PipelineInputs
from kale_ext.kubeflow.compiler.tasks import LAST_JOB
from kale_ext.kubeflow.packing.worker_source import compressed_worker, decoder, minified_files, minified_text
from kale_ext.model.pod import LOG_RECORD_PREFIX, PACKAGE_INDEX_FILE
from kale_ext.util.json_codec import encode
from kale_ext.worker.pod.folder_index import INDEX_FILE
from support.notebooks import write_notebook


@cache
def _environment():
    return kernel_packages_of(Kernel(sys.executable))


def bundle_for(pipeline, **origin):
    """What compiling works out before it turns to the SDK, which takes seconds."""
    target = config_of(pipeline.settings.as_dict(), {})
    return bundle_of(
        pipeline.plan_for_pods(),
        target,
        BuildContext(pipeline.path, _environment(), code_references_of, **origin),
    )


class TaskFailedError(Exception):
    pass


def _decoded_worker(parts):
    """What the task that decodes the worker from these parts gives. Really decoding it takes seconds."""
    start = b"".join(path.read_bytes() for _, path in sorted(parts.items()))
    start = start.removeprefix(bz2.compress(decoder().encode()))
    is_cached = next(each for each in (True, False) if compressed_worker(each).startswith(start))
    return bz2.compress(minified_text(is_cached).encode())


def cache_key(pipeline, container, component, values, artifacts):
    """All that `GenerateCacheKey` in KFP's v2/cacheutils/cache.go takes at 2.4, and the pipeline's name.

    An artifact counts by its identity. 2.15 to 2.17 add the names of the mounted claims, and nothing else.
    """
    command = [container["image"], *container["command"], *container["args"]]
    identities = {name: str(path) for name, path in artifacts.items()}
    return json.dumps([pipeline, command, component["outputDefinitions"], values, identities], sort_keys=True)


@dataclass
class Pods:
    """`image` gives the folder of the programs for a task, by its name."""

    package: Path
    store: Path
    image: object = lambda task: Path(sys.executable).parent
    variables: dict = field(default_factory=dict)
    secrets: dict = field(default_factory=dict)
    """The variables that only some tasks have, by task."""
    pod_defaults: dict = field(default_factory=dict)
    """The variables that pods with a label get, by its key."""
    logs: dict = field(default_factory=dict)
    metadata: dict = field(default_factory=dict)
    cache: dict | None = None
    """Kubeflow's cache: the outputs of earlier tasks, by `cache_key`. None switches it off."""
    hits: set = field(default_factory=set)
    """The tasks that the last run took from the cache."""
    outputs: dict = field(default_factory=dict)
    download: object = None
    """Does the launcher's work for an imported artifact: takes its URI, and returns the path."""
    decodes: bool = False
    """Whether the task that decodes the worker really runs."""

    def run(self, **parameters):
        """The metrics."""
        self.spec, *platform = yaml.load_all(Path(self.package).read_text(), yaml.CSafeLoader)
        self._kubernetes = platform[0]["platforms"]["kubernetes"]["deploymentSpec"] if platform else {}
        self.hits, self.run_folder = set(), self.store / str(uuid.uuid4())
        inputs = self.spec["root"].get("inputDefinitions", {}).get("parameters", {})
        self._dag(
            self.spec["root"],
            {name: p["defaultValue"] for name, p in inputs.items() if name not in parameters} | parameters,
            {},
        )
        return self.metadata["results-check", "metrics"]

    def output(self, task, name):
        return self.outputs[task][name]

    def _dag(self, component, parameters, artifacts):
        pending, outputs = dict(component["dag"]["tasks"]), {}
        while pending:
            name = next(n for n, t in pending.items() if set(t.get("dependentTasks", ())) <= outputs.keys())
            task = pending.pop(name)
            given = task.get("inputs", {})
            values = {
                key: outputs[made["producerTask"]][made["outputParameterKey"]]
                if (made := source.get("taskOutputParameter"))
                else parameters[source["componentInputParameter"]]
                for key, source in given.get("parameters", {}).items()
                if "runtimeValue" not in source
            }
            paths = {
                key: outputs[made["producerTask"]][made["outputArtifactKey"]]
                if (made := source.get("taskOutputArtifact"))
                else artifacts[source["componentInputArtifact"]]
                for key, source in given.get("artifacts", {}).items()
            }
            inner = self.spec["components"][task["componentRef"]["name"]]
            if "dag" in inner:
                outputs[name] = self._dag(inner, values, paths)
            elif importer := self.spec["deploymentSpec"]["executors"][inner["executorLabel"]].get("importer"):
                outputs[name] = {"artifact": self.download(importer["artifactUri"]["constant"])}
            else:
                is_cached = self.cache is not None and task["cachingOptions"].get("enableCache")
                outputs[name] = self.outputs[name] = self._task(name, inner, values, paths, is_cached)
        return {
            key: outputs[made["producerSubtask"]][made["outputArtifactKey"]]
            for key, selection in component["dag"].get("outputs", {}).get("artifacts", {}).items()
            for made in selection["artifactSelectors"]
        }

    def _task(self, name, component, values, paths, is_cached):
        """As on a cluster, a hit does not look at the store, and only a success is cached."""
        container = self.spec["deploymentSpec"]["executors"][component["executorLabel"]]["container"]
        key = cache_key(self.spec["pipelineInfo"]["name"], container, component, values, paths)
        if is_cached and key in self.cache:
            self.hits.add(name)
            return self.cache[key]
        made = self._pod(name, container, component, values, paths)
        if is_cached:
            self.cache[key] = made
        return made

    def _pod(self, name, container, component, values, paths):
        disk = self.store / "disk"
        shutil.rmtree(disk, ignore_errors=True)
        (disk / "empty").mkdir(parents=True)
        folder = self.run_folder / name / str(uuid.uuid4())
        folder.mkdir(parents=True)
        definitions = component["outputDefinitions"]
        kinds = {k: a["artifactType"] for k, a in definitions.get("artifacts", {}).items()}
        made = {key: folder / key for key in kinds}
        texts = {key: disk / "parameters" / key for key in definitions.get("parameters", {})}
        is_decoder = 'module["decode"]' in container["command"][-1] and all(map(Path.exists, paths.values()))
        if is_decoder and not self.decodes:
            made["published"].write_bytes(_decoded_worker(paths))
            return made

        def described(key, path):
            return {
                "artifacts": [{"name": key, "uri": str(path), "type": kinds.get(key, {"schemaTitle": ""})}]
            }

        executor_input = {
            "inputs": {
                "parameterValues": values,
                "artifacts": {k: described(k, p) for k, p in paths.items()},
            },
            "outputs": {
                "artifacts": {key: described(key, path) for key, path in made.items()},
                "parameters": {key: {"outputFile": str(path)} for key, path in texts.items()},
                "outputFile": str(disk / "output.json"),
            },
        }
        arguments = [word.replace("{{$}}", json.dumps(executor_input)) for word in container["args"]]
        environment = {
            key: text for key, text in os.environ.items() if key not in ("PYTHONPATH", "VIRTUAL_ENV")
        }
        environment |= {"PATH": f"{self.image(name)}:/usr/bin:/bin", "TMPDIR": str(disk)} | self.variables
        environment |= self.secrets.get(name, {}) | {"KFP_POD_NAME": folder.name, "ARGO_NODE_ID": folder.name}
        settings = self._kubernetes.get("executors", {}).get(component["executorLabel"], {})
        for label in settings.get("podMetadata", {}).get("labels", ()):
            environment |= self.pod_defaults.get(label, {})
        environment |= {each["name"]: each["value"] for each in container.get("env", ())}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(
            [*container["command"], *arguments], cwd=disk / "empty", env=environment, **options
        )
        self.logs[name] = done.stdout
        if done.returncode:
            raise TaskFailedError(f"{name}: {done.stdout[-3000:]}")
        for key, listed in json.loads((disk / "output.json").read_text()).get("artifacts", {}).items():
            self.metadata[name, key] = listed["artifacts"][0]["metadata"]
        return made | {key: path.read_text() for key, path in texts.items()}


@cache
def _minified_worker(is_cached):
    """A folder with the worker of a stand-alone package, and the modules imported from it so far."""
    folder = Path(tempfile.mkdtemp(prefix="kale-worker-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for name, text in minified_files(is_cached).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder, {}


def _swap_our_modules(others):
    ours = {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] == "kale_ext"}
    sys.modules.update(others)
    return ours


@contextmanager
def shipped_worker(is_cached=True):
    """A context in which `kale_ext` is the minified worker. It gives the module `worker.pod.main`."""
    folder, modules = _minified_worker(is_cached)
    installed = _swap_our_modules(modules)
    sys.path.insert(0, str(folder))
    try:
        main = importlib.import_module("kale_ext.worker.pod.main")
        assert Path(main.__file__).is_relative_to(folder)
        yield main
    finally:
        sys.path.remove(str(folder))
        modules.update(_swap_our_modules(installed))


def pods_in(tmp_path):
    """A function that runs a notebook's tasks as pods have them, in this process and without the SDK.

    They run the worker of a stand-alone package: the smaller one, if no task is cached. The jobs among
    its `hits` do not run, and keep their outputs from the run before.
    """

    def run(text, settings=None, hits=(), **given):
        run_folder = f"s3://bucket/pipeline/{uuid.uuid4()}"
        home = tmp_path / "home"
        home.mkdir(exist_ok=True)
        pipeline = Pipeline.open(write_notebook(home, text, **(settings or {})))
        bundle = bundle_for(pipeline)
        inputs = PipelineInputs(pipeline.plan, {})
        logged = {}
        values = {name: each.default for name, each in inputs.all.items()} | given

        def artifact(name):
            path = tmp_path / "store" / name
            uri = f"{run_folder}/{name}/{uuid.uuid4()}/values" if name else str(path)
            return SimpleNamespace(path=path, uri=uri, metadata={}, log_metric=logged.__setitem__)

        artifact("").path.mkdir(exist_ok=True)
        shared = replace(bundle.shared, inputs=tuple(inputs.all.values()))
        (artifact("").path / "shared-0.json").write_text(json.dumps(encode(shared)))
        (artifact("").path / PACKAGE_INDEX_FILE).write_text(bundle.package_index.as_text())
        if bundle.folder_index:
            (artifact("").path / INDEX_FILE).write_text(json.dumps(encode(bundle.folder_index)))
        needs = {}
        for task in bundle.tasks:
            job, earlier = task.job, [artifact(name) for name in task.job.after]
            if task.files:
                earlier.append(artifact(f"{job.name}.files"))
                earlier[-1].path.write_bytes(task.files)
            folder = tmp_path / "image"
            folder.mkdir(exist_ok=True)
            arguments = encode(job), artifact(""), earlier, artifact(job.name)
            with chdir(folder), shipped_worker(any(each.job.cache for each in bundle.tasks)) as main:
                if job.name == LAST_JOB:
                    main.finish(*arguments, values)
                else:
                    needs[job.name] = inputs.needed_by(
                        job.parts, [n for each in job.after for n in needs[each]]
                    )
                    needed = {name: values[name] for name in needs[job.name]}
                    exports = [artifact(f"{name}.out") for name in job.exports.values()]
                    assert job.cache or job.name not in hits
                    if job.name not in hits:
                        main.run_job(*arguments, needed, artifact(f"{job.name}.html"), exports)
        return logged

    return run


def logged_failure(capsys):
    """The failure in the last record that a pod printed for `kale-ext diagnose`."""
    line = capsys.readouterr().err.rpartition(LOG_RECORD_PREFIX)[2].partition("\n")[0]
    return json.loads(line)["failure"]
