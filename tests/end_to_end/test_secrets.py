"""Plants secrets by every route, and searches all that is written or shown for them."""

import base64
import gzip
import json
import os
import subprocess
import sys

import pytest

from kale_ext import Pipeline, UsageError
from support.leaks import leaks, secrets_in
from support.notebooks import write_notebook
from support.pods import Pods, TaskFailedError

pytestmark = pytest.mark.slow

SECRETS = {
    "variable": "plainlowercasewordsonly",
    "dotenv": "Zq7-Lm2+Xv9/Tr4&Kd8",
    "other file": "aardvark-banjo-cactus",
    "tag": "meadowlark-quince",
    "parameter": "Hunter Two's $ecret!",
    "default": "d3f4ult-pa55w0rd-xyz",
    "password in a URL": "orangutan-violin",
    "private file": "ini-9c1d-77ab-secret",
}
NOTEBOOK = f"""\
--- imports
import base64, gzip, logging, os, time, zlib
from urllib.parse import quote, urlparse
import numpy as np
from IPython.display import HTML, display
from dotenv import load_dotenv
--- pipeline-parameters
db_password = "unset"
api_token = "{SECRETS["default"]}"
fails = False
--- functions
def slow(text):
    time.sleep(0.12)
    print("slowly", text)
    return [text]
--- step:read secret:vault:key:STATION
load_dotenv(".env")
load_dotenv("settings.cfg")
token = os.environ["WEA" + "THER"]
colour, animal = os.getenv("COLOUR"), os.environ["ANIMAL"]
station = os.environ.get("STATION")
password = urlparse(os.environ["WAREHOUSE"]).password
header = {{"Authorization": "Basic " + base64.b64encode(f"me:{{token}}".encode()).decode()}}
url = f"http://127.0.0.1/?c={{quote(colour, safe='')}}&p={{db_password}}"
tail = colour[5:]
rows = np.array([animal, "x"] * 30_000)
wrapped = slow(api_token)
print(token, colour, animal, station, password, db_password, os.environ["MODE"], os.environ["PORT"])
display(HTML(f"<b>{{colour}}</b>"))
os.write(2, f"native {{token}}\\n".encode())
with gzip.open("saved.gz", "wt") as file:
    file.write(token)
--- step:use secret:vault:key:STATION
print(token.upper(), header, url, tail, rows[0], wrapped, station, password, os.environ["COLOUR"])
!echo $ANIMAL
settings = os.path.exists("site" + ".ini")
if fails:
    raise ValueError(f"refused {{token}} {{db_password!r}} {{colour}}")
token
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("WEATHER", SECRETS["variable"])
    monkeypatch.setenv("STATION", SECRETS["tag"])
    monkeypatch.setenv("WAREHOUSE", f"postgresql://me:{SECRETS['password in a URL']}@127.0.0.1/db")
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / ".env").write_text(f"MODE=dev\nPORT=8080\nexport COLOUR='{SECRETS['dotenv']}'  # remark\n")
    (folder / "settings.cfg").write_text(f"ANIMAL={SECRETS['other file']}\n")
    return folder


def kale(folder, *words, status=0):
    """Run the command, and check that it shows no secret. Returns what it printed to stdout."""
    done = subprocess.run([sys.executable, "-m", "kale_ext", *words], cwd=folder, capture_output=True)
    assert done.returncode == status, done.stderr.decode()
    assert not secrets_in(done.stdout + done.stderr, SECRETS), (done.stdout + done.stderr).decode()
    return done.stdout


def run(folder, *flags, status=0):
    given = f"db_password={SECRETS['parameter']}"
    return json.loads(kale(folder, "run", "notebook.ipynb", "--json", "-p", given, *flags, status=status))


def statuses(record):
    return [step["status"] for step in record["steps"]]


def outputs_of(notebook):
    cells = json.loads(notebook.read_text())["cells"]
    shown = [out.get("text") or out["data"] for cell in cells for out in cell["outputs"]]
    return json.dumps(shown).replace("\\r", "")


def test_the_search_finds_a_secret_however_it_is_packed():
    packed = base64.b64encode(b"xx" + gzip.compress(json.dumps([SECRETS["tag"]] * 20).encode("utf-32")))
    assert secrets_in(b'{"a": "' + packed + b'"}', SECRETS) == {"tag"}


@pytest.mark.parametrize(
    "flags", [[], ["--isolated"], ["--engine", "dask"], ["--engine", "kfp-local"]], ids=" ".join
)
def test_no_secret_is_stored_or_shown_and_the_notebook_has_its_outputs(project, flags):
    write_notebook(project, NOTEBOOK)
    record = run(project, "--output", "../executed.ipynb", *flags)
    assert record["parameters"] == {"db_password": "[secret]", "api_token": "[secret]", "fails": False}
    shown = outputs_of(project.parent / "executed.ipynb")
    token, colour, animal = SECRETS["variable"], SECRETS["dotenv"], SECRETS["other file"]
    basic = base64.b64encode(f"me:{token}".encode()).decode()
    for text in (
        f"{token} {colour} {animal} {SECRETS['tag']} orangutan-violin {SECRETS['parameter']} dev 8080",
        f"<b>{colour}</b>",
        f"native {token}",
        f"{token.upper()} {{'Authorization': 'Basic {basic}'}} http://127.0.0.1/?c=Zq7-Lm2%2BXv9%2FTr4%26Kd8",
        f"&p={SECRETS['parameter']} {colour[5:]} {animal} ['{SECRETS['default']}'] {SECRETS['tag']}",
    ):
        assert text in shown
    assert "***" not in shown
    overrides = json.loads((project.parent / "executed.ipynb").read_text())["metadata"]["kale_ext_overrides"]
    assert overrides == {"db_password": "'[secret]'"}
    logs = "".join(log.read_text() for log in project.glob(".kale/runs/*/*read*/stdout.log"))
    assert "*** dev 8080" in logs
    assert leaks([project / ".kale"], SECRETS) == {}


def test_failures_reports_evidence_sweeps_and_packages_have_no_secret(project):
    search = {
        "objective": {"type": "maximize", "objectiveMetricName": "size"},
        "algorithm": {"algorithmName": "grid"},
        "parameters": [{"name": "n", "parameterType": "int", "feasibleSpace": {"min": "1", "max": "2"}}],
    }
    text = NOTEBOOK.replace("fails = False", "fails = False\nn = 1").replace('"site" + ".ini"', '"site.ini"')
    write_notebook(
        project, text + "--- step:end\nsize = n\n--- pipeline-metrics\nprint(size)\n", katib_metadata=search
    )
    (project / "site.ini").write_text(f"[db]\npassword = {SECRETS['private file']}\n")
    (project / "site.ini").chmod(0o600)
    failed = run(project, "-p", "fails=True", status=1)
    assert failed["steps"][1]["error"]["message"].startswith(
        'ValueError: refused [secret] "[secret]" [secret]'
    )
    kale(project, "diagnose", "notebook.ipynb", "--json")
    kale(project, "collect", "notebook.ipynb", "-o", "../written/evidence")
    kale(project, "report", "notebook.ipynb", "-o", "../written/report.html")
    kale(project, "check", "notebook.ipynb")
    given = f"db_password={SECRETS['parameter']}"
    kale(project, "sweep", "notebook.ipynb", "--json", "-p", given, "--csv", "../written/trials.csv")
    kale(project, "runs", "notebook.ipynb", "--compare")
    kale(project, "compile", "notebook.ipynb", "--json", "-o", "../written/package")
    assert leaks([project / ".kale", project.parent / "written"], SECRETS) == {}


CACHED = """\
--- imports
import os
from dotenv import load_dotenv
--- pipeline-parameters
db_password = "unset"
--- step:read
load_dotenv()
line = f"{os.environ['WEATHER']} {os.environ['COLOUR']} {db_password}"
print(line)
--- step:use
print(len(line), line[::2])
"""


def test_a_cached_value_is_made_whole_from_its_sources_and_a_new_secret_is_a_change(project, monkeypatch):
    def printed(flag="", text=CACHED):
        write_notebook(project, text)
        record = run(project, "--output", "../executed.ipynb", *(["-p", flag] if flag else []))
        return statuses(record), outputs_of(project.parent / "executed.ipynb")

    line = " ".join(SECRETS[name] for name in ("variable", "dotenv", "parameter"))
    assert printed()[0] == ["succeeded", "succeeded"]
    assert printed() == (["cached", "cached"], json.dumps([f"{line}\n", f"{len(line)} {line[::2]}\n"]))
    edited = printed(text=CACHED.replace("::2", "::3"))
    assert edited == (["cached", "succeeded"], json.dumps([f"{line}\n", f"{len(line)} {line[::3]}\n"]))
    assert printed(f"db_password={SECRETS['parameter'].swapcase()}")[0] == ["succeeded", "succeeded"]
    row = Pipeline.open(project / "notebook.ipynb").compare().rows[0]
    assert (row.name, row.values, row.differs) == ("db_password", ["[secret]", "[secret]"], True)
    monkeypatch.setenv("WEATHER", SECRETS["variable"].title())
    status, shown = printed()
    assert (status, SECRETS["variable"].title() in shown) == (["succeeded", "succeeded"], True)
    assert leaks([project / ".kale"], SECRETS) == {}


def test_loading_a_value_reads_its_secret_again_or_says_what_is_missing(project, monkeypatch):
    pipeline = Pipeline.open(write_notebook(project, CACHED.replace(" {db_password}", "")))
    assert pipeline.run().status == "succeeded"
    assert pipeline.load("line") == f"{SECRETS['variable']} {SECRETS['dotenv']}"
    monkeypatch.setenv("WEATHER", "another-value-altogether")
    with pytest.raises(UsageError, match="holds the environment variable WEATHER, which is never stored"):
        pipeline.load("line")


@pytest.mark.parametrize("flags", [[], ["--isolated"]], ids=" ".join)
def test_a_text_that_hides_a_secret_is_not_saved(project, monkeypatch, flags):
    monkeypatch.setenv("API_KEY", SECRETS["tag"])
    text = """\
