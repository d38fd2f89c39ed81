"""Random programs that fail, wait, and act on files, a database, a web service and libraries' state.

A program is a list of steps, each a list of statements, each of which becomes a cell. Paths come from a
module, so that analysis cannot see which statements depend on each other.
"""

import re

from support.notebooks import write_notebook

IMPORTS = """import glob, os, pathlib, shutil, sqlite3, subprocess, sys, time, urllib.request
from contextlib import suppress
import gauge, helpers"""
FUNCTIONS = """def text_of(path):
    return open(path).read() if os.path.isfile(path) else "absent"
def weight(text):
    return sum(text.encode())"""
STATE = """LEVEL, ITEMS = "unset", []
def set_level(level):
    global LEVEL
    LEVEL = level
def add(item):
    ITEMS.append(item)
def describe():
    return LEVEL + "".join(ITEMS)
"""
HELPERS = f"""import os, sqlite3, urllib.request
{STATE}
def root():
    return "data"
def file(number):
    return "data/f%d.txt" % number
def folder(number):
    return "data/d%d" % number
def database():
    return "items.db"
def write(path, text, mode):
    with open(path, mode) as opened:
        opened.write(text)
def read(path):
    try:
        with open(path) as opened:
            return opened.read()[-9:]
    except OSError:
        return "absent"
def discard(path):
    if os.path.exists(path):
        os.remove(path)
def ask(address, text=None):
    with urllib.request.urlopen(address, data=text and text.encode()) as reply:
        return reply.read().decode()[-20:]
def query(path, statement, *values):
    connection = sqlite3.connect(path)
    with connection:
        rows = connection.execute(statement, values).fetchall()
    connection.close()
    return repr(rows)[-30:]
"""

# $p is a file, $d a folder, $b the database, $u the service, $n a digit, $v a variable that is set, $w one
# to set, and $e an expression that gives a short string.
# For each thing outside the variables: the expressions that look at it, and the statements that change it.
TOPICS = {
    "files": (
        ["text_of($p)[-9:]", "helpers.read($p)", "str(os.path.exists($p))",
         "str(sum(os.path.getsize(name) for name in glob.glob($p)))"],
        ["with open($p, 'w') as out:\n    out.write($e)", "with open($p, 'a') as out:\n    out.write($e)",
         "pathlib.Path($p).write_text($e);", "with suppress(OSError):\n    os.remove($p)",
         "with suppress(OSError):\n    os.rename($p, $p)",
         "with suppress(OSError):\n    shutil.copy($p, $p)"],
    ),
    "files in a module": (
        ["helpers.read($p)"],
        ["helpers.write($p, $e, 'w')", "helpers.write($p, $e, 'a')", "helpers.discard($p)",
         "if weight($e) % 2:\n    helpers.write($p, $e, 'w')"],
    ),
    "folders": (
        ["str(os.path.isdir($d))", "'/'.join(sorted(os.listdir(helpers.root())))",
         "str(len(list(pathlib.Path(helpers.root()).rglob('*.txt'))))"],
        ["os.makedirs($d, exist_ok=True)", "shutil.rmtree($d, ignore_errors=True)",
         "with suppress(OSError):\n    helpers.write($d + '/inner.txt', $e, 'w')",
         "helpers.write(helpers.file(2 + weight($e) % 3), 'x', 'a')"],
    ),
    "database": (
        ["helpers.query($b, 'select * from items')"],
        ["helpers.query($b, 'insert into items values (?)', $e);",
         "connection = sqlite3.connect($b, isolation_level=None)",
         "connection.execute('insert into items values (?)', [$e]);",
         "$w = str(connection.execute('select count(*) from items').fetchall())"],
    ),
    "open file": (
        ["text_of($p)[-9:]", "helpers.read($p)"],
        ["log = open($p, 'a')", "log.write($e);", "print($e, file=log, flush=True)", "log.flush()"],
    ),
    "programs": (
        ["helpers.read($p)", "subprocess.run(['cat', $p], capture_output=True, text=True).stdout[-9:]"],
        ["subprocess.run(['sh', '-c', 'echo $n >> ' + $p], check=True);"],
    ),
    "service": (
        ["helpers.ask($u)"],
        ["urllib.request.urlopen($u, data=('p' + $e).encode()).close()", "helpers.ask($u, 'p' + $e);"],
    ),
    "library": (["gauge.describe()[-9:]", "gauge.LEVEL"], ["gauge.set_level($e)", "gauge.add($e)"]),
    "module": (["helpers.describe()[-9:]", "helpers.LEVEL"], ["helpers.set_level($e)", "helpers.add($e)"]),
    "environment": (["os.environ.get('STA' + 'GE', 'none')"], ["os.environ['STA' + 'GE'] = $e"]),
}  # fmt: skip
VALUES = ["'t$n'", "'t$n'", "'u$n'", "$v"]
SLEEPS = ["time.sleep(0.15)", "time.sleep(0.2)", "time.sleep(0.3)"]
FAILURES = [
    "assert weight($e) % 2", "$w = str(1 // (weight($e) % 2))", "if weight($e) % 2:\n    sys.exit(3)",
    "$w = open($p).read()[-9:]", "os.remove($p)", "raise ValueError($e)",
]  # fmt: skip
OPENERS = {"connection": TOPICS["database"][1][1], "log": TOPICS["open file"][1][0]}


