import pytest

from kale_ext.util.module_source import module_source

SOURCE = """
import os
LIMIT = 1
def helper():
    return LIMIT
def setup():
    os.environ["A"] = str(helper())
def plot(size=2):
    return size
class Plain:
    def method(self):
        return 3
class Child(dict):
    def method(self):
        return 4
setup()
"""


@pytest.mark.parametrize(
    ("old", "new", "code_changes", "effects_change"),
    [
        ("LIMIT = 1", "LIMIT  =  1  # A comment", False, False),
        ("size=2", "size=5", True, False),
        ("return 3", "return 5", True, False),
        ("size=2", "size=print()", True, True),
        ("def plot", "@print\ndef plot", True, True),
        ("LIMIT = 1", "LIMIT = 5", True, True),
        ("return 4", "return 5", True, True),
        ("import os", "import os, re", True, True),
    ],
)
def test_what_each_digest_leaves_out(old, new, code_changes, effects_change):
    before, after = module_source(SOURCE.encode()), module_source(SOURCE.replace(old, new).encode())
    assert (before.code != after.code, before.effects != after.effects) == (code_changes, effects_change)


def test_an_import_that_looks_at_its_globals_may_run_anything():
    source = module_source(f"{SOURCE}register(globals())".encode())
    assert source.effects == source.code


def test_a_source_that_cannot_be_parsed_has_no_digest():
    assert module_source(b"def") is None
