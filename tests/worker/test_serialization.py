"""Values go through the heap and come back, in this process."""

import ast
import collections
import importlib
import os
import pickle
import re
import sys
import threading
import typing
from pathlib import Path
from types import MappingProxyType, ModuleType

import numpy as np
import pytest

import kale_ext
from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.store.blobs import Blobs
from kale_ext.worker import serialization
from kale_ext.worker.process_state.modules import Unpatched
from kale_ext.worker.process_state.settings import Removed
from kale_ext.worker.serialization.graphs import GraphSerializer
from kale_ext.worker.serialization.heap import Heap, MissingInputError
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.serialization.stable_names import STABLE_NAMES, holds_code, holds_function, object_named


class Store:
    def __init__(self, folder):
        self.blobs = Blobs([folder])
        self.manifest = Manifest("a", 0)

    def _heap(self, state):
        library = LibraryObjects()
        library.scan(sorted(name for name in sys.modules if name.startswith(("kale_ext", "os", "builtins"))))
        heap = Heap(library)
        heap.begin(state, self.blobs, lambda replayable: [])
        return heap

    def round_trip(self, **values):
        self._heap(NamespaceState()).save(values, [], set(), self.manifest)
        heap = self._heap(NamespaceState.of([self.manifest], {}))
        return [heap.load(self.manifest.names[name]) for name in values]

    @property
    def pickled(self):
        return b"".join(self.blobs.read(segment.blobs[0]) for segment in self.manifest.segments.values())


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


@pytest.fixture
def define(monkeypatch):
    """Runs code as a notebook does, and gives the value of `result`."""
    main = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)

    def run(code):
        exec(code, vars(main))
        return main.result

    return run


def reducer_targets(module):
    """The module's functions that it puts first or last in a returned tuple, as `__reduce__` does."""
    tree = ast.parse(Path(module.__file__).read_text(encoding="utf-8"))
    returned = [node.value for node in ast.walk(tree) if isinstance(node, ast.Return) and node.value]
    for node in (inner for value in returned for inner in ast.walk(value) if isinstance(inner, ast.Tuple)):
        for element in node.elts:
            target = vars(module).get(element.id) if isinstance(element, ast.Name) else None
            if callable(target) and target.__module__.startswith("kale_ext"):
                yield target


def test_every_function_that_a_reducer_names_has_a_stable_name():
    files = Path(serialization.__file__).parent.glob("[!_]*.py")
    modules = [importlib.import_module(f"{serialization.__name__}.{file.stem}") for file in files]
    targets = {target for module in modules for target in reducer_targets(module)}
    named = {
        object_named(name)
        for name, (module, _) in STABLE_NAMES.items()
        if module.startswith(serialization.__name__)
    }
    assert targets == named


def test_all_that_the_package_exports_has_a_stable_name():
    assert {getattr(kale_ext, name) for name in kale_ext.__all__} <= set(map(object_named, STABLE_NAMES))


@pytest.mark.parametrize("name", STABLE_NAMES)
def test_an_object_of_ours_is_saved_by_its_stable_name(store, name):
    ours = object_named(name)
    assert store.round_trip(alone=ours, inside=[ours]) == [ours, [ours]]
    assert name.encode() in store.pickled
    assert b"kale_ext" not in store.pickled


def test_an_object_that_python_shares_with_our_modules_is_not_saved_as_ours(store):
    values = [re.compile(r"<cell (.*)>", re.DOTALL), typing.Literal["read", "write", "append"]]
    importlib.import_module("kale_ext.worker.part_runner")
    assert store.round_trip(values=values) == [values]
    assert b"kale_ext" not in store.pickled


def test_the_users_own_pickle_has_the_public_name_of_log_metric():
    assert b"worker" not in pickle.dumps(kale_ext.log_metric)
    assert pickle.loads(pickle.dumps(kale_ext.log_metric)) is kale_ext.log_metric


def test_closures_go_on_sharing_a_variable(store, define):
    made = define(
        "def make():\n"
        "    seen = 0\n"
        "    def bump():\n"
        "        nonlocal seen\n"
        "        seen += 1\n"
        "    return bump, lambda: seen\n"
        "result = make()"
    )
    ((bump, read),) = store.round_trip(pair=made)
    bump()
    assert (read(), made[1]()) == (1, 0)
    assert holds_function(store.pickled)
    assert b"kale_ext" not in store.pickled


def test_a_class_without_methods_is_code_but_no_function(store, define):
    (point,) = store.round_trip(point=define("class Point: x = 1\nresult = Point()"))
    assert point.x == 1
    assert (holds_code(store.pickled), holds_function(store.pickled)) == (True, False)


def test_two_names_go_on_sharing_an_object(store):
    inner = [1]
    first, second = store.round_trip(first={"list": inner}, second=[inner])
    assert first["list"] is second[0]
    assert not holds_code(store.pickled)


def test_a_view_goes_on_sharing_its_arrays_memory(store):
    grid = np.zeros((2, 3))
    grid, column = store.round_trip(grid=grid, column=grid[:, 1])
    grid += 1
    assert column.tolist() == [1, 1]


def test_a_set_keeps_its_order(store):
    numbers = set(range(40))
    numbers.difference_update(range(1, 7), range(8, 32))
    assert list(numbers) != list(pickle.loads(pickle.dumps(numbers)))
    assert list(store.round_trip(numbers=numbers)[0]) == list(numbers)


def test_objects_that_pickle_refuses_come_back(store):
    table = collections.OrderedDict(a=1)
    values = [table, table.keys(), MappingProxyType(table), os.environ, Removed, Unpatched]
    ((table, keys, proxy, *by_name),) = store.round_trip(values=values)
    table["b"] = 2
    assert list(keys) == list(proxy) == ["a", "b"]
    assert all(found is given for found, given in zip(by_name, values[3:], strict=True))


def test_a_value_that_cannot_be_saved_is_named_when_it_is_loaded(store):
    lock = threading.Lock()
    with lock, pytest.raises(MissingInputError) as caught:
        store.round_trip(lock=lock)
    assert caught.value.missing_input.kind == "together"
    assert caught.value.missing_input.detail == "a lock that may be in use"


def test_a_graph_names_the_packages_that_it_comes_from(store, define):
    function = define(compile("def result():\n    import yaml.nodes", "<cell a>", "exec"))
    value = [function, np.zeros(1), re, ast.parse, Path, os.environ]
    library = LibraryObjects()
    library.scan(["os"])
    graphs = GraphSerializer(library, {})
    expected = {"yaml", "numpy", "re", "ast", "pathlib", "os", "collections"}
    assert graphs.write(value, "a", store.blobs).packages == expected
    assert graphs.fingerprint([value], "a").packages == expected
    assert graphs.trace(value).packages == expected
