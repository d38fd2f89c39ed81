"""A secret parameter reaches the run, and is in nothing that compiling or submitting writes or shows."""

import base64
import bz2
import json
import re
from pathlib import Path

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.cli.main import main
from kale_ext.kubeflow.client.arguments import masked_arguments, run_arguments, without_secrets
from kale_ext.kubeflow.compiler.secret_parameters import secret_defaults
from kale_ext.sweeps.prepare import swept_value
from support.kfp_server import isolate, kfp_server
from support.notebooks import plan_of, write_notebook
from support.pods import Pods, bundle_for, pods_in

DEFAULT, GIVEN, IN_DICT = "swordfish", "q8Zr3Kd9Lm2Xv7Bn5Tc1", "tr0ub4dor&3"
NOTEBOOK = f"""
--- pipeline-parameters
rate = 2
db_password = "{DEFAULT}"
api_token = ""
login = {{"user": "ada", "password": "{IN_DICT}"}}
--- step:use
size = len(db_password) + len(api_token) + len(login["password"])
--- step:scale
total = size * rate
--- pipeline-metrics
total
"""
TOTAL = 2 * len(DEFAULT + GIVEN + IN_DICT)


def secrets_in(*texts):
    """The secrets in these texts, or in the archives that they hold."""
    found = "".join(texts)
    for encoded in re.findall(r'b64decode\("""\n([^"]+)', found)[:1]:
        found += bz2.BZ2Decompressor().decompress(base64.b64decode(encoded)).decode()
    return [secret for secret in (DEFAULT, GIVEN, IN_DICT) if secret in found]


def files_with_secrets(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if secrets_in(path.read_text(errors="replace"))]


@pytest.mark.parametrize(
    ("line", "is_secret"),
    [
        ("password = 'abc'", True),
        ("password = 482913", True),
        ("url = 'mysql://ada:abc@db'", True),
        (f"hub = 'hf_{GIVEN}'", True),
        ("password = ''", False),
        ("password = None", False),
        ("api_key = '<your key>'", False),
        ("token = 'word'", False),
        ("max_tokens = 512", False),
    ],
)
def test_only_a_default_that_is_not_trivial_is_kept_out(line, is_secret):
    assert bool(secret_defaults(plan_of(f"--- pipeline-parameters\n{line}\n--- step:a\nx = 1"))) == is_secret


def test_a_secret_whose_name_does_not_say_so_is_masked_in_a_runs_arguments_and_is_not_swept():
    plan = plan_of("--- parameters\nimport os\nwho = os.getenv('API_TOKEN')\nn = 1\n--- step:a\nx = who * n")
    sent = run_arguments(plan, {"who": DEFAULT, "n": 2})

    assert (sent["who_secret"], masked_arguments(sent)) == (repr(DEFAULT), {"who_secret": "[secret]", "n": 2})
    with pytest.raises(UsageError, match="holds a secret"):
        swept_value(plan, "who", DEFAULT)


@pytest.mark.slow
def test_submitting_gives_the_run_the_secrets_that_the_package_lacks(tmp_path, monkeypatch, capsys):
    isolate(monkeypatch, tmp_path)
    path = write_notebook(tmp_path, NOTEBOOK, install_packages=False)
    with kfp_server() as server:
        assert main(["submit", str(path), f"--host={server.url}", "-p", f"api_token={GIVEN}", "--json"]) == 0
        printed = capsys.readouterr()
        done = json.loads(printed.out)
        assert main(["status", str(path), done["run"]["id"], f"--host={server.url}"]) == 0
        (run,) = server.tables["runs"]
    assert secrets_in(*printed, *capsys.readouterr()) == []
    assert files_with_secrets(tmp_path / ".kale") == []
    assert [found["code"] for found in done["diagnostics"]].count("secret-default") == 2
    pods = Pods(Path(done["pipeline_package_path"]), tmp_path / "store")
    assert pods.run(**run["runtime_config"]["parameters"]) == {"total": TOTAL}
    assert "defaultValue" not in pods.spec["root"]["inputDefinitions"]["parameters"]["db_password"]
    assert secrets_in(*pods.logs.values()) == []
    assert files_with_secrets(tmp_path / "store") == []


@pytest.mark.slow
def test_the_kfp_local_engine_passes_secrets_outside_the_sdk(tmp_path):
    text = NOTEBOOK.replace(
        "total = ", "import psutil\nprint(*psutil.Process().parent().cmdline())\ntotal = "
    )
    run = Pipeline.open(write_notebook(tmp_path, text)).prepare({"api_token": GIVEN}, engine="kfp-local")
    assert run.execute().metrics == {"total": TOTAL}
    assert files_with_secrets(tmp_path / ".kale") == []


def test_a_run_that_is_given_a_masked_value_stops(tmp_path):
    with pytest.raises(SystemExit, match=r"'db_password' is \[secret\]. Give the run its real value"):
        pods_in(tmp_path)(NOTEBOOK, db_password="[secret]")


def test_an_error_does_not_repeat_a_secret():
    plan = plan_of(NOTEBOOK)
    with pytest.raises(UsageError, match="would not deliver that value"):
        run_arguments(plan_of("--- pipeline-parameters\npassword = 0\n--- step:a\n1"), {"password": 2**60})
    escaped = run_arguments(plan, {"api_token": "pa$$word"})
    assert without_secrets(escaped["api_token"], escaped) == "[secret]"
    arguments = run_arguments(plan, {"rate": 1234567})
    assert without_secrets(f"{DEFAULT}, 1234567", arguments) == "[secret], 1234567"


def test_an_index_with_a_token_in_its_path_is_refused(tmp_path):
    path = write_notebook(tmp_path, NOTEBOOK, pip_index_urls=[f"https://example.org/{GIVEN}/simple"])
    with pytest.raises(UsageError, match="holds credentials"):
        bundle_for(Pipeline.open(path))


def test_code_with_the_value_of_a_secret_is_not_packed(tmp_path):
    def bundle(code):
        return bundle_for(Pipeline.open(write_notebook(tmp_path, f"{NOTEBOOK}--- step:more\n{code}")))

    (tmp_path / ".env").write_text(f"WEATHER={GIVEN}\nMODEL=resnet50")
    with pytest.raises(UsageError, match=r"has the value of WEATHER in \.env"):
        bundle(f"url = 'https://example.org/{GIVEN}'")
    with pytest.raises(UsageError, match="source of earlier cells"):
        bundle("print(In)")
    assert "secret-in-code" in {found.code for found in bundle("pw = 'abc'\nmodel = 'resnet50'").diagnostics}
