"""Which differences count against the pipeline, from outcomes that are written down."""

import pytest

from kale_ext.verify.compare import compare
from kale_ext.verify.models import NotebookOutcome
from support.notebooks import plan_of


def printing(text):
    return NotebookOutcome({"c0": [{"output_type": "stream", "name": "stdout", "text": text}]})


@pytest.mark.parametrize(
    ("kernels", "pipeline", "counts"),
    [
        (["score 1"], "score 1", (0, 0)),
        (["<Model at 0x7f00000010>"], "<Model at 0x7f00000020>", (0, 0)),
        (["score 1", "score 1"], "score 2", (1, 0)),
        (["took 1.5", "took 1.7"], "took 1.6", (0, 1)),
        (["took 1.5, score 1", "took 1.7, score 1"], "took 1.6, score 2", (1, 0)),
    ],
)
def test_a_difference_counts_only_where_the_kernel_agrees_with_itself(kernels, pipeline, counts):
    steady, unsteady = compare(plan_of("--- step:a\nx = 1"), list(map(printing, kernels)), printing(pipeline))
    assert (len(steady), len(unsteady)) == counts
    assert all(
        (found.kind, found.cell, found.step) == ("output", "c0", "a") for found in (*steady, *unsteady)
    )
