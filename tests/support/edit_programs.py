"""Random notebooks with slow calls, clocks, files, loops and effects, and edits to them.

A program is a list of steps, each a name and a list of statements. Its variables are the numbers `a`, `b` and
`c`, the list `rows` with its second name `alias`, the dict `results`, and `model`. A value that differs from
run to run is only ever given to `is_new`, so that what a program prints and writes can be compared.
"""

import re

START = """\
--- imports
import os, random, time, uuid
from datetime import datetime
import rates
--- functions
def slow(x):
    time.sleep(0.105)
    return x * 2
def note(*values):
    with open("notes.txt", "a") as notes:
        print(*values, file=notes)
def is_new(value):
    with open("seen.log", "a+") as seen:
        seen.seek(0)
        was_seen = f"{value}\\n" in seen.readlines()
        print(value, file=seen)
    return not was_seen
def load(name):
    return slow(len(open(name).read())) if os.path.exists(name) else -1
def dump(name, value):
    with open(name, "w") as out:
        out.write("x" * (slow(value) % 50))
def draw():
    return slow(random.randrange(100))
def label(value):
    time.sleep(0.105)
    return str(value)
def stamp():
    time.sleep(0.105)
    return str(time.time_ns())
def scaled():
    return slow(b) % 97
class Model:
    def __init__(self):
        self.history = []
    def fit(self, rows):
        self.history.append(slow(sum(rows)) % 97)
        return self
--- step:start
random.seed(1)
a, b, c = 1, 2, 3
rows, results, model = [1], {}, Model()
alias = rows
"""
END = """\
--- step:end
print(a, b, c, rows, alias is rows, results, model.history, random.random())
"""
# V stands for a variable, N for a number and F for a file, each chosen anew.
_STATEMENTS = (
    "V = slow(V + N) % 97",
    "V = scaled() + N",
    "V = (V + N) % 97",
    "V = draw() + N",
    "V = rates.apply(V) % 97",
    "random.seed(N)",
    "alias.append(slow(N))",
    "rows = [*rows[-2:], N]",
    "results['kN'] = slow(V)",
    "model.fit(rows)",
    "results['model'] = Model().fit([V, N]).history",
    "V = load('F') + N",
    "dump('F', V + N)",
    "note(V, N)",
    "print(slow(N), V)",
    "os.environ['LEVEL'] = 'N'",
    "V = slow(int(os.environ.get('LEVEL', N)))",
    "fresh = time.time_ns()\nlater = label(fresh)\nnote(is_new(later))",
    "fresh = stamp()\nnote(is_new(fresh))",
    "fresh = label(uuid.uuid4().hex)",
    "fresh = label(datetime.now().isoformat())",
    "fresh = label(random.Random().random())",
    "began = time.perf_counter()\nV = slow(N)\nresults['long'] = time.perf_counter() - began > 0.1",
    "began = time.time()\nV = slow(N)\nprint('took some time' if time.time() >= began else '')",
)
_BLOCKS = (
    "for k in range(1 + N % 3):\n    results[k] = slow(k)\n    BODY",
    "for k in (1, 2, N):\n    BODY\n    note(k)",
    "for k in range(150):\n    time.sleep(0.0008)\n    V = (V + k * N) % 97",
    "if V % 2:\n    BODY\nelse:\n    BODY",
    "with open('appended.txt', 'a') as out:\n    BODY\n    print(V, file=out)",
    "assert (V + N) % 13",
)
_EDITS = ("number", "number", "replace", "insert", "rename", "step", "file", "module", "nothing")
_FILES = ("one.txt", "two.txt")


class Editor:
    """Makes a program, and one version of it after another."""

    def __init__(self, random):
        self._random = random
        self._names = iter(range(1000))
        self._steps = [self._step() for _ in range(4)]
        self._rate = 2
        self._file = None

    def text(self):
        """The present version, as `write_notebook` takes it."""
        module = f"import time\ndef apply(x):\n    time.sleep(0.105)\n    return x * {self._rate}"
        files = f"--- file:rates.py\n{module}\n"
        if self._file:
            files += "--- file:{}\n{}\n".format(*self._file)
        cells = []
        for name, statements in self._steps:
            cells.append(f"--- step:{name}\n" + "\n".join(statements) + "\npass\n")  # It shows no result.
            if any(statement.startswith("fresh = label") for statement in statements):
                cells.append(f"--- step:{name}_check\nnote(is_new(fresh))\n")
        return files + START + "".join(cells) + END

    def edit(self):
        """Change one thing, or nothing."""
        random, self._file = self._random, None
        place = random.randrange(len(self._steps))
        name, statements = self._steps[place]
        line = random.randrange(len(statements))
        match random.choice(_EDITS):
            case "number":
                statements[line] = re.sub(r"(?<=[ (])\d(?=[)\n]|$)", self._number, statements[line], count=1)
            case "replace":
                statements[line] = self._statement()
            case "insert":
                statements.insert(line, self._statement())
            case "rename":
                self._steps[place] = (f"{name}_x", statements)
            case "step":
                self._steps[place:place] = [self._step()]
                self._steps.pop(random.randrange(len(self._steps)))
            case "file":
                self._file = random.choice(_FILES), "y" * random.randrange(50)
            case "module":
                self._rate += 1

    def _step(self):
        return f"s{next(self._names)}", [self._statement() for _ in range(self._random.randint(1, 3))]

    def _statement(self):
        random = self._random
        text = random.choice(_BLOCKS if random.random() < 0.3 else _STATEMENTS)
        inner = [each.replace("\n", "\n    ") for each in _STATEMENTS if not each.startswith("fresh = label")]
        text = re.sub("BODY", lambda _: random.choice(inner), text)
        text = re.sub(r"\bV\b", lambda _: random.choice("abc"), text)
        text = re.sub(r"\bF\b", lambda _: random.choice(_FILES), text)
        return re.sub(r"(?<![A-Z])N\b", self._number, text)

    def _number(self, _):
        return str(self._random.randrange(1, 10))
