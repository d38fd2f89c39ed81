import ast
import random
import re
import sys
import textwrap
import types

import pytest

from kale_ext.kubeflow.packing import not_in_pods, text_coder, worker_source
from kale_ext.kubeflow.packing.dead_code import functions_of, reachable_code
from kale_ext.kubeflow.packing.printing import text_of
from kale_ext.kubeflow.packing.short_names import shorten_names
from support.paths import PROJECT


def minified(source, elsewhere=(), bodies=None, **others):
    sources = {"kale_ext.m": textwrap.dedent(source)} | {f"kale_ext.{k}": v for k, v in others.items()}
    modules = reachable_code(sources.get, ["kale_ext.m.main"], elsewhere, bodies or {})
    shorten_names(modules, ["kale_ext.m.main"])
    return {name.removeprefix("kale_ext."): text_of(tree) for name, tree in modules.items()}


def result_of(source, monkeypatch):
    monkeypatch.setitem(sys.modules, "m", module := types.ModuleType("m"))
    exec(source, vars(module))
    return module.main()


@pytest.mark.parametrize(
    "source",
    [
        "def add(left, right): return left - right\ndef main(): return add(right=1, left=5)",
        "def add(left, right): return left - right\ndef main(): return add(**{'right': 1, 'left': 5})",
        "def less(left): return -left\ndef main():\n f = less\n return f(left=2)",
        "def main():\n f = lambda channel: channel\n return f(channel=3)",
        "def main():\n def inner(size): return size\n return inner(size=3)",
        "a = 5\ndef main():\n first = 1\n return first + a",
        "def main():\n total = 0\n def add():\n  nonlocal total\n  total += 2\n add()\n return total",
        "def main():\n try: 1 / 0\n except Exception as error: return str(error)",
        "def main():\n match {1: [2, 3], 4: 5}:\n  case {1: [head, *tail], **rest}: return head, tail, rest",
        "def main():\n size = 2\n class Box:\n  size = 3\n return Box.size, size",
        "def main():\n table = 7\n return locals()['table']",
        "def main():\n import os.path\n name = 'x'\n return os.path.basename(name)",
        "class A:\n def _go(self): return 1\n def run(self): return getattr(self, '_g' + 'o')()\n"
        "def main(): return A().run()",
        "class A:\n def __init__(self): self._kept = 1\ndef main(): return A()._kept",
        "class A:\n def __init__(self): self._kept = 1\nclass B(A):\n def get(self): return self._kept\n"
        "def main(): return B().get()",
        "_LIMIT = 3\nclass A:\n _LIMIT = 4\n def get(self): return self._LIMIT + _LIMIT\n"
        "def main(): return A().get()",
        "_SEEN = []\n_UNUSED = _SEEN.append(1)\ndef main(): return _SEEN",
        "import json\nclass Out:\n text = ''\n def write(self, part): self.text += part\n"
        "def main():\n json.dump([1], out := Out())\n return out.text",
        "from dataclasses import dataclass\nfrom pathlib import Path\n@dataclass\nclass A:\n at: Path\n"
        "def main(): return A.__annotations__",
        """def main():\n w, d = 6, {'k': "it's"}\n return f'{{"\\n\\\\}} {d["k"]!r:>{w}} é {w=}'""",
    ],
    ids=range(20),
)
def test_minified_code_computes_the_same(source, monkeypatch):
    assert result_of(minified(source)["m"], monkeypatch) == result_of(source, monkeypatch)


def test_what_nothing_reaches_is_left_out_and_names_are_short():
    source = '''
        """The module."""
        from kale_ext.used import helper
        from kale_ext.driver import schedule

        class Box:
            def __init__(self, content: int) -> None:
                self._content = content
            def for_the_driver(self):
                return schedule()
            def warm_up(self):
                return schedule()

        def main():
            the_box = Box(helper())
            return the_box.warm_up()
        '''
    others = {"used": "def helper(): return 1\ndef other(): return 2", "driver": "def schedule(): pass"}
    assert minified(
        source, {"for_the_driver"}, {"kale_ext.m.Box.warm_up": "pass", "helper": "pass"}, **others
    ) == {
        "m": "from kale_ext.used import helper\nclass Box:\n\tdef __init__(self, a):\n\t\tself._a = a\n"
        "\tdef warm_up(self):\n\t\tpass\ndef main():\n\ta = Box(helper())\n\treturn a.warm_up()",
        "used": "def helper():\n\treturn 1",
    }


@pytest.mark.slow
def test_the_workers_imports_and_replaced_functions_are_all_there():
    files = worker_source.minified_files(is_cached=True)
    originals = {name[:-3].replace("/", "."): ast.parse((PROJECT / name).read_text()) for name in files}
    functions = {f"{module}.{name}" for module, tree in originals.items() for name, _ in functions_of(tree)}
    assert not_in_pods.BODIES_IF_UNCACHED.keys() <= functions
    for name, text in files.items():
        assert ast.dump(ast.parse(text_of(ast.parse(text)))) == ast.dump(ast.parse(text)), name
        for module, members in re.findall(r"(?m)^\t*from (kale_ext\S*) import (.*)", text):
            path = module.replace(".", "/")
            source = files.get(f"{path}.py", files.get(f"{path}/__init__.py", ""))
            for member in (each.split()[0] for each in members.split(",")):
                is_left_out = any(map(not_in_pods.LEFT_OUT.fullmatch, (module, f"{module}.{member}")))
                is_there = f"{path}/{member}.py" in files or re.search(rf"\b{member}\b", source)
                is_shipped = f"{module}.".split(".")[1] in ("", *worker_source.WORKER_PACKAGES)
                assert is_there or is_left_out or (name == "kale_ext/__init__.py" and not is_shipped), name


@pytest.mark.parametrize(
    "text",
    [
        "a b",
        "HTTPServer = MAX_SIZE + aB_C\n\t\tÉ…\0 'x\" ([{}])) ",
        "".join(random.Random(0).choices("aAbZ_ \n\t(),:=é", k=2000)),
    ],
    ids=range(3),
)
def test_the_decoder_that_a_pod_runs_gives_the_text_back(text):
    exec(worker_source.decoder(), module := {})
    assert module["decode"](text_coder.encode(text)) == text


def test_a_kept_result_is_made_again_if_its_inputs_change_or_it_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(worker_source, "__file__", str(tmp_path / "module.py"))
    assert worker_source._cached_on_disk("kind", "inputs", lambda: b"first") == b"first"
    assert worker_source._cached_on_disk("kind", "inputs", lambda: b"second") == b"first"
    assert worker_source._cached_on_disk("kind", "others", lambda: b"third") == b"third"
    (kept,) = tmp_path.glob("__pycache__/*")
    kept.write_bytes(kept.read_bytes()[:-1])
    assert worker_source._cached_on_disk("kind", "others", lambda: b"fourth") == b"fourth"
