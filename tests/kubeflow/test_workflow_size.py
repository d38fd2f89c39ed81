"""The size model, beside the Workflows that KFP's own compiler wrote, and what it means for our packages.

`PUBLISHED` was measured on kubeflow/pipelines: `test_data/compiled-workflows/NAME.yaml` at the tags 2.16.1
and 2.17.0, and `backend/src/v2/compiler/argocompiler/testdata/` at 2.5.0. A Workflow's size is that of its
JSON as Go writes it. The tasks are those of the package that it was compiled from. To compare all the
packages of a checkout from 2.15 on, set KALE_EXT_TEST_KFP_CHECKOUT to its folder.
"""

import base64
import gzip
import json
import os
import random
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from kale_ext import Pipeline, UsageError
from kale_ext.kubeflow import fitting
from kale_ext.kubeflow.compiler.components import MAX_CONTAINER_BYTES
from kale_ext.kubeflow.compiler.config import config_of
from kale_ext.kubeflow.compiler.package import package_of
from kale_ext.kubeflow.compiler.parameters import PipelineInputs
from kale_ext.kubeflow.compiler.script import script_of
from kale_ext.kubeflow.features import PackageSpec, read_package
from kale_ext.kubeflow.fitting import check_fit
from kale_ext.kubeflow.pipeline_store import PipelineStore
from kale_ext.kubeflow.target import Target
from kale_ext.kubeflow.versions import KfpVersion, parse_version
from kale_ext.kubeflow.workflow_size import (
    MAX_WORKFLOW_BYTES,
    RELEASES,
    Task,
    Workflow,
    releases_from,
    size_of,
    spec_size,
)
from support.notebooks import write_notebook
from support.paths import PROJECT
from support.pods import Pods, bundle_for

OLD, MIDDLE, NEW = RELEASES

# The Workflow's size, and for each task: its kind, its name's length, its texts' size, what it waits for
PUBLISHED = {
    "2.5.0 hello_world": (8236, [("dag", 4, 371), ("container", 11, 941)]),
    "2.16.1 two_step_pipeline": (
        11803,
        [("dag", 4, 780), ("container", 13, 673, 12), ("container", 12, 699)],
    ),
    "2.17.0 two_step_pipeline": (
        12123,
        [("dag", 4, 780), ("container", 13, 673, 12), ("container", 12, 699)],
    ),
    "2.17.0 pvc_mount": (13547, [("dag", 4, 475), ("container", 8, 1413, 8), ("container", 8, 1533)]),
    "2.17.0 iris_pipeline_compiled": (
        21999,
        [("dag", 4, 1318), ("container", 14, 3733), ("container", 17, 2623, 14), ("container", 11, 3244, 17)],
    ),
    "2.17.0 pipeline_with_importer_and_gcpc_types": (
        12679,
        [("dag", 4, 637), ("container", 11, 590, 8), ("importer", 8, 719)],
    ),
}


@pytest.mark.parametrize("case", PUBLISHED)
def test_the_spec_is_as_large_as_kubeflows_compiler_makes_it(case):
    published, measured = PUBLISHED[case]
    tasks = [
        Task(
            "n" * name, kind, "x" * (texts - size_of([""] * 4)), "", after=tuple("n" * each for each in after)
        )
        for kind, name, texts, *after in measured
    ]
    assert 0 <= spec_size(tasks, releases_from(parse_version(case.split()[0]))[0]) - published < 600


def copies_in_templates(workflow, template):
    """How many nodes Argo makes of a compiled template, and how many of them have each parameter."""
    (found,) = (each for each in workflow["spec"]["templates"] if each["name"] == template)
    sides = (found.get(side, {}).get("parameters", ()) for side in ("inputs", "outputs"))
    own = Counter(["nodes", *(parameter["name"] for side in sides for parameter in side)])
    tasks = found.get("dag", {}).get("tasks", ())
    return sum((copies_in_templates(workflow, task["template"]) for task in tasks), own)


