"""`diagnose`, `collect`, users' rules, and what a failed `run` says."""

import json
import re
import shutil
from pathlib import Path

import pytest

from kale_ext.cli.main import main
from kale_ext.diagnosis.evidence.models import ErrorSummary, Evidence, Incident
from kale_ext.diagnosis.evidence.redaction import without_secrets
from kale_ext.diagnosis.root_cause import diagnose
from kale_ext.diagnosis.rule_loader import rules_with
from support.notebooks import write_notebook
from support.paths import PROJECT

NOTEBOOK = """
    --- pipeline-parameters
    divisor = 1
    db_password = "first-secret"
    --- step:a
    import os
    url = "postgres://ada:second-secret@db/sales"
    API_KEY = "third-secret"
    print(db_password, url, API_KEY, os.environ["SERVICE_TOKEN"], "ordinary words")
    --- step:b
    if divisor < 0:
        raise RuntimeError(f"quota of team blue is spent, {API_KEY}")
    share = 1 / divisor
    --- step:c
    print(share)
    """
RULE = """
[[rule]]
code = "quota"
when = { exception = "RuntimeError", text = 'quota of team (?P<team>\\w+)' }
message = "Team {team} has no quota left. It ran on {node}."
remedy = "Ask for more."
"""


@pytest.fixture
def command(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SERVICE_TOKEN", "fourth-secret")
    write_notebook(tmp_path, NOTEBOOK, "nb.ipynb")

    def call(line):
        status = main(line.split())
        out, err = capfd.readouterr()
        return status, json.loads(out) if "--json" in line else out, err

    return call


def test_a_healthy_run_has_no_cause_and_a_failed_one_says_what_changed(command):
    _, good, said = command("run nb.ipynb --json")
    status, found, _ = command("diagnose nb.ipynb --slow --json")
    assert (status, found["causes"], found["affected"], found["notices"]) == (0, [], [], [])
    assert "Cause" not in said

    status, _, said = command("run nb.ipynb -p divisor=0")
    assert status == 1
    assert "Cause [division-by-zero] in step 'b', cell 3, line 3" in said
    status, found, _ = command("diagnose nb.ipynb --json")
    assert (status, found["affected"], found["last_good_run"]) == (0, ["c"], good["id"])
    assert [(change["kind"], change["name"]) for change in found["changes"]] == [("parameter", "divisor")]
    assert "division-by-zero  b     cell 3, line 3" in command("diagnose nb.ipynb")[1]
    assert command(f"diagnose nb.ipynb --run {good['id']} --json")[1]["causes"] == []


@pytest.mark.slow
def test_collected_evidence_stands_alone_and_has_no_secrets(command):
    command("run nb.ipynb -p db_password=older-secret")
    command("run nb.ipynb -p divisor=-1 -p db_password=fifth-secret")
    assert "No known cause fits step 'b'" in command("diagnose nb.ipynb")[1]
    Path("kale-rules.toml").write_text(RULE)
    _, here, _ = command("diagnose nb.ipynb --json")
    assert [cause["message"] for cause in here["causes"]] == ["Team blue has no quota left."]

    assert command("collect nb.ipynb -o sent")[0] == 0
    files = {file: file.read_text() for file in Path("sent").rglob("*.*")}
    assert [file for file, text in files.items() if "-secret" in text] == []
    assert "ordinary words" in "".join(text for file, text in files.items() if file.suffix == ".log")

    status, _, said = command("collect nb.ipynb -o sent")
    assert (status, "not an empty folder" in said) == (2, True)
    assert {file: file.read_text() for file in Path("sent").rglob("*.*")} == files

    shutil.rmtree(".kale")
    for name in ("nb.ipynb", "kale-rules.toml"):
        Path(name).unlink()
    assert command("diagnose sent --json")[1] == here


def test_damaged_files_and_bad_rules_do_not_hide_a_failure(command):
    Path("kale-rules.toml").write_text("[[rule")
    status, _, said = command("run nb.ipynb -p divisor=0")
    assert status == 1
    assert "ZeroDivisionError" in said
    assert "kale-rules.toml is not valid TOML" in said

    Path("kale-rules.toml").unlink()
    for file in Path(".kale/runs").glob("*/groundwork.json"):
        file.write_text("{")
    _, found, _ = command("diagnose nb.ipynb --json")
    assert [cause["code"] for cause in found["causes"]] == ["division-by-zero"]
    assert "The collector 'source' failed" in " ".join(found["notices"])


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("remedy =", "remdy =", "rule 'quota': 'remdy' is not a field of a rule. Did you mean 'remedy'?"),
        ("exception =", "exeption =", "Did you mean 'exception'?"),
        ("\\w+)", "\\w+", "'text' is not a valid regular expression"),
        ("{team}", "{teem}", "{teem} is neither a fact nor a group"),
        ("[[rule]]", '[[rule]]\ncauses = ["disk-ful"]', "Did you mean 'disk-full'?"),
        ("exception =", "details =", "'details' needs the name of one"),
        ('exception = "RuntimeError"', 'failure = "killed-by-singal"', "Did you mean 'killed-by-signal'?"),
        ("[[rule]]", "[rule]", "under the heading [[rule]]"),
    ],
)
def test_a_bad_rule_is_explained(command, old, new, told):
    Path("mine.toml").write_text(RULE.replace(old, new))
    status, _, said = command("diagnose nb.ipynb --rules mine.toml")
    assert status == 2
    assert told in said


