"""Backfills: `run --each`, and output names that hold a value."""

import json
import re
import signal
import subprocess
from datetime import date
from pathlib import Path

import pytest

from kale_ext import UsageError
from kale_ext.cli.each_values import each_values
from kale_ext.cli.main import main
from kale_ext.runs.output_names import filled_in
from support.live_server import wait_for
from support.notebooks import cell_texts, write_notebook
from support.paths import KALE_EXT

MONTHLY = """
--- parameters
month = 1
scale = 1
--- step:load
rows = {1: 10, 2: 20, 4: 40}
--- step:report
total = rows[month] * scale
print(total)
with open("done.txt", "a") as file:
    file.write(f"{month} ")
--- pipeline-metrics
total
"""


@pytest.fixture
def each(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(text, *words):
        status = main(["run", write_notebook(tmp_path, text).name, "--json", *words])
        out, err = capfd.readouterr()
        return status, json.loads(out), err

    return call


def statuses(record):
    return [step["status"] for step in record["steps"]]


@pytest.mark.slow
def test_the_command_shares_steps_goes_on_past_a_failure_and_ends_with_a_table(tmp_path):
    write_notebook(tmp_path, MONTHLY)
    words = ["--each", "month=1..4", "-p", "scale=2", "--output", "out/{notebook}-{month:02}.ipynb"]
    done = subprocess.run(
        [KALE_EXT, "run", "notebook.ipynb", *words], cwd=tmp_path, capture_output=True, text=True
    )

    assert done.returncode == 1
    heading, *rows, summary = [line.split() for line in done.stdout.strip().splitlines()]
    assert heading == ["month", "status", "time", "cached", "total", "run", "output", "failure"]
    assert [(row[0], row[1], row[4], row[5]) for row in rows] == [
        ("1", "succeeded", "0/2", "20"),
        ("2", "succeeded", "1/2", "40"),
        ("3", "failed", "1/2", "-"),
        ("4", "succeeded", "1/2", "80"),
    ]
    assert "report: KeyError" in " ".join(rows[2])
    assert " ".join(summary).endswith("3 succeeded, 1 failed.")
    assert (tmp_path / "done.txt").read_text() == "1 2 4 "
    assert cell_texts(json.loads((tmp_path / "out/notebook-04.ipynb").read_text()))["c2"] == "80\n"


@pytest.mark.slow
def test_an_interrupt_starts_no_further_run_and_is_no_success(tmp_path):
    code = "import time\nif n == 2:\n    open('begun', 'w').close()\n    time.sleep(60)"
    write_notebook(tmp_path, f"--- parameters\nn = 0\n--- step:a\n{code}")
    command = [KALE_EXT, "run", "notebook.ipynb", "--each", "n=1,2,3", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        wait_for((tmp_path / "begun").exists)
        process.send_signal(signal.SIGTERM)
        out, err = process.communicate(timeout=30)

    document = json.loads(out)
    assert [run["status"] for run in document["runs"]] == ["succeeded", "cancelled"]
    assert (process.returncode, document["not_run"]) == (1, [{"n": 3}])
    assert b"1 succeeded, 1 cancelled, 1 not run" in err


@pytest.mark.slow
def test_without_the_cache_the_runs_share_their_own_results_only(each):
    text = "--- parameters\nn = 0\n--- step:load\nbase = 5\n--- step:add\ntotal = base + n"
    each(text, "--each", "n=1,2")
    status, document, _ = each(text, "--each", "n=1,2", "--no-cache")

    assert status == 0
    assert list(map(statuses, document["runs"])) == [["succeeded", "succeeded"], ["cached", "succeeded"]]


@pytest.mark.slow
def test_a_run_repeats_what_is_uncacheable_and_sees_earlier_runs_files(each, tmp_path, monkeypatch):
    monkeypatch.setattr("kale_ext.cli.commands.backfill._MIN_SECONDS_NOTED", 0)
    (tmp_path / "count.txt").write_text("0")
    text = """
    --- imports
    import pathlib, uuid
    --- parameters
    n = 0
    --- step:draw
    name = uuid.uuid4().hex
    --- step:load
    count = int(pathlib.Path("count.txt").read_text())
    --- step:save
    pathlib.Path(f"{name}.out").touch()
    pathlib.Path("count.txt").write_text(str(count + n))
    """
    status, _, err = each(text, "--each", "n=1,2,4")

    assert (status, re.findall(r"did not share '(\w+)'.*cache:1h", err)) == (0, ["draw"])
    assert (len(list(tmp_path.glob("*.out"))), (tmp_path / "count.txt").read_text()) == (3, "7")


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["local", "dask"])
def test_a_run_whose_process_dies_does_not_spoil_the_next(pipeline_of, engine):
    code = "import os\nif n == 2:\n    os._exit(3)\ndouble = 2 * n"
    pipeline = pipeline_of(f"--- parameters\nn = 0\n--- step:a\n{code}\n--- pipeline-metrics\ndouble")
    values = [0, 1, 2, 3] if engine == "local" else [0, 1]
    records = pipeline.run_each({"n": values}, engine=engine, workers=1)

    assert [record.metrics.get("double") for record in records] == [0, 2, None, 6][: len(values)]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--each", "month=1,x"], "takes a whole number"),
        (["--each", "mnth=1"], "Did you mean"),
        (["--each", "month"], "NAME=VALUE"),
        (["--each", "month="], "empty value"),
        (["--each", "month=1,2", "-p", "month=3"], "cannot also be set"),
        (["--each", "month=1,2", "--output", "out.ipynb"], "'out-{month}.ipynb'"),
        (["--each", "month=1,2", "--output", "{month}.ipynb"], "2.ipynb exists"),
        (["--each", "month=1,2", "--output", "{month:%Y}.ipynb"], "does not fit 'month'"),
        (["--each", "month=1..200", "--each", "scale=1..200"], "40,000 runs"),
    ],
)
def test_a_mistake_is_refused_before_the_first_run(each, tmp_path, words, said):
    (tmp_path / "2.ipynb").write_text("someone's work")
    status, document, _ = each(MONTHLY, *words)

    assert status == 2
    assert said in document["error"]
    assert not list(tmp_path.glob(".kale/runs/*"))


