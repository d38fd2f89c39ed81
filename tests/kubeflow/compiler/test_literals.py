import ast
import random
import re
import textwrap

import pytest

from kale_ext.kubeflow.compiler.literals import protect, source_of
from kale_ext.kubeflow.names import input_names, pipeline_name
from kale_ext.model.plan import CodeSpan

FRAGMENTS = ['"', '"""', "'", "\\", "\n", " ", "\t", "\r", "\0", "{", "{{$}}", "$", "$(HOME)", "é", "\u2028"]
FRAGMENTS += ["\ud800", "\f", "/kfp-workspace", "python3", "def f():", "x", "😀"]
EXPANDED = re.compile(r"\{\{|\$\(|\$\$|/kfp-workspace")


def texts():
    draw = random.Random(0)
    return ["", *("".join(draw.choices(FRAGMENTS, k=draw.randint(1, 8))) for _ in range(3000))]


def test_any_cell_text_comes_back_after_the_sdk_has_dedented_it():
    for text in texts():
        source = source_of(CodeSpan(text, text, 1))
        assert not EXPANDED.search(source)
        restored = ast.literal_eval(textwrap.dedent(source).encode().decode())
        assert restored == {"cell": text, "source": text, "count": 1}


def test_a_protected_literal_has_the_same_value_and_nothing_to_expand():
    for text in texts():
        value = {text: [{"nested": text.encode(errors="replace")}]}
        literal = protect(repr(value))
        assert ast.literal_eval(literal) == value
        assert not EXPANDED.search(literal) and "python3" not in literal


def test_ordinary_code_reads_as_it_was_written():
    code = 'for row in rows:\n    print(f"{row} costs $5")\n\ntotal = 1'
    assert f"\n{code}" in source_of(CodeSpan("c", code, 1))


@pytest.mark.parametrize(
    ("name", "expected"),
    [("My Pipe_1", "my-pipe-1"), ("../../x", "x"), ("Größe é", "gro-e-e"), ("数据", "pipeline")],
)
def test_pipeline_names(name, expected):
    assert pipeline_name(name) == expected


def test_parameters_keep_their_names_where_kubeflow_takes_them():
    names = input_names(["_x", "x", "LR", "lr", "α", "β", "Output", "_for", "python3_bin"])  # noqa: RUF001
    assert [names[name] for name in ("x", "LR", "lr", "_x")] == ["x", "LR", "lr", "x_2"]
    assert len(set(names.values())) == len(names)
    for name in names.values():
        assert re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name)
        assert name not in ("Output", "for") and "python3" not in name
