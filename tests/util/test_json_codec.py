import json
import math
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import pytest

from kale_ext.util.json_codec import READ_ERRORS, decode, encode, stored_as


@dataclass(frozen=True)
class Leaf:
    label: str = field(metadata=stored_as("old_label"))
    weight: float = 0.0


@dataclass
class Tree:
    name: str
    leaves: tuple[Leaf, ...] = field(default=(), metadata=stored_as("old_leaves"))
    by_name: dict[str, list[Leaf]] = field(default_factory=dict)
    first: Leaf | None = None


def test_a_record_comes_back_equal_through_json():
    tree = Tree("t", (Leaf("a", 0.5), Leaf("b")), {"c": [Leaf("c")]}, Leaf("d"))
    assert decode(Tree, json.loads(json.dumps(encode(tree)))) == tree
    assert decode(Tree, encode(Tree("bare"))) == Tree("bare")


def test_a_renamed_field_is_written_under_its_stored_key():
    assert encode(Tree("t", (Leaf("a"),))) == {
        "name": "t",
        "old_leaves": [{"old_label": "a", "weight": 0.0}],
        "by_name": {},
        "first": None,
    }


def test_a_renamed_field_is_read_only_from_its_stored_key():
    assert decode(Tree, {"name": "t", "old_leaves": [{"old_label": "a"}]}).leaves == (Leaf("a"),)
    assert decode(Tree, {"name": "t", "leaves": [{"old_label": "a"}]}).leaves == ()


def test_unknown_keys_are_ignored_and_missing_fields_take_their_defaults():
    assert decode(Tree, {"name": "t", "added_later": 1}) == Tree("t")


@pytest.mark.parametrize("data", [{}, [], None, {"name": "t", "old_leaves": 3}, {"name": "t", "by_name": []}])
def test_data_of_the_wrong_form_raises_a_read_error(data):
    with pytest.raises(READ_ERRORS):
        decode(Tree, data)


def test_what_json_cannot_hold_becomes_text():
    value = {(1, 2): [math.nan, math.inf, -math.inf], "path": PurePosixPath("a/b"), 3: True}
    assert encode(value, otherwise=str) == {"(1, 2)": ["nan", "inf", "-inf"], "path": "a/b", "3": True}
    assert encode([1j]) == ["1j"]
