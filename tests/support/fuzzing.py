"""Seeded generators of odd input. KALE_FUZZ_ROUNDS multiplies the rounds, and KALE_FUZZ_SEED varies them."""

import copy
import os
import random
import time
from contextlib import contextmanager

NUMBERS = [
    "0",
    "1",
    "-1",
    "2.5",
    ".5",
    "1e3",
    "1e308",
    "1e999",
    "1e-999",
    "1_000",
    "0x10",
    "9" * 30,
    "9" * 5000,
]
NUMBERS += ["nan", "inf", "٣", "²", "1j", "0x" + "f" * 4000]
UNITS = ["", "m", "Mi", "GB", "E", "Ei", "s", "h", "w", " cores", ":30", "-01:00:00"]
SIGNS = [
    *"+-*/%(),.:;=[]{}'\"\\ \t\n#@!",
    "**",
    "//",
    "\0",
    "\ud800",
    "\u2028",
    "é",
    "数",
    "😀",
    "\x1b[2J",
    "../",
]
WORDS = [
    "a",
    "b",
    "x",
    "max",
    "min",
    "ceil",
    "round",
    "int",
    "attempt",
    "threads",
    "input.size_mb",
    "None",
    "True",
]
PREFIXES = ["step", "block", "prev", "notebook", "limit", "image", "label", "annotation", "secret", "cache"]
PREFIXES += [
    "report",
    "retry",
    "group",
    "imports",
    "skip",
    "pipeline-parameters",
    "pipeline-metrics",
    " Step ",
]
RESOURCES = ["cpu", "memory", "mem_mb", "disk", "runtime", "nvidia.com/gpu", "tmpdir", "db"]


class Fuzzer(random.Random):
    def text(self):
        kinds = (NUMBERS, UNITS, SIGNS, WORDS)
        return "".join(self.choice(self.choice(kinds)) for _ in range(self.choice((0, 1, 1, 2, 3, 8))))

    def quantity(self):
        return self.choice(NUMBERS) + self.choice(UNITS) if self.random() < 0.8 else self.text()

    def expression(self, depth=3):
        if not depth or self.random() < 0.3:
            return self.choice((self.quantity(), "2", "10", "attempt", "input.size_mb", "threads"))
        left, right = self.expression(depth - 1), self.expression(depth - 1)
        operator = self.choice(("+", "-", "*", "/", "//", "%", "**"))
        return self.choice((f"{left}{operator}{right}", f"({left})", f"max({left},{right})", f"ceil({left})"))

    def tag(self):
        if self.random() < 0.3:
            return f"limit:{self.choice(RESOURCES)}:{self.expression(1)}"
        parts = (
            self.choice((self.text(), "a", "b", "enabled", "3")) for _ in range(self.choice((0, 1, 1, 2, 3)))
        )
        return ":".join((self.choice(PREFIXES), *parts))

    def literal(self, depth=2):
        if not depth or self.random() < 0.5:
            return self.choice((*NUMBERS, repr(self.text()), "None", "True", "b'x'", "...", "10**10**10"))
        a, b = self.literal(depth - 1), self.literal(depth - 1)
        return self.choice((f"[{a}, {b}]", f"({a},)", f"{{{a}: {b}}}", f"{{{a}}}", f"-{a}"))

    def value(self, depth=2):
        """Any that JSON can hold."""
        if depth and self.random() < 0.3:
            items = [self.value(depth - 1) for _ in range(self.randrange(3))]
            return items if self.random() < 0.5 else {self.text(): item for item in items}
        scalars = (None, True, False, 0, 1, -1, 2.5, 10**30, 10**400, 1e308, 1e-320)
        return self.choice((self.choice(scalars), self.text(), self.choice(NUMBERS)))

    def mutated(self, original):
        """A copy with a few members replaced, removed or repeated."""
        data = copy.deepcopy(original)
        for _ in range(self.choice((1, 1, 2, 3))):
            if places := list(_places(data)):
                holder, key = self.choice(places)
                if (chance := self.random()) < 0.15:
                    del holder[key]
                elif chance < 0.25 and isinstance(holder, list):
                    holder.append(copy.deepcopy(holder[key]))
                else:
                    holder[key] = self.value()
        return data

    def damaged(self, text):
        start = self.randrange(len(text) + 1)
        return text[:start] + self.text() + text[start + self.choice((0, 1, 5, len(text))) :]


def _places(data):
    for key, item in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(item, dict | list):
            yield from _places(item)


def rounds(count):
    seed = os.environ.get("KALE_FUZZ_SEED", "0")
    return (Fuzzer(f"{seed}/{n}") for n in range(count * int(os.environ.get("KALE_FUZZ_ROUNDS", "1"))))


@contextmanager
def trying(given, *refusals):
    """It must end soon, and in nothing worse than one of these errors."""
    start = time.process_time()
    try:
        yield
    except refusals as refusal:
        assert str(refusal)
    except Exception as error:
        error.add_note(f"Given: {given!a:.2000}")
        raise
    assert time.process_time() - start < 10, ascii(given)
