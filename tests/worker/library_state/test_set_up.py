"""Repeating a statement that changed a library."""

import ast
import json

from kale_ext.worker.library_state.comparing import Change
from kale_ext.worker.library_state.set_up import digests_of, inputs_of, repeat
from kale_ext.worker.serialization.library_objects import LibraryObjects


def inputs(source, **variables):
    return inputs_of(ast.parse(source).body[0], variables, LibraryObjects())


def test_inputs_are_copies_of_the_globals_that_the_statement_reads():
    options = {"indent": 2}
    found = inputs("json.configure(options, len)", json=json, options=options, other=1)
    options.clear()
    assert found == {"json": json, "options": {"indent": 2}}


def test_inputs_include_what_a_notebook_function_reads():
    variables = {"__name__": "__main__", "LEVEL": 3}
    exec("def prepare(): return LEVEL", variables)
    assert inputs("prepare()", **variables) == {"prepare": variables["prepare"], "LEVEL": 3}


def test_a_statement_that_reads_more_than_a_little_plain_data_has_no_inputs():
    assert inputs("use(x)", x=object.__new__(json.JSONDecoder)) is None
    assert inputs("use(x)", x=list(range(100_000))) is None


def test_repeating_leaves_the_globals_and_the_inputs_as_they_were():
    seen, given = [], [1, 2]
    variables = {"note": seen.append, "rows": "later"}
    repeat({"source": "result = note(rows.pop())", "inputs": {"rows": given}}, variables, LibraryObjects())
    assert (seen, given) == ([2], [1, 2])
    assert variables == {"note": seen.append, "rows": "later"}


def test_digests_go_by_contents():
    def digests(value):
        return digests_of([Change({}, "key", None, value)])

    assert digests({"a": [1]}) == digests({"a": [1]}) != digests({"a": [2]})
    assert digests(list(range(10_000))) is None