def copies_in_model(workflow, release=MIDDLE):
    """The same for the model, which has the entry point's node among its other bytes."""
    nodes = json.loads("{" + ",".join(workflow.nodes(release)) + "}").values()
    sides = (node.get(side, {}).get("parameters", ()) for node in nodes for side in ("inputs", "outputs"))
    found = Counter(parameter["name"] for side in sides for parameter in side if parameter["value"])
    found["nodes"] = len(nodes) + (2 if release.has_retry_nodes else 1)
    return {key: found[key] for key in TWO_STEP_COPIES}


# `copies_in_templates` of two_step_pipeline at 2.15.0, 2.16.1 and 2.17.0, for the parameters that are long
TWO_STEP_COPIES = {"nodes": 9, "component": 3, "task": 3, "container": 2, "pod-spec-patch": 6}


def test_the_status_has_the_nodes_that_kubeflows_templates_lead_to():
    workflow = workflow_with("first", "second")
    assert copies_in_model(workflow) == TWO_STEP_COPIES
    # Argo's executeTemplate gives a retry node the inputs and outputs of its child.
    assert copies_in_model(workflow, NEW) == {key: 2 * count for key, count in TWO_STEP_COPIES.items()}


@pytest.mark.slow
def test_every_package_in_a_checkout():
    if not (checkout := os.environ.get("KALE_EXT_TEST_KFP_CHECKOUT")):
        pytest.skip("KALE_EXT_TEST_KFP_CHECKOUT names no checkout of kubeflow/pipelines")
    version = parse_version(Path(checkout, "VERSION").read_text())
    errors = []
    for package in Path(checkout).glob("test_data/sdk_compiled_pipelines/valid/**/*.yaml"):
        compiled = Path(checkout, "test_data/compiled-workflows", package.name)
        # Our packages have no loops, conditions or workspace, and use no component twice.
        if not compiled.exists() or re.search("Iterator|triggerPolicy|pipelineConfig", package.read_text()):
            continue
        model, published = Workflow(read_package(package.read_bytes())), yaml.safe_load(compiled.read_bytes())
        if len({task.implementation or task.component for task in model.tasks}) < len(model.tasks):
            continue
        errors.append(spec_size(model.tasks, releases_from(version)[0]) - size_of(published))
        if {task.kind for task in model.tasks} == {"dag", "container"}:
            copies = copies_in_templates(published, published["spec"]["entrypoint"])
            assert copies_in_model(model) == {key: copies[key] for key in TWO_STEP_COPIES}, package.name
    assert len(errors) > 75
    assert -100 <= min(errors) < max(errors) <= (2200 if version >= KfpVersion(2, 16) else 4600)


def package_with(*sources):
    names = [f"t{n}" for n in range(len(sources))]
    pipeline = {
        "pipelineInfo": {"name": "p"},
        "root": {"dag": {"tasks": {name: {"componentRef": {"name": name}} for name in names}}},
        "components": {name: {"executorLabel": name} for name in names},
        "deploymentSpec": {
            "executors": {n: {"container": {"command": [s]}} for n, s in zip(names, sources, strict=True)}
        },
    }
    return PackageSpec(pipeline, {})


def workflow_with(*sources):
    return Workflow(package_with(*sources))


