import json

import pytest

from kale_ext import Pipeline, UnreadableNotebookError
from support.notebooks import notebook_json

NOTEBOOK = notebook_json("--- step:a\ngröße = 1\n--- step:b\nprint(größe)")


def flow(path):
    return [(step.name, step.ins) for step in Pipeline.open(path).plan.steps]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings(tmp_path, encoding):
    (tmp_path / "n.ipynb").write_text(json.dumps(NOTEBOOK, ensure_ascii=False), encoding=encoding)
    assert flow(tmp_path / "n.ipynb") == [("a", ()), ("b", ("größe",))]


def test_format_three(tmp_path):
    cells = [
        {
            "cell_type": "code",
            "language": "python",
            "input": [c["source"]],
            "metadata": c["metadata"],
            "outputs": [],
        }
        for c in NOTEBOOK["cells"]
    ]
    old = {
        "nbformat": 3,
        "nbformat_minor": 0,
        "metadata": {},
        "worksheets": [{"cells": cells, "metadata": {}}],
    }
    (tmp_path / "n.ipynb").write_text(json.dumps(old))
    assert flow(tmp_path / "n.ipynb") == [("a", ()), ("b", ("größe",))]


def test_missing_and_repeated_ids_become_unique():
    content = notebook_json("--- step:a\n1\n---\n2\n---\n3")
    del content["cells"][0]["id"]
    content["cells"][1]["id"] = content["cells"][2]["id"] = "cell-1"
    assert Pipeline.open("n.ipynb", content=content).plan.steps[0].cells == ("cell-1x", "cell-1", "cell-3")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ('{"cells": [', "cut off"),
        ('{\n<<<<<<< HEAD\n"cells": []', "merge-conflict"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("[1, 2]", "no list of cells"),
        ('{"nbformat": 5, "cells": []}', "notebook format 5"),
        ('{"cells": [{"source": 3}]}', "cell 1 has no text"),
        ('{"cells": [], "metadata": {"kernelspec": {"language": "R"}}}', "written in R"),
    ],
)
def test_what_is_no_notebook_is_named(tmp_path, text, cause):
    (tmp_path / "n.ipynb").write_text(text)
    with pytest.raises(UnreadableNotebookError, match=cause):
        Pipeline.open(tmp_path / "n.ipynb")
