"""Notebooks that use small made-up libraries, one for each way of keeping state."""

import os

import pytest

from support.sampling import sampled

pytestmark = pytest.mark.slow

SETTING = """
level = 1
def set_level(new):
    global level
    level = new
def describe():
    return level
"""
LISTENERS = """
import weakref
listeners = []
def listen(listener):
    listeners.append(listener)
def listen_weakly(method):
    listeners.append(lambda item, method=weakref.WeakMethod(method): method()(item))
def send(item):
    return [listener(item) for listener in listeners]
"""
LAZY = """
_tables = {}
def square(n):
    return _tables.setdefault(n, [n * n])[0]
"""
RANDOM_NAME = """
import uuid
name = None
def start():
    global name
    name = uuid.uuid4().hex
"""

# For each kind: the library, the code of two steps, and an expression with its value in a third.
KINDS = {
    "setting": (SETTING, "lib.set_level(2)", "pass", "lib.describe()", "2"),
    "through-a-function": (
        SETTING,
        "def prepare():\n    lib.set_level(2)",
        "prepare()",
        "lib.describe()",
        "2",
    ),
    "setting-in-a-known-module": (
        "from PIL import Image\ndef allow(pixels):\n    Image.MAX_IMAGE_PIXELS = pixels",
        "lib.allow(5)",
        "import PIL.Image",
        "PIL.Image.MAX_IMAGE_PIXELS",
        "5",
    ),
    "setting-in-a-known-object": (
        "import plotly.io\nplotly.io.templates.default\n"
        "def dark():\n    plotly.io.templates.default = 'none'",
        "lib.dark()",
        "import plotly.io",
        "plotly.io.templates.default",
        "none",
    ),
    "generator": (
        "import random\n_random = random.Random()\nseed, draw = _random.seed, _random.getrandbits",
        "lib.seed(1)",
        "first = lib.draw(8)",
        "first, lib.draw(8)",
        "34 145",
    ),
    "handle": (
        "_options = {}\ndef options():\n    return _options",
        "options = lib.options()",
        "options.update(level=2)",
        "lib.options()",
        "{'level': 2}",
    ),
    "context-variable": (
        "import contextvars\nlevel = contextvars.ContextVar('level', default=1)",
        "token = lib.level.set(2)",
        "pass",
        "lib.level.get()",
        "2",
    ),
    "callback-into-a-list": (LISTENERS, "got = []\nlib.listen(got.append)", "lib.send(1);", "got", "[1]"),
    "callback-that-reads-a-global": (
        LISTENERS,
        "factor = 2\nlib.listen(lambda item: item * factor)",
        "factor = 5",
        "lib.send(1)",
        "[5]",
    ),
    "weak-listener": (
        LISTENERS,
        "class Box:\n    item = 0\n    def take(self, item):\n        self.item = item\n"
        "box = Box()\nlib.listen_weakly(box.take)",
        "lib.send(1);",
        "box.item",
        "1",
    ),
    "subclasses-by-name": (
        "kinds = {}\nclass Base:\n    def __init_subclass__(cls):\n        kinds[cls.__name__] = cls",
        "class Mine(lib.Base):\n    size = 3",
        "pass",
        "lib.kinds['Mine'].size",
        "3",
    ),
    "patch-of-a-known-library": (
        "import textwrap\ndef install():\n    textwrap.dedent = lambda text: 'patched'",
        "import textwrap",
        "lib.install()",
        "textwrap.dedent('a')",
        "patched",
    ),
    "patch-after-many-imports": (
        "def install():\n    import colorsys, filecmp, netrc, sched, tabnanny, wave, stringprep\n"
        "    stringprep.map_table_b2 = lambda text: 'patched'",
        "lib.install()",
        "import stringprep",
        "stringprep.map_table_b2('a')",
        "patched",
    ),
    "wrapped-method-of-a-known-class": (
        "import functools, string\ndef add(f):\n    string.Template.mine = functools.partialmethod(f)",
        "import string\nfactor = 2\n@lib.add\ndef scaled(self):\n    return factor",
        "factor = 5",
        "string.Template('').mine()",
        "5",
    ),
    "formatter-of-the-shell": (
        "from IPython import get_ipython\ndef install():\n"
        "    get_ipython().display_formatter.formatters['text/html'].for_type(complex, lambda _: '<b>')",
        "lib.install()",
        "pass",
        "get_ipython().display_formatter.format(1j)[0].get('text/html')",
        "<b>",
    ),
    "state-that-cannot-be-seen": (
        "_numbers = (n for n in range(9))\ndef draw():\n    return next(_numbers)",
        "first = lib.draw()",
        "second = lib.draw()",
        "first, second, lib.draw()",
        "0 1 2",
    ),
}


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    """Installs source code as the library `lib`."""
    folder = tmp_path_factory.mktemp("environment") / "site-packages"
    folder.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    return (folder / "lib.py").write_text


def steps(*sources, imports="import lib", tags=""):
    cells = (f"--- step:{name} {tags}\n{source}\n" for name, source in zip("abc", sources, strict=False))
    return f"--- imports\n{imports}\n{''.join(cells)}"


