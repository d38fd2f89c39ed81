"""Random programs, cut at random, give the values that plain execution gives.

PROGRAMS=500 tries more of them. test_random_effects.py has programs with failures and outside effects.
"""

import ast
import json
import os
import random
import re
from contextlib import suppress

import pytest
from pyflakes import checker, messages

from kale_ext import Pipeline
from support.notebooks import cell_texts, plan_of, write_notebook

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("FIRST_PROGRAM", 0)), int(os.environ.get("PROGRAMS", 4)))

# $v is a variable, $f a function, $C a class, $n a small number and $e an expression.
EXPRESSIONS = [
    "$n", "[$n]", "[$v]", "[$v, $v]", "{'k': $v}", "($v, [$n])", "{$n, 8, 16}", "$v", "$v[0]",
    "$v[-1]", "$v['k']", "$v.item", "$v[:2]", "$v[::-1]", "list($v)", "copy.copy($v)", "copy.deepcopy($v)",
    "$v + $v", "$v or $v",
    "$f()", "$f($v)", "$f", "$C", "$C()", "$C()", "$v()", "$v.get()", "$v.pop()",
    "$v.append", "lambda: $v",
    "[item for item in $v]", "np.arange(4)", "$v.reshape(2, 2).T", "random.randrange(99)",
    "iter($v)", "next($v)",
    "(item for item in [$v, $v])", "functools.partial($f, $v)", "vars($v)", "$v.values()",
]  # fmt: skip
STATEMENTS = [
    *["$v = $e"] * 12, "$v = $v = $e", "$v, $v = $e, $e", "$v += [$n]", "$v += $n", "del $v",
    "$v.append($e)", "$v.append($e)", "$v[0] = $e", "$v['k'] = $e", "$v.item = $e",
    "$v.reverse()", "$v.clear()",
    "del $v[0]", "$v($n)", "$f($v)", "$f()", "$v.put($e)", "$C.shared.append($e)", "$C.item = $e",
    "$C.get = lambda self: $v", "operator.iadd($v, [$n])", "random.seed($n)",
    "if $n > 4:\n    $v = $e", "if $v is $v:\n    $v = $e\nelse:\n    del $v",
    "for $v in range($n - 5):\n    $v = $e", "for item in [$v, $v]:\n    item.append($n)",
    "try:\n    $v = $e\n    $v = $e\nexcept Exception:\n    $v = $n",
    "def $f(item=None):\n    return $e", "def $f(item=$v):\n    item.append($n)\n    return item",
    "def $f(item=None):\n    global v0\n    v0 = $e", "def $f(item=None):\n    $v.append(item)",
    "def make(kept):\n    def inner(item=None):\n        nonlocal kept\n        kept = [kept, item]\n"
    "        return kept\n    return inner\n$f = make($e)",
    "class $C:\n    shared = []\n    def get(self):\n        return $e\n"
    "    def put(self, item):\n        self.item = item",
    "class $C($C):\n    item = $e", *["print(shape([$v]))"] * 4,
]  # fmt: skip
IMPORTS = "import copy, functools, operator, random\nimport numpy as np\nrandom.seed(0)"
SHAPE = """
def shape(value, seen=None, arrays=None):
    seen, arrays = ({}, []) if seen is None else (seen, arrays)
    kind = type(value).__name__
    if isinstance(value, (int, str, type(None), np.generic)):
        return repr(value)
    if not isinstance(value, tuple):
        if id(value) in seen:
            return f"#{seen[id(value)][0]}"
        seen[id(value)] = len(seen), value
    if isinstance(value, np.ndarray):
        arrays.append(value)
        inside = [value.tolist(), [int(np.shares_memory(value, other)) for other in arrays]]
    elif isinstance(value, dict):
        inside = [item for pair in value.items() for item in pair]
    elif isinstance(value, (list, tuple, set)) or kind == "dict_values":
        inside = list(value)
    elif isinstance(value, type):
        inside = [*value.__bases__[:1], vars(value).get("shared"), vars(value).get("item")]
    else:
        inside = [type(value), vars(value)] if kind.startswith("C") else []
    return f"{kind}({', '.join([shape(item, seen, arrays) for item in inside])})"
"""


def fill(template, rng):
    choices = {"v": "v{}", "f": "f{}", "C": "C{}", "n": "{}"}
    counts = {"v": 7, "f": 3, "C": 2, "n": 10}
    template = re.sub(r"\$e", lambda _: f"({rng.choice(EXPRESSIONS)})", template)
    return re.sub(
        r"\$(\w)", lambda found: choices[found[1]].format(rng.randrange(counts[found[1]])), template
    )


def execute(statements):
    """What each statement prints, and the names that are left."""
    printed = []
    names = {"__name__": "program", "print": lambda text: printed.append(printed.pop() + f"{text}\n")}
    state = random.getstate()
    try:
        for code in (IMPORTS, SHAPE, *statements):
            printed.append("")
            exec(code, names)
    finally:
        random.setstate(state)
    return printed[2:], names


