"""Runs a package as a cluster would: each task's own command, in an empty folder, with only its inputs."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import chdir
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
from kale_ext.model.pod import LOG_RECORD_PREFIX
from kale_ext.util.json_codec import encode
from kale_ext.worker.pod.folder_index import INDEX_FILE
from kale_ext.worker.pod.main import finish, run_job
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


@dataclass
class Pods:
    """`image` gives the folder of the programs for a task, by its name."""

    package: Path
    store: Path
    image: object = lambda task: Path(sys.executable).parent
    variables: dict = field(default_factory=dict)
    secrets: dict = field(default_factory=dict)
    """The variables that only some tasks have, by task."""
    logs: dict = field(default_factory=dict)
    metadata: dict = field(default_factory=dict)

    def run(self, **parameters):
        """The metrics."""
        self.spec = next(yaml.load_all(Path(self.package).read_text(), yaml.CSafeLoader))
        inputs = self.spec["root"].get("inputDefinitions", {}).get("parameters", {})
        self._dag(
            self.spec["root"],
            {name: p["defaultValue"] for name, p in inputs.items() if name not in parameters} | parameters,
            {},
        )
        return self.metadata["results-check", "metrics"]

    def output(self, task, name):
        return self.store / task / name

    def _dag(self, component, parameters, artifacts):
        pending, outputs = dict(component["dag"]["tasks"]), {}
        while pending:
            name = next(n for n, t in pending.items() if set(t.get("dependentTasks", ())) <= outputs.keys())
            task = pending.pop(name)
            given = task.get("inputs", {})
            values = {
                k: parameters[p["componentInputParameter"]] for k, p in given.get("parameters", {}).items()
            }
            paths = {
                key: outputs[made["producerTask"]][made["outputArtifactKey"]]
                if (made := source.get("taskOutputArtifact"))
                else artifacts[source["componentInputArtifact"]]
                for key, source in given.get("artifacts", {}).items()
            }
            inner = self.spec["components"][task["componentRef"]["name"]]
            outputs[name] = (
                self._dag(inner, values, paths) if "dag" in inner else self._pod(name, inner, values, paths)
            )
        return {
            key: outputs[made["producerSubtask"]][made["outputArtifactKey"]]
            for key, selection in component["dag"].get("outputs", {}).get("artifacts", {}).items()
            for made in selection["artifactSelectors"]
        }

    def _pod(self, name, component, values, paths):
        container = self.spec["deploymentSpec"]["executors"][component["executorLabel"]]["container"]
        disk = self.store / "disk"
        shutil.rmtree(disk, ignore_errors=True)
        (disk / "empty").mkdir(parents=True)
        (self.store / name).mkdir(exist_ok=True)
        kinds = {k: a["artifactType"] for k, a in component["outputDefinitions"]["artifacts"].items()}
        made = {key: self.output(name, key) for key in kinds}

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
                "outputFile": str(disk / "output.json"),
            },
        }
        arguments = [word.replace("{{$}}", json.dumps(executor_input)) for word in container["args"]]
        environment = {
            key: text for key, text in os.environ.items() if key not in ("PYTHONPATH", "VIRTUAL_ENV")
        }
        environment |= {"PATH": f"{self.image(name)}:/usr/bin:/bin", "TMPDIR": str(disk)} | self.variables
        environment |= self.secrets.get(name, {})
        environment |= {each["name"]: each["value"] for each in container.get("env", ())}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(
            [*container["command"], *arguments], cwd=disk / "empty", env=environment, **options
        )
        self.logs[name] = done.stdout
        if done.returncode:
            raise TaskFailedError(f"{name}: {done.stdout[-3000:]}")
        for key, listed in json.loads((disk / "output.json").read_text())["artifacts"].items():
            self.metadata[name, key] = listed["artifacts"][0]["metadata"]
        return made


def pods_in(tmp_path):
    """A function that runs a notebook's tasks as pods have them, in this process and without the SDK."""

    def run(text, settings=None, **given):
        home = tmp_path / "home"
        home.mkdir(exist_ok=True)
        pipeline = Pipeline.open(write_notebook(home, text, **(settings or {})))
        bundle = bundle_for(pipeline)
        inputs = PipelineInputs(pipeline.plan, {})
        logged = {}
        values = {name: each.default for name, each in inputs.all.items()} | given

        def artifact(name):
            path = tmp_path / "store" / name
            return SimpleNamespace(path=path, uri=str(path), metadata={}, log_metric=logged.__setitem__)

        artifact("").path.mkdir(exist_ok=True)
        shared = replace(bundle.shared, inputs=tuple(inputs.all.values()))
        (artifact("").path / "shared-0.json").write_text(json.dumps(encode(shared)))
        (artifact("").path / "catalogue.json").write_text(json.dumps(encode(bundle.package_index)))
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
            with chdir(folder):
                if job.name == LAST_JOB:
                    finish(*arguments, values)
                else:
                    needs[job.name] = inputs.needed_by(
                        job.parts, [n for each in job.after for n in needs[each]]
                    )
                    needed = {name: values[name] for name in needs[job.name]}
                    exports = [artifact(f"{name}.out") for name in job.exports.values()]
                    run_job(*arguments, needed, artifact(f"{job.name}.html"), exports)
        return logged

    return run


def logged_failure(capsys):
    """The failure in the last record that a pod printed for `kale-ext diagnose`."""
    line = capsys.readouterr().err.rpartition(LOG_RECORD_PREFIX)[2].partition("\n")[0]
    return json.loads(line)["failure"]