def noise(characters):
    return (
        base64.b85encode(random.randbytes(characters * 4 // 5))
        .decode()
        .translate(str.maketrans("$&<>{", ",./:["))
    )


def gzipped_over_model(workflow, release):
    """The size of the nodes as zlib compresses them in one piece, over what the model allows for them."""
    packed = base64.b64encode(gzip.compress(",".join(workflow.nodes(release)).encode(), 6))
    return len(packed) / (workflow.size(release) - spec_size(workflow.tasks, release))


@pytest.mark.parametrize("release", [MIDDLE, NEW])
@pytest.mark.parametrize("characters", [20_000, 40_000])
def test_the_model_allows_for_long_commands_what_gzip_makes_of_them(characters, release):
    """Gzip drops a copy only if the one before it is near, so the two lengths differ."""
    workflow = workflow_with(*(noise(characters) for _ in range(6)))
    assert 0.75 < gzipped_over_model(workflow, release) < 1


def test_a_long_command_does_not_start_before_argo_3_6():
    assert workflow_with("x" * MAX_CONTAINER_BYTES).problem(OLD) == ""
    assert "its task 't0' takes 1" in workflow_with("x" * 66_000).problem(OLD)
    assert workflow_with("x" * 66_000).problem(MIDDLE) == ""
    assert "Linux allows" in workflow_with("x" * 132_000).problem(MIDDLE)


def test_a_run_within_the_models_error_of_the_limit_is_refused():
    def with_tasks(count):
        return workflow_with(*(noise(5000) for _ in range(count)))

    one = with_tasks(2).size(NEW) - with_tasks(1).size(NEW)
    most = next(n for n in range(MAX_WORKFLOW_BYTES // one, 0, -1) if not with_tasks(n).problem(NEW))
    assert [with_tasks(most + n).is_borderline(NEW) for n in (-2, 0, 1)] == [False, True, False]
    spec = package_with(*(noise(5000) for _ in range(most)))
    assert check_fit(spec, {}, Target(MIDDLE.first, is_known=True), "") == []
    with pytest.raises(UsageError, match=r"some runs would die part-way.*--store"):
        check_fit(spec, {}, Target(NEW.first, is_known=True), "")


def test_a_server_that_does_not_say_its_version_gets_only_what_fits_the_oldest():
    spec = package_with("x")
    spec.pipeline["root"]["inputDefinitions"] = {"parameters": {"text": {"defaultValue": ""}}}
    arguments = {"text": "x" * 70_000}
    with pytest.raises(UsageError, match=r"2\.4 to 2\.5: .*Linux.*shorter parameters.*KALE_KFP_VERSION"):
        check_fit(spec, arguments, Target(OLD.first, is_known=False), "")
    assert check_fit(spec, arguments, Target(MIDDLE.first, is_known=False), "") == []


def test_a_submission_says_where_its_parameter_values_alone_would_not_fit():
    spec = package_with(*(noise(20_000) for _ in range(6)))
    target = Target(MIDDLE.first, is_known=False)
    assert check_fit(spec, {}, target, "") == []
    values, version = check_fit(spec, {"text": noise(100_000)}, target, "")
    assert values.startswith("With these parameter values, on Kubeflow Pipelines 2.17, a run would grow")
    assert "KALE_KFP_VERSION" in version


def test_each_version_has_its_release():
    assert releases_from(KfpVersion(2, 4)) == [OLD, MIDDLE, NEW]
    assert releases_from(KfpVersion(2, 16, 1)) == [MIDDLE, NEW]
    assert releases_from(KfpVersion(2, 5), is_known=True) == [OLD]
    assert releases_from(KfpVersion(2, 18), is_known=True) == [NEW]


def compiled_and_read(pipeline, folder, **options):
    compiled = pipeline.compile(folder, **options)
    spec = read_package(Path(compiled["pipeline_package_path"]).read_bytes())
    executors = spec.pipeline["deploymentSpec"]["executors"].values()
    assert max(map(size_of, executors)) < MAX_CONTAINER_BYTES
    return compiled, {each["code"]: each for each in compiled["diagnostics"]}, Workflow(spec)


@pytest.mark.slow
def test_a_small_notebook_fits_2_17_with_room_to_spare_by_doing_without_the_cache(tmp_path):
    """If this fails, the worker has grown: see packing/not_in_pods.py. Each kB of it takes 10 kB on 2.17."""
    pipeline = Pipeline.open(PROJECT / "examples/first_steps.ipynb")
    _, found, workflow = compiled_and_read(pipeline, tmp_path, kfp_version="2.17")
    assert (workflow.problem(NEW), workflow.is_borderline(NEW)) == ("", False)
    assert "large-package" not in found
    assert "does without Kubeflow's cache" in found["compact-package"]["message"]
    assert not any("enableCache" in task.spec for task in workflow.tasks)


def chain(steps):
    text = "--- step:s0\nx0 = 1\n"
    text += "".join(f"--- step:s{n}\nx{n} = x{n - 1} + {n}\n" for n in range(1, steps))
    return f"{text}--- pipeline-metrics\nx{steps - 1}"


@pytest.mark.slow
def test_compile_says_which_versions_a_package_fits(tmp_path):
    _, found, workflow = compiled_and_read(Pipeline.open(write_notebook(tmp_path, chain(30))), tmp_path)
    assert all(0.85 < gzipped_over_model(workflow, release) < 1.06 for release in RELEASES)
    assert re.fullmatch(
        r"On Kubeflow Pipelines 2.17, a run would grow to 1,\d+ kB, of which Argo allows 1,048 kB. "
        r"The package fits 2.4 to 2.5 and 2.14 to 2.16.",
        found["large-package"]["message"],
    )
    assert "--store" in found["large-package"]["remedy"]


@pytest.mark.slow
def test_a_compact_package_runs_with_the_worker_for_uncached_pipelines(tmp_path, monkeypatch):
    monkeypatch.setattr(Workflow, "problem", lambda self, _: "too many" if len(self.tasks) > 6 else "")
    text = "--- step:a\nimport time\nx = int(open('a.txt').read()) + (time.time() > 0)\n"
    text += "--- step:b\ny = x + int(open('b.txt').read())\n--- pipeline-metrics\ny\n"
    pipeline = Pipeline.open(write_notebook(tmp_path, f"{text}--- file:a.txt\n10\n--- file:b.txt\n100"))
    target = Target(NEW.first, is_known=True, store=str(tmp_path / "volume"))
    compiled, _, workflow = compiled_and_read(pipeline, tmp_path, cache=False, target=target)
    assert (workflow.problem(NEW), len(compiled["stored_objects"])) == ("", 2)
    PipelineStore(target.store, "").put(compiled["stored_objects"])
    assert Pods(compiled["pipeline_package_path"], tmp_path / "store").run() == {"y": 111}


@pytest.mark.slow
def test_no_other_form_is_tried_for_a_package_with_too_many_tasks(tmp_path, monkeypatch):
    tried = []
    monkeypatch.setattr(fitting, "package_of", lambda *given: tried.append(given) or package_of(*given))
    text = "".join(f"--- step:s{n}\nx{n} = {n}\n" for n in range(60))
    pipeline = Pipeline.open(write_notebook(tmp_path, text))
    _, _, workflow = compiled_and_read(pipeline, tmp_path, kfp_version="2.17")
    assert "of which Argo allows" in workflow.problem(NEW)
    assert len(tried) == 1


def with_parameters(names):
    return f"--- pipeline-parameters\n{', '.join(names)} = {', '.join('1' * len(names))}\n"


@pytest.mark.slow
def test_a_huge_cell_and_huge_shared_cells_stay_out_of_the_commands(tmp_path):
    text = with_parameters(["_p", *(f"number_{n}" for n in range(25))])
    text += f"--- functions\ndef long(): return {'<&> ' * 30_000!r}\n"
    text += f"--- step:a\ntext = {noise(30_000) + 'x' * 70_000!r}\n"
    text += "p = len(text) + len(long()) + _p + " + " + ".join(f"number_{n}" for n in range(25))
    pipeline = Pipeline.open(write_notebook(tmp_path, f"{text}\np\n--- pipeline-metrics\np"))
    compiled, _, workflow = compiled_and_read(pipeline, tmp_path)
    assert "\n# p = len(text)" in compiled["script_content"]
    assert workflow.problem(OLD) == ""
    pods = Pods(compiled["pipeline_package_path"], tmp_path / "store", decodes=True)
    assert pods.run(number_24=5, p=2) == {"p": 220_031}


@pytest.mark.slow
def test_200_inputs_and_300_parameters_fit_a_command_and_more_is_refused(tmp_path):
    def longest_component(text):
        pipeline = Pipeline.open(write_notebook(tmp_path, text))
        config = replace(config_of(pipeline.settings.as_dict(), {}), store="s3://bucket")
        script = script_of(bundle_for(pipeline), config, PipelineInputs(pipeline.plan, {}))
        return max(script.partition("@dsl.pipeline")[0].split("@component("), key=len)

    text = "".join(f"--- step:s{n}\nx{n} = {n}\n" for n in range(200))
    text += "--- step:all\ntotal = " + " + ".join(f"x{n}" for n in range(200))
    assert "from_200: Input" in (source := longest_component(text))
    assert size_of(source) < 15_000
    names = [f"{'long' * 30}_{n}" for n in range(500)]
    assert size_of(longest_component(f"{with_parameters(names[:300])}--- step:a\n1")) < 50_000
    with pytest.raises(UsageError, match="too many parameters"):
        longest_component(f"{with_parameters(names)}--- step:a\n1")
