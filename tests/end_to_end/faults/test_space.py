"""A disk that is full, and a step that would fill it."""

import json
import os
import subprocess
import sys

import pytest

from kale_ext import Pipeline
from kale_ext.runs.history import read_log
from kale_ext.store.logs import KEPT_AT_EACH_END
from support.notebooks import cell_texts, write_notebook
from support.sweeping import search, space

pytestmark = pytest.mark.slow

LIMIT = 100_000
PADDING = "--- markdown\n" + "words " * 20_000


def limited(size, *words):
    """Runs the command where no file can grow beyond `size` bytes."""
    resource = pytest.importorskip("resource")
    done = subprocess.run(
        [sys.executable, "-B", "-m", "kale_ext", *map(str, words)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        capture_output=True,
        text=True,
    )
    assert done.returncode in (1, 2)
    assert "File too large" in done.stdout + done.stderr
    return done


@pytest.mark.parametrize(
    ("code", "size"),
    [
        ("block = bytes(200_000)", "len(block)"),
        ("size = 200_000\nprint('x' * size)", "size"),
        (
            "file = open('f.txt', 'w', buffering=10**6)\nfile.write('x' * 200_000)\nfile.flush()",
            "len(open('f.txt').read())",
        ),
    ],
    ids=["value", "log", "open-file"],
)
def test_no_room_for_a_value_a_log_or_an_open_file(tmp_path, code, size):
    path = write_notebook(
        tmp_path, f"--- step:make\n{code}\n--- step:use\ntotal = {size}\n--- pipeline-metrics\ntotal"
    )
    limited(LIMIT, "run", path)
    pipeline = Pipeline.open(path)
    assert [step.status for step in pipeline.runs()[0].steps] == ["failed", "skipped"]
    assert pipeline.run().metrics == {"total": 200_000}


@pytest.mark.parametrize(
    ("size", "words"), [(LIMIT, "run --output NB"), (LIMIT, "split -o NB"), (200, "run"), (200, "sweep")]
)
def test_no_room_for_the_notebook_or_a_record(tmp_path, size, words):
    text = f"{PADDING}\n--- parameters\nn = 1\n--- step:a\nloss = n\n--- pipeline-metrics\nloss"
    path = write_notebook(tmp_path, text, katib_metadata=search(space("n", "discrete", 1)))
    before = path.read_bytes()
    command, *flags = (path if word == "NB" else word for word in words.split())
    assert "Traceback" not in limited(size, command, path, *flags).stderr
    assert path.read_bytes() == before
    assert not list(tmp_path.rglob("*.tmp"))


def test_a_flood_of_text_keeps_both_ends_of_each_cell(tmp_path):
    flood = "print('first')\nfor i in range(150):\n    print('x' * 999_999)\n    display(i)\nprint('last')"
    path = write_notebook(tmp_path, f"--- step:a\n{flood}\n---\nprint('between')\n---\n{flood}")
    record = Pipeline.open(path).run(output=(output := tmp_path / "out.ipynb"))
    log = next(tmp_path.glob(".kale/runs/*/*/stdout.log"))
    try:
        texts = cell_texts(json.loads(output.read_bytes()))
        assert texts["c1"] == "between\n"
        for text in (texts["c0"], texts["c2"]):
            assert (text[:6], text[-5:], len(text) < 1_010_000) == ("first\n", "last\n", True)
            assert text.count("149,000,011 bytes are left out") == 1
        assert read_log(path, record.id, "a", 10)["stdout"] == "xxxx\nlast\n"
        if sys.platform == "linux":
            assert log.stat().st_blocks * 512 < 5.2 * KEPT_AT_EACH_END
    finally:
        os.truncate(log, 0)
