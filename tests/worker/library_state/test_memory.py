"""The walk of a package's objects: which changes it sees, and which it passes over."""

import gc
import sys
import weakref
from types import ModuleType

import pytest

from kale_ext.worker.library_state.memory import PackageMemory
from kale_ext.worker.serialization.library_objects import LibraryObjects


@pytest.fixture
def watch(monkeypatch):
    def watch_source(source, is_shallow=False):
        module = ModuleType("madeup")
        monkeypatch.setitem(sys.modules, "madeup", module)
        exec(
            f"import collections, contextvars, functools, itertools, random, threading\n{source}",
            vars(module),
        )
        memory = PackageMemory("madeup", is_shallow, LibraryObjects())
        memory.add_modules(["madeup"])
        return vars(module), memory

    return watch_source


@pytest.mark.parametrize(
    ("source", "change"),
    [
        ("level = 1", "level = 2"),
        ("table = {'a': 1}", "del table['a']"),
        ("table = {'a': 1}", "table['b'] = table.pop('a')"),
        ("table = {'a': [[]]}", "table['a'][0].append(1)"),
        ("class Config:\n    level = 1", "Config.level = 2"),
        ("class Config: pass\nconfig = Config()", "config.level = 2"),
        ("class Config:\n    __slots__ = ('level',)\nconfig = Config()", "config.level = 2"),
        ("def note(x, seen=[]): seen.append(x)", "note(1)"),
        ("def make():\n    seen = []\n    return lambda: seen.append(1)\nnote = make()", "note()"),
        ("local = threading.local()", "local.level = 2"),
        ("level = contextvars.ContextVar('level')", "level.set(2)"),
        ("generator = random.Random(0)", "generator.random()"),
        ("numbers = itertools.count()", "next(numbers)"),
        ("order = collections.OrderedDict(a=1, b=1)", "order.move_to_end('a')"),
        ("@functools.cache\ndef settings(): return {}", "settings()['level'] = 2"),
        ("@functools.singledispatch\ndef show(x): pass", "show.register(int, str)"),
    ],
)
def test_a_change_is_seen_once(watch, source, change):
    names, memory = watch(source)
    assert not memory.changes()
    exec(change, names)
    assert memory.changes()
    assert not memory.changes()


@pytest.mark.parametrize(
    ("source", "use"),
    [
        ("level = 1000", "level = int('1000')"),
        ("stack = []", "stack.append(1); stack.pop()"),
        ("@functools.cache\ndef double(x): return 2 * x", "double(1)"),
        ("@functools.lru_cache(2)\ndef double(x): return 2 * x", "[double(x) for x in (1, 2, 1, 3)]"),
        ("@functools.singledispatch\ndef show(x): pass", "show(1)"),
        ("", "import json"),
    ],
)
def test_what_no_later_call_can_notice_is_no_change(watch, source, use):
    names, memory = watch(source)
    exec(use, names)
    assert memory.changes() == []


def test_a_proxy_is_not_asked_for_its_class(watch):
    names, memory = watch("class Proxy:\n    __class__ = property(lambda self: type)\nproxy = Proxy()")
    names["proxy"].level = 2
    assert [change.key for change in memory.changes()] == ["level"]


def test_a_new_object_is_watched_from_then_on(watch):
    names, memory = watch("sinks = []")
    lines = []
    names["sinks"].append(lines)
    memory.changes()
    lines.append("a")
    assert [change.new for change in memory.changes()] == ["a"]
    assert memory.has_any({id(lines)})


def test_a_weakly_held_object_is_watched_and_not_kept_alive(watch):
    class Box:
        pass

    names, memory = watch("listeners = []")
    box = Box()
    names["listeners"].append(weakref.ref(box))
    memory.changes()
    box.item = 1
    assert [change.key for change in memory.changes()] == ["item"]
    assert memory.has_any({id(box)})
    del box
    gc.collect()
    assert names["listeners"][0]() is None


@pytest.mark.parametrize(
    ("source", "is_opaque"), [("numbers = (n for n in [1])", True), ("numbers = [1]", False)]
)
def test_state_that_cannot_be_seen_makes_a_package_opaque(watch, source, is_opaque):
    assert watch(source)[1].is_opaque == is_opaque


def test_a_shallow_walk_sees_registries_and_not_instances(watch):
    names, memory = watch("class Config: pass\nconfig = Config()\nregistry = {}", is_shallow=True)
    exec("config.level = 2; registry['a'] = 1", names)
    assert [change.key for change in memory.changes()] == ["a"]


def test_a_ctypes_class_does_not_change_with_its_neighbours(watch):
    source = "import ctypes\nlevel = 1\nclass Point(ctypes.Structure):\n    _fields_ = [('x', ctypes.c_int)]"
    names, memory = watch(source)
    names["level"] = 2
    assert [change.key for change in memory.changes()] == ["level"]
    names["Point"].unit = "metre"
    assert "metre" in [change.new for change in memory.changes()]
