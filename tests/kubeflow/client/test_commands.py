import json
import re
from pathlib import Path

import pytest

from kale_ext import Pipeline
from kale_ext.cli.main import main


@pytest.fixture
def command(notebook, server, compiled_once, capsys):
    def call(name, *words):
        status = main([name, str(notebook()), *words, f"--host={server.url}"])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in words else out, err

    return call


def test_submit_status_and_cancel(command, server):
    status, done, _ = command(
        "submit", "-p", "rate=2", "--experiment", "trials", "--run-name=first", "--json"
    )
    run_id = done["run"]["id"]
    assert (status, done["run"]["parameters"], done["experiment"]["name"]) == (0, {"rate": 2.0}, "trials")
    assert re.search(f"{run_id} .* PENDING +first", command("status", "--experiment=trials")[1])
    assert "trials" in command("experiments")[1]
    status, text, _ = command("status", run_id)
    assert status == 0 and done["run"]["link"] in text
    status, _, errors = command("status", run_id, "--wait", "--max-wait=0")
    assert status == 1 and "kale-ext cancel" in errors
    assert command("cancel", run_id, "--json")[:2] == (0, {"id": run_id, "cancelled": True})
    assert command("status", run_id)[0] == 1


@pytest.mark.parametrize(("state", "expected"), [("SUCCEEDED", 0), ("FAILED", 1)])
def test_waiting_gives_the_runs_outcome(command, server, state, expected):
    server.before = lambda request: [server.finish(run["run_id"], state) for run in server.tables["runs"]]
    status, done, _ = command("submit", "--wait", "--json")
    assert (status, done["run"]["status"]) == (expected, state)


def test_schedules(command):
    schedule = command("submit", "--every=30m", "--json")[1]["schedule"]["id"]
    assert command("schedules", "--disable", schedule)[0] == 0
    assert re.search(f"{schedule} +every 1800 s +disabled", command("schedules")[1])
    command("schedules", "--delete", schedule)
    assert command("schedules", "--json")[1] == {"schedules": []}


def test_no_cache_is_decided_when_compiling(command, compiled, notebook, server, monkeypatch):
    asked = []
    monkeypatch.setattr(Pipeline, "compile", lambda *_, cache, **__: asked.append(cache) or compiled)
    assert command("submit")[0] == command("submit", "--no-cache", "--every=1d")[0] == 0
    Pipeline.open(notebook()).submit(host=server.url, cache=False)
    assert asked == [True, False, False]


def test_wrong_usage_is_2_and_a_refusal_1(command, server, notebook):
    assert main(["submit", str(notebook())]) == 2
    for words in (["--wait", "--every=1h"], ["-p", "rate"], ["--timeout=0"], ["--max-wait=1"]):
        assert command("submit", *words)[0] == 2
    server.required_header = ("Cookie", "absent")
    status, document, errors = command("submit", "--json")
    assert (status, errors.splitlines()[-1]) == (1, f"kale-ext: {document['error']}")


@pytest.mark.slow
def test_kales_command_line(notebook, server, capsys, monkeypatch):
    monkeypatch.setenv("KF_PIPELINES_TOKEN", "s3cr3t")
    server.required_header = ("Authorization", "Bearer s3cr3t")
    path = notebook(pipeline_name="stored")
    words = ["--run_pipeline", f"--nb={path}", "--pipeline_name", "nightly", "--experiment_name=trials"]
    words += ["--docker_image", "registry.example/base:1", "--kfp_host", server.url, "--output_path", "out"]
    words += [
        "--pipeline_description=Each night",
        "--pip-index-urls",
        "https://a.example/s,https://b.example/s",
    ]
    assert main([*words, "--debug"]) == 0
    out, errors = capsys.readouterr()
    script = Path(re.search("^dsl_script_path: (.*)$", out, re.MULTILINE)[1])
    (version,), (experiment,) = server.tables["pipeline_versions"], server.tables["experiments"]
    assert f"\npipeline_id: {version['pipeline_id']}, version_id: {version['pipeline_version_id']}\n" in out
    assert out.endswith("Pipeline submitted!\n") and experiment["display_name"] == "trials"
    assert script == path.parent / "out" / "nightly.pipeline.py"
    package = json.dumps(version["pipeline_spec"])
    assert all(text in package for text in ("registry.example/base:1", "Each night", "https://b.example/s"))
    assert f"POST {server.url}/apis/v2beta1/runs" in errors
    assert "s3cr3t" not in out + errors + package + script.read_text()


@pytest.mark.parametrize(("settings", "name"), [({}, "kale-pipeline"), ({"pipeline_name": "own"}, "own")])
def test_kales_names_are_the_last_resort(notebook, server, compiled_once, settings, name):
    words = ["--nb", str(notebook(kfp_host=server.url, **settings))]
    assert main(words) == 0 and server.requests == []
    assert main([*words, "--upload_pipeline"]) == 0 and server.tables["runs"] == []
    assert main([*words, "--run_pipeline"]) == 0
    assert [each["display_name"] for each in server.tables["pipelines"]] == [name]
    assert server.tables["experiments"][0]["display_name"] == "Kale-Pipeline-Experiment"


def test_compile_takes_flags_and_shows_what_pods_get_and_lack(notebook, compiled, monkeypatch, capsys):
    lacking = {
        "code": "absent",
        "severity": "warning",
        "message": "big.csv stays here.",
        "remedy": "Mount it.",
    }
    seen = []

    def compile_with_findings(pipeline, directory, **_):
        seen.append((pipeline.settings.base_image, pipeline.settings.install_packages))
        return compiled | {"files": ["small.csv"], "diagnostics": [lacking]}

    monkeypatch.setattr(Pipeline, "compile", compile_with_findings)
    assert main(["compile", str(notebook()), "--image=base:1", "--no-install"]) == 0
    errors = capsys.readouterr().err
    assert seen == [("base:1", False)] and "big.csv stays here." in errors and "1 file: small.csv" in errors
