"""Folding manifests into a namespace, and the check that a part saw that namespace."""

import pytest

from kale_ext.model.manifest import UNSAVED, Manifest, Move, Segment
from kale_ext.model.namespace_state import Conflict, NamespaceState
from kale_ext.model.plan import CodeSpan, Part, ReplayableStatement


def binds(part, position, name, needs=(), size=0):
    """The manifest of a part that saves one variable, in a segment with the part's own id."""
    segment = Segment(part, name, f"digest of {part}", needs=needs, size=size)
    return Manifest(part, position, names={name: f"{part}#0"}, segments={part: segment})


def changes(part, position, segment, size=0):
    """The manifest of a part that changes a segment in place."""
    saved = {part: Segment(part, "", f"digest of {part}", size=size)}
    return Manifest(part, position, segments=saved, moves={segment: Move(part, "table", into=(part,))})


def reads(state, *names):
    """The manifest of a part that loads these names from this state."""
    return Manifest(
        "reader",
        99,
        read_names={name: state.names.get(name) for name in names},
        read_segments={segment: state.stamp(segment) for segment in state.reach(names)},
    )


def statement(position, name, code="code", is_parameter=False):
    span = CodeSpan("cell", "")
    return ReplayableStatement(f"r{position}", position, span, code, (name,), is_parameter=is_parameter)


def fold(*entries, **parameters):
    return NamespaceState.of(entries, parameters)


def test_entries_are_folded_in_notebook_order_whatever_order_they_come_in():
    state = fold(binds("low", 2, "x"), binds("high", 1, "x"))
    assert (state.names, state.writers) == ({"x": "low#0"}, {"x": "low"})
    assert state.segments.keys() == {"high", "low"}


def test_a_deleted_name_is_unbound_and_keeps_its_writer():
    state = fold(binds("a", 1, "x"), Manifest("b", 2, names={"x": None}))
    assert (state.names, state.writers) == ({}, {"x": "b"})


def test_a_replayable_statement_takes_a_name_over_from_a_part():
    state = fold(binds("a", 1, "x"), statement(2, "x"))
    assert (state.names, state.writers) == ({"x": "r2#0"}, {})


def test_extending_a_copy_leaves_the_original():
    entries = [binds("a", 1, "x"), changes("b", 2, "a"), binds("c", 3, "x")]
    original = fold(entries[0])
    copy = original.copy()
    copy.extend(entries[1:], {})
    assert (original, copy) == (fold(entries[0]), fold(*entries))


def test_loading_follows_pointers_and_moves_and_counts_no_moved_segment():
    state = fold(
        binds("a", 1, "rows", size=1),
        binds("b", 2, "table", needs=("a",), size=10),
        changes("c", 3, "a", size=100),
        binds("d", 4, "other", size=1000),
        Manifest("e", 5, names={"unsaved": UNSAVED}),
    )
    assert sorted(state.reach(["table", "unsaved", "unbound"])) == ["a", "b", "c"]
    assert state.size_of(["table", "rows"]) == 110


def test_a_change_to_what_a_part_did_not_take_is_no_conflict():
    above = binds("a", 1, "x")
    manifest = reads(fold(above), "x", "unbound")
    assert fold(above, binds("b", 2, "y"), changes("c", 3, "b")).conflict(manifest) is None


@pytest.mark.parametrize(
    ("missed", "subject", "name"),
    [
        (binds("b", 3, "table"), "'table'", "table"),
        (Manifest("b", 3, names={"table": None}), "'table'", "table"),
        (binds("b", 3, "unbound"), "'unbound'", "unbound"),
        (changes("b", 3, "t"), "'table'", "table"),
        (changes("b", 3, "a"), "'rows'", "rows"),
        (binds("b", 3, "@directory"), "the process state (directory)", "@directory"),
    ],
    ids=["rebound", "deleted", "bound", "changed", "changed through a pointer", "process state"],
)
def test_a_part_that_missed_a_change_above_it_conflicts_with_the_writer(missed, subject, name):
    above = [binds("a", 1, "rows"), binds("t", 2, "table", needs=("a",))]
    manifest = reads(fold(*above), "table", "unbound")
    assert fold(*above, missed).conflict(manifest) == Conflict("b", subject, name)


def test_a_value_that_was_saved_again_with_other_content_is_a_conflict():
    manifest = reads(fold(binds("a", 1, "x")), "x")
    again = binds("a", 1, "x")
    again.segments["a"] = Segment("a", "x", "another digest")
    assert fold(again).conflict(manifest) == Conflict("a", "'x'", "x")


def test_an_override_conflicts_only_for_a_parameter():
    parameter, constant = statement(1, "n", is_parameter=True), statement(2, "k")
    before, after = fold(parameter, constant), fold(parameter, constant, n="2", k="2")
    assert after.conflict(reads(before, "n")) == Conflict("", "'n'", "n")
    assert after.conflict(reads(before, "k")) is None


@pytest.mark.parametrize(
    ("saves", "dead", "wanted"),
    [((), ["table"], set()), (("rows",), ["table"], {"a"}), ((), [], {"a"})],
    ids=["never read again", "read again", "reached through another name"],
)
def test_a_changed_segment_is_wanted_only_if_a_later_part_may_reach_it(saves, dead, wanted):
    state = fold(binds("a", 1, "rows"), binds("t", 2, "table", needs=("a",)))
    part = Part("reader", 99, "step", "reader", (), saves=saves)
    assert state.segments_to_save(part, reads(state, "rows"), ["a"], dead) == wanted