@pytest.mark.parametrize(
    ("kind", "isolated"), [(kind, False) for kind in KINDS] + [(kind, True) for kind in sampled(KINDS, 3)]
)
def test_a_later_step_sees_the_state_also_after_an_edit(project, install, kind, isolated):
    library, first, second, expression, expected = KINDS[kind]
    install(library)
    project.write(steps(first, second, f"print({expression})")).run(isolated=isolated)
    assert project.printed == expected
    project.edit("print(", "print('again', ")
    project.run(isolated=isolated)
    assert project.printed == f"again {expected}"


@pytest.mark.parametrize(
    ("given", "setting", "shown"),
    [
        ("--- pipeline-parameters\nk = 10", "lib.set_level(k)", "lib.describe()"),
        ("--- functions\nk = 10\nlevels = [k]", "lib.set_level(levels)", "lib.describe()[0]"),
        ("--- functions\ndef get():\n    return 10", "lib.set_level(get)", "lib.describe()()"),
        ("--- functions\nk = 10\ndef get():\n    return k", "lib.set_level(get)", "lib.describe()()"),
    ],
    ids=["parameter", "constant", "function", "global-of-a-function"],
)
def test_a_step_reruns_when_what_a_shared_setting_reads_changes(project, install, given, setting, shown):
    install(SETTING)
    project.write(f"{given}\n" + steps(f"print({shown})", imports=f"import lib\n{setting}")).run()
    assert (project.run(), project.printed) == ({}, "10")
    project.edit(" 10", " 20")
    project.run()
    assert project.printed == "20"
    if "parameters" in given:
        project.run({"k": 30})
        assert project.printed == "30"


def test_set_up_leaves_steps_apart_and_cached(project, install):
    install(SETTING)
    step = "print(lib.describe(), posix.getpid())"  # Unlike `os.getpid`, it leaves the step cached.
    project.write(steps(step, step, imports="import lib, posix\nlib.set_level(2)")).run(isolated=True)
    (first, one_pid), (second, other_pid) = map(str.split, project.printed.splitlines())
    assert (first, second) == ("2", "2")
    assert one_pid != other_pid
    assert project.run(isolated=True) == {}


def test_editing_set_up_reruns_only_the_steps_that_use_a_library(project, install):
    install(SETTING)
    project.write(steps("lib.set_level(2)", "total = sum(range(4))", "print(lib.describe(), total)")).run()
    project.edit("set_level(2)", "set_level(3)")
    assert list(project.run()) == ["a", "c"]
    assert project.printed == "3 6"


def test_a_library_imported_beside_an_own_module_is_watched(project, install):
    install(SETTING)
    own = "--- file:own.py\nimport lib\ndef prepare():\n    lib.set_level(2)\n"
    project.write(own + steps("own.prepare()", "print(lib.describe())", imports="import lib, own")).run()
    project.edit("print(", "print('again', ")
    project.run()
    assert project.printed == "again 2"


def test_set_up_through_a_steps_function_leaves_later_steps_cached(project, install):
    install(SETTING)
    project.write(steps("def prepare():\n    lib.set_level(2)\nprepare()", "print(lib.describe())")).run()
    assert project.run() == {}
    assert project.printed == "2"


def test_a_cache_that_an_assignment_fills_ties_nothing(project, install):
    install(LAZY)
    project.write(steps("x = lib.square(2)", "y = lib.square(3)", "print(x, y)")).run(isolated=True)
    assert project.printed == "4 9"
    assert not [notice for notice in project.record.notices if "shares a process" in notice]
    assert project.run(isolated=True) == {}


def test_set_up_that_differs_each_time_is_not_repeated(project, install):
    install(RANDOM_NAME)
    project.write(steps("lib.start()\nname = lib.name", "print(name == lib.name)")).run(isolated=True)
    assert project.printed == "True"
    cause = "what `lib.start()` did cannot be repeated in another"
    assert f"Step 'b' shares a process with step 'a', because {cause}." in project.record.notices


@pytest.mark.parametrize("tags", ["", "cache:enabled"])
def test_a_step_that_leaves_state_is_never_cached(project, install, tags):
    install(SETTING)
    project.write(steps("for n in [2]:\n    lib.set_level(n)", "print(lib.describe())", tags=tags)).run()
    assert project.run()["a"] == "it changes the state of the library lib, so it is never cached"
    assert project.printed == "2"


def test_a_new_pointer_type_is_no_change_to_a_library(project, install):
    install("import ctypes\ndef size(n):\n    return ctypes.sizeof(ctypes.POINTER(ctypes.c_uint16)) * n")
    source = "for n in [0]:\n    size = lib.size(n)"
    project.write(steps(source, "print(size)")).run()
    assert project.run().get("a", "") == "it may change the state of the library lib, so it is never cached"


def test_a_module_on_one_import_line_with_an_unknown_library_does_not_use_that(project, install):
    install(SETTING)
    sources = "lib.set_level(2)", "root = math.sqrt(4)", "print(root, lib.describe())"
    project.write(steps(*sources, imports="import math, lib")).run()
    project.edit("set_level(2)", "set_level(3)")
    assert list(project.run()) == ["a", "c"]
    assert project.printed == "2.0 3"