class Generator:
    """Makes a program about a few topics only, so that its steps meet at the same things."""

    def __init__(self, rng):
        self._rng = rng
        topics = rng.sample(list(TOPICS.values()), rng.choice([1, 2, 2, 4]))
        self._looks = [look for looks, _ in topics for look in looks]
        self._changes = [change for _, changes in topics for change in changes]

    def program(self, length):
        steps, above = [], []
        for _ in range(length):
            steps.append([])
            for template in self._step_templates():
                above.append(self._statement(template, above))
                steps[-1].append(above[-1])
        return [*steps, [f"print([{', '.join(_variables_of(above))}])"]]

    def edited(self, steps):
        """One step gets a further statement, or has one replaced that sets no name."""
        rng, steps = self._rng, [list(step) for step in steps]
        number = rng.randrange(len(steps) - 1)
        place = rng.randrange(len(steps[number]))
        above = [statement for step in steps[:number] for statement in step] + steps[number][:place]
        replaces = " = " not in steps[number][place] and rng.random() < 0.5
        template = rng.choice([self._look(), rng.choice(self._changes)])
        steps[number][place : place + replaces] = [self._statement(template, above)]
        return steps

    def _step_templates(self):
        """Most steps look, wait and then change. Such a step runs ahead, and may look too early."""
        rng = self._rng
        chances = [(self._look(), 0.8), (rng.choice(SLEEPS), 0.8), (rng.choice(FAILURES), 0.12)]
        chances += [(rng.choice(self._changes), 0.7), (rng.choice(self._changes), 0.2)]
        templates = [template for template, chance in chances if rng.random() < chance] or ["$w = $e"]
        if rng.random() < 0.25:
            rng.shuffle(templates)
        return templates

    def _look(self):
        return self._rng.choice(["print({})", "$w = {}"]).format(self._rng.choice(self._looks))

    def _statement(self, template, above):
        """Fill in a template, with only the names that the statements `above` have set."""
        rng = self._rng
        for name, opener in OPENERS.items():
            if re.search(rf"\b{name}\b", template) and not any(
                each.startswith(f"{name} = ") for each in above
            ):
                template = opener
        choices = {
            "p": lambda: f"helpers.file({rng.randrange(2)})",
            "d": lambda: f"helpers.folder({rng.randrange(2)})",
            "b": lambda: "helpers.database()",
            "u": lambda: "os.environ['BOARD']",
            "n": lambda: str(rng.randrange(10)),
            "v": lambda: rng.choice(_variables_of(above)[-2:] or ["'none'"]),
            "w": lambda: f"v{rng.randrange(12)}",
        }
        template = re.sub(r"\$e", lambda _: rng.choice([*VALUES, rng.choice(self._looks)]), template)
        return re.sub(r"\$(\w)", lambda found: choices[found[1]](), template)


def _variables_of(statements):
    return list(dict.fromkeys(re.findall(r"\b(v\d+) = ", "\n".join(statements))))


def cells_of(steps):
    """The tag and the source of each cell."""
    tagged = [(f"step:s{number}", statement) for number, step in enumerate(steps) for statement in step]
    return [("imports", IMPORTS), ("functions", FUNCTIONS), *tagged]


def write_program(folder, steps):
    return write_notebook(folder, "".join(f"--- {tag}\n{code}\n" for tag, code in cells_of(steps)))
