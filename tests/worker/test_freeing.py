"""An object that an earlier step made is freed at the moment when a kernel frees it."""

import pytest

CASES = {
    "weak reference": ("rows = {1}; seen = [weakref.ref(rows)]", "del rows", "seen[0]() is None"),
    "finalizer in a list": (
        "log = []\nclass A:\n    def __del__(self): log.append(1)\nitems = [A()]",
        "items.clear()",
        "log == [1]",
    ),
    "file in a dict": (
        "files = {'a': open('a.txt', 'w')}; files['a'].write('x')",
        "del files['a']",
        "open('a.txt').read() == 'x'",
    ),
    "file in an attribute": (
        "job = types.SimpleNamespace(out=open('a.txt', 'w')); job.out.write('x')",
        "job.out = None",
        "open('a.txt').read() == 'x'",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("isolated", [False, True])
@pytest.mark.parametrize(("make", "drop", "check"), CASES.values(), ids=CASES)
def test_an_object_is_freed_within_the_step_that_drops_it(run, make, drop, check, isolated):
    steps = f"--- step:make\n{make}\n--- step:drop\n{drop}\nfreed = {check}"
    record = run(
        f"--- imports\nimport types, weakref\n{steps}\n--- pipeline-metrics\nfreed", isolated=isolated
    )
    assert record.metrics == {"freed": True}