--- imports
import os, zlib
--- step:read
settings = {"key": os.environ["API_KEY"].replace("-", "_"), "parts": os.environ["API_KEY"].split("-")}
packed = zlib.compress(os.environ["API_KEY"].encode() * 9)
--- step:use
assert settings["key"] == "_".join(settings["parts"]) and zlib.decompress(packed).startswith(b"mea")
"""
    for edit in ("", "assert packed\n"):
        write_notebook(project, text + edit)
        assert json.loads(kale(project, "run", "notebook.ipynb", "--json", *flags))["status"] == "succeeded"
    assert leaks([project / ".kale"], SECRETS | {"changed": "meadowlark_quince", "part": "meadowlark"}) == {}


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_killed_step_leaves_no_secret(project):
    code = "import os\nos.write(2, os.environ['WEATHER'].encode())\nos.kill(os.getpid(), 9)"
    write_notebook(project, f"--- step:dies\n{code}\n")
    record = json.loads(kale(project, "run", "notebook.ipynb", "--json", status=1))
    assert "[secret]" in record["steps"][0]["error"]["traceback"]
    assert leaks([project / ".kale"], SECRETS) == {}


def test_a_pod_gets_a_secret_from_its_own_environment_and_never_from_an_artifact(tmp_path):
    text = """\
