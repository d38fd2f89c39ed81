"""Each case in `cases/` must give, as a pipeline, the answer that a kernel gives."""

import json
import os
from collections import Counter

import pytest

from kale_ext import Pipeline
from kale_ext.store.attempt import Attempt
from kale_ext.store.project import ProjectStore
from support.fidelity_cases import CASES, kernel_answer, printed_answer, sample
from support.programs import require_package
from support.sampling import sampled

pytestmark = pytest.mark.slow

RECORDED = [case for case in CASES if not case.needs and "live" not in case.marks]


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "numba"))
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)


def run(case, folder, edit="", **options):
    for package in case.needs:
        require_package(package)
    path = case.write(folder, edit)
    record = Pipeline.open(path).run(output=path.with_name("out.ipynb"), **options)
    assert record.status == "succeeded", [step.error for step in (*record.setup, *record.steps) if step.error]
    return record, printed_answer(json.loads(path.with_name("out.ipynb").read_text(encoding="utf-8")))


def parts_that_ran_again(path, record):
    """Not by `StepRecord.attempts`, which also counts an attempt that never reached the notebook's code."""
    folders = filter(os.path.isdir, ProjectStore(path).run_folder(record.id).iterdir())
    manifests = [Attempt(folder).manifest() for folder in folders]
    runs = Counter(manifest.part for manifest in manifests if manifest and manifest.ran)
    assert runs
    return [part for part, count in runs.items() if count > 1]


# The cases are about handing values on, which the main line need not do.
@pytest.mark.parametrize("case", sample(10), ids=lambda case: case.name)
def test_the_main_line_gives_the_kernels_answer(case, tmp_path):
    record, answer = run(case, tmp_path)

    assert answer == case.expected()
    assert record.notices == []


@pytest.mark.parametrize("case", sampled(CASES, 4), ids=lambda case: case.name)
def test_isolated_steps_give_the_kernels_answer(case, tmp_path):
    record, answer = run(case, tmp_path, isolated=True)

    assert answer == case.expected()
    if "shares" not in case.marks:
        assert len(set(record.metrics.values())) == len(record.metrics)
    if "repairs" not in case.marks:
        assert parts_that_ran_again(tmp_path / "notebook.ipynb", record) == []


@pytest.mark.parametrize("case", sample(23), ids=lambda case: case.name)
def test_last_step_edited_gives_the_answer_from_the_cache(case, tmp_path):
    run(case, tmp_path)
    assert run(case, tmp_path, edit="answer = (answer, 1)\n")[1] == f"({case.expected()}, 1)"


@pytest.mark.parametrize("case", RECORDED[::25], ids=lambda case: case.name)
def test_recorded_answers_are_still_a_kernels(case):
    assert kernel_answer(case) == case.answer