def test_a_full_disk_is_named_although_the_record_cannot_be_saved(command, monkeypatch):
    open_file, drafts = Path.open, []

    def fill_up(path, mode="r", *arguments, **options):
        is_full = mode == "wb" and bool(drafts)
        if mode == "wb" and path.parent.parent.name == "runs":  # The disk fills up after the first record.
            drafts.append(path)
        return open_file(Path("/dev/full") if is_full else path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", fill_up)
    status, record, said = command("run nb.ipynb --json")
    assert (status, record["status"]) == (1, "failed")
    assert "Cause [disk-full]" in said
    assert [cause["code"] for cause in command("diagnose nb.ipynb --json")[1]["causes"]] == ["disk-full"]


def test_a_step_that_can_write_neither_its_log_nor_its_result_still_says_why(command):
    text = """
        --- step:a
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        """
    write_notebook(Path.cwd(), text, "nb.ipynb")
    assert "Cause [file-too-large] in step 'a'" in command("run nb.ipynb")[2]


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("GET https://host/x?a=1&token=abc123&b=2", "GET https://host/x?a=1&token=[secret]&b=2"),
        ("Authorization: Bearer abcdef123456", "Authorization: Bearer [secret]"),
        ("{'aws_secret_access_key': 'a/b+c'}", "{'aws_secret_access_key': '[secret]'}"),
        ("os.getenv('DB_PASS', 'hunter')", "os.getenv('DB_PASS', '[secret]')"),
        ("password: hunter2", "password: [secret]"),
        (f"using ghp_{'a' * 36}", "using [secret]"),
        ("UID=bob;PWD=hunter2;Server=db", "UID=bob;PWD=[secret];Server=db"),
        ('password = """hunter2"""', 'password = """[secret]"""'),
        ("get(url, auth=('bob', 'hunter2'))", "get(url, auth=('bob', '[secret]'))"),
        ("HTTPBasicAuth(user, 'hunter2')", "HTTPBasicAuth(user, '[secret]')"),
        ("!curl -s -u bob:hunter2 host", "!curl -s -u bob:[secret] host"),
        ("maps_key = '9f8a7b6c5d4e3f2a1b0c'", "maps_key = '[secret]'"),
        ("PWD=/home/ada; pwd=getpass(); join_key = 'customer_id_2024_v2'", None),
        ("df[['token', 'country']]; token_count = 5; tokenizer = 'bert'", None),
        ("key = os.environ['API_TOKEN']; secret = load()", None),
    ],
)
def test_secrets_are_known_by_their_form(text, left):
    assert without_secrets(Evidence(None, "failed", cells={"c": text})).cells == {"c": left or text}


@pytest.mark.parametrize(
    ("module", "line", "package"),
    [
        ("google", "from google.cloud import bigquery", "google-cloud-bigquery"),
        ("google.protobuf", "import google.protobuf.json_format", "protobuf"),
        ("azure", "from azure.storage.blob import BlobClient", "azure-storage-blob"),
        ("sklearn", "from sklearn.svm import SVC", "scikit-learn"),
        ("google", "from google.colab import drive", None),
        ("_sqlite3", "import sqlite3", None),
    ],
)
def test_a_package_is_named_only_if_it_gives_the_module(module, line, package):
    error = ErrorSummary(("ModuleNotFoundError", "ImportError"), f"No module named '{module}'")
    incident = Incident("a", "exception", error.text, "c", 1, errors=(error,))
    evidence = Evidence(None, "failed", incidents=[incident], cells={"c": line})
    (cause,) = diagnose(evidence, rules_with([])).causes
    assert re.findall(r"pip install (\S+)\.", cause.remedy) == ([package] if package else [])


def test_the_manual_lists_every_code_and_links_lead_to_rules():
    manual = (PROJECT / "docs" / "reference" / "diagnosis.md").read_text()
    codes = {rule.code for rule in rules_with([])}
    assert [code for code in codes if f"`{code}`" not in manual] == []
    assert {code for rule in rules_with([]) for code in rule.causes} <= codes