--- imports
import os
--- pipeline-parameters
db_password = ""
--- step:read secret:vault:key:STATION
line = f"{os.environ['STATION']} {db_password}"
os.system("echo $STATION")
line
--- step:use secret:vault:key:STATION
print(line)
size = len(line.replace("*", ""))
--- pipeline-metrics
print(size)
"""
    package = Pipeline.open(write_notebook(tmp_path, text, install_packages=False)).compile()[
        "pipeline_package_path"
    ]
    given = {"STATION": SECRETS["tag"]}
    pods = Pods(package, tmp_path / "both", secrets={"read-step": given, "use-step": given})
    assert pods.run(db_password=SECRETS["parameter"]) == {
        "size": len(f"{SECRETS['tag']} {SECRETS['parameter']}")
    }
    assert not secrets_in("".join(pods.logs.values()).encode(), SECRETS)
    assert leaks([pods.store], SECRETS) == {}
    with pytest.raises(TaskFailedError, match=r"environment variable STATION.* the same `secret:` tag"):
        Pods(package, tmp_path / "one", secrets={"read-step": given}).run(db_password=SECRETS["parameter"])


def test_a_secret_that_a_startup_file_sets_is_masked_and_shown_in_the_notebook(
    project, tmp_path, monkeypatch
):
    startup = tmp_path / "ipython/profile_default/startup"
    startup.mkdir(parents=True)
    (startup / "keys.py").write_text(f"import os\nos.environ['ANIMAL'] = '{SECRETS['other file']}'")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    write_notebook(project, "--- step:a\nimport os\nx = os.environ['ANIMAL']\n--- step:b\nprint(x)")
    kale(project, "run", "notebook.ipynb", "--output", "../executed.ipynb")
    assert SECRETS["other file"] in outputs_of(tmp_path / "executed.ipynb")
    assert leaks([project / ".kale"], SECRETS) == {}
