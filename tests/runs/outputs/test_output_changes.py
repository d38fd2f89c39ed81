import pytest

from kale_ext.runs.outputs.changes import change_between
from kale_ext.runs.outputs.reader import OutputList


def text(content, name="stdout"):
    return {"output_type": "stream", "name": name, "text": content}


def display(content):
    return {"output_type": "display_data", "data": {"text/plain": content}, "metadata": {}}


@pytest.mark.parametrize(
    ("new", "clear", "updated", "added"),
    [
        ([display("a"), text("12"), display("b")], False, [], [text("2"), display("b")]),
        ([display("b"), text("1")], False, [0], []),
        ([display("a"), text("2")], True, [], [display("a"), text("2")]),
        ([display("a"), text("1", "stderr")], True, [], [display("a"), text("1", "stderr")]),
        ([display("a")], True, [], [display("a")]),
    ],
)
def test_only_what_has_changed_is_sent(new, clear, updated, added):
    change = change_between("cell", OutputList([display("a"), text("1")]), OutputList(new))
    assert (change.clear, [each.index for each in change.updated], change.added) == (clear, updated, added)


def test_a_change_of_trust_replaces_the_outputs():
    trusted, untrusted = OutputList([display("a")]), OutputList([display("a")], is_trusted=False)
    assert change_between("cell", trusted, trusted) is None
    assert change_between("cell", untrusted, trusted).clear
