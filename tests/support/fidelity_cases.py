"""The notebooks in end_to_end/fidelity/cases, each with the `repr` of `answer` that a real kernel gave.

`=== name` starts a case, and `>>> value` ends it. No case has `prev:` tags, so all order is inferred.
Marks after the name: `[shares]`, its steps may share a process even when isolated; `[repairs]`, the first
isolated run may run a step again; `[needs PACKAGE]`; `[live]`, its digits depend on the processor or the C
library, so it has no recorded answer and a kernel is asked each time.

In tests/, `python -m support.fidelity_cases` records the answers that are missing, and with `--all`
every one again.
"""

import os
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.notebooks import write_notebook
from support.paths import TESTS

FILES = sorted((TESTS / "end_to_end" / "fidelity" / "cases").glob("*.txt"))


@dataclass
class Case:
    name: str
    marks: list
    cells: str
    answer: str

    @property
    def needs(self):
        return [mark.removeprefix("needs ") for mark in self.marks if mark.startswith("needs ")]

    def expected(self):
        return kernel_answer(self) if "live" in self.marks else self.answer

    def write(self, folder, edit=""):
        """Each step also reports its process, and the last cell prints the answer."""
        sections, steps = [], []
        for section in re.split(r"^(?=---)", self.cells, flags=re.MULTILINE)[1:]:
            sections.append(section)
            if (step := re.match(r"--- step:(\w+)", section)) and step[1] not in steps:
                sections.append(f"---\nimport os as _os\npid{len(steps)} = _os.getpid()\n")
                steps.append(step[1])
        pids = "".join(f"pid{number}\n" for number in range(len(steps)))
        ending = f"---\n{edit}print(repr(answer))\n--- pipeline-metrics\n{pids}"
        return write_notebook(folder, "".join(sections) + ending)


def read_cases(path):
    for block in re.split(r"^=== ", path.read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]:
        title, _, body = block.partition("\n")
        cells, _, answer = body.partition("\n>>> ")
        yield Case(title.split()[0], re.findall(r"\[(.+?)\]", title), f"{cells.rstrip()}\n", answer.strip())


CASES = [case for path in FILES for case in read_cases(path)]


def sample(every):
    """One in `every` of the cases that need no large library. With KALE_EXT_TEST_ALL_CASES set, all."""
    if os.environ.get("KALE_EXT_TEST_ALL_CASES"):
        return CASES
    return [case for case in CASES if not case.needs][::every]


def printed_answer(notebook):
    outputs = notebook["cells"][-2]["outputs"]
    return "".join("".join(output["text"]) for output in outputs if output.get("name") == "stdout").strip()


def kernel_answer(case):
    import os

    import nbclient
    import nbformat

    with tempfile.TemporaryDirectory() as folder:
        notebook = nbformat.read(case.write(Path(folder)), as_version=4)
        client = nbclient.NotebookClient(
            notebook, skip_cells_with_tag="skip", resources={"metadata": {"path": folder}}
        )
        return printed_answer(client.execute(env={**os.environ, "PYTHONHASHSEED": "0"}))


def record(everything):
    for path in FILES:
        blocks = []
        for case in read_cases(path):
            if "live" not in case.marks and (everything or not case.answer):
                try:
                    case.answer = kernel_answer(case)
                except Exception as error:
                    print(f"{case.name} fails in a kernel: {str(error)[-300:]}")
            title = " ".join([case.name, *(f"[{mark}]" for mark in case.marks)])
            blocks.append(f"=== {title}\n{case.cells}" + (f">>> {case.answer}\n" if case.answer else ""))
        path.write_text("\n".join(blocks), encoding="utf-8")


if __name__ == "__main__":
    record(everything="--all" in sys.argv)
