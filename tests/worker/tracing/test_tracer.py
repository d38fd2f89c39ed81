"""The calls that the rest of the worker makes, tried from a part's own code."""

import pytest

pytestmark = pytest.mark.slow

FIND_TRACER = """
import gc, os, sys
gc.unfreeze()
tracer = next(each for each in gc.get_objects() if type(each).__name__ == "Tracer")
imports = tracer._imports
"""


@pytest.mark.usefixtures("watch_mode")
def test_effect_count_grows_only_with_effects(worker):
    steps = "for _ in 'ab':\n    os.makedirs('d', exist_ok=True)\n    print(tracer.effect_count())"
    worker.run(FIND_TRACER + steps)
    assert worker.printed.split() == ["1", "1"]


def test_effect_count_grows_with_a_write_to_an_open_file(worker):
    worker.run(
        FIND_TRACER + "with open('f', 'wb', 0) as file:\n"
        "    print([file.write(data) * 0 + tracer.effect_count() for data in (b'', b'x', b'')])"
    )
    assert worker.printed == "[1, 2, 2]"


@pytest.mark.parametrize(("mode", "unwatched"), [("audit", "the native code of duckdb"), ("", "")])
def test_unknown_native_code(worker, monkeypatch, mode, unwatched):
    monkeypatch.setenv("KALE_EXT_WATCH", mode)
    worker.send(FIND_TRACER + "tracer.before_code(['duckdb'])", hold=True)
    assert (worker.release() if unwatched else worker.traces).unwatched == unwatched


def test_frame_access_is_reported_with_the_caller(worker):
    worker.run(
        FIND_TRACER + "seen = []\n"
        "def peek():\n"
        "    tracer.on_frame_access.append(lambda frame: seen.append(frame.f_code.co_name))\n"
        "    sys._getframe(1), os.path.exists('f')\n"
        "    tracer.on_frame_access.pop()\n"
        "peek()\nprint(seen)"
    )
    assert worker.printed == "['peek']"


def test_listeners_are_called_once_around_an_import_that_loads(worker):
    worker.run(
        FIND_TRACER + "calls = []\n"
        "imports.before_library.append(lambda: calls.append('before'))\n"
        "imports.after_library.append(lambda: calls.append('wsgiref.simple_server' in sys.modules))\n"
        "try:\n    import no_such_module\nexcept ImportError:\n    import wsgiref.simple_server\n"
        "print(calls)"
    )
    assert worker.printed == "['before', True]"


@pytest.mark.parametrize(
    "install",
    [
        "import site\nsite.addsitedir(f'{root}/site-packages')",
        "from importlib.util import spec_from_file_location as spec_of\n"
        "class Finder:\n"
        "    def find_spec(name, *_):\n"
        "        return spec_of(name, f'{root}/src/ours.py') if name == 'ours' else None\n"
        "sys.meta_path.append(Finder)\nsys.path.append(f'{root}/site-packages')",
    ],
)
def test_own_package_is_told_wherever_it_is_installed(worker, tmp_path, install):
    for path, text in {
        "src/ours.py": "",
        "site-packages/theirs.py": "import ours",
        "site-packages/ours.pth": "../src",
    }.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    check = "import theirs\nprint(imports.is_own('ours'), imports.is_own('theirs'), imports.is_own('json'))"
    worker.run(f"{FIND_TRACER}root = {str(tmp_path)!r}\n{install}\n{check}")
    assert worker.printed == "True False False"


def test_the_collector_waits_during_a_library_import_and_keeps_what_a_library_sets(worker, tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/looks.py").write_text("import gc\nseen = gc.get_threshold()")
    (tmp_path / "site-packages/sets.py").write_text("import gc\ngc.set_threshold(900)")
    worker.run(
        f"import gc, site\nsite.addsitedir({str(tmp_path / 'site-packages')!r})\n"
        "gc.set_threshold(500, 7, 8)\n"
        "import looks\nafter = gc.get_threshold()\nimport sets\n"
        "print(looks.seen[0] > 500, after, gc.get_threshold())"
    )
    assert worker.printed == "True (500, 7, 8) (900, 7, 8)"