def program(rng, length):
    statements = []
    while len(statements) < length:
        statements.append(fill(rng.choice(STATEMENTS), rng))
        try:
            execute(statements)
            # An undefined name in a loop is an error, even if the loop happens not to run.
            execute([*statements[:-1], statements[-1].replace(" - 5)", " + 1)")])
        except Exception:
            statements.pop()
    left = [name for name in execute(statements)[1] if re.fullmatch(r"[vC]\d", name)]
    return [*statements, f"print(shape([{', '.join(name for name in left if rng.random() < 0.7)}]))"]


def cut(statements, rng):
    cells, step = [f"--- imports\n{IMPORTS}", f"--- functions\n{SHAPE}"], 0
    for statement in statements:
        if rng.random() < 0.1 and "print" not in statement:
            tag = "functions"
        else:
            step += rng.random() < 0.6
            tag = f"step:s{rng.randint(0, step) if rng.random() < 0.1 else step}"
        cells.append(f"--- {tag}\n{statement}")
    return "\n".join(cells)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_gives_what_plain_execution_gives(seed, tmp_path):
    rng = random.Random(seed)
    statements = program(rng, 45)
    pipeline = Pipeline.open(write_notebook(tmp_path, cut(statements, rng)))
    if any(found.code == "defined-below" for found in pipeline.plan.diagnostics):
        pipeline = Pipeline.open(
            write_notebook(tmp_path, cut(statements, rng).replace("- functions", "- step:x"))
        )
    record = pipeline.run(output=tmp_path / "out.ipynb", workers=3, isolated=seed % 4 > 0)

    assert record.status == "succeeded", [step.error for step in (*record.setup, *record.steps) if step.error]
    executed = json.loads((tmp_path / "out.ipynb").read_text())
    printing = [number for number, statement in enumerate(statements) if statement.startswith("print")]
    expected, got = execute(statements)[0], cell_texts(executed)
    assert [got[f"c{number + 2}"] for number in printing] == [expected[number] for number in printing]


def edited(cells, rng):
    """One cell is replaced, added, removed, moved, or put in another step, and the program still runs."""
    while True:
        changed, place = list(cells), rng.randrange(len(cells) - 1)
        tag, statement = changed[place]
        fresh = fill(rng.choice(STATEMENTS), rng)
        changed[place : place + 1] = rng.choice(
            [
                [(tag, fresh)],
                [(tag, statement), (tag, fresh)],
                [],
                [(f"step:new{rng.randrange(3)}", statement)],
            ]
        )
        if rng.random() < 0.3:
            changed.insert(rng.randrange(len(changed) - 1), changed.pop(rng.randrange(len(changed) - 1)))
        with suppress(Exception):
            statements = [statement for _, statement in changed]
            execute([statement.replace(" - 5)", " + 1)") for statement in statements])
            return changed, execute(statements)[0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS[::4])
def test_a_random_program_is_never_stale_after_random_edits(seed, tmp_path):
    rng, cells, cached = random.Random(seed), [], 0
    for number, statement in enumerate(program(rng, 30)):
        cells.append(
            (f"step:s{number // 3}{' group:g' if number // 3 in (4, 6) and seed % 8 else ''}", statement)
        )
    for _ in range(6):
        cells, expected = edited(cells, rng)
        text = "\n".join(
            f"--- {tag}\n{code}" for tag, code in [("imports", IMPORTS), ("functions", SHAPE), *cells]
        )
        pipeline = Pipeline.open(write_notebook(tmp_path, text))
        if pipeline.plan.has_errors:  # An undefined name on a path that happens not to be taken
            continue
        record = pipeline.run(output=tmp_path / "out.ipynb", isolated=rng.random() < 0.3)
        assert record.status == "succeeded", [step.error for step in record.steps if step.error]
        got = cell_texts(json.loads((tmp_path / "out.ipynb").read_text()))
        printing = [number for number, (_, code) in enumerate(cells) if code.startswith("print")]
        assert [got[f"c{number + 2}"] for number in printing] == [expected[number] for number in printing]
        cached += sum(step.status == "cached" for step in record.steps)
    assert cached


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS)
def test_pyflakes_finds_no_undefined_name_that_analysis_misses(seed):
    rng = random.Random(seed)
    templates = [t for t in STATEMENTS if not re.search(r"def |class |try|lambda|del ", t)]
    statements = [code for _ in range(12) if "lambda" not in (code := fill(rng.choice(templates), rng))]
    source = "\n".join([IMPORTS, SHAPE, *statements])
    flagged = {
        message.message_args[0]
        for message in checker.Checker(ast.parse(source)).messages
        if isinstance(message, messages.UndefinedName)
    }
    plan = plan_of(
        "\n".join(f"--- step:s{n}\n{code}" for n, code in enumerate([IMPORTS, SHAPE, *statements]))
    )
    reported = {found.message.split("'")[1] for found in plan.diagnostics if found.code == "undefined-name"}
    assert flagged
    assert flagged <= reported
