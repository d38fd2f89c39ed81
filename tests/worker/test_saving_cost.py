"""The estimate of what saving a value costs, and the deadline behind it."""

import numpy
import pandas
import pytest

from kale_ext.store.blobs import Blobs
from kale_ext.worker.serialization.graphs import GraphSerializer
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.serialization.saving_cost import TooCostlyError, estimate


def cost_of(value):
    return estimate([value], lambda found: False, set())


def test_a_sample_stands_for_the_whole():
    few, many = ([{"id": n, "text": str(n) * 9} for n in range(count)] for count in (100, 20_000))
    assert cost_of(many).object_seconds == pytest.approx(200 * cost_of(few).object_seconds, rel=0.1)


def test_a_shared_array_counts_once():
    shared = numpy.zeros(1_000_000, "u1")
    assert cost_of([{"data": shared} for _ in range(1000)]).size == pytest.approx(1_000_000, rel=0.01)


def test_a_frame_counts_by_its_columns_and_its_head_does_not():
    frame = pandas.DataFrame({"a": numpy.zeros(1_000_000)})
    assert cost_of(frame).size == pytest.approx(8_000_000, rel=0.01)
    assert cost_of(frame.head()).size < 10_000


def test_the_estimate_runs_no_code_of_the_notebook():
    class Lazy(list):
        def __len__(self):
            raise AssertionError

        __getitem__ = __iter__ = __len__

    assert cost_of(Lazy([b"x" * 500])).size == 500


def test_a_view_of_a_large_array_is_given_up_before_anything_is_written(tmp_path):
    view = numpy.zeros(50_000_000)[:5]
    with pytest.raises(TooCostlyError):
        GraphSerializer(LibraryObjects(), {}).write(view, "view", Blobs([tmp_path]), max_seconds=0.04)
    assert list(tmp_path.iterdir()) == []
