"""Which uses of a dict leave a part independent of what it holds."""

import pytest

from kale_ext.model.plan import CodeSpan
from kale_ext.worker.store_only import only_stored_into


def is_store_only(source):
    return only_stored_into(["d"], [CodeSpan("cell", source)]) == ["d"]


@pytest.mark.parametrize(
    "source",
    [
        "d['a'] = 1",
        "d[f(x)], d['b'] = 1, 2",
        "if x:\n    d['a'] = 1",
        "d['a'] = []\nfor n in x:\n    d['a'].append(n)",
        "with run():\n    d['a'] = 1\n    log(d['a'])",
        "for k in x:\n    d[k] = 1\n    d[k] += 1",
    ],
)
def test_stores_and_reads_of_stored_keys(source):
    assert is_store_only(source)


@pytest.mark.parametrize(
    "source",
    [
        "d['a'] = d['a']",
        "d['a'] += 1",
        "d['a']['b'] = 1",
        "d[len(d)] = 1",
        "d['a'] = 1\ndel d['a']",
        "d['a'] = 1\nd",
        "d['a'] = 1\nd = {}",
        "d['a'] = 1\nimport os as d",
        "d['a'] = 1\nprint(d['b'])",
        "if x:\n    d['a'] = 1\nprint(d['a'])",
        "try:\n    d['a'] = f()\nexcept E:\n    print(d['a'])",
        "d[k] = 1\nk = 2\nprint(d[k])",
        "d[k] = 1\nprint([d[k] for k in x])",
        "d[k] = 1\nwhile x:\n    print(d[k])\n    k += 1",
        "def f():\n    d['a'] = 1",
        "%time d['a'] = 1",
    ],
)
def test_any_other_use(source):
    assert not is_store_only(source)
