import pytest

from kale_ext import Pipeline, UsageError
from support.notebooks import write_notebook

NOTEBOOK = """
--- parameters
n = 0
--- step:make
import numpy as np
small, large, level = list(range(300)), np.ones(2_000_000, "u1"), 1234
--- step:raise_it
level += 1000
--- step:use
total = sum(small) + int(large.sum()) + level + n
--- pipeline-metrics
total
"""
TOTAL = sum(range(300)) + 2_000_000 + 2234


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def remove(path):
    path.unlink()


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    """Each test begins with a run, which mends what the last one broke."""
    return Pipeline.open(write_notebook(tmp_path_factory.mktemp("damage"), NOTEBOOK))


def stored(pipeline, pattern):
    found = sorted((pipeline.path.parent / ".kale").glob(pattern), key=lambda path: path.stat().st_size)
    assert found
    return found


@pytest.mark.slow
@pytest.mark.parametrize("damage", [flip, cut, remove])
def test_a_damaged_blob_is_refused_by_load_and_made_again_by_a_run(pipeline, damage):
    assert pipeline.run().metrics == {"total": TOTAL}
    blobs = stored(pipeline, "blobs/*")
    assert blobs[-1].stat().st_size == 2_000_000
    chosen = {"large": blobs[-1], "small": next(blob for blob in blobs if b"K\xfeK\xff" in blob.read_bytes())}
    kept = {blob: blob.read_bytes() for blob in chosen.values()}
    for name, blob in chosen.items():
        damage(blob)
        with pytest.raises(UsageError, match=f"'{name}' cannot be read"):
            pipeline.load(name)
    for blob, data in kept.items():  # Loading has removed them.
        blob.write_bytes(data)
        damage(blob)
    n = sum(damage.__name__.encode())
    record = pipeline.run({"n": n})
    assert (record.metrics, record.steps[0].attempts) == ({"total": TOTAL + n}, 1)


def test_an_entry_with_one_wrong_digit_is_not_used(pipeline):
    pipeline.run()
    for entry in stored(pipeline, "cache/*/*/*/entry.json"):
        entry.write_text(entry.read_text().replace(str(TOTAL), str(TOTAL + 1)))
    assert pipeline.run().metrics == {"total": TOTAL}


@pytest.mark.parametrize("damage", [flip, cut, remove])
def test_load_gives_no_earlier_value_for_that_of_a_damaged_manifest(pipeline, damage):
    run = pipeline.run().id
    assert pipeline.load("level") == 2234
    damage(*stored(pipeline, f"runs/{run}/*raise_it/manifest.json"))
    with pytest.raises(UsageError, match=run):
        pipeline.load("level")


def test_a_damaged_record_is_not_passed_over_for_an_earlier_run(pipeline):
    earlier, run = pipeline.run().id, pipeline.run().id
    cut(*stored(pipeline, f"runs/{run}/run.json"))
    with pytest.raises(UsageError, match=f"run {run} is damaged"):
        pipeline.load("level")
    assert pipeline.load("level", earlier) == 2234
    assert pipeline.run().metrics == {"total": TOTAL}
    assert pipeline.load("level") == 2234


@pytest.mark.parametrize(
    "text",
    [
        '{"format": 1, "less',
        '{"format": 1, "lessons": [{"kind": "order"}]}',
        '{"format": 1, "lessons": [{"kind": "ordes", "source": "use", "target": 3, "subject": "",'
        ' "reason": "", "codes": []}]}',
    ],
)
def test_damaged_learned_dependencies_are_passed_over(pipeline, text):
    (learned_dependencies := pipeline.path.parent / ".kale/lessons").mkdir(parents=True, exist_ok=True)
    (learned_dependencies / "notebook.ipynb.json").write_text(text)
    assert Pipeline.open(pipeline.path).run().metrics == {"total": TOTAL}
