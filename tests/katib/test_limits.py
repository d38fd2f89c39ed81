"""What Katib would lose without a word: too many points, and a distribution."""

import json
from collections import defaultdict
from types import SimpleNamespace

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.katib.submit import ExperimentDraft
from kale_ext.katib.trial_main import TrialRunner
from support.sweeping import space


def test_a_long_series_fits_one_sql_statement_and_keeps_its_extremes(monkeypatch, capsys):
    order = {"run_namespace": "", "metrics": {"loss": "loss", "gain": "gain"}}
    monkeypatch.setenv("KALE_TRIAL_ORDER", json.dumps(order))
    monkeypatch.setenv("KALE_TRIAL_NAME", "a")
    monkeypatch.setenv("KALE_TRIAL_NAMESPACE", "b")
    trial = TrialRunner()
    values = [n % 7 for n in range(20_000)] + [-1, 99, 2.5]
    for moment, value in enumerate(values):
        trial.report("loss", value, moment)
        trial.report("gain", value, moment)
    trial.print_withheld()
    *lines, notice = capsys.readouterr().out.splitlines()
    assert 12_000 < len(lines) <= 65_535 // 4
    assert f"Katib gets {len(lines)} of 40006 points" in notice
    series = defaultdict(list)
    for line in sorted(lines):
        name, value = line.split()[-1].split("=")
        series[name].append(float(value))
    assert [(min(each), max(each), each[-1]) for each in series.values()] == [(-1, 99, 2.5)] * 2


def test_a_katib_that_drops_the_distribution_is_found_before_the_upload(notebook):
    def create_as_0_17(manifest, dry_run):
        stored = json.loads(json.dumps(manifest))
        for parameter in stored["spec"]["parameters"]:
            parameter["feasibleSpace"].pop("distribution", None)
        return stored

    path = notebook(space("rate", "double", min=0.01, max=1, distribution="logUniform"), algorithm="random")
    katib = SimpleNamespace(api=SimpleNamespace(namespace="ada", create=create_as_0_17))
    with pytest.raises(UsageError, match=r"ignore the distribution of 'rate'.*Katib 0\.18"):
        ExperimentDraft(Pipeline.open(path)).submit(katib, None, pytest.fail)
