"""A sweep neither stores nor shows a secret parameter."""

import json

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.cli.main import main
from kale_ext.model.sweep import SweepRecord, Trial
from kale_ext.store.sweeps import Sweeps
from kale_ext.sweeps.spec import read_spec
from support.notebooks import write_notebook
from support.sweeping import search, space

URLS = space("url", "categorical", "postgres://ada:first-hunter2@db/x", "x", "postgres://bob:2-hunter2@db/x")
NOTEBOOK = """
--- pipeline-parameters
url, db_password, api_token = "", "", "default-hunter2"
--- step:fit
assert url != "x", f"{db_password} and {api_token} are refused"
open(f"{db_password}.txt", "a").write("x")
loss = len(url) + len(db_password)
--- pipeline-metrics
loss
"""


@pytest.mark.slow
def test_no_secret_is_stored_or_shown_and_resuming_needs_the_same_one(tmp_path, capsys):
    path = write_notebook(tmp_path, NOTEBOOK, katib_metadata=search(URLS, maxTrialCount=2))
    given = ["-p", "db_password=given-hunter2", "--csv", str(tmp_path / "t.csv")]
    assert main(["sweep", str(path), *given]) == 0
    write_notebook(tmp_path, NOTEBOOK, katib_metadata=search(URLS))
    with pytest.raises(UsageError, match="had other code, parameters"):
        Pipeline.open(path).sweep({"db_password": "other-hunter2"}, resume="last")
    shown = "".join(capsys.readouterr())
    assert main(["sweep", str(path), *given, "--resume", "last", "--json"]) == 0
    out, errors = capsys.readouterr()
    rows = [row[2:] for row in json.loads(out)["table"]["rows"]]
    assert rows == [[46, "[secret] 1"], [None, "x"], [42, "[secret] 3"]]
    files = [tmp_path / "t.csv", *(each for each in (tmp_path / ".kale/sweeps").rglob("*") if each.is_file())]
    assert "hunter2" not in "".join([shown, out, errors, *(each.read_text() for each in files)])


def test_a_record_that_holds_secrets_is_masked_when_it_is_read(tmp_path):
    spec, sweeps = read_spec(search(URLS)), Sweeps(tmp_path / "a.ipynb")
    trials = [Trial("trial-1", "Succeeded", {"url": spec.dimensions[0].values[2]})]
    fixed = {"db_password": "given-hunter2", "n": 1}
    sweeps.save(
        SweepRecord("20260101-000000-abcdef", "a.ipynb", "local", "", spec, trials=trials, fixed=fixed)
    )
    (record,) = sweeps.all()
    assert (record.trials[0].parameters, record.fixed["n"]) == ({"url": "[secret] 3"}, 1)
    assert "hunter2" not in repr(record)