def test_a_dry_run_shows_each_combination_and_each_wins_over_a_file(each, tmp_path):
    (tmp_path / "values.yaml").write_text("month: 7")
    status, document, err = each(
        MONTHLY, "-n", "-f", "values.yaml", "--each", "month=1,2", "--each", "scale=3,4"
    )

    assert (status, len(document["runs"])) == (0, 4)
    titles = [line for line in err.splitlines() if line.startswith("month=")]
    assert titles == ["month=1 scale=3", "month=1 scale=4", "month=2 scale=3", "month=2 scale=4"]


@pytest.mark.slow
def test_a_secret_from_the_environment_is_not_shown_and_names_no_file(each):
    text = "--- parameters\nimport os\nwho = os.getenv('API_TOKEN')\n--- step:a\nsize = len(who)"
    for flags, expected in (([], 0), (["-n"], 0), (["--output", "{who}.ipynb"], 2)):
        status, document, err = each(text, "--each", "who=swordfish", *flags)
        assert (status, "swordfish" in f"{document}{err}") == (expected, False)


def test_a_notebook_with_errors_has_no_runs(each):
    status, document, _ = each("--- parameters\nn = 1\n--- step:a\nx = (", "--each", "n=1,2")
    assert (status, document["runs"]) == (1, [])


@pytest.mark.parametrize(
    ("listed", "values"),
    [
        ("a, b ,c", ["a", "b", "c"]),
        ("O'Brien,D'Arcy", ["O'Brien", "D'Arcy"]),
        ("'Paris, Texas',\"1..3\",''", ["Paris, Texas", "1..3", ""]),
        ('[8, 4],[2, [\']\', 1]],{"a": 1, "b": 2}', ["[8, 4]", "[2, [']', 1]]", '{"a": 1, "b": 2}']),
        ("a=b,../x..y", ["a=b", "../x..y"]),
        ("3..1,7", ["3", "2", "1", "7"]),
        ("08..11", ["08", "09", "10", "11"]),
        ("0..10", list(map(str, range(11)))),
        ("2024-02-28..2024-03-01", ["2024-02-28", "2024-02-29", "2024-03-01"]),
    ],
)
def test_values_are_split_at_commas_and_ranges_are_spelled_out(listed, values):
    assert each_values([f"x={listed}"]) == {"x": values}


@pytest.mark.parametrize("listed", ["1,,2", "1,", "2025-02-30..2025-03-02", "1..99999999999"])
def test_a_list_that_cannot_be_meant_is_refused(listed):
    with pytest.raises(UsageError):
        each_values([f"x={listed}"])


@pytest.mark.parametrize(
    ("template", "value", "name"),
    [
        ("{notebook}-{x}.ipynb", "a/b\n", "nb-a_b_.ipynb"),
        ("{x}/r.ipynb", "..", "__/r.ipynb"),
        ("{x}/r.ipynb", "", "_/r.ipynb"),
        ("{x:%Y/%m}/r.ipynb", str(date(2025, 3, 9)), "2025/03/r.ipynb"),
        ("{x:.2f}.ipynb", 0.5, "0.50.ipynb"),
        ("{other}/{x}.ipynb", "{x}", "{other}/{x}.ipynb"),
    ],
)
def test_a_value_stays_inside_one_name(template, value, name):
    assert filled_in(template, {"x": value}, Path("nb.ipynb")) == name


def test_a_secret_is_no_file_name():
    with pytest.raises(UsageError, match="secret"):
        filled_in("{api_token}.ipynb", {"api_token": "s3cr3t-value"}, Path("nb.ipynb"))


@pytest.mark.slow
def test_an_outputs_name_can_hold_a_computed_default(pipeline_of, tmp_path):
    text = "--- parameters\nimport datetime\nday = datetime.date.fromordinal(739001)\n--- step:a\nprint(day)"
    record = pipeline_of(text).run(output=tmp_path / "{day:%Y%m%d}.ipynb")

    assert record.status == "succeeded"
    assert (tmp_path / "20240425.ipynb").is_file()


def test_a_mistyped_name_in_the_output_is_pointed_out(each):
    status, _, err = each(MONTHLY, "--each", "month=1,2", "--output", "{notebook}-{mnoth}.ipynb")
    assert status == 2
    assert "{mnoth} stays in the output's name, as it is no parameter. Did you mean 'month'?" in err
    assert "{notebook} stays" not in err
